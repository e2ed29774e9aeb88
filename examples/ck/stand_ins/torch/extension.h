// Just enough of PyTorch for AITER's host code to parse. No device code uses any of it, and parsing
// the real headers would double the time of each compile.
#pragma once

#include <cstdint>
#include <vector>

#include <hip/hip_runtime.h>

#define TORCH_CHECK(condition, ...) static_cast<void>(condition)

namespace torch {
struct Tensor {
  int64_t dim() const;
  int64_t size(int64_t axis) const;
  int64_t stride(int64_t axis) const;
  std::vector<int64_t> sizes() const;
  void* data_ptr() const;
};
}  // namespace torch

int64_t size_to_dim_(int64_t axis, const std::vector<int64_t>& sizes);

namespace at::hip {
hipStream_t getCurrentHIPStream();
}  // namespace at::hip
