"""The main job, from sources to a loaded kernel, with only what pip has installed."""

from .cli import Cli
from .fake_hip import MI355X, FakeHip
from .programs import run

SERVE = """
import kbundle
gemm = kbundle.open("builtin-kernels").op("gemm_a8w8")
kernel = gemm.lookup(120, 4096, 4096).kernel
kernel.load()
print(kbundle.__file__, kernel.name)
"""


def run_the_main_job(venv, folder):
    env = Cli(folder).env
    aot = venv.folder / "bin/aiter-aot"
    build = ("build", "--targets", "gfx950:256", "--profile", 1, "-o", "b.kbundle")
    assert "built-in" in run(aot, *build, cwd=folder, env=env)
    run(
        aot,
        "wheel",
        "b.kbundle",
        "--name",
        "builtin-kernels",
        "--version",
        1,
        "-o",
        "k",
        cwd=folder,
    )
    venv.install(*(folder / "k").iterdir())
    output = venv.run(SERVE, env=FakeHip(folder, MI355X).env)
    assert output.split() == [str(venv.packages / "kbundle/__init__.py"), "gemm_a8w8_32x64x512"]
