#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "support/host/blob.h"

namespace bundler {

// The numbers are stored in a bundle, so that `prune` can pack it again in the same way.
enum class Compression : uint8_t { fast = 1, balanced = 2, smallest = 3 };
inline constexpr std::array compressions = {Compression::fast, Compression::balanced,
                                            Compression::smallest};

constexpr std::string_view name_of(Compression compression) {
  return std::array{"fast", "balanced", "smallest"}[static_cast<size_t>(compression) - 1];
}

// One object as a zstd frame. It decodes with the bytes of `base`, if any, as its prefix.
struct Frame {
  size_t object = 0;
  std::optional<size_t> base;
  uint64_t checksum = 0;  // of the object's bytes
  kb::Bytes bytes;
};

// Compresses distinct objects, and hands `write` one frame for each, one call at a time and every
// base before the frames that use it. The frames and their order do not depend on `threads`.
void compress_objects(std::span<const kb::Blob> objects, Compression compression, unsigned threads,
                      const std::function<void(const Frame&)>& write);

}  // namespace bundler
