#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <kbundle/kbundle.h>

namespace kb {

// What a launch of one kernel must agree with.
struct Signature {
  std::string symbol;
  std::vector<kb_parameter> parameters;  // the explicit ones; the runtime adds the hidden ones
  uint32_t packed_size = 0;
  uint32_t max_block_threads = 0;     // 0 if the object does not say
  std::array<uint32_t, 3> cluster{};  // zeros unless an AMD kernel fixes it; CUDA checks its own
};

}  // namespace kb
