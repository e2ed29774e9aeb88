// One shape of a built-in GEMM, set up on the GPU with its right answer known.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "aot/tuner/device.h"

namespace aot {

struct Shape {
  int32_t m = 0;
  int32_t n = 0;
  int32_t k = 0;

  auto operator<=>(const Shape&) const = default;
};

// Within these, a grid fits either make of GPU and every sum of a trial is exact.
constexpr Shape largest_shape = {1'000'000, 1'000'000, 131'071};

struct GemmKernel {
  std::string name;
  void* function = nullptr;
  uint32_t block_size = 0;
  uint32_t tile_m = 0;
  uint32_t tile_n = 0;
};

class GemmTrial {
 public:
  // `is_int8` is for gemm_a8w8, and otherwise it is gemm_bf16.
  GemmTrial(const Device& device, bool is_int8, Shape shape);

  // Runs the kernel, and says what is wrong with its result, if anything is.
  std::optional<std::string> check(const GemmKernel& kernel);

  // Microseconds for one launch. A kernel that is far slower than `to_beat` is timed only roughly.
  double time(const GemmKernel& kernel, double to_beat);

 private:
  void launch(const GemmKernel& kernel);
  std::optional<std::string> check_rows(uint64_t first, uint64_t count) const;

  const Device& device_;
  bool is_int8_;
  Shape shape_;
  uint64_t row_bytes_;  // of A and B
  uint64_t b_bytes_;
  uint64_t b_copies_;
  uint64_t out_bytes_;
  Device::Buffer a_, b_, a_scale_, b_scale_, out_;
  std::string expected_;  // the first rows of the result, which then repeat
  uint64_t launches_ = 0;
};

}  // namespace aot
