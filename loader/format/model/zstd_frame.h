#pragma once

#include <cstdint>
#include <optional>

#include "support/mapped_file.h"

namespace kb {

// Whether `bytes` starts as a frame of RFC 8878. The library would also take the formats of its
// early releases, and hand them to decoders that are no longer hardened.
bool starts_zstd_frame(Bytes bytes);

// The most that `bytes` can decode to, going by its blocks and not by the size that it states.
// Nothing unless it is exactly one frame.
std::optional<uint64_t> zstd_frame_capacity(Bytes bytes);

}  // namespace kb
