// `coverage --fail-under`: whether enough shapes have a row of their own, exact or rounded.
#pragma once

#include <string>

#include "aot/report/coverage.h"

namespace aot {

// Takes "95", "99.5" or "95%", and throws a UsageError for anything else.
double parse_percent(const std::string& flag, std::string_view text);

// Each target must reach it. Prints an error for each that does not.
bool reaches(const Coverage& coverage, double percent, kb::Diagnostics& diagnostics);

}  // namespace aot
