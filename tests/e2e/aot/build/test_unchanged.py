"""A build that finds nothing changed, and each change that it must not miss."""

import mmap
import os
import re
import shutil
import subprocess
import sys
import time

import pytest
from support.cli import Cli
from support.compilers import Mock, bare_project, rewrite_keeping_mtime, write_program
from support.objects import code_object
from support.paths import CLI

BUILD = ("build", "--targets", "gfx942", "--overlay", "mine", "--cache-dir", "cache")
HEADER = "gfx,cu_num,M,kernelName\n"
MANIFEST = """\
name = "demo"
objects = ["{folders.listed}/**/*.co"]
[folders.listed]
paths = ["nearer", "listed"]
[compile]
flags = ["-nogpuinc", "-nogpulib", "@flags"]
include_dirs = ["early", "late"]
[[op]]
name = "gemm"
tables = ["tables/*.csv"]
key = ["M"]
[[op.provider]]
match = 'asm_.*'
prebuilt = "asm/*.co"
settings_from = { tables = "asm/*.csv", key = "name" }
[[op.provider]]
match = 'scale_(?P<n>\\d+)'
source = "scale.hip"
instantiate = "scale<{n}>"
[[op.provider]]
match = 'made'
command = ["./maker", "seed.co", "{out}", "extra"]
[[op.provider]]
external = true
"""


def write_project(aot):
    """Every kind of input, and a row that gives a warning."""
    bare_project(aot)
    aot.write("aot.toml", MANIFEST)
    aot.write("flags", "-DUNUSED\n")
    (aot.folder / "early").mkdir()
    rows = ["1,asm_a", "2,scale_2", "3,made", "4,other", "4,twice"]
    aot.write("tables/a.csv", HEADER + "".join(f"gfx942,304,{row}\n" for row in rows))
    aot.write("mine/gemm.csv", HEADER + "gfx942,304,5,mine\n")
    aot.write("asm/a.co", code_object("gfx942", "asm_a"))
    aot.write("asm/a.csv", "name,tile\nasm_a,64\n")
    aot.write("listed/deep/small.co", code_object("gfx942", "small"))
    aot.write("listed/large.co", code_object("gfx942", "large") + bytes(300_000))
    aot.write("seed.co", code_object("gfx942", "made"))
    write_program(aot, "maker", '#!/bin/sh\ncat "$1" "$3" >"$2" 2>/dev/null || true\n')
    write_program(aot, "bin/cc", '#!/bin/sh\nexec clang-22 "$@"\n')
    (aot.folder / "bin/clang-22").symlink_to(shutil.which("clang-22"))
    aot.env["PATH"] = f"{aot.folder}/first:{aot.folder}/bin:{aot.env['PATH']}"


def receipts(aot):
    notes = aot.folder.glob("cache/v1/notes/*")
    return [path for path in notes if b"demo.kbundle" in path.read_bytes()]


def outcome(aot, *arguments, program=CLI, **options):
    """All that a user can see of a build."""
    command = [program, *map(str, arguments)]
    options = {"cwd": aot.folder, "env": aot.env, "text": True, "stdout": subprocess.PIPE} | options
    result = subprocess.run(command, stderr=subprocess.STDOUT, **options)
    bundle = aot.folder / "demo.kbundle"
    return result.returncode, result.stdout, bundle.read_bytes() if bundle.is_file() else None


def takes_the_shortcut(aot, *arguments, **options):
    """Without the cache's note of the bundle's size and checksum, a full build would pack again."""
    bundle = aot.folder / "demo.kbundle"
    before = bundle.stat() if bundle.exists() else None
    for note in aot.folder.glob("cache/v1/notes/*") if before else ():
        if note.read_bytes()[8:-8] == before.st_size.to_bytes(8, "little"):
            note.unlink()
    status, output, _ = outcome(aot, *arguments, **options)
    assert status == 0, output
    return before is not None and bundle.stat().st_ino == before.st_ino


def settle(aot, *arguments, **options):
    assert any(takes_the_shortcut(aot, *arguments, **options) for _ in range(5))


def full_outcome(aot, *arguments, **options):
    for path in receipts(aot):
        path.unlink()
    return outcome(aot, *arguments, **options)


