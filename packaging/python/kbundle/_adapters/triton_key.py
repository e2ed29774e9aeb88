"""Triton's key for its own version, without reading its 500 MB library.

Hashing that file would be most of a first call from a bundle. The installer has already noted the
same SHA-256 in the wheel's RECORD, so Triton's own function is run with that in its place.
"""

from __future__ import annotations

import base64
import hashlib
import io
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

_ENTRY = re.compile(rb"^triton/_C/libtriton\.so,sha256=([\w-]{43}),(\d+)\r?$", re.MULTILINE)


def recorded_digest(library: Path) -> str | None:
    """None unless one wheel installed the file, and nothing has written to it since."""
    records = [
        (record, entry)
        for record in library.parents[2].glob("*triton*.dist-info/RECORD")
        if (entry := _ENTRY.search(record.read_bytes()))
    ]
    if len(records) != 1 or library.is_symlink():
        return None
    [(record, entry)], status = records, library.stat()
    if status.st_size != int(entry[2]) or status.st_mtime_ns > record.stat().st_mtime_ns:
        return None
    return base64.urlsafe_b64decode(entry[1] + b"=").hex()


def _with_digest(triton_key: Any, library: Path, digest: str) -> str:
    class Sha256:
        def __init__(self, data: bytes = b"") -> None:
            self.data = data

        def update(self, more: bytes) -> None:
            self.data += more

        def hexdigest(self) -> str:
            return digest if self.data == digest.encode() else hashlib.sha256(self.data).hexdigest()

    def open_file(path: str, mode: str) -> Any:
        return io.BytesIO(digest.encode()) if Path(path) == library else open(path, mode)

    function = triton_key.__wrapped__
    names = function.__globals__ | {"open": open_file, "hashlib": SimpleNamespace(sha256=Sha256)}
    return str(FunctionType(function.__code__, names)())


def serve(module: Any) -> None:
    own: Callable[[], str] = module.triton_key
    library = Path(module.__file__).absolute().parents[1] / "_C/libtriton.so"

    @cache
    def triton_key() -> str:
        try:
            digest = recorded_digest(library)
            key = _with_digest(own, library, digest) if digest else ""
        except (AttributeError, OSError, TypeError):  # a version that hashes in another way
            return own()
        return key if digest and digest in key else own()

    for user in module, sys.modules.get("triton.runtime.autotuner"):
        if getattr(user, "triton_key", None) is own:
            vars(user)["triton_key"] = triton_key
