"""Sets up the fake HIP library of tests/fakes for a child process, and reads its log."""

from .paths import BUILD

VERSIONS = ("5.7", "6.3", "7.0", "7.1")

# A device is its name, its CUs as rocminfo counts them, and perhaps its PCI chip ID.
MI300X = "gfx942:sramecc+:xnack-,304,74a1"
MI308X = "gfx942:sramecc+:xnack-,80,74a2"
MI355X = "gfx950:sramecc+:xnack-,256,75a3"
MI350P = "gfx950:sramecc+:xnack-,128,75a8"
RX9070XT = "gfx1201,64,7550"


class FakeHip:
    """Pass `env` to the process. `fail` is a call and its status: "hipGetDevice=999"."""

    def __init__(self, folder, *devices, active=0, version="7.1", fail=""):
        name = "libfake_hip5.so" if version.startswith("5.") else "libfake_hip.so"
        self.library = BUILD / "lib" / name
        self.log = folder / "hip.log"
        self.log.unlink(missing_ok=True)
        self.env = {
            "KBUNDLE_HIP_LIBRARY": str(self.library),
            "KBUNDLE_SYSFS": str(folder / ".sysfs"),
            "FAKE_HIP_DEVICES": ";".join(devices),
            "FAKE_HIP_ACTIVE": str(active),
            "FAKE_HIP_VERSION": version,
            "FAKE_HIP_LOG": str(self.log),
            "FAKE_HIP_FAIL": fail,
        }

    def calls(self, kind):
        """The fields of each "start", "load", "unload", "launch" or "fail" so far."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [
            dict(field.split("=", 1) for field in fields)
            for first, *fields in map(str.split, lines)
            if first == kind
        ]
