"""Finds the tuned kernel for a shape on the active GPU in a .kbundle, and launches it.

gemm = kbundle.open("demo-kernels").op("gemm")
row = gemm.lookup(m, n, k)
row.kernel.launch(grid, block, a, b, c, m, n, k, stream=stream)
"""

from __future__ import annotations

import os

from . import _installed, _native, _rocm
from ._native import Bundle, Global, Kernel, Op, Row
from .errors import (
    DamagedError,
    Error,
    ExternalKernelError,
    FileError,
    GpuRuntimeError,
    InvalidArgumentError,
    JitMissError,
    NoDeviceError,
    NoRuntimeError,
    NotFoundError,
    OutOfMemoryError,
    UnsupportedDeviceError,
    VersionError,
)
from .errors import error_for as _error_for

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .activation import Activation

__version__ = _native.version

_rocm.export_site_packages()

__all__ = [
    "Bundle",
    "DamagedError",
    "Error",
    "ExternalKernelError",
    "FileError",
    "Global",
    "GpuRuntimeError",
    "InvalidArgumentError",
    "JitMissError",
    "Kernel",
    "NoDeviceError",
    "NoRuntimeError",
    "NotFoundError",
    "Op",
    "OutOfMemoryError",
    "Row",
    "UnsupportedDeviceError",
    "VersionError",
    "activate",
    "active_target",
    "installed",
    "open",
    "open_bytes",
]


def open(*sources: str | os.PathLike[str], version: str | None = None) -> Bundle:
    """Opens bundles as one search path, the overlay first. It does not touch the GPU.

    A source is a file if it is a Path, has a slash or ends in ".kbundle". Otherwise it is the name
    of an installed bundle, whose wheels must be of `version` if that is given.
    """
    paths, absent = _paths_of(sources, version)
    if not paths or any("\0" in path for path in paths):
        raise InvalidArgumentError("name at least one bundle, with no NUL in its path")
    encoded = [os.fsencode(path) for path in paths]
    return Bundle(encoded, lambda status, message: _advise(status, message, absent))


def activate(
    name_or_path: str | os.PathLike[str] | list[str | os.PathLike[str]],
    strict: bool = False,
    *,
    misses: str | os.PathLike[str] | None = None,
) -> Activation:
    """Makes Triton, FlyDSL and AITER take their kernels from a bundle, here and in each worker.

    It takes what `open` does; a list is a search path. A miss is counted and compiles as usual, and
    is copied into the folder `misses`. With `strict` it raises JitMissError. Call it before their
    first use, and before AITER is imported.
    """
    from . import activation

    sources = list(name_or_path) if isinstance(name_or_path, (list, tuple)) else [name_or_path]
    return activation.activate(sources, strict, misses)


def open_bytes(contents: bytes) -> Bundle:
    """Opens a bundle that is in memory, without copying it."""
    return Bundle(contents, _error_for)


def installed() -> list[str]:
    """The names of the bundles that installed wheels announce."""
    return _installed.names()


def active_target() -> str:
    """The calling thread's device, such as "gfx942:sramecc+:xnack-:304:chip=74a1"."""
    return _native.active_target(_error_for)


def _paths_of(
    sources: Iterable[str | os.PathLike[str]], version: str | None
) -> tuple[list[str], list[tuple[str, str]]]:
    """The files, and each arch whose wheel is absent, with its requirement."""
    paths = []
    absent: list[tuple[str, str]] = []
    for source in sources:
        if not isinstance(source, str) or "/" in source or source.endswith(".kbundle"):
            paths.append(os.fspath(source))
        else:
            files, absent_wheels = _installed.find(source, version)
            paths += files
            absent += absent_wheels.items()
    return paths, absent


def _advise(status: int, message: str, absent: list[tuple[str, str]]) -> Error:
    """The loader's error, with the wheel that would mend it."""
    error = _error_for(status, message)
    if not absent or not isinstance(error, (UnsupportedDeviceError, NotFoundError)):
        return error
    words = message.replace(":", " ").replace(";", " ").split()
    if wanted := [wheel for arch, wheel in absent if arch in words]:
        return _error_for(status, f"{message}; pip install {' '.join(wanted)}")
    others = ", ".join(wheel for _, wheel in absent)
    return _error_for(status, f"{message}; these wheels are not installed: {others}")
