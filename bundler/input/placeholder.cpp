#include "bundler/input/placeholder.h"

#include <elf.h>

#include <array>
#include <cstddef>

#include "loader/gpu/elf_image.h"

namespace bundler {
namespace {

using namespace std::string_view_literals;

constexpr kb::Bytes mark = "kbslim\0\0"sv;  // in place of the entry point, which nothing uses
constexpr kb::Bytes managed_suffix = ".managed";
constexpr uint32_t metadata_note = 32;

// {"amdhsa.kernels": [], "amdhsa.version": [1, 1]}
constexpr kb::Bytes no_kernels =
    "\x82\xae"
    "amdhsa.kernels\x90\xae"
    "amdhsa.version\x92\x01\x01"sv;

class Builder {
 public:
  explicit Builder(kb::Bytes object) : header_(kb::elf::read_at<Elf64_Ehdr>(object, 0)) {
    header_.e_phnum = 0;
  }

  // One segment maps the whole file, so an address is an offset.
  void add_variables(std::span<const std::string> names) {
    header_.e_phnum = 2;
    bytes_.resize(sizeof header_ + header_.e_phnum * sizeof(Elf64_Phdr));
    const Elf64_Nhdr note_header = {sizeof "AMDGPU", no_kernels.size(), metadata_note};
    std::string note =
        std::string(kb::bytes_of(note_header)).append("AMDGPU\0\0"sv).append(no_kernels);
    note.resize(kb::align_up(note.size(), 4));
    const Elf64_Shdr notes =
        add(".note", {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4}, note);

    // Each is a pointer, which HIP sets.
    const auto data = static_cast<uint16_t>(sections_.size());
    uint64_t address = add(".data", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_WRITE},
                           std::string(names.size() * sizeof address, '\0'))
                           .sh_addr;
    std::string symbols(sizeof(Elf64_Sym), '\0');
    for (const std::string& name : names) {
      symbols += kb::bytes_of(Elf64_Sym{add_string(name), ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                                        STV_PROTECTED, data, address, sizeof address});
      address += sizeof address;
    }
    for (const auto& [name, type] : {std::pair(".dynsym", SHT_DYNSYM), {".symtab", SHT_SYMTAB}}) {
      add(name,
          {.sh_type = static_cast<uint32_t>(type), .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)},
          symbols);
    }
    const std::array<Elf64_Phdr, 2> segments = {{
        {PT_LOAD, PF_R | PF_W, 0, 0, 0, address, address, 4096},
        {PT_NOTE, PF_R, notes.sh_addr, notes.sh_addr, notes.sh_addr, note.size(), note.size(), 4},
    }};
    bytes_.replace(sizeof header_, sizeof segments, kb::bytes_of(segments));
  }

  // HIP's ELF reader insists on both tables of strings. They are equal here.
  std::string finish() && {
    for (Elf64_Shdr& section : sections_) {
      if (section.sh_entsize != 0) section.sh_link = sections_.size();
    }
    const std::array names = {add_string(".strtab"), add_string(".shstrtab")};
    for (const uint32_t name : names)
      add("", {.sh_name = name, .sh_type = SHT_STRTAB, .sh_addralign = 1}, strings_);
    bytes_.resize(kb::align_up(bytes_.size(), 8));
    header_.e_entry = kb::load<uint64_t>(&mark.front());
    header_.e_phoff = header_.e_phnum == 0 ? 0 : sizeof header_;
    header_.e_shoff = bytes_.size();
    header_.e_shnum = sections_.size();
    header_.e_shstrndx = sections_.size() - 1;
    for (const Elf64_Shdr& section : sections_) bytes_ += kb::bytes_of(section);
    return std::move(bytes_.replace(0, sizeof header_, kb::bytes_of(header_)));
  }

 private:
  uint32_t add_string(std::string_view text) {
    const auto offset = static_cast<uint32_t>(strings_.size());
    strings_.append(text).push_back('\0');
    return offset;
  }

  Elf64_Shdr add(std::string_view name, Elf64_Shdr section, kb::Bytes contents) {
    if (!name.empty()) section.sh_name = add_string(name);
    if (section.sh_addralign == 0) section.sh_addralign = 8;
    bytes_.resize(kb::align_up(bytes_.size(), section.sh_addralign));
    section.sh_offset = bytes_.size();
    section.sh_addr = (section.sh_flags & SHF_ALLOC) != 0 ? bytes_.size() : 0;
    section.sh_size = contents.size();
    bytes_ += contents;
    return sections_.emplace_back(section);
  }

  Elf64_Ehdr header_;
  std::string bytes_ = std::string(sizeof header_, '\0');
  std::string strings_ = std::string(1, '\0');
  std::vector<Elf64_Shdr> sections_ = {Elf64_Shdr{}};
};

}  // namespace

std::string placeholder_for(kb::Bytes object, std::span<const std::string> managed_variables) {
  Builder builder(object);
  if (!managed_variables.empty()) builder.add_variables(managed_variables);
  return std::move(builder).finish();
}

bool is_placeholder(kb::Bytes bytes) {
  return bytes.size() >= sizeof(Elf64_Ehdr) && bytes.starts_with(ELFMAG) &&
         bytes.substr(offsetof(Elf64_Ehdr, e_entry)).starts_with(mark);
}

// Clang makes two symbols of each: "x" is the pointer, and "x.managed" the first value.
std::vector<std::string> managed_variables_of(kb::Bytes object) {
  const auto sections =
      kb::elf::read_sections(object, kb::elf::read_header(object, EM_AMDGPU, "a code object"));
  kb::elf::ReadBudget budget(object);
  std::vector<std::string> names;
  for (const auto& [header, contents] : sections) {
    if (header.sh_type != SHT_DYNSYM) continue;
    for (size_t i = 0; i < contents.size() / sizeof(Elf64_Sym); ++i) {
      const auto symbol = kb::elf::read_at<Elf64_Sym>(contents, i * sizeof(Elf64_Sym));
      const kb::Bytes name = budget.name(sections, header.sh_link, symbol.st_name);
      if (name.ends_with(managed_suffix))
        names.emplace_back(name.substr(0, name.size() - managed_suffix.size()));
    }
    break;
  }
  return names;
}

}  // namespace bundler
