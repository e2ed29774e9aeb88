// Launches through the generated header, beside the CUDA runtime, and prints the results.
#include <cstdio>
#include <string>

#include "launches.h"

template <typename T>
T* numbered(int count) {
  T* values = nullptr;
  if (cudaMallocManaged(&values, count * sizeof(T)) != cudaSuccess) throw std::bad_alloc();
  for (int i = 0; i < count; ++i) values[i] = i;
  return values;
}

template <typename T>
void print(const T* values, int count) {
  for (int i = 0; i < count; ++i) std::printf("%d%c", int(values[i]), i + 1 < count ? ' ' : '\n');
}

int main(int, char** arguments) try {
  const kbundle::Bundle bundle(arguments[1]);
  const launches::Kernels kernels(bundle);
  float *x = numbered<float>(6), *y = numbered<float>(4);
  int *data = numbered<int>(8), *next = numbered<int>(8);
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);

  const float mask[3] = {1, 10, 100};
  const auto blur = kernels.blur(64);
  blur.set_global("filter::mask", mask, sizeof mask, 0, stream);
  blur({dim3(1), blur.block(), 0, stream}, x, y, 2, 4);
  kernels.rotate()(kbundle::Launch(4, 2, 0, stream).cooperative(), data, 1);
  if (std::string(arguments[2]) == "clusters") {
    kernels.neighbours()(kbundle::Launch(8, 32, 0, stream).cluster(4), next);
  }
  unsigned calls = 0;
  blur.read_global("calls", &calls, sizeof calls, 0, stream);
  if (cudaDeviceSynchronize() != cudaSuccess) return 2;

  print(y, 4);
  print(data, 8);
  print(next, 8);
  print(&calls, 1);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
