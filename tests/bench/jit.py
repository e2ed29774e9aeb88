"""Triton and AITER from a bundle, beside their own caches. Prints the tables of docs/benchmarks.md.

Run it with the Python of a PyTorch for ROCm, with that ROCm's tools on the PATH:

    python tests/bench/jit.py AITER

AITER is a checkout. Kernels go as far as the dispatch, under the real HIP over the stand-in HSA.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.cli import Cli
from support.jit import TRITONS, Jit
from support.paths import BUILD, ROOT

TARGET = "gfx950:256"  # of the lookup. Kernels are for gfx942, since HIP 6.3 knows no later arch
RUNS = 5

TINY_KERNELS = """
import time, triton_scale
start = time.perf_counter()
triton_scale.launch([str(2**power) for power in range(4, 14)])
print(time.perf_counter() - start)
"""

FIRST_LOOKUP = """
import time, no_gpu
from aiter.jit.core import AITER_CONFIGS
from aiter.ops.gemm_op_a8w8 import get_CKGEMM_config
start = time.perf_counter()
row = get_CKGEMM_config(16, 512, 7168, AITER_CONFIGS.AITER_CONFIG_GEMM_A8W8_BLOCKSCALE_FILE)
print(time.perf_counter() - start, row["kernelName"], row["splitK"])
"""


def first_calls(name, aot, script, **more):
    jit = Jit(aot, TRITONS[0])

    def run(*launcher, **env):
        output, dispatches = jit.python(*launcher, script, env=more | env)
        return float(output.splitlines()[-1]), [call["crc"] for call in dispatches]

    cold, expected = run(**jit.compiling)
    cache = aot.folder / ".home/.triton/cache"
    kernels = aot.json("pack", cache, "-o", "jit.kbundle")["objects"]
    size = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
    packed = len(aot.read("jit.kbundle"))
    launcher = "-m", "kbundle.run", "--strict", "jit.kbundle"
    runs = [(run(**jit.compiling), run(*launcher)) for _ in range(RUNS)]
    assert all(code == expected for pair in runs for _, code in pair)
    warm, served = (statistics.median(run[0] for run in side) for side in zip(*runs, strict=True))
    print(
        f"| {name}, {kernels} kernels | {packed:,} bytes | {size:,} bytes, {size / packed:.0f}x"
        f" | {served:.3f} s | {cold:.1f} s, {cold / served:.0f}x"
        f" | {warm:.3f} s, {warm / served:.2f}x |",
        flush=True,
    )


def first_lookup(aot, aiter):
    aot("build", "--preset", "aiter", "--root", aiter, "--targets", TARGET, "--no-jit")
    script = aot.write("lookup.py", FIRST_LOOKUP)
    env = os.environ | {"PYTHONPATH": f"{aiter}:{BUILD / 'python'}:{ROOT / 'tests/jit'}"}
    env |= dict(zip(("GPU_ARCHS", "CU_NUM"), TARGET.split(":"), strict=True))
    env["PATH"] = f"{ROOT}/tests/fakes/bin:{env['PATH']}"

    def run(*launcher):
        output = subprocess.check_output([sys.executable, *launcher, script], env=env, text=True)
        seconds, *row = output.splitlines()[-1].split()
        return float(seconds), tuple(row)

    launcher = "-m", "kbundle.run", aot.folder / "aiter.kbundle"
    runs = [(run(), run(*launcher)) for _ in range(RUNS)]
    assert len({row for pair in runs for _, row in pair}) == 1
    own, served = (statistics.median(run[0] for run in side) for side in zip(*runs, strict=True))
    print(f"First tuned lookup: {served * 1000:.1f} ms; AITER's {own:.2f} s, {own / served:.0f}x")


if __name__ == "__main__":
    aiter = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        tiny, gemms, tables = (Cli(Path(tempfile.mkdtemp(dir=scratch))) for _ in range(3))
        print("| Work | Bundle | Cache | First calls | Cold JIT | Warm cache |")
        first_calls("Tiny", tiny, tiny.write("work.py", TINY_KERNELS))
        packages = f"{BUILD / 'jit' / TRITONS[0]}:{aiter}:{BUILD / 'python'}"
        work = shutil.copy(ROOT / "tests/jit/aiter_gemms.py", gemms.folder)
        first_calls("AITER's GEMMs", gemms, work, PYTHONPATH=packages, AITER_TRITON_ONLY=1)
        first_lookup(tables, aiter)
