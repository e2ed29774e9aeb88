"""Real fat libraries, from tests/slim/units.hip, and a program that uses them."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .paths import BUILD, ROOT
from .programs import run
from .real_hip import ROCM_6, require

UNITS = ROOT / "tests/slim/units.hip"
DRIVE = ROOT / "tests/slim/drive.c"
# The units of UNITS, by number.
PLAIN, FIRST_COPY, SECOND_COPY, RETURNED, EXPORTED, LISTED, MANAGED, NODE, OUTSIDE = range(9)
MODES = ("auto", "lazy", "eager", "prune")

# gfx1035 stands for an iGPU. Debian's HIP headers predate clang 22.
HIP = ("clang++-22", "-x", "hip", "-nogpulib", "-mcode-object-version=4", "-std=c++17")
HIP += ("-D__AMDGCN_WAVEFRONT_SIZE=32", "-fPIC", "-fvisibility=hidden")
HIP_ARCHES = ("gfx90a", "gfx1035", "gfx1030")
NVCC = ("nvcc", "-x", "cu", "-Xcompiler=-fPIC,-fvisibility=hidden", "-std=c++17")
NVCC += ("-static-global-template-stub=false",)


def patchelfs():
    """Debian's 0.14, and a new one."""
    paths = [Path("/usr/bin/patchelf"), ROCM_6 / "bin/patchelf"]
    require(all(path.exists() for path in paths), "needs patchelf: run scripts/setup --tests")
    return paths


def made(name, *command):
    """The output of a command, which every test and run shares until one of its inputs changes."""
    key = hashlib.sha256(repr(command).encode())
    for word in command:
        if isinstance(word, Path) and word.is_file():
            key.update(word.read_bytes())
    path = BUILD / "fat" / key.hexdigest()[:16] / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            run(*command, "-o", path.with_name("partial"))
            path.with_name("partial").rename(path)
    return path


def hip_object(unit, *flags, arches=HIP_ARCHES, source=UNITS):
    arches = [f"--offload-arch={arch}" for arch in arches]
    return made("unit.o", *HIP, *arches, "-O2", *flags, f"-DUNIT={unit}", "-c", source)


def cuda_object(unit, *flags):
    return made("unit.o", *NVCC, "-O2", *flags, f"-DUNIT={unit}", "-c", UNITS)


def gencode(*codes):
    """nvcc's flags for "sm_90a" and "compute_80"."""
    return [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes]


def link(name, objects, runtime, *flags):
    """`runtime` is the path of a shared or a static library."""
    search = [f"-Wl,-rpath,{runtime.parent}"] if ".so" in runtime.name else []
    shared = [] if any("pie" in str(flag) for flag in flags) else ["-shared", f"-Wl,-soname,{name}"]
    return made(name, "g++", *shared, *objects, *flags, runtime, *search, "-ldl", "-lpthread")


def with_outside(library, outside_object, runtime, folder):
    """Puts the library of the unit OUTSIDE into a folder, to use the `library` that is there."""
    outside = link("liboutside.so", [outside_object, library], runtime, "-Wl,-rpath,$ORIGIN")
    return Path(shutil.copy(outside, folder))


@dataclass
class Outcome:
    results: list
    errors: str
    status: int


def drive(library, *steps, env=None):
    program = made("drive", "gcc", "-O1", DRIVE, "-ldl", "-lpthread")
    kept = {name: value for name, value in os.environ.items() if "KBUNDLE" not in name}
    done = subprocess.run(
        [program, library, *steps],
        env=kept | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        timeout=15,
    )
    results = [int(line) if line[-1].isdigit() else line for line in done.stdout.splitlines()]
    return Outcome(results, done.stderr, done.returncode)


def slim(aot, *inputs, targets, mode="auto", flags=(), output="slim"):
    """The report of the first input."""
    chosen = ("--targets", targets) if targets else ()
    report = aot.json("slim", *inputs, *chosen, "--mode", mode, *flags, "-o", output)
    return report["inputs"][0]


def modes_of(report, file=0):
    return [unit["mode"] for unit in report["files"][file]["units"]]


def files_below(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }
