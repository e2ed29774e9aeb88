#pragma once

#include "bundler/delta/compress.h"
#include "bundler/delta/forest.h"
#include "bundler/patch/parser.h"

namespace bundler {

// How hard each step of compressing tries.
struct Effort {
  unsigned rounds = 0;
  size_t first_candidates = 0;  // bases tried for each object in the first round
  size_t later_candidates = 0;
  ChainLimits limits;
  int trial_level = 0;
  // An optimal parser costs ten times as much, and finds next to nothing more in a near copy.
  int near_copy_level = 0;
  int final_level = 0;
  int64_t time_per_byte = 0;  // as shorten_chains() takes it
  // With less code than this, patches save too little to need a newer loader. 0 for never.
  uint64_t least_code_for_patches = 0;
  patch::Search search;
};

Effort effort_for(const Packing& packing);

}  // namespace bundler
