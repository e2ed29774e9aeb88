#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/host/memo.h"

namespace kb {

// Whether a whole name fits a pattern of *, ? and [sets]. Here * matches a slash too.
bool glob_matches(const std::string& pattern, const std::string& name);

bool has_wildcards(std::string_view pattern);

// Finds the files of many patterns, and lists each folder once. Safe to call from any thread.
class FileFinder {
 public:
  explicit FileFinder(std::filesystem::path root) : root_(std::move(root)) {}

  // The files that a pattern names, sorted, and spelt from the root as the pattern is. "**" stands
  // for any number of folders. As in a shell, wildcards pass over hidden files.
  std::vector<std::string> find(const std::string& pattern);

 private:
  struct Entry {
    std::string name;  // first, so that entries sort by it
    std::string folder;
    bool is_folder = false;
    auto operator<=>(const Entry&) const = default;
  };
  // Sorted both ways, so that a pattern with a fixed start or end looks at few of them.
  struct Listing {
    std::vector<Entry> by_start;
    std::vector<std::pair<std::string, size_t>> by_end;  // each name backwards, with its position
  };

  // A pattern of folders, like each folder that it gives, is empty or ends in a slash.
  std::vector<std::string> folders(const std::string& pattern);
  std::vector<const Entry*> entries(const std::string& folder_pattern, const std::string& part);
  std::vector<Entry> list(const std::string& folder) const;
  void add_tree(const std::string& folder, std::vector<std::string>& tree) const;

  std::filesystem::path root_;
  Memo<Listing> listings_;  // by a pattern of folders
};

inline std::vector<std::string> find_files(const std::filesystem::path& root,
                                           const std::string& pattern) {
  return FileFinder(root).find(pattern);
}

}  // namespace kb
