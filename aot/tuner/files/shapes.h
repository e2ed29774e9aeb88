// The shapes to tune: a list that someone wrote, a table, or the misses that a server recorded.
#pragma once

#include "aot/tuner/bench/bench.h"

namespace aot {

constexpr size_t max_shapes = 65536;

struct Shapes {
  std::vector<kb::KeyColumn> key;
  std::vector<Shape> list;  // distinct, and the most frequent first if the file has counts
};

// Reports every bad line, and then throws. With `keep_going` such a line is only left out.
Shapes read_shapes(const std::string& path, const OpSpec& op, const kb::Target& target,
                   bool keep_going, kb::Diagnostics& diagnostics);

}  // namespace aot
