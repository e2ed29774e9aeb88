#!/usr/bin/env python3
"""Plans and looks up AITER's tables, beside pandas and a hash map.

Prints the table of docs/benchmarks.md. Every file is warm in the page cache. It needs pandas, and
the HIP and the Python packages that `scripts/setup --tests` installs.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support import aiter_rules
from support.fake_hip import FakeHip
from support.paths import BUILD, CLI
from support.real_hip import ROCM_6, RealHip, device_of

PROGRAM = BUILD / "bin" / "lookup_bench"
GEMM = "a8w8_blockscale_tuned_gemm"
QUERIES = 100_000


def run(*command, env=None):
    result = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(root, *flags):
    run(CLI, "build", "--preset", "aiter", "--root", root, "--targets", "gfx942,gfx950", *flags)


def median_times(*works, runs=11):
    """Milliseconds for each. They take turns, so that a busy moment slows them all."""
    times = [[] for _ in works]
    for _ in range(runs):
        for work, samples in zip(works, times):
            start = time.perf_counter()
            work()
            samples.append((time.perf_counter() - start) * 1e3)
    return map(statistics.median, times)


def report(what, ours, baseline, ratio):
    print(f"| {what} | {ours} | {baseline} | {ratio} |", flush=True)


def kernels_of(row):
    names = (row.get(column, "") for column in ("kernelName", "kernelName1", "kernelName2"))
    return "".join(f"{name}," for name in names if name not in ("", "Null", "nan")) or "-"


def hip_for(folder, target):
    """Its name, and the variables that choose it. The real one is too old for gfx950."""
    if target.startswith("gfx950"):
        return "a fake HIP", os.environ | FakeHip(folder, ",".join(device_of(target))).env
    env = os.environ | RealHip(folder, "6.3", target).env
    env["LD_PRELOAD"] += f":{ROCM_6}/lib/libstdc++.so.6"  # it needs a newer one than Debian's
    return "HIP 6.3", env


def compare_lookups(root, bundle, folder, op, target):
    columns = aiter_rules.KEYS[op]
    rows = aiter_rules.Family(op, aiter_rules.read_family(root, op), *target.split(":")).rows
    generator = random.Random(1)
    exact = generator.choices(rows, k=QUERIES)
    any_size = [row | {columns[0]: str(int(2 ** generator.uniform(0, 15)))} for row in exact]

    def write(name, keys):
        lines = (" ".join([*(key[c] for c in columns), kernels_of(key)]) + "\n" for key in keys)
        (folder / name).write_text("".join(lines))
        return folder / name

    hip, env = hip_for(folder, target)
    for label, queries in {"tuned shapes": exact, f"random {columns[0]}": any_size}.items():
        files = write("rows", rows), write("keys", queries)
        *times, hits = map(float, run(PROGRAM, "warm", bundle, op, target, *files, env=env).split())
        what = f"Lookup in `{op}`, {len(rows):,} rows, {label} ({hits / QUERIES:.0%} hit)"
        for case, rival, ours, theirs in [
            (what, "`unordered_map`", *times[:2]),
            (f"The same, for the active device of {hip}", "with `hipGetDevice`", *times[2:]),
        ]:
            report(case, f"{ours:.0f} ns", f"{theirs:.0f} ns, {rival}", f"{ours / theirs:.2f}x")


def compare_first_lookup(root, bundle):
    path = root / f"aiter/configs/{GEMM}.csv"
    table = pandas.read_csv(path)
    index = ["gfx", "cu_num", "M", "N", "K"]
    gfx, cu_num, *shape = table[index].iloc[0]
    command = (PROGRAM, "first", bundle, GEMM, f"{gfx}:{cu_num}", *shape)
    ours = statistics.median(float(run(*command)) for _ in range(101))
    (theirs,) = median_times(
        lambda: pandas.read_csv(path).drop_duplicates().set_index(index).to_dict("index")
    )
    baseline = f"{theirs:.0f} ms, pandas on {len(table):,} rows"
    what = "Open and first lookup, in a new process"
    report(what, f"{ours:.0f} us", baseline, f"{theirs * 1e3 / ours:.0f}x quicker")


def copy_tables(root, tables, folder, copies):
    """Each copy of a row has another value in one key column, so that none is a duplicate."""
    for path in tables:
        header, *lines = path.read_text().splitlines()
        names = header.split(",")
        column = names.index(next(name for name in ("H", "K", "k", "model_dim") if name in names))
        text = [header]
        for copy in range(copies):
            for cells in (line.split(",") for line in lines):
                cells[column] = str(int(cells[column]) + copy * 1_000_000)
                text.append(",".join(cells))
        destination = folder / path.relative_to(root)
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_text("\n".join(text) + "\n")
    return folder


def compare_planning(root, folder):
    tables = [p for p in (root / "aiter/configs").rglob("*tuned*.csv") if "untuned" not in p.name]
    once, tenfold = (copy_tables(root, tables, folder / str(n), n) for n in (1, 10))
    reading, whole, alone, larger = median_times(
        lambda: [pandas.read_csv(path) for path in tables],
        *(lambda tree=tree: build(tree, "--dry-run") for tree in (root, once, tenfold)),
    )
    baseline = f"{reading:.0f} ms, `read_csv` on {len(tables)} files"
    for what, ours in {
        "Plan the tables and find the objects": whole,
        "Plan the tables alone": alone,
    }.items():
        report(what, f"{ours:.0f} ms", baseline, f"{ours / reading:.2f}x the time")
    report(
        "Plan ten times the rows", f"{larger:.0f} ms", "the line above", f"{larger / alone:.1f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="a checkout of ROCm/aiter")
    root = parser.parse_args().root
    run("cmake", "--build", BUILD, "--target", "aiter-aot", "lookup_bench", "fake_hip", "fake_hsa")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bundle = folder / "aiter.kbundle"
        build(root, "--no-jit", "-o", bundle)
        print("| What | aiter-aot | Baseline | Ratio |\n|---|---|---|---|")
        report("Bundle for gfx942:304 and gfx950:256", f"{bundle.stat().st_size:,} bytes", "", "")
        for op, target in [
            (GEMM, "gfx942:304"),
            ("a4w4_blockscale_tuned_gemm", "gfx950:256"),
            ("tuned_fmoe", "gfx950:256"),
        ]:
            compare_lookups(root, bundle, folder, op, target)
        compare_first_lookup(root, bundle)
        compare_planning(root, folder)


if __name__ == "__main__":
    main()
