#!/usr/bin/env python3
"""Stores a set of code objects in several ways, and compares size, packing and reading.

Prints the tables of docs/benchmarks.md. Every store is read warm from the page cache, and every
first read is checked against the object's file.
"""

import argparse
import json
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from packing_plot import plot
from support.load_all import kernel_symbols
from support.real_hip import ROCM_6, RealHip

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("AITER_AOT_BUILD", ROOT / "build"))
CLI = BUILD / "bin" / "aiter-aot"
READER = BUILD / "bin" / "read_bench"
CORES = 2
SAMPLES = 101


@dataclass(frozen=True)
class Object:
    target: str
    name: str
    path: Path


@dataclass
class Store:
    label: str
    kind: str
    places: dict  # for each object, its file and its offset in what that expands to
    pack_seconds: float = 0
    pack_memory: int = 0
    reads: dict = field(default_factory=dict)
    kernel_seconds: float = 0

    @property
    def path(self):
        (path,) = {path for path, _ in self.places.values()}
        return path

    @property
    def size(self):
        return sum(path.stat().st_size for path in {path for path, _ in self.places.values()})


def run(*command, env=None):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def on_all_cores(commands):
    with ThreadPoolExecutor(CORES) as pool:
        return timed(lambda: list(pool.map(lambda command: run(*command), commands)))


def unpack(inputs, work):
    """Any input that `pack` takes, or one bundle, as loose files."""
    bundle = Path(inputs[0])
    if bundle.suffix != ".kbundle":
        bundle = work / "inputs.kbundle"
        run(CLI, "pack", *inputs, "--compression", "fast", "-o", bundle)
    run(CLI, "extract", bundle, "-o", work / "loose")
    return [
        Object(arch.name.replace("_", ":"), str(path.relative_to(arch)), path)
        for arch in sorted((work / "loose").iterdir())
        for path in sorted(arch.rglob("*"))
        if path.is_file()
    ]


def concatenate(objects, path):
    offsets = {}
    with path.open("wb") as out:
        for item in objects:
            offsets[item] = out.tell()
            out.write(item.path.read_bytes())
    return offsets


def grouped(objects, key):
    groups = defaultdict(list)
    for item in objects:
        groups[key(item)].append(item)
    return groups.values()


def loose_files(objects, _work):
    return Store("Loose files", "loose", {item: (item.path, 0) for item in objects})


def zstd_archive(objects, work):
    listing, archive = work / "listing", work / "archive"
    listing.write_text("".join(f"{item.target}\t{item.name}\t{item.path}\n" for item in objects))
    seconds = timed(lambda: run(READER, "archive", listing, archive))
    places = dict.fromkeys(objects, (archive, 0))
    return Store("zstd 3 per object, loaded whole", "archive", places, seconds)


def offload_bundles(objects, work, *flags):
    """One for each name, with all its arches, as the compiler makes them."""
    bundles = {work / f"{i}.hipfb": g for i, g in enumerate(grouped(objects, lambda o: o.name))}
    commands, places = [], {}
    for path, group in bundles.items():
        ids = [f"hipv4-amdgcn-amd-amdhsa--{item.target}" for item in group]
        ids.insert(0, "host-x86_64-unknown-linux-gnu-")
        command = ["clang-offload-bundler-22", "--type=o", "--compress", "--input=/dev/null"]
        command += [*flags, *(f"--input={item.path}" for item in group)]
        commands.append([*command, f"--targets={','.join(ids)}", f"--output={path}"])
        offset = 32 + sum(24 + len(entry) for entry in ids)
        for item in group:
            places[item] = path, offset
            offset += item.path.stat().st_size
    return Store("clang-offload-bundler --compress", "ccob", places, on_all_cores(commands))


def xz_per_folder(objects, work):
    commands, places = [], {}
    for number, group in enumerate(grouped(objects, lambda item: item.path.parent)):
        plain = work / f"folder{number}"
        for item, offset in concatenate(group, plain).items():
            places[item] = plain.with_suffix(".xz"), offset
        commands.append(["xz", plain])
    return Store("xz per folder", "xz", places, on_all_cores(commands))


def solid_zstd(objects, work):
    offsets = concatenate(objects, work / "solid")
    seconds = timed(lambda: run("zstd", "-19", "--long", f"-T{CORES}", "--rm", work / "solid"))
    places = {item: (work / "solid.zst", offset) for item, offset in offsets.items()}
    return Store("zstd -19 --long, one stream", "solid", places, seconds)


