"""NVIDIA's targets, nvcc, and cubins in the tools."""

import pytest
from support.compilers import Mock, build, write_program
from support.cuda import cubin, needs_cuda
from support.objects import code_object
from support.projects import gemm_project, kernel_for, lookup
from support.serving import pack

pytestmark = pytest.mark.unsanitized

HEADER = "gfx,cu_num,M,N,K,kernelName\n"
TEMPLATE = """#include "factor.h"
template <int A, int B> __global__ void scale(int* data) { *data *= A * B * FACTOR * MAKE; }
"""
PROVIDER = """match = 'scale_(?P<a>\\d+)'
source = "scale.hip"
instantiate = "scale<{a}, 3>"
"""
FLAGS = """[compile]
include_dirs = ["early", "late"]
hip_flags = ["-DMAKE=1", "-include", "hip/hip_runtime.h", "-fno-slp-vectorize"]
cuda_flags = ["-DMAKE=2", "--use_fast_math"]
"""


def scale_project(aot, provider=PROVIDER):
    gemm_project(aot, HEADER + ",,1,1,1,scale_2\n", provider=provider, top=FLAGS)
    aot.write("scale.hip", TEMPLATE)
    aot.write("late/factor.h", "#define FACTOR 5\n")


def test_nvidia_targets_resolve_beside_amds(aot):
    listed = aot("targets", "--targets", "SM_90a; gfx942, sm_100, sm_120f:170").stdout
    assert listed.split() == ["gfx942:304", "sm_100:148", "sm_120f:170", "sm_90a:132"]
    for target, why in [
        ("sm_90f", "unknown arch"),
        ("sm_89", "no default"),
        ("sm_90:xnack-", "AMD"),
    ]:
        assert why in aot("targets", "--targets", target, status=2).stderr


def test_rows_of_a_gpu_serve_its_suffixed_targets_and_not_the_reverse(aot):
    gemm_project(aot, HEADER + "sm_90,132,1,1,1,plain\nsm_90a,132,2,1,1,specific\n")
    aot("build", "--targets", "sm_90a")
    assert kernel_for(aot, "sm_90:132", M=1, N=1, K=1) == "plain"
    assert kernel_for(aot, "sm_90:132", M=2, N=1, K=1) == "specific"
    aot("prune", "demo.kbundle", "--targets", "sm_90:132", "-o", "pruned.kbundle")
    assert aot.read("pruned.kbundle") == aot.read("demo.kbundle")
    aot("build", "--targets", "sm_90")
    lookup(aot, "sm_90:132", M=2, N=1, K=1, status=3)


def test_a_gpu_gets_the_tables_of_the_nearest_arch_whose_code_it_runs(aot):
    arches = ("sm_80", "sm_86", "sm_100f", "sm_100a")
    gemm_project(aot, HEADER + "".join(f"{arch},,1,1,1,{arch}\n" for arch in arches))
    aot("build", "--targets", ",".join(f"{arch}:100" for arch in arches))
    served = {"sm_80": "sm_80", "sm_89": "sm_86", "sm_100": "sm_100a", "sm_103": "sm_100f"}
    for device, arch in served.items():
        assert kernel_for(aot, f"{device}:64", M=1, N=1, K=1) == arch
        assert kernel_for(aot, f"{device}:100", M=1, N=1, K=1) == arch


def test_only_nvidia_targets_need_nvcc(aot):
    scale_project(aot)
    nowhere = {"CUDA_HOME": aot.folder}
    assert "found no nvcc" in aot("build", "--targets", "sm_90", env=nowhere, status=1).stderr
    aot("build", "--targets", "sm_90", "--dry-run", env=nowhere)


@needs_cuda
def test_one_source_is_built_and_cached_for_both_makes(aot):
    def compiled(targets, *flags):
        return aot.json("build", "--targets", targets, *flags)["jobs"]["compiled"]

    scale_project(aot)
    assert compiled("gfx942;sm_90a:132;sm_90a:114") == 2
    objects = aot.json("list", "demo.kbundle")["objects"]
    assert [each["arch"] for each in objects] == ["gfx942", "sm_90a"]
    assert {each["kernels"][0]["symbol"] for each in objects} == {"_Z5scaleILi2ELi3EEvPi"}
    assert objects[1]["kernels"][0]["vgprs"] > 0

    assert compiled("sm_90a") == 0
    first = aot.read("demo.kbundle")
    assert compiled("sm_90a", "--cache-dir", "another cache", "--compiler", "nvcc") == 1
    assert aot.read("demo.kbundle") == first
    for header in ("late/factor.h", "early/factor.h"):
        aot.write(header, f"#define FACTOR {len(header)}\n")
        assert compiled("sm_90a") == 1
        assert aot.read("demo.kbundle") != first


