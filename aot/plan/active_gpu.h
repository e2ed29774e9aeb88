#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loader/gpu/target.h"
#include "support/host/diagnostics.h"

namespace aot {

// The GPUs that the kernel driver lists, in its order. It knows nothing of which are visible.
std::vector<kb::Gpu> driver_gpus();

struct ActiveGpu {
  std::optional<kb::Gpu> gpu;
  std::string why_none;
};

// Asks the GPU runtime, or the kernel driver where there is no runtime. It warns if the host has a
// GPU that it could not ask about.
ActiveGpu find_active_gpu(kb::Diagnostics& diagnostics);

}  // namespace aot
