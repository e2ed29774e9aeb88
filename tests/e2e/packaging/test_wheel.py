"""aiter-aot wheel, and serving from the wheels once pip has installed them."""

import base64
import compileall
import csv
import email
import hashlib
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from support.cuda import cubin, needs_cuda
from support.fake_hip import MI300X, MI355X, FakeHip
from support.objects import code_object
from support.programs import Venv, python_module
from support.serving import PYTHON_PACKAGE, SHAPE, build_demo, pack

pytestmark = pytest.mark.unsanitized

SERVE = f"""
import sys, kbundle
try:
    bundle = kbundle.open("Demo_Kernels", version=(sys.argv[1:] or [None])[0])
    kernel = bundle.op("gemm").lookup{SHAPE}.kernel
    kernel.launch(1, 64, 0, 0)
    print(kernel.name)
except kbundle.Error as error:
    print(f"{{type(error).__name__}}: {{error}}")
assert not any(name.startswith("demo") for name in sys.modules)
"""

# Stays alive, with every page of the bundle touched, until its standard input closes.
WORKER = f"""
import sys, kbundle
bundle = kbundle.open("demo-kernels")
bundle.verify()
bundle.op("gemm").lookup{SHAPE}.kernel.launch(1, 64, 0, 0)
print(dict(line.split() for line in open("/proc/self/io"))["syscw:"], flush=True)
sys.stdin.read()
"""


def make_wheels(aot, bundle, *flags, version="1.0", name="demo-kernels", folder="dist", **options):
    command = ("wheel", bundle, "--name", name, "--version", version, "-o", folder, *flags)
    return [aot.folder / wheel["path"] for wheel in aot.json(*command, **options)["wheels"]]


def bundle_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (member,) = (each for each in archive.infolist() if each.filename.endswith(".kbundle"))
        assert member.compress_type == zipfile.ZIP_STORED
        return archive.read(member)


def test_wheels_are_valid(aot, demo):
    wheels = make_wheels(aot, demo, name="Whole.Kernels", version="1!2.0rc1.dev3+rocm7.1")
    wheels += make_wheels(aot, demo, "--split")
    assert [wheel.name for wheel in wheels] == [
        "whole_kernels-1!2.0rc1.dev3+rocm7.1-py3-none-any.whl",
        *(
            f"demo_kernels{part}-1.0-py3-none-any.whl"
            for part in ("", "_gfx1201", "_gfx942", "_gfx950")
        ),
    ]
    assert bundle_in(wheels[0]) == demo.read_bytes()
    python_module("twine", "check", "--strict", *wheels)
    python_module("check_wheel_contents", "--no-config", *wheels)
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            assert archive.testzip() is None
            *members, record = archive.namelist()
            expected = []
            for name, data in ((name, archive.read(name)) for name in members):
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                expected.append([name, f"sha256={digest.decode()}", str(len(data))])
            rows = list(csv.reader(archive.read(record).decode().splitlines()))
            assert rows == [*expected, [record, "", ""]]


