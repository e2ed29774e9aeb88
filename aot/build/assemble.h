#pragma once

#include <span>

#include "aot/plan/plan.h"

namespace aot {

// Puts the objects into the plan's contents, from one result for each job and from the prebuilt
// files. A row that needs a job which gave no object is left out; returns how many were.
size_t assemble(Plan& plan, std::span<const JobResult> results, bool keep_going, unsigned threads);

}  // namespace aot
