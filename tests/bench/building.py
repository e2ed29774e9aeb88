"""Times `aiter-aot build` against Ninja, which runs one ordinary clang command for each job.

Usage: python3 tests/bench/building.py [small] [builtin] [unchanged] [preset] [planning] [prebuilt]
Prints the table in docs/benchmarks.md. `preset` needs AITER_ROOT, a checkout of ROCm/aiter.
"""

import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CLI = Path(os.environ.get("AITER_AOT_BUILD", ROOT / "build")).resolve() / "bin/aiter-aot"
THREADS = f"-j{len(os.sched_getaffinity(0))}"
DEVICE_ONLY = ("--offload-device-only", "--no-gpu-bundle-output")

SOURCE = """\
#include <hip/hip_runtime.h>

template <int N>
__global__ void small(float* out, const float* in, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = in[i] * N + expf(in[i]);
}
"""

MANIFEST = """\
name = "small"
[[op]]
name = "small"
tables = ["small.csv"]
key = ["M"]
[[op.provider]]
match = 'small_(?P<n>\\d+)'
source = "small.hip"
instantiate = "small<{n}>"
"""

# Fills a cache in seconds: it gives every job the object, the headers and the steps of a real one.
REPLAY = """\
#!/bin/bash
for argument; do
  [[ $previous == -o ]] && out=$argument
  [[ $argument == *.d ]] && depfile=$argument
  previous=$argument
done
{ cat real.co; echo "$out"; } >"$out"
echo "$out: $(<real.headers)" >"${depfile:-/dev/null}"
echo "$(<real.steps)" >"${CC_PRINT_OPTIONS_FILE:-/dev/null}"
"""


def measure(command, folder):
    """Wall seconds and standard output."""
    start = time.perf_counter()
    result = subprocess.run(command, cwd=folder, capture_output=True)
    seconds = time.perf_counter() - start
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return seconds, result.stdout


def build(folder, *flags, targets="gfx942:304"):
    command = [CLI, "build", "--targets", targets, "--cache-dir", "cache", THREADS, "--json"]
    seconds, output = measure([*command, *flags], folder)
    return seconds, json.loads(output)["jobs"]


def write_project(folder, jobs):
    folder.mkdir(exist_ok=True)
    (folder / "small.hip").write_text(SOURCE)
    (folder / "aot.toml").write_text(MANIFEST)
    rows = "".join(f"gfx942,304,{n},small_{n}\n" for n in range(1, jobs + 1))
    (folder / "small.csv").write_text("gfx,cu_num,M,kernelName\n" + rows)


def ninja(folder, name, without=(), depfiles=False):
    """Writes a build of the commands that aiter-aot exported. Returns the command that runs it."""
    entries = json.loads((folder / "commands.json").read_text())
    text = f"builddir = {folder / name}\nrule cc\n  command = $cc -o $out"
    if depfiles:
        text += " -Xclang -dependency-file -Xclang $out.d\n  depfile = $out.d\n  deps = gcc"
    for number, entry in enumerate(entries):
        words = [word for word in entry["arguments"][:-2] if word not in without]
        text += f"\nbuild {folder / name}/{number}.co: cc {entry['file']}"
        text += f"\n  cc = {shlex.join(words)}"
    (folder / f"{name}.ninja").write_text(text + "\n")
    return ["ninja", THREADS, "-C", entries[0]["directory"], "-f", folder / f"{name}.ninja"]


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def compare_cold(case, ours, command, folder):
    theirs = measure(command, folder)[0]
    row(case, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}x quicker")


def assert_same_objects(folder, bundle):
    """Ninja used no precompiled header, so this checks that they change no byte."""
    measure([CLI, "extract", bundle, "-o", "objects"], folder)
    ours = {path.read_bytes() for path in folder.glob("objects/*/*/*")}
    assert ours
    assert ours == {path.read_bytes() for path in folder.glob("device/*.co")}


def small(folder):
    write_project(folder, 100)
    ours, jobs = build(folder, "--compile-commands", "commands.json")
    assert jobs["compiled"] == 100
    compare_cold("Cold, 100 small jobs; Ninja device-only", ours, ninja(folder, "device"), folder)
    assert_same_objects(folder, "small.kbundle")
    both = ninja(folder, "both", without=DEVICE_ONLY)
    compare_cold("Cold, 100 small jobs; Ninja host and device", ours, both, folder)


def builtin(folder):
    manifest, targets = ROOT / "kernels/aot.toml", "gfx942:304;gfx950:256"
    ours, jobs = build(folder, manifest, "--compile-commands", "commands.json", targets=targets)
    case = f"Cold, the built-in project, {jobs['compiled']} jobs; Ninja device-only"
    compare_cold(case, ours, ninja(folder, "device"), folder)
    assert_same_objects(folder, "builtin.kbundle")
    _, more = build(folder, manifest, targets=targets + ";gfx942:80")
    new = more["planned"] - jobs["planned"]
    row(
        f"The same with gfx942:80, which has {new} new jobs", f"{more['compiled']} compiled", "", ""
    )


def record_real_job(folder):
    write_project(folder, 1)
    build(folder, "--compile-commands", "commands.json")
    (entry,) = json.loads((folder / "commands.json").read_text())
    flags = ["-dependency-file", "real.d", "-MT", "real", "-sys-header-deps"]
    command = [*entry["arguments"][:-1], "real.co", *(f"-Xclang={flag}" for flag in flags)]
    env = os.environ | {"CC_PRINT_OPTIONS": "1", "CC_PRINT_OPTIONS_FILE": "real.steps"}
    subprocess.run(command, cwd=folder, env=env, check=True)
    (folder / "real.headers").write_text((folder / "real.d").read_text().removeprefix("real:"))
    (folder / "replay").write_text(REPLAY)
    (folder / "replay").chmod(0o755)


