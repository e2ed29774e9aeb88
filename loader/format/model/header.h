// The first bytes of a bundle, as far as every version shares them.
#pragma once

#include <array>
#include <cstdint>

#include "support/mapped_file.h"

namespace kb {

constexpr std::array<char, 8> bundle_magic = {'\x89', 'K', 'B', 'N', 'D', '\r', '\n', '\x1a'};

struct CommonHeader {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t required_features;
  std::array<char, 40> version_fields;
  uint64_t checksum;  // of the fields above
};
static_assert(sizeof(CommonHeader) == 64);

inline bool has_bundle_magic(Bytes bytes) {
  return bytes.starts_with(Bytes(bundle_magic.data(), bundle_magic.size()));
}

}  // namespace kb
