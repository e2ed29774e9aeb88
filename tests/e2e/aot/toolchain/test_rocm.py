"""The named ROCm is the one that jobs see, though Debian's HIP 5 lies in /usr beside it."""

import json
import re
import shutil

import pytest
from support.compilers import CLANG, build, one_op, write_program
from support.needs import DEBIAN_LIBRARIES, needs_debian_hip

pytestmark = [pytest.mark.unsanitized, needs_debian_hip]

PIP = "venv/lib/python3.12/site-packages/_rocm_sdk_core"
SOURCE = """\
#include <hip/hip_runtime.h>
static_assert(HIP_VERSION_MAJOR == 9, "these are another HIP's headers");
extern "C" __global__ void k(float* x) { *x = sinf(*x); }
"""


def make_rocm(aot, name="rocm", libraries="amdgcn/bitcode"):
    """Debian's HIP, in a folder of its own and with the major version 9."""
    root = aot.folder / name
    shutil.copytree("/usr/include/hip", root / "include/hip")
    version = root / "include/hip/hip_version.h"
    version.write_text(re.sub(r"(define HIP_VERSION_MAJOR) 5", r"\1 9", version.read_text()))
    shutil.copytree(DEBIAN_LIBRARIES, root / libraries)
    aot.write("k.hip", SOURCE)
    one_op(aot, "")
    return root


def assert_uses(aot, libraries, *flags, env=None, targets="gfx942"):
    assert build(aot, *flags, env=env, targets=targets) == (1, 0)
    with (libraries / "ockl.bc").open("ab") as library:
        library.write(bytes(4))
    log = aot("build", "--targets", targets, "--explain", *flags, env=env).stderr
    assert f"{libraries}/ockl.bc changed" in log


def findings(aot, *flags, **options):
    return {each["subject"]: each for each in aot.json("doctor", *flags, **options)["findings"]}


@pytest.mark.parametrize("variable", ["ROCM_PATH", "ROCM_HOME"])
def test_the_named_rocms_headers_and_libraries_beat_the_distributions(aot, variable):
    root = make_rocm(aot)
    assert "another HIP's headers" in aot("build", "--targets", "gfx942", status=1).stderr
    assert_uses(aot, root / "amdgcn/bitcode", env={variable: root})


@pytest.mark.parametrize("folder", ["lib/llvm", "lib", "lib/llvm/lib/clang/20/lib"])
def test_device_libraries_are_found_in_each_layout(aot, folder):
    root = make_rocm(aot, libraries=f"{folder}/amdgcn/bitcode")
    # With this one they pass for today's, among which clang chooses by itself.
    libraries = root / folder / "amdgcn/bitcode"
    shutil.copy(libraries / "oclc_abi_version_500.bc", libraries / "oclc_abi_version_600.bc")
    assert_uses(aot, libraries, env={"ROCM_PATH": root}, targets="gfx90a:104")


def test_a_rocm_path_among_the_flags_names_the_rocm_too(aot):
    root = make_rocm(aot)
    one_op(aot, "", flags=[f"--rocm-path={root}"])
    assert_uses(aot, root / "amdgcn/bitcode")


@pytest.mark.parametrize("how", ["activated", "hipcc on the PATH", "--compiler"])
def test_a_rocm_that_pip_installed_is_found(aot, how):
    root = make_rocm(aot, PIP, "lib/llvm/amdgcn/bitcode")
    stub = f'#!/bin/sh\n# from rocm_sdk_core._cli import amdclangpp\nexec {CLANG} "$@"\n'
    compiler = write_program(aot, "venv/bin/amdclang++", stub)
    write_program(aot, "venv/bin/hipcc", stub)
    flags, env = {
        "activated": ([], {"VIRTUAL_ENV": aot.folder / "venv"}),
        "hipcc on the PATH": ([], {"PATH": f"{compiler.parent}:{aot.env['PATH']}"}),
        "--compiler": (["--compiler", compiler], {}),
    }[how]
    assert_uses(aot, root / "lib/llvm/amdgcn/bitcode", *flags, env=env)


def test_the_projects_own_system_headers_come_before_rocms(aot):
    root = make_rocm(aot)
    one_op(aot, "", flags=["-isystem", "mine"])
    build(aot, "--compile-commands", "commands.json", env={"ROCM_PATH": root})
    arguments = json.loads(aot.read("commands.json"))[0]["arguments"]
    assert arguments.index("mine") < arguments.index(f"{root}/include")


def test_doctor_prints_the_version_that_a_job_sees(aot):
    assert "jobs see HIP 5." in findings(aot)["toolchain"]["text"]
    root = make_rocm(aot)
    text = findings(aot, env={"ROCM_PATH": root})["toolchain"]["text"]
    assert f"with the ROCm in {root}; jobs see HIP 9." in text


def test_doctor_tries_each_requested_arch(aot):
    # As clang 18 answers.
    script = "case $* in *gfx950*) echo \"clang: error: invalid target ID 'gfx950'\"; exit 1; esac"
    old = write_program(aot, "cc", f'#!/bin/sh\n{script}\nexec {CLANG} "$@"\n')
    for asked in (
        {"flags": ["--targets", "gfx942;gfx950"]},
        {"env": {"GPU_ARCHS": "gfx942;gfx950"}},
    ):
        found = findings(aot, "--compiler", old, *asked.pop("flags", []), status=1, **asked)
        assert (found["gfx942"]["level"], found["gfx950"]["level"]) == ("ok", "problem")
        assert "is older than gfx950, so use a newer ROCm" in found["gfx950"]["text"]


def test_a_variable_that_names_no_rocm_gets_a_warning(aot):
    aot.write("k.hip", "__attribute__((global)) void k() {}")
    one_op(aot, "")
    env = {"ROCM_PATH": "/opt/rcom"}
    warning = "ROCM_PATH is '/opt/rcom', which is no ROCm"
    assert warning in aot("build", "--targets", "gfx942", env=env, status=1).stderr
    assert warning in findings(aot, env=env)["ROCm"]["text"]
