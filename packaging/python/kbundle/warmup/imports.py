"""Lets code run around a module's import, so that a large library is never imported for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Callback = Callable[[ModuleType], None]


class _Watcher:
    def __init__(self, name: str, after: Callback, before: Callback | None) -> None:
        self.name, self.after, self.before = name, after, before

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_with_callbacks(module: ModuleType) -> None:
            is_watched = module.__name__ == name  # a zip file has one loader for all
            if is_watched and self.before:
                self.before(module)
            execute(module)
            if is_watched:
                self.after(module)

        spec.loader.exec_module = execute_with_callbacks  # type: ignore[method-assign]
        return spec


def when_imported(name: str, after: Callback, before: Callback | None = None) -> None:
    """If the module is imported already, only `after` is called, and at once."""
    if name in sys.modules:
        after(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, after, before))


def reach_children() -> None:
    """Makes each Python that this one starts run the package's sitecustomize."""
    folder = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_startup")
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([folder, *folders]))
    if folder not in sys.path:
        sys.path.insert(1, folder)  # Inductor's workers get this in place of PYTHONPATH
