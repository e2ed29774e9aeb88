"""The loader under the real HIP 5 and 6.3, with kernels from the real compiler.

Only the HSA library below HIP is a fake. It logs what HIP loads and dispatches on each GPU.
"""

import ctypes
import os
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import kbundle
import pytest
from support.cli import Cli
from support.load_all import kernel_symbols
from support.objects import code_object
from support.paths import LOADER
from support.real_hip import DEBIAN_HIP, FAKE_HSA, ROCM_6, RealHip, require_hip
from support.serving import forked, pack

pytestmark = pytest.mark.unsanitized

# Two CU counts of one arch, and an RDNA GPU, whose CUs HIP counts in pairs.
GPUS = {
    "5": ("gfx90a:104", "gfx90a:110", "gfx1030:72"),
    "6.3": ("gfx942:304", "gfx942:80", "gfx1100:96"),
}
CODE_OBJECT_VERSIONS = {"5": 4, "6.3": 5}
TILES = (16, 32, 64)  # that each of those GPUs is tuned to

SOURCE = """
#include <hip/hip_runtime.h>

struct Strides { int values[75]; };

template <int Tile>
__global__ void __launch_bounds__(256)
    scale(float* out, char flag, double factor, short shift, Strides strides, int n) {
  __shared__ float tile[Tile];
  extern __shared__ float spare[];
  tile[threadIdx.x % Tile] = out[blockDim.x] * factor + flag;
  __syncthreads();
  out[blockIdx.x] = tile[shift] + spare[n] + strides.values[n];
}
"""

MANIFEST = """
name = "real"
[compile]
flags = ["-mcode-object-version={version}"]
[[op]]
name = "scale"
tables = ["scale.csv"]
key = ["N"]
[[op.provider]]
match = 'scale_(?P<tile>\\d+)'
source = "scale.hip"
instantiate = "scale<{{tile}}>"
"""

VALUES = [
    struct.pack("Q", 0x1122334455667788),
    b"\x7f",
    struct.pack("d", 2.5),
    struct.pack("h", -3),
    struct.pack("75i", *range(1000, 1075)),
    struct.pack("i", 77),
]
# The same as the compiler lays them out: each at a multiple of its alignment.
LAYOUT = struct.Struct("<8ss7x8s2s2x300s4s")
PACKED = LAYOUT.pack(*VALUES)


@dataclass
class Host:
    version: str
    path: Path

    @property
    def gpus(self):
        return GPUS[self.version]

    def start(self, folder):
        return RealHip(folder, self.version, *self.gpus).use()

    def image(self, device):
        """The object that the device is tuned to."""
        with kbundle.open(self.path) as bundle:
            return bundle.read_object(f"scale/scale_{TILES[device]}", target=self.gpus[device])

    def placed(self, device):
        """How the log names that object on that device."""
        return str(device), str(zlib.crc32(self.image(device)))


@pytest.fixture(scope="module", params=GPUS)
def host(request, tmp_path_factory):
    version = request.param
    require_hip(version)
    aot = Cli(tmp_path_factory.mktemp("real"))
    rows = [
        f"{gpu.replace(':', ',')},512,scale_{tile}\n"
        for gpu, tile in zip(GPUS[version], TILES, strict=True)
    ]
    aot.write("scale.csv", "gfx,cu_num,N,kernelName\n" + "".join(rows))
    aot.write("scale.hip", SOURCE)
    aot.write("aot.toml", MANIFEST.format(version=CODE_OBJECT_VERSIONS[version]))
    aot("build", "--targets", ",".join(GPUS[version]))
    return Host(version, aot.folder / "real.kbundle")


def placements(hip, kind):
    return [(call["gpu"], call["crc"]) for call in hip.calls(kind)]


def multiprocessor_count(hip, device):
    count, attribute = ctypes.c_int(), 63
    assert hip.api.hipDeviceGetAttribute(ctypes.byref(count), attribute, device) == 0
    return count.value


