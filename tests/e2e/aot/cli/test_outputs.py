"""What a command writes: one JSON value on every path, text as text, and no input replaced."""

import json
import os
import subprocess

import pytest
from support.compilers import BARE_FLAGS, Mock, bare_project, build, one_op
from support.objects import code_object
from support.paths import CLI
from support.projects import gemm_project

TABLE = "gfx,M,N,K,kernelName\ngfx942,1,1,1,k\n"
BUILD = ("build", "--targets", "gfx942")
FORGERY = "\x1b[2J\nt0.csv:9: error: forged"


def copying_project(aot, *words):
    aot.write("k.co", code_object("gfx942", "k"))
    command = ["sh", "-c", 'cp k.co "$0"', "{out}", *words]
    gemm_project(aot, TABLE, provider=f"command = {json.dumps(command)}")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("build", "absent.toml", "--targets", "gfx942"), 1, "absent.toml"),
        (("build", "--targets", "gfx9420"), 2, "unknown arch"),
        (("build", "--no-such-flag"), 2, "--no-such-flag"),
        ((*BUILD, "--max-size", "10"), 1, "--max-size is 10"),
        (("list", "t0.csv"), 1, "not a bundle"),
        (("lookup", "absent", "--op", "gemm", "--target", "gfx942"), 1, "absent"),
        (("pack", "t0.csv", "-o", "p"), 1, "t0.csv"),
        (("cache", "--max-age", "soon"), 2, "is not a time"),
    ],
)
def test_a_failure_is_json_too(aot, arguments, status, cause):
    gemm_project(aot, TABLE)
    assert cause in aot.json(*arguments, status=status)["error"]


def test_the_json_of_a_failure_has_each_error_with_its_place(aot):
    gemm_project(aot, TABLE + "gfx9420,2,1,1,k\ngfx942,,1,1,k\n")
    errors = aot.json(*BUILD, status=1)["errors"]
    assert [error["place"] for error in errors] == ["t0.csv:3", "t0.csv:4", ""]
    assert errors[1]["message"] == "the key column M is empty"


def assert_plain(result):
    text = result.stdout + result.stderr
    assert "\x1b" not in text and "\nt0.csv:9" not in text
    assert "forged" in text


@pytest.mark.parametrize("provider", ["external = true", 'command = ["false", "{K}", "{out}"]'])
def test_a_cell_cannot_drive_the_terminal_or_forge_a_message(aot, provider):
    gemm_project(aot, "K,kernelName\n" + f'"a{FORGERY}",k\n' * 2, provider=provider, key='["K"]')
    assert_plain(aot(*BUILD, status=int("false" in provider)))


def test_nor_can_a_files_name(aot):
    gemm_project(aot, TABLE)
    assert_plain(aot(*BUILD, "-o", FORGERY))
    for command in (("verify", FORGERY), ("list", FORGERY), ("doctor", FORGERY)):
        assert_plain(aot(*command, status=int(command[0] == "doctor")))
    aot.write(f"objects/{FORGERY}.co", "")
    assert_plain(aot("pack", "objects", "-o", "packed", status=1))


@pytest.mark.parametrize("flag", ["-o", "--trace", "--compile-commands"])
@pytest.mark.parametrize("word", ["tiles.json", "--tiles=tiles.json"])
def test_no_output_replaces_a_file_that_a_generator_names(aot, flag, word):
    copying_project(aot, word)
    aot.write("tiles.json", "{}")
    assert "also an input" in aot(*BUILD, flag, "tiles.json", status=2).stderr
    assert aot.read("tiles.json") == b"{}"


@pytest.mark.parametrize("name", ["tiles.def", "flags"])
def test_no_output_replaces_a_file_that_the_compiler_reads(aot, name):
    aot.write("tiles.def", "// tiles")
    aot.write("flags", "-O2")
    aot.write("k.hip", '#include "tiles.def"\n__attribute__((global)) void k() {}')
    one_op(aot, "", flags=[*BARE_FLAGS, "@flags"])
    before = aot.read(name)
    for _ in ("compiled", "cached"):
        assert "also an input" in aot(*BUILD, "-o", name, status=2).stderr
    assert aot.read(name) == before


def test_a_page_does_not_replace_a_table(aot):
    gemm_project(aot)
    aot.write("aot.toml", aot.read("aot.toml").replace(b"t*.csv", b"t.txt"))
    aot.write("t.txt", TABLE)
    aot("coverage", "aot.toml", "--html", "t.txt", status=2)
    assert aot.read("t.txt").decode() == TABLE


def test_two_outputs_cannot_be_one_file(aot):
    bare_project(aot)
    log = aot(*BUILD, *Mock(aot).flags, "-o", "out", "--trace", "./out", status=2).stderr
    assert "this is also the bundle" in log


def test_an_output_that_is_a_link_is_written_through(aot):
    gemm_project(aot, TABLE)
    (aot.folder / "latest").symlink_to("releases/one")
    for _ in ("dangling", "live"):
        build(aot, "-o", "latest")
        assert (aot.folder / "latest").is_symlink()
        aot("verify", "releases/one")


def test_a_link_to_standard_output_is_refused(aot):
    gemm_project(aot, TABLE)
    link = aot.folder / "stdout"
    link.symlink_to("/proc/self/fd/1")
    with open(aot.folder / "page", "w") as page:
        command = [CLI, "coverage", "aot.toml", "--html", "stdout"]
        assert subprocess.run(command, cwd=aot.folder, env=aot.env, stdout=page).returncode == 2
    assert os.readlink(link) == "/proc/self/fd/1"


def test_strict_takes_the_built_in_project_only_by_name(aot):
    flags = (*BUILD, "--strict", "--dry-run")
    assert "there is no aot.toml here" in aot(*flags, status=1).stderr
    gemm_project(aot, TABLE)
    assert aot.json(*flags, "--preset", "builtin")["jobs"]["planned"] > 30
