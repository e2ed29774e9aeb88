#include "loader/gpu/variables.h"

#include "loader/gpu/cubin.h"
#include "loader/gpu/elf_image.h"

namespace kb {
namespace {

bool is_compilers_own(Bytes symbol) {
  return symbol.ends_with(".kd") || symbol.ends_with(".managed") ||
         symbol.starts_with("__hip_cuid_") || symbol.starts_with(".") || symbol.starts_with("$");
}

}  // namespace

std::vector<Bytes> read_variables(Bytes image) {
  // HIP sees only what is exported. In a cubin, every variable is local and can still be found.
  const bool is_cuda = is_cubin(image);
  const uint32_t table_type = is_cuda ? SHT_SYMTAB : SHT_DYNSYM;
  const std::vector<elf::Section> sections = elf::read_sections(
      image, elf::read_header(image, is_cuda ? EM_CUDA : EM_AMDGPU, "a code object"));
  elf::ReadBudget budget(image);
  std::vector<Bytes> variables;
  for (const auto& [header, contents] : sections) {
    if (header.sh_type != table_type) continue;
    const size_t count = budget.charge(contents).size() / sizeof(Elf64_Sym);
    for (size_t number = 0; number < count; ++number) {
      const auto symbol = elf::read_at<Elf64_Sym>(contents, number * sizeof(Elf64_Sym));
      if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx == SHN_UNDEF) continue;
      const Bytes name = budget.name(sections, header.sh_link, symbol.st_name);
      if (!is_compilers_own(name)) variables.push_back(name);
    }
  }
  return variables;
}

}  // namespace kb
