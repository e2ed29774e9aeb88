#pragma once

#include <cstdint>
#include <vector>

#include "bundler/delta/compress.h"
#include "bundler/model/contents.h"
#include "support/host/atomic_file.h"

namespace bundler {

struct WrittenSizes {
  uint64_t index = 0;
  // The size of the frame of each of contents.objects. Equal objects share one, and only the first
  // of them counts it.
  std::vector<uint64_t> frames;
};

// Writes a whole bundle into an empty file, which the caller then commits.
WrittenSizes write_bundle(const Contents& contents, unsigned threads, kb::AtomicFile& file,
                          const OnProgress& progress = {});

// The same bundle in memory, for one that is only a step on the way and must leave no file behind.
std::string bundle_bytes(const Contents& contents, unsigned threads);

// Bytes that are the same for two contents only if their bundles would be. It reads no object.
std::string fingerprint(const Contents& contents);

}  // namespace bundler
