"""Gives an unchanged AITER its tuned rows and its assembly objects from the preset's bundle."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ..activation import current, warn
from ..warmup.imports import when_imported
from . import aiter_objects
from .aiter_tables import AnyActivation, MoeRows, Table, TableCache

# To v0.1.7, AITER settles its tables as it is imported. These are their variables and ops.
_settled_at_import: dict[str, str] = {}


def _is_served(variable: str, op: str) -> bool:
    """Tables that the user names win, and so does a tuner that writes beside them."""
    is_tuning = op == "tuned_fmoe" and os.environ.get("AITER_ONLINE_TUNE") == "1"
    return op in current().bundle.ops and not os.environ.get(variable) and not is_tuning


def _source_of(module: ModuleType) -> str:
    return Path(module.__file__ or "").read_text()


def prepare(core: ModuleType) -> None:
    """A variable with one path keeps it from merging."""
    if "aiter" not in current().bundle.projects:
        return
    pattern = r'^\w+_FILE = get_config_file\(\s*"(\w+)",\s*\w+,\s*"(\w+)"'
    for variable, op in re.findall(pattern, _source_of(core), re.MULTILINE):
        if _is_served(variable, op):
            _settled_at_import[variable] = op
            os.environ[variable] = os.devnull


def serve(core: Any) -> None:
    if "aiter" not in current().bundle.projects:
        return
    aiter_objects.serve(core)
    if hasattr(getattr(core, "AITER_CONFIGS", None), "get_config_file"):
        core.AITER_CONFIGS.get_config_file = _file_getter(core, core.AITER_CONFIGS.get_config_file)
        when_imported("aiter.ops.gemm_op_a8w8", _serve_gemms)
        when_imported("aiter.fused_moe", partial(_serve_moe, core))
    elif _settled_at_import:
        _replace_settled_tables(core)
    elif current().bundle.ops:
        warn(
            "AITER keeps its own tables: this version has no hook that kbundle knows, "
            "or was imported before the bundle was activated"
        )


def _file_getter(core: Any, own: Callable[[str, str, str], str]) -> Callable[[str, str, str], Any]:
    @cache
    def get_config_file(variable: str, default: str, op: str) -> Any:
        if not _is_served(variable, op):
            return own(variable, default, op)
        return Table(core, op, partial(own, variable, default, op))

    return get_config_file


def _replace_settled_tables(core: Any) -> None:
    configs = Path(core.AITER_ROOT_DIR, "aiter/configs")
    for variable, op in _settled_at_import.items():
        del os.environ[variable]
        default = configs / f"{op}.csv"
        if op == "bf16_tuned_gemm" and not default.exists():
            default = configs / "tuned_gemm.csv"
        own = partial(core.get_config_file, variable, str(default), op)
        setattr(core, variable, str(default))
        setattr(core, f"{variable}_FILE", Table(core, op, own))


def _serve_gemms(gemms: Any) -> None:
    """These have the large tables. Without this, AITER reads all of the device's rows first."""
    for tables, have_gfx in (
        ("_CKGEMM_CONFIG_CACHE", "_CKGEMM_HAS_GFX"),
        ("_GEMM_QUANT_TYPE_CACHE", "_GEMM_QUANT_TYPE_HAS_GFX"),
    ):
        if hasattr(gemms, tables) and hasattr(gemms, have_gfx):
            key = ["M", "N", "K", *["q_dtype_w"] * ("QUANT" in tables)]
            setattr(
                gemms, tables, TableCache(key, getattr(gemms, have_gfx), getattr(gemms, tables))
            )


def _serve_moe(core: Any, moe: Any) -> None:
    """Of a shape's activations AITER takes the first in its file, and a bundle keeps no order."""
    source = _source_of(moe)
    if "_ACT_TYPE_DISABLED_KEY" not in source or not isinstance(
        table := core.AITER_CONFIGS.AITER_CONFIG_FMOE_FILE, Table
    ):
        return
    if "primary, fallback = c2s" in source and hasattr(moe, "cfg_2stages_by_file"):
        if table.is_served:
            rows = MoeRows(table)
            moe.cfg_2stages = rows, AnyActivation(rows)
    else:
        table.is_left_alone = True
        warn("AITER keeps its own tuned_fmoe: this version has no hook for it that kbundle knows")
