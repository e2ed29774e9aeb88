"""Work for a PyTorch on a GPU. Usage: torch_work.py results|costs. It prints one JSON object."""

import hashlib
import json
import os
import sys
import time
from pathlib import Path

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # without it, cuBLAS is not deterministic

import torch


def digest(*tensors):
    parts = (tensor.detach().cpu().contiguous().view(torch.uint8).numpy() for tensor in tensors)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def train(steps, dtype=torch.float32):
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True, device="cuda", dtype=dtype)
    optimizer = torch.optim.AdamW(layer.parameters())
    batch = torch.randn(8, 128, 512, device="cuda", dtype=dtype)
    for _ in range(steps):
        optimizer.zero_grad()
        layer(batch).square().mean().backward()
        optimizer.step()
    return layer.parameters()


def convolve():
    convolution = torch.nn.Conv2d(16, 32, 3, device="cuda")
    out = convolution(torch.randn(4, 16, 64, 64, device="cuda")).relu()
    out.sum().backward()
    return out, convolution.weight.grad


def replay():
    """The kernels' first use is inside the capture."""
    values = torch.rand(1 << 16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = values.erfinv().lgamma().flip(0)
    values.mul_(0.5)
    graph.replay()
    return [out]


def results():
    torch.use_deterministic_algorithms(True)
    work = {
        "training": lambda: train(5),
        "training in bfloat16": lambda: train(5, torch.bfloat16),
        "convolution": convolve,
        "sort": lambda: torch.randn(1 << 20, device="cuda").sort(stable=True),
        "graph": replay,
    }
    return {name: digest(*run()) for name, run in work.items()}


def private_bytes():
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return sum(1024 * int(fields[name].split()[0]) for name in ("RssAnon", "RssShmem"))


def seconds(work):
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def costs():
    # An optimizer's first use imports modules for a second, which would hide the rest.
    parameter = torch.zeros(1, requires_grad=True)
    parameter.sum().backward()
    torch.optim.AdamW([parameter]).step()

    first_step = seconds(lambda: train(1))
    memory = private_bytes()
    value = torch.zeros(1, device="cuda")

    def launch_many():
        for _ in range(2000):
            value.add_(1)

    launch = min(seconds(launch_many) for _ in range(30)) / 2000
    return {"first_step": first_step, "private_bytes": memory, "launch": launch}


if __name__ == "__main__":
    torch.manual_seed(0)
    answer = {"results": results, "costs": costs}[sys.argv[1]]()
    maps = Path("/proc/self/maps").read_text().split()
    (library,) = {word for word in maps if word.endswith("/libtorch_cuda.so")}
    print(json.dumps(answer | {"library": library}))
