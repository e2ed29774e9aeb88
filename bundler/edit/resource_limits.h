// A gate on what kernels take from the GPU. One that spills is right, but is often far slower.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bundler/model/contents.h"

namespace bundler {

struct ResourceLimits {
  std::optional<uint64_t> spills;  // vector and scalar registers together
  std::optional<uint64_t> scratch_bytes;

  bool any() const { return spills || scratch_bytes; }
};

// Throws an Error at `place` that names the kernels over a limit, the worst first.
void check_resources(const Contents& contents, const ResourceLimits& limits, unsigned threads,
                     const std::string& place);

}  // namespace bundler
