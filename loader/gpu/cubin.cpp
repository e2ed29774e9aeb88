// NVIDIA documents none of this. The numbers are those that ptxas writes and cuobjdump names, and
// the tests check them against the installed nvcc.
#include "loader/gpu/cubin.h"

#include <algorithm>
#include <map>

#include "loader/gpu/elf_image.h"
#include "support/text.h"

namespace kb {
namespace {

using elf::read_at;
using Sections = std::vector<elf::Section>;

constexpr uint32_t info_section = SHT_LOPROC;
constexpr uint32_t compatibility_section = SHT_LOPROC + 0x86;
constexpr uint8_t entry_point_flag = 0x10;  // in a symbol's st_other

enum Attribute : uint8_t {
  max_threads = 0x05,
  is_arch_specific = 0x09,  // in the compatibility section
  stack_size = 0x12,
  parameter = 0x17,
  register_count = 0x2f,
  large_parameter = 0x45,  // where the parameters take more than 4 KiB in all
};

// A record is a format, an attribute, and two bytes: its value, or the size of the value after it.
template <typename Visit>
void for_each_attribute(Bytes records, Visit visit) {
  constexpr uint8_t sized_format = 4;
  for (size_t offset = 0; offset < records.size();) {
    const bool is_sized = read_at<uint8_t>(records, offset) == sized_format;
    const size_t size = is_sized ? read_at<uint16_t>(records, offset + 2) : 0;
    const Bytes record = elf::slice(records, offset, 4 + size);
    visit(static_cast<uint8_t>(record[1]), record.substr(is_sized ? 4 : 2));
    offset += record.size();
  }
}

void read_signature(Bytes records, Signature& signature) {
  for_each_attribute(records, [&](uint8_t attribute, Bytes value) {
    if (attribute == max_threads) {
      signature.max_block_threads =
          read_at<uint32_t>(value, 0) * read_at<uint32_t>(value, 4) * read_at<uint32_t>(value, 8);
    } else if (attribute == parameter || attribute == large_parameter) {
      const uint32_t offset = read_at<uint16_t>(value, 6);
      const uint32_t size =
          attribute == parameter ? read_at<uint32_t>(value, 8) >> 18 : read_at<uint16_t>(value, 8);
      signature.parameters.push_back({offset, size, KB_PARAMETER_UNKNOWN});
      signature.packed_size = std::max(signature.packed_size, offset + size);
    }
  });
}

std::vector<Cubin::Kernel> read_kernels(const Sections& sections, size_t section_names,
                                        elf::ReadBudget& budget) {
  const auto symbols = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB},
                                         [](const auto& each) { return each.header.sh_type; });
  if (symbols == sections.end()) return {};
  std::map<uint32_t, Cubin::Kernel> kernels;  // by the number of the section that holds their code
  std::map<uint32_t, Cubin::Kernel*> by_symbol;
  for (uint32_t number = 0; number < symbols->contents.size() / sizeof(Elf64_Sym); ++number) {
    const auto symbol = read_at<Elf64_Sym>(symbols->contents, number * sizeof(Elf64_Sym));
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
        (symbol.st_other & entry_point_flag) == 0) {
      continue;
    }
    Cubin::Kernel* const kernel = by_symbol[number] = &kernels[symbol.st_shndx];
    kernel->signature.symbol = budget.name(sections, symbols->header.sh_link, symbol.st_name);
  }

  const auto read_resource = [&](uint8_t attribute, Bytes value) {
    if (attribute != register_count && attribute != stack_size) return;
    const auto found = by_symbol.find(read_at<uint32_t>(value, 0));
    if (found == by_symbol.end()) return;
    (attribute == stack_size ? found->second->stack_bytes : found->second->registers) =
        read_at<uint32_t>(value, 4);
  };
  for (const auto& [header, contents] : sections) {
    const auto owner = kernels.find(header.sh_info);
    if (header.sh_type == info_section && header.sh_info == 0) {
      for_each_attribute(budget.charge(contents), read_resource);
    } else if (owner != kernels.end() && header.sh_type == info_section) {
      read_signature(budget.charge(contents), owner->second.signature);
    } else if (owner != kernels.end() &&
               budget.name(sections, section_names, header.sh_name).starts_with(".nv.shared.")) {
      owner->second.shared_bytes = header.sh_size;
    }
  }

  std::vector<Cubin::Kernel> sorted;
  sorted.reserve(kernels.size());
  for (auto& [section, kernel] : kernels) {
    std::ranges::sort(kernel.signature.parameters, {}, &kb_parameter::offset);
    sorted.push_back(std::move(kernel));
  }
  std::ranges::sort(sorted, {},
                    [](const auto& kernel) -> auto& { return kernel.signature.symbol; });
  return sorted;
}

}  // namespace

int Cubin::toolkit_major() const {
  const std::vector<Bytes> words = split(producer, " .");
  const auto release = std::ranges::find(words, "release");
  return words.end() - release > 1 ? parse_integer<uint8_t>(release[1]).value_or(0) : 0;
}

bool is_cubin(Bytes image) {
  return image.starts_with(ELFMAG) && image.size() >= sizeof(Elf64_Ehdr) &&
         read_at<Elf64_Ehdr>(image, 0).e_machine == EM_CUDA;
}

Cubin read_cubin(Bytes image) {
  const Elf64_Ehdr header = elf::read_header(image, EM_CUDA, "a cubin");
  if (header.e_type != ET_EXEC) throw Error(KB_DAMAGED, "the cubin is not linked");
  const Sections sections = elf::read_sections(image, header);
  elf::ReadBudget budget(image);

  Cubin cubin = {.version = header.e_ident[EI_ABIVERSION],
                 .kernels = read_kernels(sections, header.e_shstrndx, budget)};
  const bool is_old = cubin.version < 8;
  cubin.arch = "sm_" + std::to_string((is_old ? header.e_flags : header.e_flags >> 8) & 0xff);
  // CUDA 12 marks an "a" in the flags and CUDA 13 in a section. An "f" shows only in ptxas's
  // options.
  bool is_specific = (header.e_flags & (is_old ? 0x800 : 0x8)) != 0;
  bool is_for_family = false;
  for (const auto& [section, contents] : sections) {
    if (section.sh_type == compatibility_section) {
      for_each_attribute(budget.charge(contents), [&](uint8_t attribute, Bytes value) {
        if (attribute == is_arch_specific) is_specific = read_at<uint8_t>(value, 0) != 0;
      });
    } else if (section.sh_type == SHT_NOTE) {
      for (Bytes rest = budget.charge(contents); !rest.empty();) {
        const Bytes text = elf::take_string(rest);
        if (text.starts_with("Cuda compilation tools")) cubin.producer = text;
        is_for_family |= text.find("-arch " + cubin.arch + "f") != Bytes::npos;
      }
    }
  }
  cubin.arch += is_for_family ? "f" : is_specific ? "a" : "";
  return cubin;
}

}  // namespace kb
