#include <torch/extension.h>

__global__ void axpy_kernel(float a, const float* x, float* y, int64_t count) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

void axpy(float a, const torch::Tensor& x, torch::Tensor y) {
  TORCH_CHECK(x.numel() == y.numel(), "the sizes differ");
  axpy_kernel<<<(x.numel() + 255) / 256, 256>>>(a, x.data_ptr<float>(), y.data_ptr<float>(),
                                                x.numel());
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("axpy", axpy); }
