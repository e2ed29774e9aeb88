#include "bundler/input/code_object.h"

#include <map>
#include <set>

#include <fmt/core.h>

#include "loader/format/model/header.h"
#include "loader/gpu/elf_image.h"
#include "loader/gpu/image.h"
#include "support/error.h"

namespace bundler {
namespace {

namespace elf = kb::elf;
using Sections = std::vector<elf::Section>;
using Kernels = std::map<std::string_view, KernelInfo>;

constexpr std::string_view descriptor_suffix = ".kd";

// From LLVM's "User Guide for AMDGPU Backend".
constexpr uint8_t hsa_os_abi = 64;
constexpr uint32_t machine_mask = 0xff;
struct FeatureBits {
  uint32_t on_in_v3;
  uint32_t on;  // also the mask
  uint32_t off;
};
constexpr FeatureBits xnack_bits = {0x100, 0x300, 0x200};
constexpr FeatureBits sramecc_bits = {0x200, 0xc00, 0x800};

// As the metadata names each of kernel_resources.
constexpr std::array<std::string_view, kernel_resources.size()> resource_keys = {
    ".vgpr_count",
    ".agpr_count",
    ".sgpr_count",
    ".group_segment_fixed_size",
    ".private_segment_fixed_size",
    ".vgpr_spill_count",
    ".sgpr_spill_count"};

template <typename Read>
auto with_context(std::string_view context, Read read) try {
  return read();
} catch (const kb::Error& error) {
  throw kb::Error(fmt::format("{}: {}", context, error.cause()));
}

Elf64_Ehdr read_header(kb::Bytes bytes) {
  if (bytes.empty()) throw kb::Error("the object is empty");
  if (kb::has_bundle_magic(bytes)) {
    throw kb::Error("this is a bundle already, which `merge` joins with others");
  }
  if (!bytes.starts_with(ELFMAG)) throw kb::Error("not an ELF file");
  if (bytes.size() < sizeof(Elf64_Ehdr)) {
    throw kb::Error("truncated or damaged ELF: its header is cut short");
  }
  const auto header = elf::read_at<Elf64_Ehdr>(bytes, 0);
  if (header.e_machine != EM_AMDGPU || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_ident[EI_OSABI] != hsa_os_abi) {
    throw kb::Error("an ELF file, but not an AMDGPU code object or a cubin");
  }
  if (header.e_ident[EI_ABIVERSION] == 0) {
    throw kb::Error("code object v2, which HIP no longer loads");
  }
  if (header.e_type != ET_DYN) throw kb::Error("the object is not linked");
  return header;
}

kb::TargetId target_of(uint32_t flags, unsigned version) {
  const std::string_view arch = kb::arch_of_elf_machine(flags & machine_mask);
  if (arch.empty()) throw kb::Error(fmt::format("unknown GPU arch {:#x}", flags & machine_mask));
  const auto feature = [&](FeatureBits bits) {
    // v3 has one bit for each feature, and cannot tell "off" from "the arch has no such feature".
    if (version == 3) return (flags & bits.on_in_v3) != 0 ? kb::Feature::on : kb::Feature::any;
    if ((flags & bits.on) == bits.on) return kb::Feature::on;
    return (flags & bits.on) == bits.off ? kb::Feature::off : kb::Feature::any;
  };
  return {std::string(arch), feature(sramecc_bits), feature(xnack_bits)};
}

// A kernel is whatever has an exported descriptor, since that is what the runtime looks for.
Kernels exported_kernels(const Sections& sections, elf::ReadBudget& budget) {
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM},
                                       [](const auto& section) { return section.header.sh_type; });
  Kernels kernels;
  if (table == sections.end()) return kernels;
  for (size_t offset = 0; offset < table->contents.size(); offset += sizeof(Elf64_Sym)) {
    const auto symbol = elf::read_at<Elf64_Sym>(table->contents, offset);
    std::string_view name = budget.name(sections, table->header.sh_link, symbol.st_name);
    if (symbol.st_shndx == SHN_UNDEF || !name.ends_with(descriptor_suffix)) continue;
    name.remove_suffix(descriptor_suffix.size());
    kernels[name].symbol = name;
  }
  return kernels;
}

std::string compiler_of(const Sections& sections, size_t section_names, elf::ReadBudget& budget) {
  if (section_names == SHN_UNDEF) return "";
  for (const auto& [header, contents] : sections) {
    if (budget.name(sections, section_names, header.sh_name) != ".comment") continue;
    for (kb::Bytes rest = budget.charge(contents); !rest.empty();) {
      const kb::Bytes comment = elf::take_string(rest);
      if (!comment.empty() && !comment.starts_with("Linker:")) return std::string(comment);
    }
  }
  return "";
}

void read_resources(kb::MessagePack& entry, Kernels& kernels) {
  KernelInfo kernel;
  std::string_view descriptor;
  entry.for_each_entry([&](std::string_view key) {
    if (key == ".symbol") descriptor = entry.text();
    if (key == ".uses_dynamic_stack") kernel.has_dynamic_stack = entry.is_true();
    const size_t resource = std::ranges::find(resource_keys, key) - resource_keys.begin();
    if (resource < resource_keys.size()) kernel.*kernel_resources[resource].field = entry.number();
  });
  if (descriptor.empty()) throw kb::Error("a kernel has no .symbol");
  const auto found = kernels.find(descriptor.substr(0, descriptor.rfind('.')));
  if (found == kernels.end()) return;
  kernel.symbol = found->first;
  found->second = std::move(kernel);
}

