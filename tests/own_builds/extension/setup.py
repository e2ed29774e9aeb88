"""An ordinary PyTorch extension, for CUDA or ROCm, that names more arches than a user has."""

import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

if torch.version.hip:
    ARCHES = [f"--offload-arch={arch}" for arch in ("gfx90a", "gfx942", "gfx950")]
else:
    ARCHES = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in (80, 90, 100)]

setup(
    name="axpy",
    version="1",
    ext_modules=[CUDAExtension("axpy", ["axpy.cu"], extra_compile_args={"nvcc": ["-O3", *ARCHES]})],
    cmdclass={"build_ext": BuildExtension},
)
