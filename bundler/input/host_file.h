// The host's own containers: ELF libraries, programs and objects, and static archives of them.
// Errors from here have no place.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "support/mapped_file.h"

namespace bundler {

struct HostSection {
  kb::Bytes name;      // cut to 64 bytes, so that long names that overlap cost nothing
  kb::Bytes contents;  // empty if it takes no room in the file, or lies outside it
  bool is_cut_short = false;
};

// Whether `bytes` starts as a 64-bit little-endian ELF file that is not for a GPU.
bool is_host_elf(kb::Bytes bytes);
std::vector<HostSection> read_host_sections(kb::Bytes bytes);

// A thin archive, which holds only its members' paths, does not count.
bool is_archive(kb::Bytes bytes);
void for_each_member(kb::Bytes archive,
                     const std::function<void(std::string_view name, kb::Bytes contents)>& visit);

}  // namespace bundler
