#include "aot/cache/store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <random>

#include <fmt/core.h>

#include "aot/cache/last_use.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/host/transcript.h"
#include "support/load.h"

namespace aot {
namespace {

namespace fs = std::filesystem;

// A new layout or record format takes a new name, and leaves the old folder to older releases.
constexpr std::string_view layout = "v1";
constexpr std::array<std::string_view, 6> kind_names = {"objects", "inputs",    "index",
                                                        "notes",   "generated", "headers"};

std::optional<std::string> read_and_mark_used(const std::string& path, struct stat& status) {
  const kb::Unnoted unnoted;
  std::optional<std::string> bytes = kb::read_file(path, &status);
  if (bytes) mark_used(path, status);
  return bytes;
}

// A note only saves time, but whether a job runs depends on the other entries.
std::string read_entry(const std::string& path, Store::EntryKind kind) {
  struct stat status{};
  std::optional<std::string> bytes = read_and_mark_used(path, status);
  if (kind != Store::EntryKind::notes) {
    bytes ? kb::note_contents(kb::Question::cache_entry, path, status, *bytes)
          : kb::note(kb::Question::cache_entry, path, "");
  }
  return std::move(bytes).value_or("");
}

void discard(const fs::path& path) {
  std::error_code ignored;  // the next sweep or trim tries again
  fs::remove_all(path, ignored);
}

struct StoredFile {
  time_t last_use = 0;
  size_t kind = 0;
  uint64_t bytes = 0;
  std::string path;
};

uint64_t bytes_below(const fs::path& folder) {
  uint64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    struct stat status{};
    if (lstat(entry->path().c_str(), &status) == 0) bytes += status.st_size;
  }
  return bytes;
}

// The most recently used first.
std::vector<StoredFile> stored_files(const fs::path& folder, std::optional<size_t> only = {}) {
  std::vector<StoredFile> files;
  for (size_t kind = 0; kind < kind_names.size(); ++kind) {
    if (kind != only.value_or(kind)) continue;
    for (std::string& path : kb::entries_of(folder / kind_names[kind])) {
      struct stat status{};
      if (lstat(path.c_str(), &status) != 0) continue;
      // An object is lost with its index or its record of inputs, so those outlive it.
      const time_t credit = kind == 0 ? 0 : hour;
      files.push_back(
          {status.st_mtime + credit, kind,
           S_ISDIR(status.st_mode) ? bytes_below(path) : static_cast<uint64_t>(status.st_size),
           std::move(path)});
    }
  }
  std::ranges::sort(files, std::greater(), &StoredFile::last_use);
  return files;
}

std::string remote_name(Store::EntryKind kind, const Id& id) {
  return fmt::format("{}/{}/{}", layout, kind_names[static_cast<size_t>(kind)], id);
}

}  // namespace

std::string seal_of(std::string_view name, kb::Bytes bytes) {
  const uint64_t checksum = kb::checksum(bytes) ^ kb::checksum(name);
  return std::string(kb::bytes_of(checksum));
}

std::optional<std::string> unsealed(std::string_view name, std::string sealed) {
  if (sealed.size() < Store::record_offset ||
      !sealed.starts_with(seal_of(name, kb::Bytes(sealed).substr(Store::record_offset)))) {
    return std::nullopt;
  }
  sealed.erase(0, Store::record_offset);
  return sealed;
}

std::string host_tag() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return id_of(name.data()).substr(0, 4);
}

Store::Store(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder / layout / "tmp", error);
  if (!error) folder_ = fs::canonical(folder / layout, error);
  errno = error.value();
  if (error || access((folder_ + "/tmp").c_str(), W_OK) != 0) {
    throw kb::io_error(folder, "use it as the cache");
  }

  std::random_device random;
  scratch_ = fmt::format("{}/tmp/{}{:08x}{:08x}-", folder_, host_tag(), random(), random());
  // Where the file system has no locks, only sweeping and trimming lose their guard.
  lock_ = kb::Descriptor(::open((folder_ + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) == 0) sweep();
  flock(lock_.get(), LOCK_SH);
}

