// The first bytes of a bundle, as far as every version shares them.
#pragma once

#include <array>
#include <cstdint>

#include "support/checksum.h"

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

// Tells one written bundle from another by the header, which has the sizes of the file's parts and
// the checksum of its objects. Two that differ only in a cell may have the same.
inline uint64_t header_id(Bytes bundle) { return checksum(bundle.substr(0, sizeof(CommonHeader))); }

}  // namespace kb
