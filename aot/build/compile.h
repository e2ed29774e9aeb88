// The compile step: jobs in, checked code objects out.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "aot/job/job.h"

namespace aot {

class Store;

struct CompileOptions {
  std::filesystem::path root;  // of the project: relative paths in recipes start here
  std::map<std::string, std::string> generated;  // each [[generate]] step's folder, by its name
  std::optional<std::filesystem::path> compiler;
  std::optional<std::filesystem::path> nvcc;
  std::optional<std::filesystem::path> cache_dir;
  unsigned jobs = 0;  // at once; 0 decides from the machine and the environment
  bool keep_going = false;

  uint64_t memory = 0;  // bytes that the running jobs may use together; 0 takes what is free
  std::chrono::duration<double> timeout = std::chrono::hours(1);  // for each job
  std::vector<std::string> launcher;  // a program and its arguments, put before each command
  bool use_pch = true;                // precompile headers, and start the compiler's tools directly
  bool reuses_objects = true;
  size_t checked_jobs = 0;  // at most so many are compiled again with no shortcut, and compared
  bool explain = false;     // say why each job runs
  std::optional<std::filesystem::path> trace;
  std::optional<std::filesystem::path> compile_commands;
};

struct CompileReport {
  std::vector<JobResult> results;      // one for each job, in order
  std::shared_ptr<const Store> cache;  // while it is open, no trim removes the objects
  size_t checked = 0;
  size_t differing = 0;  // of those checked; each is reported as an error
};

// Compiles what the cache lacks. Progress and each job's failure go to standard error. A job that
// fails is an outcome, and without `keep_going` it leaves the jobs not yet started as `not_run`.
// What stops every job, such as a missing compiler, is thrown as an Error.
CompileReport compile_jobs(std::span<const Job> jobs, const CompileOptions& options);

// How many things to do at once: `requested` unless it is 0, else MAX_JOBS, else the CPUs that
// affinity and cgroups allow.
unsigned usable_threads(unsigned requested);

// `cache_dir`, else AITER_AOT_CACHE_DIR, else aiter-aot in XDG_CACHE_HOME or in ~/.cache. If the
// user chose none and that one cannot be written to, warns and takes one in TMPDIR. Makes the
// folder.
std::filesystem::path cache_folder(const CompileOptions& options);

// Whether a compiler that the user named is for CUDA, and not for HIP.
inline bool names_nvcc(const std::filesystem::path& compiler) {
  return compiler.filename().native().find("nvcc") != std::string::npos;
}

// `nvcc`, else the one in CUDA_HOME or CUDA_PATH, else on the PATH, else in /usr/local/cuda. Throws
// if there is none.
std::string find_nvcc(const CompileOptions& options);

}  // namespace aot