Store::~Store() {
  const kb::Unnoted unnoted;
  for (const std::string& path : kb::entries_of(folder_ + "/tmp")) {
    if (path.starts_with(scratch_)) discard(path);
  }
}

// Removes what killed builds left. A cluster's file system may keep each host's locks to itself, so
// the files of other hosts stay until no build can still want them.
void Store::sweep() const {
  const kb::Unnoted unnoted;
  for (const std::string& path : kb::entries_of(folder_ + "/tmp")) {
    struct stat status{};
    if (kb::name_of(path).starts_with(host_tag()) ||
        (lstat(path.c_str(), &status) == 0 && status.st_mtime + 24 * hour < std::time(nullptr))) {
      discard(path);
    }
  }
}

std::string Store::path(EntryKind kind, const Id& id) const {
  return fmt::format("{}/{}/{}", folder_, kind_names[static_cast<size_t>(kind)], id);
}

std::optional<std::string> Store::read(EntryKind kind, const Id& id) const {
  return unsealed(id, read_entry(path(kind, id), kind));
}

void Store::write(EntryKind kind, const Id& id, kb::Bytes bytes) const {
  kb::AtomicFile file(path(kind, id));
  file.append(seal_of(id, bytes));
  file.append(bytes);
  file.commit(kb::AtomicFile::Durability::unsynced);
}

bool Store::download(EntryKind kind, const Id& id) const {
  if (read(kind, id)) return true;
  const std::optional<std::string> bytes = remote_->get(remote_name(kind, id));
  if (bytes) write(kind, id, *bytes);
  return bytes.has_value();
}

bool Store::upload(EntryKind kind, const Id& id) const {
  const std::optional<std::string> bytes = read(kind, id);
  return bytes && remote_->put(remote_name(kind, id), *bytes);
}

std::string Store::read_index(const Id& id) const {
  return read_entry(path(EntryKind::index, id), EntryKind::index);
}

void Store::append_to_index(const Id& id, const std::string& line) const {
  const fs::path index = path(EntryKind::index, id);
  mkdir(index.parent_path().c_str(), 0777);
  const kb::Descriptor file(::open(index.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
  const std::string text = "\n" + line + "\n";  // so that a torn line cannot spoil this one
  if (!file || ::write(file.get(), text.data(), text.size()) < 0)
    throw kb::io_error(index, "write");
}

void Store::replace_index(const Id& id, const std::string& lines) const {
  kb::write_file(path(EntryKind::index, id), lines, kb::AtomicFile::Durability::unsynced);
}

Store::Usage Store::usage() const {
  Usage usage;
  for (const StoredFile& file : stored_files(folder_)) {
    usage.objects += file.kind == 0 ? 1 : 0;
    usage.bytes += file.bytes;
  }
  return usage;
}

void Store::trim(EntryKind kind, uint64_t max_bytes) const {
  uint64_t bytes = 0;
  for (const StoredFile& file : stored_files(folder_, static_cast<size_t>(kind))) {
    bytes += file.bytes;
    if (bytes > max_bytes) discard(file.path);
  }
}

Store::Usage Store::trim(uint64_t max_bytes, std::optional<std::chrono::seconds> max_age,
                         kb::Diagnostics& diagnostics) {
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    diagnostics.note("waiting for the builds that use the cache to end");
    flock(lock_.get(), LOCK_EX);
  }
  Usage removed;
  uint64_t bytes = 0;
  for (const StoredFile& file : stored_files(folder_)) {
    bytes += file.bytes;
    const bool old = max_age && file.last_use + max_age->count() <= std::time(nullptr);
    if (bytes <= max_bytes && !old) continue;
    discard(file.path);
    removed.objects += file.kind == 0 ? 1 : 0;
    removed.bytes += file.bytes;
  }
  flock(lock_.get(), LOCK_SH);
  return removed;
}

}  // namespace aot
