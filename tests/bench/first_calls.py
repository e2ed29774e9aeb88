"""First calls on a GPU: with a cold JIT, with a warm Triton cache, and from a bundle.

Run it with a Python that has PyTorch, and the kbundle package on PYTHONPATH.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CLI = Path(os.environ.get("AITER_AOT_BUILD", ROOT / "build"), "bin/aiter-aot")
RUNS = 3


def measure(work, folder):
    def first_call(cache, *launcher):
        """Inductor's own cache is empty each time."""
        env = {
            "TRITON_CACHE_DIR": str(folder / cache),
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        }
        command = [sys.executable, *launcher, ROOT / "tests/jit/torch_work.py", work]
        output = subprocess.check_output(command, env=os.environ | env)
        for name in "inductor", "unused":
            shutil.rmtree(folder / name, ignore_errors=True)
        return json.loads(output.splitlines()[-1])["seconds"]

    cold = first_call("triton")
    bundle = folder / "jit.kbundle"
    subprocess.run([CLI, "pack", folder / "triton", "-o", bundle], check=True, stdout=sys.stderr)
    size = sum(path.stat().st_size for path in (folder / "triton").rglob("*") if path.is_file())
    launcher = "-m", "kbundle.run", "--strict", bundle
    runs = [(first_call("triton"), first_call("unused", *launcher)) for _ in range(RUNS)]
    warm, served = map(statistics.median, zip(*runs, strict=True))
    times = (
        f"{served:.3f} s | {cold:.2f} s, {cold / served:.1f}x | {warm:.3f} s, {warm / served:.2f}x"
    )
    print(f"| {work} | {times} | {size / bundle.stat().st_size:.0f}x |", flush=True)


if __name__ == "__main__":
    print("| Work | From the bundle | Cold | Warm cache | Smaller than the cache |")
    for name in sys.argv[1:] or ("kernels", "model"):
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, Path(scratch))
