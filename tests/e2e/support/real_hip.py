"""Runs a real HIP library over the fake HSA library of tests/fakes/hsa, and reads its log."""

import ctypes
import os
import sysconfig
from pathlib import Path

import pytest

from .paths import BUILD

FAKE_HSA = BUILD / "lib/fake_hsa/libhsa-runtime64.so.1"
ROCM_6 = BUILD / "hip-6.3"
LIBRARIES = {
    "5": Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "libamdhip64.so.5"),
    "6.3": ROCM_6 / "lib/libamdhip64.so.6",
}
# Debian 12 has HIP 5.2, and Debian 13 has 5.7.
DEBIAN_HIP = ".".join(LIBRARIES["5"].resolve().name.split(".")[2:4])


def require(condition, reason):
    """Skips the test, or in CI fails it. Call it outside a `forked` test, which cannot skip."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require_hip(version):
    """The path of that HIP's library."""
    library = LIBRARIES[version]
    require(library.exists(), f"needs HIP {version} at {library}: run scripts/setup --tests")
    return library


def device_of(target):
    """The target ID and CU count of a GPU that serves `target`, such as "gfx942:xnack+:304"."""
    arch, *fields = target.split(":")
    features = {"sramecc": "+", "xnack": "-"} if arch.startswith("gfx9") else {}
    features |= {field[:-1]: field[-1] for field in fields if field.endswith(("+", "-"))}
    cu_count = next(filter(str.isdigit, fields), "64")
    return ":".join([arch, *(name + sign for name, sign in features.items())]), cu_count


class RealHip:
    """HIP `version` with GPUs such as "gfx942:304". Pass `env` to a process, or call `use`."""

    def __init__(self, folder, version, *gpus):
        self.library = require_hip(version)
        self.log = folder / "hsa.log"
        self.log.unlink(missing_ok=True)
        # Without the choice of a HIP, for the tests of how one is found.
        self.gpu_env = {
            "LD_PRELOAD": str(FAKE_HSA),
            "KBUNDLE_SYSFS": str(folder / ".sysfs"),
            "FAKE_HSA_GPUS": ";".join(",".join(device_of(gpu)) for gpu in gpus),
            "FAKE_HSA_LOG": str(self.log),
        }
        self.env = self.gpu_env | {"KBUNDLE_HIP_LIBRARY": str(self.library)}

    def use(self):
        """Gives this process the HIP, whose functions are in `.api`. Only in a forked process.

        Its parent must not have loaded the system's libstdc++, which is too old for HIP 6.3.
        """
        for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"):
            os.environ.pop(name, None)
        os.environ.update(self.env)
        ctypes.CDLL(str(FAKE_HSA))
        self.api = ctypes.CDLL(str(self.library))
        return self

    def calls(self, kind):
        """The fields of each "start", "load", "unload" or "dispatch" so far."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [
            dict(field.split("=", 1) for field in fields)
            for first, *fields in map(str.split, lines)
            if first == kind
        ]
