"""A cache manager for FlyDSL that reads a bundle, and takes no lock.

FlyDSL has no place to plug one in, so this replaces its own class with a subclass.
"""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from ..activation import current, leave_alone

_SUFFIX = ".launcher"


def _artifact(jit_function: Any, member: str) -> Any:
    launcher = json.loads(current().read(member) or "")
    stem = current().members[member].removesuffix(_SUFFIX)
    first, *others = launcher["module"]
    module = [first]
    for number, piece in enumerate(others):
        code = current().bundle.read_object(f"{stem}.{number}.co", target=launcher["arch"])
        module += ["\\", code.hex("\\"), piece]
    artifact = object.__new__(jit_function.CompiledArtifact)
    fields = {name: launcher[name] for name in ("entry", "uses_explicit_module")}
    artifact.__setstate__(fields | {"ir_text": "".join(module), "source_ir": None})
    return artifact


def _function_of(folder: str) -> str:
    """Up to 0.4, a hash of FlyDSL and of the function's source follows its name."""
    return re.sub("_[0-9a-f]{32}$", "", folder)


def _cause_of_miss(folder: str, arch: str) -> str:
    members = [name for name in current().members if name.endswith(_SUFFIX)]
    namesakes = [
        name for name in members if _function_of(os.path.dirname(name)) == _function_of(folder)
    ]
    launchers = [json.loads(current().read(name) or "") for name in namesakes[:200] or members[:1]]
    running = sys.modules["flydsl"].__version__
    versions = {launcher["flydsl_version"] for launcher in launchers}
    if versions and not versions & {running, ""}:
        return f"it was made with another version, FlyDSL {min(versions)!a}, and this is {running}"
    if not namesakes:
        return "no function of that name was compiled for it"
    arches = {launcher["arch"].partition(":")[0] for launcher in launchers}
    if arch not in arches:
        return f"it has that function for another arch, {min(arches)!a}, and this is {arch}"
    python = "Python" if running in versions else f"version of FlyDSL than {running} or of Python"
    if any(name.startswith(f"{folder}/") for name in namesakes) and folder != _function_of(folder):
        return "it has that function for other argument types, constants or FLYDSL_ variables"
    return f"it has that function for other arguments, or from another source or {python}"


def serve(jit_function: Any) -> None:
    usual: Any = getattr(jit_function, "JitCacheManager", None)
    if not all(hasattr(usual, name) for name in ("get", "_cache_file", "_write_cache_file")):
        return leave_alone("FlyDSL", "flydsl")

    def record(file: Path) -> None:
        if current().misses_folder:
            version = sys.modules["flydsl"].__version__.encode()
            entry = f"{file.parent.name}/{file.name}"
            current().record({"flydsl.version": version, entry: file.read_bytes()})

    class Manager(usual):  # type: ignore[misc]
        def load_all(self) -> int:
            return 0  # its own unpickles a whole folder, only to count it

        def get(self, cache_key: str) -> Any:
            if cache_key in self.memory_cache:
                return super().get(cache_key)
            file = self._cache_file(cache_key)
            member = f"{file.parent.name}/{file.stem}{_SUFFIX}"
            if member in current().members:
                current().hits += 1
                self.memory_cache[cache_key] = _artifact(jit_function, member)
                return super().get(cache_key)
            cause = _cause_of_miss(file.parent.name, jit_function.get_backend().target.arch)
            current().miss("FlyDSL", f"function {_function_of(file.parent.name)}", cause)
            artifact = super().get(cache_key)
            if artifact is not None:
                record(file)
            return artifact

        @staticmethod
        def _write_cache_file(file: Path, artifact: Any) -> None:
            usual._write_cache_file(file, artifact)
            record(file)

    jit_function.JitCacheManager = Manager
