// What the tuner checks each GEMM against. It shares none of their tiling or matrix instructions.
// Its arguments are those of gemm_a8w8.hip and gemm_bf16.hip.
//
//   grid (ceil(n / 16), ceil(m / 16), 1), block (16, 16, 1), no dynamic LDS
#include "platform.h"

namespace kernels {

// Writes dot(a[i], b[j]) * scale(i, j) for this thread's i and j.
template <class T, class Scale>
KERNEL_INLINE void plain_gemm(bf16* out, const T* a, const T* b, int m, int n, int k, Scale scale) {
  constexpr int side = 16;
  constexpr int depth = 64;
  __shared__ Sum<T> left[side][depth + 1];
  __shared__ Sum<T> right[side][depth + 1];
  const int x = static_cast<int>(threadIdx.x);
  const int y = static_cast<int>(threadIdx.y);
  const int row = static_cast<int>(blockIdx.y) * side + y;
  const int first_column = static_cast<int>(blockIdx.x) * side;
  const auto element = [=](const T* matrix, int rows, int i, int at) {
    return i < rows && at < k ? static_cast<Sum<T>>(matrix[int64_t{i} * k + at]) : Sum<T>{0};
  };

  Sum<T> sum = 0;
  for (int start = 0; start < k; start += depth) {
    for (int at = x; at < depth; at += side) {
      left[y][at] = element(a, m, row, start + at);
      right[y][at] = element(b, n, first_column + y, start + at);
    }
    __syncthreads();
    for (int at = 0; at < depth; ++at) sum += left[y][at] * right[x][at];
    __syncthreads();
  }
  const int column = first_column + x;
  if (row >= m || column >= n) return;
  out[int64_t{row} * n + column] = static_cast<bf16>(static_cast<float>(sum) * scale(row, column));
}

KERNEL void reference_a8w8(bf16* out, const int8_t* a, const int8_t* b, const float* a_scale,
                           const float* b_scale, int m, int n, int k) {
  plain_gemm(out, a, b, m, n, k, [=](int i, int j) { return a_scale[i] * b_scale[j]; });
}

KERNEL void reference_bf16(bf16* out, const bf16* a, const bf16* b, int m, int n, int k) {
  plain_gemm(out, a, b, m, n, k, [](int, int) { return 1.0F; });
}

}  // namespace kernels
