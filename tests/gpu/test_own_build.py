"""A PyTorch extension that was built through `cc` must run on the GPU."""

import shutil
import sys

import pytest
from support.launcher import counts, hooked
from support.paths import ROOT
from support.programs import run

CHECK = """
import torch, axpy
x, y = torch.randn(2, 1000, device="cuda")
expected = torch.addcmul(y, x, torch.full_like(x, 3))
axpy.axpy(3, x, y)
torch.testing.assert_close(y, expected)
"""


def test_an_extension_runs_from_a_miss_and_from_a_hit(aot, target, torch):
    if torch is None:
        pytest.skip("needs a PyTorch for this GPU")
    folder = aot.folder / "extension"
    flags = ["--targets", target, "--cache-dir", aot.folder / "extension-cache", "--explain"]
    for outcome in (1, 0, 2), (0, 1, 2):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(ROOT / "tests/own_builds/extension", folder)
        command = [sys.executable, "setup.py", "build_ext", "--inplace"]
        report = hooked(aot, *command, flags=flags, cwd=folder)
        assert counts(report) == outcome, report["errors"]
        run(sys.executable, "-c", CHECK, cwd=folder)
