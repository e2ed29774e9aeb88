"""Code objects for either vendor from C++ that includes nothing, by the real compilers."""

import functools
import os
import tempfile
from pathlib import Path

import pytest

from .compilers import BARE_FLAGS
from .cuda import H100_SXM, FakeCuda, needs_cuda
from .fake_hip import MI300X
from .programs import run
from .serving import use_hip

ARCHES = ["gfx942", pytest.param("sm_90", marks=needs_cuda)]

PRELUDE = """
#ifndef __CUDACC__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#endif
"""


@functools.cache
def compiled(arch, source):
    if arch.startswith("sm_"):
        command = ["nvcc", "-x", "cu", "-cubin", f"-arch={arch}", "-std=c++20"]
    else:
        command = ["clang++-22", "-x", "hip", f"--offload-arch={arch}", "-std=c++20", "-O1"]
        command += ["--cuda-device-only", "--no-gpu-bundle-output", *BARE_FLAGS]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cpp").write_text(PRELUDE + source)
        run(*command, "k.cpp", "-o", "k.o", cwd=folder)
        return Path(folder, "k.o").read_bytes()


def use_gpu(folder, arch):
    """Gives this process a fake runtime with a GPU of that arch. Only for a `forked` test."""
    if arch == "gfx942":
        return use_hip(folder, MI300X)
    cuda = FakeCuda(folder, H100_SXM)
    os.environ.update(cuda.env)
    return cuda


def launched(runtime):
    """The argument bytes of each launch so far."""
    return [bytes.fromhex(call["arguments"]) for call in runtime.calls("launch")]
