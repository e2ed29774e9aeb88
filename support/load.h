#pragma once

#include <bit>
#include <cstring>

namespace kb {

static_assert(std::endian::native == std::endian::little, "fields are read in place");

// Reads a field that need not be aligned.
template <typename T>
T load(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

}  // namespace kb
