"""A cache manager for Triton that reads a bundle, and writes no file."""

from __future__ import annotations

import base64
import json
import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ..activation import current, leave_alone
from . import inductor, triton_host, triton_key
from .triton_causes import cause_of_miss

_SCHEME = "kbundle:"
_TIMINGS = ".autotune.json"
_request = threading.local()


class _BundledFile:
    """As much of a Path as Triton uses to read a kernel."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.suffix = os.path.splitext(path)[1]

    def read_bytes(self) -> bytes:
        return bytes(_request.files.pop(self.path))

    def read_text(self) -> str:
        return self.read_bytes().decode()


class _Manager:
    """`usual` is the class that Triton would have used, and gets all that the bundle lacks."""

    usual: Callable[..., Any]

    def __init__(self, key: str, **purpose: bool) -> None:
        self.key, self.purpose = key, purpose

    @cached_property
    def local(self) -> Any:
        """Made on demand, since it makes a folder."""
        return type(self).usual(self.key, **self.purpose)

    def get_group(self, filename: str) -> dict[str, str] | None:
        if self.purpose:
            return self.local.get_group(filename)  # type: ignore[no-any-return]
        activation = current()
        metadata = activation.read(f"{self.key}/{filename}")
        if metadata is not None:
            activation.hits += 1
            return self.serve(filename, json.loads(metadata))
        name = filename.removesuffix(".json")
        activation.miss("Triton", f"kernel {name}", cause_of_miss(filename, *_request.compile))
        group: dict[str, str] | None = self.local.get_group(filename)
        self.record(filename, group or {})
        return group

    def serve(self, filename: str, metadata: dict[str, Any]) -> dict[str, str]:
        is_cuda = metadata["target"]["backend"] == "cuda"
        suffix = ".cubin" if is_cuda else ".hsaco"
        name = current().members[f"{self.key}/{filename}"].removesuffix(".json") + suffix
        code = current().bundle.read_object(name, target=metadata["arch"].replace("sm", "sm_"))
        metadata["hash"] = base64.b32decode(self.key + "====").hex()
        files = {os.path.basename(name): code, filename: json.dumps(metadata).encode()}
        if inductor.has_written(_request.compile[0]):
            # Inductor launches from the file in its own cache, which it writes to anyway.
            return {file: self.local.put(data, file) for file, data in files.items()}
        _request.files = {_SCHEME + file: data for file, data in files.items()}
        return {file: _SCHEME + file for file in files}

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        self.record(filename, group)
        return self.local.put_group(filename, group)

    def record(self, filename: str, group: dict[str, str]) -> None:
        if current().misses_folder and filename in group:
            needed = [name for name in group if name.endswith((".hsaco", ".cubin", ".json"))]
            files = {name: Path(group[name]).read_bytes() for name in needed}
            self.record_files(files | {f"__grp__{filename}": b"{}"})

    def record_files(self, files: dict[str, bytes]) -> None:
        current().record({f"{self.key}/{name}": data for name, data in files.items()})

    def get_file(self, filename: str) -> str | None:
        if self.purpose or not filename.endswith((".so", _TIMINGS)):
            return self.local.get_file(filename)  # type: ignore[no-any-return]
        filename = _with_target(filename)
        contents = current().read(f"{self.key}/{filename}")
        if contents is not None:
            return triton_host.in_memory(contents)
        if filename.endswith(".so"):
            triton_host.miss(filename)
        path: str | None = self.local.get_file(filename)
        if path and current().misses_folder:
            self.record_files({filename: Path(path).read_bytes()})
        return path

    def put(self, data: Any, filename: str, binary: bool = True) -> Any:
        filename = _with_target(filename)
        if filename.endswith((".so", _TIMINGS)):
            self.record_files({filename: data if isinstance(data, bytes) else data.encode()})
        return self.local.put(data, filename, binary)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.local, name)


def _with_target(filename: str) -> str:
    """Triton keeps timings by arch alone, so those of 304 CUs would serve 80."""
    if not filename.endswith(_TIMINGS):
        return filename
    driver = sys.modules["triton.runtime"].driver.active
    target = driver.get_current_target()
    count = driver.utils.get_device_properties(driver.get_current_device())["multiprocessor_count"]
    arch = f"sm_{target.arch}" if target.backend == "cuda" else target.arch
    return f"{filename.removesuffix(_TIMINGS)}.{arch}-{count}{_TIMINGS}"


def serve(triton: ModuleType) -> None:
    compiler: Any = import_module("triton.compiler.compiler")
    if not (hasattr(triton, "knobs") and {"Path", "get_cache_key"} <= vars(compiler).keys()):
        return leave_alone("Triton", "triton")
    cache = import_module("triton.runtime.cache")
    _Manager.usual = triton.knobs.cache.manager_class or cache.FileCacheManager
    triton.knobs.cache.__dict__["manager_class"] = _Manager  # the setter would export it
    make_key = compiler.get_cache_key

    def get_cache_key(source: Any, backend: Any, options: Any, *more: Any, **named: Any) -> Any:
        _request.compile = source, backend.target, options
        return inductor.bundled_key(
            make_key(source, backend, options, *more, **named), source, backend
        )

    compiler.get_cache_key = get_cache_key
    compiler.Path = lambda path: _BundledFile(path) if str(path).startswith(_SCHEME) else Path(path)
    triton_host.serve()
    triton_key.serve(cache)
