#include "slim/package/shim_file.h"

#include <algorithm>

#include "slim/elf/elf_file.h"
#include "support/text.h"

extern "C" const char shim_file_start[];
extern "C" const char shim_file_end[];

asm(".pushsection .rodata.shim_file, \"a\"\n"
    "shim_file_start: .incbin \"" SHIM_PATH
    "\"\n"
    "shim_file_end:\n"
    ".popsection");

namespace slim {

kb::Bytes shim_file() { return {shim_file_start, shim_file_end}; }

unsigned shim_glibc_minor() {
  constexpr std::string_view prefix = "GLIBC_2.";
  const ElfFile shim(shim_file());
  unsigned newest = 0;
  for (const kb::Bytes name : kb::split(shim.find_section(".dynstr")->contents, {"\0", 1})) {
    if (!name.starts_with(prefix)) continue;
    newest = std::max(newest, kb::parse_integer<unsigned>(name.substr(prefix.size())).value_or(0));
  }
  return newest;
}

}  // namespace slim