def launch(kernel, grid=1, **options):
    """With VALUES, as Python would write them."""
    kernel.launch(grid, 64, 0x1122334455667788, 0x7F, 2.5, -3, VALUES[4], 77, **options)


def arguments(call):
    """Without the padding, which HIP does not write."""
    return list(LAYOUT.unpack_from(bytes.fromhex(call["kernarg"])))


@forked
def test_each_device_gets_its_own_table_and_object(host, tmp_path):
    hip = host.start(tmp_path)
    with kbundle.open(host.path) as bundle:
        scale = bundle.op("scale")
        assert hip.calls("start") == []
        order = (2, 0, 1, 2, 0)
        for device in order:
            assert hip.api.hipSetDevice(device) == 0
            arch, *_, cu_count = kbundle.active_target().split(":")
            assert f"{arch}:{cu_count}" == host.gpus[device]
            row = scale.lookup(512)
            assert (row.cu_count, row.kernel.name) == (int(cu_count), f"scale_{TILES[device]}")
            launch(row.kernel)
        assert placements(hip, "load") == [host.placed(device) for device in order[:3]]
        assert placements(hip, "dispatch") == [host.placed(device) for device in order]
        assert [arguments(call) for call in hip.calls("dispatch")] == [VALUES] * len(order)


@forked
def test_closing_unloads_from_every_device_whichever_is_active(host, tmp_path):
    hip = host.start(tmp_path)
    # Nothing is launched, since HIP keeps the code of a stream's last launch after an unload.
    with kbundle.open(host.path) as bundle:
        for device in range(3):
            assert hip.api.hipSetDevice(device) == 0
            bundle.op("scale").preload()
        assert hip.calls("unload") == []
    assert sorted(placements(hip, "unload")) == [host.placed(device) for device in range(3)]


