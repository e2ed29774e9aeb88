#include "bundler/input/host_file.h"

#include <fmt/core.h>
#include <llvm/Object/ELF.h>

#include "bundler/input/code_object.h"
#include "support/error.h"
#include "support/text.h"

namespace bundler {
namespace {

constexpr size_t max_section_name = 64;
constexpr size_t max_member_name = 4096;
constexpr kb::Bytes archive_magic = "!<arch>\n";

kb::Error damaged(std::string_view kind, std::string_view cause) {
  return kb::Error(fmt::format("truncated or damaged {}: {}", kind, cause));
}

template <typename T>
T checked(llvm::Expected<T> result) {
  if (!result) throw damaged("ELF", kb::printable(llvm::toString(result.takeError())));
  return std::move(*result);
}

uint64_t number_in(std::string_view field) {
  if (const auto number = kb::parse_integer<uint64_t>(kb::trim(field))) return *number;
  throw damaged("archive", kb::quote(field) + " in a member's header is not a number");
}

// A long name is at the start of the contents for BSD's ar, and in a table of them for GNU's.
std::string_view take_name(std::string_view field, kb::Bytes& contents, kb::Bytes long_names) {
  constexpr std::string_view bsd_mark = "#1/";
  std::string_view name = field;
  if (field.starts_with(bsd_mark)) {
    name = contents.substr(0, number_in(field.substr(bsd_mark.size())));
    contents.remove_prefix(name.size());
  } else if (field.starts_with('/')) {
    name = long_names.substr(std::min<uint64_t>(number_in(field.substr(1)), long_names.size()));
  }
  name = name.substr(0, max_member_name + 2);
  name = name.substr(0, name.find_first_of(std::string_view("\n\0", 2)));
  if (name.ends_with('/')) name.remove_suffix(1);
  if (name.size() > max_member_name) {
    throw damaged("archive", fmt::format("a member's name has over {} bytes", max_member_name));
  }
  return name;
}

}  // namespace

bool is_host_elf(kb::Bytes bytes) { return bytes.starts_with("\177ELF\2\1") && !is_for_gpu(bytes); }

// Not by the loader's reader: a host object may have too many sections for the header to count.
std::vector<HostSection> read_host_sections(kb::Bytes bytes) {
  const auto file = checked(llvm::object::ELF64LEFile::create(bytes));
  const auto headers = checked(file.sections());
  const kb::Bytes names = checked(file.getSectionStringTable(headers));
  std::vector<HostSection> sections;
  for (const auto& header : headers) {
    if (header.sh_name > names.size()) throw damaged("ELF", "a section's name is out of range");
    const kb::Bytes name = names.substr(header.sh_name, max_section_name);
    HostSection& section = sections.emplace_back(HostSection{name.substr(0, name.find('\0'))});
    if (header.sh_type == llvm::ELF::SHT_NOBITS) continue;
    section.is_cut_short =
        header.sh_offset > bytes.size() || header.sh_size > bytes.size() - header.sh_offset;
    if (!section.is_cut_short) section.contents = bytes.substr(header.sh_offset, header.sh_size);
  }
  return sections;
}

bool is_archive(kb::Bytes bytes) { return bytes.starts_with(archive_magic); }

// LLVM's reader of archives reads past the end of one that is cut short.
void for_each_member(kb::Bytes archive,
                     const std::function<void(std::string_view name, kb::Bytes contents)>& visit) {
  constexpr size_t header_size = 60;
  kb::Bytes long_names;
  for (kb::Bytes rest = archive.substr(archive_magic.size()); !rest.empty();) {
    const kb::Bytes header = rest.substr(0, header_size);
    if (header.size() < header_size || !header.ends_with("`\n")) {
      throw damaged("archive",
                    fmt::format("no member starts at byte {}", archive.size() - rest.size()));
    }
    const std::string_view field = kb::trim(header.substr(0, 16));
    const uint64_t size = number_in(header.substr(48, 10));
    kb::Bytes contents = rest.substr(header_size, size);
    const bool is_cut_short = contents.size() < size;
    rest.remove_prefix(std::min<uint64_t>(header_size + size + size % 2, rest.size()));

    // The tables of symbols and of names are "/", "/SYM64/" and "//".
    const bool is_table = field.starts_with('/') && field.ends_with('/');
    const std::string_view name = is_table ? field : take_name(field, contents, long_names);
    if (is_cut_short)
      throw damaged("archive", "the member " + kb::quote(name) + " runs past its end");
    if (field == "//") long_names = contents;
    if (!is_table) visit(name, contents);
  }
}

}  // namespace bundler
