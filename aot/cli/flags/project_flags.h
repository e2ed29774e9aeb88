// The flags that choose a project and what to plan of it, for `build`, `targets` and `coverage`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "aot/build/compile.h"
#include "aot/cli/flags/command.h"
#include "aot/plan/plan.h"

namespace aot {

struct ProjectFlags {
  std::optional<std::string> manifest;
  std::optional<std::string> preset;
  std::optional<std::string> root;
  std::optional<std::string> targets;
  std::optional<std::string> profile;
  std::vector<std::string> overlays;
  bool strict = false;
};

// All but the positional argument, which each command words for itself.
std::vector<Option> project_flags(ProjectFlags& flags);

struct PlannedProject {
  Project project;
  Plan plan;
};

// Warnings and errors go to standard error.
PlannedProject plan_project(const ProjectFlags& flags, const TargetList& targets,
                            const CompileOptions& options);

}  // namespace aot
