// What the fake HIP and HSA libraries read of a code object.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/fakes/fake_launch.h"

namespace fake {

struct Kernel {
  std::string symbol;
  uint64_t argument_bytes = 0;  // of the explicit arguments
  uint64_t max_threads = 0;
  std::vector<Parameter> parameters;
};

struct Image {
  std::string bytes;
  uint32_t crc = 0;  // as Python's zlib.crc32 gives it, so that a test can tell which object it is
  int version = 0;
  uint32_t flags = 0;
  std::vector<Kernel> kernels;
};

// Like HIP, it is given no length and trusts the section table.
std::optional<Image> read_image(const char* source);

// `device` is a name such as "gfx942:sramecc+:xnack-".
bool runs_on(const Image& image, const std::string& device);

}  // namespace fake
