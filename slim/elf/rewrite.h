// Writes an ELF file again without a range of one section. No address of code or data changes, so
// nothing in the file has to be linked anew.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "slim/elf/elf_file.h"

namespace slim {

// What makes a file load a library, and call it before any constructor.
struct Dependency {
  std::string library;
  std::string search_path;  // added to the end of the file's own
  size_t renamed_symbol = 0;
  std::string new_name;
  std::string note_section;
  std::string note;
};

struct Edit {
  // Addresses in `section`. The caller writes [begin, used_end) itself, at the offset that it had,
  // and [used_end, end) goes.
  const Section* section = nullptr;
  uint64_t begin = 0;
  uint64_t used_end = 0;
  uint64_t end = 0;
  std::map<uint64_t, uint64_t> pointers;  // the new target of each place
  std::optional<Dependency> dependency;
};

// Bytes that it is not given are zero.
using WriteAt = std::function<void(uint64_t offset, kb::Bytes bytes)>;

// Throws Unsupported before it writes anything.
void rewrite(const ElfFile& file, const Edit& edit, const WriteAt& write);

}  // namespace slim
