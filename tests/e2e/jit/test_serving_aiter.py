"""An unchanged AITER must get from the preset's bundle what it gets from its own files."""

import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.cli import Cli
from support.objects import code_object
from support.paths import BUILD, CLI, ROOT
from support.programs import run
from support.real_hip import require

pytestmark = pytest.mark.unsanitized

PACKAGE = BUILD / "ck/amd-aiter"
BLOCKSCALE = "GEMM_A8W8_BLOCKSCALE"
KEYS = {
    BLOCKSCALE: ["M", "N", "K"],
    "GEMM_A8W8_BPRESHUFFLE": ["M", "N", "K", "q_dtype_w"],
    "A8W8_BATCHED_GEMM": ["B", "M", "N", "K"],
}
# This release would merge that table in a shared folder, and keep each shape for one GPU only.
UNMERGED = {f"AITER_CONFIG_{BLOCKSCALE}": PACKAGE / "aiter/configs/a8w8_blockscale_tuned_gemm.csv"}


def build(aot, root, targets):
    aot("build", "--preset", "aiter", "--root", root, "--targets", targets, "--no-jit",
        "--keep-going", "--compression", "fast")  # fmt: skip
    return aot.folder / "aiter.kbundle"


def python(aot, interpreter, root, bundle, *words, target="gfx942:80", base=(), **more):
    """Gives the program's report and its warnings."""
    (scratch := aot.folder / "tmp").mkdir(exist_ok=True)
    env = dict(base) | aot.env | dict(zip(("GPU_ARCHS", "CU_NUM"), target.split(":"), strict=True))
    env |= {"PYTHONPATH": f"{root}:{BUILD / 'python'}", "TMPDIR": scratch, "ROCM_HOME": "/usr"}
    env |= {"AITER_JIT_DIR": aot.folder / "jit", "PATH": f"{ROOT}/tests/fakes/bin:{env['PATH']}"}
    env |= more
    launcher = ["-m", "kbundle.run", bundle] if bundle else []
    done = subprocess.run(
        [interpreter, *launcher, *words],
        env={name: str(value) for name, value in env.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    warnings = [line for line in done.stderr.splitlines() if "Warning: kbundle: " in line]
    return json.loads(done.stdout.splitlines()[-1]), warnings


def core(aot, bundle, *tables, root=PACKAGE, **options):
    script = ROOT / "tests/jit/aiter_core.py"
    return python(aot, BUILD / "ck/venv/bin/python", root, bundle, script, *tables, **options)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    require(shutil.which("hipconfig"), "needs hipconfig, which AITER runs when it is imported")
    get_package = ROOT / "examples/ck/build", "--targets", "gfx942", "--dry-run"
    run(*get_package, env={"AITER_AOT": CLI})
    return build(Cli(tmp_path_factory.mktemp("aiter")), PACKAGE, "gfx942:80")


def choices(table, key):
    return {
        tuple(row[column] for column in key): (row["kernelName"], row["kernelId"], row["splitK"])
        for row in table["rows"]
        if row["cu_num"] == 80
    }


def test_the_pinned_package_gets_the_devices_rows_and_its_objects(aot, bundle):
    own, _ = core(aot, None, *KEYS, **UNMERGED)
    served, warnings = core(aot, bundle, *KEYS)
    assert warnings == []
    for name, key in KEYS.items():
        table = served["tables"][name]
        assert table["path"].startswith("/proc/")
        assert {row["cu_num"] for row in table["rows"]} == {80}
        assert choices(table, key) == choices(own["tables"][name], key)
    assert served["asm_dir"].startswith(str(aot.folder / "tmp"))
    assert served["objects"] == own["objects"] and len(own["objects"]) > 100
    assert not list((aot.folder / "tmp").iterdir())


def test_a_table_that_the_user_names_wins(aot, bundle):
    mine = aot.write("mine.csv", "cu_num,M,N,K,kernelName\n80,1,2,3,mine\n")
    served, _ = core(aot, bundle, *KEYS, **{f"AITER_CONFIG_{BLOCKSCALE}": mine})
    assert [table["path"] == str(mine) for table in served["tables"].values()] == [1, 0, 0]


def test_another_gpu_keeps_aiters_tables_with_one_warning(aot, bundle):
    served, [warning] = core(aot, bundle, "GEMM_A8W8", "FMOE", target="gfx942:304")
    assert "the bundle is for 'gfx942:80', and not gfx942:304" in warning
    assert all(table["path"].startswith(str(PACKAGE)) for table in served["tables"].values())


def test_objects_of_another_version_are_not_served(aot, bundle):
    root = aot.folder / "other"
    for part in "aiter", "aiter_meta/hsa/gfx942/bf16gemm":
        shutil.copytree(PACKAGE / part, root / part)
    changed = min(root.rglob("*.co"))
    changed.write_bytes(code_object("gfx942", "k"))
    served, [warning] = core(aot, bundle, root=root)
    assert f"the bundle is for another version, by {changed}" in warning
    assert served["asm_dir"].startswith(str(root))


def test_a_version_with_no_known_hook_is_left_alone(aot, bundle):
    for name in "__init__", "jit/__init__", "jit/core":
        aot.write(f"future/aiter/{name}.py", "")
    served, warnings = core(aot, bundle, root=aot.folder / "future")
    assert served["asm_dir"] is None and len(warnings) == 2
    assert all("has no hook that kbundle knows" in warning for warning in warnings)


def choice_in(row):
    """AITER drops rows by `_tag` as it reads them, and one of its tables has no `cu_num`."""
    return {
        column: cell
        for column, cell in row.items()
        if column not in ("_tag", "cu_num") and not (isinstance(cell, float) and math.isnan(cell))
    }


@pytest.mark.skipif(
    not os.environ.get("ROCM_TORCH_PYTHON"), reason="needs ROCM_TORCH_PYTHON, a PyTorch for ROCm"
)
@pytest.mark.parametrize("target", ["gfx942:304", "gfx950:256"])
def test_a_checkouts_own_functions_find_the_same_rows(aot, aiter_checkout, target):
    bundle = build(aot, aiter_checkout, target)
    aot("export", bundle, "--target", target, "-o", "tables")
    # Its import compiles a module, which AITER_JIT_DIR may already hold.
    kept = {name: os.environ[name] for name in ("AITER_JIT_DIR", "ROCM_HOME") if name in os.environ}
    words = ROOT / "tests/jit/aiter_lookups.py", aot.folder / "tables"
    interpreter = Path(os.environ["ROCM_TORCH_PYTHON"])
    (own, _), (served, warnings) = (
        python(
            aot, interpreter, aiter_checkout, each, *words, target=target, base=os.environ, **kept
        )
        for each in (None, bundle)
    )
    assert warnings == [] and served["asm_dir"] != own["asm_dir"]
    assert own["rows"].keys() == served["rows"].keys() and len(own["rows"]) > 1000

    rows = {key: choice_in(row) for key, row in served["rows"].items()}
    differing = [key for key, row in own["rows"].items() if choice_in(row) != rows[key]]
    for key in differing:  # AITER takes the shape's first row, whatever its activation
        assert key.startswith("tuned_fmoe ")
        assert choice_in(own["rows"][key]) == rows[re.sub(r"Type\.\w+", "Type.Silu", key, count=1)]
    print(f"Of {len(rows)} rows, AITER takes another activation's for {len(differing)}")
