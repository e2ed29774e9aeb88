#include "bundler/delta/effort.h"

namespace bundler {
namespace {

constexpr Effort fast = {.rounds = 3,
                         .first_candidates = 3,
                         .later_candidates = 1,
                         .limits = {.depth = 8, .slowdown = 8},
                         .trial_level = 1,
                         .near_copy_level = 5,
                         .final_level = 6};

constexpr Effort balanced = {.rounds = 4,
                             .first_candidates = 8,
                             .later_candidates = 4,
                             .limits = {.depth = 16, .slowdown = 12},
                             .trial_level = 3,
                             .near_copy_level = 9,
                             .final_level = 17,
                             .time_per_byte = 170,
                             .least_code_for_patches = 2 << 20,
                             .search = {.depth = 16, .paths = 4}};

constexpr Effort smallest = {.rounds = 8,
                             .first_candidates = 24,
                             .later_candidates = 8,
                             .limits = {.depth = 16, .slowdown = 24},
                             .trial_level = 5,
                             .near_copy_level = 19,
                             .final_level = 19,
                             .least_code_for_patches = 256 << 10,
                             .search = {.depth = 24, .paths = 4}};

// On PyTorch's cubins, this spares most of the decoding of bases, and keeps most of their saving.
constexpr int64_t decoded_per_saved = 32;

}  // namespace

Effort effort_for(const Packing& packing) {
  const Compression setting = packing.compression;
  Effort effort = setting == Compression::fast       ? fast
                  : setting == Compression::smallest ? smallest
                                                     : balanced;
  if (!packing.takes_any_codec) effort.least_code_for_patches = 0;
  if (packing.reading == Reading::one_at_a_time && setting != Compression::smallest) {
    effort.limits.decoded_per_saved = decoded_per_saved;
    effort.time_per_byte = 0;
    effort.least_code_for_patches = 0;
  }
  return effort;
}

}  // namespace bundler
