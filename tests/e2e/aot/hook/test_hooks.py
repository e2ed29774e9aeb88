"""`build -- COMMAND` on builds that know nothing of it."""

import json
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from support.compilers import bare_project, write_program
from support.launcher import BARE, BARE_KERNEL, TWO, arches_in, counts, hooked
from support.needs import DEBIAN_LIBRARIES, needs_debian_hip
from support.paths import CLI

UNIT = """\
#include <hip/hip_runtime.h>
__global__ void scale(float* x) { *x *= 2; }
extern "C" int run(float* x) { scale<<<1, 1>>>(x); return hipGetLastError(); }
"""
OLD_TARGETS = ["--targets", "gfx90a:104"]  # which Debian's hipcc knows
OLD_ARCHES = "--offload-arch=gfx908 --offload-arch=gfx90a"


def variables(aot, targets, env=None):
    done = aot("build", "--targets", targets, "--", "env", env=env)
    return dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)


def test_the_variables_agree_with_the_targets(aot):
    seen = variables(aot, "gfx950;gfx942:80", env={"GPU_ARCHS": "gfx90a", "CU_NUM": 104})
    assert seen["GPU_ARCHS"] == seen["PYTORCH_ROCM_ARCH"] == "gfx942;gfx950"
    assert seen["AITER_GPU_TARGETS"] == "gfx942:80;gfx950:256" and "CU_NUM" not in seen
    assert "TORCH_CUDA_ARCH_LIST" not in seen
    assert variables(aot, "gfx942")["CU_NUM"] == "304"
    seen = variables(aot, "sm_90a:132;sm_100:148", env={"CMAKE_CXX_COMPILER_LAUNCHER": "ccache"})
    assert (seen["TORCH_CUDA_ARCH_LIST"], seen["CUDAARCHS"]) == ("10.0;9.0a", "100-real;90a-real")
    assert seen["CMAKE_CXX_COMPILER_LAUNCHER"] == f"{CLI};cc;ccache" and "GPU_ARCHS" not in seen


@pytest.mark.parametrize("hipcc", ["hipcc", "$ROCM_HOME/bin/hipcc", "$PYTORCH_NVCC"])
@pytest.mark.unsanitized
@needs_debian_hip
def test_hipcc_is_hooked_however_it_is_run(aot, hipcc):
    aot.write("k.hip", UNIT)
    script = f"{hipcc} {OLD_ARCHES} -fPIC -c k.hip -o k.o && {hipcc} -shared k.o -o k.so"
    for outcome in (1, 0, 1), (0, 1, 1):
        assert counts(hooked(aot, "sh", "-c", script, flags=OLD_TARGETS)) == outcome
        assert arches_in(aot.folder / "k.so") == ["gfx90a"]


def test_a_hipcc_that_is_run_by_its_path_is_caught_at_its_clang(aot):
    """Debian's own pays no heed to HIP_CLANG_PATH, and AMD's does."""
    folder = aot.folder / "rocm/llvm/bin"
    folder.mkdir(parents=True)
    (folder / "clang++").symlink_to(shutil.which(BARE[0]))
    script = f'#!/bin/sh\nexec "${{HIP_CLANG_PATH:-{folder}}}"/clang++ {" ".join(BARE[1:])} "$@"\n'
    hipcc = write_program(aot, "rocm/bin/hipcc", script)
    write_program(aot, "rocm/bin/hipconfig", f"#!/bin/sh\necho {folder}\n")
    aot.write("k.hip", "#define FACTOR 2\n" + BARE_KERNEL)
    report = hooked(
        aot, hipcc, *TWO, "-c", "k.hip", flags=OLD_TARGETS, env={"ROCM_PATH": aot.folder / "rocm"}
    )
    assert counts(report) == (1, 0, 1)


