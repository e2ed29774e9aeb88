#include "bundler/input/host_file.h"

#include <fmt/core.h>
#include <llvm/Object/Archive.h>
#include <llvm/Object/ELF.h>

#include "bundler/input/code_object.h"
#include "support/error.h"

namespace bundler {
namespace {

constexpr size_t max_section_name = 64;
constexpr size_t max_member_name = 4096;

kb::Error damaged(std::string_view kind, std::string_view cause) {
  return kb::Error(fmt::format("truncated or damaged {}: {}", kind, kb::printable(cause)));
}

template <typename T>
T checked(std::string_view kind, llvm::Expected<T> result) {
  if (!result) throw damaged(kind, llvm::toString(result.takeError()).substr(0, 200));
  return std::move(*result);
}

}  // namespace

bool is_host_elf(kb::Bytes bytes) { return bytes.starts_with("\177ELF\2\1") && !is_for_gpu(bytes); }

// Not by the loader's reader: a host object may have too many sections for the header to count.
std::vector<HostSection> read_host_sections(kb::Bytes bytes) {
  const auto file = checked("ELF", llvm::object::ELF64LEFile::create(bytes));
  const auto headers = checked("ELF", file.sections());
  const kb::Bytes names = checked("ELF", file.getSectionStringTable(headers));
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

bool is_archive(kb::Bytes bytes) { return bytes.starts_with(llvm::object::ArchiveMagic); }

void for_each_member(kb::Bytes archive,
                     const std::function<void(std::string_view name, kb::Bytes contents)>& visit) {
  using llvm::object::Archive;
  constexpr std::string_view kind = "archive";
  const auto reader = checked(kind, Archive::create(llvm::MemoryBufferRef(archive, "")));
  llvm::Error error = llvm::Error::success();
  for (const Archive::Child& member : reader->children(error)) {
    const std::string_view name = checked(kind, member.getName());
    const kb::Bytes contents = checked(kind, member.getBuffer());
    // LLVM finds this out only when it moves on to the next member.
    const size_t offset = contents.data() - archive.data();
    if (offset > archive.size() || contents.size() > archive.size() - offset) {
      throw damaged(kind, "the member " + kb::quote(name) + " runs past its end");
    }
    if (name.size() > max_member_name) {
      throw damaged(kind, fmt::format("a member's name has more than {} bytes", max_member_name));
    }
    visit(name, contents);
  }
  if (error) throw damaged(kind, llvm::toString(std::move(error)).substr(0, 200));
}

}  // namespace bundler
