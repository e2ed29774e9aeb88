#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace packaging {

struct ZipMember {
  std::string name;            // relative, and with no ".." in it; a folder's ends in '/'
  std::filesystem::path path;  // of its contents
  unsigned mode = 0;           // as in stat
  bool is_deflated = false;

  bool is_link() const { return S_ISLNK(mode); }
  unsigned permissions() const { return (mode & 0777) | 0400; }
};

// Unpacks each member into a file in `folder` that is named by its number, so that no name in the
// zip is ever used as a path. Throws an Error at `zip`. With a `suffix`, only the members whose
// names end in it.
std::vector<ZipMember> unzip(const std::string& zip, const std::filesystem::path& folder,
                             const std::function<void(uint64_t done, uint64_t total)>& progress,
                             std::string_view suffix = "");

}  // namespace packaging
