#include "support/host/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>

#include <fmt/core.h>

#include "support/error.h"

namespace kb {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// Random, because process IDs repeat between containers that share a folder.
fs::path temporary_beside(const fs::path& path) {
  thread_local std::mt19937_64 random(std::random_device{}());
  return folder_of(path) / fmt::format(".tmp-{:016x}", random());
}

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code ignored;  // open() reports the cause
  const fs::file_status existing = fs::status(path_, ignored);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    throw Error(Error::io_failure, path_, "cannot replace it: not a regular file");
  }
  fs::create_directories(folder_of(path_), ignored);

  // Giving a nameless file a name takes /proc, and a file system that has such files.
  static const bool has_proc = access("/proc/self/fd", X_OK) == 0;
  if (has_proc) {
    file_ = Descriptor(open(folder_of(path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
    if (file_) return;
  }
  const fs::path temporary = temporary_beside(path_);
  file_ = Descriptor(open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
  if (!file_) throw io_error(path_, "create");
  temporary_ = temporary;
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write_at(uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw io_error(path_, "write");
    bytes.remove_prefix(written);
    offset += written;
  }
  size_ = std::max(size_, offset);
}

void AtomicFile::set_permissions(unsigned permissions) {
  if (fchmod(file_.get(), permissions) != 0) throw io_error(path_, "set the permissions of");
}

void AtomicFile::commit(Durability durability) {
  const bool synced = durability == Durability::synced;
  if (synced && fsync(file_.get()) != 0) throw io_error(path_, "write");
  if (temporary_.empty()) {
    // A link cannot replace a file, so it takes a link and a rename.
    const fs::path temporary = temporary_beside(path_);
    const std::string nameless = fmt::format("/proc/self/fd/{}", file_.get());
    if (linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      throw io_error(path_, "create");
    }
    temporary_ = temporary;
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) throw io_error(path_, "replace");
  temporary_.clear();

  // The new file is in place either way, and some file systems cannot sync a folder.
  if (synced) fsync(Descriptor(open(folder_of(path_).c_str(), O_RDONLY | O_CLOEXEC)).get());
}

bool AtomicFile::is_in_place() const {
  struct stat own{};
  struct stat there{};
  return fstat(file_.get(), &own) == 0 && stat(path_.c_str(), &there) == 0 &&
         own.st_dev == there.st_dev && own.st_ino == there.st_ino;
}

void write_file(const fs::path& path, Bytes bytes, AtomicFile::Durability durability) {
  AtomicFile file(path);
  file.append(bytes);
  file.commit(durability);
}

}  // namespace kb
