"""How the loader finds HIP, and picks a table and an object for each device."""

import ctypes
import ctypes.util
import os
import shutil
import threading
from pathlib import Path

import kbundle
import pytest
from support.fake_hip import MI300X, MI308X, MI355X, RX9070XT, VERSIONS, FakeHip
from support.objects import code_object
from support.serving import SHAPE, build_demo, crc, forked, pack, use_hip

pytestmark = pytest.mark.unsanitized


def mapped_hip_libraries():
    paths = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    return {path for path in paths if "libamdhip64" in path}


@pytest.mark.parametrize("version", VERSIONS)
@forked
def test_the_active_device_is_served_and_not_the_first(demo, tmp_path, version):
    hip = use_hip(tmp_path, MI355X, MI308X, MI300X, active=1, version=version)
    os.environ["CU_NUM"] = "304"
    row = kbundle.open(demo).op("gemm").lookup(*SHAPE)
    assert (row.cu_count, row["splitK"], row.kernel.name) == (80, 4, "tile_64")
    row.kernel.launch(1, 64, 0, 0)
    assert hip.calls("load") == [{"device": "1", "crc": crc("gfx942", "tile_64")}]
    assert hip.calls("fail") == [], "HIP 7 keeps a failure for the host's hipGetLastError"


@forked
def test_each_device_gets_its_own_module_once(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X, MI355X, MI355X)
    gemm = kbundle.open(demo).op("gemm")
    for device in (0, 1, 2, 0, 2):
        hip.api.hipSetDevice(device)
        gemm.lookup(*SHAPE).kernel.launch(1, 64, 0, 0)
    old, new = crc("gfx942", "tile_16"), crc("gfx950", "tile_32")
    loads = [("0", old), ("1", new), ("2", new)]
    assert [(call["device"], call["crc"]) for call in hip.calls("load")] == loads
    launches = [(call["device"], call["crc"]) for call in hip.calls("launch")]
    assert launches == [*loads, loads[0], loads[2]]


@forked
def test_a_shape_tuned_for_one_arch_misses_on_the_other(demo, tmp_path):
    hip = use_hip(tmp_path, MI355X, MI300X)
    gemm = kbundle.open(demo).op("gemm")
    assert gemm.lookup(64, 384, 7168) is None
    hip.api.hipSetDevice(1)
    assert gemm.lookup(64, 384, 7168).kernel.name == "tile_64"


@forked
def test_each_thread_has_its_own_device(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X, MI355X)
    gemm = kbundle.open(demo).op("gemm")
    names = []

    def on_the_second_device():
        hip.api.hipSetDevice(1)
        names.append(gemm.lookup(*SHAPE).kernel.name)

    thread = threading.Thread(target=on_the_second_device)
    thread.start()
    thread.join()
    assert [*names, gemm.lookup(*SHAPE).kernel.name] == ["tile_32", "tile_16"]


@forked
def test_a_kernel_of_one_arch_is_refused_on_another(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X, MI355X)
    kernel = kbundle.open(demo).op("gemm").lookup(*SHAPE).kernel
    hip.api.hipSetDevice(1)
    with pytest.raises(kbundle.InvalidArgumentError, match=r"for gfx942, but .* is gfx950"):
        kernel.launch(1, 64, 0, 0)


@pytest.mark.parametrize("cu_count", [152, 38, 20])
@forked
def test_a_partition_misses_and_is_told_the_targets(demo, tmp_path, cu_count):
    use_hip(tmp_path, f"gfx942:sramecc+:xnack-,{cu_count}")
    gemm = kbundle.open(demo).op("gemm")
    assert gemm.lookup(*SHAPE) is None
    text = gemm.explain(*SHAPE)
    assert f"gfx942:304, gfx942:80, gfx950:256, and gfx942:{cu_count} is not among" in text


@pytest.mark.parametrize("wgp_mode", ["1", "0"])
@forked
def test_rdna_is_counted_in_compute_units(demo, tmp_path, wgp_mode):
    os.environ["GPU_ENABLE_WGP_MODE"] = wgp_mode
    use_hip(tmp_path, RX9070XT)
    assert kbundle.open(demo).op("gemm").lookup(*SHAPE).cu_count == 64


@forked
def test_a_cu_mask_does_not_change_the_target(tmp_path):
    os.environ["ROC_GLOBAL_CU_MASK"] = "0xffff"
    use_hip(tmp_path, MI300X)
    assert kbundle.active_target() == "gfx942:sramecc+:xnack-:304:chip=74a1"


@pytest.mark.parametrize("version", VERSIONS)
@forked
def test_the_chip_is_read_as_each_version_allows(tmp_path, version):
    use_hip(tmp_path, MI300X, MI308X, active=1, version=version)
    if version < "7":
        # The fake puts device N on PCI bus N + 1.
        sysfs = tmp_path / ".sysfs/bus/pci/devices/0000:02:00.0"
        sysfs.mkdir(parents=True)
        (sysfs / "device").write_text("0x74a2\n")
    assert kbundle.active_target() == "gfx942:sramecc+:xnack-:80:chip=74a2"


