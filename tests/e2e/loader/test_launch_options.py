"""Cooperative, cluster and packed launches, and the types of arguments, on the fake runtimes."""

import ctypes
import os
import struct

import kbundle
import pytest
from support.compiled import ARCHES, compiled, launched, use_gpu
from support.cuda import A100, H100_SXM, FakeCuda, cubin, needs_cuda
from support.fake_hip import MI300X
from support.objects import code_object
from support.paths import LOADER
from support.serving import forked, pack, use_hip

pytestmark = pytest.mark.unsanitized

GFX1250 = "gfx1250,256"
PACKED = struct.pack("Pi", 16, 7)
INVALID_ARGUMENT = 4

TYPED = """
struct Pair { int a, b; };
enum class Mode { one, two };
template <typename T, int N> struct Array { T values[N]; };

__global__ void plain(const float*, int, float, double, bool, unsigned long) {}
extern "C" __global__ void unmangled(float*, int, float) {}
__global__ void other(Pair, Mode, Pair*, const Pair*, Pair, float) {}

namespace ns {
template <typename A, int N, typename B>
__global__ void mixed(B, A, const B*, Array<A, 2 * N>, B, A) {}
template __global__ void mixed<int, 1, float>(float, int, const float*, Array<int, 2>, float, int);
template <typename... T> __global__ void many(char, T...) {}
template __global__ void many(char, double, int*, long);
template <typename T> __global__ void nested(typename T::type, T*, float, int) {}
struct Traits { using type = short; };
template __global__ void nested<Traits>(short, Traits*, float, int);
}
"""
# Unknown, pointer, integer and float, in the order of kb_type.
TYPES = {
    "plain": "piffii",
    "other": "??pp?f",
    "mixed": "fip?fi",
    "many": "ifpi",
    "nested": "?pfi",
}


def one_kernel(aot, image):
    return kbundle.open(pack(aot, {"a/k": image})).kernel("k")


def typed_kernels(aot, arch):
    """The bundle's path, and the symbol for each name."""
    path = pack(aot, {"a/k": compiled(arch, TYPED)})
    symbols = kbundle.open(path).symbols("k", target=arch)
    return path, {name: s for s in symbols for name in [*TYPES, "unmangled"] if name in s}


def c_kernel(path, symbol=None):
    library, bundle, kernel = ctypes.CDLL(str(LOADER)), ctypes.c_void_p(), ctypes.c_void_p()
    library.kb_last_error.restype = ctypes.c_char_p
    assert library.kb_open(bytes(path), ctypes.byref(bundle)) == 0
    assert library.kb_bundle_kernel(bundle, b"k", symbol, ctypes.byref(kernel)) == 0
    return library, kernel


def use_cuda(folder, device):
    cuda = FakeCuda(folder, device)
    os.environ.update(cuda.env)
    return cuda


@pytest.mark.parametrize("arch", ARCHES)
@forked
def test_types_are_read_from_what_each_compiler_mangles(aot, arch):
    path, symbols = typed_kernels(aot, arch)
    use_gpu(aot.folder, arch)
    found = {}
    for name, symbol in symbols.items():
        library, kernel = c_kernel(path, symbol.encode())
        outputs = ctypes.c_void_p(), ctypes.POINTER(ctypes.c_int)(), ctypes.c_size_t()
        assert library.kb_kernel_signature(kernel, *map(ctypes.byref, outputs)) == 0
        found[name] = "".join("?pif"[kind] for kind in outputs[1][: outputs[2].value])
    assert found == TYPES | {"unmangled": "p??" if arch == "gfx942" else "???"}


@pytest.mark.parametrize("arch", ARCHES)
@forked
def test_python_converts_an_int_and_refuses_a_float_by_the_parameters_type(aot, arch):
    path, symbols = typed_kernels(aot, arch)
    runtime, kernel = use_gpu(aot.folder, arch), kbundle.open(path).kernel("k", symbols["plain"])
    kernel.launch(1, 1, 16, 4, 2, -3, True, 5)
    kernel.launch(1, 1, 16, ctypes.c_int(4), ctypes.c_float(2), -3.0, 1, 5)
    assert launched(runtime) == [struct.pack("Pifd?L", 16, 4, 2, -3, True, 5)] * 2
    for arguments, message in [
        ((16, 4.0, 2, 3, 1, 5), "1 is a float, and its parameter is an integer of 4 bytes"),
        ((16, ctypes.c_float(4), 2, 3, 1, 5), "1 is a float"),
        ((16, 4, 2, 3, 1, 5.0), "5 is a float"),
        ((16.0, 4, 2, 3, 1, 5), "0 is a float, and its parameter is a pointer"),
        ((16, 4, ctypes.c_int(2), 3, 1, 5), "2 has the bytes of an integer"),
        ((16, 4, 2, None, 1, 5), "3 is a pointer, and its parameter is a float of 8 bytes"),
    ]:
        with pytest.raises(kbundle.InvalidArgumentError, match=f"argument {message}"):
            kernel.launch(1, 1, *arguments)
    assert len(launched(runtime)) == 2


# Each kernel takes a pointer and four bytes, whatever its name says.
@pytest.mark.parametrize(
    ("symbol", "is_trusted"),
    [
        ("_Z1kPfi", True),
        ("_Z1kPfl", False),
        ("_Z1kPfii", False),
        ("_Z1kPfi$", False),
        ("_Z1kS9_i", False),
        ("_ZN5aiter4gemmE", False),
        pytest.param("_Z1k" + "P" * 100_000 + "fi", False, id="deep"),
    ],
)
@forked
def test_a_name_counts_only_if_it_agrees_with_the_metadata(aot, symbol, is_trusted):
    hip, kernel = use_hip(aot.folder, MI300X), one_kernel(aot, code_object("gfx942", symbol))
    if is_trusted:
        with pytest.raises(kbundle.InvalidArgumentError, match="argument 1 is a float"):
            kernel.launch(1, 1, 16, 0.5)
    else:
        kernel.launch(1, 1, 16, 0.5)
    assert launched(hip) == ([] if is_trusted else [struct.pack("Pf", 16, 0.5)])


@forked
def test_python_launches_with_a_packed_buffer(aot):
    hip, kernel = use_hip(aot.folder, MI300X), one_kernel(aot, code_object("gfx942", "k"))

    class Arguments(ctypes.Structure):
        _fields_ = (("data", ctypes.c_void_p), ("count", ctypes.c_int))

    for buffer in (PACKED, bytearray(PACKED), Arguments(16, 7), memoryview(PACKED)[:9]):
        kernel.launch_packed((2, 3), 64, buffer, lds_bytes=32)
    assert launched(hip) == [PACKED] * 4
    assert {(call["grid"], call["lds"]) for call in hip.calls("launch")} == {("2,3,1", "32")}
    with pytest.raises(TypeError):
        kernel.launch_packed(1, 64, "text")


@pytest.mark.parametrize("arch", ARCHES)
@forked
def test_a_cooperative_launch_passes_its_arguments_or_is_too_large(aot, arch):
    path, symbols = typed_kernels(aot, arch)
    runtime, kernel = use_gpu(aot.folder, arch), kbundle.open(path).kernel("k", symbols["many"])
    packed = struct.pack("bdPl", 1, 2.5, 16, -4)
    kernel.launch(8, 64, 1, 2.5, 16, -4, lds_bytes=48, cooperative=True)
    kernel.launch_packed(8, 64, packed, lds_bytes=48, cooperative=True)
    with pytest.raises(kbundle.GpuRuntimeError, match=r"Launch\w+ failed"):
        kernel.launch_packed(1000, 64, packed, cooperative=True)
    assert launched(runtime) == [packed] * 2
    assert {(call["cooperative"], call["lds"]) for call in runtime.calls("launch")} == {("1", "48")}


@forked
def test_hip_launches_clusters_and_refuses_what_it_would_drop(aot):
    hip = use_hip(aot.folder, GFX1250, version="7.15")
    kernel = one_kernel(aot, code_object("gfx1250", "k"))
    kernel.launch((8, 4), 64, 16, 7, cluster=(4, 2), lds_bytes=8)
    kernel.launch_packed((8, 4), 64, PACKED, cluster=[4, 2, 1], lds_bytes=8)
    for options, message in [
        ({"cluster": 3}, "clusters of 3x1x1 blocks do not divide its grid of 512x1x1"),
        ({"cluster": (2, 0)}, "do not divide"),
        ({"cluster": (0, 0, 0)}, "a size of 0"),
        ({"cluster": 256}, "more than 255"),
        ({"cluster": 2, "cooperative": True}, "no cooperative launch with clusters"),
    ]:
        with pytest.raises(kbundle.InvalidArgumentError, match=message):
            kernel.launch(512, 64, 16, 7, **options)
    assert launched(hip) == [PACKED] * 2
    sizes = {(c["grid"], c["block"], c["cluster"], c["lds"]) for c in hip.calls("launch")}
    assert sizes == {("8,4,1", "64,1,1", "4,2,1", "8")}