CodeObjectInfo inspect_amdgpu(kb::Bytes bytes, bool skims) {
  const Elf64_Ehdr header = read_header(bytes);
  CodeObjectInfo info = {.version = header.e_ident[EI_ABIVERSION] + 2U};
  Kernels kernels;
  with_context("truncated or damaged ELF", [&] {
    const Sections sections =
        elf::read_sections(bytes, elf::read_header(bytes, EM_AMDGPU, "a sound header"));
    elf::ReadBudget budget(bytes);
    kernels = exported_kernels(sections, budget);
    if (!skims) info.producer = compiler_of(sections, header.e_shstrndx, budget);
  });
  info.target = target_of(header.e_flags, info.version);
  if (!skims) {
    with_context("the kernel metadata is damaged", [&] {
      kb::for_each_amdgpu_kernel(bytes, [&](auto& entry) { read_resources(entry, kernels); });
    });
  }
  for (auto& [symbol, kernel] : kernels) info.kernels.push_back(std::move(kernel));
  return info;
}

CodeObjectInfo inspect_cubin(kb::Bytes bytes) {
  const kb::Cubin cubin = kb::read_cubin(bytes);
  if (kb::find_arch(cubin.arch) == nullptr) throw kb::Error("unknown GPU arch " + cubin.arch);
  CodeObjectInfo info = {{cubin.arch}, cubin.version, cubin.producer};
  for (const kb::Cubin::Kernel& kernel : cubin.kernels) {
    info.kernels.push_back({.symbol = kernel.signature.symbol,
                            .vgprs = kernel.registers,
                            .lds_bytes = kernel.shared_bytes,
                            .scratch_bytes = kernel.stack_bytes});
  }
  return info;
}

CodeObjectInfo inspect(kb::Bytes bytes, const std::string& place, bool skims) {
  try {
    return kb::is_cubin(bytes) ? inspect_cubin(bytes) : inspect_amdgpu(bytes, skims);
  } catch (const kb::Error& error) {
    throw kb::Error(place, error.what());
  }
}

}  // namespace

CodeObjectInfo inspect_code_object(kb::Bytes bytes, const std::string& place) {
  return inspect(bytes, place, /*skims=*/false);
}

CodeObjectInfo skim_code_object(kb::Bytes bytes, const std::string& place) {
  return inspect(bytes, place, /*skims=*/true);
}

void check_loadable(kb::Bytes bytes, const CodeObjectInfo& info, const std::string& place) try {
  std::set<std::string> described;
  for (kb::Signature& kernel : kb::read_kernels(bytes)) described.insert(std::move(kernel.symbol));
  for (const KernelInfo& kernel : info.kernels) {
    if (described.erase(kernel.symbol) != 0) continue;
    throw kb::Error("the kernel " + kb::quote(kernel.symbol) +
                    " is not in the object's .amdgpu_metadata, so it cannot be loaded");
  }
  if (described.empty()) return;
  throw kb::Error("the object's metadata has a kernel " + kb::quote(*described.begin()) +
                  " with no exported descriptor, so it cannot be loaded");
} catch (const kb::Error& error) {
  throw kb::Error(place, error.what());
}

std::map<std::string_view, kb::Bytes> read_functions(kb::Bytes bytes,
                                                     const std::string& place) try {
  const Sections sections = elf::read_sections(bytes, elf::read_at<Elf64_Ehdr>(bytes, 0));
  elf::ReadBudget budget(bytes);
  std::map<std::string_view, kb::Bytes> functions;
  for (const auto& [header, symbols] : sections) {
    if (header.sh_type != (kb::is_cubin(bytes) ? SHT_SYMTAB : SHT_DYNSYM)) continue;
    budget.charge(symbols);
    for (size_t offset = 0; offset < symbols.size(); offset += sizeof(Elf64_Sym)) {
      const auto symbol = elf::read_at<Elf64_Sym>(symbols, offset);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx >= sections.size()) continue;
      const auto& [home, code] = sections[symbol.st_shndx];
      const size_t start = std::min<uint64_t>(symbol.st_value - home.sh_addr, code.size());
      // Assembly may state no size.
      functions[budget.name(sections, header.sh_link, symbol.st_name)] =
          code.substr(start, symbol.st_size == 0 ? kb::Bytes::npos : symbol.st_size);
    }
  }
  return functions;
} catch (const kb::Error& error) {
  throw kb::Error(place, error.what());
}

bool is_for_gpu(kb::Bytes bytes) {
  if (kb::is_cubin(bytes)) return true;
  constexpr size_t machine_offset = offsetof(Elf64_Ehdr, e_machine);
  return bytes.starts_with(ELFMAG) && bytes.size() >= machine_offset + sizeof(uint16_t) &&
         elf::read_at<uint16_t>(bytes, machine_offset) == EM_AMDGPU;
}

bool is_unlinked(kb::Bytes bytes) {
  return is_for_gpu(bytes) && elf::read_at<uint16_t>(bytes, offsetof(Elf64_Ehdr, e_type)) == ET_REL;
}

}  // namespace bundler
