#pragma once

#include <cstdint>

#include "support/mapped_file.h"

namespace kb {

// XXH3, 64 bits: the format's one checksum. It finds accidents, not forgeries.
uint64_t checksum(Bytes bytes, uint64_t seed = 0);

}  // namespace kb
