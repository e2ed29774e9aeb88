"""Files that exist only in memory."""

from __future__ import annotations

import ctypes
import os

_MFD_CLOEXEC = 1


def memory_file(name: str) -> int:
    """A new descriptor. conda's Pythons are built for an old glibc, and have no os.memfd_create."""
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor: int = libc.memfd_create(os.fsencode(name), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), name)
    return descriptor
