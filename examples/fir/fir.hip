// A causal FIR filter over each row: out[r][i] is the sum of coefficients[k] * in[r][i - k], for k
// below `taps`. Samples before a row's start are zero.
//
//   grid (ceil(length / (Block * Items)), rows, 1), block (Block, 1, 1)
#if !defined(__CUDACC__)
#include <hip/hip_runtime.h>
#endif

constexpr int max_taps = 256;

__constant__ float coefficients[max_taps];

// A thread makes `Items` neighbouring outputs, and so reads LDS once for that many products. With
// an odd number of them, the threads of a wave read from different banks.
template <int Block, int Items>
__global__ void __launch_bounds__(Block) fir(float* out, const float* in, int length, int taps) {
  constexpr int tile = Block * Items;
  __shared__ float samples[max_taps + tile];
  const size_t row = size_t{blockIdx.y} * length;
  const int first = static_cast<int>(blockIdx.x) * tile;
  for (int i = threadIdx.x; i < taps + tile; i += Block) {
    const int at = first - taps + i;
    samples[i] = at >= 0 && at < length ? in[row + at] : 0;
  }
  __syncthreads();

  const int own = static_cast<int>(threadIdx.x) * Items;
  float window[Items];  // at step k, window[j] is the sample k before output j
  float sums[Items] = {};
  for (int j = 0; j < Items; ++j) window[j] = samples[taps + own + j];
#pragma unroll 4 * Items
  for (int k = 0; k < taps; ++k) {
    for (int j = 0; j < Items; ++j) sums[j] += coefficients[k] * window[j];
    for (int j = Items - 1; j > 0; --j) window[j] = window[j - 1];
    window[0] = samples[taps + own - k - 1];
  }
  for (int j = 0; j < Items; ++j) {
    if (first + own + j < length) out[row + first + own + j] = sums[j];
  }
}

// What the tuner checks each candidate against: one thread for each output.
__global__ void fir_reference(float* out, const float* in, int length, int taps) {
  const size_t row = size_t{blockIdx.y} * length;
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= length) return;
  float sum = 0;
  for (int k = 0; k < taps && k <= i; ++k) sum += coefficients[k] * in[row + i - k];
  out[row + i] = sum;
}
