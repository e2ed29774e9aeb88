#include "slim/elf/elf_file.h"

#include <algorithm>

#include "support/load.h"

namespace slim {
namespace {

constexpr size_t max_segments = 256;
constexpr size_t max_sections = 4096;
constexpr size_t max_versions = 1 << 15;
constexpr size_t max_name_size = 64 << 10;
constexpr uint64_t max_address = uint64_t{1} << 47;
constexpr uint64_t max_alignment = 1 << 30;

kb::Error damaged(const std::string& cause) {
  return kb::Error("truncated or damaged ELF: " + cause);
}

kb::Bytes slice(kb::Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw damaged("a part of it runs past its end");
  }
  return bytes.substr(offset, size);
}

template <typename T>
T read_at(kb::Bytes bytes, uint64_t offset) {
  return kb::load<T>(&slice(bytes, offset, sizeof(T)).front());
}

template <typename T>
std::vector<T> table_of(kb::Bytes bytes) {
  std::vector<T> table(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(table.data()), table.size() * sizeof(T));
  return table;
}

void check_range(uint64_t address, uint64_t size, uint64_t alignment) {
  if (address > max_address || size > max_address || alignment > max_alignment) {
    throw damaged("an address or an alignment is out of range");
  }
}

}  // namespace

std::string_view string_at(kb::Bytes table, uint64_t offset) {
  if (offset >= table.size()) throw damaged("a name is out of range");
  const kb::Bytes rest = table.substr(offset, max_name_size);
  return rest.substr(0, rest.find('\0'));
}

ElfFile::ElfFile(kb::Bytes bytes) : bytes_(bytes), header_(read_at<Elf64_Ehdr>(bytes, 0)) {
  if (header_.e_type != ET_DYN && header_.e_type != ET_EXEC) throw Unsupported("it is not linked");
  if (header_.e_machine != EM_X86_64) throw Unsupported("it is not for x86-64");
  if (header_.e_phnum > max_segments || header_.e_shnum > max_sections || header_.e_shnum == 0) {
    throw Unsupported("it has too many segments or sections");
  }
  if (header_.e_phentsize != sizeof(Elf64_Phdr) || header_.e_shentsize != sizeof(Elf64_Shdr)) {
    throw damaged("its headers have the wrong size");
  }
  segments_ =
      table_of<Elf64_Phdr>(slice(bytes, header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr)));
  for (const Elf64_Phdr& segment : segments_) {
    slice(bytes, segment.p_offset, segment.p_filesz);
    check_range(segment.p_vaddr, segment.p_memsz, segment.p_align);
  }
  read_sections();
  read_dynamic();
  uint64_t room = bytes.size();
  for (const Section& section : sections_) {
    const uint32_t type = section.header.sh_type;
    if (!section.is_loaded() || (type != SHT_RELA && type != packed_relocations)) continue;
    if (section.contents.size() > room) throw damaged("its sections overlap");
    room -= section.contents.size();
    type == SHT_RELA ? read_relocations(section) : read_packed_relocations(section);
  }
  for (size_t i = 0; i < relocations_.size(); ++i) by_place_[relocations_[i].place] = i;
}

void ElfFile::read_sections() {
  const kb::Bytes table = slice(bytes_, header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& header : table_of<Elf64_Shdr>(table)) {
    check_range(header.sh_addr, header.sh_size, header.sh_addralign);
    Section& section = sections_.emplace_back(Section{sections_.size(), "", header});
    if (header.sh_type == SHT_NOBITS) continue;
    section.contents = slice(bytes_, header.sh_offset, header.sh_size);
    if (!section.is_loaded() || section.contents.empty()) continue;
    if (bytes_at(header.sh_addr).substr(0, header.sh_size).end() != section.contents.end()) {
      throw damaged("a section is not where its segment says");
    }
  }
  if (header_.e_shstrndx >= sections_.size()) throw damaged("its sections have no names");
  for (Section& section : sections_) {
    section.name = string_at(sections_[header_.e_shstrndx].contents, section.header.sh_name);
  }
}

void ElfFile::read_dynamic() {
  if (const Section* const section = find_section(SHT_DYNAMIC)) {
    dynamic_ = table_of<Elf64_Dyn>(section->contents);
    dynamic_.erase(std::ranges::find(dynamic_, DT_NULL, &Elf64_Dyn::d_tag), dynamic_.end());
  }
  const Section* const symbols = find_section(SHT_DYNSYM);
  if (symbols == nullptr) return;
  if (symbols->header.sh_link >= sections_.size()) throw damaged("its symbols have no names");
  uint64_t room = 4 * bytes_.size();
  for (const Elf64_Sym& entry : table_of<Elf64_Sym>(symbols->contents)) {
    const auto name = string_at(sections_[symbols->header.sh_link].contents, entry.st_name);
    if (name.size() > room) throw damaged("its names overlap");
    room -= name.size();
    symbols_.push_back({name, entry});
  }
}

