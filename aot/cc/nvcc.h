// An nvcc command is run and cached whole.
#pragma once

#include "aot/cc/run/workspace.h"

namespace aot::cc {

Result compile_cuda(const Invocation& invocation, Workspace& workspace);

// "sm_90" for both sm_90 and compute_90, which one pass makes. An arch with features is a pass.
std::vector<std::string> passes_for(const std::vector<std::string>& arches);

}  // namespace aot::cc
