// From contents to a file, for every command that writes a bundle.
#pragma once

#include <optional>
#include <string>

#include "aot/cache/store.h"
#include "bundler/edit/resource_limits.h"
#include "bundler/model/contents.h"

namespace aot {

struct SaveOptions {
  std::string path;
  std::optional<bundler::Compression> compression;  // without it, the contents keep their own
  std::optional<uint64_t> max_size;
  unsigned threads = 1;
  bundler::ResourceLimits limits;
  std::optional<std::string> revision;  // in place of any that the contents name
  std::optional<uint32_t> format_version;
};

struct SavedBundle {
  std::string path;
  uint64_t bytes = 0;
  uint64_t objects = 0;
  uint64_t object_bytes = 0;
  uint64_t members = 0;

  std::string str() const;  // "demo.kbundle: 1.9 kB, with 1 object of 4.4 kB"
};

// Writes the bundle atomically. One that is over a limit is not written, and the Error says what
// is too large. With a `cache`, an output that is up to date is not packed again.
SavedBundle save_bundle(bundler::Contents contents, const SaveOptions& options, const Store* cache,
                        kb::Diagnostics& diagnostics);

}  // namespace aot