void ElfFile::read_relocations(const Section& section) {
  uint64_t offset = section.header.sh_offset + offsetof(Elf64_Rela, r_addend);
  for (const Elf64_Rela& entry : table_of<Elf64_Rela>(section.contents)) {
    Relocation relocation = {entry.r_offset, static_cast<uint32_t>(ELF64_R_SYM(entry.r_info))};
    const uint32_t type = ELF64_R_TYPE(entry.r_info);
    if (relocation.symbol != 0 && relocation.symbol >= symbols_.size()) {
      throw damaged("a relocation's symbol is out of range");
    }
    if (type == R_X86_64_RELATIVE) {
      relocation.target = entry.r_addend;
      relocation.addend_offset = offset;
    } else if ((type == R_X86_64_64 || type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT) &&
               relocation.symbol != 0 && symbols_[relocation.symbol].is_defined()) {
      relocation.target = symbols_[relocation.symbol].entry.st_value + entry.r_addend;
    }
    relocations_.push_back(relocation);
    offset += sizeof entry;
  }
}

// An even word is a place. An odd one is a bitmap of the 63 words that follow.
void ElfFile::read_packed_relocations(const Section& section) {
  const auto add = [&](uint64_t place) {
    if (relocations_.size() > bytes_.size() / 8)
      throw damaged("it has more relocations than words");
    relocations_.push_back({.place = place, .target = read_at<uint64_t>(bytes_at(place), 0)});
  };
  uint64_t next = 0;
  for (const uint64_t word : table_of<uint64_t>(section.contents)) {
    if (word % 2 == 0) {
      add(word);
      next = word + 8;
      continue;
    }
    for (unsigned bit = 1; bit < 64; ++bit, next += 8) {
      if ((word >> bit & 1) != 0) add(next);
    }
  }
}

const Section* ElfFile::find_section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

const Section* ElfFile::find_section(uint32_t type) const {
  const auto found =
      std::ranges::find(sections_, type, [](const Section& each) { return each.header.sh_type; });
  return found == sections_.end() ? nullptr : &*found;
}

const Elf64_Phdr* ElfFile::segment_at(uint64_t address) const {
  const auto found = std::ranges::find_if(segments_, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz;
  });
  return found == segments_.end() ? nullptr : &*found;
}

const Relocation* ElfFile::relocation_at(uint64_t place) const {
  const auto found = by_place_.find(place);
  return found == by_place_.end() ? nullptr : &relocations_[found->second];
}

std::optional<uint64_t> ElfFile::pointer_at(uint64_t place) const {
  if (const Relocation* const relocation = relocation_at(place)) return relocation->target;
  const kb::Bytes word = bytes_at(place);
  if (header_.e_type != ET_EXEC || word.size() < 8) return std::nullopt;
  return kb::load<uint64_t>(&word.front());
}

std::string_view ElfFile::needed_version(size_t symbol) const {
  const Section* const numbers = find_section(SHT_GNU_versym);
  const Section* const needs = find_section(SHT_GNU_verneed);
  if (numbers == nullptr || needs == nullptr || needs->header.sh_link >= sections_.size())
    return "";
  const auto number = read_at<Elf64_Versym>(numbers->contents, symbol * sizeof(Elf64_Versym));
  size_t steps = 0;
  for (uint64_t library = 0, step = 1; step != 0; library += step) {
    const auto need = read_at<Elf64_Verneed>(needs->contents, library);
    for (uint64_t i = 0, offset = library + need.vn_aux; i < need.vn_cnt; ++i) {
      if (++steps > max_versions) throw damaged("it needs too many versions");
      const auto version = read_at<Elf64_Vernaux>(needs->contents, offset);
      if (version.vna_other == number) {
        return string_at(sections_[needs->header.sh_link].contents, version.vna_name);
      }
      offset += version.vna_next;
    }
    step = need.vn_next;
  }
  return "";
}

kb::Bytes ElfFile::bytes_at(uint64_t address) const {
  const Elf64_Phdr* const segment = segment_at(address);
  if (segment == nullptr) return {};
  return bytes_.substr(segment->p_offset, segment->p_filesz).substr(address - segment->p_vaddr);
}

uint64_t ElfFile::offset_of(uint64_t address) const {
  return &slice(bytes_at(address), 0, 1).front() - bytes_.data();
}

bool ElfFile::is_writable(uint64_t address) const {
  const Elf64_Phdr* const segment = segment_at(address);
  return segment != nullptr && (segment->p_flags & PF_W) != 0 &&
         std::ranges::none_of(segments_, [&](const Elf64_Phdr& each) {
           return each.p_type == PT_GNU_RELRO && address - each.p_vaddr < each.p_memsz;
         });
}

}  // namespace slim
