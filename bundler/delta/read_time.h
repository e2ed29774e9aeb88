#pragma once

#include "bundler/delta/forest.h"

namespace bundler {

// Trades size for the time of reads, by giving objects other bases and choosing each frame's codec.
// A byte of the bundle is worth `time_per_byte` nanoseconds of reading each object once. If that is
// 0, time does not count: the bases stay, and all that can be are patches.
void shorten_chains(std::span<const StorageOptions> objects, ChainLimits limits,
                    int64_t time_per_byte, std::span<Placement> forest);

}  // namespace bundler
