#include "support/host/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/host/transcript.h"
#include "support/text.h"

namespace kb {
namespace {

std::optional<std::string> read_whole(const std::string& path, struct stat* status) {
  // O_NONBLOCK, so that a FIFO at the path cannot stop the build.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file || fstat(file.get(), status) != 0 || !S_ISREG(status->st_mode)) return std::nullopt;

  std::string bytes(status->st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = read(file.get(), bytes.data() + done, bytes.size() - done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return std::nullopt;
    done += count;
  }
  return bytes;
}

}  // namespace

std::optional<std::string> read_file(const std::string& path, struct stat* status) {
  struct stat own_status{};
  if (status == nullptr) status = &own_status;
  std::optional<std::string> bytes = read_whole(path, status);
  bytes ? note_contents(Question::contents, path, *status, *bytes)
        : note(Question::contents, path, "");
  return bytes;
}

bool is_file(const std::string& path) {
  struct stat status{};
  return note_truth(Question::is_file, path,
                    stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode));
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return note_truth(Question::is_folder, path,
                    stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode));
}

bool is_program(const std::string& path) {
  return is_file(path) && note_truth(Question::is_program, path, access(path.c_str(), X_OK) == 0);
}

bool is_script(const std::string& path) { return first_bytes(path, 2) == "#!"; }

std::string first_bytes(const std::string& path, size_t count) {
  std::string bytes(count, '\0');
  std::ifstream file(path, std::ios::binary);
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  note(Question::first_bytes, path, bytes, std::to_string(count));
  return bytes;
}

std::vector<std::string> entries_of(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> paths;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  if (is_noting()) note(Question::entries, folder, summary_of_list(paths));
  return paths;
}

std::string current_folder() {
  llvm::SmallString<256> path;
  errno = llvm::sys::fs::current_path(path).value();
  if (errno != 0) throw io_error(".", "find the current folder");
  return std::string(path);
}

std::string real_path(const std::string& path) {
  std::error_code error;
  std::string real = std::filesystem::canonical(path, error);
  note(Question::real_path, path, real);
  return real;
}

std::string_view folder_of(std::string_view path) { return llvm::sys::path::parent_path(path); }

std::string_view name_of(std::string_view path) { return llvm::sys::path::filename(path); }

std::string path_from(std::string_view folder, std::string_view path) {
  if (path.starts_with('/') || folder.empty()) return std::string(path);
  return std::string(folder).append("/").append(path);
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TemporaryFolder::TemporaryFolder(std::string path) : path_(std::move(path)) {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  errno = error.value();
  if (error) throw io_error(path_, "make the folder");
}

TemporaryFolder TemporaryFolder::in_system_folder() {
  const std::string folder = environment("TMPDIR").value_or("/tmp");
  std::string path = folder + "/aiter-aot-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw io_error(folder, "make a temporary folder");
  return TemporaryFolder(path);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;  // the cache's next sweep or trim tries again
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

std::optional<std::string> find_program(const std::string& name, const std::string& folder) {
  const std::string search_path =
      name.find('/') != std::string::npos ? "" : environment("PATH").value_or("/dev/null");
  for (const std::string_view entry : split(search_path, ":")) {
    std::string path = path_from(folder, path_from(entry, name));
    if (is_program(path)) return path;
  }
  return std::nullopt;
}

}  // namespace kb
