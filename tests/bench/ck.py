"""Measures examples/ck against the plain clang commands, and checks that their code is equal.

Usage: python3 tests/bench/ck.py [build's flags, such as --cache-dir DIR]
Prints the table in docs/benchmarks.md. With an empty cache it takes about 45 CPU minutes.
"""

import csv
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CLI = Path(os.environ.get("AITER_AOT_BUILD", ROOT / "build")).resolve() / "bin/aiter-aot"
TARGETS = "gfx942:304;gfx950:256"
OP = "a8w8_blockscale_tuned_gemm"
DEVICE_ONLY = ("--offload-device-only", "--no-gpu-bundle-output")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def cpu_seconds(*command, **options):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def text_section(path):
    return run("llvm-objcopy-22", "-O", "binary", "-j", ".text", path, "-")


def arch_of(entry):
    return next(word for word in entry["arguments"] if "offload-arch" in word).split("=")[1]


def object_of(entry):
    (path,) = Path("out", arch_of(entry)).glob(f"*/*/{Path(entry['file']).name}.co")
    return path


def check_rows(root):
    """Each row of the targets must give its own kernel, with both of that kernel's files."""
    with open(f"{root}/aiter/configs/{OP}.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["cu_num"] != "80"]
    for row in rows:
        target = {"304": "gfx942:304", "256": "gfx950:256"}[row["cu_num"]]
        key = [f"{column}={row[column]}" for column in "MNK"]
        answer = run(CLI, "lookup", "ck", "--target", target, "--op", OP, *key, "--json")
        (kernel,) = json.loads(answer)["kernels"]
        assert kernel["name"] == row["kernelName"] and len(kernel["objects"]) == 2
        for name in kernel["objects"]:
            assert b"kernel_gemm_xdl_cshuffle" in Path("out", target[:6], name).read_bytes()
    return len(rows)


def compare_sample(by_file):
    """CPU seconds of our jobs and of the plain command, for files that one or two arches need."""
    ours = theirs = 0
    files = sorted(by_file.values(), key=len)
    sample = [files[0], files[len(files) // 2], files[-1]]
    for entries in sample:
        options = {"cwd": entries[0]["directory"]}
        for entry in entries:
            ours += cpu_seconds(*entry["arguments"][:-1], Path.cwd() / "plain.co", **options)
            assert text_section("plain.co") == text_section(object_of(entry)) != b""
        words = [word for word in entries[0]["arguments"][:-1] if word not in DEVICE_ONLY]
        # CK's host code uses a macro that Debian's HIP lacks.
        plain = ("--offload-arch=gfx942", "--offload-arch=gfx950", "-D__hip_assert(x)=")
        theirs += cpu_seconds(*words, Path.cwd() / "plain.o", *plain, **options)
    return len(sample), sum(map(len, sample)), ours, theirs


def wall_seconds(*command, **options):
    start = time.perf_counter()
    run(*command, **options)
    return time.perf_counter() - start


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main(flags):
    os.environ["AITER_AOT"] = str(CLI)
    build = (ROOT / "examples/ck/build", "--targets", TARGETS, "-o", "ck", *flags)
    run(*build, "--compile-commands", "commands.json")
    run(CLI, "extract", "ck", "-o", "out")
    by_file = {}
    for entry in json.loads(Path("commands.json").read_text()):
        by_file.setdefault(entry["file"], []).append(entry)
    print(f"{check_rows(entry['directory'])} rows resolve")

    row("What", "aiter-aot", "Baseline", "Ratio")
    row(*["---"] * 4)
    no_op = statistics.median(wall_seconds(*build) for _ in range(11))
    row("Nothing changed", f"{no_op * 1e3:.0f} ms", "", "")
    files, jobs, ours, theirs = compare_sample(by_file)
    case = f"CPU time of {files} files, which are {jobs} jobs"
    row(case, f"{ours:.0f} s", f"{theirs:.0f} s", f"{theirs / ours:.1f}x less")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        main(sys.argv[1:])
