#pragma once

#include <set>
#include <string>
#include <vector>

#include "aot/cc/command/invocation.h"

namespace aot::cc {

// As the command names them: "gfx942:xnack-", "sm_90a", "compute_90".
std::vector<std::string> arches_of(const Invocation& invocation);

struct Narrowing {
  std::vector<std::string> dropped;
  bool serves_no_target = false;  // so it was left as it was
};

// Leaves the command the arches that serve the targets: for each, its own, or else the best that
// it can run. A command that names no arch is given the targets. With no target of the command's
// make, nothing changes.
Narrowing narrow(Invocation& invocation, const std::set<std::string>& target_arches);

}  // namespace aot::cc
