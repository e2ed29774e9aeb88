// Which headers to precompile. Most of a small job is parsing HIP and the C++ library, so sources
// that open with the same library headers share those.
//
// A project's own code is never precompiled, because clang does not always make the same code of
// it: under C++20, a class template that specializes a member template inside the class gets its
// first specialization for every call (llvm/llvm-project#180527). Headers last for one build, so
// none is stale.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "aot/job/job.h"

namespace aot {

struct HeaderPlan {
  std::string arch;
  SourceRecipe recipe;  // with no source, and the defines that all its jobs share
  std::string text;     // the #include lines
  std::vector<const Job*> jobs;
  std::vector<std::string> other_defines;  // the names that its jobs disagree on
};

// A name may still lead to a project's file, so whoever precompiles must check what was read.
std::vector<HeaderPlan> plan_headers(std::span<const Job* const> jobs, const std::string& root);

}  // namespace aot