def test_wheels_are_reproducible(aot, demo):
    first = make_wheels(aot, demo, "--split", "-j", 1)
    moved = shutil.copy(demo, aot.folder / "moved.kbundle")
    second = make_wheels(aot, moved, "--split", "-j", 3, folder="b", env={"TZ": "JST-9"})
    assert [wheel.read_bytes() for wheel in first] == [wheel.read_bytes() for wheel in second]
    with zipfile.ZipFile(first[1]) as archive:
        assert {member.date_time for member in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_a_part_is_the_bundle_pruned_to_its_arch(aot, demo):
    aot("prune", demo, "--targets", "gfx942:304,gfx942:80", "-o", "pruned.kbundle")
    part = make_wheels(aot, demo, "--split")[2]
    assert bundle_in(part) == (aot.folder / "pruned.kbundle").read_bytes()


def test_features_stay_in_their_archs_wheel_and_out_of_its_name(aot):
    targets = ("gfx942:xnack+", "gfx942:xnack-", "gfx11-generic")
    objects = {f"{i}/k.co": code_object(each, "k", version=6) for i, each in enumerate(targets)}
    _, generic, part = make_wheels(aot, pack(aot, objects), "--split")
    assert generic.name == "demo_kernels_gfx11_generic-1.0-py3-none-any.whl"
    assert part.name == "demo_kernels_gfx942-1.0-py3-none-any.whl"
    assert "2 objects" in aot("verify", aot.write("part.kbundle", bundle_in(part))).stdout


def extras_of(front):
    """For each extra, the arches of the wheels that it requires."""
    with zipfile.ZipFile(front) as archive:
        fields = email.message_from_bytes(archive.read("demo_kernels-1.0.dist-info/METADATA"))
    extras = {name: [] for name in fields.get_all("Provides-Extra")}
    for requirement in fields.get_all("Requires-Dist"):
        arch, extra = requirement.removeprefix("demo-kernels-").split("==1.0; extra == ")
        extras[extra.strip('"')].append(arch)
    return extras


def test_each_gpu_that_generic_code_serves_has_an_extra(aot):
    arches = ["gfx11-generic", "gfx9-4-generic", "gfx942"]
    objects = {f"{arch}/k.co": code_object(arch, "k", version=6) for arch in arches}
    front, *parts = make_wheels(aot, pack(aot, objects), "--split")
    extras = extras_of(front)
    assert extras["all"] == arches and len(parts) == 3
    assert extras["gfx1100"] == extras["gfx1151"] == extras["gfx11-generic"] == ["gfx11-generic"]
    assert extras["gfx950"] == ["gfx9-4-generic"]
    assert extras["gfx942"] == ["gfx9-4-generic", "gfx942"]
    assert not {"gfx90a", "gfx1030", "gfx1201"} & set(extras)

    venv = Venv(aot.folder / "venv")
    venv.install("--find-links", front.parent, "demo-kernels[gfx1151]")
    [installed] = venv.packages.rglob("*.kbundle")
    assert installed.read_bytes() == bundle_in(parts[0])


@needs_cuda
def test_so_has_each_gpu_that_runs_an_older_cubin(aot):
    objects = {f"{arch}/k.cubin": cubin(arch, "k") for arch in ("sm_80", "sm_89", "sm_100a")}
    assert extras_of(make_wheels(aot, pack(aot, objects), "--split")[0]) == {
        "all": ["sm-100", "sm-80", "sm-89"],
        "sm-80": ["sm-80"],
        "sm-86": ["sm-80"],
        "sm-89": ["sm-89"],
        "sm-100": ["sm-100"],
    }


def test_no_temporary_bundle_is_made_that_a_signal_could_leave_behind(aot):
    bundle = build_demo(aot)
    env = {"TMPDIR": aot.write("not a folder", "")}
    assert len(make_wheels(aot, bundle, "--split", env=env)) == 4
    assert aot.json("coverage", "aot.toml", "--targets", "gfx942", env=env)["project"] == "demo"


@pytest.mark.parametrize(
    ("name", "version"),
    [
        *(
            (name, "1.0")
            for name in ("gfx942:304", "../up", "a b", "a\nRequires-Dist: b", "9a", "a" * 101)
        ),
        *(("a", version) for version in ("v1", "1.0-rc1", "01.0", "1.0\n", '1"', "1.0+A", "1/2")),
    ],
)
def test_a_bad_name_or_version_is_refused(aot, demo, name, version):
    result = aot("wheel", demo, "--name", name, "--version", version, "-o", "dist", status=2)
    assert "' is not a " in result.stderr
    assert not (aot.folder / "dist").exists()


def test_a_damaged_bundle_is_not_shipped(aot, demo):
    damaged = bytearray(demo.read_bytes())
    damaged[len(damaged) // 4] ^= 1
    path = aot.write("damaged.kbundle", bytes(damaged))
    result = aot("wheel", path, "--name", "a", "--version", "1", "-o", "dist", status=1)
    assert result.stderr.startswith(f"{path}: error:") and "is damaged" in result.stderr
    assert not (aot.folder / "dist").exists()


def test_a_size_cap_fails_with_a_breakdown_and_writes_no_wheel(aot, demo):
    command = ("wheel", demo, "--name", "a", "--version", "1", "-o", "dist", "--max-size", "2.5kB")
    message = aot(*command, status=1).stderr
    for part in ("--max-size is 2,500", "code for gfx942", "code for gfx950", "tables", "--split"):
        assert part in message
    assert "a_gfx1201-1-py3-none-any.whl: error" in aot(*command, "--split", status=1).stderr
    assert list((aot.folder / "dist").iterdir()) == []


def test_split_wheels_install_side_by_side_and_uninstall_independently(aot, demo):
    front = make_wheels(aot, demo, "--split")[0]
    venv = Venv(aot.folder / "venv").add_built_kbundle()

    def serve(device, *version):
        return venv.run(SERVE, *version, env=FakeHip(aot.folder, device).env).strip()

    venv.install("--find-links", front.parent, "demo-kernels[gfx942,gfx950]")
    assert (serve(MI300X, "1.0"), serve(MI355X)) == ("tile_16", "tile_32")
    assert venv.run("import kbundle; print(*kbundle.installed())") == "demo-kernels\n"
    assert "must be of version 1.1: found demo-kernels 1.0" in serve(MI300X, "1.1")

    venv.pip("uninstall", "--yes", "demo-kernels-gfx950", "demo-kernels")
    assert serve(MI300X) == "tile_16"
    assert serve(MI355X).startswith("UnsupportedDeviceError")
    assert serve(MI355X).endswith("; pip install demo-kernels-gfx950==1.0")

    venv.install(make_wheels(aot, demo, "--split", version="1.1")[3])
    assert serve(MI300X) == (
        "VersionError: the wheels of 'demo-kernels' differ in version: "
        "found demo-kernels-gfx942 1.0, demo-kernels-gfx950 1.1; "
        f"run: {venv.python} -m pip install demo-kernels-gfx942==1.1"
    )

    venv.pip("uninstall", "--yes", "demo-kernels-gfx942", "demo-kernels-gfx950")
    venv.install(front)
    assert "installed for no arch" in serve(MI355X) and "demo-kernels-gfx950==1.0" in serve(MI355X)
    venv.install("--find-links", front.parent, "demo-kernels[all]==1.0")
    assert serve("gfx1201,64") == "tile_16"


def mapping_of(process, path):
    """The fields that /proc gives for the mapping of that file."""
    lines = Path(f"/proc/{process}/smaps").read_text().split(f"{path}\n")[1].splitlines()
    return {name: int(size) for name, size, *_ in map(str.split, lines[:12])}


def test_eight_processes_share_a_read_only_install_and_write_nothing(aot, demo):
    venv = Venv(aot.folder / "venv")
    venv.install(*make_wheels(aot, demo))
    compileall.compile_dir(
        shutil.copytree(PYTHON_PACKAGE / "kbundle", venv.packages / "kbundle"), quiet=1
    )
    (aot.folder / "home").mkdir(mode=0o555)
    files = [path for path in venv.folder.rglob("*") if not path.is_symlink()]
    for path in files:
        path.chmod(0o555)
    before = {path: path.stat().st_mtime_ns for path in files}

    env = FakeHip(aot.folder, MI300X).env | {
        "FAKE_HIP_LOG": "",
        "PATH": "",
        "HOME": str(aot.folder / "home"),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen([venv.python, "-I", "-c", WORKER], env=env, **pipes) for _ in range(8)
    ]
    try:
        # Permissions do not bind root, so the count of write calls is what proves it.
        assert [worker.stdout.readline() for worker in workers] == ["0\n"] * 8
        locks = Path("/proc/locks").read_text().split()
        for worker in workers:
            pages = mapping_of(worker.pid, venv.packages / "demo_kernels/demo-kernels.kbundle")
            assert pages["Shared_Clean:"] + pages["Shared_Dirty:"] == pages["Size:"] > 0
            assert str(worker.pid) not in locks[4::8]
    finally:
        for worker in workers:
            worker.communicate()
        for path in files:
            path.chmod(0o755)
    assert [worker.returncode for worker in workers] == [0] * 8
    assert {path: path.stat().st_mtime_ns for path in files} == before
    assert list((aot.folder / "home").iterdir()) == []
