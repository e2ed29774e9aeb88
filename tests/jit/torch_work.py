"""Times the first calls of plain Triton kernels or of a compiled model, on a GPU, and prints JSON.

Usage: torch_work.py kernels|model. It knows nothing of kbundle.
"""

import hashlib
import json
import sys
import time

import torch
import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * k + depth, rows[:, None] < m)
        total = tl.dot(left, tl.load(b + depth[:, None] * n + columns), total)
    tl.store(c + rows[:, None] * n + columns, total.to(tl.float16), rows[:, None] < m)


@triton.jit
def softmax(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    row = tl.load(x + at, tl.arange(0, BLOCK) < n, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + at, weights / tl.sum(weights), tl.arange(0, BLOCK) < n)


def kernels():
    a, b = torch.randn(2, 512, 512, device="cuda", dtype=torch.float16)
    x = torch.randn(64, 100, device="cuda")
    tiles = [(bm, bn, bk) for bm in (32, 64, 128) for bn in (32, 64, 128) for bk in (32, 64)]
    products = [torch.empty_like(a) for _ in tiles]
    weights = [torch.empty_like(x) for _ in range(4)]

    def call():
        for c, (bm, bn, bk) in zip(products, tiles, strict=True):
            matmul[512 // bm, 512 // bn](a, b, c, 512, 512, 512, bm, bn, bk)
        for power, y in enumerate(weights, 7):
            softmax[(64,)](x, y, 100, 2**power)
        return products + weights

    return call, lambda: [a @ b] * len(products) + [x.softmax(1)] * len(weights)


def model():
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True)
    network = torch.nn.TransformerEncoder(layer, 2).cuda()
    x = torch.randn(8, 128, 256, device="cuda")
    compiled = torch.compile(network)

    def step(function):
        network.zero_grad()
        y = function(x)
        y.square().mean().backward()
        return [y.detach(), network.layers[1].linear2.weight.grad]

    return lambda: step(compiled), lambda: step(network)


if __name__ == "__main__":
    torch.manual_seed(0)
    first_call, reference = {"kernels": kernels, "model": model}[sys.argv[1]]()
    torch.cuda.synchronize()
    start = time.perf_counter()
    results = first_call()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    digest = hashlib.sha256(b"".join(result.cpu().numpy().tobytes() for result in results))
    torch.testing.assert_close(results, reference(), atol=0.1, rtol=0.01)
    print(json.dumps({"seconds": seconds, "digest": digest.hexdigest()}))
