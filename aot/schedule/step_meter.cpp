#include "aot/schedule/step_meter.h"

#include <algorithm>

#include <fmt/core.h>

namespace aot {

StepMeter::StepMeter(kb::Diagnostics& diagnostics)
    : diagnostics_(diagnostics), interval_(diagnostics.is_terminal() ? 100 : 5000) {}

void StepMeter::operator()(std::string_view step, uint64_t done, uint64_t total) {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (now - shown_ < interval_) return;
  shown_ = now;
  const std::string line =
      fmt::format("[{} s] {}: {}%", std::chrono::round<std::chrono::seconds>(now - start_).count(),
                  step, 100 * done / std::max<uint64_t>(total, 1));
  diagnostics_.is_terminal() ? diagnostics_.set_status(line) : diagnostics_.relay(line + "\n");
}

}  // namespace aot
