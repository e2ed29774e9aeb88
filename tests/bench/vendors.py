#!/usr/bin/env python3
"""Compares the size of a compiler's code in a bundle with that under its vendor's compression.

The vendor gets its strongest setting, and one container for each translation unit.
"""

import argparse
import tempfile
from pathlib import Path

from packing import bundle, offload_bundles, on_all_cores, print_table, show_bytes, unpack


def fatbin_bytes(objects, work):
    fatbins = {work / f"{number}.fatbin": item for number, item in enumerate(objects)}
    command = "fatbinary", "-64", "--compress-all", "--compress-mode=size"
    on_all_cores(
        (*command, f"--create={path}", f"--image3=kind=elf,sm={item.target[3:]},file={item.path}")
        for path, item in fatbins.items()
    )
    return sum(path.stat().st_size for path in fatbins)


def measure(code, settings, work):
    objects = unpack([code], work)
    if objects[0].target.startswith("sm_"):
        vendor = fatbin_bytes(objects, work)
    else:
        vendor = offload_bundles(objects, work, "--compression-level=19").size
    sizes = [bundle(objects, work, setting).size for setting in settings]
    loose = sum(item.path.stat().st_size for item in objects)
    ours = (f"{show_bytes(size)}, {vendor / size:.2f}x" for size in sizes)
    return code.stem, f"{len(objects):,}", show_bytes(loose), show_bytes(vendor), *ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("code", type=Path, nargs="+", help="what `pack` takes, or a .kbundle")
    parser.add_argument("--settings", nargs="+", default=["balanced", "smallest"])
    options = parser.parse_args()
    rows = []
    for code in options.code:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(code, options.settings, Path(folder)))
    print_table(("Code", "Objects", "Loose", "The vendor's compression", *options.settings), *rows)


if __name__ == "__main__":
    main()
