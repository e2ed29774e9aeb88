"""The loader on the fake CUDA driver."""

import ctypes
import itertools
import os
import shutil
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import kbundle
import pytest
from support.cuda import A100, H100_PCIE, H100_SXM, FakeCuda, cubin, needs_cuda
from support.fake_hip import MI300X, FakeHip
from support.objects import code_object
from support.projects import gemm_project, lookup
from support.serving import forked, pack

pytestmark = pytest.mark.unsanitized

TABLE = """gfx,cu_num,M,N,K,kernelName
sm_90,132,1,1,1,wide
sm_90,114,1,1,1,narrow
gfx942,304,1,1,1,wide
"""


def use_cuda(folder, *devices, **options):
    cuda = FakeCuda(folder, *devices, **options)
    os.environ.update(cuda.env)
    return cuda


def select(cuda, device):
    api, context = ctypes.CDLL(str(cuda.library)), ctypes.c_void_p()
    assert api.cuInit(0) == api.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    assert api.cuCtxSetCurrent(context) == 0


@pytest.fixture
def mixed(aot):
    gemm_project(aot, TABLE, provider='prebuilt = "{gfx}/*"')
    for name in ("wide", "narrow"):
        aot.write(f"sm_90a/{name}.cubin", cubin("sm_90a", name))
    aot.write("gfx942/wide.co", code_object("gfx942", "wide"))
    aot("build", "--targets", "gfx942;sm_90a:132;sm_90a:114")
    return aot.folder / "demo.kbundle"


def test_native_is_found_without_making_a_context(aot):
    cuda = FakeCuda(aot.folder, H100_PCIE, A100)
    assert aot("targets", env=cuda.env).stdout == "sm_90:114\n"
    assert cuda.calls("start") and not cuda.calls("context")
    assert "CUDA_ERROR_NO_DEVICE" in aot("targets", env=FakeCuda(aot.folder).env, status=1).stderr


@pytest.mark.parametrize(
    ("drivers", "expected"),
    [
        ([], "gfx942:304"),
        (["class/kfd"], "gfx942:304"),
        (["class/kfd", "module/nvidia"], "gfx942:304"),
        (["module/nvidia"], "sm_90:132"),
    ],
)
def test_cuda_is_opened_only_on_a_host_with_nvidias_driver_alone(aot, drivers, expected):
    cuda, hip = FakeCuda(aot.folder, H100_SXM), FakeHip(aot.folder, MI300X)
    (aot.folder / "libcuda.so.1").symlink_to(cuda.library)
    # The dynamic linker's choice of HIP comes after the host's /opt/rocm, and ROCM_PATH before it.
    (aot.folder / "rocm/lib").mkdir(parents=True)
    (aot.folder / "rocm/lib/libamdhip64.so.7").symlink_to(hip.library)
    for driver in drivers:
        (aot.folder / ".sysfs" / driver).mkdir(parents=True)
    env = {name: value for name, value in (cuda.env | hip.env).items() if "LIBRARY" not in name}
    env |= {"LD_LIBRARY_PATH": aot.folder, "ROCM_PATH": aot.folder / "rocm"}
    assert aot("targets", env=env).stdout.strip() == expected
    assert bool(cuda.calls("open")) == expected.startswith("sm_")


@needs_cuda
@forked
def test_each_device_gets_its_own_table_and_module(tmp_path, mixed):
    cuda = use_cuda(tmp_path, H100_SXM, H100_PCIE, A100)
    with kbundle.open(mixed) as bundle:
        gemm = bundle.op("gemm")
        assert not cuda.calls("open")
        gemm.lookup(1, 1, 1).kernel.launch(1, 256, 0x1000, 7, stream=5, lds_bytes=200_000)
        select(cuda, 1)
        gemm.lookup(1, 1, 1).kernel.launch(1, 256, 0x1000, 7)
        with pytest.raises(kbundle.InvalidArgumentError, match="at most 256 threads"):
            gemm.lookup(1, 1, 1).kernel.launch(1, 257, 0x1000, 7)
        select(cuda, 2)
        with pytest.raises(kbundle.UnsupportedDeviceError, match="nothing for sm_80:108"):
            gemm.lookup(1, 1, 1)
    first, second = cuda.calls("launch")
    assert (first["device"], first["symbol"], first["stream"]) == ("0", "wide", "5")
    assert (second["device"], second["symbol"]) == ("1", "narrow")
    assert first["arguments"] == struct.pack("Qi", 0x1000, 7).hex()
    assert [call["device"] for call in cuda.calls("unload")] == ["0", "1"]
    assert kbundle.active_target() == "sm_80:108"


@needs_cuda
@forked
def test_a_thread_with_no_context_launches_what_another_loaded(tmp_path, mixed):
    cuda = use_cuda(tmp_path, H100_SXM)
    gemm = kbundle.open(mixed).op("gemm")
    gemm.preload()
    with ThreadPoolExecutor() as pool:
        pool.submit(gemm.lookup(1, 1, 1).kernel.launch, 1, 32, None, 1).result()
    assert len(cuda.calls("launch")) == len(cuda.calls("load")) == 1


