// What the tuner reads and writes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "aot/tuner/tuner.h"
#include "tuning/tables/rules.h"

namespace aot {

constexpr size_t max_shapes = 65536;

// The distinct M, N and K of a CSV, in order. It reports every bad line, and then throws.
std::vector<Shape> read_shapes(const std::string& path);

// Throws if update_table() would.
void check_table(const std::string& path, const kb::Target& target, const tuning::Rules& rules);

// Replaces the target's rows for these shapes, or adds them, and leaves every other line as it is.
// The table need not exist. Tuners on several GPUs may update one table at once.
void update_table(const std::string& path, const kb::Target& target, const tuning::Rules& rules,
                  std::span<const Tuned> rows);

}  // namespace aot
