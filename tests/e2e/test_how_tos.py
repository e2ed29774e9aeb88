"""Runs the commands of docs/how-to as they stand, on small inputs."""

import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import fat
from support.cli import Cli
from support.compilers import write_program
from support.jit import TRITONS, Jit
from support.launcher import BARE, BARE_PRELUDE
from support.manual import Page
from support.needs import HIP_HEADERS
from support.paths import PROGRAMS
from support.programs import Venv, run
from support.real_hip import RealHip, require_hip
from support.serving import PYTHON_PACKAGE
from support.tuning import fir_tuner

pytestmark = pytest.mark.unsanitized


def steps_of(name, aot, env=None, venv=None):
    """Gives the output of each of the page's blocks in turn. They share their exports."""
    page = Page(f"how-to/{name}.md")
    page.write_files(aot)
    folders = [aot.folder / "bin", PROGRAMS, Path(sys.executable).parent, aot.env["PATH"]]
    env = aot.env | {"PIP_DISABLE_PIP_VERSION_CHECK": 1} | (env or {})
    if venv:
        folders.insert(0, venv.python.parent)
        env["PIP_PYTHON"] = venv.python
    env["PATH"] = ":".join(map(str, folders))
    exports = ""
    for step in page.steps:
        yield run("env", "-i", *assignments(env), "bash", "-euc", exports + step, cwd=aot.folder)
        exports += "".join(line + "\n" for line in step.splitlines() if line.startswith("export "))


def assignments(env):
    return [f"{name}={value}" for name, value in env.items()]


def test_slim_a_wheel(aot):
    library = fat.link("libplain.so", [fat.hip_object(fat.PLAIN)], require_hip("5"))
    name, info = "demo-1.0-py3-none-linux_x86_64.whl", "demo-1.0.dist-info"
    with zipfile.ZipFile(aot.folder / name, "w") as wheel:
        wheel.write(library, "demo/libdemo.so")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n")
        wheel.writestr(f"{info}/RECORD", "")
    venv = Venv(aot.folder / "venv")
    steps = steps_of("slim-a-wheel", aot, venv=venv)

    def launch(gpu):
        hip = RealHip(aot.folder, "5", gpu)
        return fat.drive(venv.packages / "demo/libdemo.so", "launch", env=hip.env)

    next(steps)
    assert launch("gfx90a").results == [0]
    assert "slimmed for gfx90a" in launch("gfx1030").errors
    assert "demo-gfx1030" in next(steps)
    assert launch("gfx1030").results == [0]
    (_,) = steps
    with zipfile.ZipFile(aot.folder / "pruned" / name) as wheel:
        assert [path for path in wheel.namelist() if info not in path] == ["demo/libdemo.so"]


# As AITER's JIT does, it runs the hipcc of ROCM_HOME on each instance, for each of GPU_ARCHS.
AITER_JIT = """\
import os, subprocess
os.makedirs("build", exist_ok=True)
arches = [f"--offload-arch={arch}" for arch in os.environ["GPU_ARCHS"].split(";")]
for name in "ck_small", "ck_large":
    command = [*arches, "-c", f"csrc/{name}.cu", "-o", f"build/{name}.o"]
    subprocess.run([os.environ["ROCM_HOME"] + "/bin/hipcc", *command], check=True)
"""
AITER_SETUP = """\
import os, runpy, sys, setuptools
if os.environ.get("PREBUILD_KERNELS") and "bdist_wheel" in sys.argv:
    runpy.run_path("warm_up.py")
setuptools.setup(name="imitation", version="1", py_modules=[])
"""
AITER_TABLE = """\
gfx,cu_num,M,N,K,kernelName
gfx942,304,16,512,512,ck_small
gfx950,256,16,512,512,ck_small
gfx950,256,4096,512,512,ck_large
"""


