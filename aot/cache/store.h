// The cache's folder. A record appears whole or not at all and carries a checksum, so builds need
// no lock against each other, and whatever is damaged reads as missing.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "aot/cache/remote.h"
#include "support/descriptor.h"
#include "support/host/diagnostics.h"

namespace aot {

// What stands before an entry's bytes. It covers the name too, so that an entry is good in its own
// place only.
std::string seal_of(std::string_view name, kb::Bytes bytes);
std::optional<std::string> unsealed(std::string_view name, std::string sealed);

std::string host_tag();  // a few digits that tell this machine from others that share the cache

class Store {
 public:
  // The last two hold folders.
  enum class EntryKind { objects, inputs, index, notes, generated, headers };

  struct Usage {
    uint64_t objects = 0;
    uint64_t bytes = 0;
  };

  explicit Store(const std::filesystem::path& folder);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  // Where a record's bytes start in its file.
  static constexpr uint64_t record_offset = sizeof(uint64_t);

  std::string path(EntryKind kind, const Id& id) const;
  std::optional<std::string> read(EntryKind kind, const Id& id) const;
  void write(EntryKind kind, const Id& id, kb::Bytes bytes) const;

  // An index is lines that builds append to. Its reader must not trust them.
  std::string read_index(const Id& id) const;
  void append_to_index(const Id& id, const std::string& line) const;
  void replace_index(const Id& id, const std::string& lines) const;

  void share_through(Remote remote) { remote_.emplace(std::move(remote)); }
  const Remote* remote() const { return remote_ ? &*remote_ : nullptr; }

  // Both need a remote. The first makes sure that the entry is here, and the second that it is
  // there.
  bool download(EntryKind kind, const Id& id) const;
  bool upload(EntryKind kind, const Id& id) const;

  const std::string& folder() const { return folder_; }

  // The start of a path that no other build uses. Files that begin with it go when the Store does.
  const std::string& scratch() const { return scratch_; }

  Usage usage() const;

  // Removes the least recently used of one kind, at once, until at most `max_bytes` are left.
  void trim(EntryKind kind, uint64_t max_bytes) const;

  // Waits until no build uses the cache. Then removes what was not used for `max_age`, and after
  // that the least recently used, until at most `max_bytes` are left. Returns what went.
  Usage trim(uint64_t max_bytes, std::optional<std::chrono::seconds> max_age,
             kb::Diagnostics& diagnostics);

 private:
  void sweep() const;

  std::string folder_;
  std::string scratch_;
  std::optional<Remote> remote_;
  kb::Descriptor lock_;  // shared by builds, and held by the kernel, so it dies with its holder
};

}  // namespace aot
