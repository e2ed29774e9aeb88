"""Triton's kernels, plain and Inductor's, must run from a bundle with no cache and no compiler."""

import json
import shutil
import sys

import pytest
from support.paths import BUILD, ROOT
from support.programs import run

WORK = ROOT / "tests/jit/torch_work.py"


@pytest.mark.parametrize("work", ["kernels", "model"])
def test_a_packed_cache_serves_a_strict_run_with_equal_outputs(aot, target, torch, work):
    if torch is None:
        pytest.skip("needs a PyTorch for this GPU")
    caches = aot.folder / f"{work}-caches"
    env = {"TRITON_CACHE_DIR": caches / "triton", "TORCHINDUCTOR_CACHE_DIR": caches / "inductor"}
    # Otherwise Inductor picks among reductions by timing, and they round differently.
    env["TORCHINDUCTOR_DETERMINISTIC"] = 1

    def digest(*launcher, **more):
        output = run(sys.executable, *launcher, WORK, work, env=env | more)
        return json.loads(output.splitlines()[-1])["digest"]

    expected = digest()
    bundle = aot.folder / f"{work}.kbundle"
    aot("pack", caches / "triton", "--targets", target, "-o", bundle)
    shutil.rmtree(caches)
    launcher = "-m", "kbundle.run", "--strict", bundle
    for threads in 1, 8:  # Inductor's keys depend on which process compiles
        more = {"PYTHONPATH": BUILD / "python", "TORCHINDUCTOR_COMPILE_THREADS": threads}
        assert digest(*launcher, CC="false", **more) == expected
        assert not list(caches.rglob("*.ttir")), "Triton compiled"
        assert work == "model" or not caches.exists()
        shutil.rmtree(caches, ignore_errors=True)
