#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "bundler/model/compression.h"
#include "support/host/blob.h"

namespace bundler {

// One object as a zstd frame. It decodes with the bytes of `base`, if any, as its prefix.
struct Frame {
  size_t object = 0;
  std::optional<size_t> base;
  uint64_t checksum = 0;  // of the object's bytes
  kb::Bytes bytes;
};

// How far a step is. It is called from any thread.
using OnProgress = std::function<void(std::string_view step, uint64_t done, uint64_t total)>;

// Compresses distinct objects, and hands `write` one frame for each, one call at a time and every
// base before the frames that use it. The frames and their order do not depend on `threads`.
void compress_objects(std::span<const kb::Blob> objects, Compression compression, Reading reading,
                      unsigned threads, const std::function<void(const Frame&)>& write,
                      const OnProgress& progress = {});

}  // namespace bundler
