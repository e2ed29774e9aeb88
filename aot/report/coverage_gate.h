// `coverage --fail-under`: whether enough shapes have a row of their own, exact or rounded.
#pragma once

#include <string>

#include "aot/report/coverage.h"

namespace aot {

// Takes "95", "99.5" or "95%", and throws a UsageError for anything else.
double parse_percent(const std::string& flag, std::string_view text);

// Each op must reach it on each target, or an error is printed. A shape that names a target counts
// only there; with `all_targets`, also if the report lacks that target.
bool reaches(const Coverage& coverage, double percent, bool all_targets,
             kb::Diagnostics& diagnostics);

}  // namespace aot
