#include "bundler/input/code_object.h"

#include <map>
#include <set>

#include <fmt/core.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/Object/ELFObjectFile.h>

#include "loader/format/model/header.h"
#include "loader/gpu/image.h"
#include "support/error.h"
#include "support/text.h"

namespace bundler {
namespace {

namespace elf = llvm::ELF;
using ElfFile = llvm::object::ELF64LEFile;
using ElfObject = llvm::object::ELF64LEObjectFile;
using Kernels = std::map<std::string, KernelInfo, std::less<>>;

constexpr std::string_view descriptor_suffix = ".kd";

void check(llvm::Error error) {
  if (error) throw kb::Error("truncated or damaged ELF: " + llvm::toString(std::move(error)));
}

template <typename T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

void check_header(kb::Bytes bytes) {
  if (bytes.empty()) throw kb::Error("the object is empty");
  if (kb::has_bundle_magic(bytes)) {
    throw kb::Error("this is a bundle already, which `merge` joins with others");
  }
  if (!bytes.starts_with(elf::ElfMagic)) throw kb::Error("not an ELF file");
  const ElfFile::Elf_Ehdr header = checked(ElfFile::create(bytes)).getHeader();
  if (header.e_machine != elf::EM_AMDGPU || header.getFileClass() != elf::ELFCLASS64 ||
      header.e_ident[elf::EI_OSABI] != elf::ELFOSABI_AMDGPU_HSA) {
    throw kb::Error("an ELF file, but not an AMDGPU code object or a cubin");
  }
  if (header.e_ident[elf::EI_ABIVERSION] < elf::ELFABIVERSION_AMDGPU_HSA_V3) {
    throw kb::Error("code object v2, which HIP no longer loads");
  }
  if (header.e_type != elf::ET_DYN) throw kb::Error("the object is not linked");
}

// HIP is given no length, and follows these offsets without checking them.
void check_extents(const ElfFile& file) {
  for (const auto& section : checked(file.sections())) {
    if (section.sh_type != elf::SHT_NOBITS) check(file.getSectionContents(section).takeError());
  }
  for (const auto& segment : checked(file.program_headers())) {
    check(file.getSegmentContents(segment).takeError());
  }
}

kb::TargetId target_of(const ElfObject& object, unsigned version) {
  const unsigned flags = object.getPlatformFlags();
  // LLVM's own name look-up has undefined behaviour for a machine that it does not know.
  const std::string_view arch = kb::arch_of_elf_machine(flags & elf::EF_AMDGPU_MACH);
  if (arch.empty()) {
    throw kb::Error(fmt::format("unknown GPU arch {:#x}", flags & elf::EF_AMDGPU_MACH));
  }
  const auto feature = [&](unsigned on_in_v3, unsigned mask, unsigned off) {
    // v3 has one bit for each feature, and cannot tell "off" from "the arch has no such feature".
    if (version == 3) return (flags & on_in_v3) != 0 ? kb::Feature::on : kb::Feature::any;
    if ((flags & mask) == mask) return kb::Feature::on;
    return (flags & mask) == off ? kb::Feature::off : kb::Feature::any;
  };
  return {.arch = std::string(arch),
          .sramecc = feature(elf::EF_AMDGPU_FEATURE_SRAMECC_V3, elf::EF_AMDGPU_FEATURE_SRAMECC_V4,
                             elf::EF_AMDGPU_FEATURE_SRAMECC_OFF_V4),
          .xnack = feature(elf::EF_AMDGPU_FEATURE_XNACK_V3, elf::EF_AMDGPU_FEATURE_XNACK_V4,
                           elf::EF_AMDGPU_FEATURE_XNACK_OFF_V4)};
}

// A kernel is whatever has an exported descriptor, since that is what the runtime looks for.
Kernels exported_kernels(const ElfObject& object) {
  Kernels kernels;
  for (const auto& symbol : object.getDynamicSymbolIterators()) {
    std::string_view name = checked(symbol.getName());
    const bool undefined =
        (checked(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0;
    if (undefined || !name.ends_with(descriptor_suffix)) continue;
    name.remove_suffix(descriptor_suffix.size());
    kernels[std::string(name)].symbol = name;
  }
  return kernels;
}

void read_resources(llvm::StringRef metadata, Kernels& kernels) {
  using llvm::msgpack::Type;
  llvm::msgpack::Document document;
  if (!document.readFromBlob(metadata, /*Multi=*/false) || !document.getRoot().isMap()) {
    throw kb::Error("the kernel metadata is damaged");
  }
  llvm::msgpack::DocNode list = document.getRoot().getMap()["amdhsa.kernels"];
  if (list.isEmpty() || !list.isArray()) return;
  for (llvm::msgpack::DocNode& entry : list.getArray()) {
    if (!entry.isMap()) continue;
    llvm::msgpack::MapDocNode& fields = entry.getMap();
    const auto has = [&](const char* key, Type type) {
      return !fields[key].isEmpty() && fields[key].getKind() == type;
    };
    const auto number = [&](const char* key) {
      return has(key, Type::UInt) ? fields[key].getUInt() : 0;
    };
    if (!has(".symbol", Type::String)) continue;
    const auto found = kernels.find(fields[".symbol"].getString().rsplit('.').first.str());
    if (found == kernels.end()) continue;
    found->second = {.symbol = found->first,
                     .vgprs = number(".vgpr_count"),
                     .agprs = number(".agpr_count"),
                     .sgprs = number(".sgpr_count"),
                     .lds_bytes = number(".group_segment_fixed_size"),
                     .scratch_bytes = number(".private_segment_fixed_size"),
                     .vgpr_spills = number(".vgpr_spill_count"),
                     .sgpr_spills = number(".sgpr_spill_count")};
  }
}

void read_notes(const ElfFile& file, const ElfFile::Elf_Shdr& section, Kernels& kernels) {
  llvm::Error error = llvm::Error::success();
  llvm::StringRef metadata;
  for (const auto& note : file.notes(section, error)) {
    if (note.getType() == elf::NT_AMDGPU_METADATA) metadata = note.getDescAsStringRef(4);
  }
  check(std::move(error));
  if (!metadata.empty()) read_resources(metadata, kernels);
}

std::string compiler_in(kb::Bytes comments) {
  for (const std::string_view comment : kb::split(comments, std::string_view("\0", 1))) {
    if (!comment.empty() && !comment.starts_with("Linker:")) return std::string(comment);
  }
  return "";
}

CodeObjectInfo inspect_aligned(kb::Bytes bytes, bool skims) {
  check_header(bytes);
  const ElfObject object = checked(ElfObject::create(llvm::MemoryBufferRef(bytes, "")));
  const ElfFile& file = object.getELFFile();
  check_extents(file);

  CodeObjectInfo info;
  info.version = file.getHeader().e_ident[elf::EI_ABIVERSION] + 2;
  info.target = target_of(object, info.version);
  Kernels kernels = exported_kernels(object);
  for (const auto& section : checked(file.sections())) {
    if (skims) break;
    if (section.sh_type == elf::SHT_NOTE) read_notes(file, section, kernels);
    if (checked(file.getSectionName(section)) == ".comment") {
      info.producer = compiler_in(llvm::toStringRef(checked(file.getSectionContents(section))));
    }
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
    if (kb::is_cubin(bytes)) return inspect_cubin(bytes);
    // LLVM reads ELF structures in place, and an offload bundle need not align its entries.
    const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) == 0;
    return aligned ? inspect_aligned(bytes, skims) : inspect_aligned(std::string(bytes), skims);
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

bool is_for_gpu(kb::Bytes bytes) {
  if (kb::is_cubin(bytes)) return true;
  constexpr size_t machine_offset = offsetof(elf::Elf64_Ehdr, e_machine);
  return bytes.starts_with(elf::ElfMagic) && bytes.size() >= machine_offset + sizeof(uint16_t) &&
         llvm::support::endian::read16le(&bytes[machine_offset]) == elf::EM_AMDGPU;
}

kb::Bytes find_fatbin(kb::Bytes bytes, const std::string& place) {
  constexpr kb::Bytes elf64_little_endian = "\177ELF\2\1";
  if (!bytes.starts_with(elf64_little_endian) || is_for_gpu(bytes)) return {};
  try {
    const ElfFile file = checked(ElfFile::create(bytes));
    for (const auto& section : checked(file.sections())) {
      if (section.sh_type != elf::SHT_NOBITS &&
          checked(file.getSectionName(section)) == ".hip_fatbin") {
        return llvm::toStringRef(checked(file.getSectionContents(section)));
      }
    }
  } catch (const kb::Error& error) {
    throw kb::Error(place, error.what());
  }
  return {};
}

}  // namespace bundler
