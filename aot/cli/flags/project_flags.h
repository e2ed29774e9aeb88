// The flags that choose a project and what to plan of it, for `build`, `targets` and `coverage`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "aot/build/build.h"
#include "aot/cli/flags/command.h"

namespace aot {

struct ProjectFlags : ProjectOptions {
  std::optional<std::string> targets;
  bool strict = false;
};

// All but the positional argument, which each command words for itself.
std::vector<Option> project_flags(ProjectFlags& flags);

}  // namespace aot
