"""Tells why a bundle lacks a Triton kernel. A key is a hash, so this compares what is in it."""

from __future__ import annotations

import json
import sys
from typing import Any

from ..activation import current

_MOST_COMPARED = 200


def _entries(filename: str = "") -> list[dict[str, Any]]:
    """The metadata of the kernels of that name, or of any."""
    names = [
        name
        for name in current().members
        if name.endswith(filename or ".json") and not name.endswith(".autotune.json")
    ]
    return [json.loads(current().read(name) or "") for name in names[:_MOST_COMPARED]]


def other_version(entries: list[dict[str, Any]] | None = None) -> str:
    """Empty unless that is the cause."""
    running = sys.modules["triton"].__version__
    versions = sorted({str(entry.get("triton_version")) for entry in entries or _entries()})
    if running in versions or not versions:
        return ""
    return f"it was made with another version, Triton {_listed(versions)}, and this is {running}"


def cause_of_miss(filename: str, source: Any, target: Any, options: Any) -> str:
    entries = _entries(f"/{filename}")
    if cause := other_version(entries):
        return cause
    if not entries:
        return "no kernel of that name was compiled for it"
    arches = sorted({entry["arch"] for entry in entries})
    entries = [entry for entry in entries if entry["target"]["arch"] == target.arch]
    if not entries:
        return f"it has that kernel for another arch, {_listed(arches)}, and this is {options.arch}"

    asked = json.loads(json.dumps(vars(options), default=str))
    del asked["extern_libs"]
    nearest = min((_differences(entry, asked) for entry in entries), key=len)
    if nearest:
        return f"it has that kernel with other options: {'; '.join(nearest)}"
    return (
        f"it has that kernel for other arguments than {_arguments(source)}, "
        "or from another source, build of Triton or set of TRITON_ variables"
    )


def _listed(names: list[str]) -> str:
    return " and ".join(ascii(name)[1:-1] for name in names)


def _differences(entry: dict[str, Any], asked: dict[str, Any]) -> list[str]:
    # A compile fills in the options that are None.
    return [
        f"{name}={entry.get(name)!a}, and not {value!a}"
        for name, value in asked.items()
        if value is not None and entry.get(name) != value
    ]


def _arguments(source: Any) -> str:
    """With what Triton specializes on: a 1, a multiple of 16, a storage below 2 GiB."""
    words = []
    for position, (name, kind) in enumerate(getattr(source, "signature", {}).items()):
        constants, hints = getattr(source, "constants", {}), getattr(source, "attrs", {})
        notes = [
            f"{hint.removeprefix('tt.')} {value}" for hint, value in hints.get((position,), [])
        ]
        value = constants.get((position,), kind)
        words.append(f"{name}={value}" + (f" [{', '.join(notes)}]" if notes else ""))
    return f"({', '.join(words)})"
