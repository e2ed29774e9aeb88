"""Makes Triton, FlyDSL and AITER take what they need from a bundle."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

from . import _paths_of, open
from ._native import Bundle
from .errors import JitMissError
from .warmup.imports import reach_children, when_imported

_VARIABLE = "KBUNDLE_ACTIVATION"


@dataclass(frozen=True)
class Miss:
    jit: str
    kernel: str
    cause: str

    def __str__(self) -> str:
        return f"the bundle lacks {self.jit}'s {self.kernel}: {self.cause}"


class Activation:
    """What `kbundle.activate` gives. Its counts are this process's."""

    def __init__(self, bundle: Bundle, strict: bool, misses_folder: str | None) -> None:
        self.bundle, self.strict, self.misses_folder = bundle, strict, misses_folder
        self.hits = 0
        self.misses: list[Miss] = []

    @cached_property
    def members(self) -> dict[str, str]:
        """Their whole names, by folder and file. That is how a JIT asks, wherever it was packed."""
        return {"/".join(name.split("/")[-2:]): name for name in self.bundle.members}

    def read(self, member: str) -> bytes | None:
        name = self.members.get(member)
        return None if name is None else self.bundle.read_member(name)

    def miss(self, jit: str, kernel: str, cause: str) -> None:
        self.misses.append(Miss(jit, kernel, cause))
        if self.strict:
            raise JitMissError(str(self.misses[-1]))

    def record(self, files: dict[str, bytes]) -> None:
        """Adds files of a JIT's cache to the folder of misses. Each appears whole, in order."""
        if self.misses_folder is None:
            return
        try:
            for name, contents in files.items():
                path = Path(self.misses_folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                partial = path.with_name(f".{os.urandom(8).hex()}")
                partial.write_bytes(contents)
                partial.replace(path)
        except OSError as error:
            warn(f"misses are not recorded in {self.misses_folder}: {error.strerror}")


_active: list[Activation] = []
_warned: set[str] = set()


def current() -> Activation:
    return _active[-1]


def warn(text: str) -> None:
    if text not in _warned:
        _warned.add(text)
        warnings.warn(f"kbundle: {text}", RuntimeWarning, stacklevel=2)


def activate(
    sources: list[str | os.PathLike[str]], strict: bool, misses: str | os.PathLike[str] | None
) -> Activation:
    folder = None if misses is None else os.path.abspath(misses)
    activation = Activation(open(*sources), strict, folder)
    paths = [os.path.abspath(path) for path in _paths_of(sources, None)[0]]
    os.environ[_VARIABLE] = json.dumps([paths, strict, folder])
    reach_children()
    _active.append(activation)
    if len(_active) == 1:
        when_imported("triton", _adapter("triton", "serve"))
        when_imported("flydsl.compiler.jit_function", _adapter("flydsl", "serve"))
        when_imported("aiter.jit.core", _adapter("aiter", "serve"), _adapter("aiter", "prepare"))
    return activation


def resume() -> None:
    """In a process that an activated one started."""
    if not _active:
        activate(*json.loads(os.environ[_VARIABLE]))


def _adapter(name: str, function: str) -> Callable[[ModuleType], None]:
    return lambda module: getattr(import_module(f"kbundle._adapters.{name}"), function)(module)


def leave_alone(jit: str, package: str) -> None:
    """For a version that has no hook that we know."""
    version = getattr(sys.modules[package], "__version__", "")
    text = f"{jit} {version} has no hook that this kbundle knows, so the bundle cannot serve it"
    if current().strict:
        raise JitMissError(text)
    warn(text)
