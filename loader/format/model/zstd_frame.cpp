#include "loader/format/model/zstd_frame.h"

#include <array>
#include <cstring>

#include <zstd.h>

namespace kb {
namespace {

constexpr Bytes magic = "\x28\xb5\x2f\xfd";
constexpr size_t block_header_size = 3;
constexpr size_t checksum_size = 4;
enum BlockType : uint32_t { raw, repeated_byte, compressed };

// RFC 8878, section 3.1.1.1.
size_t frame_header_size(uint8_t descriptor) {
  const bool has_window = (descriptor & 0x20) == 0;
  const std::array<size_t, 4> dictionary_id_sizes = {0, 1, 2, 4};
  const std::array<size_t, 4> content_size_sizes = {has_window ? 0U : 1U, 2, 4, 8};
  return magic.size() + 1 + (has_window ? 1 : 0) + dictionary_id_sizes[descriptor & 3] +
         content_size_sizes[descriptor >> 6];
}

}  // namespace

bool starts_zstd_frame(Bytes bytes) { return bytes.starts_with(magic); }

std::optional<uint64_t> zstd_frame_capacity(Bytes bytes) {
  if (!starts_zstd_frame(bytes) || bytes.size() == magic.size()) return std::nullopt;
  const uint8_t descriptor = bytes[magic.size()];
  uint64_t offset = frame_header_size(descriptor);
  uint64_t capacity = 0;
  for (bool is_last = false; !is_last;) {
    if (offset + block_header_size > bytes.size()) return std::nullopt;
    uint32_t header = 0;
    std::memcpy(&header, bytes.data() + offset, block_header_size);
    is_last = (header & 1) != 0;
    const uint32_t type = header >> 1 & 3;
    const uint32_t size = header >> 3;
    if (type > compressed || size > ZSTD_BLOCKSIZE_MAX) return std::nullopt;
    offset += block_header_size + (type == repeated_byte ? 1 : size);
    capacity += type == compressed ? ZSTD_BLOCKSIZE_MAX : size;
  }
  if ((descriptor & 4) != 0) offset += checksum_size;
  return offset == bytes.size() ? std::optional(capacity) : std::nullopt;
}

}  // namespace kb
