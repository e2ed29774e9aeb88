// Runs the jobs that the cache lacks, checks what they make, and caches it.
#pragma once

#include "aot/build/cached_toolchain.h"
#include "aot/build/compile.h"
#include "aot/schedule/progress.h"

namespace aot {

struct Miss {
  const Job* job;
  JobResult* result;  // to fill in
  CachedToolchain::Lookup lookup;
};

// `options.root` is absolute. Returns when each step ran.
std::vector<Progress::Span> run_jobs(const std::vector<Miss>& misses, const Toolchains& toolchains,
                                     const Store& store, const CompileOptions& options,
                                     kb::Diagnostics& diagnostics);

// Throws unless the code has the job's kernel.
JobResult success(const Job& job, JobResult::Outcome outcome, JobCode code);

JobResult report_failure(const Job& job, const std::string& cause, const std::string& details,
                         kb::Diagnostics& diagnostics);

}  // namespace aot
