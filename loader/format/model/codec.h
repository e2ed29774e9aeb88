#pragma once

#include <cstdint>

namespace kb {

// How a frame is stored. An LZ4 block is the quickest to decode, and a patch the smallest.
enum class Codec : uint8_t { zstd, lz4, patch };

// About how many nanoseconds a frame takes to decode on a server's core. The writer weighs that
// against size, and the reader against the cost of keeping a base, so only the ratios matter.
constexpr int64_t decoding_time(Codec codec, int64_t stored_bytes, int64_t object_bytes) {
  const int64_t time = codec == Codec::zstd  ? 3000 + 7 * stored_bytes / 2
                       : codec == Codec::lz4 ? 300 + stored_bytes / 2
                                             : 300 + 16 * stored_bytes;
  return time + object_bytes / 20;
}

// Of the page faults in memory that is new to the process.
constexpr int64_t time_to_touch(int64_t bytes) { return bytes / 2; }

}  // namespace kb
