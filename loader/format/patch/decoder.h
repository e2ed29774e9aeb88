#pragma once

#include <span>

#include "loader/format/patch/model.h"

namespace kb::patch {

// The decoder may load, and ignore, this many bytes on each side of a patch.
constexpr size_t read_margin = 32;

// Fills `out`, unless the patch is damaged. Not all damage shows, so the caller checks the result.
// Neither `out` nor `base` may be larger than max_size.
bool decode(const Model& model, Bytes patch, Bytes base, std::span<char> out);

}  // namespace kb::patch
