#!/usr/bin/env python3
"""Times the first launch and later launches on an NVIDIA GPU. docs/benchmarks.md has the method."""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("AITER_AOT_BUILD", ROOT / "build")).resolve()
CLI = BUILD / "bin" / "aiter-aot"
RUNS = 15
STEPS = (
    "Opening the bundle and preparing the op",
    "Binding the driver and asking about the device",
    "The first lookup",
    "Decoding the object and loading its module",
    "The launch, until it has finished",
    "Decoding alone",
)
NVRTC_RUNS = 3

# NVRTC has no C++ library. These are far quicker for it to read than libcu++ is.
NVRTC_HEADERS = {
    "cstdint": "using int8_t = signed char; using uint8_t = unsigned char;\n"
    "using uint16_t = unsigned short; using int64_t = long; using uintptr_t = unsigned long;\n",
    "type_traits": "namespace std {\n"
    "template <bool, class A, class> struct pick { using type = A; };\n"
    "template <class A, class B> struct pick<false, A, B> { using type = B; };\n"
    "template <bool C, class A, class B> using conditional_t = typename pick<C, A, B>::type;\n"
    "template <class T> constexpr bool is_integral_v = sizeof(T) == 1;\n}\n",
}


def run(*command):
    # The driver would otherwise keep what NVRTC compiled from one run to the next.
    env = os.environ | {"CUDA_CACHE_DISABLE": "1"}
    words = list(map(str, command))
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def make_fatbin(path, arch, instances):
    sources = "".join(f'#include "{source.name}"\n' for source in ROOT.glob("kernels/*.hip"))
    addresses = ", ".join(f"(void*)&{instance}" for instance in instances)
    body = f"void* kernel(int i) {{ void* all[] = {{{addresses}}}; return all[i]; }}\n"
    Path("fat.cu").write_text(sources + body)
    code = f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"
    run(
        "nvcc", "-fatbin", code, "-Xfatbin=-compress-all", f"-I{ROOT}/kernels", "fat.cu", "-o", path
    )


def prepare(target):
    """The kernel's object, and for each way to its launch a title, a file and arguments."""
    arch = target.split(":")[0]
    run(CLI, "build", ROOT / "kernels", "--targets", target, "--compile-commands", "commands.json")
    instances = [
        word.partition("=")[2].replace("\\", "")
        for command in json.loads(Path("commands.json").read_text())
        for word in command["arguments"]
        if word.startswith("-DAITER_AOT_KERNEL=")
    ]
    shape = ("--op", "gemm_bf16", "M=16", "N=1280", "K=8192")
    row = json.loads(run(CLI, "lookup", "builtin.kbundle", "--target", target, "--json", *shape))
    tile = row["kernels"][0]["name"].rsplit("_", 1)[1].split("x")
    instance = f"kernels::gemm_bf16<{', '.join(tile)}>"
    listing = json.loads(run(CLI, "list", "builtin.kbundle", "--json"))
    (chosen,) = (o for o in listing["objects"] if o["name"] == row["kernels"][0]["object"])
    kernel = (chosen["kernels"][0]["symbol"], *tile[:2])

    make_fatbin("all.fatbin", arch, instances)
    make_fatbin("one.fatbin", arch, [instance])
    for name, text in NVRTC_HEADERS.items():
        Path(name).write_text(text)
    toolkit = Path(run("which", "nvcc").strip()).resolve().parents[1]
    options = [f"-arch={arch}", "--device-int128", "-default-device", f"-I{toolkit}/include"]
    options += ["-I.", f"-I{ROOT}/kernels", "--pre-include=gemm_bf16.hip"]
    count = len(instances)
    return chosen["name"], [
        (f"Bundle of {count} kernels", "builtin.kbundle", ("bundle", "builtin.kbundle")),
        (f"Compressed fatbin of the same {count}", "all.fatbin", ("fatbin", "all.fatbin", *kernel)),
        ("Compressed fatbin of that one kernel", "one.fatbin", ("fatbin", "one.fatbin", *kernel)),
        ("NVRTC, that one kernel", None, ("nvrtc", instance, *kernel, *options)),
    ]


def main():
    source, lib = Path(__file__).resolve().with_name("nvidia_bench.cu"), BUILD / "lib"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        target = run(CLI, "targets", "--targets", "native").strip()
        flags = [f"-arch={target.split(':')[0]}", f"-I{ROOT}/loader/include", f"-L{lib}"]
        flags += [f"-Xlinker=-rpath={lib}", "-lkbundle", "-lcuda", "-lnvrtc"]
        run("nvcc", "-O2", source, "-o", "bench", *flags)
        name, ways = prepare(target)
        print(run("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"))

        times = [[] for _ in ways]
        for turn in range(RUNS):
            for (_, file, arguments), taken in zip(ways, times):
                if file or turn < NVRTC_RUNS:
                    taken.append(float(run("./bench", *arguments)))
        print("| From | File, bytes | To the first finished launch | Ratio |\n|---|---|---|---|")
        for (title, file, _), taken in zip(ways, times):
            size = f"{Path(file).stat().st_size:,}" if file else ""
            median = statistics.median(taken)
            ratio = median / statistics.median(times[0])
            print(f"| {title} | {size} | {median:,.0f} us | {ratio:,.2f} |")

        runs = [run("./bench", "steps", "builtin.kbundle", name).split() for _ in range(RUNS)]
        print("\n| Step | Time |\n|---|---|")
        for title, taken in zip(STEPS, zip(*runs), strict=True):
            print(f"| {title} | {statistics.median(map(float, taken)):,.0f} us |")

        costs = list(map(float, run("./bench", "launches", "builtin.kbundle").split()))
        titles = ["`cuLaunchKernel`", "Lookup and `kb_launch`", "The same, reading the tile sizes"]
        print("\n| Call | Host time | Ratio |\n|---|---|---|")
        for title, cost in zip(titles, costs):
            print(f"| {title} | {cost * 1000:,.0f} ns | {cost / costs[0]:.3f} |")


if __name__ == "__main__":
    main()