@needs_cuda
def test_a_failed_compile_shows_the_row_and_what_nvcc_said(aot):
    scale_project(aot)
    aot.write("late/factor.h", "#error no factor here\n")
    errors = aot("build", "--targets", "sm_90", status=1).stderr
    assert "t0.csv:2: error:" in errors and "no factor here" in errors and "-arch=sm_90" in errors


@needs_cuda
@pytest.mark.parametrize(
    "line", ['defines = { NOTE = "$(touch ran)" }', 'flags = ["-Xcompiler=-O2;touch ran"]']
)
def test_text_that_nvcc_would_hand_to_a_shell_is_refused(aot, line):
    scale_project(aot, PROVIDER + line)
    assert "let a shell read" in aot("build", "--targets", "sm_90", status=1).stderr
    assert not (aot.folder / "ran").exists()


@needs_cuda
def test_cubins_are_packed_pruned_and_split_into_wheels(aot):
    arches = ["sm_100", "sm_100a", "sm_100f", "sm_80", "sm_86", "sm_90", "sm_90a"]
    objects = {f"{arch}/k.cubin": cubin(arch, "k") for arch in arches}
    path = pack(aot, objects | {"gfx942/k.co": code_object("gfx942", "k")})
    listing = aot.json("list", path)
    assert sorted(each["arch"] for each in listing["arches"]) == ["gfx942", *arches]
    assert any("Cuda compilation tools" in each["name"] for each in listing["toolchains"])
    aot("extract", path, "-o", "out")
    assert all(aot.read(f"out/{name}") == contents for name, contents in objects.items())

    aot("prune", path, "--targets", "sm_86", "-o", "pruned.kbundle")
    assert [each["arch"] for each in aot.json("list", "pruned.kbundle")["objects"]] == ["sm_86"]
    aot("wheel", path, "--name", "k", "--version", "1", "--split", "-o", "dist")
    wheels = sorted(wheel.name.split("-")[0] for wheel in aot.folder.glob("dist/k_sm_*.whl"))
    assert wheels == ["k_sm_100", "k_sm_80", "k_sm_86", "k_sm_90"]


@needs_cuda
@pytest.mark.parametrize("kept", [100, -1])
def test_a_cubin_that_is_cut_short_is_refused(aot, kept):
    aot.write("k.cubin", cubin("sm_90", "k")[:kept])
    assert "cut short" in aot("pack", "k.cubin", "-o", "k.kbundle", status=1).stderr


@needs_cuda
def test_a_compiler_may_be_named_for_each_make(aot):
    scale_project(aot)
    hip = Mock(aot)
    nvcc = write_program(aot, "my-nvcc", '#!/bin/sh\ntouch ran\nexec nvcc "$@"\n')
    command = ("build", "--targets", "gfx942;sm_90", "--compiler", nvcc, *hip.flags)
    assert aot.json(*command)["jobs"]["compiled"] == 2
    assert len(hip.started()) == 1 and (aot.folder / "ran").exists()
    for third in (nvcc, hip.path):
        assert "at most one" in aot(*command, "--compiler", third, status=2).stderr


@needs_cuda
@pytest.mark.parametrize("condition", ['__has_include("flag.h")', "_CCCL_HAS_INCLUDE(FLAG)"])
def test_a_header_that_nvcc_was_only_asked_about_is_missed_when_it_goes(aot, condition):
    scale_project(aot, PROVIDER + """defines = { FLAG = '"flag.h"' }""")
    choice = f"#if {condition}\n#define FACTOR 5\n#else\n#define FACTOR 7\n#endif\n"
    aot.write("late/factor.h", "#include <cuda/std/type_traits>\n" + choice)
    flag = aot.write("late/flag.h", "")
    assert [build(aot, targets="sm_90") for _ in range(2)] == [(1, 0), (0, 1)]
    first = aot.read("demo.kbundle")
    flag.unlink()
    assert build(aot, targets="sm_90") == (1, 0)
    assert aot.read("demo.kbundle") != first