@needs_cuda
@forked
def test_cubins_run_where_cuda_says_that_they_do(aot):
    arches = ("sm_80", "sm_86", "sm_90", "sm_90a", "sm_100a", "sm_100f", "sm_121")
    bundle = kbundle.open(pack(aot, {f"{arch}/k": cubin(arch, "k") for arch in arches}))
    chosen = {
        80: "sm_80",
        89: "sm_86",
        90: "sm_90a",
        100: "sm_100a",
        103: "sm_100f",
        107: "sm_100f",
    }
    chosen |= dict.fromkeys([75, 87, 110, 120])
    cuda = use_cuda(aot.folder, *(f"{capability},64" for capability in chosen))
    for device, arch in enumerate(chosen.values()):
        select(cuda, device)
        if arch is None:
            with pytest.raises(kbundle.UnsupportedDeviceError):
                bundle.kernel("k").load()
        else:
            bundle.kernel("k").launch(1, 1, None, 0)
            assert cuda.calls("launch")[-1]["arch"] == arch


@needs_cuda
@forked
def test_arguments_are_laid_out_as_the_cubin_says(aot):
    kernels = {
        "none": "",
        "padded": ".param .u8 a, .param .align 8 .b8 b[16], .param .u16 c",
        "large": ".param .u32 a, .param .align 4 .b8 b[5000]",
    }
    bundle = kbundle.open(pack(aot, {f"in/{k}": cubin("sm_90", k, v) for k, v in kernels.items()}))
    cuda = use_cuda(aot.folder, H100_SXM)
    bundle.kernel("none").launch(1, 1)
    bundle.kernel("padded").launch(1, 1, 1, b"x" * 16, 3)
    laid_out = ["", struct.pack("B7x16sH", 1, b"x" * 16, 3).hex()]
    assert [call["arguments"] for call in cuda.calls("launch")] == laid_out
    with pytest.raises(kbundle.InvalidArgumentError, match="more than 4096 bytes"):
        bundle.kernel("large").launch(1, 1, 1, bytes(5000))


@needs_cuda
def test_lookup_names_the_arch_that_serves_and_not_the_one_asked_for(aot, mixed):
    borrowed = lookup(aot, "sm_90:120", "--fallback", "nearest", M=1, N=1, K=1)
    assert (borrowed["target"], borrowed["borrowed_from"]) == ("sm_90:120", "sm_90a:114")
    for answer in borrowed, lookup(aot, "sm_90:132", M=1, N=1, K=1):
        assert [kernel["arch"] for kernel in answer["kernels"]] == ["sm_90a"]
    gemm_project(aot, "gfx,cu_num,M,N,K,kernelName\nsm_80,108,1,1,1,external\n")
    aot("build", "--targets", "sm_80")
    borrowed = lookup(aot, "sm_86:84", "--fallback", "nearest", M=1, N=1, K=1)
    assert (borrowed["borrowed_from"], borrowed["kernels"][0]["arch"]) == ("sm_80:108", "sm_80")


@needs_cuda
def test_doctor_loads_a_cubin_and_explains_an_old_driver(aot, mixed):
    report = aot("doctor", mixed, env=FakeCuda(aot.folder, H100_SXM).env).stdout
    assert "nvcc" in report and "sm_90:132 (active)" in report and "device loaded" in report
    report = aot("doctor", mixed, env=FakeCuda(aot.folder, H100_SXM, version=11080).env, status=1)
    assert "too new for CUDA driver 11.8" in report.stdout
    assert "nvidia-smi" in aot("doctor", mixed, env=FakeCuda(aot.folder).env, status=1).stdout


@needs_cuda
@pytest.mark.parametrize(
    ("device", "kernel", "arch"),
    [(H100_SXM, "wide", "sm_90a"), (H100_PCIE, "narrow", "sm_90a"), ("86,84", "wide", "sm_86")],
)
@forked
def test_split_wheels_serve_what_the_whole_bundle_does(aot, device, kernel, arch):
    gemm_project(aot, TABLE + ",,1,1,1,wide\n", provider='prebuilt = "{gfx}/*"')
    for each, name in itertools.product(("sm_80", "sm_86", "sm_90", "sm_90a"), ("wide", "narrow")):
        aot.write(f"{each}/{name}.cubin", cubin(each, name))
    aot("build", "--targets", "sm_80;sm_86:84;sm_90:114;sm_90a:114;sm_90a:132")
    aot("wheel", "demo.kbundle", "--name", "k", "--version", "1", "--split", "-o", "dist")
    for wheel in aot.folder.glob("dist/*.whl"):
        shutil.unpack_archive(wheel, aot.folder / "site", "zip")
    sys.path.append(str(aot.folder / "site"))
    use_cuda(aot.folder, device)
    for bundle in kbundle.open(aot.folder / "demo.kbundle"), kbundle.open("k"):
        found = bundle.op("gemm").lookup(1, 1, 1).kernel
        assert found.name == kernel
        assert bundle.read_object(found.object) == aot.read(f"{arch}/{kernel}.cubin")
