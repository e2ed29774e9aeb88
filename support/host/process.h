#pragma once

#include <signal.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "support/descriptor.h"

namespace kb {

using Arguments = std::vector<std::string>;
using Seconds = std::chrono::duration<double>;

// The command as a shell would take it.
std::string shell_text(const Arguments& arguments);

struct ProcessResult {
  enum class End { succeeded, failed, killed, timed_out, interrupted };
  End end = End::succeeded;  // `killed` is from outside, as when memory runs out
  std::string how;           // "exited with status 1"
  std::string output;        // standard output and standard error together
  uint64_t peak_memory = 0;

  bool ok() const { return end == End::succeeded; }
};

// Runs programs from any thread, and leaves none behind. While it exists, a signal that would end
// this process ends the programs instead, and is kept for resume_interrupt().
class Runner {
 public:
  // Programs run in `folder`, with these NAME=VALUE in place of the environment's.
  Runner(std::string folder, Seconds timeout, Arguments variables = {},
         size_t max_output = 256 << 10);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  // `variables` are NAME=VALUE.
  ProcessResult run(const Arguments& arguments, const Arguments& variables = {}) const;

  // Another thread may set `is_overdue`, which ends the time early.
  ProcessResult run(const Arguments& arguments, const Arguments& variables,
                    const std::atomic<bool>& is_overdue) const;

 private:
  std::string folder_;
  Seconds timeout_;
  size_t max_output_;
  Arguments environment_;
  Descriptor watchdog_pipe_;
  pid_t watchdog_ = 0;
  std::array<struct sigaction, 3> old_handlers_{};
};

// Runs a program on this process's own streams and in its group, and passes on the signals that
// would end this one. Returns the status as a shell has it: 128 and up for a signal. Call it while
// there is no other thread.
int run_attached(const Arguments& arguments, bool sends_output_to_errors = false);

// Replaces this process, or throws.
[[noreturn]] void become(const Arguments& arguments);

bool interrupted();

// Ends this process by the signal that a Runner caught, if there was one.
void resume_interrupt();

}  // namespace kb
