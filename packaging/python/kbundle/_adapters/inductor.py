"""What torch.compile's kernels need beyond other Triton kernels."""

from __future__ import annotations

import base64
import hashlib
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

from ..activation import current


def has_written(source: Any) -> bool:
    return str(getattr(getattr(source, "fn", None), "__module__", "")).startswith("torch._inductor")


def bundled_key(key: str, source: Any, backend: Any) -> str:
    """Inductor gives one kernel either of two keys, by whether its workers are up yet.

    Both compile with PyTorch's ptxas, but its main process has noted the version of Triton's.
    """
    ptxas = os.environ.get("TRITON_PTXAS_PATH", "")
    if not has_written(source) or not ptxas.endswith("/torch/bin/ptxas") or _has(key, source):
        return key
    hashes = (f"{version}-{backend.target.arch}" for version in _versions(ptxas))
    others = (key.replace(backend.hash(), other) for other in hashes)
    return next((other for other in others if _has(other, source)), key)


def _has(key: str, source: Any) -> bool:
    folder = base64.b32encode(hashlib.sha256(key.encode()).digest()).decode().rstrip("=")
    return f"{folder}/{source.name[:150]}.json" in current().members


@cache
def _versions(pytorchs: str) -> list[str]:
    tritons = Path(sys.modules["triton"].__path__[0]).glob("backends/nvidia/bin/ptxas*")
    return [
        subprocess.check_output([path, "--version"], text=True)
        for path in (pytorchs, *map(str, tritons))
    ]