def edit(name, old, new):
    """Keeps the mtime and the inode, and the size if it can."""

    def change(aot):
        path = aot.folder / name
        status, data = path.stat(), path.read_bytes()
        assert old.encode() in data
        path.write_bytes(data.replace(old.encode(), new.encode()))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    return change


def add(name, content):
    return lambda aot: aot.write(name, content)


def remove(name):
    return lambda aot: (aot.folder / name).unlink()


def relink_tables(aot):
    (aot.folder / "tables").rename(aot.folder / "old")
    aot.write("new/a.csv", HEADER + "gfx942,304,9,other\n")
    (aot.folder / "tables").symlink_to("new")


def link_output_to_a_header(aot):
    (aot.folder / "demo.kbundle").rename(aot.folder / "kept.h")
    (aot.folder / "demo.kbundle").symlink_to("kept.h")


def shadow_the_compiler(aot):
    write_program(aot, "first/cc", '#!/bin/sh\nexec clang-22 "$@" -O0\n')


def damage_the_cache(aot):
    for path in aot.folder.glob("cache/v1/objects/*"):
        path.write_bytes(path.read_bytes()[:-1] + b"?")


CHANGES = {
    "manifest": edit("aot.toml", "scale<{n}>", "scale<{n}0>"),
    "table": edit("tables/a.csv", "4,other", "6,other"),
    "new table": add("tables/b.csv", HEADER + "gfx942,304,7,other\n"),
    "table in upper case": add("tables/b.CSV", HEADER),
    "lost table": remove("tables/a.csv"),
    "relinked folder": relink_tables,
    "overlay": edit("mine/gemm.csv", "5,mine", "8,mine"),
    "new overlay": add("mine/more/gemm.csv", HEADER + "gfx942,304,7,other\n"),
    "settings": edit("asm/a.csv", "64", "32"),
    "bad setting": edit("asm/a.csv", "64", "6.5.4"),
    "new settings": add("asm/b.csv", "name,tile\nasm_a,16\n"),
    "lost settings": remove("asm/a.csv"),
    "rival prebuilt": add("asm/b.co", code_object("gfx942", "asm_a", mark=1)),
    "prebuilt": edit("asm/a.co", "asm_a", "asm_b"),
    "listed object": edit("listed/deep/small.co", "small", "smell"),
    "large object": edit("listed/large.co", "large", "larch"),
    "new object": add("listed/deep/er/new.co", code_object("gfx942", "new")),
    "lost object": remove("listed/deep/small.co"),
    "preferred folder": add("nearer/near.co", code_object("gfx942", "near")),
    "source": edit("scale.hip", "*x *=", "*x +="),
    "header": edit("late/factor.h", "2", "3"),
    "shadowing header": add("early/factor.h", "#define FACTOR 5\n"),
    "file of flags": edit("flags", "-DUNUSED", "-ffast-math"),
    "compiler": edit("bin/cc", '"$@"', '"$@" -O0'),
    "shadowing compiler": shadow_the_compiler,
    "generator that cannot run": lambda aot: (aot.folder / "maker").chmod(0o644),
    "generator": edit("maker", '"$3"', '"$0"'),
    "generator's input": edit("seed.co", "made", "mode"),
    "new file that an argument names": add("extra", "more"),
    "variable": lambda aot: aot.env.update(CCC_OVERRIDE_OPTIONS="#+-O0"),
    "profile": lambda aot: aot.env.update(PREBUILD_KERNELS="9"),
    "output": edit("demo.kbundle", "demo", "dome"),
    "lost output": remove("demo.kbundle"),
    "output that is a link": link_output_to_a_header,
    "lost cache": lambda aot: shutil.rmtree(aot.folder / "cache/v1/objects"),
    "damaged cache": damage_the_cache,
}
WRAPPED = (*BUILD, "--compiler", "cc", "--json")


@pytest.fixture(scope="module")
def old_projects(tmp_path_factory):
    """One for each change, whose files are old enough to be known by their stamps alone."""
    projects = {name: Cli(tmp_path_factory.mktemp("old")) for name in [*CHANGES, "traced"]}
    for aot in projects.values():
        write_project(aot)
    time.sleep(2.1)
    return projects