def solid_xz(objects, work):
    offsets = concatenate(objects, work / "solid")
    seconds = timed(lambda: run("xz", "-9", f"-T{CORES}", work / "solid"))
    places = {item: (work / "solid.xz", offset) for item, offset in offsets.items()}
    return Store("xz -9, one stream", "xz", places, seconds)


def bundle(objects, work, setting, version=2):
    path = work / f"{setting}-{version}.kbundle"
    command = [CLI, "pack", *sorted((work / "loose").iterdir()), "-o", path]
    command += ["--format-version", version]
    command += ["--compression", setting, "-j", str(CORES)]
    # GNU time, since a child's peak as wait4 reports it includes that of this process.
    peak = work / "peak"
    seconds = timed(lambda: run("time", "-f", "%M", "-o", peak, *command))
    places = dict.fromkeys(objects, (path, 0))
    label = f"aiter-aot, {setting if version == 2 else 'version 1'}"
    return Store(label, "bundle", places, seconds, int(peak.read_text()) * 1024)


def first_reads(stores, objects, hip_env=None):
    """Each store's medians. They take turns, so that a change in the load falls on all of them."""
    samples = [[] for _ in stores]
    for turn in range(SAMPLES):
        for store, choices, results in zip(stores, objects, samples, strict=True):
            item = random.Random(turn).choice(choices)
            (path, offset), data = store.places[item], item.path.read_bytes()
            where = store.kind, path, item.target, item.name, offset, len(data)
            words = ("kernel", *where, kernel_symbols(data)[0]) if hip_env else ("first", *where)
            results.append(json.loads(run(READER, *words, env=hip_env)))
            assert results[-1]["crc32"] == zlib.crc32(data), f"{store.label} misread {item}"
    return [{key: statistics.median(r[key] for r in each) for key in each[0]} for each in samples]


def time_first_reads(stores):
    # The first read of a new file updates its atime, which would slow the stores of many files.
    for path in {path for store in stores for path, _ in store.places.values()}:
        path.read_bytes()
    os.sync()
    medians = first_reads(stores, [list(store.places) for store in stores])
    for store, reads in zip(stores, medians, strict=True):
        store.reads = reads


def time_first_kernels(stores, objects, work):
    """Under the real HIP 6.3, whose newest arch is gfx942."""
    objects = [item for item in objects if item.target == "gfx942"]
    if not objects:
        return
    env = os.environ | RealHip(work, "6.3", "gfx942:304").env
    del env["FAKE_HSA_LOG"]
    env["LD_PRELOAD"] += f":{ROCM_6}/lib/libstdc++.so.6"  # it needs a newer one than Debian's
    for store, reads in zip(stores, first_reads(stores, [objects] * len(stores), env), strict=True):
        store.kernel_seconds = reads["first"]


def time_next_reads(stores, work):
    """For each store, the median over processes of their mean for 40 reads."""
    samples = [[] for _ in stores]
    for turn in range(SAMPLES):
        for store, results in zip(stores, samples, strict=True):
            results.append(
                float(run(READER, "next", store.kind, store.path, work / "listing", turn))
            )
    return [statistics.median(results) for results in samples]


def scrambled(data, copy):
    """The object with other bytes for its code, so that it resembles no other copy's objects."""
    (table,), (entry_size, count) = struct.unpack_from("<Q", data, 40), (64, data[60])
    substitutes = bytes(random.Random(copy).sample(range(256), 256))
    data = bytearray(data)
    for header in range(table, table + count * entry_size, entry_size):
        flags, _, offset, size = struct.unpack_from("<4Q", data, header + 8)
        if flags & 4:  # SHF_EXECINSTR
            data[offset : offset + size] = data[offset : offset + size].translate(substitutes)
    return data


def multiplied(objects, work, times):
    copies = []
    for copy in range(times):
        for item in objects:
            name = f"{copy}/{item.name}"
            path = work / "loose" / item.target.replace(":", "_") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(scrambled(item.path.read_bytes(), copy))
            copies.append(Object(item.target, name, path))
    return copies


def show_bytes(size):
    return f"{size / 1e6:,.2f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def show_time(seconds):
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} us"


def print_table(heading, *rows):
    print()
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(row) + " |", flush=True)


