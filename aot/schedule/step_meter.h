#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "support/host/diagnostics.h"

namespace aot {

// Tells the user how far a long step is: on a terminal in one redrawn line, and in a log every few
// seconds, so that a short run says nothing. Safe to call from any thread.
class StepMeter {
 public:
  explicit StepMeter(kb::Diagnostics& diagnostics);
  StepMeter(const StepMeter&) = delete;
  StepMeter& operator=(const StepMeter&) = delete;
  ~StepMeter() { diagnostics_.set_status(""); }

  void operator()(std::string_view step, uint64_t done, uint64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  kb::Diagnostics& diagnostics_;
  const std::chrono::milliseconds interval_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
  std::mutex mutex_;
};

}  // namespace aot
