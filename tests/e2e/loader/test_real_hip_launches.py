"""Globals and the other kinds of launch under the real HIP, as in test_real_hip.py."""

import ctypes
import struct

import kbundle
import pytest
from support.cli import Cli
from support.real_hip import DEBIAN_HIP, RealHip, require_hip
from support.serving import forked

pytestmark = pytest.mark.unsanitized

SOURCE = """
#include <hip/hip_runtime.h>
namespace filter { __constant__ float mask[4] = {1, 2, 3, 4}; }
__global__ void blur(float* out, char flag, double gain, int n) {
  out[n] = filter::mask[threadIdx.x] * gain + flag;
}
"""
MANIFEST = """
name = "real"
[compile]
flags = ["-mcode-object-version=4"]
[[op]]
name = "blur"
[[op.provider]]
source = "blur.hip"
"""
GPU = "gfx90a:104"
VALUES = (0x1122334455667788, 5, 2.5, 77)
LAYOUT = struct.Struct("Pbdi")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    aot = Cli(tmp_path_factory.mktemp("real"))
    aot.write("blur.hip", SOURCE)
    aot.write("aot.toml", MANIFEST)
    aot("build", "--targets", GPU)
    return aot.folder / "real.kbundle"


@pytest.fixture(params=["5", "6.3"])
def version(request):
    require_hip(request.param)
    return request.param


def start(folder, version, path):
    hip = RealHip(folder, version, GPU, GPU).use()
    return hip, kbundle.open(path).op("blur").lookup().kernel


def capturing_stream(hip):
    stream = ctypes.c_void_p()
    assert hip.api.hipStreamCreate(ctypes.byref(stream)) == 0
    assert hip.api.hipStreamBeginCapture(stream, 0) == 0
    return stream.value


@forked
def test_each_device_has_its_own_global(path, version, tmp_path):
    hip, kernel = start(tmp_path, version, path)
    first = kernel.get_global("filter::mask")
    assert first.size == 16
    assert kernel.read_global("filter::mask") == struct.pack("4f", 1, 2, 3, 4)
    kernel.set_global("filter::mask", struct.pack("2f", 8, 9), offset=4)
    # Below this HIP, device memory is the host's.
    assert ctypes.string_at(first.address, 16) == struct.pack("4f", 1, 8, 9, 4)

    assert hip.api.hipSetDevice(1) == 0
    assert kernel.get_global("filter::mask").address != first.address
    assert kernel.read_global("filter::mask") == struct.pack("4f", 1, 2, 3, 4)
    with pytest.raises(kbundle.InvalidArgumentError, match="being captured"):
        kernel.set_global("filter::mask", bytes(4), stream=capturing_stream(hip))


@forked
def test_a_cooperative_launch_is_dispatched_where_hip_has_one(path, version, tmp_path):
    hip, kernel = start(tmp_path, version, path)
    if version == "5" and DEBIAN_HIP == "5.2":
        with pytest.raises(kbundle.GpuRuntimeError, match=r"needs HIP 5\.5 or later"):
            kernel.launch(4, 64, *VALUES, cooperative=True)
        assert hip.calls("dispatch") == []
        return
    kernel.launch((4, 2), 64, *VALUES, lds_bytes=128, cooperative=True)
    kernel.launch_packed((4, 2), 64, LAYOUT.pack(*VALUES), lds_bytes=128, cooperative=True)
    with pytest.raises(kbundle.GpuRuntimeError, match="hipErrorCooperativeLaunchTooLarge"):
        kernel.launch(100_000, 64, *VALUES, cooperative=True)
    assert hip.api.hipGetLastError() == hip.api.hipDeviceSynchronize() == 0
    with pytest.raises(kbundle.GpuRuntimeError, match="capturing a cooperative launch"):
        kernel.launch(4, 64, *VALUES, cooperative=True, stream=capturing_stream(hip))
    dispatched = [
        (call["grid"], call["lds"], LAYOUT.unpack_from(bytes.fromhex(call["kernarg"])))
        for call in hip.calls("dispatch")
    ]
    assert dispatched == [("256,2,1", "128", VALUES)] * 2


@forked
def test_a_cluster_launch_is_refused(path, version, tmp_path):
    hip, kernel = start(tmp_path, version, path)
    with pytest.raises(kbundle.InvalidArgumentError, match="needs gfx1250 or later"):
        kernel.launch(4, 64, *VALUES, cluster=2)
    assert hip.calls("dispatch") == []
