"""Calls a project's Python function for `aiter-aot tune`, which carries this file inside it.

usage: worker.py FOLDER

It talks as gpu/answer.h describes, and each request is JSON. It needs only the standard library.
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import hashlib
import importlib
import importlib.util
import json
import mmap
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Trial:
    """One candidate for one shape. trial["N"] is a key cell, an axis or a setting."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.op: str = fields["op"]
        self.name: str = fields["name"]
        self.shape: dict[str, int | str] = dict(fields["shape"])
        self.values: dict[str, int | str] = fields["values"]
        self.bundle: str = fields["bundle"]
        self.object: str = fields["object"]
        self.symbol: str = fields["symbol"]
        self._opened = contextlib.ExitStack()

    def __getitem__(self, name: str) -> int | str:
        return self.values[name]

    @functools.cached_property
    def kernel(self) -> Any:
        """The candidate as a kbundle.Kernel."""
        bundle = self._opened.enter_context(importlib.import_module("kbundle").open(self.bundle))
        return bundle.op(self.op).lookup(*self.shape.values()).kernel

    def close(self) -> None:
        self._opened.close()


def import_function(name: str) -> Callable[..., Any]:
    source, _, attribute = name.rpartition(":")
    sys.path.insert(0, os.getcwd())
    if source.endswith(".py"):
        path = Path(source).resolve()
        sys.path.insert(0, str(path.parent))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        # Under a name of its own if need be, so that a trace.py hides no other module.
        sys.modules[path.stem if path.stem not in sys.modules else f"_{path.stem}_"] = module
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(source)
    function: Callable[..., Any] = getattr(module, attribute)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    return function


def digest_of_modules() -> str:
    """Of all that is imported so far. A large library counts by its size and its time."""
    digest = hashlib.sha256(sys.version.encode())
    modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    files = {file for module in modules if isinstance(file := module.get("__file__"), str)}
    for path in map(Path, sorted(filter(os.path.isfile, files - {__file__}))):
        status = path.stat()
        stamp = f"{status.st_size} {status.st_mtime_ns}".encode()
        contents = stamp if status.st_size > 1 << 20 else path.read_bytes()
        digest.update(hashlib.sha256(contents).digest())
    return digest.hexdigest()


def view_of(argument: dict[str, Any]) -> Any:
    """A number, or an array that is its file."""
    if "shape" not in argument:
        return argument["value"]
    with open(argument["path"], "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast(argument["format"], argument["shape"])


class Requests:
    """Each method answers the request of its name."""

    def __init__(self) -> None:
        self.trial: Trial | None = None
        self.timer: Callable[[], Any] | None = None

    def load(self, name: str) -> str:
        self.function = import_function(name)
        return digest_of_modules()

    def start(self, fields: dict[str, Any]) -> str:
        if self.trial:
            self.trial.close()
        self.trial, self.timer = Trial(fields), None
        return ""

    def sample(self, _: None) -> str:
        result = self.timer() if self.timer else self.function(self.trial)
        if callable(result):
            self.timer = result
            result = result()
        if isinstance(result, bool) or not hasattr(result, "__float__"):
            raise TypeError(f"the function must return microseconds, and not {result!r}")
        return repr(float(result))

    def reference(self, arguments: list[dict[str, Any]]) -> str:
        self.function(**{argument["name"]: view_of(argument) for argument in arguments})
        return ""


def answer(requests: Requests, request: bytes) -> str:
    verb, argument = json.loads(request)
    try:
        return f"ok\n{getattr(requests, verb)(argument)}"
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith((__file__, "<frozen"))]
        cause = f"{type(error).__name__}: {error}".rstrip(": ")
        outcome = "wrong" if isinstance(error, AssertionError) else "failed"
        return f"{outcome}\n{cause}\n{''.join(traceback.format_list(own))}".rstrip()


def serve(folder: Path) -> None:
    requests = Requests()
    with contextlib.ExitStack() as stack:
        asked = stack.enter_context(open(folder / "request.fifo", "rb", buffering=0))
        answered = stack.enter_context(open(folder / "answer.fifo", "wb", buffering=0))
        while byte := asked.read(1):
            text = answer(requests, (folder / "request").read_bytes())
            (folder / "answer").write_bytes(text.encode(errors="replace"))
            answered.write(byte)


if __name__ == "__main__":
    faulthandler.enable()
    serve(Path(sys.argv.pop()))
