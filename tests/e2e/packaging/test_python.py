"""The kbundle package: lookups, launch arguments, errors and types."""

import ast
import ctypes
import os
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import kbundle
import pytest
from support.fake_hip import MI300X
from support.objects import code_object
from support.projects import gemm_project
from support.serving import PYTHON_PACKAGE, SHAPE, forked, use_hip

pytestmark = pytest.mark.unsanitized

MIXED_MANIFEST = """
name = "mixed"
[[op]]
name = "k"
matrix = { n = [1] }
provider = [{ source = "k.hip", instantiate = "k<{n}>" }]
"""

MIXED_SOURCE = """
#include <hip/hip_runtime.h>
template <int N>
__global__ void k(char c, double d, short s, double* out) { *out = c + d + s + gridDim.x; }
"""


class Tensor:
    def __init__(self, address):
        self.address = address

    def data_ptr(self):
        return self.address


class Dtype:
    def __str__(self):
        return "torch.bfloat16"


@pytest.fixture
def gemm(demo):
    return kbundle.open(demo).op("gemm", target="gfx942:304")


def test_a_bundle_lists_what_it_holds(demo):
    bundle = kbundle.open(str(demo))
    assert bundle.targets == ["gfx1201:64", "gfx942:304", "gfx942:80", "gfx950:256"]
    assert bundle.ops == ["gemm", "moe"]
    name = bundle.op("gemm", target="gfx950").lookup(*SHAPE).kernel.object
    assert name in bundle.objects
    assert bundle.read_object(name, target="gfx950") == code_object("gfx950", "tile_32")


def test_a_row_has_its_cells_and_its_kernel_has_settings(gemm):
    assert gemm.key == ["M", "N", "K"]
    assert gemm.lookup(*SHAPE).match == "exact"
    row = gemm.lookup(3, "512", 7168)
    assert (row.match, row.cu_count, row["splitK"]) == ("rounded", 304, 2)
    assert row.cells == {"M": 16, "N": 512, "K": 7168, "splitK": 2, "kernelName": "tile_16"}
    assert row.kernel.settings == {"tile_m": 16, "layout": "tn"}
    assert row.kernel["tile_m"] == 16
    with pytest.raises(KeyError, match="tile_x"):
        row.kernel["tile_x"]


def test_a_key_may_hold_text_booleans_and_whatever_prints_as_its_cell(demo):
    moe = kbundle.open(demo).op("moe", target="gfx942")
    assert [k.name for k in moe.lookup(8, Dtype(), True).kernels] == ["tile_32", "tile_64"]
    default = moe.lookup(8, "torch.float16", True)
    assert (default.match, default.cells, default.kernel.name) == ("default", {}, "tile_16")


def test_borrowing_is_opt_in_and_misses_are_kept(demo):
    bundle = kbundle.open(demo)
    strict = bundle.op("gemm", target="gfx942:80", record_misses=True)
    assert strict.lookup(64, 384, 7168) is None
    assert "the shape exists for gfx942:304" in strict.explain(64, 384, 7168)
    assert strict.misses() == "M,N,K\n64,384,7168\n"
    row = bundle.op("gemm", target="gfx942:80", borrow=True).lookup(64, 384, 7168)
    assert (row.match, row.cu_count) == ("borrowed", 304)


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        ((1, 2), kbundle.InvalidArgumentError, r"3 columns \(M, N, K\), not 2"),
        ((1.5, 2, 3), kbundle.InvalidArgumentError, r"'1\.5'"),
        ((2**63, 2, 3), OverflowError, "too"),
        (("1\0", 2, 3), ValueError, "NUL"),
        (range(33), TypeError, "that many key columns"),
    ],
)
def test_a_bad_key_is_refused(gemm, key, error, message):
    with pytest.raises(error, match=message):
        gemm.lookup(*key)


