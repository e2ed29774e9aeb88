"""CPU time of AITER's own build through `aiter-aot cc`, beside the plain build and ccache.

Run it with the Python of a PyTorch for ROCm, with that ROCm's hipcc on the PATH:

    python tests/bench/own_builds.py AITER [--ccache PATH] [--module NAME] [--units N]

AITER is the folder that holds `aiter` and `aiter_meta`. Its JIT writes the build files, and each
tool then compiles the same evenly spread sample of the module's tuned units.
"""

import argparse
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CLI = Path(os.environ.get("AITER_AOT_PROGRAMS", ROOT / "build/bin"), "aiter-aot")
TARGETS = "gfx942:304;gfx950:256"
WARM_RUNS = 7


def cpu_time(command, **options):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


class Bench:
    def __init__(self, arguments, folder):
        self.arguments, self.folder = arguments, folder
        self.hipcc = shutil.which("hipcc")
        self.env = os.environ | {
            "CCACHE_DIR": str(folder / "ccache"),
            "CCACHE_BASEDIR": str(folder),
            "AITER_AOT_CACHE_DIR": str(folder / "cache"),
            "PYTHONPATH": str(arguments.aiter),
        }
        self.model = self.write_build_files()
        rules = (self.model / "build/build.ninja").read_text()
        units = sorted(re.findall(r"^build (\S+): cuda_compile \S+/instances/", rules, re.M))
        step = len(units) / arguments.units
        self.sample = [units[int((i + 0.5) * step)] for i in range(arguments.units)]
        self.builds = 0

    def write_build_files(self):
        """The JIT is given a ninja that fails, so it stops there."""
        ninja = self.folder / "bin/ninja"
        ninja.parent.mkdir()
        ninja.write_text('#!/bin/sh\n[ "$1" = --version ]\n')
        ninja.chmod(0o755)
        env = self.env | {"GPU_ARCHS": "gfx942;gfx950", "AITER_JIT_DIR": str(self.folder / "jit")}
        env["PATH"] = f"{ninja.parent}:{env['PATH']}"
        script = ROOT / "tests/own_builds/aiter_module.py"
        subprocess.run(
            [sys.executable, script, self.arguments.module], env=env, capture_output=True
        )
        return self.folder / "jit/build" / self.arguments.module

    def build(self, launcher, before=()):
        """In a new folder. Gives the CPU time, the output and the objects' folder."""
        self.builds += 1
        module = shutil.copytree(self.model, self.folder / f"build{self.builds:02}")
        rules = module / "build/build.ninja"
        text = rules.read_text().replace(str(self.model), str(module))
        rules.write_text(text.replace("\nnvcc = ", f"\nnvcc = {launcher} "))
        command = [*before, "ninja", "-j", len(os.sched_getaffinity(0)), *self.sample]
        return (*cpu_time(command, cwd=rules.parent, env=self.env), rules.parent)

    def ours(self, *flags):
        before = [CLI, "build", "--json", "--targets", TARGETS, *flags, "--"]
        seconds, report, objects = self.build(f"{CLI} cc", before)
        return seconds, json.loads(report)["jobs"], objects

    def device_code(self, objects):
        """The .text of each unit's code objects."""
        code = []
        for unit in self.sample:
            bundle, folder = objects / "unit.kbundle", objects / unit.replace(".", "_")
            cpu_time([CLI, "pack", objects / unit, "-o", bundle])
            cpu_time([CLI, "extract", bundle, "-o", folder])
            for path in sorted(path for path in folder.rglob("*") if path.is_file()):
                code.append(cpu_time(["llvm-readelf-22", "-x", ".text", path])[1])
        return code


def row(name, ours, plain, ccache):
    times = f"{ours:.3f} s | {plain:.3f} s | {ccache:.3f} s"
    print(f"| {name} | {times} | {plain / ours:.2f}x | {ccache / ours:.2f}x |", flush=True)


def measure(bench):
    preset = ("--preset", "aiter", "--root", bench.arguments.aiter)
    ccache = bench.arguments.ccache
    print("| Case | aiter-aot | Plain | ccache | Against plain | Against ccache |")
    cold, jobs, _ = bench.ours(*preset)
    rest, _, objects = bench.ours()
    plain, _, plain_objects = bench.build("")
    assert bench.device_code(objects) == bench.device_code(plain_objects)
    ccache_cold = bench.build(ccache)[0]
    row(
        f"Cold, {jobs['compiled']} device passes and {jobs['skipped']} skipped",
        cold,
        plain,
        ccache_cold,
    )
    row("Cold, with the skipped passes compiled after all", cold + rest, plain, ccache_cold)

    warm = [(bench.ours(*preset), bench.ours(), bench.build(ccache)) for _ in range(WARM_RUNS)]
    assert all(ours[1]["compiled"] == 0 for runs in warm for ours in runs[:2])
    with_preset, without, by_ccache = (
        statistics.median(run[0] for run in runs) for runs in zip(*warm, strict=True)
    )
    row("Warm, in a new build folder", without, plain, by_ccache)
    row("The same, with the preset's tables read", with_preset, plain, by_ccache)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aiter", type=lambda path: Path(path).resolve())
    parser.add_argument("--ccache", default="ccache")
    parser.add_argument("--module", default="module_gemm_a8w8")
    parser.add_argument("--units", type=int, default=6)
    with tempfile.TemporaryDirectory() as folder:
        measure(Bench(parser.parse_args(), Path(folder)))
