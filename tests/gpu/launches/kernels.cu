// Each kernel gives a wrong result unless it gets the global or the kind of launch that it needs.
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

namespace filter {
__constant__ float mask[3];
}
__device__ unsigned calls;
static __device__ int countdown = 100;

// `x` has two more elements than `y`.
template <int Block>
__global__ void blur(const float* x, float* y, float gain, int n) {
  using filter::mask;
  const int i = blockIdx.x * Block + threadIdx.x;
  if (i == 0) ++calls, --countdown;
  if (i < n) y[i] = gain * (mask[0] * x[i] + mask[1] * x[i + 1] + mask[2] * x[i + 2]);
}

// In each round, every block takes the values of the next.
__global__ void rotate(int* data, int rounds) {
  const cg::grid_group grid = cg::this_grid();
  const unsigned i = grid.thread_rank();
  for (int round = 0; round < rounds; ++round) {
    const int value = data[(i + blockDim.x) % grid.size()];
    grid.sync();
    data[i] = value;
    grid.sync();
  }
}

// Each block reads the number of the next in its cluster, from the end of that one's 4096 bytes.
__device__ void read_neighbour(int* out) {
#if __CUDA_ARCH__ >= 900
  extern __shared__ int slots[];
  const cg::cluster_group cluster = cg::this_cluster();
  const unsigned block = blockIdx.y * gridDim.x + blockIdx.x;
  if (threadIdx.x == 0) slots[1023] = block;
  cluster.sync();
  const unsigned next = (cluster.block_rank() + 1) % cluster.num_blocks();
  if (threadIdx.x == 0) out[block] = *cluster.map_shared_rank(&slots[1023], next);
  cluster.sync();
#endif
}

__global__ void neighbours(int* out) { read_neighbour(out); }

__global__ void
#if __CUDA_ARCH__ >= 900
__cluster_dims__(2, 1, 1)
#endif
    pairs(int* out) {
  read_neighbour(out);
}
