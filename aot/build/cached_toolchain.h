// A toolchain, with the cache of what it makes.
#pragma once

#include <array>

#include "aot/toolchain/toolchain.h"
#include "support/host/diagnostics.h"

namespace aot {

class CachedToolchain {
 public:
  struct Lookup {
    CommandKey key;
    std::optional<JobCode> code;
    std::string reason;  // why there is none
    Cost cost;
  };

  CachedToolchain(std::unique_ptr<Toolchain> toolchain, const Anchors& project, const Store& store)
      : toolchain_(std::move(toolchain)),
        cache_(store, {project.root, project.own, {{"", toolchain_->home()}}}) {}

  Toolchain& toolchain() const { return *toolchain_; }

  Lookup find(const Job& job, bool allows_pch);
  void start_recording(const std::vector<const Job*>& jobs);  // before any of them starts

  // Returns the code, now on disk. Throws if it cannot be cached.
  JobCode keep(const CommandKey& key, const JobOutput& output, Cost cost, const JobCode& code);

  std::vector<std::string> input_paths() { return cache_.input_paths(); }

 private:
  std::unique_ptr<Toolchain> toolchain_;
  CommandCache cache_;
};

// Those that the jobs need, and no others are looked for.
class Toolchains {
 public:
  Toolchains(std::span<const Job> jobs, const ToolchainOptions& options, const Anchors& project,
             const Store& store, kb::Diagnostics& diagnostics);

  enum Kind : size_t { clang, nvcc, generator, warm_up };
  static Kind kind_of(const Job& job);
  CachedToolchain& of(const Job& job) const { return *toolchains_.at(kind_of(job)); }

  // What a user can run in the project's root, to repeat the job.
  Arguments command(const Job& job) const { return of(job).toolchain().command(job, "kernel.co"); }

  std::vector<std::string> input_paths() const;  // what the jobs are known to have read

 private:
  std::array<std::unique_ptr<CachedToolchain>, 4> toolchains_;
};

}  // namespace aot
