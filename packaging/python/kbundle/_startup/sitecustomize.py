"""Runs as each Python starts, while this folder is on PYTHONPATH.

So a warm-up or an activation reaches programs that know nothing of it, and their workers.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


class _ActivateWhenNeeded:
    """Most of a server's children never use a JIT, and may be another Python with no kbundle."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in ("triton", "flydsl", "aiter"):
            return None
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]  # type: ignore[comparison-overlap]
        import_module("kbundle.activation").resume()
        return import_module("importlib.util").find_spec(name)


def _run_the_hidden_one() -> None:
    here = os.path.dirname(__file__)
    folders = [os.path.abspath(folder) for folder in sys.path]
    others = [folder for folder in folders[folders.index(here) :] if folder != here]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


_run_the_hidden_one()
if "KBUNDLE_WARMUP_TARGET" in os.environ:
    _is_carried = os.path.isdir(os.path.dirname(__file__) + "/kbundle_warmup")
    import_module("kbundle_warmup" if _is_carried else "kbundle.warmup").resume()
elif "KBUNDLE_ACTIVATION" in os.environ:
    sys.meta_path.insert(0, _ActivateWhenNeeded())  # type: ignore[arg-type]