@forked
def test_threads_race_through_a_cold_bundle_on_their_own_devices(host, tmp_path):
    hip = host.start(tmp_path)
    scale = kbundle.open(host.path).op("scale")
    threads, rounds = 6, 20
    start = threading.Barrier(threads, timeout=60)

    def serve(number):
        start.wait()
        for turn in range(rounds):
            device = (number + turn) % 3
            assert hip.api.hipSetDevice(device) == 0
            # The grid tells the log which device was meant.
            launch(scale.lookup(512).kernel, grid=device + 1)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(serve, range(threads)))
    expected = [host.placed(device) for device in range(3)]
    assert sorted(placements(hip, "load")) == expected
    dispatches = hip.calls("dispatch")
    assert len(dispatches) == threads * rounds
    for call in dispatches:
        assert (call["gpu"], call["crc"]) == expected[int(call["grid"].split(",")[0]) // 64 - 1]
        assert arguments(call) == VALUES


@forked
def test_the_c_api_dispatches_the_arguments_and_sizes_that_it_is_given(host, tmp_path):
    hip = host.start(tmp_path)
    library = ctypes.CDLL(str(LOADER))
    bundle, kernel, stream = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    assert hip.api.hipSetDevice(1) == hip.api.hipStreamCreate(ctypes.byref(stream)) == 0
    assert library.kb_open(bytes(host.path), ctypes.byref(bundle)) == 0
    assert library.kb_bundle_kernel(bundle, b"scale/scale_32", None, ctypes.byref(kernel)) == 0

    config = struct.pack("8IP", 5, 3, 2, 32, 4, 2, 1024, 0, stream.value)
    buffers = [ctypes.create_string_buffer(value, len(value)) for value in VALUES]
    listed = b"".join(struct.pack("PN", ctypes.addressof(each), len(each)) for each in buffers)
    assert library.kb_launch(kernel, config, listed, ctypes.c_size_t(len(VALUES))) == 0
    for packed in (PACKED, PACKED + b"\xff" * 64):
        assert library.kb_launch_packed(kernel, config, packed, ctypes.c_size_t(len(packed))) == 0
    assert hip.api.hipStreamSynchronize(stream) == 0

    assert placements(hip, "dispatch") == [host.placed(1)] * 3
    for call in hip.calls("dispatch"):
        assert [call["symbol"]] == kernel_symbols(host.image(1))
        # A packet counts its grid in threads, and adds the kernel's own LDS to the dynamic.
        assert (call["grid"], call["block"]) == ("160,12,4", "32,4,2")
        assert int(call["lds"]) == 32 * 4 + 1024
        assert arguments(call) == VALUES
        if host.version != "5":
            # From code object v5, HIP passes the counts of blocks and threads as hidden arguments.
            hidden = bytes.fromhex(call["kernarg"])[(len(PACKED) + 7) // 8 * 8 :]
            assert struct.unpack_from("3I3H", hidden) == (5, 3, 2, 32, 4, 2)


@forked
def test_a_short_buffer_is_padded_with_zeros(host, tmp_path):
    hip = host.start(tmp_path)
    library, bundle, kernel = ctypes.CDLL(str(LOADER)), ctypes.c_void_p(), ctypes.c_void_p()
    assert library.kb_open(bytes(host.path), ctypes.byref(bundle)) == 0
    assert library.kb_bundle_kernel(bundle, b"scale/scale_16", None, ctypes.byref(kernel)) == 0
    config = struct.pack("8IP", 1, 1, 1, 64, 1, 1, 0, 0, 0)
    # The rest of PACKED lies behind each, so that a read past its end would show.
    sizes = (len(PACKED) - 1, len(PACKED) - 12, 8)
    for size in sizes:
        assert library.kb_launch_packed(kernel, config, PACKED, ctypes.c_size_t(size)) == 0
    assert hip.api.hipDeviceSynchronize() == 0
    padded = [list(LAYOUT.unpack(PACKED[:size].ljust(len(PACKED), b"\0"))) for size in sizes]
    assert [arguments(call) for call in hip.calls("dispatch")] == padded


@forked
def test_a_load_that_hip_refuses_leaves_no_error_for_the_host(host, aot):
    image = code_object(host.gpus[0].split(":")[0], "k", version=CODE_OBJECT_VERSIONS[host.version])
    # HIP needs this key of the metadata, and the loader does not.
    broken = image.replace(b"amdhsa.version", b"amdhsa.versiox")
    kernel = kbundle.open(pack(aot, {"a/k.co": broken})).kernel("k.co")
    hip = host.start(aot.folder)
    with pytest.raises(kbundle.GpuRuntimeError, match=r"hipModuleLoadData failed with hipError"):
        kernel.load()
    assert hip.api.hipGetLastError() == 0


@forked
def test_an_object_of_another_arch_never_reaches_a_gpu(host, tmp_path):
    hip = host.start(tmp_path)
    bundle = kbundle.open(host.path)
    kernel = bundle.op("scale").lookup(512).kernel
    assert hip.api.hipSetDevice(2) == 0
    with pytest.raises(kbundle.InvalidArgumentError, match="but the active device is gfx1"):
        launch(kernel)
    with pytest.raises(kbundle.NotFoundError, match=r"there is no object .* for gfx1"):
        bundle.kernel(kernel.object).load()

    # HIP agrees: it refuses those bytes on this device, and takes this device's own.
    module, wrong, right = ctypes.c_void_p(), host.image(0), host.image(2)
    assert hip.api.hipModuleLoadData(ctypes.byref(module), wrong) != 0
    assert hip.calls("load") == []
    assert hip.api.hipModuleLoadData(ctypes.byref(module), right) == 0
    assert placements(hip, "load") == [host.placed(2)]


@forked
def test_a_launch_that_hip_refuses_leaves_no_error_for_the_host(host, tmp_path):
    hip = host.start(tmp_path)
    kernel = kbundle.open(host.path).op("scale").lookup(512).kernel
    with pytest.raises(kbundle.Error, match="hipModuleLaunchKernel failed with hipError"):
        launch(kernel, lds_bytes=1 << 20)
    assert hip.api.hipGetLastError() == 0
    launch(kernel)
    assert placements(hip, "dispatch") == [host.placed(0)]


@forked
def test_visibility_and_a_cu_mask_leave_the_target_right(host, tmp_path):
    hip = host.start(tmp_path)
    os.environ.update(HIP_VISIBLE_DEVICES="1", ROC_GLOBAL_CU_MASK="0xffff")
    assert multiprocessor_count(hip, 0) == 16
    row = kbundle.open(host.path).op("scale").lookup(512)
    assert (row.cu_count, row.kernel.name) == (int(host.gpus[1].split(":")[1]), "scale_32")


@pytest.mark.parametrize(("wgp_mode", "cus_in_each"), [("1", 2), ("0", 1)])
@forked
def test_rdna_is_counted_in_compute_units(host, tmp_path, wgp_mode, cus_in_each):
    os.environ["GPU_ENABLE_WGP_MODE"] = wgp_mode
    hip = host.start(tmp_path)
    assert hip.api.hipSetDevice(2) == 0
    assert kbundle.active_target() == host.gpus[2]
    assert host.gpus[2].endswith(f":{multiprocessor_count(hip, 2) * cus_in_each}")


@forked
def test_the_features_and_the_pci_address_are_read(host, tmp_path):
    hip = host.start(tmp_path)
    sysfs = tmp_path / ".sysfs/bus/pci/devices/0000:02:00.0"
    sysfs.mkdir(parents=True)
    (sysfs / "device").write_text("0x74a2\n")
    assert hip.api.hipSetDevice(1) == 0
    assert kbundle.active_target() == host.gpus[1].replace(":", ":sramecc+:xnack-:") + ":chip=74a2"


@pytest.mark.parametrize("version", [4, 5, 6])
@forked
def test_a_code_object_loads_or_is_said_to_be_too_new(host, aot, version):
    image = code_object(host.gpus[0].split(":")[0], "k", version=version)
    kernel = kbundle.open(pack(aot, {"a/k.co": image})).kernel("k.co")
    hip = host.start(aot.folder)
    if host.version == "5" and version > {"5.2": 4, "5.7": 5}[DEBIAN_HIP]:
        message = f"v{version} is too new for HIP {DEBIAN_HIP}"
        with pytest.raises(kbundle.GpuRuntimeError, match=message):
            kernel.load()
    else:
        kernel.load()
        assert placements(hip, "load") == [("0", str(zlib.crc32(image)))]


@pytest.mark.parametrize("variable", [None, "ROCM_PATH", "ROCM_HOME", "VIRTUAL_ENV"])
def test_the_named_rocm_is_used_beside_debians_hip(aot, variable):
    if not variable and Path("/opt/rocm").exists():
        pytest.skip("this host's /opt/rocm comes before Debian's HIP")
    require_hip("5")
    hip = RealHip(aot.folder, "6.3", "gfx1201:64", "gfx90a:104")
    # aiter-aot itself links libstdc++, and conda-forge's HIP needs a newer one than Debian's.
    env = hip.gpu_env | {"LD_PRELOAD": f"{FAKE_HSA}:{ROCM_6}/lib/libstdc++.so.6"}
    rocm = aot.folder / "venv/lib/python3.12/site-packages/_rocm_sdk_core"
    (rocm / "lib").mkdir(parents=True)
    for library in (ROCM_6 / "lib").glob("*.so.*"):
        (rocm / "lib" / library.name).symlink_to(library)
    if variable:
        env[variable] = aot.folder / "venv" if variable == "VIRTUAL_ENV" else rocm
    # Debian's HIP knows no gfx1201, and takes the second GPU for the only one.
    assert aot("targets", env=env).stdout == ("gfx1201:64\n" if variable else "gfx90a:104\n")
