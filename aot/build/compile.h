// The compile step: jobs in, checked code objects out.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "aot/toolchain/toolchain.h"
#include "support/host/diagnostics.h"
#include "support/host/output_guard.h"

namespace aot {

struct CompileOptions {
  ToolchainOptions toolchain;
  std::filesystem::path root;  // of the project: relative paths in recipes start here
  std::map<std::string, std::string> generated;  // each [[generate]] step's folder, by its name
  std::optional<std::filesystem::path> cache_dir;
  unsigned jobs = 0;  // at once; 0 decides from the machine and the environment
  bool keep_going = false;

  uint64_t memory = 0;  // bytes that the running jobs may use together; 0 takes what is free
  Seconds timeout = std::chrono::hours(1);  // for each job
  Arguments launcher;                       // a program and its arguments, put before each command
  bool reuses_objects = true;
  bool runs_warm_ups = true;
  size_t checked_jobs = 0;  // at most so many are compiled again with no shortcut, and compared
  bool explain = false;     // say why each job runs
  std::string trace;        // these two are paths to write to, unless they are empty
  std::string compile_commands;

  std::vector<kb::Output> outputs(const kb::Output& first = {}) const {
    return {first, {trace, "trace"}, {compile_commands, "list of commands"}};
  }
};

struct CompileReport {
  std::vector<JobResult> results;      // one for each job, in order
  std::shared_ptr<const Store> cache;  // while it is open, no trim removes the objects
  std::vector<std::string> inputs;     // the files that the jobs turned out to read
  std::set<std::string> hip_versions;

  size_t count(JobResult::Outcome outcome) const {
    return std::ranges::count(results, outcome, &JobResult::outcome);
  }
};

// Compiles what the cache lacks. A job that fails is reported and is an outcome, and without
// `keep_going` it leaves the jobs not yet started as `not_run`. What stops every job, such as a
// missing compiler, is thrown as an Error.
CompileReport compile_jobs(std::span<const Job> jobs, const CompileOptions& options,
                           kb::Diagnostics& diagnostics);

}  // namespace aot