def test_the_compiler_sees_the_real_rocm_and_not_its_mirror(aot):
    rocm = aot.folder / "my rocm"
    aot.write("my rocm/include/name.h", "__attribute__((device)) char name[] = __FILE__;\n")
    script = f'#!/bin/sh\n[ "$ROCM_HOME" = "{rocm}" ] && exec {" ".join(BARE)} "$@"\n'
    write_program(aot, "my rocm/bin/hipcc", script)
    aot.write("k.hip", "#include <name.h>\n")
    command = '"$ROCM_HOME/bin/hipcc" -I"$ROCM_HOME/include" -c k.hip'
    assert counts(hooked(aot, "sh", "-c", command, env={"ROCM_HOME": rocm})) == (2, 0, 0)
    assert f"{rocm}/include/name.h".encode() in aot.read("k.o")


CMAKE_PROJECT = """\
cmake_minimum_required(VERSION 3.21)
project(demo LANGUAGES CXX HIP)
add_library(demo SHARED a.hip b.hip host.cpp)
set_property(TARGET demo PROPERTY HIP_ARCHITECTURES gfx908 gfx90a gfx1030)
target_include_directories(demo PRIVATE ${PROJECT_BINARY_DIR})
"""


@pytest.mark.unsanitized
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
@needs_debian_hip
def test_a_cmake_project_is_narrowed_cached_and_kept_up_to_date(aot, generator):
    # CMake 3.25 looks for HIP's package in a ROCm's lib/cmake, and Debian has it one folder down.
    libraries = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    (aot.folder / "rocm/lib").mkdir(parents=True)
    (aot.folder / "rocm/lib/cmake").symlink_to(libraries / "cmake")
    aot.write("one/CMakeLists.txt", CMAKE_PROJECT)
    aot.write("one/a.hip", UNIT)
    aot.write(
        "one/b.hip", '#include "b.h"\n' + UNIT.replace("scale", "other").replace(" run(", " go(")
    )
    aot.write("one/b.h", "")
    aot.write("one/host.cpp", "int host;\n")
    shutil.copytree(aot.folder / "one", aot.folder / "two")
    # With -isystem, its /usr/include would come before the C++ library's folder.
    toolchain = aot.write(
        "debian.cmake", "list(APPEND CMAKE_HIP_IMPLICIT_INCLUDE_DIRECTORIES /usr/include)\n"
    )
    flags = f"--rocm-path=/usr --hip-version=5.2.0 --hip-device-lib-path={DEBIAN_LIBRARIES}"
    clang = shutil.which("clang++-15") or "clang++-17"  # hipcc's own, in Debian 12 and 13
    env = {"HIPCXX": clang, "HIPFLAGS": flags, "CMAKE_PREFIX_PATH": libraries / "cmake"}
    env["CMAKE_TOOLCHAIN_FILE"] = toolchain

    def make(checkout, build):
        script = f"cmake -S {checkout} -B {build} -G '{generator}'"
        script += " -DCMAKE_HIP_COMPILER_ROCM_ROOT=$PWD/rocm"
        return hooked(
            aot, "sh", "-c", f"{script} && cmake --build {build}", flags=OLD_TARGETS, env=env
        )

    assert counts(make("one", "one/build")) == (2, 0, 4)
    assert arches_in(aot.folder / "one/build/libdemo.so") == ["gfx90a"]
    assert counts(make("two", "elsewhere")) == (0, 2, 4)
    assert aot.read("elsewhere/libdemo.so") == aot.read("one/build/libdemo.so")
    aot.write("two/b.h", "// changed\n")
    report = hooked(aot, "cmake", "--build", "elsewhere", flags=OLD_TARGETS)
    assert counts(report) == (1, 0, 2)


@pytest.fixture
def compile_line(aot):
    aot.write("k.hip", "#define FACTOR 2\n" + BARE_KERNEL)
    return " ".join([str(CLI), "cc", *BARE, *TWO, "-c", "k.hip"])


