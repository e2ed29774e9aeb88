#pragma once

#include <array>
#include <memory>

#include "loader/runtime/runtime.h"

namespace kb {

// Room for the hipDeviceProp_t of any version.
struct alignas(8) HipProperties {
  std::array<char, 4096> bytes;

  TargetId target_id(bool has_hip_5_layout) const;
};

// Binds to HIP 5, 6 or 7. It calls nothing that starts the GPU driver.
std::unique_ptr<Runtime> open_hip();

}  // namespace kb
