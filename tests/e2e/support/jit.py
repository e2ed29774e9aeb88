"""Runs the programs of tests/jit with one version of Triton or FlyDSL, under the real HIP."""

import shutil
import subprocess
import sys

from .paths import BUILD, ROOT
from .real_hip import RealHip, require

VERSIONS = [
    line.split()[0].replace("==", "-")
    for line in (ROOT / "tests/jit/versions.txt").read_text().splitlines()
    if not line.startswith("#")
]
TRITONS = [version for version in VERSIONS if version.startswith("triton")]
FLYDSLS = [version for version in VERSIONS if version.startswith("flydsl")]


class Jit:
    def __init__(self, aot, version):
        self.aot = aot
        packages = BUILD / "jit" / version
        require(packages.is_dir(), f"needs {packages}: run scripts/setup --tests")
        self.script = "triton_scale.py" if version in TRITONS else "flydsl_reverse.py"
        shutil.copy(ROOT / "tests/jit" / self.script, aot.folder)
        # A build has no kbundle.
        self.build_env = {"PYTHONPATH": f"{packages}:{ROOT / 'tests/fakes/python'}"}

    def write_manifest(self, table):
        self.aot.write("blocks.csv", table)
        self.aot.write(
            "aot.toml",
            f"""name = "demo"
[[op]]
name = "scale"
tables = ["blocks.csv"]
key = ["N"]
[[op.provider]]
jit = ["{sys.executable}", "{self.script}", "{{BLOCK}}"]
""",
        )

    def build(self, targets, *flags, **options):
        return self.aot.json("build", "--targets", targets, *flags, env=self.build_env, **options)

    def machine(self, gpu="gfx942:304"):
        """Its HIP and its variables. Nothing can be compiled or cached there."""
        folder = self.aot.folder
        hip = RealHip(folder, "6.3", gpu)
        (folder / "lib").mkdir(exist_ok=True)
        # FlyDSL's runtime asks for HIP 7, and uses nothing that 6.3 lacks.
        if not (link := folder / "lib/libamdhip64.so.7").exists():
            link.symlink_to(hip.library)
        settings = {
            "PYTHONPATH": f"{self.build_env['PYTHONPATH']}:{BUILD / 'python'}",
            "LD_LIBRARY_PATH": f"{link.parent}:{hip.library.parent}",
            "TRITON_LIBHIP_PATH": hip.library.with_suffix(""),
            "PYTHONWARNINGS": "ignore::UserWarning",
            "HOME": "/dev/null/home",
            "CC": "false",
        }
        if not gpu.startswith("gfx942"):  # which FlyDSL takes, with no ROCm to ask
            settings["FLYDSL_GPU_ARCH"] = gpu.partition(":")[0]
        return hip, hip.env | settings

    def python(self, *arguments, gpu="gfx942:304", status=0, env=None):
        """Gives the output and the dispatches."""
        hip, settings = self.machine(gpu)
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.aot.folder,
            env={
                name: str(value) for name, value in (self.aot.env | settings | (env or {})).items()
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout
        return done.stdout, hip.calls("dispatch")

    @property
    def compiling(self):
        """The variables of a machine that can compile, into .home."""
        linker = self.aot.folder / "rocm/llvm/bin/ld.lld"
        if not linker.exists():
            linker.parent.mkdir(parents=True)
            linker.symlink_to(shutil.which("ld.lld-22"))
            installed = self.aot.env.get("ROCM_PATH", "/opt/rocm")
            (linker.parents[2] / "amdgcn").symlink_to(f"{installed}/amdgcn")
        return {"HOME": self.aot.env["HOME"], "CC": "gcc", "ROCM_PATH": linker.parents[2]}

    def plain(self, *words, **options):
        return self.python(self.script, *words, env=self.compiling, **options)

    def served(self, *words, flags=("--strict",), bundle="demo.kbundle", **options):
        return self.python("-m", "kbundle.run", *flags, bundle, self.script, *words, **options)
