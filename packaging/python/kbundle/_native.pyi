from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, final

class _HasPointer(Protocol):
    def data_ptr(self) -> int: ...

class _HasStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...

class _Buffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...

_MakeError = Callable[[int, str], Exception]

version: str

def active_target(make_error: _MakeError, /) -> str: ...

@final
class Global:
    """A __device__ or __constant__ variable on one device. It lives until its bundle is closed."""

    @property
    def address(self) -> int: ...
    @property
    def size(self) -> int:
        """In bytes."""
    def data_ptr(self) -> int:
        """The address, so that a global can be a kernel's argument."""

@final
class Kernel:
    @property
    def name(self) -> str: ...
    @property
    def object(self) -> str | None:
        """The name of its code object, or None if the kernel is external."""
    @property
    def objects(self) -> list[str]:
        """The names of all its code objects: a unit has one for each file."""
    @property
    def settings(self) -> dict[str, int | str]:
        """What the build stored for whoever launches it, such as its tile sizes."""
    def __getitem__(self, setting: str, /) -> Any:
        """One setting, as an int or a str."""
    def __contains__(self, setting: str, /) -> bool: ...
    def load(self) -> int:
        """Loads it on the active device, once, and returns the runtime's function handle."""
    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *arguments: float | _HasPointer | _Buffer | None,
        stream: int | _HasStream | None = None,
        lds_bytes: int | None = None,
        cooperative: bool = False,
        cluster: int | Sequence[int] | None = None,
    ) -> None:
        """Launches on the active device. The grid counts blocks, and the block threads.

        The kernel's setting dynamic_lds_bytes is the default for lds_bytes, and its least value.
        A cooperative kernel may synchronise its whole grid. A cluster counts blocks.
        """
    def launch_packed(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        buffer: _Buffer,
        *,
        stream: int | _HasStream | None = None,
        lds_bytes: int | None = None,
        cooperative: bool = False,
        cluster: int | Sequence[int] | None = None,
    ) -> None:
        """The same, for arguments laid out as one structure. A short one is padded with zeros."""
    def get_global(self, name: str) -> Global:
        """A global of its object on the active device, by its name in the source or its symbol."""
    def set_global(
        self, name: str, data: _Buffer, *, offset: int = 0, stream: int | _HasStream | None = None
    ) -> None:
        """Copies into that global after the stream's earlier work, and waits for the copy."""
    def read_global(
        self,
        name: str,
        *,
        offset: int = 0,
        size: int | None = None,
        stream: int | _HasStream | None = None,
    ) -> bytes:
        """Its bytes after the stream's earlier work; with no size, up to its end."""

@final
class Row:
    @property
    def match(self) -> Literal["exact", "rounded", "borrowed", "default"]: ...
    @property
    def cu_count(self) -> int:
        """The count that the row was tuned for, or 0 if it is for every count."""
    @property
    def cells(self) -> dict[str, int | str]:
        """The key and configuration columns. A default match has none."""
    def __getitem__(self, column: str, /) -> Any:
        """One cell, as an int or a str."""
    def __contains__(self, column: str, /) -> bool: ...
    @property
    def kernel(self) -> Kernel:
        """The first of `kernels`."""
    @property
    def kernels(self) -> list[Kernel]:
        """In the order in which they run."""

@final
class Op:
    @property
    def key(self) -> list[str]:
        """The names of the key columns."""
    def lookup(self, *key: object) -> Row | None:
        """The row for one value of each key column, in their order, or None."""
    def explain(self, *key: object) -> str:
        """Why that lookup goes as it does."""
    def rows(self) -> list[Row]:
        """All that serve the target. Where several fit one lookup, the winner comes first."""
    def preload(self) -> None:
        """Loads on the active device every kernel that a lookup can return."""
    def set_global(
        self, name: str, data: _Buffer, *, offset: int = 0, stream: int | _HasStream | None = None
    ) -> None:
        """Preloads, and sets the global in each of those kernels' objects that has it."""
    def misses(self) -> str:
        """The keys that `record_misses` kept, as a CSV for a tuner."""
    def miss_counts(self) -> str:
        """The same, with each key's target and how often it missed, the most frequent first."""

@final
class Bundle:
    """Comes from `kbundle.open`. As a context manager, it closes at the end of the block."""

    def __init__(self, source: list[bytes] | bytes, make_error: _MakeError, /) -> None: ...
    @property
    def targets(self) -> list[str]: ...
    @property
    def ops(self) -> list[str]: ...
    @property
    def objects(self) -> list[str]: ...
    @property
    def members(self) -> list[str]:
        """Its files that are no GPU code, such as a JIT kernel's launch metadata."""
    @property
    def projects(self) -> list[str]:
        """The names in the manifests that it was built from."""
    @property
    def counters(self) -> dict[str, int]:
        """misses, modules_loaded, frames_decoded and cache_bytes."""
    def op(
        self,
        name: str,
        *,
        target: str | None = None,
        borrow: bool = False,
        record_misses: bool = False,
    ) -> Op:
        """With no target, each lookup is for the device that is active then."""
    def kernel(self, object: str, symbol: str | None = None) -> Kernel:
        """A kernel that no table names. With no symbol, the object's only one."""
    def read_object(self, name: str, *, target: str | None = None) -> bytes: ...
    def read_member(self, name: str, *, target: str | None = None) -> bytes:
        """With no target, for any. It does not touch the GPU."""
    def symbols(self, object: str, *, target: str | None = None) -> list[str]:
        """Those of the object's kernels, sorted."""
    def verify(self) -> None:
        """Checks every byte, and decodes every object."""
    def set_cache_budget(self, size: int, /) -> None:
        """The most bytes of decoded bases to keep for each file."""
    def set_log(self, callback: Callable[[str], object] | None, /) -> None:
        """The callback gets a line when an op first meets a device and when a module is loaded."""
    def close(self) -> None:
        """Unloads its modules, so its launches must have finished and its graphs be gone."""
    def __enter__(self) -> Bundle: ...
    def __exit__(self, *exception: object) -> None: ...
