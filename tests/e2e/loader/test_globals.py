"""Device globals, on the fake runtimes."""

import ctypes
import struct

import kbundle
import pytest
from support.compiled import ARCHES, PRELUDE, compiled, launched, use_gpu
from support.compilers import BARE_FLAGS
from support.fake_hip import MI300X
from support.projects import gemm_project
from support.serving import forked, pack, use_hip

pytestmark = pytest.mark.unsanitized

SOURCE = """
__device__ int counter;
namespace filter { __constant__ float mask[4]; }
static __device__ int hidden;
extern "C" __global__ void k(float* out) { *out = filter::mask[counter++] + hidden++; }
"""

TILES = """
__constant__ int table[4];
__global__ void stranger(int* out) { *out = 1; }
template <int N> __global__ void tile(int* out) { *out = table[N]; }
"""


def kernel_with_globals(aot, arch):
    return kbundle.open(pack(aot, {"a/k": compiled(arch, SOURCE)})).kernel("k")


@pytest.mark.parametrize("arch", ARCHES)
@forked
def test_a_global_is_found_written_and_read(aot, arch):
    runtime, kernel = use_gpu(aot.folder, arch), kernel_with_globals(aot, arch)
    mask = kernel.get_global("filter::mask")
    assert (mask.size, kernel.get_global("counter").size) == (16, 4)
    assert kernel.get_global("_ZN6filter4maskE").address == mask.address

    kernel.set_global("filter::mask", (ctypes.c_float * 4)(1, 2, 3, 4))
    kernel.set_global("filter::mask", struct.pack("f", 9), offset=8)
    expected = struct.pack("4f", 1, 2, 9, 4)
    assert ctypes.string_at(mask.address, 16) == kernel.read_global("filter::mask") == expected
    assert kernel.read_global("filter::mask", offset=4) == expected[4:]
    assert kernel.read_global("filter::mask", offset=4, size=8) == expected[4:12]

    kernel.launch(1, 1, mask)
    assert launched(runtime) == [struct.pack("P", mask.address)]


@pytest.mark.parametrize("arch", ARCHES)
@forked
def test_an_unknown_global_is_answered_with_those_that_there_are(aot, arch):
    runtime, kernel = use_gpu(aot.folder, arch), kernel_with_globals(aot, arch)
    with pytest.raises(kbundle.NotFoundError, match="'k' has no global 'mask'") as caught:
        kernel.get_global("mask")
    if arch == "gfx942":
        assert str(caught.value).endswith("static or const); it has counter, filter::mask")
    else:
        assert str(caught.value).endswith("; it has counter, filter::mask, hidden")
        assert kernel.get_global("hidden").size == 4
    assert runtime.calls("fail") == []


@forked
def test_a_copy_that_does_not_fit_or_would_be_captured_is_refused(aot):
    hip, kernel = use_hip(aot.folder, MI300X), kernel_with_globals(aot, "gfx942")
    for size, offset in [(5, 0), (4, 1), (0, 5), (2, 2**64 - 1)]:
        message = f"cannot copy {size} bytes at offset {offset} of 'counter', which has 4"
        with pytest.raises(kbundle.InvalidArgumentError, match=message):
            kernel.set_global("counter", b"x" * size, offset=offset)
        with pytest.raises(kbundle.InvalidArgumentError, match=message):
            kernel.read_global("counter", offset=offset, size=size)
    for data, offset in [(1, 0), (b"x", -1)]:
        with pytest.raises(TypeError):
            kernel.set_global("counter", data, offset=offset)
    hip.api.hipStreamBeginCapture(None, 0)
    with pytest.raises(kbundle.InvalidArgumentError, match="being captured"):
        kernel.set_global("counter", b"abcd")
    hip.api.hipStreamEndCapture(None, None)
    assert kernel.read_global("counter") == bytes(4)


@forked
def test_each_object_and_device_has_its_own_copy_and_an_op_sets_all_its_objects(aot):
    provider = "match = 't(?P<n>.)'\nsource = 'k.hip'\ninstantiate = 'tile<{n}>'"
    table = "M,N,K,kernelName\n1,1,1,t1\n2,1,1,t2\n"
    gemm_project(aot, table, provider=provider, top=f"[compile]\nflags = {BARE_FLAGS}")
    aot.write("k.hip", PRELUDE + TILES)
    aot("build", "--targets", "gfx942")
    hip = use_hip(aot.folder, MI300X, MI300X)
    op = kbundle.open(aot.folder / "demo.kbundle").op("gemm")
    kernels = [op.lookup(m, 1, 1).kernel for m in (1, 2)]

    def starts():
        return [kernel.read_global("table", size=4) for kernel in kernels]

    op.set_global("table", b"both")
    kernels[1].set_global("table", b"mine")
    assert starts() == [b"both", b"mine"]
    hip.api.hipSetDevice(1)
    assert starts() == [bytes(4)] * 2
    with pytest.raises(kbundle.NotFoundError, match=r"'gemm' has no global 'x'.*it has table$"):
        op.set_global("x", b"")