def unchanged(folder):
    record_real_job(folder)
    write_project(folder, 5000)
    build(folder, "--compiler", "./replay", "--compile-commands", "commands.json")
    command = ninja(folder, "device", depfiles=True)
    measure(command, folder)

    def no_op():
        seconds, jobs = build(folder, "--compiler", "./replay")
        assert jobs["cached"] == 5000
        return seconds * 1000

    def ninjas_no_op():
        seconds, output = measure(command, folder)
        assert b"no work to do" in output
        return seconds * 1000

    def compare(case, prepare):
        times = [(prepare(turn), no_op(), ninjas_no_op())[1:] for turn in range(15)]
        ours, theirs = map(statistics.median, zip(*times))
        ratio = (
            f"{theirs / ours:.1f}x quicker" if ours < theirs else f"{ours / theirs:.2f}x the time"
        )
        row(case, f"{ours:.0f} ms", f"{theirs:.0f} ms", ratio)

    def void_the_receipt(turn):
        (folder / "aot.toml").write_text(f"{MANIFEST}# {turn}\n")

    compare("Nothing changed, 5,000 jobs", lambda turn: None)
    compare(
        "The same with no receipt, as in the first build after one that compiled", void_the_receipt
    )


def cpu_seconds(command, folder):
    """Of the command and of all that it starts."""

    def so_far():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = so_far()
    output = measure(command, folder)[1]
    return so_far() - start, json.loads(output)


def preset(folder):
    if "AITER_ROOT" not in os.environ:
        return print("preset: skipped, since AITER_ROOT is not set", file=sys.stderr)
    command = [
        CLI,
        "build",
        "--preset",
        "aiter",
        "--root",
        Path(os.environ["AITER_ROOT"]).resolve(),
    ]
    command += ["--targets", "gfx942:304;gfx950:256", "--cache-dir", "cache", THREADS, "--json"]
    cold, report = cpu_seconds([*command, "--no-jit"], folder)
    cases = {"Nothing changed, the AITER preset with `--no-jit`; its cold build": ["--no-jit"]}
    # With FlyDSL, the first of these builds would take hours.
    if subprocess.run(["python3", "-c", "import flydsl"], capture_output=True).returncode != 0:
        cases["The same without `--no-jit`, asking a Python that lacks FlyDSL"] = []
    for case, flags in cases.items():
        times, reports = zip(*(cpu_seconds([*command, *flags], folder) for _ in range(15)))
        assert all(each == report for each in reports)
        ours = statistics.median(times)
        row(
            case, f"{ours * 1000:.0f} ms of CPU", f"{cold:.1f} s of CPU", f"{cold / ours:.0f}x less"
        )


def planning(folder):
    figures = []
    for jobs in (5000, 50000):
        write_project(folder, jobs)
        # Through time(1), since a child's peak memory starts at that of the process that forked it.
        command = ["time", "-f%M", "-opeak", CLI, "build", "--targets", "gfx942", "--dry-run"]
        seconds = statistics.median(measure(command, folder)[0] for _ in range(9))
        figures.append((seconds, int((folder / "peak").read_text()) * 1024))
    (time_a, peak_a), (time_b, peak_b) = figures
    row(
        "50,000 jobs planned, against 5,000",
        f"{time_b * 1000:.0f} ms, {peak_b / 1e6:.0f} MB",
        f"{time_a * 1000:.0f} ms, {peak_a / 1e6:.0f} MB",
        f"{time_b / time_a:.1f}x the time, {peak_b / peak_a:.1f}x the memory",
    )


def prebuilt(folder):
    sys.path.insert(0, str(ROOT / "tests/e2e"))
    from support.objects import code_object

    image = code_object("gfx942", "_Z9gemm_NNNNPf")
    for case, glob in (("by C++ name", "co/*/*.co"), ("with a glob each", "co/**/{kernel}.co")):
        seconds = []
        for count in (1000, 10000):
            project = folder / f"{count}"
            names = [f"gemm_{number:04}" for number in range(count)]
            for name in names:
                path = project / f"co/{name[-2:]}/{name}.co"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(image.replace(b"gemm_NNNN", name.encode()))
            rows = "".join(f"gfx942,{number},{name}\n" for number, name in enumerate(names))
            (project / "small.csv").write_text("gfx,M,kernelName\n" + rows)
            (project / "aot.toml").write_text(MANIFEST.split("match")[0] + f'prebuilt = "{glob}"')
            command = [CLI, "build", "--targets", "gfx942", "--dry-run"]
            seconds.append(statistics.median(measure(command, project)[0] for _ in range(9)))
        few, many = (f"{time * 1000:.0f} ms" for time in seconds)
        ratio = f"{seconds[1] / seconds[0]:.1f}x the time"
        row(f"10,000 prebuilt kernels planned {case}, against 1,000", many, few, ratio)


def main():
    cases = {
        case.__name__: case for case in (small, builtin, unchanged, preset, planning, prebuilt)
    }
    row("Case", "aiter-aot", "Baseline", "Ratio")
    row(*["---"] * 4)
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
