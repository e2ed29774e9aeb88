"""The work of scripts/wheels, which installs the toolchain and the Pythons that this uses."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLCHAIN = (ROOT / "build/toolchain").resolve()
WORK = ROOT / "build/wheels"
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
GLIBC_MINOR = 28
PLATFORM = f"manylinux_2_{GLIBC_MINOR}_x86_64"

PROJECTS = {"aiter-aot": ROOT, "kbundle": ROOT / "packaging/python"}
# conda-forge has no archives of these. They go to this folder of the prefix, beside bin/.
CARRIED_LIBRARIES = ("libfmt.so.8", "libminizip.so", "libre2.so.9")
CARRIED_FOLDER = "lib/aiter-aot"
# The toolchain's packages whose code is in each wheel.
LOADER_PACKAGES = ("lz4-c", "xxhash", "zstd")
TOOL_PACKAGES = (
    *LOADER_PACKAGES,
    "cli11",
    "fmt",
    "llvmdev",
    "minizip",
    "re2",
    "tomlplusplus",
)


def run(*command: object, **variables: object) -> str:
    """Keeps the caller's compiler settings away from the build. Shows the output on a failure."""
    steering = re.compile(
        r"(C|CXX|CPP|LD)FLAGS|CPATH|.*_INCLUDE_PATH|LIBRARY_PATH|PYTHON.*|CMAKE_ARGS"
    )
    env = {name: value for name, value in os.environ.items() if not steering.fullmatch(name)}
    env["PATH"] = os.pathsep.join([f"{sys.prefix}/bin", f"{TOOLCHAIN}/bin", env["PATH"]])
    env |= {name: str(value) for name, value in variables.items()}
    words = list(map(str, command))
    result = subprocess.run(
        words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}\nscripts/wheels: this failed: {' '.join(words)}")
    return result.stdout


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def make_sdist(name: str) -> tuple[Path, Path]:
    """The archive, and the folder that it unpacks to."""
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", folder, PROJECTS[name])
    sdist = only(folder, "*.tar.gz")
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    return sdist, folder / sdist.name.removesuffix(".tar.gz")


def build(source: Path, python: str, defines: dict[str, str]) -> Path:
    """Builds a wheel with that version of Python, and gives the folder that it is unpacked in."""
    print(f"Building {source.name} with Python {python}", file=sys.stderr)
    folder = source.parent / python
    defines = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", **defines}
    # conda-forge's own specs would write the toolchain's folder into every file that is linked.
    specs = run(TOOLCHAIN / "bin/c++", "-print-file-name=builtin.specs").strip()
    run(
        *(ROOT / f"build/python-{python}/bin/python", "-I", "-m", "pip", "wheel", source),
        *("--no-build-isolation", "--no-deps", "--no-index", "--wheel-dir", folder),
        "--config-settings=build-dir=build",
        *(f"--config-settings=cmake.define.{name}={value}" for name, value in defines.items()),
        CC=TOOLCHAIN / "bin/cc",
        CXX=TOOLCHAIN / "bin/c++",
        LDFLAGS=f"-specs={specs}",
        CMAKE_PREFIX_PATH=TOOLCHAIN,
        CMAKE_EXECUTABLE=SITE_PACKAGES / "cmake/data/bin/cmake",
        CMAKE_BUILD_PARALLEL_LEVEL=os.environ.get(
            "CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))
        ),
        CCACHE_BASEDIR=source,
        CCACHE_NOHASHDIR=1,
    )
    run(sys.executable, "-m", "wheel", "unpack", only(folder, "*.whl"), "--dest", folder)
    return folder / source.name


def add_licences(tree: Path, packages: tuple[str, ...]) -> Path:
    folder = only(tree, "*.dist-info") / "licenses"
    for package in packages:
        licence = only(TOOLCHAIN / "licenses", f"{package}-[0-9]*")
        shutil.copytree(licence, folder / licence.name)
    shutil.copytree(TOOLCHAIN / "share/licenses/libstdc++", folder / "gcc-runtime")
    return folder


