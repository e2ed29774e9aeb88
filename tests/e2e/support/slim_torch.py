"""Runs PyTorch with a slimmed libtorch_cuda.so, and leaves the installed one as it is."""

import json
import os
import subprocess
import sys

from .paths import ROOT


def link_the_rest(source, shadow):
    for path in source.iterdir():
        if not os.path.lexists(shadow / path.name):
            (shadow / path.name).symlink_to(path)


def shadow_torch(library, site):
    """Completes a folder of packages whose torch/lib has a new copy of `library` in it."""
    for source, shadow in zip(library.parents, (site / "torch/lib", site / "torch"), strict=False):
        link_the_rest(source, shadow)
    (site / "nvidia").symlink_to(library.parents[2] / "nvidia")


def torch_work(kind, site):
    """What tests/slim/torch_work.py prints with the PyTorch of that folder of packages."""
    command = [sys.executable, ROOT / "tests/slim/torch_work.py", kind]
    env = os.environ | {"PYTHONPATH": str(site)}
    answer = json.loads(subprocess.check_output(command, env=env))
    assert os.path.samefile(answer.pop("library"), site / "torch/lib/libtorch_cuda.so")
    return answer
