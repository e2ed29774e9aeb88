"""`cc` gives the plain command's code, depfile, messages and exit status."""

import shutil

import pytest
from support.compilers import write_program
from support.launcher import (
    BARE,
    BARE_KERNEL,
    BARE_PRELUDE,
    HIP,
    TWO,
    arch_flags,
    arches_in,
    assert_as_plain,
    counts,
    plain,
    through_cc,
)
from support.needs import needs_debian_hip
from support.programs import run

pytestmark = pytest.mark.unsanitized

UNIT = """\
#include <hip/hip_runtime.h>
#include <vector>
template <int N> __global__ void scale(float* x) { x[0] *= N; }
static __global__ void local(float* x) { *x = 1; }
__device__ int counter;
int run(std::vector<float*> x) { scale<2><<<1, 1>>>(x.at(0)); local<<<1, 1>>>(x[1]); return 0; }
"""


@pytest.fixture
def source(aot):
    aot.write("k.hip", "#define FACTOR 2\n" + BARE_KERNEL)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-g"],
        ["-O1", "-fgpu-default-stream=per-thread"],
        ["-mcmodel=large", "-ffunction-sections", "-fdata-sections", "-fno-unique-section-names"],
        ["--offload-compress"],
        ["--offload-arch=gfx90a:xnack+", "--offload-arch=gfx90a:xnack-", "--offload-arch=gfx942"],
    ],
    ids=" ".join,
)
def test_the_object_is_the_plain_commands(aot, flags):
    aot.write("k.hip", UNIT)
    arches = [] if any("arch" in flag for flag in flags) else TWO
    report = assert_as_plain(aot, *HIP, *arches, *flags, "-c", "k.hip")
    assert report["jobs"]["compiled"] == (2 if arches else 3) and report["unchanged"] == 0
    assert "plain command" not in report["errors"]


@needs_debian_hip
def test_so_it_is_from_debians_hipcc_and_its_older_clang(aot):
    aot.write("k.cpp", UNIT)
    command = ["hipcc", *arch_flags("gfx90a", "gfx1030"), "-c", "k.cpp"]
    targets = ("--targets", "gfx90a:104;gfx1030:40")
    assert counts(assert_as_plain(aot, *command, flags=targets)) == (2, 0, 0)
    assert counts(assert_as_plain(aot, *command, flags=targets)) == (0, 2, 0)


def test_a_unit_with_no_kernel_compiles(aot):
    aot.write("k.hip", "int host_only() { return 1; }\n")
    assert counts(assert_as_plain(aot, *BARE, *TWO, "-c", "k.hip")) == (2, 0, 0)


def test_one_source_compiled_twice_links_into_one_library(aot):
    aot.write("k.hip", BARE_PRELUDE + "static __global__ void k() {}\nstatic auto* use = k;\n")
    for name in "ab":
        report = through_cc(aot, *BARE, *TWO, "-c", "k.hip", "-o", f"{name}.o")
    assert counts(report) == (0, 2, 0)
    run("g++", "-shared", aot.folder / "a.o", aot.folder / "b.o", "-o", aot.folder / "both.so")


@pytest.mark.parametrize(
    "flags",
    [
        ["-MD"],
        ["-MMD", "-MP"],
        ["-MD", "-MF", "k.d", "-MT", "one", "-MQ", "two $x"],
        ["-MMD", "-MFk.d", "-MT", "t" * 60, "-MT", "u" * 60],
    ],
    ids=" ".join,
)
def test_the_depfile_is_the_plain_commands_on_a_miss_and_on_a_hit(aot, flags):
    aot.write("my headers/a#$.h", "#include <stddef.h>\n#define FACTOR 2\n")
    aot.write("device.h", "")
    aot.write(
        "k.hip",
        '#include <a#$.h>\n#if __HIP_DEVICE_COMPILE__\n#include "device.h"\n#endif\n' + BARE_KERNEL,
    )
    command = [*BARE, *TWO, *flags, "-I", aot.folder / "my headers", "-c", "k.hip", "-o", "k.o"]
    assert plain(aot, *command).returncode == 0
    expected = aot.read("k.d")
    for outcome in (2, 0, 0), (0, 2, 0):
        (aot.folder / "k.d").unlink()
        assert counts(through_cc(aot, *command)) == outcome
        assert aot.read("k.d") == expected


@pytest.mark.parametrize("colour", [[], ["-fcolor-diagnostics"]], ids=["plain", "colour"])
def test_warnings_are_the_plain_commands_on_a_miss_and_on_a_hit(aot, colour):
    aot.write("k.hip", BARE_PRELUDE + "__global__ void k() { int unused; }\n#warning look\n")
    command = [*BARE, *TWO, *colour, "-Wall", "-c", "k.hip", "-o", "k.o"]
    expected = plain(aot, *command).stderr
    assert expected.count("unused variable") == 3
    for _ in "miss", "hit":
        done = aot("cc", *command)
        assert (done.stdout, done.stderr) == ("", expected)


def test_the_drivers_own_warning_is_kept(aot, source):
    command = [*BARE, *TWO, "-Wl,-z,now", "-c", "k.hip"]
    expected = plain(aot, *command).stderr
    assert "unused" in expected
    assert [aot("cc", *command).stderr for _ in range(2)] == [expected] * 2


@pytest.mark.parametrize("where", ["__gfx942__", "!__HIP_DEVICE_COMPILE__", "1"])
def test_an_error_is_the_plain_commands_and_leaves_no_object(aot, where):
    aot.write("k.hip", f"{BARE_PRELUDE}#if {where}\nint broken = nothing;\n#endif\n")
    command = [*BARE, *TWO, "-c", "k.hip", "-o", "k.o"]
    expected = plain(aot, *command)
    assert aot("cc", *command, status=1).stderr == expected.stderr
    assert not (aot.folder / "k.o").exists()
    report = through_cc(aot, *command, status=1)
    assert report["status"] == 1 and report["jobs"]["failed"] + report["host_jobs"]["failed"] > 0


