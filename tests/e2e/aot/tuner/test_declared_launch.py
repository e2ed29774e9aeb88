"""An op whose manifest declares its arguments and grid, on the fake GPUs."""

import re
import shutil
import struct
import sys

import pytest
from support.cuda import H100_PCIE, FakeCuda, needs_cuda
from support.paths import ROOT
from support.programs import Venv
from support.tuning import FIR_HEADER, fir_tuner, outcomes

pytestmark = pytest.mark.unsanitized

SHAPE = "rows,length,taps\n2,768,5\n"
KERNEL_REFERENCE = re.compile(r"(?<=\[op.tune.reference\]\n).*", re.DOTALL)

HOST_REFERENCE = """
import array, sys

def fir(out, length, taps, coefficients, **others):
    assert any(coefficients) and len(coefficients) == taps
    for row in range(out.shape[0]):
        for i in range(length):
            reach = range(min(taps, i + 1))
            out[row, i] = sum(coefficients[k] * others["in"][row, i - k] for k in reach)

if __name__ == "__main__":
    folder, rows, length, taps = sys.argv[1], *map(int, sys.argv[2:])
    files = {name: bytearray(open(f"{folder}/{name}", "rb").read()) for name in ("out", "in")}
    views = {name: memoryview(data).cast("f", (rows, length)) for name, data in files.items()}
    coefficients = array.array("f", open(f"{folder}/coefficients", "rb").read())
    fir(length=length, taps=taps, coefficients=coefficients, **views)
    open(f"{folder}/out", "wb").write(files["out"])
"""
HOST_REFERENCES = [
    'function = "reference.py:fir"',
    f'command = ["{sys.executable}", "reference.py", "{{folder}}", "{{rows}}", "{{length}}", "5"]',
]

SERVE = """
import array, kbundle
op = kbundle.open("fir-kernels").op("fir")
op.set_global("coefficients", array.array("f", [1, 2]))
print(op.lookup(2, 768, 5).kernel.name, op.lookup(2, 769, 5).kernel.name)
"""

TYPED = """name = "demo"
[[op]]
name = "scale"
tables = ["table.csv"]
key = ["N", "dtype"]
[[op.provider]]
source = "scale.hip"
instantiate = "scale<{N}>"
[[op.tune.candidates]]
kernel = "scale"
[op.tune.launch]
grid = [1, 2, "N"]
block = "wave_size"
lds_bytes = "4 * N"
arguments = [
  { name = "x", type = "{dtype}", shape = "N", values = [0.1], output = true },
  { name = "factor", type = "fp32", value = 0.5 },
  { name = "shift", type = "int16", value = "-N" },
]
[op.tune.reference]
function = "reference.py:scale"
"""


@pytest.fixture
def tune(aot, tmp_path_factory):
    return fir_tuner(aot, tmp_path_factory.getbasetemp() / "tune-cache")


def use_reference(tune, lines, script=HOST_REFERENCE):
    tune.aot.write("reference.py", script)
    tune.aot.write("aot.toml", KERNEL_REFERENCE.sub(lines, tune.aot.read("aot.toml").decode()))


def test_the_example_goes_from_shapes_to_an_installed_wheel(aot, tune):
    result = tune(SHAPE + "1,100,256\n")
    rows = "gfx942,304,2,768,5,fir_256x1,556.00\ngfx942,304,1,100,256,fir_64x1,264.00\n"
    assert tune.table == FIR_HEADER + rows
    assert "[2/2] rows=1 length=100 taps=256" in result.stderr and "1.35x the" in result.stdout
    tried = [trial["kernel"] for trial in tune.trials]
    assert tried == ["fir_256x1", "fir_64x1", "fir_64x3", "fir_256x3", "fir_256x1", "fir_64x1"]

    tune(SHAPE, "--kernel", "fir_64x3", env={"FAKE_GPU_WRONG": "256x1:0"})
    jobs = aot.json("build", "--targets", "gfx942", "--cache-dir", tune.cache)["jobs"]
    assert (jobs["compiled"], jobs["cached"]) == (0, 3)
    aot("wheel", "fir.kbundle", "--name", "fir-kernels", "--version", "1.0", "-o", "dist")
    venv = Venv(aot.folder / "venv").add_built_kbundle()
    venv.install("--no-deps", *aot.folder.glob("dist/*.whl"))
    assert venv.run(SERVE, env=tune.gpu.env) == "fir_64x3 fir_256x1\n"


