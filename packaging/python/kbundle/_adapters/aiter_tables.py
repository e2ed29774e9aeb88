"""A bundle's rows in the forms that AITER reads: a CSV file, or the dicts that it makes of one."""

from __future__ import annotations

import csv
import math
import os
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from .._native import Op, Row
from ..activation import current, warn
from .memory_file import memory_file

# AITER reads these with csv, and the others with pandas, after it has filled their gaps with 0.
_KEEP_BLANKS = ("tuned_grouped_fmoe", "chunk_gdn_h_opt_tuned")
_BOOLEANS = {"True": 1, "true": 1, "TRUE": 1, "False": 0, "false": 0, "FALSE": 0}


class Table(os.PathLike[str]):
    """Stands for the path of an op's table, which is written into memory when it is first used."""

    def __init__(self, core: Any, name: str, own_path: Callable[[], str]) -> None:
        self.core, self.name, self.own_path = core, name, own_path
        self.bundle = current().bundle
        self.is_left_alone = False

    @cached_property
    def target(self) -> str:
        """The device as AITER sees it, which takes no call to the GPU's runtime."""
        chip_info = sys.modules[self.core.get_gfx.__module__]
        try:
            arch = getattr(chip_info, "get_gfx_runtime", chip_info.get_gfx)()
        except RuntimeError:  # there is no GPU, as in a build
            arch = chip_info.get_gfx()
        return f"{arch}:{chip_info.get_cu_num()}"

    @cached_property
    def is_served(self) -> bool:
        try:
            target = self.target
        except RuntimeError:  # AITER can be imported with no GPU
            return False
        if target not in self.bundle.targets:
            built_for = ascii(", ".join(self.bundle.targets))
            warn(f"AITER keeps its own tables: the bundle is for {built_for}, and not {target}")
        return target in self.bundle.targets and not self.is_left_alone

    def cells(self, row: Row) -> dict[str, Any]:
        cells: dict[str, Any] = row.cells
        if self.name in _KEEP_BLANKS:
            return cells
        return {
            column: 0 if cell == "" and not column.startswith("kernelName") else cell
            for column, cell in cells.items()
        }

    @cached_property
    def descriptor(self) -> int:
        # AITER's JIT builds a module from this file too, for every arch in GPU_ARCHS.
        others = set(os.environ.get("GPU_ARCHS", "").split(";")) - {self.target.partition(":")[0]}
        targets = [target for target in self.bundle.targets if target.partition(":")[0] in others]
        rows = [
            dict(zip(("gfx", "cu_num"), target.split(":"), strict=True)) | self.cells(row)
            for target in (self.target, *targets)
            for row in self.bundle.op(self.name, target=target).rows()
        ]
        # With no rows, it still needs the columns that AITER's readers ask for.
        header = ["gfx", "cu_num", *self.bundle.op(self.name, target=self.target).key]
        header += [column for row in rows for column in row] or ["kernelId", "splitK", "kernelName"]
        descriptor = memory_file(f"{self.name}.csv")
        with open(descriptor, "w", newline="", closefd=False) as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(header)))
            writer.writeheader()
            writer.writerows(rows)
        return descriptor

    def __fspath__(self) -> str:
        # By this path, AITER's generators can open it too.
        return f"/proc/{os.getpid()}/fd/{self.descriptor}" if self.is_served else self.own_path()

    def __str__(self) -> str:
        return self.__fspath__()


class Rows:
    """AITER's dict of a table, whose keys start with an arch and a CU count."""

    def __init__(self, table: Table) -> None:
        self.table = table

    @cached_property
    def op(self) -> Op:
        return self.table.bundle.op(self.table.name, target=self.table.target)

    def find(self, key: tuple[Any, ...]) -> Row | None:
        row = self.op.lookup(*key)
        return row if row is not None and row.match == "exact" else None  # AITER does the rounding

    def get(self, key: tuple[Any, ...], default: Any = None) -> Any:
        if (row := self.find(key[2:])) is None:
            return default
        cells = self.table.cells(row).items()
        return {column: _as_pandas(cell) for column, cell in cells if column not in self.op.key}


class MoeRows(Rows):
    """A lookup rounds the tokens first, so it never finds a row for 3, which AITER may ask for."""

    @cached_property
    def by_key(self) -> dict[tuple[str, ...], Row]:
        return {_as_texts(row[column] for column in self.op.key): row for row in self.op.rows()}

    def find(self, key: tuple[Any, ...]) -> Row | None:
        row = super().find(key)
        return self.by_key.get(_as_texts(key)) if row is None else row


def _as_texts(key: Iterable[object]) -> tuple[str, ...]:
    return tuple(str(_BOOLEANS.get(text, text)) for text in map(str, key))


def _as_pandas(cell: int | str) -> Any:
    if isinstance(cell, int):
        return cell
    if cell in _BOOLEANS:
        return bool(_BOOLEANS[cell])
    try:
        return float(cell or math.nan)
    except ValueError:
        return cell


class TableCache(dict[Any, Any]):
    """AITER's tables by their files. The bundle's count as read, and are searched in place."""

    def __init__(self, key: list[str], have_gfx: dict[Any, bool], known: dict[Any, Any]) -> None:
        super().__init__(known)
        self.key, self.have_gfx = key, have_gfx

    def __contains__(self, file: object) -> bool:
        if not super().__contains__(file) and isinstance(file, Table) and file.is_served:
            rows = Rows(file)
            if rows.op.key == self.key:
                self[file], self.have_gfx[file] = rows, True
        return super().__contains__(file)


class AnyActivation:
    """What AITER falls back on: a row of the shape, whatever its activation."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @cached_property
    def activations(self) -> list[str]:
        return sorted({row["act_type"] for row in self.rows.op.rows()})

    def get(self, key: tuple[Any, ...], default: Any = None) -> Any:
        at = 2 + self.rows.op.key.index("act_type")
        found = (self.rows.get((*key[:at], name, *key[at + 1 :])) for name in self.activations)
        return next(filter(None, found), default)