def test_speed_up_aiters_build(aot):
    aot.write("warm_up.py", AITER_JIT)
    aot.write("setup.py", AITER_SETUP)
    aot.write("aiter/configs/a8w8_blockscale_tuned_gemm.csv", AITER_TABLE)
    for name in "ck_small", "ck_large":
        aot.write(f"csrc/{name}.cu", f"{BARE_PRELUDE}__global__ void {name}() {{}}\n")
    compiler = shlex.join([*BARE, "-idirafter", str(HIP_HEADERS.parent)])
    write_program(aot, "rocm/bin/hipcc", f'#!/bin/sh\nexec {compiler} "$@"\n')
    write_program(aot, "rocm/bin/hipconfig", "#!/bin/sh\n")

    cold, warm, _, jit = steps_of("speed-up-aiter", aot, {"ROCM_HOME": aot.folder / "rocm"})
    assert "device passes: 3 compiled, 0 cached, 1 skipped" in cold
    assert "device passes: 0 compiled, 3 cached, 1 skipped" in warm
    assert "ck_large.cu for gfx942: skipped" in warm
    assert "device passes: 1 compiled, 1 cached, 0 skipped" in jit
    assert len(list(aot.folder.glob("dist/*.whl"))) == 1


def test_ship_a_triton_cache(aot):
    jit = Jit(aot, TRITONS[0])
    _, env = jit.machine()
    python = shlex.join(["env", *assignments(env | jit.compiling), sys.executable])
    write_program(aot, "bin/python", f'#!/bin/sh\nexec {python} "$@"\n')
    aot.write("server.py", "import triton_scale\ntriton_scale.launch(['64'])\n")
    steps = steps_of("ship-a-triton-cache", aot)

    next(steps)
    shutil.rmtree(aot.folder / "triton-cache")
    assert next(steps) == ""
    aot.write("server.py", "import triton_scale\ntriton_scale.launch(['64', '128'])\n")
    (last,) = steps
    assert "JIT misses: 1" in last
    assert len(jit.served(64, 128, bundle="next.kbundle")[1]) == 2


def test_tune_a_servers_misses(aot):
    tuner = fir_tuner(aot, cache=None)
    aot.write("table.csv", "gfx,cu_num,rows,length,taps,kernelName\ngfx942,304,1,1,1,fir_256x1\n")
    aot("build", "--targets", "gfx942:304")
    env = tuner.gpu.env | {"PYTHONPATH": PYTHON_PACKAGE}
    steps = steps_of("tune-misses", aot, env)

    assert next(steps) == "default fir_256x1\n" * 3
    assert f"```csv\n{aot.read('misses.csv').decode()}```" in Page("how-to/tune-misses.md").text
    _, built, served = steps
    assert "jobs: 0 compiled" in built
    assert served.count("exact fir_") == 3 and "replaces" not in served


@pytest.fixture(scope="module")
def guide_cache(tmp_path_factory):
    """A cache in which the guide's project has been built."""
    aot = Cli(tmp_path_factory.mktemp("guide"))
    Page("guide.md").write_files(aot)
    aot("build", "--targets", "gfx942:304,gfx950:256", "--cache-dir", "cache")
    return {"AITER_AOT_CACHE_DIR": aot.folder / "cache"}


def test_release_and_upgrade(aot, guide_cache):
    Page("guide.md").write_files(aot)
    aot.write("LICENSE", "A licence\n")
    venv = Venv(aot.folder / "venv")
    stray_settings = {"GPU_ARCHS": "gfx90a", "PREBUILD_KERNELS": 3}

    _, second, upgrade = steps_of("release-and-upgrade", aot, guide_cache | stray_settings, venv)
    assert "+ row gfx942:304 scale N=65536" in second
    assert "exact on gfx942:304" in upgrade
    assert sorted(path.name for path in venv.packages.glob("*.dist-info")) == [
        f"demo_kernels{arch}-1.1.0.dist-info" for arch in ("", "_gfx942", "_gfx950")
    ]


def test_add_an_arch(aot, guide_cache):
    Page("guide.md").write_files(aot)

    doctor, build, checks = steps_of("add-an-arch", aot, guide_cache)
    assert "a kernel compiles" in doctor
    assert "jobs: 2 compiled, 5 cached" in build
    assert "exact on gfx1100:96" in checks
    assert len(list(aot.folder.glob("dist/demo_kernels_gfx1100-*.whl"))) == 1
