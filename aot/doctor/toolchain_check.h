// Only a compile shows which headers a job sees, and whether the compiler knows an arch.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "aot/doctor/finding.h"
#include "support/host/diagnostics.h"

namespace aot {

// Compiles a small kernel for each arch. A failure has the level `if_unable`. With no arches, it
// only finds out the version.
std::vector<Finding> check_toolchains(const std::optional<std::string>& compiler,
                                      const std::set<std::string>& arches, Finding::Level if_unable,
                                      kb::Diagnostics& diagnostics);

}  // namespace aot