@needs_cuda
def test_the_example_is_tuned_through_cuda(aot, tune):
    tune.gpu = FakeCuda(aot.folder, H100_PCIE)
    report = tune.json("rows,length,taps\n1,3000,9\n", "--kernel", "fir_256x3")
    assert report["left_out"] == []
    assert tune.table == FIR_HEADER + "sm_90,114,1,3000,9,fir_256x3,1168.00\n"


def test_the_manuals_manifest_is_the_examples():
    page = (ROOT / "docs/tuning.md").read_text()
    shown = re.search(r"```toml\n(\[op.tune\].*?)```", page, re.DOTALL)[1]
    assert shown in (ROOT / "examples/fir/aot.toml").read_text()


def test_wrong_crashing_and_hanging_candidates_are_recorded_and_skipped(tune):
    tune.edit("[op.tune]\n", '[op.tune]\ntimeout = "3s"\n')
    faults = {"FAKE_GPU_WRONG": "256x1:770,64x1:crash,64x3:hang"}
    report = tune.json(SHAPE, env=faults)
    expected = {"fir_256x1": "wrong", "fir_64x1": "crashed", "fir_64x3": "timed out"}
    assert outcomes(report) == expected
    assert report["left_out"][0]["shape"] == {"rows": 2, "length": 768, "taps": 5}
    assert "out is wrong at row 1, column 2: 1e+09" in report["left_out"][0]["message"]
    recorded = {trial["kernel"]: trial["outcome"] for trial in tune.trials}
    assert recorded == expected | {"fir_256x3": "ok"}
    assert report["rows"][0]["default_us"] is None
    assert tune.table == FIR_HEADER + "gfx942,304,2,768,5,fir_256x3,868.00\n"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("later", "after more launches, out is wrong at row 0, column 0"),
        ("-1", "it writes before the start of out"),
        ("1536", "it writes past the end of out"),
    ],
)
def test_a_fault_that_one_look_at_the_result_would_miss_is_found(tune, fault, message):
    result = tune(SHAPE, env={"FAKE_GPU_WRONG": f"256x1:{fault}"})
    assert f"fir_256x1 is left out for rows=2 length=768 taps=5: {message}" in result.stderr
    assert "fir_64x3" in tune.table


def test_a_candidate_finds_nothing_that_the_one_before_it_left(tune):
    tune.edit("ceil_div(length, block * items)", "length / (block * items)")
    report = tune.json("rows,length,taps\n1,1024,5\n")
    assert outcomes(report) == {"fir_64x3": "wrong", "fir_256x3": "wrong"}


def test_a_grid_that_cannot_be_launched_is_the_candidates_fault(tune):
    tune.edit("ceil_div(length, block * items)", "length / (block * items)")
    (left_out,) = tune.json("rows,length,taps\n1,64,5\n")["left_out"]
    assert (left_out["candidate"], left_out["outcome"]) == ("fir_256x1", "failed")
    assert re.match(r"aot.toml:\d+: 'length / \(block \* items\)' is 0", left_out["message"])


@pytest.mark.parametrize("reference", HOST_REFERENCES)
def test_the_reference_may_run_on_the_host(tune, reference):
    use_reference(tune, reference)
    assert outcomes(tune.json(SHAPE, env={"FAKE_GPU_WRONG": "64x3:9"})) == {"fir_64x3": "wrong"}
    # It sums in doubles, and the fake GPU in floats.
    tune.edit(", atol = 1e-4", "")
    assert "no kernel gave the right result" in tune(SHAPE, status=1).stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [("pass", "it does not write out"), ("out[0, 0] = 1", "NaN at row 0, column 1"), ("1 / 0", "")],
)
def test_no_candidate_passes_against_a_broken_reference(aot, tune, body, message):
    use_reference(tune, HOST_REFERENCES[0], f"def fir(out, **others):\n    {body}\n")
    errors = tune(SHAPE, status=1).stderr
    assert (message or "the reference failed: ZeroDivisionError") in errors
    assert not (aot.folder / "table.csv").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('shape = "taps"', "shape = 257", "has 1024 bytes, and the shape needs 1028"),
        ('name = "coefficients"', 'name = "weights"', "weights"),
        ('"int32", value = "taps"', '"int64", value = "taps"', "8"),
        ('"int32", value = "length"', '"int8", value = "length"', "int8, which cannot hold 768"),
    ],
)
def test_a_declaration_that_the_kernel_does_not_fit_launches_nothing(tune, old, new, message):
    tune.edit(old, new)
    assert message in tune(SHAPE, status=1).stderr.partition("the reference failed: ")[2]
    assert not tune.gpu.calls("launch")