def test_errors_are_typed_and_carry_the_loaders_message(demo, gemm, tmp_path):
    with pytest.raises(kbundle.FileError, match=r"absent\.kbundle: cannot open"):
        kbundle.open(tmp_path / "absent.kbundle")
    with pytest.raises(kbundle.DamagedError, match="but was written with"):
        kbundle.open_bytes(demo.read_bytes()[:-1])
    with pytest.raises(kbundle.NotFoundError, match="no installed wheel has a bundle 'absent'"):
        kbundle.open("absent")
    with pytest.raises(kbundle.NotFoundError, match="no op 'conv'; the bundle has gemm, moe"):
        kbundle.open(demo).op("conv")
    with pytest.raises(kbundle.InvalidArgumentError, match="bad target 'gfx942:x'"):
        kbundle.open(demo).op("gemm", target="gfx942:x")
    external = gemm.lookup(1, 1, 1).kernel
    assert external.object is None
    with pytest.raises(kbundle.ExternalKernelError, match="'ck_tiny' is external"):
        external.launch(1, 1)


def test_a_path_need_not_be_utf8(demo, tmp_path):
    path = tmp_path / os.fsdecode(b"\xff.kbundle")
    with pytest.raises(kbundle.FileError) as raised:
        kbundle.open(path)
    assert str(raised.value).startswith(str(path))
    path.symlink_to(demo)
    assert kbundle.open(path).ops == ["gemm", "moe"]


def test_handles_of_a_closed_bundle_are_refused(demo):
    with kbundle.open(demo) as bundle:
        gemm = bundle.op("gemm", target="gfx942")
        row = gemm.lookup(*SHAPE)
        kernel = row.kernel
    bundle.close()
    for use in (bundle.verify, lambda: gemm.lookup(*SHAPE), lambda: row["M"], kernel.load):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_an_unused_bundle_is_unmapped_with_its_last_handle(demo, tmp_path):
    path = tmp_path / "copy.kbundle"
    path.write_bytes(demo.read_bytes())
    kernel = kbundle.open(path).op("gemm", target="gfx942").lookup(*SHAPE).kernel
    assert kernel.name == "tile_16" and str(path) in Path("/proc/self/maps").read_text()
    del kernel
    assert str(path) not in Path("/proc/self/maps").read_text()


@forked
def test_a_launch_passes_its_arguments_sizes_and_stream(gemm, tmp_path):
    hip = use_hip(tmp_path, MI300X)
    stream = ctypes.c_void_p()
    hip.api.hipStreamCreate(ctypes.byref(stream))
    kernel = gemm.lookup(*SHAPE).kernel
    as_in_torch = SimpleNamespace(cuda_stream=stream.value)
    kernel.launch((3, 2), [64, 2, 2], Tensor(0x7F12_3456_7000), -2, stream=as_in_torch, lds_bytes=8)
    kernel.launch(5, 256, 2**64 - 8, 2**32 - 1, stream=stream.value)
    kernel.launch(1, 1, None, 0.5)
    kernel.launch(1, 1, ctypes.c_void_p(16), b"abcd")

    calls = hip.calls("launch")
    assert [bytes.fromhex(call["arguments"]) for call in calls] == [
        struct.pack("<Qi", 0x7F12_3456_7000, -2),
        struct.pack("<QI", 2**64 - 8, 2**32 - 1),
        struct.pack("<Qf", 0, 0.5),
        struct.pack("<Q4s", 16, b"abcd"),
    ]
    assert [(call["grid"], call["block"], call["lds"], int(call["stream"])) for call in calls] == [
        ("3,2,1", "64,2,2", "8", stream.value),
        ("5,1,1", "256,1,1", "0", stream.value),
        *[("1,1,1", "1,1,1", "0", 0)] * 2,
    ]


