import base64
import csv
import hashlib
import os
import shutil
import zipfile

import pytest
from support import fat
from support.cuda import needs_cuda
from support.fat import drive, hip_object, link, modes_of, slim
from support.paths import BUILD
from support.programs import Venv, python_module
from support.real_hip import RealHip, require_hip

WHEEL = "Demo_GPU-1.0-py3-none-linux_x86_64.whl"
INFO = "Demo_GPU-1.0.dist-info/"
METADATA = "Metadata-Version: 2.1\nName: Demo.GPU\nVersion: 1.0\n\nA demo.\n\nNo: header\n"


def plain():
    return link("libplain.so", [hip_object(fat.PLAIN)], require_hip("5")).read_bytes()


def digest_of(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def write_wheel(aot, files, name=WHEEL):
    tag = name.split("-", 2)[2].removesuffix(".whl")
    files = {
        "demo/__init__.py": b"",
        **files,
        INFO + "METADATA": METADATA.encode(),
        INFO + "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
    }
    record = "".join(f'"{path}",{digest_of(data)},{len(data)}\n' for path, data in files.items())
    with zipfile.ZipFile(aot.folder / name, "w") as wheel:
        for path, data in (files | {INFO + "RECORD": record + f"{INFO}RECORD,,\n"}).items():
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o100755 if data[:4] == b"\x7fELF" else 0o100644) << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
    return name


def checked_members(path):
    """Its members, which its RECORD must list rightly."""
    with zipfile.ZipFile(path) as wheel:
        members = {name: wheel.read(name) for name in wheel.namelist()}
    (record,) = (name for name in members if name.endswith("/RECORD"))
    rows = {name: rest for name, *rest in csv.reader(members[record].decode().splitlines())}
    expected = {name: [digest_of(data), str(len(data))] for name, data in members.items()}
    assert rows == expected | {record: ["", ""]}
    return members


def launch(aot, library, gpu="gfx90a"):
    return drive(library, "launch", env=RealHip(aot.folder, "5", gpu).env)


def test_a_wheel_installs_and_runs(aot):
    others = {'demo/a, "b" é.txt': b"text" * 100, INFO + "RECORD.jws": b"signature"}
    libraries = {
        "demo/lib/libplain.so": plain(),
        "top.so": plain(),
        "Demo_GPU-1.0.data/platlib/demo/libplat.so": plain(),
        "Demo_GPU-1.0.data/data/lib/libdata.so": plain(),
    }
    write_wheel(aot, libraries | others)
    result = aot("slim", WHEEL, "--targets", "gfx90a", "-o", "dist")
    assert "its signature no longer holds" in result.stderr
    assert "prune: 1 unit: pip installs it apart from the wheel's packages" in result.stdout
    members = checked_members(aot.folder / "dist" / WHEEL)
    assert members['demo/a, "b" é.txt'] == b"text" * 100 and INFO + "RECORD.jws" not in members
    assert sum(name.endswith(".kbundle") for name in members) == 1

    venv = Venv(aot.folder / "venv")
    venv.install(aot.folder / "dist" / WHEEL)
    for path in ("demo/lib/libplain.so", "top.so", "demo/libplat.so", "../../libdata.so"):
        assert launch(aot, venv.packages / path).results == [0]
    assert (venv.packages / "top.so").stat().st_mode & 0o111
    errors = launch(aot, venv.packages / "top.so", "gfx1030").errors
    assert "install a build that has code for gfx1030, in place of demo-gpu==1.0" in errors

    aot("slim", WHEEL, "--targets", "gfx90a", "-o", "again", "-j1")
    aot("slim", f"dist/{WHEEL}", "--targets", "gfx90a", "-o", "twice")
    assert aot.read(f"dist/{WHEEL}") == aot.read(f"again/{WHEEL}") == aot.read(f"twice/{WHEEL}")


def test_split_gives_a_host_wheel_and_one_for_each_arch(aot):
    write_wheel(aot, {"demo/libplain.so": plain()})
    report = slim(aot, WHEEL, targets="gfx90a:104;gfx1030", flags=["--split"], output="dist")
    names = [WHEEL] + [
        WHEEL.replace("Demo_GPU", f"demo_gpu_{arch}") for arch in ("gfx1030", "gfx90a")
    ]
    assert [wheel["path"] for wheel in report["wheels"]] == names
    members = [checked_members(aot.folder / "dist" / name) for name in names]
    assert [sum(name.endswith(".kbundle") for name in each) for each in members] == [0, 1, 1]
    assert members[0][INFO + "METADATA"].endswith(b'"all-gpus"\n\nA demo.\n\nNo: header\n')

    venv = Venv(aot.folder / "venv")
    venv.install(aot.folder / "dist" / WHEEL)
    library = venv.packages / "demo/libplain.so"
    advice = "pip install demo-gpu-gfx1030==1.0, or pip install demo-gpu-gfx90a==1.0\n"
    assert drive(library, env={"KBUNDLE_EAGER": 1}).errors.endswith(advice)
    venv.install("--find-links", aot.folder / "dist", "demo-gpu[gfx90a]")
    for env in ({}, {"KBUNDLE_EAGER": 1}):
        hip = RealHip(aot.folder, "5", "gfx1030", "gfx90a")
        outcome = drive(library, "device=1", "launch", env=hip.env | env)
        assert (outcome.results, outcome.errors) == ([0, 0], "")
    missing = launch(aot, library, "gfx1030")
    assert missing.results[0] < 0 and "no GPU code for gfx1030" in missing.errors
    assert "slimmed for gfx1030, gfx90a" in missing.errors
    assert missing.errors.endswith("; pip install demo-gpu-gfx1030==1.0\n")
    venv.install("--find-links", aot.folder / "dist", "demo-gpu-gfx1030==1.0")
    assert launch(aot, library, "gfx1030").results == [0]


