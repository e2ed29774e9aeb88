"""Wheels for an index: their licences, links and dependencies, and upgrades."""

import email
import shlex
import zipfile

import pytest
from support.paths import GOLDEN
from support.programs import Venv, python_module

pytestmark = pytest.mark.unsanitized

OPEN = """
import kbundle
try:
    print(*kbundle.open("demo-kernels").targets)
except kbundle.VersionError as error:
    print(error)
"""


def wheel(aot, bundle, *flags, version="1.0", **options):
    command = "wheel", bundle, "--name", "demo-kernels", "--version", version, "-o", "dist"
    return aot.json(*command, *flags, **options)


def metadata(path):
    with zipfile.ZipFile(path) as archive:
        [name] = (name for name in archive.namelist() if name.endswith("/METADATA"))
        return email.message_from_string(archive.read(name).decode())


def test_every_wheel_has_the_licences_links_and_dependencies(aot, demo):
    texts = {"LICENSE": "ours\n", "third party/LICENSE": "theirs \u00a9\r\n"}
    flags = ["--split", "--license", "MIT AND (Apache-2.0 WITH LLVM-exception OR BSD-3-Clause)"]
    for name, text in texts.items():
        aot.write(name, text)
        flags += ["--license-file", f"./{name}"]
    flags += [
        "--url",
        "Bug tracker=https://example.com/bugs?a=b",
        "--url",
        "https://example.com?a=b",
    ]
    requirements = ["kbundle", "torch[opt] >=2.4, <3; python_version >= '3.10'"]
    flags += [word for requirement in requirements for word in ("--requires", requirement)]
    paths = [aot.folder / each["path"] for each in wheel(aot, demo, *flags)["wheels"]]
    python_module("twine", "check", "--strict", *paths)
    assert len(paths) == 4
    for path in paths:
        fields = metadata(path)
        assert (fields["Metadata-Version"], fields["License-Expression"]) == ("2.4", flags[2])
        assert fields.get_all("License-File") == list(texts)
        assert fields.get_all("Requires-Dist")[:2] == requirements
        assert fields.get_all("Project-URL") == [
            "Bug tracker, https://example.com/bugs?a=b",
            "Homepage, https://example.com?a=b",
        ]
        folder = path.name.removesuffix("-py3-none-any.whl") + ".dist-info/licenses"
        with zipfile.ZipFile(path) as archive:
            assert {name: archive.read(f"{folder}/{name}").decode() for name in texts} == texts


def test_only_a_bundle_with_members_or_patches_requires_a_loader_by_itself(aot, demo):
    newer = [(GOLDEN / name, ["kbundle>=0.2.0"]) for name in ("v1-members.kbundle", "v2.kbundle")]
    for bundle, required in (demo, None), *newer:
        [made] = wheel(aot, bundle)["wheels"]
        assert metadata(aot.folder / made["path"]).get_all("Requires-Dist") == required


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--license", "Apache 2.0"], 2, "not an SPDX licence expression"),
        (["--license", "(MIT"], 2, "not an SPDX licence expression"),
        (["--license", "MIT\nRequires-Dist: x"], 2, "not an SPDX licence expression"),
        (["--url", "example.com"], 2, "is not LABEL=URL"),
        (["--url", "a,b=https://example.com"], 2, "is not LABEL=URL"),
        (["--url", "a=https://example.com\nName: x"], 2, "is not LABEL=URL"),
        (
            ["--url", "https://a.example", "--url", "https://b.example"],
            2,
            "two URLs have the label",
        ),
        *(
            (["--requires", f"torch{wrong}"], 2, "is not a requirement")
            for wrong in (" 2.4", ">=2.*", "~=2", "; garbage")
        ),
        (["--requires", "a; os_name == 'posix'\nName: x"], 2, "is not a requirement"),
        (["--license-file", "absent"], 1, "No such file"),
        (["--license-file", "latin"], 1, "must be UTF-8"),
        (["--license-file", "NOTICE", "--license-file", "{}/a/NOTICE"], 1, "also named 'NOTICE'"),
    ],
)
def test_what_cannot_be_metadata_is_refused(aot, demo, flags, status, cause):
    for name, contents in {"latin": b"\xa9", "NOTICE": "one", "a/NOTICE": "other"}.items():
        aot.write(name, contents)
    flags = [flag.format(aot.folder) for flag in flags]
    assert cause in wheel(aot, demo, *flags, status=status)["error"]
    assert not (aot.folder / "dist").exists()


@pytest.mark.parametrize(
    ("targets", "flags"),
    [("gfx942,gfx950", ["--split"]), ("gfx942", ["--split"]), ("gfx942,gfx950", [])],
)
def test_after_a_plain_upgrade_the_error_gives_a_cure_that_works(aot, demo, targets, flags):
    links = "--no-index", "--find-links", aot.folder / "dist"
    venv = Venv(aot.folder / "my venv").add_built_kbundle()
    wheel(aot, demo, "--split")
    venv.pip("install", *links, "demo-kernels[gfx942,gfx950]")
    aot("prune", demo, "--targets", targets, "-o", "next.kbundle")
    wheel(aot, "next.kbundle", *flags, version="1.0.1")
    venv.pip("install", *links, "-U", "demo-kernels")

    problem, _, cure = venv.run(OPEN).partition("; run: ")
    assert "differ in version: found demo-kernels 1.0.1, demo-kernels-gfx942 1.0" in problem
    for command in cure.split(" && "):
        python, _, _, step, *wheels = shlex.split(command)
        assert python == str(venv.python)
        venv.pip(step, *(links if step == "install" else ["--yes"]), *wheels)
    assert venv.run(OPEN).split() == ["gfx942:304", "gfx950:256"][: targets.count(",") + 1]
