"""CPU time of commands that `aiter-aot cc` runs unchanged, beside the plain ones and ccache."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from own_builds import CLI, cpu_time

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.launcher import HIP

RUNS = 61
GPU = ["--offload-arch=gfx942", "-fgpu-rdc"]
COMMANDS = {
    "A compile with `-fgpu-rdc`": [*HIP, *GPU, "-c", "k.hip", "-o", "k.o"],
    "Its link": [HIP[0], *GPU, "-nogpulib", "--hip-link", "-shared", "k.o", "-o", "k.so"],
    "A probe of a flag": [*HIP, GPU[0], "-E", "-P", "/dev/null", "-o", "/dev/null"],
}
LAUNCHERS = [], [CLI, "cc", "--targets", "gfx942"], ["ccache"]


def main(folder):
    env = os.environ | {"CCACHE_DIR": f"{folder}/ccache", "CCACHE_RECACHE": "1"}
    (folder / "k.hip").write_text("#include <hip/hip_runtime.h>\n__global__ void k() {}\n")
    print("| Command | Plain | Through `cc` | Through ccache |\n|---|---|---|---|")
    for name, command in COMMANDS.items():
        runs = [
            [cpu_time([*launcher, *command], cwd=folder, env=env)[0] for launcher in LAUNCHERS]
            for _ in range(RUNS)
        ]
        plain = statistics.median(run[0] for run in runs)
        added = [statistics.median(run[i] - run[0] for run in runs) for i in (1, 2)]
        cells = " | ".join(f"{time * 1e3:+.1f} ms, {time / plain:+.1%}" for time in added)
        print(f"| {name} | {plain * 1e3:.0f} ms | {cells} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
