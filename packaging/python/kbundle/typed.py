"""What the modules that `aiter-aot stubs` writes are made of."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Protocol, Union

from ._native import Bundle, Kernel, Row
from .errors import InvalidArgumentError, NotFoundError


class HasPointer(Protocol):
    def data_ptr(self) -> int: ...


class HasStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class Buffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


Extent = Union[int, Sequence[int]]
Stream = Union[int, HasStream, None]
Pointer = Union[int, HasPointer, None]
Argument = Union[float, HasPointer, Buffer, None]


@functools.cache
def _dtype_name(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


class Launcher:
    """A kernel, and the row that led to it, if one did."""

    __slots__ = ("kernel", "row")

    def __init__(self, kernel: Kernel, row: Row | None = None) -> None:
        self.kernel = kernel
        self.row = row

    def _check_dtype(self, position: int, value: object, *names: str) -> None:
        dtype = getattr(value, "dtype", None)
        # A NumPy scalar has a dtype too, and may hold an address.
        if dtype is None or _dtype_name(dtype) in names or not hasattr(value, "data_ptr"):
            return
        raise InvalidArgumentError(
            f"cannot launch {self.kernel.name!r}: argument {position} holds {_dtype_name(dtype)}, "
            f"and its parameter points to {names[0]}; pass its data_ptr() if that is meant"
        )


class CheckedOp:
    """An op that must have the key columns which the module was made for."""

    __slots__ = ("_op",)

    def __init__(
        self, bundle: Bundle, name: str, key: list[str], borrow: bool, record_misses: bool
    ) -> None:
        self._op = bundle.op(name, borrow=borrow, record_misses=record_misses)
        if self._op.key != key:
            raise InvalidArgumentError(
                f"the key of {name!r} is not that of its stub: run `aiter-aot stubs` again"
            )

    def find(self, position: int, key: list[object]) -> tuple[Kernel, Row]:
        """A miss is raised, with its explanation."""
        row = self._op.lookup(*key)
        if row is None:
            raise NotFoundError(self._op.explain(*key))
        if position == 0:
            return row.kernel, row
        kernels = row.kernels
        if position >= len(kernels):
            raise NotFoundError("the row has no such kernel")
        return kernels[position], row
