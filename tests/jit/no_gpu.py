"""Import this before AITER, which asks Triton for the GPU's arch as it is imported."""

import os
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

target = GPUTarget("hip", os.environ["GPU_ARCHS"], 64)
triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target))