def test_the_key_may_choose_the_code_the_types_and_the_launch(aot, tune):
    aot.write("aot.toml", TYPED)
    kernel = "template <int N> __global__ void scale(void* x, float factor, short shift) {}"
    aot.write("scale.hip", "#include <hip/hip_runtime.h>\n" + kernel)
    script = "def scale(x, factor, shift):\n    for i in range(-shift): x[i] *= factor\n"
    aot.write("reference.py", script)
    tune.op = "scale"
    errors = tune("N,dtype\n3,torch.float16\n5,bf16\n", "--keep-going", status=1).stderr
    # The fake GPU leaves x as it was: 0.1, as each type rounds it.
    assert "x is wrong at index 0: 0.0999755859, where the reference has 0.049987793" in errors
    assert "x is wrong at index 0: 0.100097656, where the reference has 0.0500488281" in errors
    for n, launch in zip((3, 5), tune.gpu.calls("launch"), strict=True):
        assert f"scaleILi{n}E" in launch["symbol"]
        assert (launch["grid"], launch["block"]) == (f"1,2,{n}", "64,1,1")
        assert int(launch["lds"]) == 4 * n
        assert struct.unpack_from("fh", bytes.fromhex(launch["arguments"]), 8) == (0.5, -n)


def test_candidates_may_be_prebuilt(aot, tune):
    aot.write("table.csv", "rows,length,taps,kernelName\n1,1,1,fir_64x3\n")
    aot("build", "--targets", "gfx942", "--cache-dir", tune.cache)
    aot("extract", "fir.kbundle", "-o", "objects")
    (aot.folder / "table.csv").unlink()
    prebuilt = 'prebuilt = "objects/{gfx}/fir/*"\nsymbol = "_Z3firILi{block}ELi{items}EEvPfPKfii"'
    tune.edit('source = "fir.hip"\ninstantiate = "fir<{block}, {items}>"', prebuilt)
    report = tune.json("rows,length,taps\n1,192,5\n", "--keep-going")
    assert outcomes(report) == {"fir_64x1": "not built"}
    assert tune.table == FIR_HEADER + "gfx942,304,1,192,5,fir_64x3,292.00\n"


def test_a_candidate_that_does_not_compile_stops_the_run_unless_told_to_go_on(tune):
    tune.edit("  __shared__", "  static_assert(tile != 192);\n  __shared__", "fir.hip")
    errors = tune(SHAPE, "--kernel", "fir_64x3", status=1).stderr
    assert re.search(r"aot.toml:\d+: error: fir/fir_64x3", errors) and "--keep-going" in errors
    report = tune.json(SHAPE, "--kernel", "fir_64x3", "--keep-going")
    assert outcomes(report) == {"fir_64x3": "not built"} and "fir_256x1" in tune.table


def test_the_op_of_the_current_folder_needs_no_manifest_flag(aot, tune):
    aot.write("shapes.csv", SHAPE)
    flags = ("-o", "table.csv", "--cache-dir", tune.cache)
    aot("tune", "shapes.csv", "--op", "fir", *flags, env=tune.gpu.env)
    assert "fir_256x1" in tune.table
    errors = aot("tune", "shapes.csv", "--op", "iir", *flags, status=2).stderr
    assert "has no op 'iir'; it can tune fir" in errors


def test_a_copy_of_the_built_in_project_need_not_say_how_to_tune(aot, tune):
    shutil.copytree(ROOT / "kernels", aot.folder, dirs_exist_ok=True)
    (aot.folder / "gemm_reference.hip").unlink()
    manifest = aot.read("aot.toml").decode()
    aot.write("aot.toml", re.sub(r"\[op.tune\].*?(?=\[\[op\]\])", "", manifest, flags=re.DOTALL))
    tune.op = "gemm_bf16"
    tune("M,N,K\n1,1,1\n", "--kernel", "gemm_bf16_16x32x64")
    assert tune.table.endswith("\ngfx942,304,1,1,1,gemm_bf16_16x32x64,612.00\n")
    tune.op = "rmsnorm_fwd"
    assert "'rmsnorm_fwd' has no [op.tune]" in tune("dtype\nfp16\n", status=2).stderr
