"""An exception for each status of the C API, and one for a JIT's miss."""


class Error(Exception):
    """Any failure of the loader."""


class NotFoundError(Error, LookupError):
    """There is no such bundle, op, object or kernel."""


class UnsupportedDeviceError(Error):
    """The bundle holds nothing for the GPU's arch."""


class InvalidArgumentError(Error, ValueError):
    """The call was wrong."""


class FileError(Error, OSError):
    """The file could not be opened or mapped."""


class DamagedError(Error):
    """The file is not a bundle, or is damaged."""


class VersionError(Error):
    """The bundle needs a newer loader, or its wheels are not of the version that was asked for."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the GPU is out of memory."""


class NoRuntimeError(Error):
    """No GPU runtime library was found."""


class NoDeviceError(Error):
    """The runtime sees no GPU."""


class GpuRuntimeError(Error):
    """The runtime refused a call."""


class ExternalKernelError(Error):
    """The bundle names the kernel, but has no code for it."""


class JitMissError(Error):
    """Under `activate(..., strict=True)`, a JIT would have to compile what the bundle lacks."""


_BY_STATUS = {
    1: NotFoundError,
    2: UnsupportedDeviceError,
    4: InvalidArgumentError,
    5: FileError,
    6: DamagedError,
    7: VersionError,
    8: OutOfMemoryError,
    9: NoRuntimeError,
    10: NoDeviceError,
    11: GpuRuntimeError,
    12: ExternalKernelError,
}


def error_for(status: int, message: str) -> Error:
    return _BY_STATUS.get(status, Error)(message)
