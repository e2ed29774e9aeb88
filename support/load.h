#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace kb {

static_assert(std::endian::native == std::endian::little, "fields are read in place");

// Reads a field that need not be aligned.
template <typename T>
T load(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

// The other way: a field or a record as it is stored.
template <typename T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

constexpr uint64_t align_up(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

}  // namespace kb
