"""Builds that need a PyTorch for ROCm, which no registry has. They take about half an hour.

ROCM_TORCH_PYTHON names its interpreter, and ROCM_HOME its ROCm.
"""

import os
import shutil
from pathlib import Path

import pytest
from support.launcher import arches_in, counts, hooked
from support.paths import BUILD, ROOT
from support.programs import run
from support.real_hip import RealHip

PYTHON = os.environ.get("ROCM_TORCH_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="needs ROCM_TORCH_PYTHON, a PyTorch for ROCm")
TARGET = ["--targets", "gfx942:304"]

# HIP then loads each code object, and finds each registered kernel in it, as it starts.
LOAD = """
import ctypes, sys, torch
__import__(sys.argv[1])
sys.exit(ctypes.CDLL(sys.argv[2]).hipInit(0))
"""


@pytest.fixture
def env():
    kept = {name: value for name, value in os.environ.items() if name.startswith(("HIP", "ROCM"))}
    folders = [Path(PYTHON).parent, Path(kept["ROCM_HOME"], "bin"), os.environ["PATH"]]
    return kept | {"PATH": ":".join(map(str, folders))}


def loads_under_hip(aot, folder, module):
    hip = RealHip(aot.folder, "6.3", "gfx942:304")
    env = hip.env | {"PYTHONPATH": folder, "HIP_ENABLE_DEFERRED_LOADING": "0"}
    # PyTorch's functions for HIP are never called, and may be missing.
    script = "import os, sys; sys.setdlopenflags(os.RTLD_LAZY)" + LOAD
    env["LD_PRELOAD"] += f" {hip.library}"
    run(PYTHON, "-c", script, module, hip.library, env=env)
    return hip.calls("load")


def test_an_extension_is_narrowed_and_cached_in_another_checkout(aot, env):
    for checkout, outcome in ("one", (1, 0, 2)), ("two", (0, 1, 2)):
        folder = shutil.copytree(ROOT / "tests/own_builds/extension", aot.folder / checkout)
        command = [PYTHON, "setup.py", "build_ext", "--inplace"]
        assert counts(hooked(aot, *command, flags=TARGET, env=env, cwd=folder)) == outcome
    assert arches_in(next(folder.glob("axpy*.so"))) == ["gfx942"]
    assert loads_under_hip(aot, folder, "axpy")


def test_aiters_blockscale_module_builds_and_loads(aot, env):
    run(ROOT / "examples/ck/build", "--targets", "gfx942", "--dry-run")  # gets the pinned package
    package, module = BUILD / "ck/amd-aiter", "module_gemm_a8w8_blockscale"
    command = [PYTHON, ROOT / "tests/own_builds/aiter_module.py", module]
    for folder in "jit", "again":
        env |= {"PYTHONPATH": package, "AITER_JIT_DIR": aot.folder / folder}
        report = hooked(aot, *command, flags=TARGET, env=env, timeout=3600)
        print(folder, {name: value for name, value in report.items() if name != "errors"})
    compiled, cached, _ = counts(report)
    assert (compiled, report["unchanged"]) == (0, 0) and cached > 20
    assert len(loads_under_hip(aot, aot.folder / "again", module)) >= cached - 3
