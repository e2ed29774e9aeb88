#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "support/mapped_file.h"

namespace bundler {

// A sample of an object's content, of one size whatever the object's. The more content two objects
// share, the more bins of their sketches are equal.
using Sketch = std::array<uint16_t, 512>;
Sketch sketch_of(kb::Bytes bytes);

// For each object, up to `count` others that resemble it, the closest first. They are taken from
// the objects of a lower level than its own, or for an object of level 0, from those of level 0.
std::vector<std::vector<uint32_t>> find_similar(std::span<const Sketch> sketches,
                                                std::span<const unsigned> levels, size_t count,
                                                unsigned threads);

}  // namespace bundler
