"""Marks for the tests that need what scripts/setup gets only from Debian, or from a whole ROCm."""

import os
import re
import shutil
from pathlib import Path

import pytest

from .paths import BUILD

HIP_HEADERS = Path(os.environ.get("ROCM_PATH", "/usr"), "include/hip")
# Debian 12's folder, or Debian 13's.
_FOLDERS = ("*/amdgcn/bitcode", "llvm-17/lib/clang/17/amdgcn/bitcode")
DEBIAN_LIBRARIES = next((path for each in _FOLDERS for path in Path("/usr/lib").glob(each)), None)
CMAKE_CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
ZSTD = CMAKE_CACHE["ZSTD_ARCHIVE"]


def needs(condition, what):
    """CI has everything, so there the test runs, and fails."""
    return pytest.mark.skipif(
        not condition and os.environ.get("CI") != "true", reason=f"needs {what}"
    )


needs_debian_hip = needs(
    DEBIAN_LIBRARIES
    and shutil.which("hipcc") == "/usr/bin/hipcc"
    and "ROCM_PATH" not in os.environ,
    "Debian's HIP and hipcc, with no ROCM_PATH",
)
needs_fp16 = needs((HIP_HEADERS / "hip_fp16.h").exists(), f"hip_fp16.h in {HIP_HEADERS}")
needs_static_zstd = needs(ZSTD.endswith(".a"), "a build with libzstd.a")
