"""Times the first calls of AITER's Triton GEMMs on a stand-in GPU. It knows nothing of kbundle."""

import time

import torch

# What Triton asks PyTorch about the GPU. The tensors have no memory, so no pointer is checked.
torch.cuda.is_available = lambda: True
torch.cuda.current_device = torch._C._cuda_getCurrentRawStream = lambda *device: 0
torch.set_default_device("meta")

from aiter.ops.triton.gemm.basic.gemm_a8w8 import gemm_a8w8  # noqa: E402
from aiter.ops.triton.gemm.basic.gemm_a8w8_blockscale import gemm_a8w8_blockscale  # noqa: E402

start = time.perf_counter()
for n, k in (512, 7168), (2112, 7168), (7168, 2048):
    for m in 1, 16, 64, 256, 1024, 4096:
        x, w = (torch.empty(rows, k, dtype=torch.float8_e4m3fnuz) for rows in (m, n))
        gemm_a8w8(x, w, torch.empty(m, 1), torch.empty(1, n))
        gemm_a8w8_blockscale(x, w, torch.empty(m, k // 128), torch.empty(-(-n // 128), k // 128))
print(time.perf_counter() - start)
