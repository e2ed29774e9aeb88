#include "support/host/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "support/error.h"
#include "support/text.h"

namespace kb {
namespace {

namespace fs = std::filesystem;

class Walk {
 public:
  explicit Walk(fs::path root) : root_(std::move(root)) {}

  // `prefix` is empty or ends in a slash.
  void visit(const std::string& prefix, std::span<const std::string_view> parts) {
    const std::string part(parts.front());
    const auto rest = parts.subspan(1);
    std::error_code ignored;
    if (!has_wildcards(part)) {
      if (!rest.empty()) return visit(prefix + part + "/", rest);
      if (fs::is_regular_file(root_ / (prefix + part), ignored)) files.push_back(prefix + part);
      return;
    }
    if (part == "**" && !rest.empty()) visit(prefix, rest);
    for (const fs::directory_entry& entry : open_folder(prefix)) {
      const std::string name = entry.path().filename();
      if (fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
      if (!entry.is_directory(ignored)) {
        // A broken link is kept, so that reading it says what is wrong.
        if (rest.empty()) files.push_back(prefix + name);
      } else if (part == "**") {
        if (!leads_back(entry, prefix)) visit(prefix + name + "/", parts);
      } else if (!rest.empty()) {
        visit(prefix + name + "/", rest);
      }
    }
  }

  std::vector<std::string> files;

 private:
  // A link to a folder that the walk is already inside would never end.
  bool leads_back(const fs::directory_entry& entry, const std::string& prefix) const {
    std::error_code ignored;
    if (!entry.is_symlink(ignored)) return false;
    for (size_t end = 0;; ++end) {
      if (fs::equivalent(entry, root_ / prefix.substr(0, end) / ".", ignored)) return true;
      end = prefix.find('/', end);
      if (end == std::string::npos) return false;
    }
  }

  fs::directory_iterator open_folder(const std::string& prefix) const {
    std::error_code error;
    fs::directory_iterator entries(root_ / prefix / ".", error);
    if (error && error != std::errc::no_such_file_or_directory &&
        error != std::errc::not_a_directory) {
      throw Error(Error::io_failure, root_ / prefix, "cannot list: " + error.message());
    }
    return entries;
  }

  fs::path root_;
};

}  // namespace

bool glob_matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool has_wildcards(std::string_view pattern) {
  return pattern.find_first_of("*?[") != std::string_view::npos;
}

std::vector<std::string> find_files(const fs::path& root, const std::string& pattern) {
  Walk walk(root);
  walk.visit("", split(pattern, "/"));
  std::ranges::sort(walk.files);
  walk.files.erase(std::ranges::unique(walk.files).begin(), walk.files.end());
  return std::move(walk.files);
}

}  // namespace kb
