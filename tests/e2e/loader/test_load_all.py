"""Whole bundles under the real HIP 6.3, and that support.load_all notices one that is wrong."""

import struct

import kbundle
import pytest
from support.load_all import load_all
from support.objects import code_object
from support.paths import ROOT
from support.programs import python_module
from support.real_hip import LIBRARIES, require_hip
from support.serving import pack

pytestmark = pytest.mark.unsanitized

SOURCE = """
#include <hip/hip_runtime.h>

struct Problem { long sizes[60]; };
__device__ int counter;
__constant__ float weights[4] = {1, 2, 3, 4};

extern "C" __global__ void uses_variables(float* out) { *out = weights[counter++]; }
extern "C" __global__ void uses_printf(int n) { printf("%d\\n", n); }
extern "C" __global__ void uses_lds(Problem problem, long* out) {
#ifdef __gfx950__
  __shared__ long tile[20000];
#else
  __shared__ long tile[8000];
#endif
  tile[threadIdx.x] = problem.sizes[threadIdx.x];
  __syncthreads();
  *out = tile[*out];
}
extern "C" __global__ void uses_scratch(int* out, int n) {
  volatile int stack[512];
  stack[n] = n;
  *out = stack[*out];
}
"""
SYMBOLS = ["uses_lds", "uses_printf", "uses_scratch", "uses_variables"]

# Each job names one kernel, so that no other is the build's to leave out.
MANIFEST = f"""
name = "library"
[[op]]
name = "library"
matrix = {{ symbol = {SYMBOLS} }}
[[op.provider]]
source = "library.hip"
symbol = "{{symbol}}"
"""


@pytest.fixture(autouse=True)
def hip():
    require_hip("6.3")


def test_compiled_kernels_of_each_kind_load(aot):
    aot.write("library.hip", SOURCE)
    aot.write("aot.toml", MANIFEST)
    aot("build", "--targets", "gfx942:304,gfx950:256")
    loaded = load_all(aot.folder / "library.kbundle")
    assert list(loaded) == ["gfx942:304", "gfx950:256"]
    for objects in loaded.values():
        assert list(objects) == [f"library/library_{symbol}" for symbol in SYMBOLS]
        assert all(symbol in found for symbol, found in zip(SYMBOLS, objects.values()))


def test_each_target_loads_every_kernel_of_its_own_objects(aot):
    objects = {
        "a/both.co": code_object("gfx942", "one", "two"),
        "b/both.co": code_object("gfx950", "three"),
        "b/new.co": code_object("gfx950", "four", version=6),
    }
    path = pack(aot, objects)
    assert load_all(path, "gfx942:80", "gfx950:256") == {
        "gfx942:80": {"both.co": ["one", "two"]},
        "gfx950:256": {"both.co": ["three"], "new.co": ["four"]},
    }
    with pytest.raises(kbundle.UnsupportedDeviceError, match="holds nothing for gfx90a"):
        load_all(path, "gfx90a:104")
    assert python_module("support.load_all", path, env={"PYTHONPATH": ROOT / "tests/e2e"}) == (
        "gfx942: 1 objects, 2 kernels\ngfx950: 2 objects, 2 kernels, relabelled as gfx942\n"
    )


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_an_object_that_hip_refuses_is_named(aot, arch, capfd):
    # With no program headers, it has nothing to load.
    image = bytearray(code_object(arch, "k"))
    struct.pack_into("<H", image, 0x38, 0)
    path = pack(aot, {"a/good.co": code_object(arch, "k"), "a/hollow.co": bytes(image)})
    with pytest.raises(AssertionError, match="child process failed"):
        load_all(path)
    message = capfd.readouterr().err
    assert "hollow.co" in message and "hipModuleLoadData failed" in message


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_an_absent_hip_fails_in_ci_and_skips_elsewhere(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setitem(LIBRARIES, "6.3", tmp_path / "absent.so")
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        require_hip("6.3")
    assert raised.type is outcome.Exception
