// Reads an ELF file that may be damaged. Both vendors' GPU libraries are given an image with no
// length, and follow its offsets unchecked, so they are checked here first.
#pragma once

#include <elf.h>

#include <string>
#include <vector>

#include <kbundle/kbundle.h>

#include "support/error.h"
#include "support/load.h"
#include "support/mapped_file.h"

namespace kb::elf {

inline Bytes slice(Bytes image, uint64_t offset, uint64_t size) {
  if (offset > image.size() || size > image.size() - offset) {
    throw Error(KB_DAMAGED, "the code object is cut short");
  }
  return image.substr(offset, size);
}

template <typename T>
T read_at(Bytes image, uint64_t offset) {
  return load<T>(&slice(image, offset, sizeof(T)).front());
}

// `kind` is for the message: "a cubin".
inline Elf64_Ehdr read_header(Bytes image, uint16_t machine, const char* kind) {
  const auto header = read_at<Elf64_Ehdr>(image, 0);
  if (!image.starts_with(ELFMAG) || header.e_machine != machine ||
      header.e_shentsize != sizeof(Elf64_Shdr) ||
      (header.e_phnum != 0 && header.e_phentsize != sizeof(Elf64_Phdr))) {
    throw Error(KB_DAMAGED, std::string("not ") + kind);
  }
  return header;
}

struct Section {
  Elf64_Shdr header;
  Bytes contents;  // empty if it takes no room in the file
};

// Throws if a section or a segment lies outside `image`.
inline std::vector<Section> read_sections(Bytes image, const Elf64_Ehdr& header) {
  const Bytes segments = slice(image, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  for (size_t offset = 0; offset < segments.size(); offset += sizeof(Elf64_Phdr)) {
    const auto segment = read_at<Elf64_Phdr>(segments, offset);
    slice(image, segment.p_offset, segment.p_filesz);
  }
  std::vector<Section> sections;
  const Bytes table = slice(image, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Shdr)) {
    const auto section = read_at<Elf64_Shdr>(table, offset);
    const bool has_bytes = section.sh_type != SHT_NOBITS;
    sections.push_back(
        {section, has_bytes ? slice(image, section.sh_offset, section.sh_size) : Bytes()});
  }
  return sections;
}

}  // namespace kb::elf
