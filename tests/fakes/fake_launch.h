// What the fake HIP and CUDA share of their cooperative and cluster launches.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace fake {

// CUlaunchAttribute and hipLaunchAttribute.
struct LaunchAttribute {
  enum Id : unsigned { cooperative = 2, cluster = 4 } id;
  unsigned padding;
  std::array<unsigned, 16> value;
};

// CUlaunchConfig and HIP_LAUNCH_CONFIG.
struct LaunchConfig {
  std::array<unsigned, 7> sizes;  // the grid, the block and the LDS
  void* stream;
  const LaunchAttribute* attributes;
  unsigned count;
};

// As a field of the log.
inline std::string describe(const LaunchAttribute& attribute) {
  const auto& value = attribute.value;
  if (attribute.id == LaunchAttribute::cooperative)
    return " cooperative=" + std::to_string(value[0]);
  return " cluster=" + std::to_string(value[0]) + "," + std::to_string(value[1]) + "," +
         std::to_string(value[2]);
}

struct Parameter {
  uint64_t offset, size;
};

// Lays out arguments that are given by their addresses.
inline std::string pack(const std::vector<Parameter>& parameters, void* const* arguments) {
  std::string packed;
  for (const auto& [offset, size] : parameters) {
    packed.resize(offset + size);
    std::memcpy(&packed[offset], *arguments++, size);
  }
  return packed;
}

}  // namespace fake
