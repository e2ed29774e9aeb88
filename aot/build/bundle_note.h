// When nothing has changed, packing would be nearly all of the build. So the cache notes what each
// set of contents packed to, and an output that is already that is left alone.
#pragma once

#include <optional>
#include <string>

#include "aot/cache/store.h"
#include "bundler/model/contents.h"
#include "support/host/atomic_file.h"

namespace aot {

Id own_program_id(const Store& store);  // empty if the program cannot be read

class BundleNote {
 public:
  BundleNote(const Store& store, const bundler::Contents& contents);

  // If the file holds these contents, touches it and returns its size.
  std::optional<uint64_t> reuse(const std::string& path) const;

  // `written` has been committed to `path`.
  void remember(const std::string& path, const kb::AtomicFile& written) const;

 private:
  const Store& store_;
  Id id_;
};

// If the file's bytes have this summary, touches it and returns its size.
std::optional<uint64_t> keep_output(const std::string& path, std::string_view summary);

}  // namespace aot
