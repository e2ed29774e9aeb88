#pragma once

#include <vector>

#include "loader/gpu/amdgpu_image.h"
#include "loader/gpu/cubin.h"

namespace kb {

// The kernels of either vendor's code object, as they will be found when it is loaded.
inline std::vector<Signature> read_kernels(Bytes image) {
  if (!is_cubin(image)) return read_amdgpu_kernels(image);
  std::vector<Signature> kernels;
  Cubin cubin = read_cubin(image);
  kernels.reserve(cubin.kernels.size());
  for (Cubin::Kernel& kernel : cubin.kernels) kernels.push_back(std::move(kernel.signature));
  return kernels;
}

}  // namespace kb