@pytest.mark.parametrize("age", ["old", "new"])
@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.unsanitized
def test_a_change_is_noticed(aot, old_projects, name, age):
    if age == "old":
        aot = old_projects[name]
    else:
        write_project(aot)
    settle(aot, *WRAPPED)
    before = outcome(aot, *WRAPPED)
    CHANGES[name](aot)
    after = outcome(aot, *WRAPPED)
    if name in ("output", "lost output"):
        assert after == before
        return
    assert after != before
    status, _, bundle = full_outcome(aot, *WRAPPED)
    assert (status, bundle) == (after[0], after[2])


@pytest.mark.unsanitized
def test_a_write_through_a_mapping_is_noticed_though_the_ctime_stays(aot):
    write_project(aot)
    with (aot.folder / "tables/a.csv").open("r+b") as file, mmap.mmap(file.fileno(), 0) as table:
        at = table.find(b"4,other")
        table[at] = ord("4")  # only the first write to a page changes the ctime
        time.sleep(2.1)
        settle(aot, *WRAPPED)
        before = aot.read("demo.kbundle")
        table[at] = ord("6")
        aot(*WRAPPED)
    assert aot.read("demo.kbundle") != before


@pytest.mark.unsanitized
def test_every_file_that_a_full_build_looks_at_is_looked_at_again(old_projects):
    """It fails if new code reads the disk, and does not tell the transcript."""
    aot = old_projects["traced"]

    def paths():
        log = aot.folder.with_name(f"{aot.folder.name}.log")
        trace = ("-f", "-qq", "-y", "-s4096", "-e", "trace=%file", "-o", log)
        assert outcome(aot, *trace, CLI, *BUILD, program="strace")[0] == 0
        calls = re.findall(r'\((?:\w+<([^>]*)>, )?"([^"]*)"', log.read_text())
        return {os.path.normpath(os.path.join(aot.folder, *call)) for call in calls}

    settle(aot, *BUILD)
    quick = paths()
    for path in receipts(aot):
        path.unlink()
    # A folder stands for the files that are not in it. The rest only change how long it takes.
    others = ("/proc/", "/sys/", f"{aot.folder}/cache/v1/notes", f"{aot.folder}/cache/v1/tmp")
    missed = {path for path in paths() - quick if not path.startswith(others)}
    assert f"{aot.folder}/late/factor.h" in quick
    assert {
        path for path in missed if os.path.isfile(path) or os.path.dirname(path) not in quick
    } == set()


@pytest.mark.parametrize("flags", [(), ("--json",), ("--explain",), ("--shard", "1/2")])
def test_it_says_what_a_full_build_says(aot, flags):
    write_project(aot)
    twice = "".join(f"gfx942,304,{m},a\ngfx942,304,{m},b\n" for m in range(10, 70))
    aot.write("tables/b.csv", HEADER + twice + "gfx950,256,1,scale_7\n")
    settle(aot, *BUILD, *flags)
    quick = outcome(aot, *BUILD, *flags)
    assert "more warnings are not shown" in quick[1]
    assert "is from the cache" in quick[1] or "--shard" in flags
    assert quick == full_outcome(aot, *BUILD, *flags)


