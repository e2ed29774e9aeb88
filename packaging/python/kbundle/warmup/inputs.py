"""Lists the files that a warm-up read, so that the cache can tell when it is out of date."""

from __future__ import annotations

import atexit
import os
import sys
from pathlib import Path
from typing import Any


def record(listing: Path, ignored: list[Path]) -> None:
    """Appends their paths to `listing` at exit, each followed by a NUL."""
    read: set[str] = set()
    written: set[str] = set()

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            is_read = arguments[2] & os.O_ACCMODE == os.O_RDONLY
            (read if is_read else written).add(os.path.abspath(arguments[0]))

    def save() -> None:
        modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        files = {file for module in modules if isinstance(file := module.get("__file__"), str)}
        own = tuple(f"{folder}/" for folder in ignored)
        # A link in one of those may lead to the system's files.
        files |= {os.path.realpath(path) for path in read - written if path.startswith(own)}
        folders = (
            "/proc/",
            "/sys/",
            "/dev/",
            *own,
            *(f"{folder.resolve()}/" for folder in ignored),
        )
        paths = [
            os.fsencode(path) + b"\0"
            for path in sorted((read | files) - written)
            if os.path.isfile(path) and not path.startswith(folders) and not path.endswith(".pyc")
        ]
        with listing.open("ab", buffering=0) as file:
            file.write(b"".join(paths))

    sys.addaudithook(watch)
    atexit.register(save)
