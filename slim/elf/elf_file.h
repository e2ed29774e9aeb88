// A linked ELF file of the host, as far as `slim` must know it. Errors from here have no place.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "support/error.h"
#include "support/mapped_file.h"

namespace slim {

constexpr uint32_t packed_relocations = 19;  // SHT_RELR, which an older <elf.h> lacks

// The file may be sound, but is of a kind that cannot be changed safely. It is copied as it is.
struct Unsupported : kb::Error {
  explicit Unsupported(const std::string& why) : kb::Error(why) {}
};

struct Section {
  size_t index = 0;
  std::string_view name;
  Elf64_Shdr header{};
  kb::Bytes contents;  // empty if it takes no room in the file

  uint64_t end_address() const { return header.sh_addr + header.sh_size; }
  bool holds(uint64_t address) const { return address - header.sh_addr < header.sh_size; }
  bool is_loaded() const { return (header.sh_flags & SHF_ALLOC) != 0; }
};

struct Symbol {
  std::string_view name;
  Elf64_Sym entry{};

  bool is_defined() const { return entry.st_shndx != SHN_UNDEF; }
};

// A word that the dynamic loader fills in.
struct Relocation {
  uint64_t place = 0;
  uint32_t symbol = 0;
  std::optional<uint64_t> target;         // if it is an address in this file
  std::optional<uint64_t> addend_offset;  // in the file, if the target is stored apart from `place`
};

// It checks all that it hands out against the size of the file.
class ElfFile {
 public:
  explicit ElfFile(kb::Bytes bytes);

  kb::Bytes bytes() const { return bytes_; }
  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  const std::vector<Section>& sections() const { return sections_; }
  const std::vector<Elf64_Dyn>& dynamic() const { return dynamic_; }  // without its DT_NULL
  const std::vector<Symbol>& symbols() const { return symbols_; }     // the dynamic ones
  const std::vector<Relocation>& relocations() const { return relocations_; }

  // These give null or nothing where there is none.
  const Section* find_section(std::string_view name) const;
  const Section* find_section(uint32_t type) const;
  const Elf64_Phdr* segment_at(uint64_t address) const;  // that has it in the file
  const Relocation* relocation_at(uint64_t place) const;
  std::optional<uint64_t> pointer_at(uint64_t place) const;

  std::string_view needed_version(size_t symbol) const;

  kb::Bytes bytes_at(uint64_t address) const;  // to the end of its segment
  uint64_t offset_of(uint64_t address) const;
  bool is_writable(uint64_t address) const;  // also once it is relocated

 private:
  void read_sections();
  void read_dynamic();
  void read_relocations(const Section& section);
  void read_packed_relocations(const Section& section);

  kb::Bytes bytes_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Section> sections_;
  std::vector<Elf64_Dyn> dynamic_;
  std::vector<Symbol> symbols_;
  std::vector<Relocation> relocations_;
  std::unordered_map<uint64_t, size_t> by_place_;
};

// The string at `offset` in a table of them.
std::string_view string_at(kb::Bytes table, uint64_t offset);

}  // namespace slim
