"""Finds the bundles that wheels announce, without importing any of their code.

An entry point in GROUP gives a bundle's name, and the package whose folder holds NAME.kbundle. The
wheels of a split bundle all announce the same name, and each holds NAME.arches, which lists the
arches that have a wheel. The front wheel holds only that list.

It reads the installed metadata itself. importlib.metadata takes many times as long to import as all
that leads to the first kernel, and what it adds, such as zip files, could not be mapped anyway.
"""

from __future__ import annotations

import os
import sys

from .errors import FileError, NotFoundError, UnsupportedDeviceError, VersionError

GROUP = "kbundle.bundles"


def normalize(name: str) -> str:
    words = name.lower().replace("_", "-").replace(".", "-").split("-")
    return "-".join(filter(None, words))


def read_text(path: str) -> str:
    """Empty if there is no such file."""
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


class Entry:
    """A bundle as one distribution announces it. `info` is the distribution's metadata folder."""

    def __init__(self, info: str, name: str, package: str) -> None:
        self.info = info
        self.name = name
        self.package = package

    def field(self, name: str) -> str:
        file = "METADATA" if self.info.endswith(".dist-info") else "PKG-INFO"
        lines = (line.partition(":") for line in read_text(f"{self.info}/{file}").splitlines())
        return next((value.strip() for key, _, value in lines if key == name), "unknown")

    def locate(self, suffix: str) -> str | None:
        top, *below = self.package.split(".")
        folders = [os.path.join(os.path.dirname(self.info), top)]
        if not os.path.isfile(os.path.join(folders[0], "__init__.py")):
            # An editable install leaves the package, or some of it, in its source tree.
            from importlib.util import find_spec

            spec = find_spec(top)
            folders += (spec and spec.submodule_search_locations) or []
        paths = (os.path.join(folder, *below, self.name + suffix) for folder in folders)
        return next(filter(os.path.isfile, paths), None)


def metadata_folders() -> list[str]:
    """Of each distribution, the one that comes first on sys.path."""
    found: dict[str, str] = {}
    for folder in map(os.path.abspath, sys.path):
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        for name in sorted(names):
            if name.endswith((".dist-info", ".egg-info")):
                distribution = normalize(name.rpartition(".")[0].partition("-")[0])
                found.setdefault(distribution, os.path.join(folder, name))
    return list(found.values())


def precedence(package: str) -> tuple[bool, int, str]:
    """The first wheel that suits a GPU serves it, so code for an older or generic arch is last."""
    version = package.rpartition("_sm_")[2]
    return package.endswith("_generic"), -int(version) if version.isdecimal() else 0, package


def announced() -> list[Entry]:
    entries = []
    for info in metadata_folders():
        section = read_text(f"{info}/entry_points.txt").partition(f"[{GROUP}]")[2]
        for line in section.partition("\n[")[0].splitlines():
            name, _, package = (part.strip() for part in line.partition("="))
            if package and not name.startswith(("#", ";")):
                entries.append(Entry(info, name, package))
    return sorted(entries, key=lambda entry: precedence(entry.package))


def names() -> list[str]:
    return sorted({normalize(entry.name) for entry in announced()})


def common_version(name: str, entries: list[Entry], wanted: str | None) -> str:
    versions = {entry.field("Version") for entry in entries}
    if len(versions) == 1 and wanted in (None, *versions):
        return versions.pop()
    found = ", ".join(f"{entry.field('Name')} {entry.field('Version')}" for entry in entries)
    problem = f"must be of version {wanted}" if wanted else "differ in version"
    cure = commands_for_one_version(name, entries, wanted)
    raise VersionError(f"the wheels of {name!r} {problem}: found {found}; run: {cure}")


def commands_for_one_version(name: str, entries: list[Entry], wanted: str | None) -> str:
    """pip forgets a package's extras, so its upgrade leaves the arch wheels behind."""
    from shlex import join

    wheels = {normalize(entry.field("Name")): entry for entry in entries}
    fitting = [wheel for wheel in wheels if wheels[wheel].field("Version") == wanted]
    last = max(fitting or wheels, key=lambda it: (os.path.getmtime(wheels[it].info), it == name))
    version = wanted or wheels[last].field("Version")
    behind = sorted(wheel for wheel in wheels if wheels[wheel].field("Version") != version)
    gone = []
    if wheels[last].field("Version") == version:  # its release may no longer have an arch's wheel
        arches = read_text(wheels[last].locate(".arches") or os.devnull).split()
        kept = {name, *(normalize(f"{name}-{arch}") for arch in arches)}
        gone = [wheel for wheel in behind if wheel not in kept and wheels[wheel].locate(".arches")]
    steps = {"uninstall": gone, "install": [f"{it}=={version}" for it in behind if it not in gone]}
    pip = sys.executable, "-m", "pip"
    return " && ".join(join([*pip, step, *words]) for step, words in steps.items() if words)


def find(name: str, wanted_version: str | None) -> tuple[list[str], dict[str, str]]:
    """The bundle's files, and for each arch whose wheel is absent, the requirement to install."""
    name = normalize(name)
    entries = [entry for entry in announced() if normalize(entry.name) == name]
    if not entries:
        others = ", ".join(names()) or "none"
        raise NotFoundError(f"no installed wheel has a bundle {name!r}; the bundles are: {others}")
    version = common_version(name, entries, wanted_version)

    paths: dict[str, str] = {}
    arches: set[str] = set()
    for entry in entries:
        path, arch_list = entry.locate(".kbundle"), entry.locate(".arches")
        if path:
            paths[entry.package] = path
        if arch_list:
            arches.update(read_text(arch_list).split())
        elif not path:
            raise FileError(f"the package {entry.package} has no {entry.name}.kbundle")

    present = set(map(normalize, paths))
    wheels = {arch: normalize(f"{name}-{arch}") for arch in sorted(arches)}
    absent = {arch: f"{wheel}=={version}" for arch, wheel in wheels.items() if wheel not in present}
    if not paths:
        raise UnsupportedDeviceError(
            f"{name!r} is installed for no arch; pip install one of: {' '.join(absent.values())}"
        )
    return list(paths.values()), absent
