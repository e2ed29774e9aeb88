"""The main job on real input: AITER's generator and its Composable Kernel GEMMs."""

import json
import os
import subprocess

import pytest
from support.load_all import load_all
from support.needs import needs_fp16
from support.paths import CLI, ROOT
from support.programs import run
from support.projects import lookup
from support.real_hip import RealHip

pytestmark = pytest.mark.unsanitized

OP = "a8w8_blockscale_tuned_gemm"


def example(aot, *flags):
    command = [ROOT / "examples/ck/build", "--json", "--cache-dir", "cache", *flags]
    env = os.environ | {"AITER_AOT": str(CLI)}
    result = subprocess.run(command, cwd=aot.folder, env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout)


def test_each_target_needs_only_the_units_that_its_rows_name(aot):
    report = example(aot, "--targets", "gfx942:304;gfx942:80;gfx950:256", "--dry-run")
    assert report["by_target"] == {
        "gfx942:80": {"rows": 117, "jobs": 20},
        "gfx942:304": {"rows": 117, "jobs": 18},
        "gfx950:256": {"rows": 546, "jobs": 28},
    }


@needs_fp16
def test_a_row_resolves_to_ck_kernels_that_the_real_hip_loads(aot):
    RealHip(aot.folder, "6.3", "gfx942:304")  # so that its absence shows before the compile
    flags = ("--targets", "gfx942:304", "--shard", "1/9", "-o", "demo.kbundle")
    assert example(aot, *flags)["jobs"]["compiled"] == 2
    assert example(aot, *flags)["jobs"]["cached"] == 2

    (kernel,) = lookup(aot, "gfx942:304", op=OP, M=16, N=1536, K=7168)["kernels"]
    loaded = load_all(aot.folder / "demo.kbundle")["gfx942:304"]
    assert sorted(loaded) == kernel["objects"]
    aot("extract", "demo.kbundle", "-o", "out")
    for name, symbols in loaded.items():
        assert any(symbol.startswith("_ZN2ck27kernel_gemm_xdl_cshuffle_v3") for symbol in symbols)
        code = run("llvm-objdump-22", "-d", aot.folder / "out/gfx942" / name)
        assert "v_mfma_f32_16x16x32_fp8_fp8" in code