def print_stores(stores):
    heading = "Store", "Size", "Packing", "First object", "Private memory", "First kernel"
    rows = [
        (
            store.label,
            show_bytes(store.size),
            show_time(store.pack_seconds) if store.pack_seconds else "",
            show_time(store.reads["first"]),
            show_bytes(store.reads["memory"]),
            show_time(store.kernel_seconds) if store.kernel_seconds else "",
        )
        for store in stores
    ]
    print_table(heading, *rows)


def ratio(what, ours, baseline, show=show_time):
    return what, show(ours), show(baseline), f"{ours / baseline:.3g}"


def compare(objects, work, options):
    makers = [loose_files, zstd_archive, offload_bundles, xz_per_folder, solid_zstd, solid_xz]
    _, archive, clang, _, _, xz = stores = [make(objects, work) for make in makers]
    old = bundle(objects, work, "balanced", version=1)
    fast, ours, smallest = (bundle(objects, work, s) for s in ("fast", "balanced", "smallest"))
    stores += [old, fast, ours, smallest]
    time_first_reads(stores)
    time_first_kernels(stores, objects, work)
    print_stores(stores)
    if options.plot:
        if not ours.kernel_seconds:
            raise SystemExit("the plot needs gfx942 objects, since it loads their kernels")
        points = [(s.label, s.size, s.kernel_seconds, s.kind == "bundle") for s in stores]
        options.plot.write_text(plot(points))

    steady = json.loads(run(READER, "steady", ours.path, archive.path))
    next_ours, next_old, next_archive = time_next_reads([ours, old, archive], work)
    first = ours.reads["first"]
    print_table(
        ("Default setting, against", "aiter-aot", "Baseline", "Ratio"),
        ratio("Size: xz -9, one stream", ours.size, xz.size, show_bytes),
        ratio("First object: clang's compressed bundle", first, clang.reads["first"]),
        ratio("First object: the archive loaded whole", first, archive.reads["first"]),
        ratio("Each of the next 40 objects: zstd 3", next_ours, next_archive),
        ratio("Each of the next 40 objects: version 1", next_ours, next_old),
        ratio("One object, nothing cached: zstd 3", steady["one"], steady["one_zstd"]),
        ratio("Each arch's objects in turn: zstd 3", steady["all"], steady["all_zstd"]),
        ratio("Two threads reading: one thread", steady["two_threads"], steady["one_thread"]),
        ratio("Packing: xz -9", ours.pack_seconds, xz.pack_seconds),
    )


def compare_large(objects, work, options):
    stores = [offload_bundles(objects, work), bundle(objects, work, options.large)]
    time_first_reads(stores)
    print_stores(stores)
    print(f"\nPacking took {show_bytes(stores[1].pack_memory)} of memory at its peak.")


def compare_scaled(objects, work, options):
    copies = multiplied(objects, work / "scaled", options.scale)
    one, many = bundle(objects, work, "balanced"), bundle(copies, work / "scaled", "balanced")
    time_first_reads([one, many])
    print_table(
        ("Default setting", f"{len(copies):,} objects", f"{len(objects):,} objects", "Ratio"),
        ratio("Size", many.size, one.size, show_bytes),
        ratio("Open", many.reads["open"], one.reads["open"]),
        ratio("Open and read one object", many.reads["first"], one.reads["first"]),
        ratio("Packing time", many.pack_seconds, one.pack_seconds),
        ratio("Packing memory", many.pack_memory, one.pack_memory, show_bytes),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", help="what `pack` takes, or one .kbundle")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--plot", type=Path, help="also draw size against time, as SVG")
    mode.add_argument("--scale", type=int, help="compare with this many times the objects")
    mode.add_argument(
        "--large", metavar="SETTING", help="one setting against offload bundles alone"
    )
    options = parser.parse_args()

    run("cmake", "--build", BUILD, "--target", "aiter-aot", "read_bench")
    with tempfile.TemporaryDirectory() as folder:
        objects = unpack(options.inputs, Path(folder))
        sizes = [item.path.stat().st_size for item in objects]
        print(f"{len(sizes):,} objects of {show_bytes(sum(sizes))}", end="; ")
        print(f"the largest has {show_bytes(max(sizes))}.")
        measure = compare_scaled if options.scale else compare_large if options.large else compare
        measure(objects, Path(folder), options)


if __name__ == "__main__":
    main()
