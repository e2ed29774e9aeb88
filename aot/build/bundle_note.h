// When nothing has changed, packing would be nearly all of the build. So the cache notes what each
// set of contents packed to, and an output that is already that is left alone.
#pragma once

#include <optional>
#include <string>

#include "aot/cache/store.h"
#include "bundler/model/contents.h"

namespace aot {

class BundleNote {
 public:
  BundleNote(const Store& store, const bundler::Contents& contents);

  // If the file holds these contents, touches it and returns its size.
  std::optional<uint64_t> reuse(const std::string& path) const;

  // `header_checksum` is what the writer returned for the bundle that it wrote to `path`.
  void remember(const std::string& path, uint64_t header_checksum) const;

 private:
  const Store& store_;
  Id id_;
};

}  // namespace aot
