"""Which of several HIP libraries the loader takes. Each is a copy of the fake one."""

import shutil
import subprocess
import sys

import pytest
from support.cuda import H100_SXM, FakeCuda
from support.fake_hip import MI300X, FakeHip
from support.programs import Venv
from support.real_hip import require

pytestmark = pytest.mark.unsanitized

# Prints the HIP libraries that answer, after it has loaded those that its arguments name.
PRINT_HIP = """
import ctypes, sys, kbundle
maps = lambda: {line.split()[-1] for line in open("/proc/self/maps") if "libamdhip64" in line}
assert not maps()
for path in sys.argv[1:]:
    ctypes.CDLL(path)
assert kbundle.active_target().startswith("gfx942")
print(*maps())
"""

PACKAGES = "lib/python3.12/site-packages"


class Host:
    """A folder of installations, and a Python that no variable names."""

    def __init__(self, folder):
        self.folder = folder
        self.hip = FakeHip(folder, MI300X)
        self.env = {name: value for name, value in self.hip.env.items() if "LIBRARY" not in name}
        self.venv = Venv(folder / "python").add_built_kbundle()
        self.launcher = []

    def install(self, path):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(self.hip.library, path)

    def name(self, **variables):
        self.env |= {name: str(self.folder / path) for name, path in variables.items()}

    def run(self, *loaded):
        command = [*self.launcher, self.venv.python, "-I", "-c", PRINT_HIP, *loaded]
        return subprocess.run(command, env=self.env, capture_output=True, text=True)

    def chosen(self, *loaded):
        result = self.run(*loaded)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def mount_over_opt(host):
    """Gives the host's processes a private /opt, which is its folder "opt"."""
    (host.folder / "opt").mkdir()
    script = 'mount --bind "$0" /opt && exec "$@"'
    unshare = [shutil.which("unshare"), "--map-root-user", "--mount"]
    host.launcher = [*unshare, "/bin/sh", "-c", script, host.folder / "opt"]
    works = subprocess.run([*host.launcher, sys.executable, "-c", ""]).returncode == 0
    require(works, "needs a mount namespace in which Python runs without /opt")


def test_each_place_beats_all_that_follow_it(host):
    mount_over_opt(host)
    host.name(ROCM_PATH="path", ROCM_HOME="home", VIRTUAL_ENV="venv", CONDA_PREFIX="conda")
    host.name(LD_LIBRARY_PATH="system")
    environments = (host.venv.packages, f"venv/{PACKAGES}", f"conda/{PACKAGES}")
    from_pip = [f"{each}/_rocm_sdk_{part}" for each in environments for part in ("core", "devel")]
    # The system's is the newest, so that only its place can put it last.
    system = host.install("system/libamdhip64.so.7")
    in_opt = host.install("opt/rocm/lib/libamdhip64.so.6")
    libraries = [
        host.install(f"{each}/lib/libamdhip64.so.6") for each in ("path", "home", *from_pip)
    ]

    named, private = host.install("libamdhip64-named.so"), host.install("libamdhip64-torch.so")
    host.name(KBUNDLE_HIP_LIBRARY=named)
    assert set(host.chosen(private).split()) == {str(named), str(private)}
    del host.env["KBUNDLE_HIP_LIBRARY"]
    assert host.chosen(private) == str(private)
    for library in libraries:
        assert host.chosen() == str(library)
        library.unlink()
    assert host.chosen() == "/opt/rocm/lib/libamdhip64.so.6"
    in_opt.unlink()
    assert host.chosen() == str(system)


def test_each_soname_and_folder_of_a_rocm_is_tried(host):
    host.name(ROCM_PATH="rocm")
    paths = [f"lib/libamdhip64.so{suffix}" for suffix in (".7", ".6", ".5", "")]
    paths += ["lib64/libamdhip64.so.7", "lib/x86_64-linux-gnu/libamdhip64.so.7"]
    for library in [host.install(f"rocm/{path}") for path in paths]:
        assert host.chosen() == str(library)
        library.unlink()


@pytest.mark.parametrize("variable", ["ROCM_PATH", "ROCM_HOME"])
def test_a_named_rocm_that_is_broken_is_not_passed_over(host, variable):
    host.name(LD_LIBRARY_PATH="system", **{variable: "rocm"})
    host.install("system/libamdhip64.so.7")
    broken = host.install("rocm/lib/libamdhip64.so.6")
    broken.write_bytes(b"")
    message = host.run().stderr
    assert f"NoRuntimeError: {variable}: cannot open {broken}" in message
    assert "file too short" in message


def test_a_broken_rocm_that_nothing_names_is_passed_over(host):
    host.install(host.venv.packages / "_rocm_sdk_core/lib/libamdhip64.so.7").write_bytes(b"")
    devel = host.install(host.venv.packages / "_rocm_sdk_devel/lib/libamdhip64.so.7")
    assert host.chosen() == str(devel)


def test_python_finds_a_rocm_anywhere_on_its_path(host):
    library = host.install("shared/_rocm_sdk_core/lib/libamdhip64.so.7")
    (host.venv.packages / "shared.pth").write_text(f"{host.folder / 'shared'}\n")
    assert host.chosen() == str(library)


def test_an_nvidia_card_serves_beside_a_broken_rocm(aot):
    aot.write("rocm/lib/libamdhip64.so.6", "")
    cuda = FakeCuda(aot.folder, H100_SXM)
    (aot.folder / "libcuda.so.1").symlink_to(cuda.library)
    for driver in ("class/kfd", "module/nvidia"):
        (aot.folder / ".sysfs" / driver).mkdir(parents=True)
    env = {name: value for name, value in cuda.env.items() if "LIBRARY" not in name}
    env |= {"ROCM_PATH": aot.folder / "rocm", "LD_LIBRARY_PATH": aot.folder}
    assert aot("targets", env=env).stdout == "sm_90:132\n"