def tool_tree(source: Path, defines: dict[str, str]) -> tuple[Path, str]:
    specs = run(TOOLCHAIN / "bin/c++", "-print-file-name=builtin.specs").strip()
    # The carried libraries use the system's libstdc++, so ours is hidden from them. With RPATH, and
    # not RUNPATH, LD_LIBRARY_PATH cannot put another build in the place of one.
    linking = {
        "CMAKE_EXE_LINKER_FLAGS": f"-specs={specs} -static-libstdc++ "
        "-Wl,--exclude-libs,ALL,--disable-new-dtags",
        "CMAKE_INSTALL_RPATH": f"$ORIGIN/../{CARRIED_FOLDER}",
    }
    tree = build(source, "3.12", defines | linking)
    folder = only(tree, "*.data") / "data" / CARRIED_FOLDER
    folder.mkdir(parents=True)
    for library in CARRIED_LIBRARIES:
        shutil.copy(TOOLCHAIN / "lib" / library, folder)
    add_licences(tree, TOOL_PACKAGES)
    # auditwheel cannot see the shim, which lies inside the program.
    versions = run("readelf", "--version-info", source / "build/lib/libkbslim.so.1")
    if max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions))) > GLIBC_MINOR:
        sys.exit(f"{versions}\nscripts/wheels: the shim needs a later glibc than {PLATFORM} has")
    return tree, "py3-none"


def kbundle_tree(source: Path, defines: dict[str, str]) -> tuple[Path, str]:
    """nanobind keeps to the stable ABI from Python 3.12 on. The wheel has a module for each earlier
    version too, and Python takes the one with its own suffix first."""
    tree = build(source, "3.12", defines)
    for python in ("3.10", "3.11"):
        shutil.copy(only(build(source, python, defines), "kbundle/*.so"), tree / "kbundle")
    folder = add_licences(tree, LOADER_PACKAGES)
    shutil.copytree(only(SITE_PACKAGES, "nanobind-*.dist-info") / "licenses", folder / "nanobind")
    header = (SITE_PACKAGES / "nanobind/ext/robin_map/include/tsl/robin_map.h").read_text()
    (folder / "nanobind/LICENSE.robin-map").write_text(header[: header.index("*/") + 3])
    return tree, "cp310-abi3"


def pack(tree: Path, python_tag: str) -> Path:
    metadata = only(tree, "*.dist-info/WHEEL")
    metadata.write_text(re.sub(r"Tag: .*", f"Tag: {python_tag}-{PLATFORM}", metadata.read_text()))
    folder = tree.parents[1]
    run(sys.executable, "-m", "wheel", "pack", tree, "--dest-dir", folder)
    wheel = only(folder, "*.whl")
    report = run(sys.executable, "-m", "auditwheel", "show", wheel)
    tag = re.search(r'following platform tag: "manylinux_2_(\d+)_', " ".join(report.split()))
    if not tag or int(tag[1]) > GLIBC_MINOR:
        sys.exit(f"{report}\nscripts/wheels: {wheel.name} needs more than {PLATFORM} has")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/wheels")
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--only", choices=PROJECTS, help="make this package alone")
    parser.add_argument("--unoptimised", action="store_true", help="for a quick check, not to ship")
    options = parser.parse_args()
    for name in [options.only] if options.only else PROJECTS:
        defines = {}
        if options.unoptimised:
            defines["CMAKE_BUILD_TYPE"] = "None"
        if options.unoptimised and name == "kbundle":
            defines["CMAKE_UNITY_BUILD"] = "ON"
        sdist, source = make_sdist(name)
        wheel = pack(*(kbundle_tree if name == "kbundle" else tool_tree)(source, defines))
        options.folder.mkdir(parents=True, exist_ok=True)
        for path in (sdist, wheel):
            print(shutil.copy(path, options.folder))


if __name__ == "__main__":
    main()
