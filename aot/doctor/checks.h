// Whether this host can build bundles, and serve from one.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "aot/doctor/finding.h"
#include "support/host/diagnostics.h"

namespace aot {

// `bundles` and `python` are as for Sources, and there may be no bundle. With no `arches` to
// compile for, those of the host's GPUs are tried.
std::vector<Finding> examine_host(const std::vector<std::string>& bundles,
                                  const std::string& python,
                                  const std::optional<std::string>& compiler,
                                  const std::set<std::string>& arches,
                                  kb::Diagnostics& diagnostics);

}  // namespace aot
