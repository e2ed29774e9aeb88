"""AITER's C++ opens its assembly objects by path, so they are written into a private folder."""

from __future__ import annotations

import atexit
import fcntl
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ..activation import current, warn
from ..errors import NotFoundError, UnsupportedDeviceError

_PREFIX = "kbundle-aiter-"


class _OtherVersion(Exception):
    pass


def serve(core: Any) -> None:
    if not hasattr(core, "AITER_ASM_DIR"):
        return warn("AITER keeps its own objects: this version has no hook that kbundle knows")
    try:
        arch = getattr(core, "get_gfx_runtime", core.get_gfx)()
    except RuntimeError:  # there is no GPU, so nothing will be loaded
        return None
    # To v0.1.7 the variable has the arch in it, and later its C++ adds that.
    own = Path(core.AITER_ASM_DIR)
    has_arch = own.name.startswith("gfx")
    try:
        folder = _unpack(own.parent / arch if has_arch else own / arch)
    except _OtherVersion as error:
        return warn(f"AITER keeps its own objects: the bundle is for another version, by {error}")
    except OSError as error:
        return warn(f"AITER keeps its own objects: {error}")
    if folder:
        os.environ["AITER_ASM_DIR"] = f"{folder}/{arch}/" if has_arch else f"{folder}/"


def _unpack(installed: Path) -> Path | None:
    """The installed files that the bundle lacks are linked. Its launchers must suit the others."""
    activation, arch = current(), installed.name
    jit_entries = {os.path.dirname(name) for name in activation.bundle.members}
    objects = {}
    for name in activation.bundle.objects:
        try:
            if os.path.dirname(name) not in jit_entries:
                objects[name] = activation.bundle.read_object(name, target=arch)
        except (NotFoundError, UnsupportedDeviceError):
            continue  # it is another arch's
    own = {
        str(path.relative_to(installed)): path for path in installed.rglob("*") if path.is_file()
    }
    for name in sorted(objects.keys() & own.keys()):
        if own.pop(name).read_bytes() != objects[name]:
            raise _OtherVersion(installed / name)
    if not objects:
        return None

    folder = _private_folder()
    for name in objects | own:
        path = folder / arch / name
        if name.startswith("/") or ".." in name.split("/"):
            raise OSError(f"the bundle is damaged: {name!a} cannot name an object")
        path.parent.mkdir(parents=True, exist_ok=True)
        if name in own:
            path.symlink_to(own[name])
        else:
            path.write_bytes(objects[name])
    return folder


def _private_folder() -> Path:
    """It is in use while any process holds its descriptor, as a forked worker does."""
    _remove_unused()
    fresh = Path(tempfile.mkdtemp())
    descriptor = os.open(fresh, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    atexit.register(_remove_unused)
    atexit.register(os.close, descriptor)
    return fresh.rename(fresh.with_name(_PREFIX + fresh.name))


def _remove_unused() -> None:
    """Also those of processes that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_uid == os.getuid():
                shutil.rmtree(folder, ignore_errors=True)
        except BlockingIOError:
            continue
        finally:
            os.close(descriptor)