@pytest.mark.parametrize("flags", [("--strict",), ("--max-size", 100), ("--max-scratch", 0)])
def test_a_limit_still_fails_the_build(aot, flags):
    write_project(aot)
    aot.write("late/factor.h", "#define FACTOR ({ volatile int a[99]; a[int(*x)]; })\n")
    settle(aot, *BUILD)
    assert [outcome(aot, *BUILD, *flags)[0] for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("flag", ["--trace", "--compile-commands"])
def test_other_outputs_are_written_every_time(aot, flag):
    write_project(aot)
    for _ in range(4):
        aot(*BUILD, flag, "other.json")
        (aot.folder / "other.json").unlink()
    assert not receipts(aot)


def test_another_build_of_the_program_does_not_trust_the_receipt(aot):
    write_project(aot)
    program = write_program(aot, "tool", CLI.read_bytes())
    settle(aot, *BUILD, program=program)
    program.write_bytes(CLI.read_bytes() + b"newer")
    assert not takes_the_shortcut(aot, *BUILD, program=program)


def test_a_touched_file_and_an_unrelated_one_cost_no_full_build(aot):
    write_project(aot)
    settle(aot, *BUILD)
    rewrite_keeping_mtime(aot.folder / "tables/a.csv", aot.read("tables/a.csv").decode())
    aot.write("tables/README", "")
    assert takes_the_shortcut(aot, *BUILD, env=aot.env | {"MAKEFLAGS": "k"})


def test_it_marks_the_output_as_new_and_the_objects_as_used(aot):
    bare_project(aot, 2)
    flags = ("build", "--targets", "gfx942", "--cache-dir", "cache", *Mock(aot).flags)
    settle(aot, *flags)
    for path in [aot.folder / "demo.kbundle", *aot.folder.glob("cache/v1/[oi]*/*")]:
        os.utime(path, (0, 0))
    aot(*flags)
    assert (aot.folder / "demo.kbundle").stat().st_mtime > 0
    assert aot.json("cache", "--cache-dir", "cache", "--max-age", "1d")["removed_objects"] == 0
    assert aot.json(*flags)["jobs"]["cached"] == 2


def test_a_module_that_appears_starts_the_warm_ups(aot):
    manifest = 'name = "demo"\n[[op]]\nname = "op"\nmatrix = { n = [1] }\n[[op.provider]]\n'
    jit = f'jit = ["{sys.executable}", "-c", "exit(7)"]\nneeds = ["newcomer"]\n'
    aot.write("aot.toml", manifest + jit)
    flags = ("build", "--targets", "gfx942", "--cache-dir", "cache")
    settle(aot, *flags)
    assert "lacks newcomer" in aot(*flags).stderr
    aot.write("newcomer.py", "")
    assert "status 7" in aot(*flags, status=1).stderr


def test_a_generate_step_still_runs_when_its_input_changes(aot):
    aot.write("rows", HEADER + "gfx942,304,1,a\n")
    aot.write(
        "aot.toml",
        'name = "demo"\n[[generate]]\nname = "made"\ncommand = ["cp", "rows", "{out}/t.csv"]\n'
        '[[op]]\nname = "gemm"\ntables = ["{generated.made}/*.csv"]\nkey = ["M"]\n'
        "[[op.provider]]\nexternal = true\n",
    )
    flags = ("build", "--targets", "gfx942", "--cache-dir", "cache")
    settle(aot, *flags)
    first = aot.read("demo.kbundle")
    edit("rows", "1,a", "2,a")(aot)
    assert outcome(aot, *flags)[2] != first


def test_a_copy_of_the_cache_does_not_answer_for_the_original(aot):
    bare_project(aot)
    flags = ("build", "--targets", "gfx942", "--cache-dir", "cache", *Mock(aot).flags)
    (aot.folder / "first").mkdir()
    (aot.folder / "cache").symlink_to("first")
    settle(aot, *flags)
    shutil.copytree(aot.folder / "first", aot.folder / "second")
    shutil.rmtree(aot.folder / "second/v1/objects")
    (aot.folder / "cache").unlink()
    (aot.folder / "cache").symlink_to("second")
    assert "1 compiled" in aot(*flags).stdout


@pytest.mark.parametrize("output", ["named.kbundle", "out.csv"])
def test_an_output_that_is_refused_once_it_exists_is_refused(aot, output):
    manifest = 'name = "demo"\n[[op]]\nname = "op"\nmatrix = { n = [1] }\n[[op.provider]]\n'
    aot.write("aot.toml", manifest + 'jit = ["python3", "named.kbundle"]\n')
    flags = ("build", "--targets", "gfx942", "--no-jit", "-o", output)
    aot(*flags)
    assert "also an input" in aot(*flags, status=2).stderr


def test_a_project_with_no_jobs_is_not_packed_again_and_needs_no_cache(aot):
    aot.write("a.co", code_object("gfx942", "a"))
    aot.write("aot.toml", 'name = "demo"\nobjects = ["*.co"]\n')
    aot("build", "--targets", "gfx942")
    inode = (aot.folder / "demo.kbundle").stat().st_ino
    aot("build", "--targets", "gfx942", "--json")
    assert (aot.folder / "demo.kbundle").stat().st_ino == inode
    result = aot("build", "aot.toml", "--targets", "gfx942", "--cache-dir", "a.co")
    assert result.stderr == ""
