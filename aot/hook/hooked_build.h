// `build -- COMMAND`: runs a library's own build with `aiter-aot cc` hooked in, and sums up what
// the launchers did.
#pragma once

#include "aot/build/build.h"
#include "aot/cc/run/journal.h"

namespace aot {

struct PassCounts {
  size_t compiled = 0;
  size_t cached = 0;
  size_t skipped = 0;
  size_t failed = 0;
};

struct HookedBuild {
  std::set<kb::Target> targets;
  int status = 0;  // of the command
  PassCounts device;
  PassCounts host;
  size_t headers = 0;    // that were precompiled
  size_t unchanged = 0;  // commands for a GPU that went through
  ShortcutCheck shortcuts;
};

// With `keeps_output_free`, the command's standard output goes to standard error.
HookedBuild run_hooked_build(const Arguments& command, const ProjectOptions& chosen,
                             const TargetList& targets, const CompileOptions& options,
                             bool keeps_output_free, kb::Diagnostics& diagnostics);

}  // namespace aot
