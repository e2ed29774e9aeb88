// Keys and records name files from a few folders, and not by their paths, so that each of those
// folders may move: a project to another checkout, a toolchain to another prefix.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace aot {

struct Anchors {
  using Folders = std::map<std::string, std::string, std::less<>>;  // absolute, by their names

  std::string root;  // where relative paths start
  Folders own;       // those with the project's files
  Folders outside;   // those of toolchains and libraries, which many sources read alike

  // From the innermost anchor that holds the path. Any other path is its own name.
  std::string name_of(std::string_view path) const;

  // Both are empty for a name from an anchor that is not among these.
  std::string spelling_of(std::string_view name) const;  // the inverse of name_of()
  std::string path_of(std::string_view name) const;      // absolute

  bool is_in_project(std::string_view name) const;
  std::vector<std::string> folders() const;  // the longest first

  // For a key: the words, with the name of each of the project's folders in place of its path.
  std::vector<std::string> portable(std::vector<std::string> words) const;
};

// The anchor that a name starts with, which is a name too. Empty if there is none.
std::string_view anchor_of(std::string_view name);

}  // namespace aot