@forked
def test_a_kernel_with_its_own_cluster_takes_no_other(aot):
    source = 'extern "C" __global__ __attribute__((cluster_dims(2, 2, 1))) void k(int*, int) {}'
    hip = use_hip(aot.folder, GFX1250, version="7.15")
    kernel = one_kernel(aot, compiled("gfx1250", source))
    kernel.launch((4, 4), 64, 16, 7, cluster=(2, 2))
    with pytest.raises(kbundle.InvalidArgumentError, match="compiled for clusters of 2x2x1"):
        kernel.launch((4, 4), 64, 16, 7, cluster=4)
    assert launched(hip) == [PACKED]


@pytest.mark.parametrize(
    ("device", "version", "message"),
    [
        (MI300X, "7.15", "needs gfx1250 or later, and the active device is gfx942"),
        (GFX1250, "7.1", "this HIP may have no cluster launch"),
        (GFX1250, "5.7", "needs hipDrvLaunchKernelEx, which HIP 5.7 .* lacks"),
    ],
)
@forked
def test_a_cluster_launch_never_becomes_a_plain_one(aot, device, version, message):
    hip = use_hip(aot.folder, device, version=version)
    kernel = one_kernel(aot, code_object(device.split(",")[0].split(":")[0], "k"))
    with pytest.raises(kbundle.Error, match=message):
        kernel.launch(4, 64, 16, 7, cluster=2)
    assert launched(hip) == [] and hip.api.hipGetLastError() == 0


@pytest.mark.parametrize(
    ("options", "version", "is_captured"),
    [
        ({"cooperative": True}, "7.0", False),
        ({"cooperative": True}, "7.1", True),
        ({"cluster": 2}, "7.14", False),
        ({"cluster": 2}, "7.15", True),
    ],
)
@forked
def test_a_launch_that_hip_would_leave_out_of_a_graph_is_refused(
    aot, options, version, is_captured
):
    hip = use_hip(aot.folder, GFX1250, version=version)
    kernel = one_kernel(aot, code_object("gfx1250", "k"))
    kernel.launch(4, 64, 16, 7, **options)
    hip.api.hipStreamBeginCapture(None, 0)
    if is_captured:
        kernel.launch(4, 64, 16, 7, **options)
    else:
        with pytest.raises(kbundle.GpuRuntimeError, match=r"capturing a \w+ launch needs HIP"):
            kernel.launch(4, 64, 16, 7, **options)
    assert len(launched(hip)) == 1 + is_captured


@needs_cuda
@forked
def test_cuda_launches_clusters_of_any_size_that_the_device_has(aot):
    cuda, kernel = use_cuda(aot.folder, H100_SXM), one_kernel(aot, cubin("sm_90", "k"))
    kernel.launch((4, 4), 64, 16, 7, cluster=2, cooperative=True)
    kernel.launch((4, 4), 64, 16, 7, cluster=(4, 4))
    with pytest.raises(kbundle.GpuRuntimeError, match="cuLaunchKernelEx failed"):
        kernel.launch(32, 64, 16, 7, cluster=32)
    assert launched(cuda) == [PACKED] * 2
    given = [(call["cluster"], call.get("cooperative")) for call in cuda.calls("launch")]
    assert given == [("2,1,1", "1"), ("4,4,1", None)]


@needs_cuda
@forked
def test_cuda_has_no_clusters_before_sm_90(aot):
    cuda, kernel = use_cuda(aot.folder, A100), one_kernel(aot, cubin("sm_80", "k"))
    with pytest.raises(kbundle.InvalidArgumentError, match="the active device is sm_80"):
        kernel.launch(4, 64, 16, 7, cluster=2)
    assert launched(cuda) == []


@forked
def test_the_c_api_takes_no_options_but_no_unknown_ones(aot):
    hip = use_hip(aot.folder, MI300X)
    library, kernel = c_kernel(pack(aot, {"a/k": code_object("gfx942", "k")}))
    config = struct.pack("8IP", 1, 1, 1, 64, 1, 1, 0, 0, 0)

    def launch(options):
        return library.kb_launch_packed_ex(kernel, config, options, PACKED, ctypes.c_size_t(12))

    assert launch(None) == launch(bytes(64)) == 0
    for options, message in [(b"\2" + bytes(63), b"flag"), (bytes(63) + b"\1", b"reserved")]:
        assert launch(options) == INVALID_ARGUMENT and message in library.kb_last_error()
    assert launched(hip) == [PACKED] * 2
    assert not any("cooperative" in call for call in hip.calls("launch"))
