// The environment that makes a library's own build use `aiter-aot cc`, for the requested targets.
#pragma once

#include <map>
#include <set>
#include <string>

#include "aot/cc/run/settings.h"
#include "loader/gpu/target.h"

namespace aot {

using Variables = std::map<std::string, std::string>;  // an empty value unsets one

// GPU_ARCHS and its like, for each make of GPU that has a target. It may write into `folder`.
Variables target_variables(const std::set<kb::Target>& targets, const std::string& folder);

// Also notes in `settings` how a launcher undoes them.
Variables hook_variables(cc::Settings& settings);

}  // namespace aot
