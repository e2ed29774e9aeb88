// Reads an ELF file that may be damaged. Both vendors' GPU libraries are given an image with no
// length, and follow its offsets unchecked, so they are checked here first.
#pragma once

#include <elf.h>

#include <algorithm>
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

// Sections may share bytes, and so may names, so a small file could ask for any amount of work. A
// reader passes each one that it walks through here, which bounds the total by the file's size.
class ReadBudget {
 public:
  explicit ReadBudget(Bytes image) : left_(max_overlap * image.size()) {}

  Bytes charge(Bytes part) {
    if (part.size() > left_) throw Error(KB_DAMAGED, "the code object's sections or names overlap");
    left_ -= part.size();
    return part;
  }

  // `table` is the number of a section of strings.
  Bytes name(const std::vector<Section>& sections, size_t table, size_t offset) {
    if (table >= sections.size() || offset >= sections[table].contents.size()) {
      throw Error(KB_DAMAGED, "a name in the code object is out of range");
    }
    const Bytes rest = sections[table].contents.substr(offset);
    return charge(rest.substr(0, rest.find('\0')));
  }

 private:
  static constexpr uint64_t max_overlap = 4;

  uint64_t left_;
};

// Takes the next string from a run of them that each end in a NUL.
inline Bytes take_string(Bytes& strings) {
  const Bytes text = strings.substr(0, strings.find('\0'));
  strings.remove_prefix(std::min(text.size() + 1, strings.size()));
  return text;
}

}  // namespace kb::elf
