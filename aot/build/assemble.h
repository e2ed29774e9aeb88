#pragma once

#include <span>

#include "aot/plan/plan.h"

namespace aot {

struct Assembled {
  bundler::Contents contents;
  size_t rows_left_out = 0;  // because a job that they need gave no object
};

// The plan's tables with their objects, from one result for each job and from the prebuilt files. A
// row whose kernel is not in its object is thrown, or with `keep_going` left out with a warning.
Assembled assemble(const Plan& plan, std::span<const JobResult> results, bool keep_going,
                   unsigned threads, kb::Diagnostics& diagnostics);

}  // namespace aot
