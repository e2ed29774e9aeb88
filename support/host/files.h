// Plain file access for the compile step. Paths are strings here, because a build that has nothing
// to do handles thousands of them, and std::filesystem::path parses each one.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kb {

// The contents of a regular file, or nothing if it cannot be read.
std::optional<std::string> read_file(const std::string& path, struct stat* status = nullptr);

bool is_file(const std::string& path);
bool is_folder(const std::string& path);
bool is_program(const std::string& path);
bool is_script(const std::string& path);

// Up to `count` bytes; none if the file cannot be read.
std::string first_bytes(const std::string& path, size_t count);

// The paths of a folder's entries, sorted; none if it cannot be read.
std::vector<std::string> entries_of(const std::string& folder);

std::string current_folder();  // spelt as $PWD has it, which is what compilers do

// With every link followed; empty if nothing is there.
std::string real_path(const std::string& path);

std::string_view folder_of(std::string_view path);
std::string_view name_of(std::string_view path);

// Whether `path` is spelt as `folder`, or as something below it. Nothing is within "".
constexpr bool is_within(std::string_view path, std::string_view folder) {
  return !folder.empty() && path.starts_with(folder) &&
         (path.size() == folder.size() || path[folder.size()] == '/');
}

// `path` as seen from `folder`.
std::string path_from(std::string_view folder, std::string_view path);

std::string replaced(std::string text, std::string_view from, std::string_view to);

// So that a compiler cannot take a path for a flag, or for a file of flags.
inline std::string as_path(const std::string& path) {
  return path.starts_with('-') || path.starts_with('@') ? "./" + path : path;
}

// It is made empty, and goes with all that it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(std::string path);
  static TemporaryFolder in_system_folder();  // in $TMPDIR, and for this user alone
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string keep() { return std::exchange(path_, ""); }

 private:
  std::string path_;
};

// The absolute path of a program, found as a shell in `folder` would. Links are not followed.
std::optional<std::string> find_program(const std::string& name, const std::string& folder);

}  // namespace kb
