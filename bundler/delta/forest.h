#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "loader/format/model/codec.h"

namespace bundler {

// One way to store an object: as a difference from `base`, in a frame of about `bytes`.
struct Delta {
  uint32_t base = 0;
  int64_t bytes = 0;
};

// All the known ways to store one object.
struct StorageOptions {
  int64_t size = 0;              // of the object
  int64_t bytes_alone = 0;       // of its frame with no base
  std::vector<Delta> deltas;     // the smallest first, and all smaller than `bytes_alone`
  int64_t uses = 0;              // by the rows of tables
  bool takes_any_codec = false;  // or else only zstd
};

struct ChainLimits {
  unsigned depth = 0;
  // The most that decoding an object's whole chain may cost, in decodes of it stored alone.
  int64_t slowdown = 0;
  // If not 0, the most bytes of bases that may be decoded for each byte that they save an object.
  int64_t decoded_per_saved = 0;

  bool repays(int64_t decoded, int64_t saved) const {
    return decoded_per_saved == 0 || decoded <= decoded_per_saved * saved;
  }
};

struct Placement {
  std::optional<uint32_t> base;
  unsigned level = 0;  // higher than its base's, so no less than the depth of its chain
  int64_t bytes = 0;
  kb::Codec codec = kb::Codec::zstd;
};

// Picks one way to store each object, so that the total is small and every chain is within limits.
// The search starts from `forest`, which has an entry for each object.
void improve_forest(std::span<const StorageOptions> objects, ChainLimits limits,
                    std::span<Placement> forest);

// Every object, each tree in one run and each base before the objects that use it.
std::vector<uint32_t> depth_first_order(std::span<const Placement> forest);

}  // namespace bundler
