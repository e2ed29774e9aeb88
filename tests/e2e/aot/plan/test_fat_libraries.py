"""A HIP library that was built with <<<>>> backs a table, by its kernels' C++ names."""

import pytest
from support.fat import HIP
from support.load_all import load_all
from support.programs import run
from support.projects import gemm_project, lookup

pytestmark = pytest.mark.unsanitized

SOURCE = """#include <hip/hip_runtime.h>
namespace lib {
template <int Tile, typename T> __global__ void gemm(T* x) { *x = Tile; }
template <int Tile> static __global__ void own(int* x) { *x = UNIT; }
}
static __global__ void fill(int* x) { *x = UNIT; }
void NAME(int* x, float* y) {
  lib::gemm<UNIT, float><<<1, 1>>>(y);
  lib::gemm<64, int><<<1, 1>>>(x);
  lib::own<1><<<1, 1>>>(x);
  fill<<<1, 1>>>(x);
}
"""
PROVIDER = """match = 'gemm_(?P<tile>\\d+)_(?P<type>\\w+)'
prebuilt = "%s"
symbol = "lib::gemm<{tile}, {type}>"
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fat")
    (folder / "k.hip").write_text(SOURCE)
    for unit, flags in (1, []), (2, ["--offload-compress"]), (3, []):
        flags += [f"--offload-arch={arch}" for arch in ("gfx90a:xnack-", "gfx90a:xnack+", "gfx942")]
        flags += ["-O2", f"-DUNIT={unit}", f"-DNAME=launch{unit}"]
        run(*HIP, *flags, "-c", "k.hip", "-o", f"{unit}.o", cwd=folder)
    run("g++", "-shared", "1.o", "2.o", "3.o", "-o", "libk.so", cwd=folder)
    run("ar", "rc", "libk.a", "1.o", "2.o", "3.o", cwd=folder)
    return folder


def build(aot, provider, *kernels, targets="gfx942", status=0):
    rows = "".join(f'{m},1,1,"{kernel}"\n' for m, kernel in enumerate(kernels))
    gemm_project(aot, "M,N,K,kernelName\n" + rows, provider=provider)
    return aot("build", "--targets", targets, status=status)


@pytest.mark.parametrize(
    ("library", "second"), [("libk.so", "libk.so#1"), ("libk.a", "libk.a/2.o")]
)
def test_rows_get_the_objects_of_just_their_sources(aot, built, library, second):
    provider = PROVIDER % (built / library)
    build(aot, provider, "gemm_2_float", "gemm_64_int", targets="gfx942,gfx90a:104")
    assert lookup(aot, "gfx942", M=0, N=1, K=1)["kernels"][0]["object"] == f"gemm/{second}"
    objects = aot.json("list", "demo.kbundle")["objects"]
    assert [entry["arch"] for entry in objects] == ["gfx90a:xnack-", "gfx90a:xnack+", "gfx942"] * 2
    symbols = load_all(aot.folder / "demo.kbundle")["gfx942:304"][f"gemm/{second}"]
    assert "_ZN3lib4gemmILi2EfEEvPT0_" in symbols

    aot("pack", built / library, "-o", "whole.kbundle")
    for bundle in "whole", "demo":
        aot("extract", f"{bundle}.kbundle", "-o", bundle)
    assert aot.read(f"demo/gfx942/gemm/{second}") == aot.read(f"whole/gfx942/{second}")
    [op] = aot.json("coverage", "aot.toml", "--targets", "gfx942")["ops"]
    sizes = [entry["bytes"] for entry in objects if entry["arch"] == "gfx942"]
    assert op["targets"]["gfx942:304"]["bytes"] == sum(sizes)


@pytest.mark.parametrize("kernel", ["fill", "lib::own<1>"])
def test_a_private_kernel_of_two_sources_is_not_guessed(aot, built, kernel):
    errors = build(aot, f'prebuilt = "{built}/libk.so"', kernel, status=1).stderr
    assert errors.count("t0.csv:2: error: ") == 1 and "two of its sources define it" in errors
    build(aot, f'prebuilt = "{built}/2.o"', kernel)
    assert lookup(aot, "gfx942", M=0, N=1, K=1)["kernels"][0]["object"] == "gemm/2.o"


def test_a_link_to_the_library_is_no_rival(aot, built):
    for name in "libk.so", "libk.so.1":
        (aot.folder / name).symlink_to(built / "libk.so")
    build(aot, PROVIDER % "libk.so*", "gemm_64_int", "gemm_2_float")
    assert len(aot.json("list", "demo.kbundle")["objects"]) == 2


def test_a_link_that_becomes_a_copy_is_noticed_by_the_next_build(aot, built):
    for name in "libk.so", "libk.so.1":
        (aot.folder / name).symlink_to(built / "libk.so")
    for _ in range(2):
        build(aot, PROVIDER % "libk.so*", "gemm_64_int")
    (aot.folder / "libk.so.1").unlink()
    aot.write("libk.so.1", (built / "libk.so").read_bytes())
    assert "narrow the glob" in build(aot, PROVIDER % "libk.so*", "gemm_64_int", status=1).stderr


def test_a_library_that_is_rewritten_is_noticed_by_the_next_build(aot, built):
    aot.write("k.o", (built / "1.o").read_bytes())
    for _ in range(2):
        build(aot, PROVIDER % "k.o", "gemm_64_int")
    first = aot.read("demo.kbundle")
    aot.write("k.o", (built / "3.o").read_bytes())
    build(aot, PROVIDER % "k.o", "gemm_64_int")
    assert aot.read("demo.kbundle") != first


def test_what_the_library_lacks_is_an_error_at_the_row(aot, built):
    provider = PROVIDER % (built / "libk.so")
    assert "there is no instance" in build(aot, provider, "gemm_7_float", status=1).stderr
    errors = build(aot, provider, "gemm_1_float", targets="gfx950", status=1).stderr
    assert "t0.csv:2: error: " in errors and "and not for gfx950" in errors
    errors = build(aot, 'prebuilt = "/bin/true"', "k", status=1).stderr
    assert "/bin/true: error: an ELF file, but not an AMDGPU code object" in errors
