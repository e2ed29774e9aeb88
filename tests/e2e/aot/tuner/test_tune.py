"""The tuner on the fake GPUs, where a kernel's time is 100 us plus the area of its grid."""

import re

import pytest
from support.cuda import H100_PCIE, FakeCuda, needs_cuda
from support.fake_hip import MI300X, FakeHip
from support.paths import ROOT
from support.tuning import Tuner

pytestmark = pytest.mark.unsanitized

HEADER = "gfx,cu_num,M,N,K,kernelName,us\n"
SMALL, DEFAULT = "gemm_bf16_16x32x64", "gemm_bf16_64x64x64"


@pytest.fixture
def tune(aot, tmp_path_factory):
    cache = tmp_path_factory.getbasetemp() / "tune-cache"

    def run(shapes, *flags, op="gemm_bf16", kernel=SMALL, gpu=None, env=None, **options):
        aot.write("shapes.csv", shapes)
        env = (gpu or FakeHip(aot.folder, MI300X)).env | (env or {})
        arguments = ("shapes.csv", "--op", op, "--kernel", kernel, "-o", "table.csv", *flags)
        return aot("tune", *arguments, "--cache-dir", cache, env=env, **options)

    return run


def test_the_quickest_kernel_replaces_only_this_targets_rows(aot, tune):
    others = "# by the model\n" + HEADER + "gfx942,80,3,70,9,a,\ngfx950, 304 ,3,70,9,b,1.5\n"
    kept = "gfx942,304,1,1,1,c,\n"
    aot.write("table.csv", others + "GFX942,304,3,70,9.0,d,\n" + kept + "gfx942,304,3,70,9,e,1")
    result = tune("K;N;M\n9;70;3\n8;64;64\n9;70;3\n")
    new = f"gfx942,304,3,70,9,{SMALL},1636.00\n{kept}gfx942,304,64,64,8,{DEFAULT},4196.00\n"
    assert aot.read("table.csv").decode() == others + new
    assert "2 rows for gfx942:304, 2.25x as quick as the default" in result.stdout


def test_a_table_keeps_its_own_columns_and_marks(aot, tune):
    table = "us;note;kernelName;K;N;M;cu_num;gfx\n1,5;x;a;1;1;1;80;gfx942\n"
    aot.write("table.csv", table)
    tune("M,N,K\n1,1,1\n")
    assert aot.read("table.csv").decode() == table + f"612,00;;{SMALL};1;1;1;304;gfx942\n"


@needs_cuda
def test_the_scaled_gemm_is_tuned_through_cuda_and_the_table_builds(aot, tune):
    cuda, kernel = FakeCuda(aot.folder, H100_PCIE), "gemm_a8w8_16x32x64"
    result = tune("M,N,K\n70,90,33\n", op="gemm_a8w8", kernel=kernel, gpu=cuda)
    assert "left out" not in result.stderr
    assert aot.read("table.csv").decode() == HEADER + f"sm_90,114,70,90,33,{kernel},7780.00\n"
    flags = ("--overlay", "gemm_a8w8=table.csv", "--dry-run")
    assert aot.json("build", *flags, env=cuda.env)["by_target"]["sm_90:114"]["rows"] == 1


@pytest.mark.parametrize(
    ("m", "element", "fault"),
    [
        (3, 7, "wrong at row 1, column 2"),
        (3, 15, "writes past the end"),
        (2000, 9999, "wrong at row 1999, column 4"),
    ],
)
def test_a_quick_kernel_that_is_wrong_is_never_chosen(aot, tune, m, element, fault):
    result = tune(f"M,N,K\n{m},5,9\n", env={"FAKE_GPU_WRONG": f"16x32:{element}"})
    assert f"{SMALL} is left out for M={m} N=5 K=9" in result.stderr and fault in result.stderr
    assert DEFAULT in aot.read("table.csv").decode()


def test_a_shape_that_cannot_run_leaves_the_table_alone_unless_told_to_go_on(aot, tune):
    aot.write("table.csv", HEADER)
    shapes = "M,N,K\n1,1,1\n100000,1000,1\n"
    assert "M=100000 N=1000 K=1: the GPU is out of memory" in tune(shapes, status=1).stderr
    assert aot.read("table.csv").decode() == HEADER
    tune(shapes, "--keep-going")
    assert aot.read("table.csv").decode() == HEADER + f"gfx942,304,1,1,1,{SMALL},612.00\n"


def test_bad_input_is_refused_before_anything_runs(aot, tune):
    hip = FakeHip(aot.folder, MI300X)
    errors = tune("M,N,K\n0,1,1\n1,x,1\n1,1,200000\n", gpu=hip, status=1).stderr
    assert all(f"shapes.csv:{line}: error" in errors for line in (2, 3, 4))
    assert "no shapes" in tune("M,N,K\n", gpu=hip, status=1).stderr
    assert "no provider" in tune("M,N,K\n1,1,1\n", kernel="tile", gpu=hip, status=1).stderr
    aot.write("table.csv", "M,N,K\n1,1,1\n")
    assert "kernelName" in tune("M,N,K\n1,1,1\n", gpu=hip, status=1).stderr
    assert aot.read("table.csv") == b"M,N,K\n1,1,1\n" and not hip.calls("load")


def test_an_old_row_is_known_by_the_target_that_a_build_gives_it(aot, tune):
    kept = HEADER + ",80,1,1,1,a,1\n,,1,1,1,b,1\n"
    aot.write("table.csv", kept + ",304,1,1,1,c,1\nnan,304,1,1,1,d,1\n")
    tune("M,N,K\n1,1,1\n")
    assert aot.read("table.csv").decode() == kept + f"gfx942,304,1,1,1,{SMALL},612.00\n"


@pytest.mark.parametrize("flag", ["--trace", "--compile-commands"])
def test_no_other_output_replaces_the_shapes_or_the_table(aot, tune, flag):
    shapes = "M,N,K\n1,1,1\n"
    assert "also the table" in tune(shapes, flag, "./table.csv", status=2).stderr
    aot.write("table.csv", HEADER)
    (aot.folder / "link").symlink_to("shapes.csv")
    for name in ("shapes.csv", "table.csv", "link"):
        assert "also an input" in tune(shapes, flag, name, status=2).stderr
    assert (aot.read("shapes.csv").decode(), aot.read("table.csv").decode()) == (shapes, HEADER)


@pytest.mark.parametrize(("op", "size"), [("gemm_a8w8", 1), ("gemm_bf16", 2)])
def test_the_candidates_are_each_size_at_the_two_deepest_steps_that_fit(aot, op, size):
    manifest = (ROOT / "kernels/aot.toml").read_text()
    manifest = re.sub(r'source = "gemm_\w+.hip"\ninstantiate = .*', "external = true", manifest)
    manifest = re.sub(r"\[op.tune.launch\].*?(?=\[\[op\]\])", "", manifest, flags=re.DOTALL)
    how = '[op.tune]\ncommand = ["echo", "us=1"]\nwarmup = 0\nrepeats = 1'
    aot.write("aot.toml", manifest.replace("[op.tune]", how))
    tuner = Tuner(aot, aot.folder / "cache", op)
    tuner("M,N,K\n1,1,1\n")
    steps = {}
    for trial in tuner.trials:
        m, n, k = map(int, trial["kernel"].rpartition("_")[2].split("x"))
        steps.setdefault((m, n), []).append(k * size)
    assert len(steps) == 11
    for (m, n), found in steps.items():
        fitting = [step for step in (64, 128, 256, 512) if (m + n) * (step + 16) <= 65536]
        assert sorted(found) == fitting[-2:]
