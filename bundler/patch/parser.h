#pragma once

#include <vector>

#include "bundler/patch/history.h"

namespace bundler::patch {

struct Search {
  uint32_t depth = 0;  // of each hash chain
  uint32_t paths = 0;  // that go on from one position
};

// A cheap way to spell the pair's object from `start` on. A patch starts at 0, and a sample
// anywhere.
std::vector<Token> parse(const Pair& pair, uint32_t start, const Codebook& codebook, Search search);

}  // namespace bundler::patch
