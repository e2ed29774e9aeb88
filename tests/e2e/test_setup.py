"""scripts/setup on hosts that lack things. Scripts stand in for installers, a folder for /etc."""

import shutil
import subprocess

import pytest
from support.compilers import write_program
from support.paths import ROOT

MIRROR = "file:/mirror/debian/"
SOURCES = "bookworm-security.list"


def run_setup(aot, mirror):
    text = (ROOT / "scripts/setup").read_text()
    assert text.count("/etc/") == 1
    script = write_program(
        aot, "scripts/setup", text.replace("/etc/apt/sources.list.d", str(aot.folder))
    )
    for name, body in {
        "dpkg-query": ":",
        "apt-cache": "exit 100",
        "apt-get": f'[ "$1" != indextargets ] || echo {mirror}',
        "sudo": 'exec "$@"',
    }.items():
        write_program(aot, f"bin/{name}", f"#!/bin/sh\n{body}\n")
    env = {"PATH": f"{aot.folder}/bin:{aot.env['PATH']}"}
    return subprocess.run([script], env=env, capture_output=True, text=True)


def test_debian_12_gets_its_security_updates(aot):
    assert run_setup(aot, MIRROR).returncode == 0
    assert aot.read(SOURCES) == b"deb file:/mirror/debian-security bookworm-security main\n"


@pytest.mark.parametrize(("mirror", "old"), [("", None), (MIRROR, "# mine\n")])
def test_any_other_host_is_told_what_it_needs_and_keeps_its_sources(aot, mirror, old):
    sources = aot.write(SOURCES, old) if old else aot.folder / SOURCES
    result = run_setup(aot, mirror)
    assert result.returncode == 1
    assert "apt has no clang-22" in result.stderr
    assert (sources.read_text() if sources.exists() else None) == old


PINS = "hip-runtime-amd==6.3.3 rocm-comgr==6.3.3 rocr-runtime==6.3.3 patchelf==0.19.2"

# It fails while the file "offline" exists, after it has begun the environment.
MICROMAMBA = """#!/bin/sh
echo "micromamba $*" >>calls
mkdir -p build/hip-6.3
[ ! -e offline ]
"""


def setup_for_tests(aot):
    """A host with every Debian package and the Python environment, and only a few programs."""
    script = write_program(aot, "scripts/setup", (ROOT / "scripts/setup").read_text())
    for name in ("tests/requirements.txt", "build/venv/requirements.txt", "calls"):
        aot.write(name, "")
    write_program(aot, "bin/dpkg-query", "#!/bin/sh\necho installed\n")
    write_program(aot, "bin/uname", "#!/bin/sh\necho x86_64\n")
    for name in ("bash", "cat", "cmp", "cp", "dirname", "mkdir", "rm"):
        (aot.folder / "bin" / name).symlink_to(shutil.which(name))

    def run(status=0):
        """The calls that it made."""
        aot.write("calls", "")
        result = subprocess.run([script, "--tests"], env={"PATH": aot.folder / "bin"})
        assert result.returncode == status
        return aot.read("calls").decode().splitlines()

    return run


def test_hip_comes_from_conda_forge_alone_until_it_is_installed(aot):
    run = setup_for_tests(aot)
    write_program(aot, "bin/micromamba", MICROMAMBA)
    offline = aot.write("offline", "")
    (call,) = run(status=1)
    assert call.endswith(
        f"--prefix {aot.folder}/build/hip-6.3 --override-channels --channel conda-forge {PINS}"
    )
    offline.unlink()
    assert run() == [call]
    assert run() == []


def test_a_host_without_micromamba_gets_one(aot):
    run = setup_for_tests(aot)
    write_program(aot, "micromamba", MICROMAMBA)
    write_program(aot, "build/venv/bin/pip", '#!/bin/sh\necho "pip $*" >>calls\n')
    installer = '#!/bin/sh\nmkdir -p "$2/bin" && cp micromamba "$2/bin"\n'
    write_program(aot, "build/venv/bin/python", installer)
    pip, micromamba = run()
    assert "py-rattler==" in pip and micromamba.endswith(PINS)
