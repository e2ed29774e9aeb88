"""No shortcut changes the code: a precompiled header gives the bytes of the plain command."""

import json

import pytest
from support.compilers import BARE_FLAGS, CLANG, bare_project, build, one_op, write_program
from support.needs import needs_fp16
from support.programs import run

pytestmark = pytest.mark.unsanitized

# All that a precompiled header might put in another order.
INTRICATE_HIP = """\
#include <hip/hip_runtime.h>
#include <cstdint>

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ int counter;
__device__ int head() { return blockIdx.y; }
template <int N> __device__ __noinline__ float deep(float x) {
  if constexpr (N > 0) return deep<N - 1>(x) * weights[N % 4]; else return powf(x, SHIFT);
}
__device__ __noinline__ float plain(float x) { return deep<2>(x) + __FILE__[int(x)]; }
__global__ void other(float* x) { *x = plain(*x) + deep<7>(*x); }
template <int N> __global__ void kernel(float* x) {
  static __device__ int calls;
  __shared__ float tile[N];
  tile[threadIdx.x] = deep<N>(*x) + plain(*x) + std::min(calls++, counter) + __COUNTER__;
  __syncthreads();
  *x = tile[blockIdx.y] + __DATE__[int(*x)];
}
"""

# From a precompiled header, clang 22 gives every N the first of these under C++20.
PICK = """\
#pragma once
template <int N> struct Pick {
  template <int M> static constexpr int get();
  template <> constexpr int get<1>() { return 111; }
  template <> constexpr int get<2>() { return 222; }
  template <> constexpr int get<3>() { return 333; }
  static constexpr int value = get<N>();
};
"""
PICKING_KERNEL = "template <int N> __attribute__((global)) void k(int* p) { *p = Pick<N>::value; }"


def precompiled(aot):
    events = json.loads((aot.folder / "trace.json").read_text())["traceEvents"]
    return [event["name"] for event in events if event["cat"] == "shared"]


def assert_headers_change_nothing(aot):
    build(aot, "--trace", "trace.json")
    assert precompiled(aot) == ["precompile library headers for gfx942"]
    assert build(aot, "--no-pch", "--trace", "trace.json", "-o", "plain.kbundle") == (2, 0)
    assert precompiled(aot) == []
    assert aot.read("demo.kbundle") == aot.read("plain.kbundle")


def trap(aot, header="pick.h", line='#include "pick.h"', flags=BARE_FLAGS):
    aot.write(header, PICK)
    aot.write("k.hip", f"{line}\n{PICKING_KERNEL}\n")
    one_op(aot, 'instantiate = "k<{n}>"', "n = [1, 2, 3]", ["-std=c++20", *flags])


def assert_each_stores_its_own(aot):
    aot("extract", "demo.kbundle", "-o", "out")
    for n in (1, 2, 3):
        assert f", {111 * n:#x} " in run(
            "llvm-objdump-22", "-d", aot.folder / f"out/gfx942/op/op_{n}"
        )


def test_a_source_beside_the_precompiled_hip_headers_keeps_its_specializations(aot):
    trap(aot, line='#include <hip/hip_runtime.h>\n#include "pick.h"\n#include <cstdint>', flags=[])
    build(aot)
    assert_each_stores_its_own(aot)


@pytest.mark.parametrize(
    ("header", "line", "flags", "env"),
    [
        ("pick.h", '#include "pick.h"', [], {}),
        ("pick.h", "", ["-include", "pick.h"], {}),
        ("pick.h", "", [], {"CCC_OVERRIDE_OPTIONS": "#^-includepick.h"}),
        ("mine/pick", "#include <pick>", ["-Imine"], {}),
        ("mine/utility", "#include <utility>", ["-Imine"], {}),
        ("mine/utility", "#include <utility>", [], {"CPLUS_INCLUDE_PATH": "mine"}),
        ("mine/hip/hip_fp16.h", "#include <hip/hip_fp16.h>", ["-isystem", "mine"], {}),
    ],
)
def test_a_projects_code_is_not_precompiled_under_any_name(aot, header, line, flags, env):
    trap(aot, header, line, [*BARE_FLAGS, *flags])
    build(aot, env=env)
    assert_each_stores_its_own(aot)


@needs_fp16
def test_instances_share_the_library_headers(aot):
    aot.write("k.hip", INTRICATE_HIP + "#include <hip/hip_bfloat16.h>\n")
    one_op(aot, 'instantiate = "kernel<{n}>"\ndefines = { SHIFT = "3" }', "n = [1, 4]")
    assert_headers_change_nothing(aot)


