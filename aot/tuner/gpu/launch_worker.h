// The process that runs declared launches, so that a kernel which faults or hangs takes only it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace aot {

// `aiter-aot tune-worker FOLDER` is no command of the user's: `tune` starts it.
constexpr std::string_view launch_worker_command = "tune-worker";

// A request is Fields, of which the first is one of these.
enum LaunchRequest : uint8_t {
  greet,
  set_arrays,     // with each Array of a shape
  run_reference,  // with a Launch, whose outputs are then the expected ones
  check_kernel,   // with a Launch
  time_kernel,    // gives the microseconds of one launch of the last that was checked
  check_again,
};

// Answers requests until the tuner hangs up.
void serve_launches(const std::string& folder);

}  // namespace aot