@needs_cuda
def test_two_vendors_share_a_wheel(aot):
    flags = ("-DNO_MEMORY", *fat.gencode("sm_80", "sm_90", "compute_80"), "--compress-mode=none")
    cuda = link(
        "libcuda_part.so", [fat.cuda_object(fat.PLAIN, *flags)], BUILD / "lib/libfake_cudart.so"
    )
    write_wheel(aot, {"demo/amd.so": plain(), "demo/nvidia.so": cuda.read_bytes()})
    report = slim(aot, WHEEL, targets="gfx90a;sm_90")
    assert modes_of(report, 0) == modes_of(report, 1) == ["lazy"]
    shutil.unpack_archive(aot.folder / "slim" / WHEEL, aot.folder / "site", "zip")
    (bundle,) = aot.folder.glob("site/*/*.kbundle")
    aot("extract", bundle, "-o", "objects")
    assert sorted(path.name for path in aot.folder.glob("objects/*")) == ["gfx90a", "sm_90"]
    split = slim(aot, WHEEL, targets="gfx90a;sm_90", flags=["--split"], output="split")
    assert [wheel.get("arch") for wheel in split["wheels"]] == [None, "gfx90a", "sm_90"]


@pytest.mark.unsanitized
def test_it_survives_auditwheel(aot):
    env = {"PATH": f"{fat.patchelfs()[1].parent}:{os.environ['PATH']}"}
    # So that auditwheel has a library to copy in, and must edit ours.
    extra = fat.made("libextra.so", "gcc", "-shared", "-Wl,-soname,libextra.so", "-xc", "/dev/null")
    flags = ("-Wl,--no-as-needed", extra, f"-Wl,-rpath,{extra.parent}")
    library = link("libplain.so", [hip_object(fat.PLAIN)], require_hip("5"), *flags)
    write_wheel(aot, {"demo/libplain.so": library.read_bytes()})
    slim(aot, WHEEL, targets="gfx90a")
    repair = ("auditwheel", "repair", "--exclude", "libamdhip64.so.5", "-w", "repaired")
    python_module(*repair, f"slim/{WHEEL}", cwd=aot.folder, env=env)
    (repaired,) = aot.folder.glob("repaired/*manylinux*.whl")
    shutil.unpack_archive(repaired, aot.folder / "site", "zip")
    assert len(list(aot.folder.glob("site/*.libs/*"))) == 1
    assert launch(aot, aot.folder / "site/demo/libplain.so").results == [0]


def test_a_tag_that_the_shim_cannot_keep_is_warned_of(aot):
    name = write_wheel(aot, {"demo/libplain.so": plain()}, WHEEL.replace("linux", "manylinux2010"))
    assert "its tag promises glibc 2.12" in aot("slim", name, "-o", "slim").stderr
    assert aot("slim", name, "--targets", "gfx90a", "--mode", "prune", "-o", "slim").stderr == ""


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("escape", "the member '../out.so' is not a path inside the wheel"),
        ("twice", "the member 'demo/__init__.py' is there twice"),
        ("cut", "not a zip file, or one that is cut short"),
        ("damaged", "the member 'demo/libplain.so' is damaged"),
        ("no metadata", "not a wheel: it has no .dist-info/WHEEL"),
        ("name", "not a wheel's name"),
    ],
)
def test_a_bad_wheel_is_refused_and_leaves_nothing(aot, fault, message):
    name = write_wheel(aot, {"demo/libplain.so": plain()})
    data = aot.read(name)
    if fault in ("escape", "twice", "no metadata"):
        with zipfile.ZipFile(aot.folder / name, "w" if fault == "no metadata" else "a") as wheel:
            wheel.writestr("../out.so" if fault == "escape" else "demo/__init__.py", "")
    elif fault == "name":
        aot.write(name := "demo.whl", data)
    else:
        aot.write(name, data[:-50] if fault == "cut" else data[:1000] + bytes(20) + data[1020:])
    (aot.folder / "tmp").mkdir()
    errors = aot("slim", name, "-o", "slim", status=1, env={"TMPDIR": aot.folder / "tmp"}).stderr
    assert f"{name}: error: {message}" in errors
    assert not (aot.folder / "slim").exists() and not list((aot.folder / "tmp").iterdir())
