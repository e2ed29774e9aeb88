"""Measures `aiter-aot slim` beside the fat file, and beside pruning with the vendor's compression.

Usage: build/venv/bin/python tests/bench/slim.py hip LIBRARY TARGET
       python3 tests/bench/slim.py torch LIBTORCH_CUDA ARCH    with that PyTorch's Python, on a GPU
Prints the tables in docs/benchmarks.md.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support import fat
from support.paths import CLI
from support.slim_torch import shadow_torch, torch_work

RUNS = int(os.environ.get("RUNS", 9))
MODES = os.environ.get("MODES", "prune auto lazy").split()


def slim(library, target, mode, output):
    """The report, the seconds and the peak memory in bytes."""
    command = [CLI, "slim", library, "--targets", target, "--mode", mode, "-o", output, "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return report, time.perf_counter() - start, usage.ru_maxrss * 1024


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def megabytes(size):
    return f"{size / 1e6:,.1f} MB"


def compressed_bundles_size(library, target):
    """Of the target's objects, as `clang --offload-compress` stores them at its highest level."""
    quiet = {"check": True, "stdout": subprocess.DEVNULL}
    subprocess.run(
        [CLI, "pack", library, "--targets", target, "--compression=fast", "-o", "all"], **quiet
    )
    subprocess.run([CLI, "extract", "all", "-o", "objects"], **quiet)
    size = 0
    for path in Path("objects").glob("*/*"):
        targets = f"--targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--{target}"
        flags = ("--type=o", "--compress", "--compression-level=19", "--output=unit", targets)
        subprocess.run(
            ["clang-offload-bundler-22", *flags, "--input=/dev/null", f"--input={path}"], **quiet
        )
        size += os.path.getsize("unit")
    return size


def load_cost(library):
    """The median seconds and private bytes that dlopen takes, once HIP is loaded."""
    script = (
        "import ctypes, sys, time\n"
        "anon = lambda: int(open('/proc/self/status').read().split('RssAnon:')[1].split()[0])\n"
        "ctypes.CDLL('libamdhip64.so.5')\n"
        "before, start = anon(), time.perf_counter()\n"
        "ctypes.CDLL(sys.argv[1])\n"
        "print(time.perf_counter() - start, 1024 * (anon() - before))"
    )
    runs = [
        subprocess.check_output([sys.executable, "-c", script, library]).split()
        for _ in range(RUNS)
    ]
    seconds, size = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    return f"{seconds * 1e3:.0f} ms, {megabytes(size)}"


def measure_hip(library, target):
    row("Form", "Size", "dlopen: time, private memory", "`slim`: time, peak memory")
    row(*["---"] * 4)
    row("Fat", megabytes(library.stat().st_size), load_cost(library), "")
    for mode in MODES:
        report, seconds, memory = slim(library, target, mode, mode)
        cost = load_cost(Path(mode, library.name).resolve())
        row(
            f"`{mode}`",
            megabytes(report["bytes_after"]),
            cost,
            f"{seconds:.0f} s, {megabytes(memory)}",
        )
        if mode == "prune":
            (file,) = report["inputs"][0]["files"]
            host = file["bytes_after"] - sum(arch["bytes_in_file"] for arch in file["arches"])
            row(
                "Pruned, with clang's compression",
                megabytes(host + compressed_bundles_size(library, target)),
                "",
                "",
            )


def measure_torch(library, arch):
    sites = {"Fat": library.parents[2]}
    sizes = {"Fat": library.stat().st_size}
    for mode in MODES:
        name, site = f"`{mode}`", Path(mode).resolve()
        report, seconds, memory = slim(library, arch, mode, site / "torch/lib")
        print(f"{mode}: {seconds:.0f} s, {megabytes(memory)} at the peak")
        shadow_torch(library, site)
        sites[name], sizes[name] = site, report["bytes_after"]
    # In turns, so that a drift of the machine reaches all alike. The first turn warms the caches.
    turns = [
        {name: torch_work("costs", site) for name, site in sites.items()} for _ in range(RUNS + 1)
    ]

    def median(name, figure):
        return statistics.median(turn[name][figure] for turn in turns[1:])

    def change(name, figure):
        return f"{median(name, figure) / median('Fat', figure) - 1:+.1%}"

    row("Form", "Size", "First step", "Private memory after it", "A later launch")
    row(*["---"] * 5)
    for name in sites:
        memory = median(name, "private_bytes")
        row(
            name,
            megabytes(sizes[name]),
            f"{median(name, 'first_step') * 1e3:.0f} ms, {change(name, 'first_step')}",
            f"{megabytes(memory)}, {(memory - median('Fat', 'private_bytes')) / 1e6:+.1f}",
            f"{median(name, 'launch') * 1e6:.2f} us, {change(name, 'launch')}",
        )
    measure_launch(arch)


def measure_launch(arch):
    """Both libraries are in one process, since two processes differ by more than the shim costs."""
    library = fat.made(
        "libunits.so",
        "nvcc",
        "-shared",
        "-cudart=shared",
        fat.cuda_object(fat.PLAIN, *fat.gencode(arch)),
    )
    slim(library, arch, "auto", "slim")
    libraries = [ctypes.CDLL(str(path)) for path in (library, Path("slim", library.name).resolve())]
    times = [[], []]
    for turn in range(2000):
        for which in (turn % 2, 1 - turn % 2):
            start = time.perf_counter()
            assert libraries[which].launch_many() == 599
            times[which].append((time.perf_counter() - start) / 500)
    before, after = map(statistics.median, times)
    print(
        f"A bare launch: {before * 1e9:.0f} ns fat, {after * 1e9:.0f} ns slim,",
        f"{after / before - 1:+.1%}",
    )


if __name__ == "__main__":
    kind, library, target = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3]
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        {"hip": measure_hip, "torch": measure_torch}[kind](library, target)
