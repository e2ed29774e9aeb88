// `build` is a pipeline of values, and no step changes what it is given:
//
//   manifest --plan_project--> plan --compile_jobs--> results --assemble--> contents --save--> file
#pragma once

#include "aot/build/generate.h"
#include "aot/build/save.h"
#include "aot/build/shortcut_check.h"
#include "aot/plan/shard.h"

namespace aot {

// Which project, and what to plan of it.
struct ProjectOptions {
  std::optional<std::string> manifest;
  std::optional<std::string> preset;
  std::optional<std::string> root;
  std::optional<std::string> profile;
  std::vector<std::string> overlays;
  Shard shard;
};

struct OpenedProject {
  Project project;
  GeneratedFiles generated;
  PlanOptions options;
};

// Reads the manifest, and runs its [[generate]] steps.
OpenedProject open_for_planning(const ProjectOptions& chosen, const TargetList& targets,
                                const CompileOptions& options, kb::Diagnostics& diagnostics);

struct PlannedProject {
  Project project;
  GeneratedFiles generated;
  Plan plan;

  std::vector<std::string> inputs() const;  // the files that it is known to be made from
};

PlannedProject plan_project(const ProjectOptions& chosen, const TargetList& targets,
                            const CompileOptions& options, kb::Diagnostics& diagnostics);

PlannedProject plan_project(OpenedProject opened, const Shard& shard, kb::Diagnostics& diagnostics);

struct BuildResult {
  CompileReport report;
  ShortcutCheck shortcuts;
  std::optional<SavedBundle> bundle;  // if there is none, errors have said why
};

BuildResult build_bundle(const PlannedProject& planned, CompileOptions options,
                         const SaveOptions& output, kb::Diagnostics& diagnostics);

}  // namespace aot
