#include "support/host/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <functional>

#include "support/error.h"
#include "support/host/files.h"
#include "support/host/transcript.h"

namespace kb {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view special = "*?[]\\";

std::string backwards(std::string_view text) { return {text.rbegin(), text.rend()}; }

// Of sorted `items`, those whose name starts with `start`.
template <typename Items, typename Name>
auto starting_with(const Items& items, const std::string& start, Name name) {
  return std::ranges::equal_range(items, std::string_view(start), {}, [&](const auto& item) {
    return std::string_view(std::invoke(name, item)).substr(0, start.size());
  });
}

// A link to a folder that the walk is already inside would never end.
bool leads_back(const fs::path& root, const std::string& folder, const std::string& name) {
  std::error_code ignored;
  if (!fs::is_symlink(root / folder / name, ignored)) return false;
  for (size_t end = 0;; ++end) {
    if (fs::equivalent(root / folder / name, root / folder.substr(0, end) / ".", ignored))
      return true;
    end = folder.find('/', end);
    if (end == std::string::npos) return false;
  }
}

}  // namespace

bool glob_matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool has_wildcards(std::string_view pattern) {
  return pattern.find_first_of("*?[") != std::string_view::npos;
}

std::vector<FileFinder::Entry> FileFinder::list(const std::string& folder) const {
  std::error_code error;
  const fs::directory_iterator found(root_ / folder / ".", error);
  if (error && error != std::errc::no_such_file_or_directory &&
      error != std::errc::not_a_directory) {
    spoil_transcript();
    throw Error(Error::io_failure, root_ / folder, "cannot list: " + error.message());
  }
  std::vector<Entry> all;
  for (const fs::directory_entry& entry : found) {
    all.push_back({entry.path().filename(), folder, entry.is_directory(error)});
  }
  return all;
}

void FileFinder::add_tree(const std::string& folder, std::vector<std::string>& tree) const {
  tree.push_back(folder);
  for (const Entry& entry : list(folder)) {
    if (!entry.is_folder || entry.name.starts_with('.') || leads_back(root_, folder, entry.name))
      continue;
    add_tree(folder + entry.name + "/", tree);
  }
}

std::vector<std::string> FileFinder::folders(const std::string& pattern) {
  if (!has_wildcards(pattern)) return {pattern};
  const std::string parent = pattern.substr(0, pattern.rfind('/', pattern.size() - 2) + 1);
  const std::string part = pattern.substr(parent.size(), pattern.size() - parent.size() - 1);
  std::vector<std::string> found;
  if (part == "**") {
    for (const std::string& folder : folders(parent)) add_tree(folder, found);
  } else if (part.empty() || part == "." || part == "..") {
    for (const std::string& folder : folders(parent)) found.push_back(folder + part + "/");
  } else {
    for (const Entry* entry : entries(parent, part)) {
      if (entry->is_folder) found.push_back(entry->folder + entry->name + "/");
    }
  }
  return found;
}

std::vector<const FileFinder::Entry*> FileFinder::entries(const std::string& folder_pattern,
                                                          const std::string& part) {
  const Listing& listing = listings_.get(folder_pattern, [&] {
    Listing made;
    for (const std::string& folder : folders(folder_pattern)) {
      std::ranges::move(list(folder), std::back_inserter(made.by_start));
    }
    std::ranges::sort(made.by_start);
    for (const Entry& entry : made.by_start)
      made.by_end.emplace_back(backwards(entry.name), made.by_end.size());
    std::ranges::sort(made.by_end);
    return made;
  });
  const auto starts =
      starting_with(listing.by_start, part.substr(0, part.find_first_of(special)), &Entry::name);
  const auto ends =
      starting_with(listing.by_end, backwards(part.substr(part.find_last_of(special) + 1)),
                    &std::pair<std::string, size_t>::first);
  std::vector<const Entry*> found;
  const auto consider = [&](const Entry& entry) {
    const bool fits = has_wildcards(part)
                          ? fnmatch(part.c_str(), entry.name.c_str(), FNM_PERIOD) == 0
                          : entry.name == part;
    if (fits) found.push_back(&entry);
  };
  if (starts.size() <= ends.size()) {
    std::ranges::for_each(starts, consider);
  } else {
    for (const auto& [name, position] : ends) consider(listing.by_start[position]);
  }
  return found;
}

std::vector<std::string> FileFinder::find(const std::string& pattern) {
  std::vector<std::string> files;
  if (!has_wildcards(pattern)) {
    if (is_file(root_ / pattern)) files.push_back(pattern);
    return files;
  }
  const size_t name = pattern.rfind('/') + 1;
  if (pattern.substr(name) == "**") return find(pattern + "/*");
  // A broken link is kept, so that reading it says what is wrong.
  for (const Entry* entry : entries(pattern.substr(0, name), pattern.substr(name))) {
    if (!entry->is_folder) files.push_back(entry->folder + entry->name);
  }
  std::ranges::sort(files);
  files.erase(std::ranges::unique(files).begin(), files.end());
  if (is_noting()) note(Question::glob, root_.native(), summary_of_list(files), pattern);
  return files;
}

}  // namespace kb