@pytest.mark.parametrize(
    ("flags", "targets", "arches"),
    [
        (arch_flags("gfx90a", "gfx942", "gfx950"), "gfx942:304", ["gfx942"]),
        (["--offload-arch=gfx90a,gfx942,gfx1100"], "GFX1100; gfx942", ["gfx1100", "gfx942"]),
        (arch_flags("gfx942:xnack-", "gfx99999"), "gfx942;sm_90", ["gfx942"]),
        ([], "gfx942,gfx950", ["gfx942", "gfx950"]),
        (["--offload-arch=native"], "gfx942", ["gfx942"]),
        (TWO, "sm_90", ["gfx90a", "gfx942"]),
        (TWO, "all", ["gfx90a", "gfx942"]),
    ],
)
def test_only_the_requested_arches_are_compiled(aot, source, flags, targets, arches):
    assert aot("cc", "--targets", targets, *BARE, *flags, "-c", "k.hip").stderr == ""
    assert arches_in(aot.folder / "k.o") == arches


@pytest.mark.parametrize(
    ("variables", "arches"),
    [
        ({}, ["gfx90a", "gfx942"]),
        ({"GPU_ARCHS": "native"}, ["gfx90a", "gfx942"]),
        ({"GPU_ARCHS": "gfx90a"}, ["gfx90a"]),
        ({"GPU_ARCHS": "gfx90a", "AITER_GPU_TARGETS": "gfx942:80"}, ["gfx942"]),
    ],
)
def test_the_usual_variables_name_the_targets(aot, source, variables, arches):
    aot("cc", *BARE, *TWO, "-c", "k.hip", env=variables)
    assert arches_in(aot.folder / "k.o") == arches


def test_a_command_for_none_of_the_targets_keeps_its_arches_and_says_so(aot, source):
    done = aot("cc", "--targets", "gfx950", *BARE, *TWO, "-c", "k.hip")
    assert "for none of the targets" in done.stderr
    assert arches_in(aot.folder / "k.o") == ["gfx90a", "gfx942"]


def test_a_response_file_is_read(aot, source):
    aot.write("flags", " ".join(TWO) + ' "-DSPACED=a b"\n')
    aot("cc", "--targets", "gfx942", *BARE, "@flags", "-c", "k.hip")
    assert arches_in(aot.folder / "k.o") == ["gfx942"]


def test_ccache_before_the_compiler_is_left_out(aot, source):
    assert counts(through_cc(aot, "ccache", *BARE, *TWO, "-c", "k.hip")) == (2, 0, 0)


@pytest.mark.parametrize(
    "words",
    [
        "-x hip --offload-arch=gfx90a -fgpu-rdc -c k.hip",
        "-x hip --offload-arch=gfx90a -c -",
        "-x hip --offload-arch=gfx90a -E -P /dev/null -o /dev/null",
        "-x hip --offload-arch=gfx90a -c k.hip -o /dev/null",
        "-x hip --offload-arch=gfx90a -c k.hip -o nowhere/k.o",
        "-x hip --offload-arch=gfx90a -c k.hip k.hip",
        "-x hip --offload-arch=gfx90a -c k.hip -fnew-thing=k.hip",
        "-x hip --offload-arch=gfx90a -c k.hip -mllvm -table=k.hip",
        "-x hip --offload-arch=gfx90a -c k.hip -Xclang -load -Xclang plugin.so",
        "-x hip --offload-arch=gfx90a -c k.hip -save-temps",
        "-x hip --offload-arch=gfx90a -c k.hip -ftime-trace",
        "-x hip --offload-arch=gfx90a -c k.hip --offload-device-only",
        "-x hip --offload-arch=gfx90a -c k.hip -Wp,-MD,k.d",
        "-x hip --offload-arch=gfx90a -c k.hip @absent",
        "-x c++ -c k.hip",
        "--offload-arch=gfx90a k.o -o program",
        "--version --json --help",
    ],
)
def test_what_is_not_understood_goes_through_unchanged(aot, source, words):
    spy = write_program(aot, "clang++", '#!/bin/sh\necho "$@"; echo said >&2; exit 7\n')
    done = aot("cc", "--targets", "gfx942", spy, *words.split(), status=7)
    assert (done.stdout, done.stderr) == (words + "\n", "said\n")


def test_so_does_a_command_that_a_variable_makes_relocatable(aot, source):
    command = [*BARE, *TWO, "-c", "k.hip"]
    report = through_cc(aot, *command, env={"CCC_OVERRIDE_OPTIONS": "#+-fgpu-rdc"})
    assert report["unchanged"] == 1 and "compiled nothing through cc" in report["errors"]


def test_wrong_usage_is_named(aot):
    assert "name a compiler" in aot("cc", status=2).stderr
    assert "gfx9x" in aot("cc", "--targets", "gfx9x", *BARE, "--version", status=2).stderr
    assert "no-such-clang" in aot("cc", "no-such-clang", "-c", "k.hip", status=1).stderr
    assert "--targets" in aot("cc", "--help").stdout


def test_a_cache_that_cannot_be_written_to_costs_only_time(aot, source):
    through_cc(aot, *BARE, *TWO, "-DOTHER", "-c", "k.hip")
    objects = aot.folder / ".home/.cache/aiter-aot/v1/objects"
    shutil.rmtree(objects)
    objects.write_text("in the way")
    assert counts(assert_as_plain(aot, *BARE, *TWO, "-c", "k.hip")) == (2, 0, 0)
