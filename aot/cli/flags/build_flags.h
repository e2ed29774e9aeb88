// The flags of `build`, in both of its forms.
#pragma once

#include "aot/cli/flags/compile_flags.h"
#include "aot/cli/flags/project_flags.h"
#include "aot/cli/flags/write_flags.h"

namespace aot {

struct BuildFlags {
  ProjectFlags project;
  CompileFlags compile;
  WriteFlags write;
  std::optional<std::string> output;
  std::optional<std::string> shard;
  bool checks_shortcuts = false;
  unsigned sample = 0;
  bool dry_run = false;
  bool no_jit = false;
  bool json = false;
  std::vector<std::string> slim;
  std::optional<std::vector<std::string>> command;  // a library's own build

  CompileOptions compile_options() const {
    CompileOptions options = to_options(compile);
    options.checked_jobs = sample != 0 ? sample : checks_shortcuts ? SIZE_MAX : 0;
    options.runs_warm_ups = !no_jit;
    return options;
  }
};

}  // namespace aot
