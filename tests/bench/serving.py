#!/usr/bin/env python3
"""Measures the wheels, the loader and the Python package on the AITER preset.

Prints the tables of docs/benchmarks.md. It needs the fake_hip, kbundle and kbundle_python targets.
HIP is the tests' fake, so no time here includes a real runtime's.
"""

import argparse
import csv
import functools
import os
import random
import statistics
import sys
import tempfile
import time
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support.fake_hip import MI300X, FakeHip
from support.paths import BUILD, CLI, LOADER
from support.programs import Venv, run

TARGETS = "gfx942:304,gfx950:256"
LOOKUP_OP = "a8w8_blockscale_tuned_gemm"
START_OP = "tuned_fmoe"  # its gfx942 rows name prebuilt objects

# Each prints the seconds from before its first import to a loaded kernel.
FROM_BUNDLE = """
import sys, time
start = time.perf_counter()
import kbundle
kbundle.open(sys.argv[1]).op(sys.argv[2]).lookup(*sys.argv[3:]).kernel.load()
print(time.perf_counter() - start)
"""

FROM_FILES = """
import sys, time
start = time.perf_counter()
import csv, ctypes, os
table, image, columns, *key = sys.argv[1:]
columns = columns.split(",")
rows = {tuple(row[name] for name in columns): row for row in csv.DictReader(open(table))}
symbol = rows[tuple(key)]["kernelName1"].encode()
hip = ctypes.CDLL(os.environ["KBUNDLE_HIP_LIBRARY"])
code, module, function = open(image, "rb").read(), ctypes.c_void_p(), ctypes.c_void_p()
assert hip.hipModuleLoadData(ctypes.byref(module), code) == 0
assert hip.hipModuleGetFunction(ctypes.byref(function), module, symbol) == 0
print(time.perf_counter() - start)
"""


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def tables_of(aiter, op):
    configs = aiter / "aiter/configs"
    paths = [configs / f"{op}.csv", *sorted(configs.glob(f"model_configs/*{op}*.csv"))]
    return [path for path in paths if path.is_file() and "untuned" not in path.name]


def rows_of(aiter, op):
    for path in tables_of(aiter, op):
        with path.open() as file:
            yield from csv.DictReader(file)


def stripped_size(library, folder):
    run("strip", library, "-o", folder / "stripped")
    return (folder / "stripped").stat().st_size


def measure_sizes(aiter, bundle, ops, folder):
    loose = folder / "loose.zip"
    with zipfile.ZipFile(loose, "w", zipfile.ZIP_DEFLATED) as archive:
        objects = [
            path for gfx in ("gfx942", "gfx950") for path in aiter.glob(f"hsa/{gfx}/**/*.co")
        ]
        for path in sorted({*objects, *(table for op in ops for table in tables_of(aiter, op))}):
            archive.write(path, path.relative_to(aiter))
    command = (CLI, "wheel", bundle, "--name", "aiter-kernels", "--version", "1", "-o")
    run(*command, folder / "whole")
    run(*command, folder / "split", "--split")

    rows = []
    for label, path in [
        ("The same objects and tables as loose files, deflated", loose),
        *(("One wheel", path) for path in (folder / "whole").iterdir()),
        *(
            (f"Split: `{path.name.split('-')[0]}`", path)
            for path in sorted((folder / "split").iterdir())
        ),
    ]:
        size = path.stat().st_size
        installed = sum(member.file_size for member in zipfile.ZipFile(path).infolist())
        rows.append((label, f"{size:,}", f"{size / loose.stat().st_size:.1%}", f"{installed:,}"))
    print_table(("Wheel", "Bytes", "Of the loose files", "Bytes installed"), rows)

    (extension,) = (BUILD / "python/kbundle").glob("_native*.so")
    libraries = {"`libkbundle.so`": LOADER, "The Python extension": extension}
    rows = [(label, f"{stripped_size(path, folder):,}") for label, path in libraries.items()]
    print_table(("Stripped, with its zstd and C++ runtime", "Bytes"), rows)