@pytest.mark.parametrize(
    ("device", "chosen"),
    [
        ("gfx942:sramecc+:xnack+", "gfx942:xnack+"),
        ("gfx942:sramecc+:xnack-", "gfx942"),
        ("gfx950:sramecc+:xnack-", "gfx9-4-generic"),
    ],
)
@forked
def test_features_and_generic_code_are_matched_as_hip_does(aot, device, chosen):
    targets = ("gfx942:xnack+", "gfx942", "gfx9-4-generic")
    objects = {f"{i}/k.co": code_object(each, "k", version=6) for i, each in enumerate(targets)}
    bundle = kbundle.open(pack(aot, objects))
    hip = use_hip(aot.folder, f"{device},256")
    bundle.kernel("k.co").load()
    assert hip.calls("load")[0]["crc"] == crc(chosen, "k", version=6)


@forked
def test_an_unsupported_gpu_is_an_error_that_names_both_sides(aot):
    gemm = kbundle.open(build_demo(aot, "gfx950:256")).op("gemm")
    use_hip(aot.folder, "gfx1100,96")
    with pytest.raises(kbundle.UnsupportedDeviceError, match=r"gfx1100:96.* built for gfx950:256"):
        gemm.lookup(*SHAPE)


@forked
def test_a_code_object_too_new_for_the_runtime_is_named(aot):
    bundle = kbundle.open(pack(aot, {"a/k.co": code_object("gfx942", "k", version=6)}))
    use_hip(aot.folder, MI300X, version="6.1")
    with pytest.raises(kbundle.GpuRuntimeError, match=r"v6 is too new for HIP 6\.1.*version=5"):
        bundle.kernel("k.co").load()


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        ("hipGetDevice=999", kbundle.GpuRuntimeError),
        ("hipGetDevicePropertiesR0600=100", kbundle.NoDeviceError),
        ("hipModuleLoadData=2", kbundle.OutOfMemoryError),
        ("hipModuleGetFunction=500", kbundle.GpuRuntimeError),
        ("hipModuleLaunchKernel=719", kbundle.GpuRuntimeError),
    ],
)
@forked
def test_a_failed_call_is_quoted(demo, tmp_path, failure, error):
    hip = use_hip(tmp_path, MI300X, fail=failure)
    call, status = failure.split("=")
    with pytest.raises(error, match=rf"{call} failed with hipError\w+ \({status}\) in HIP 7\.1"):
        kbundle.open(demo).op("gemm").lookup(*SHAPE).kernel.launch(1, 64, 0, 0)
    assert hip.api.hipGetLastError() == 0, "the host would take the failure for its own"


@pytest.mark.parametrize(
    "call", ["hipRuntimeGetVersion", "hipDeviceGetAttribute", "hipModuleUnload"]
)
@forked
def test_a_failure_that_the_loader_can_do_without_leaves_no_error(demo, tmp_path, call):
    hip = use_hip(tmp_path, MI300X, fail=f"{call}=1")
    with kbundle.open(demo) as bundle:
        bundle.op("gemm").lookup(*SHAPE).kernel.launch(1, 64, 0, 0)
    assert {failure["call"] for failure in hip.calls("fail")} == {call}
    assert hip.api.hipGetLastError() == 0


@pytest.mark.parametrize("version", VERSIONS)
@forked
def test_a_host_with_no_gpu_says_so(tmp_path, version):
    use_hip(tmp_path, version=version)
    with pytest.raises(kbundle.NoDeviceError, match="there is no device"):
        kbundle.active_target()


@forked
def test_a_copy_that_the_process_has_loaded_is_used(tmp_path):
    hip = FakeHip(tmp_path, MI300X, MI355X)
    os.environ.update(hip.env)
    del os.environ["KBUNDLE_HIP_LIBRARY"]
    # As PyTorch does it: by its path, and with its symbols kept private.
    private = shutil.copy(hip.library, tmp_path / "libamdhip64-0a1b2c3d.so")
    ctypes.CDLL(str(private), os.RTLD_LOCAL).hipSetDevice(1)
    assert kbundle.active_target().startswith("gfx950")
    assert mapped_hip_libraries() == {str(private)}


@pytest.mark.parametrize(
    ("library", "message"),
    [("/absent/hip.so", "KBUNDLE_HIP_LIBRARY.*\n.*/absent/hip.so"), ("libm.so.6", "not a HIP")],
)
@forked
def test_a_wrong_library_is_not_passed_over(library, message):
    os.environ["KBUNDLE_HIP_LIBRARY"] = library
    with pytest.raises(kbundle.NoRuntimeError, match=message):
        kbundle.active_target()


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this host has an AMD GPU")
@pytest.mark.skipif(not ctypes.util.find_library("amdhip64"), reason="needs libamdhip64")
@forked
def test_the_real_runtime_reports_no_device(demo):
    os.environ.pop("KBUNDLE_HIP_LIBRARY", None)
    bundle = kbundle.open(demo)
    with pytest.raises(kbundle.NoDeviceError, match=r"no device: hipGetDevice .*libamdhip64\.so"):
        bundle.op("gemm").lookup(*SHAPE)
    assert len(mapped_hip_libraries()) == 1
    assert bundle.op("gemm", target="gfx942").lookup(*SHAPE).kernel.name == "tile_16"
