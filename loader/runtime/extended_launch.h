// What cuLaunchKernelEx and hipDrvLaunchKernelEx take. Their layouts and numbers are the same.
#pragma once

#include <cstddef>

#include "loader/runtime/runtime.h"

namespace kb {

// CUlaunchAttribute and hipLaunchAttribute.
struct LaunchAttribute {
  enum Id : uint32_t { ignore = 0, cooperative = 2, cluster_dimension = 4 };

  Id id;
  alignas(8) std::array<uint32_t, 16> value;
};
static_assert(offsetof(LaunchAttribute, value) == 8 && sizeof(LaunchAttribute) == 72);

// It starts as a CUlaunchConfig or a HIP_LAUNCH_CONFIG, and holds the attributes which that names.
struct ExtendedLaunch {
  ExtendedLaunch(const kb_launch_config& launch, const kb_launch_options& options)
      : config(launch) {
    const auto& [x, y, z] = options.cluster;
    if (has_cluster(options)) storage[count++] = {LaunchAttribute::cluster_dimension, {x, y, z}};
    if (is_cooperative(options)) storage[count++] = {LaunchAttribute::cooperative, {1}};
  }
  ExtendedLaunch(const ExtendedLaunch&) = delete;
  ExtendedLaunch& operator=(const ExtendedLaunch&) = delete;

  kb_launch_config config;  // its reserved field is their padding
  const LaunchAttribute* attributes = storage;
  uint32_t count = 0;
  LaunchAttribute storage[2]{};
};
static_assert(offsetof(ExtendedLaunch, config.stream) == 32 &&
              offsetof(ExtendedLaunch, attributes) == 40 && offsetof(ExtendedLaunch, count) == 48);

}  // namespace kb