def measure_start(aiter, bundle, op, folder):
    rows = [row for row in rows_of(aiter, START_OP) if row["cu_num"] == "304"]
    key = next(
        key
        for key in ([row[name] for name in op.key] for row in rows)
        if (found := op.lookup(*key)) and found.kernel.object
    )
    merged = folder / "merged.csv"
    with merged.open("w") as file:
        writer = csv.DictWriter(file, rows[0], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows_of(aiter, START_OP))
    image = aiter / "hsa/gfx942" / op.lookup(*key).kernel.object
    columns = ",".join(["cu_num", *op.key])

    venv = Venv(folder / "venv").add_built_kbundle()
    venv.install("--no-deps", *(folder / "split").iterdir())
    from_files = (FROM_FILES, merged, image, columns, "304", *key)
    ways = {
        "That op's CSV into a dict, and a loose object": from_files,
        "`kbundle`, by path": (FROM_BUNDLE, bundle, START_OP, *key),
        "`kbundle`, by installed name": (FROM_BUNDLE, "aiter-kernels", START_OP, *key),
    }
    samples = [[float(venv.run(*way)) for way in ways.values()] for _ in range(21)]
    medians = [statistics.median(column) for column in zip(*samples)]
    rows = [
        (way, f"{each * 1e3:.1f} ms", f"{each / medians[0]:.2f}")
        for way, each in zip(ways, medians)
    ]
    print_table(("From import to a loaded kernel", "Median", "Ratio"), rows)


def python_lookup(rows):
    """The steps of AITER's lookup when it has no cached answer, padding in plain Python."""
    table = {(r["gfx"], int(r["cu_num"]), int(r["M"]), int(r["N"]), int(r["K"])): r for r in rows}
    device_arch, device_cus = functools.cache(lambda: "gfx942"), functools.cache(lambda: 304)

    def padded(m, n, coarse):
        if coarse:
            return 8192 if m > 8192 and n > 4096 else 1 << (m - 1).bit_length()
        step = 16 if m <= 256 else 32 if m <= 1024 else 64 if m <= 4096 else 128
        return (m + step - 1) // step * step

    def lookup(m, n, k):
        arch, cus = device_arch(), device_cus()
        for coarse in (None, False, True):
            row = table.get((arch, cus, m if coarse is None else padded(m, n, coarse), n, k))
            if row is not None:
                return row
        return None

    return lookup


def nanoseconds(lookup, shapes):
    start = time.process_time_ns()
    for m, n, k in shapes:
        lookup(m, n, k)
    return (time.process_time_ns() - start) / len(shapes)


def measure_lookups(aiter, op):
    rows = list(rows_of(aiter, LOOKUP_OP))
    baseline = python_lookup(rows)
    tuned = [tuple(int(row[name]) for name in "MNK") for row in rows if row["cu_num"] == "304"]
    seeded = random.Random(1)
    layers = sorted({shape[1:] for shape in tuned})
    any_m = [(seeded.randint(1, 16384), *seeded.choice(layers)) for _ in range(50_000)]
    workloads = {
        "Tuned shapes": seeded.choices(tuned, k=50_000),
        "Any M up to 16,384, at a tuned N and K": any_m,
        "Misses": [(m, n + 1, k) for m, n, k in any_m],
    }
    results = []
    for label, shapes in workloads.items():
        for shape in shapes:
            expected, row = baseline(*shape), op.lookup(*shape)
            assert (expected and expected["kernelName"]) == (row and row.kernel.name), shape
        times = [(nanoseconds(baseline, shapes), nanoseconds(op.lookup, shapes)) for _ in range(15)]
        theirs, ours = map(statistics.median, zip(*times))
        results.append((label, f"{theirs:.0f} ns", f"{ours:.0f} ns", f"{ours / theirs:.2f}"))
    print_table(("Lookup from Python", "Dict and padding", "`Op.lookup`", "Ratio"), results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aiter", type=Path, help="a checkout of ROCm/aiter")
    aiter = parser.parse_args().aiter
    sys.path.insert(0, str(BUILD / "python"))
    import kbundle

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "aiter.kbundle"
        run(CLI, "build", "--preset", "aiter", "--root", aiter, "--targets", TARGETS, "-o", path)
        os.environ.update(FakeHip(folder, MI300X).env | {"FAKE_HIP_LOG": ""})
        bundle = kbundle.open(path)
        measure_sizes(aiter, path, bundle.ops, folder)
        measure_start(aiter, path, bundle.op(START_OP), folder)
        measure_lookups(aiter, bundle.op(LOOKUP_OP))


if __name__ == "__main__":
    main()
