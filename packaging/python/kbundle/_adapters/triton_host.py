"""Loads Triton's C modules from a bundle, with no file and no C compiler."""

from __future__ import annotations

import os
import sysconfig
from functools import cache
from importlib import import_module
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from ..activation import current
from ..warmup.host_modules import HIP_PLACEHOLDER, Build, intercept, portable_name
from ..warmup.imports import when_imported
from .memory_file import memory_file
from .triton_causes import other_version

_DESCRIPTORS = "/proc/self/fd/"


@cache
def in_memory(contents: bytes) -> str:
    """Its descriptor stays open, since dlopen knows a library by its path."""
    descriptor = memory_file("kbundle")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(contents)
    return f"{_DESCRIPTORS}{descriptor}"


def miss(filename: str) -> None:
    name = filename.partition(".")[0]
    files = {os.path.basename(member) for member in current().members}
    namesakes = sorted(file for file in files if file.startswith(f"{name}.") and file != filename)
    if filename in files:
        cause = "it has one for other arguments, or for Triton or the GPU's runtime at another path"
    elif namesakes:
        cause = f"it has {namesakes[0]!a}, and this Python's is {sysconfig.get_config_var('SOABI')}"
    else:
        cause = "no launch for this make of GPU was packed into it"
    current().miss("Triton", f"host module {name}", other_version() or cause)


def _load(name: str, path: str) -> ModuleType:
    loader = ExtensionFileLoader(name, path)
    module = module_from_spec(ModuleSpec(name, loader, origin=path))
    loader.exec_module(module)
    return module


def _serve_backend(backend: Any) -> None:
    def make(source: str, name: str, build: Build) -> Any:
        find_hip = getattr(backend, "_get_path_to_hip_runtime_dylib", None)
        hip = find_hip() if find_hip else HIP_PLACEHOLDER
        image = current().read(
            portable_name(source.replace(f'"{hip}"', f'"{HIP_PLACEHOLDER}"'), name)
        )
        if image is None:
            return build()
        path = os.fsencode(hip).ljust(len(HIP_PLACEHOLDER), b"\0")
        return _load(name, in_memory(image.replace(HIP_PLACEHOLDER.encode(), path)))

    intercept(backend, make)


def serve() -> None:
    build: Any = import_module("triton.runtime.build")
    load_file = build._load_module_from_path

    def load(name: str, path: str) -> Any:
        if not path.startswith(_DESCRIPTORS):
            return load_file(name, path)
        try:
            return _load(name, path)
        except ImportError as error:  # Triton then compiles it
            current().miss("Triton", f"host module {name}", f"its own does not load here: {error}")
            raise

    build._load_module_from_path = load
    for make in "amd", "nvidia":
        when_imported(f"triton.backends.{make}.driver", _serve_backend)
