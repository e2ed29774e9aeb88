#pragma once

#include <string>

#include "support/mapped_file.h"

namespace bundler {

// `bytes` as one zstd frame with `base`, which may be empty, as its prefix. The frame states
// neither its size nor a checksum, since a bundle's index has both.
std::string encode_frame(kb::Bytes bytes, kb::Bytes base, int level);

// The same as an LZ4 block. Neither may be larger than a patch's object.
std::string encode_lz4_block(kb::Bytes bytes, kb::Bytes base);

}  // namespace bundler