@forked
def test_a_launch_that_disagrees_with_the_metadata_never_reaches_hip(gemm, tmp_path):
    hip = use_hip(tmp_path, MI300X)
    kernel = gemm.lookup(*SHAPE).kernel
    for arguments, message in [
        ((1, 64, 0), "takes 2 arguments, not 1"),
        ((1, 64, 0, 0, 0), "takes 2 arguments, not 3"),
        ((1, 64, 0, Tensor(8)), "argument 1 is a pointer, and its parameter is 4 bytes"),
        ((1, 64, 1.0, 0), "argument 0 is a float, and its parameter is a pointer"),
        ((1, 64, -1, 0), "argument 0 is negative"),
        ((1, 64, 0, 2**32), "argument 1 is an int that does not fit"),
        ((1, 64, 0, -(2**31) - 1), "argument 1 is an int that does not fit"),
        ((1, 64, 0, 1e39), "argument 1 is too large"),
        ((1, 64, 0, b"abc"), "argument 1 takes 4 bytes, not 3"),
        ((1, (64, 5), 0, 0), "at most 256 threads"),
        ((0, 64, 0, 0), "a size of 0"),
        ((2**26, 64, 0, 0), r"2\^32 threads"),
    ]:
        with pytest.raises(kbundle.InvalidArgumentError, match=f"launch 'tile_16': .*{message}"):
            kernel.launch(*arguments)
    for arguments in [(1, 64, "text", 0), ((), 64, 0, 0), ((1, 1, 1, 1), 64, 0, 0), (-1, 64, 0, 0)]:
        with pytest.raises(TypeError):
            kernel.launch(*arguments)
    with pytest.raises(TypeError, match="stream"):
        kernel.launch(1, 64, 0, 0, stream="default")
    assert hip.calls("launch") == hip.calls("fail") == []


@forked
def test_a_compiled_kernels_hidden_arguments_are_left_to_hip(aot):
    aot.write("aot.toml", MIXED_MANIFEST)
    aot.write("k.hip", MIXED_SOURCE)
    aot("build", "--targets", "gfx942", "-o", "k.kbundle")
    hip = use_hip(aot.folder, MI300X)
    kbundle.open(aot.folder / "k.kbundle").op("k").lookup(1).kernel.launch(1, 64, -1, 0.1, 300, 64)
    assert bytes.fromhex(hip.calls("launch")[0]["arguments"]) == struct.pack(
        "bdhP", -1, 0.1, 300, 64
    )


def test_serving_imports_nothing_else(demo):
    script = f"""
import sys
before = set(sys.modules)
import kbundle
kbundle.installed()
kbundle.open({str(demo)!r}).op("gemm", target="gfx942").lookup(1, 2, 3)
print(*{{name.split(".")[0] for name in set(sys.modules) - before}} - {{"__future__", "atexit"}})
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=PYTHON_PACKAGE, text=True)
    assert output.split() == ["kbundle"]


def test_the_stub_declares_what_the_module_has():
    stub = ast.parse((PYTHON_PACKAGE / "kbundle/_native.pyi").read_text())
    classes = {node.name: node for node in stub.body if isinstance(node, ast.ClassDef)}
    for name in ("Bundle", "Op", "Row", "Kernel", "Global"):
        declared = {node.name for node in classes[name].body if isinstance(node, ast.FunctionDef)}
        actual = set(vars(getattr(kbundle, name)))
        assert declared <= actual
        assert {member for member in actual if not member.startswith("_")} <= declared


def test_an_enum_is_text_or_a_number_as_its_column_is(aot):
    class Gelu:  # as pybind11 makes one
        def __index__(self):
            return 1

        def __str__(self):
            return "Act.Gelu"

    gemm_project(aot, "M,N,K,kernelName\n1,Act.Gelu,1,k")
    aot("build", "--targets", "gfx942")
    gemm = kbundle.open(aot.folder / "demo.kbundle").op("gemm", target="gfx942")
    assert gemm.lookup(Gelu(), Gelu(), True).match == "exact"


def test_settings_are_found_by_their_exact_names(aot):
    provider = 'prebuilt = "*.co"\nsettings = { N = "1", n = "2" }'
    gemm_project(aot, "M,N,K,kernelName\n1,1,1,k", provider=provider)
    aot.write("k.co", code_object("gfx942", "k"))
    aot("build", "--targets", "gfx942")
    row = kbundle.open(aot.folder / "demo.kbundle").op("gemm", target="gfx942").lookup(1, 1, 1)
    assert (row.kernel["N"], row.kernel["n"]) == (1, 2)
    assert "n" in row.kernel and "m" not in row.kernel
    assert "m" in row and "splitK" not in row
