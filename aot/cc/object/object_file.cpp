#include "aot/cc/object/object_file.h"

#include <algorithm>
#include <numeric>

#include "loader/gpu/elf_image.h"
#include "support/load.h"

namespace aot::cc {
namespace {

std::string string_at(const std::string& table, size_t offset) {
  if (offset >= table.size()) throw kb::Error("an object has a name outside its table");
  return table.c_str() + offset;
}

}  // namespace

ObjectFile::ObjectFile(kb::Bytes bytes) : header_(kb::elf::read_at<Elf64_Ehdr>(bytes, 0)) {
  if (!bytes.starts_with(ELFMAG "\2\1")) throw kb::Error("an object is not 64-bit ELF");
  // With 65,280 sections or more, the first one's header has these two numbers.
  const auto first = kb::elf::read_at<Elf64_Shdr>(bytes, header_.e_shoff);
  const uint64_t count = header_.e_shnum != 0 ? header_.e_shnum : first.sh_size;
  const uint64_t names = header_.e_shstrndx != SHN_XINDEX ? header_.e_shstrndx : first.sh_link;
  for (uint64_t i = 0; i < count; ++i) {
    const auto header = kb::elf::read_at<Elf64_Shdr>(bytes, header_.e_shoff + i * sizeof first);
    const bool has_contents = header.sh_type != SHT_NULL && header.sh_type != SHT_NOBITS;
    sections_.push_back(
        {"", header,
         has_contents ? std::string(bytes.substr(header.sh_offset, header.sh_size)) : ""});
  }
  for (Section& section : sections_)
    section.name = string_at(sections_.at(names).contents, section.header.sh_name);
}

void ObjectFile::for_each_symbol(const std::function<void(std::string&, Elf64_Sym&)>& visit) {
  for (Section& table : sections_) {
    if (table.header.sh_type != SHT_SYMTAB) continue;
    std::string& names = sections_.at(table.header.sh_link).contents;
    for (size_t at = 0; at + sizeof(Elf64_Sym) <= table.contents.size(); at += sizeof(Elf64_Sym)) {
      auto symbol = kb::load<Elf64_Sym>(&table.contents[at]);
      std::string name = string_at(names, symbol.st_name);
      visit(name, symbol);
      if (name != names.c_str() + symbol.st_name) {
        symbol.st_name = names.size();
        names.append(name) += '\0';
      }
      table.contents.replace(at, sizeof symbol, kb::bytes_of(symbol));
    }
  }
}

std::string ObjectFile::bytes() const {
  std::vector<Elf64_Shdr> headers;
  headers.reserve(sections_.size());
  for (const Section& section : sections_) headers.push_back(section.header);
  std::vector<size_t> order(sections_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(headers[i].sh_offset, !sections_[i].contents.empty());
  });

  Elf64_Ehdr header = header_;
  std::string bytes(sizeof header, '\0');
  for (const size_t i : order) {
    if (headers[i].sh_type == SHT_NULL) continue;
    bytes.resize(kb::align_up(bytes.size(), std::max<uint64_t>(headers[i].sh_addralign, 1)));
    headers[i].sh_offset = bytes.size();
    if (headers[i].sh_type != SHT_NOBITS) headers[i].sh_size = sections_[i].contents.size();
    bytes += sections_[i].contents;
  }
  bytes.resize(kb::align_up(bytes.size(), 8));
  header.e_shoff = bytes.size();
  for (const Elf64_Shdr& section : headers) bytes += kb::bytes_of(section);
  return std::move(bytes.replace(0, sizeof header, kb::bytes_of(header)));
}

}  // namespace aot::cc