def test_jobs_that_differ_in_a_define_share_the_library_headers(aot):
    aot.write("k.hip", INTRICATE_HIP)
    one_op(aot, 'instantiate = "kernel<2>"\ndefines = { SHIFT = "{n}" }', "n = [2, 5]")
    assert_headers_change_nothing(aot)


def test_a_library_header_may_be_a_link_to_another_folder(aot):
    aot.write("store/utility", "#pragma once\nenum { answer = 42 };\n")
    (aot.folder / "system").mkdir()
    (aot.folder / "system/utility").symlink_to("../store/utility")
    kernel = "template <int N> __attribute__((global)) void k(int* p) { *p = N + answer; }"
    aot.write("k.hip", f"#include <utility>\n{kernel}\n")
    flags = [
        *BARE_FLAGS,
        "-nostdinc++",
        "-Xclang",
        "-internal-isystem",
        "-Xclang",
        f"{aot.folder}/system",
    ]
    one_op(aot, 'instantiate = "k<{n}>"', "n = [1, 2]", flags)
    assert_headers_change_nothing(aot)


def test_a_define_that_the_headers_read_is_not_precompiled_away(aot):
    source = "#include <stddef.h>\n__attribute__((global)) void kernel(int* x) {\n"
    aot.write("k.hip", source + "#ifdef _RSIZE_T\n*x = 1;\n#endif\n}\n")
    one_op(aot, 'defines = { __STDC_WANT_LIB_EXT1__ = "{n}" }', "n = [0, 1]", BARE_FLAGS)
    build(aot)
    build(aot, "--no-pch", "--cache-dir", "plain", "-o", "plain.kbundle")
    assert aot.read("demo.kbundle") == aot.read("plain.kbundle")


def test_a_job_that_fails_with_a_header_gets_the_ordinary_command(aot):
    bare_project(aot, 3)
    script = 'case "$*" in *-include-pch*) echo refused >>log; exit 1 ;; esac; exec "$@"'
    launcher = write_program(aot, "launch", f"#!/bin/sh\n{script}\n")
    assert build(aot, "--launcher", launcher, "-j", 1) == (3, 0)
    assert (aot.folder / "log").read_text() == "refused\n"


def test_no_pch_takes_nothing_that_was_made_with_one(aot):
    bare_project(aot, 2)
    assert build(aot) == (2, 0)
    log = aot("build", "--targets", "gfx942", "--no-pch", "--explain").stderr
    assert log.count("it was made with a precompiled header") == 2
    assert [build(aot, "--no-pch"), build(aot)] == [(0, 2), (0, 2)]


def test_the_check_passes_on_the_trap(aot):
    trap(aot, line='#include <hip/hip_runtime.h>\n#include "pick.h"', flags=[])
    assert aot.json("build", "--targets", "gfx942", "--check-shortcuts")["shortcuts"] == {
        "checked": 3,
        "differ": 0,
    }
    assert_each_stores_its_own(aot)
    assert "shortcuts: 2 checked" in aot("build", "--targets", "gfx942", "--check-sample", 2).stdout
    aot("build", "--targets", "gfx942", "--check-shortcuts", "--dry-run", status=2)


def test_the_check_fails_where_a_header_changes_the_code(aot):
    bare_project(aot, 2)
    # As a compiler would that makes other code with a precompiled header.
    second_with_pch = "*-include-pch*scale\\<2*|*scale\\<2*-include-pch*"
    script = f'case "$*" in {second_with_pch}) exec "$@" -g ;; esac; exec "$@"'
    flags = (
        "--targets",
        "gfx942",
        "--launcher",
        write_program(aot, "launch", f"#!/bin/sh\n{script}\n"),
    )
    result = aot("build", *flags, "--check-shortcuts", "--keep-going", "--json", status=1)
    assert json.loads(result.stdout)["shortcuts"] == {"checked": 2, "differ": 1}
    assert "scale/scale_2 for gfx942: the object of this build differs" in result.stderr
    assert not (aot.folder / "demo.kbundle").exists()
    assert aot.json("build", *flags, "--check-shortcuts")["shortcuts"]["differ"] == 0


def test_the_check_fails_where_the_cache_is_stale(aot):
    bare_project(aot)
    script = f'#!/bin/sh\nexec {CLANG} "$@" $UNSEEN\n'
    flags = ("--targets", "gfx942", "--compiler", write_program(aot, "cc", script))
    aot("build", *flags)
    log = aot("build", *flags, "--check-shortcuts", env={"UNSEEN": "-g"}, status=1).stderr
    assert "the object in the cache differs from that of the plain command" in log
