"""What scripts/wheels has made in the folder AITER_AOT_WHEELS runs on glibc 2.28.

CI has time to make only the kbundle wheel. For the command, it checks the calls into glibc.
"""

import os
import re
import zipfile
from pathlib import Path

import pytest
from support.fake_hip import MI300X, FakeHip
from support.installed import run_the_main_job
from support.launcher import HIP
from support.paths import BUILD, GOLDEN, ROOT
from support.programs import Venv, python_module, run

WHEELS = os.environ.get("AITER_AOT_WHEELS")
SYSROOT = (ROOT / "build/toolchain/x86_64-conda-linux-gnu/sysroot").resolve()
GLIBC = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(not WHEELS, reason="run scripts/wheels DIR, and set AITER_AOT_WHEELS=DIR"),
]

LICENCES = {
    "kbundle": "gcc lz4 nanobind xxhash zstd",
    "aiter_aot": "cli11 fmt gcc llvmdev lz4 minizip re2 tomlplusplus xxhash zstd",
}
LOOK_UP = """
import sys, kbundle
bundle = kbundle.open(sys.argv[1])
print(kbundle._native.__file__, bundle.op("gemm").key[0])
"""


def wheel_of(name):
    wheels = list(Path(WHEELS).resolve().glob(f"{name}-*.whl"))
    if not wheels and name == "aiter_aot":
        pytest.skip(
            "AITER_AOT_WHEELS has only the kbundle wheel: run scripts/wheels without --only"
        )
    (wheel,) = wheels
    return wheel


def assert_within_floor(path):
    dynamic = run("readelf", "--dynamic", "--version-info", "--wide", path)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic))) <= 28, path
    assert all(each.startswith("$ORIGIN") for each in re.findall(r"path: \[(.*)\]", dynamic)), path


def symbols(*arguments):
    lines = run("nm", "--quiet", "--format=just-symbols", *arguments).split()
    return {line.split("@")[0] for line in lines}


@pytest.mark.parametrize("name", LICENCES)
def test_a_wheel_needs_no_more_than_its_tag_and_has_its_licences(name, tmp_path):
    wheel = wheel_of(name)
    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    report = " ".join(python_module("auditwheel", "show", wheel).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_', report)[1]) <= 28
    python_module("twine", "check", "--strict", wheel, *wheel.parent.glob(f"{name}-*.tar.gz"))

    zipfile.ZipFile(wheel).extractall(tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert len(binaries) >= 3
    for path in binaries:
        assert_within_floor(path)
    folders = tmp_path.glob("*.dist-info/licenses/*")
    assert sorted(folder.name.split("-")[0] for folder in folders) == LICENCES[name].split()


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12"])
def test_one_kbundle_wheel_serves_each_python_on_glibc_2_28(version, tmp_path):
    python = (ROOT / f"build/python-{version}/bin/python").resolve()
    install = ("install", "--no-index", "--target", tmp_path, wheel_of("kbundle"))
    run(python, "-m", "pip", *install)
    libraries = ("--inhibit-cache", "--library-path", f"{SYSROOT}/lib64")
    command = (SYSROOT / "lib64/ld-linux-x86-64.so.2", *libraries, python, "-c", LOOK_UP)
    env = FakeHip(tmp_path, MI300X).env | {"PYTHONPATH": tmp_path, "PYTHONHOME": python.parents[1]}
    module, column = run(*command, GOLDEN / "v1.kbundle", env=env).split()
    suffix = "abi3" if version == "3.12" else f"cpython-{version.replace('.', '')}"
    assert module.startswith(f"{tmp_path}/kbundle/_native.{suffix}") and column == "M"


def test_the_command_and_the_shim_call_nothing_that_glibc_2_28_lacks():
    ours = symbols("--undefined-only", *(BUILD / "CMakeFiles").glob("*.dir/**/*.cpp.o"))
    here = [run("/usr/bin/cc", f"-print-file-name={name}").strip() for name in GLIBC]
    called = ours & symbols("--dynamic", "--defined-only", *here)
    assert {"execve", "dlopen", "mprotect"} <= called
    old = symbols("--dynamic", "--defined-only", *(SYSROOT / "lib64" / name for name in GLIBC))
    old |= symbols("--defined-only", SYSROOT / "usr/lib64/libc_nonshared.a")
    # Later headers bring these in by themselves.
    implicit = re.compile("__libc_single|__isoc23_|pthread_cond_clockwait")
    assert {name for name in called - old if not implicit.match(name)} == set()


def test_the_installed_wheels_do_the_main_job_and_write_a_shim_for_glibc_2_28(aot):
    venv = Venv(aot.folder / "venv")
    venv.install(wheel_of("aiter_aot"), wheel_of("kbundle"))
    run_the_main_job(venv, aot.folder)

    program = venv.folder / "bin/aiter-aot"
    libraries = ("--inhibit-cache", "--library-path", f"{SYSROOT}/lib64:{SYSROOT}/../../lib")
    on_old_glibc = (SYSROOT / "lib64/ld-linux-x86-64.so.2", *libraries, program)
    aot.write("k.hip", "#include <hip/hip_runtime.h>\n__global__ void k(int* x) { *x = 1; }\n")
    run(*HIP, "--offload-arch=gfx90a", "-c", "k.hip", cwd=aot.folder)
    run("cc", "-shared", "k.o", "-o", "libk.so", cwd=aot.folder)
    run(*on_old_glibc, "slim", "libk.so", "--mode", "eager", "-o", "slim", cwd=aot.folder)
    (shim,) = aot.folder.glob("slim/**/libkbslim*")
    assert_within_floor(shim)
