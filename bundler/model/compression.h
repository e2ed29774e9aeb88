#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace bundler {

// The numbers are stored in a bundle, so that `prune` can pack it again in the same way.
enum class Compression : uint8_t { fast = 1, balanced = 2, smallest = 3 };
inline constexpr std::array compressions = {Compression::fast, Compression::balanced,
                                            Compression::smallest};

// Where each object is decoded alone while a program waits, a base must save enough to repay it.
enum class Reading : uint8_t { any, one_at_a_time };

constexpr std::string_view name_of(Compression compression) {
  return std::array{"fast", "balanced", "smallest"}[static_cast<size_t>(compression) - 1];
}

}  // namespace bundler