def test_it_ends_with_a_summary_and_explains_and_traces(aot, compile_line):
    flags = ["--targets", "gfx942", "--explain", "--trace", "trace.json"]
    done = aot("build", *flags, "--", "sh", "-c", f"echo hello; {compile_line}; {compile_line} -S")
    assert done.stdout.splitlines() == [
        "hello",
        "device passes: 1 compiled, 0 cached, 1 skipped, 0 failed",
        "host passes: 1 compiled, 0 cached, 0 skipped, 0 failed",
        "unchanged: 1 GPU compile",
    ]
    assert "explain: k.hip for gfx942: it is not in the cache" in done.stderr
    assert "explain: k.hip for gfx90a: skipped: it is no target" in done.stderr
    assert "explain: k.hip: goes through unchanged: it has -S" in done.stderr
    spans = json.loads(aot.read("trace.json"))["traceEvents"]
    assert sorted(span["name"] for span in spans) == ["k.hip for gfx942", "k.hip for the host"]


def test_check_sample_checks_so_many_commands(aot, compile_line):
    script = "; ".join(f"{compile_line} -DN={n} -o {n}.o" for n in range(3))
    report = hooked(aot, "sh", "-c", script, flags=["--targets", "gfx942", "--check-sample", 2])
    assert report["shortcuts"] == {"checked": 2, "differ": 0}


def test_it_says_when_nothing_went_through_cc(aot):
    report = hooked(aot, "echo", "--json")
    assert counts(report) == (0, 0, 0)
    assert (
        report["errors"].startswith("--json\n")
        and "compiled nothing through cc" in report["errors"]
    )


def test_a_command_that_fails_or_is_missing_fails_the_build(aot):
    report = hooked(aot, "sh", "-c", "exit 5", status=1)
    assert report["status"] == 5 and "'sh' exited with status 5" in report["errors"]
    assert (
        "no-such-make: error: cannot run it"
        in aot("build", "--targets", "gfx942", "--", "no-such-make", status=1).stderr
    )


@pytest.mark.parametrize(
    "flags",
    [
        ["--dry-run"],
        ["--shard", "1/2"],
        ["-o", "out"],
        ["--slim", "dist"],
        ["--root", "."],
        ["--targets", "all"],
    ],
    ids=" ".join,
)
def test_a_flag_that_makes_no_sense_stops_it_before_the_command(aot, flags):
    aot("build", *flags, "--", "touch", "ran", env={"GPU_ARCHS": "gfx942"}, status=2)
    assert not (aot.folder / "ran").exists()


def test_two_dashes_still_lead_to_a_manifest(aot):
    bare_project(aot)
    (aot.folder / "aot.toml").rename(aot.folder / "-odd.toml")
    done = aot("build", "--targets", "gfx942", "--dry-run", "--json", "--", "-odd.toml")
    assert json.loads(done.stdout)["jobs"]["planned"] == 1


SETUP = f"""\
import subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, extension):
        library = self.get_ext_fullpath(extension.name)
        self.mkpath(self.build_lib)
        subprocess.run("hipcc {OLD_ARCHES} -fPIC -c k.hip -o k.o".split(), check=True)
        subprocess.run(["g++", "-shared", "k.o", "-lamdhip64", "-o", library], check=True)

modules = [Extension("demo", ["k.hip"])]
setup(name="demo", version="1", ext_modules=modules, cmdclass={{"build_ext": Build}})
"""


@pytest.mark.unsanitized
@needs_debian_hip
def test_pip_wheel_and_slim_are_a_whole_release(aot):
    aot.write("k.hip", UNIT)
    aot.write("setup.py", SETUP)
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-index", "."]
    report = hooked(aot, *pip, flags=[*OLD_TARGETS, "--slim", "dist", "-o", "out"])
    assert counts(report) == (1, 0, 1)
    assert report["slim"]["inputs"][0]["files"][0]["slimmed"]
    [wheel] = (aot.folder / "out").glob("demo-1-*.whl")
    assert any(name.endswith(".kbundle") for name in zipfile.ZipFile(wheel).namelist())
