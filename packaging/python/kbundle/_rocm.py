"""Tells the loader where this interpreter has ROCm's pip packages."""

from __future__ import annotations

import os
import sys

_PACKAGES = ("_rocm_sdk_core", "_rocm_sdk_devel")
_VARIABLE = "KBUNDLE_SITE_PACKAGES"


def export_site_packages() -> None:
    """It loads no library, so that a framework that is imported later can still load its own."""
    folders = [
        os.path.abspath(folder)
        for folder in sys.path
        if isinstance(folder, str)
        and any(os.path.isdir(os.path.join(folder, package)) for package in _PACKAGES)
    ]
    if folders:
        os.environ[_VARIABLE] = ":".join(folders)
