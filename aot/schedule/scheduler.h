#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "support/host/limits.h"
#include "support/host/process.h"

namespace aot {

using kb::Seconds;

struct Attempt {
  unsigned lane = 0;  // no two attempts that run at once have the same
  bool last = false;  // there will be no retry
};

struct Task {
  enum class End { done, killed, stop };  // `stop`: start no more tasks

  std::function<End(Attempt)> run;
  std::function<uint64_t()> memory;  // asked just before the start, since estimates improve
  Seconds time{};                    // expected
  std::optional<size_t> after;       // an earlier task that must end first
};

struct Capacity {
  unsigned slots = 1;
  uint64_t memory = 0;  // a task that needs more than this runs alone
  std::optional<kb::Jobserver> jobserver;
};

// Runs the longest tasks first, so that the build does not end on one busy CPU. A task that was
// killed runs again with half as many beside it, and at the last attempt alone. Each round of tasks
// that survive gives one slot back.
void run_tasks(const std::vector<Task>& tasks, Capacity capacity);

}  // namespace aot
