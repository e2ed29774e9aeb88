"""Slimmed libraries must compute what the fat ones do, on the real runtime and GPU."""

import os
import shutil
from pathlib import Path

import pytest
from support import fat
from support.fat import MODES, cuda_object, drive, gencode, modes_of, slim
from support.programs import run
from support.slim_torch import shadow_torch, torch_work

NAME = "libunits.so"
RESULTS = {
    "launch": 101,
    "set_variable": 201,
    "get_variable": 100,
    "variable_size": 4,
    "set_attribute": 0,
    "cooperative": 102,
    "capture": 103,
    "kernel_node": 70,
    "managed_variable": 61,
    "second_copy": 1,
    "launch+first_copy+second_copy": 0,
}


@pytest.fixture(scope="module")
def arch(target):
    if not target.startswith("sm_"):
        pytest.skip("these libraries are built with nvcc, for an NVIDIA GPU")
    return target.partition(":")[0]


def library_of(arch, cudart, compression, units=range(fat.OUTSIDE)):
    codes = gencode(*sorted({"sm_75", arch}), "compute_75")
    flags = ["-Xfatbin=-compress-all"] if compression != "none" else []
    objects = [
        cuda_object(unit, *codes, f"--compress-mode={compression}", *flags) for unit in units
    ]
    return fat.made(
        NAME, "nvcc", "-shared", f"-cudart={cudart}", f"-Xlinker=-soname={NAME}", *objects
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("cudart", "compression"), [("shared", "none"), ("static", "size")])
def test_each_first_use(aot, arch, cudart, compression, mode):
    library = library_of(arch, cudart, compression)
    report = slim(aot, library, targets=arch, mode=mode)
    # nvcc links an empty unit of its own first.
    assert modes_of(report)[1:4] == ["lazy" if mode == "auto" else mode] * 3
    slimmed = aot.folder / "slim" / NAME
    for step, result in RESULTS.items():
        assert drive(slimmed, step) == fat.Outcome([result], "", 0), step
    for steps in (["occupancy"], ["get_attributes"], ["launch", "reopen", "second_copy", "launch"]):
        assert drive(slimmed, *steps) == drive(library, *steps)
    assert drive(slimmed, "fork", "launch").results == [0, 101]


@pytest.mark.parametrize("mode", ["auto", "eager", "prune"])
def test_a_stub_may_leave_its_library(aot, arch, mode):
    library = library_of(arch, "shared", "none")
    slim(aot, library, targets=arch, mode=mode)
    flags = (
        "-shared",
        "-cudart=shared",
        "-Xlinker=-rpath=$ORIGIN",
        cuda_object(fat.OUTSIDE, *gencode(arch)),
    )
    outside = shutil.copy(fat.made("liboutside.so", "nvcc", *flags, library), aot.folder / "slim")
    steps = ("launch_returned", "launch_exported", "launch_listed")
    assert drive(outside, *steps) == fat.Outcome([30, 40, 50], "", 0)


@pytest.mark.parametrize(("cudart", "compression"), [("shared", "none"), ("static", "size")])
def test_a_gpu_with_no_code_is_told_why(aot, arch, cudart, compression):
    if arch == "sm_75":
        pytest.skip("needs a GPU other than the one that the library is slimmed for")
    slim(aot, library_of(arch, cudart, compression, [fat.PLAIN]), targets="sm_75")
    outcome = drive(aot.folder / "slim" / NAME, "launch")
    assert outcome.results[0] < 0 and outcome.status == 0
    assert f"no GPU code for {arch} (device 0); this file was slimmed for sm_75" in outcome.errors


def test_ptx_stays_where_there_is_nothing_else(aot, arch):
    objects = [cuda_object(fat.PLAIN, *gencode("sm_75", "sm_120", "compute_75"))]
    library = fat.made(NAME, "nvcc", "-shared", "-cudart=shared", *objects)
    slim(aot, library, targets=arch)
    assert drive(aot.folder / "slim" / NAME, "launch").results == [101]


def test_cuobjdump_reads_a_pruned_library(aot, arch):
    slim(aot, library_of(arch, "shared", "none"), targets="sm_75", mode="prune")
    listing = run("cuobjdump", "--list-elf", aot.folder / "slim" / NAME).splitlines()
    assert len(listing) >= fat.OUTSIDE and all("sm_75" in line for line in listing)


def test_pytorch_gives_the_same_bits(aot, arch):
    if not os.environ.get("AITER_AOT_TORCH_CUDA"):
        pytest.skip("needs AITER_AOT_TORCH_CUDA, the path of this Python's libtorch_cuda.so")
    library = Path(os.environ["AITER_AOT_TORCH_CUDA"]).resolve()
    report = slim(aot, library, targets=arch, output="site/torch/lib")
    assert modes_of(report).count("lazy") > len(modes_of(report)) / 2
    shadow_torch(library, aot.folder / "site")
    assert torch_work("results", aot.folder / "site") == torch_work("results", library.parents[2])
