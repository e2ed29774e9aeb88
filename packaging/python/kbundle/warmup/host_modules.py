"""Triton launches through small C modules, which it compiles on first use.

Its keys for them have this machine's paths, and so has the code of AMD's: the path of HIP. A
warm-up therefore builds them under keys with no path, and with room for HIP's to be filled in.
"""

from __future__ import annotations

import base64
import hashlib
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

HIP_PLACEHOLDER = "/kbundle/path/of/libamdhip64.so".ljust(4095, "~")

# Takes the module's source and name, and Triton's own call that would make it.
Maker = Callable[[str, str, "Build"], Any]


class Build:
    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self) -> Any:
        return self.function(**self.arguments)


def portable_name(source: str, name: str) -> str:
    """In the form of an entry of Triton's cache."""
    digest = hashlib.sha256(f"{sys.modules['triton'].__version__}\n{source}".encode()).digest()
    key = base64.b32encode(digest).decode().rstrip("=")
    return f"{key}/{name}{sysconfig.get_config_var('EXT_SUFFIX')}"


def intercept(backend: Any, make: Maker) -> None:
    """Gives `make` each module that a backend's driver asks for."""

    def wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
        def compile_module(*positional: Any, **named: Any) -> Any:
            arguments = dict(zip(function.__code__.co_varnames, positional, strict=False), **named)
            source = arguments.get("src") or Path(arguments["src_path"]).read_text()
            return make(source, arguments["name"], Build(function, arguments))

        return compile_module

    for name in "compile_module_from_src", "compile_module_from_file":
        if hasattr(backend, name):
            setattr(backend, name, wrapped(getattr(backend, name)))
