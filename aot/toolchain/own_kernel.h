// A source with a host dispatcher instantiates every variant of its kernel, and each job wants one.
// So a job's object keeps only its own kernels and what they need.
//
// Where there is nothing to drop, the object is the ordinary command's. Which of the two ways is
// tried first is a guess, and changes only the time.
#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "aot/toolchain/toolchain.h"
#include "support/host/memo.h"

namespace aot {

// Which of a listing's `kernels` the job keeps. Nothing if that is all of them, or cannot be told.
std::optional<std::set<std::string>> kernels_to_keep(const Job& job,
                                                     const std::vector<std::string>& kernels,
                                                     std::string_view listing);

// Safe to call from any thread.
class OwnKernelCompiler {
 public:
  explicit OwnKernelCompiler(std::string root) : root_(std::move(root)) {}

  JobOutput compile(Toolchain& toolchain, const Job& job, const JobContext& context);

 private:
  std::string root_;
  kb::Memo<std::unique_ptr<std::atomic<bool>>> has_others_;  // by source, as its last job found
};

}  // namespace aot
