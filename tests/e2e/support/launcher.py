"""Small HIP units, and ways to compile them with and without `aiter-aot cc`."""

import json
import re
import subprocess

from .paths import CLI

# Debian's HIP headers predate clang 22.
HIP = ["clang++-22", "-x", "hip", "-nogpulib", "-mcode-object-version=4", "-O2", "-fPIC"]
HIP += ["-D__AMDGCN_WAVEFRONT_SIZE=32"]
# With no header the compiler takes a tenth of the time. Such a source starts with BARE_PRELUDE.
BARE = [*HIP, "-nogpuinc"]
BARE_PRELUDE = """\
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
"""
BARE_KERNEL = BARE_PRELUDE + "__global__ void scale(float* x) { *x *= FACTOR; }\n"


def arch_flags(*arches):
    return [f"--offload-arch={arch}" for arch in arches]


TWO = arch_flags("gfx90a", "gfx942")


def plain(aot, *command, cwd=None, env=None):
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd or aot.folder,
        env=aot.env | (env or {}),
        capture_output=True,
        text=True,
    )


def through_cc(aot, *command, flags=(), **options):
    """Runs one command under `build`, and returns the report."""
    targets = () if "--targets" in flags else ("--targets", "gfx90a:104;gfx942")
    return hooked(aot, CLI, "cc", *command, flags=(*targets, *flags), **options)


def hooked(aot, *command, flags=("--targets", "gfx90a:104;gfx942"), **options):
    """The report of `build -- COMMAND`, with what it printed as "errors"."""
    done = aot("build", "--json", *flags, "--", *command, **options)
    return json.loads(done.stdout) | {"errors": done.stderr}


def counts(report, kind="jobs"):
    """Compiled, cached and skipped."""
    return tuple(report[kind][outcome] for outcome in ("compiled", "cached", "skipped"))


def arches_in(path):
    """The arches that an object or a library has entries for."""
    found = re.findall(rb"hipv4-amdgcn-amd-amdhsa--(gfx[0-9a-f]{3,4})", path.read_bytes())
    return sorted({arch.decode() for arch in found})


def assert_as_plain(aot, *command, cwd=None, flags=(), env=None):
    """With one ID for the unit, the object is the plain command's byte for byte."""
    folder = cwd or aot.folder
    command = [*command, "-cuid=one", "-o", "k.o"]
    expected = plain(aot, *command, cwd=cwd, env=env)
    assert expected.returncode == 0, expected.stderr
    wanted = (folder / "k.o").read_bytes()
    (folder / "k.o").unlink()
    report = through_cc(aot, *command, cwd=cwd, flags=flags, env=env)
    assert (folder / "k.o").read_bytes() == wanted
    return report
