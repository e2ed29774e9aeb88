"""Lets Triton and FlyDSL compile for a GPU that is not there, as a real call would.

`aiter-aot build` does this for the command of a `jit` provider, and carries a copy of this folder
as kbundle_warmup. So nothing here may import the rest of the package.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from types import ModuleType

from .imports import when_imported


def stand_in(target: str, folder: str | os.PathLike[str]) -> None:
    """From now on kernels compile for `target` into `folder`, and launches do nothing.

    The target is an arch, with a CU count if the program asks for that: "gfx942:304". Call this
    before Triton or FlyDSL is used. `aiter-aot pack` takes the folder.
    """
    arch, _, count = target.lower().partition(":")
    cache = Path(folder).absolute()
    cache.mkdir(parents=True, exist_ok=True)
    shared = Path(os.environ.get("KBUNDLE_WARMUP_SHARED", cache / "triton"))
    os.environ["TRITON_CACHE_DIR"] = str(cache / "triton")
    os.environ["FLYDSL_RUNTIME_CACHE_DIR"] = str(cache / "flydsl")
    for name in "TRITON_CACHE_MANAGER", "FLYDSL_RUNTIME_RUN_ONLY", "FLYDSL_RUNTIME_ENABLE_CACHE":
        os.environ.pop(name, None)

    def prepare_triton(triton: ModuleType) -> None:
        from .triton_driver import StandIn

        StandIn(arch, int(count or 0), cache / "triton", shared).install()

    def aim_flydsl(flydsl: ModuleType) -> None:
        os.environ.update(ARCH=arch, FLYDSL_GPU_ARCH=arch, COMPILE_ONLY="1")

    def prepare_flydsl(flydsl: ModuleType) -> None:
        aim_flydsl(flydsl)
        note_flydsl_version(cache / "flydsl", flydsl)
        _provide_linker(cache / "rocm")

    when_imported("triton", prepare_triton)
    when_imported("flydsl", prepare_flydsl, before=aim_flydsl)


def nothing_to_compile() -> None:
    """Says that this job is meant to compile nothing, which would otherwise fail it."""
    Path(os.environ["KBUNDLE_WARMUP_FOLDER"], "nothing").touch()


def note_flydsl_version(cache: Path, flydsl: ModuleType) -> None:
    """Its entries do not tell it, and a miss should."""
    cache.mkdir(parents=True, exist_ok=True)
    (cache / "flydsl.version").write_text(flydsl.__version__)


def resume() -> None:
    """In a process that a warm-up started."""
    from . import inputs

    folder = Path(os.environ["KBUNDLE_WARMUP_FOLDER"])
    stand_in(os.environ["KBUNDLE_WARMUP_TARGET"], folder)
    if shared := os.environ.get("KBUNDLE_WARMUP_SHARED"):
        inputs.record(folder / "inputs", [folder, Path(shared)])


def _provide_linker(rocm: Path) -> None:
    """FlyDSL links with a ROCm's ld.lld. Where there is no ROCm, the system's will do."""
    linker = "llvm/bin/ld.lld"
    own = shutil.which("ld.lld-22") or shutil.which("ld.lld")
    installed = Path(os.environ.get("ROCM_PATH", "/opt/rocm")).absolute()
    if own and not (installed / linker).exists():
        # The device libraries stay in sight: kernels call them, and they are part of FlyDSL's key.
        for name, target in (linker, Path(own)), ("amdgcn", installed / "amdgcn"):
            (rocm / name).parent.mkdir(parents=True, exist_ok=True)
            (rocm / name).unlink(missing_ok=True)
            (rocm / name).symlink_to(target)
        os.environ["ROCM_PATH"] = str(rocm)
