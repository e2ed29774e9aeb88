// Memory, a clock, the built-in GEMMs and examples/fir, for the fake libraries of both makes.
//
//   FAKE_GPU_WRONG  "16x32:7,64x3:hang": the kernels with those template arguments spoil that
//                   element of their result. A filter may also `crash`, `hang` or go wrong `later`
#pragma once

#include <string>
#include <string_view>

#include "tests/fakes/fake_globals.h"

namespace fake {

// Does what one of those kernels would, if memory has been allocated; any other does nothing. A
// GEMM takes 100 us, and 1 us for each element of each tile in the grid. A filter takes 1 us for
// each output of one block, and 100 us for each block of one row.
void run_kernel(const std::string& symbol, const Globals& globals, unsigned grid_x, unsigned grid_y,
                std::string_view arguments);

}  // namespace fake
