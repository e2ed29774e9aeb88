"""scripts/setup on hosts that lack things. Scripts stand in for installers, a folder for /etc."""

import re
import shutil
import subprocess

import pytest
from support.compilers import write_program
from support.paths import ROOT

pytestmark = pytest.mark.unsanitized

MIRROR = "file:/mirror/debian/"
SOURCES = "bookworm-security.list"
TOOLS = "bash basename cat cmp cp dirname env grep ln mkdir realpath rm sed tee"

# It fails while the file "offline" exists, after it has begun the environment.
MICROMAMBA = """#!/bin/sh
echo "micromamba $*" >>calls
mkdir -p "$6/bin"
cp pip "$6/bin/python"
[ ! -e offline ] || { echo "Download error" && exit 1; }
"""
PIP = "#!/bin/sh\nmkdir -p build/hip-sdk/triton/triton/backends/amd/include/hip\n"
# It offers all but the packages in the file "absent", and those too once there is a new source.
APT_CACHE = f'grep -qs ^deb {SOURCES} || ! grep -qxF "$2" absent && echo "Package: $2"'


class Host:
    """Root on a system with apt and micromamba, no ROCm, and none of the packages."""

    def __init__(self, aot):
        self.aot = aot
        for path in (ROOT / "scripts/setup", *(ROOT / "scripts/packages").iterdir()):
            text = path.read_text().replace("/etc/apt/sources.list.d", str(aot.folder))
            assert "/etc/" not in text
            text = text.replace("/opt/rocm", f"{aot.folder}/opt/rocm")
            write_program(aot, path.relative_to(ROOT), text)
        for name in ("tests/requirements.txt", "build/venv/requirements.txt", "absent", "mirror"):
            aot.write(name, "")
        aot.write("tests/jit/versions.txt", "triton==1\n")
        aot.write("build/jit/triton-1/installed", "")
        self.program("dpkg-query", ":")
        self.program("apt-cache", APT_CACHE)
        self.program(
            "apt-get", '[ "$1" = indextargets ] && cat mirror || echo "apt-get $*" >>calls'
        )
        self.program("id", "echo 0")
        self.program("uname", "echo x86_64")
        write_program(aot, "bin/micromamba", MICROMAMBA)
        write_program(aot, "pip", PIP)
        for name in TOOLS.split():
            (aot.folder / "bin" / name).symlink_to(shutil.which(name))

    def program(self, name, body):
        write_program(self.aot, f"bin/{name}", f"#!/bin/sh\n{body}\n")

    def remove(self, name):
        (self.aot.folder / "bin" / name).unlink()

    def setup(self, *arguments, status=0, **env):
        """Sets `packages`, those that apt installed, and `environments`, those that conda made."""
        self.aot.write("calls", "")
        result = subprocess.run(
            [self.aot.folder / "scripts/setup", *arguments],
            env={"PATH": self.aot.folder / "bin", **env},
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stderr
        self.calls = self.aot.read("calls").decode()
        self.packages = "".join(re.findall(r"apt-get install (.*)", self.calls)).split()
        self.environments = re.findall(r"--prefix \S+/build/(\S+)", self.calls)
        return result.stderr

    def variable(self, name):
        command = ["bash", "-euc", f'source build/env.sh; echo "${{{name}:-}}"']
        env = {"PATH": self.aot.env["PATH"]}
        output = subprocess.check_output(command, cwd=self.aot.folder, env=env, text=True)
        return output.strip()


@pytest.fixture
def host(aot):
    return Host(aot)


def test_debian_12_gets_its_security_updates(aot, host):
    aot.write("absent", "llvm-22-dev\nclang-22\n")
    aot.write("mirror", MIRROR + "\n")
    host.setup()
    assert aot.read(SOURCES) == b"deb file:/mirror/debian-security bookworm-security main\n"
    assert {"clang-22", "rocm-device-libs"} <= set(host.packages)
    assert host.environments == [] and host.variable("CXX") == ""


def test_debian_13_has_another_name_for_the_device_libraries(aot, host):
    aot.write("absent", "rocm-device-libs\n")
    host.setup()
    assert "rocm-device-libs-17" in host.packages and "rocm-device-libs" not in host.packages


@pytest.mark.parametrize("lack", ["LLVM 22", "a source that we may write", "root", "apt"])
def test_any_other_host_takes_conda_forges_packages_and_keeps_its_own(aot, host, lack):
    if lack == "root":
        host.program("id", "echo 1000")
    elif lack == "apt":
        host.remove("dpkg-query")
    else:
        aot.write("absent", "llvm-22-dev\n")
    if lack == "a source that we may write":
        aot.write("mirror", MIRROR + "\n")
        aot.write(SOURCES, "# mine\n")
    host.setup()
    assert host.packages == [] and host.environments == [
        "toolchain",
        "clang-22",
        "hip-sdk",
        "python-3.12",
    ]
    assert [path.read_text() for path in aot.folder.glob("*.list")] in ([], ["# mine\n"])
    assert host.variable("CXX") == f"{aot.folder}/build/toolchain/bin/c++"
    assert host.variable("ROCM_PATH") == f"{aot.folder}/build/hip-sdk"
    assert "build/python" not in host.variable("PATH")  # an active environment keeps its pip
    assert (aot.folder / "build/hip-sdk/include/hip").is_dir()
    host.setup()
    assert host.calls == ""


@pytest.mark.parametrize(
    ("folder", "variable", "value"),
    [
        ("opt/rocm", None, None),
        ("mine", "ROCM_PATH", "mine"),
        ("venv/lib/python3.12/site-packages/_rocm_sdk_core", "VIRTUAL_ENV", "venv"),
    ],
)
def test_a_rocm_with_a_compiler_is_used_in_place_of_clang_22(aot, host, folder, variable, value):
    aot.write(f"{folder}/include/hip/hip_runtime.h", "")
    write_program(aot, f"{folder}/lib/llvm/bin/clang", "")
    env = {variable: aot.folder / value} if variable else {}
    host.setup(**env)
    assert "g++" in host.packages and not {"clang-22", "libamdhip64-dev"} & set(host.packages)
    host.setup(AITER_AOT_PACKAGES="conda", **env)
    assert host.environments == ["toolchain"] and host.variable("ROCM_PATH") == ""


def test_a_choice_of_packages_is_kept_to_or_refused(aot, host):
    assert "must be apt or conda" in host.setup(status=2, AITER_AOT_PACKAGES="yum")
    aot.write("absent", "libre2-dev\n")
    assert "apt has no libre2-dev" in host.setup(status=1, AITER_AOT_PACKAGES="apt")
    assert host.packages == host.environments == []
    cache = aot.write("build/CMakeCache.txt", "the system's compiler")
    host.setup(AITER_AOT_PACKAGES="conda")
    assert not cache.exists()


PINS = "hip-runtime-amd==6.3.3 rocm-comgr==6.3.3 rocr-runtime==6.3.3 patchelf==0.19.2"


def test_hip_comes_from_conda_forge_alone_until_it_is_installed(aot, host):
    host.program("dpkg-query", "echo installed")
    offline = aot.write("offline", "")
    assert "Download error" in host.setup("--tests", status=1)
    call = host.calls
    assert call.endswith(f"/build/hip-6.3 --override-channels --channel conda-forge {PINS}\n")
    offline.unlink()
    host.setup("--tests")
    assert host.calls == call
    host.setup("--tests")
    assert host.calls == ""


def test_a_host_without_micromamba_gets_one(aot, host):
    host.remove("micromamba")
    assert "needs micromamba, or Python 3.10" in host.setup(status=1, AITER_AOT_PACKAGES="conda")
    write_program(aot, "micromamba", MICROMAMBA)
    host.program("python3", "exit 1")  # as RHEL 8's is too old
    installer = '[ "$1" != - ] || { mkdir -p "$2/bin" && cp micromamba "$2/bin"; }'
    host.program("python3.11", f'echo "python $*" >>calls; {installer}')
    host.setup(AITER_AOT_PACKAGES="conda")
    assert "py-rattler==" in host.calls and host.environments[0] == "toolchain"
