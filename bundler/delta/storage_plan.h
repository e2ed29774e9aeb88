#pragma once

#include <cstdint>
#include <vector>

#include "bundler/delta/effort.h"
#include "bundler/delta/forest.h"
#include "bundler/delta/resident_objects.h"

namespace bundler {

// An entry in each for every object.
struct StoragePlan {
  std::vector<Placement> forest;
  std::vector<uint64_t> checksums;
  std::vector<uint32_t> words;  // the bytes in an instruction word, or 0 if it cannot be a patch
};

// Chooses each object's base and codec.
StoragePlan plan_storage(ResidentObjects& objects, const Effort& effort, unsigned threads,
                         const OnProgress& progress);

}  // namespace bundler
