"""The cache compiles nothing twice, and never gives an object that a fresh build would not."""

import os
import shutil
import signal
import subprocess

import pytest
from support.compilers import (
    BARE_SOURCE,
    CLANG,
    Mock,
    bare_project,
    build,
    rewrite_keeping_mtime,
    start_build,
    wait_until,
    write_program,
)

pytestmark = pytest.mark.unsanitized


def bundle(aot, name="demo.kbundle"):
    return (aot.folder / name).read_bytes()


def fresh_bundle(aot):
    build(aot, "--cache-dir", "fresh", "-o", "fresh.kbundle", "--no-pch")
    shutil.rmtree(aot.folder / "fresh")
    return bundle(aot, "fresh.kbundle")


def explain(aot, *flags):
    return aot("build", "--targets", "gfx942", "--explain", *flags).stderr


def test_moving_touching_and_linking_compile_nothing(aot):
    bare_project(aot, 2, folder="here")
    assert build(aot, "here/aot.toml", "--cache-dir", "cache") == (2, 0)
    first = bundle(aot)

    (aot.folder / "here").rename(aot.folder / "there")
    (aot.folder / "cache").rename(aot.folder / "moved")
    for path in (aot.folder / "there").rglob("*"):
        path.touch()
    (aot.folder / "cc").symlink_to(CLANG)
    assert build(aot, "there/aot.toml", "--cache-dir", "moved", "--compiler", "./cc") == (0, 2)
    assert bundle(aot) == first


@pytest.mark.parametrize("count", [1, 4], ids=["alone", "precompiled"])
def test_a_header_that_changes_or_is_shadowed_is_noticed(aot, count):
    bare_project(aot, count)
    assert "scale/scale_1 for gfx942: it is not in the cache" in explain(aot)
    first = bundle(aot)

    rewrite_keeping_mtime(aot.folder / "late/factor.h", "#define FACTOR 3\n")
    assert explain(aot).count("late/factor.h changed") == count
    assert first != bundle(aot) == fresh_bundle(aot)

    shadow = aot.write("early/factor.h", "#define FACTOR 2\n")
    assert explain(aot).count("early/factor.h is new on the include path") == count
    assert bundle(aot) == first

    shadow.unlink()
    assert build(aot) == (0, count)
    assert bundle(aot) != first


@pytest.mark.parametrize(
    ("text", "new_file"),
    [
        ('#include "factor.h"\n', "factor.h"),
        ('#if __has_include("more.h")\n#include "more.h"\n#endif\n', "late/more.h"),
        ("#define HEADER <factor.h>\n#include HEADER\n", "early/factor.h"),
        ("#include <stddef.h>\n", "early/stddef.h"),
    ],
    ids=["beside the source", "has_include", "computed", "over the system's"],
)
def test_a_header_that_was_looked_for_in_vain_is_noticed(aot, text, new_file):
    bare_project(aot)
    kernel = BARE_SOURCE.split("\n", 1)[1]
    aot.write("scale.hip", f"{text}#ifndef FACTOR\n#define FACTOR 2\n#endif\n{kernel}")
    build(aot)
    first = bundle(aot)
    aot.write(new_file, "#define FACTOR 5\n")
    assert build(aot) == (1, 0)
    assert bundle(aot) != first


def test_a_header_that_was_only_asked_about_is_missed_when_it_goes(aot):
    bare_project(aot)
    aot.write("late/factor.h", "constexpr int FACTOR = 2\n#if __has_include(<x.h>)\n+ 1\n#endif\n;")
    asked = aot.write("early/x.h", "")
    build(aot)
    asked.unlink()
    assert "early/x.h is gone" in explain(aot)


def probing_project(aot, macros, condition, count=1, flags=()):
    bare_project(aot, count, flags)
    aot.write("late/macros.h", macros + "\n")
    choice = f"#if {condition}\n#define FACTOR 5\n#else\n#define FACTOR 2\n#endif\n"
    aot.write("scale.hip", "#include <macros.h>\n" + choice + BARE_SOURCE.split("\n", 1)[1])


PROBES = {
    "name": ('#define CFG "opt.h"', "__has_include(CFG)", "opt.h"),
    "chain": ("#define B \\\n <a/opt.h> // why\n#define A B", "__has_include(A)", "early/a/opt.h"),
    "wrapper": ("#define HAS(x) __has_include(x)", "HAS(<opt.h>)", "late/opt.h"),
    "alias": ("#define HAS __has_include", 'HAS("opt.h")', "opt.h"),
    "whole": ('#define HAVE (1 && __has_include("opt.h"))', "HAVE", "opt.h"),
    "flag": ("", "__has_include(FROM_FLAG)", "opt.h"),
}


@pytest.mark.parametrize("count", [1, 2], ids=["alone", "precompiled"])
@pytest.mark.parametrize("form", PROBES)
def test_a_header_that_a_macro_asks_about_is_noticed(aot, form, count):
    macros, condition, header = PROBES[form]
    probing_project(aot, macros, condition, count, ['-DFROM_FLAG="opt.h"'])
    assert [build(aot) for _ in range(2)] == [(count, 0), (0, count)]
    first = bundle(aot)
    aot.write(header, "")
    assert build(aot) == (count, 0)
    assert bundle(aot) != first


@pytest.mark.parametrize(
    ("macros", "condition"),
    [
        ("#define STR(x) #x", "__has_include(STR(opt.h))"),
        ("#define NAME opt\n#define CFG <NAME.h>", "__has_include(CFG)"),
    ],
)
def test_a_job_that_asks_about_a_name_made_of_parts_is_not_cached(aot, macros, condition):
    probing_project(aot, macros, condition)
    assert "for __has_include, so not every object is cached" in explain(aot)
    assert build(aot) == (1, 0)


@pytest.mark.parametrize(
    "text",
    [
        r'"." "inc" "bin \"body.s\""',
        r'".include \"body.s\""',
        r'"s_nop 0\n.incbin \"body.s\""',
        'R"(\n.include "body.s"\n)"',
    ],
)
def test_a_file_that_the_assembler_reads_gives_no_stale_hit(aot, text):
    bare_project(aot)
    aot.write("scale.hip", BARE_SOURCE.replace("*x *=", f"asm volatile({text}); *x *="))
    aot.write("body.s", "s_nop 1\n")
    assert "scale.hip has assembly with .include or .incbin" in explain(aot)
    first = bundle(aot)
    aot.write("body.s", "s_nop 2\n")
    assert build(aot) == (1, 0)
    assert bundle(aot) != first


def test_a_file_that_no_job_looked_for_compiles_nothing(aot):
    bare_project(aot)
    build(aot)
    aot.write("early/other.h", "")
    assert build(aot) == (0, 1)


def test_flags_and_the_compiler_are_part_of_the_key(aot):
    bare_project(aot)
    build(aot)
    bare_project(aot, flags=["-O1"])
    assert "its flags changed" in explain(aot)

    aot.write("more.rsp", "-O1")
    bare_project(aot, flags=["@more.rsp"])
    build(aot)
    aot.write("more.rsp", "-O2")
    assert "more.rsp changed" in explain(aot)

    wrapper = write_program(aot, "cc", f'#!/bin/sh\nexec {CLANG} "$@"\n')
    assert "the compiler changed" in explain(aot, "--compiler", wrapper)
    assert build(aot, "--compiler", wrapper) == (0, 1)
    rewrite_keeping_mtime(wrapper, f'#!/bin/sh\nexec {CLANG} "$@" -g\n')
    assert build(aot, "--compiler", wrapper) == (1, 0)
    assert build(aot, "--compiler", wrapper, env={"CPATH": "early"}) == (1, 0)


def test_the_compiler_behind_a_wrapper_is_part_of_the_key(aot):
    bare_project(aot)
    inner = write_program(aot, "inner", f'#!/bin/sh\nexec {CLANG} "$@"\n')
    outer = write_program(aot, "cc", f'#!/bin/sh\nexec {inner} "$@"\n')
    build(aot, "--compiler", outer)
    rewrite_keeping_mtime(inner, f'#!/bin/sh\nexec {CLANG} "$@" -O1\n')
    assert build(aot, "--compiler", outer) == (1, 0)


def test_a_device_library_is_part_of_the_key(aot):
    bare_project(aot, flags=["-Xclang", "-mlink-builtin-bitcode", "-Xclang", "library.bc"])
    for value in (1, 2):
        aot.write("library.c", f"int library() {{ return {value}; }}")
        command = f"{CLANG} --target=amdgcn-amd-amdhsa -nogpulib -c -emit-llvm library.c"
        subprocess.run(
            [*command.split(), "-Xclang=-mcode-object-version=none"], cwd=aot.folder, check=True
        )
        assert build(aot) == (1, 0)


def test_a_compiler_that_lists_no_headers_still_gives_no_stale_hit(aot):
    bare_project(aot)
    mock = Mock(aot)
    assert [build(aot, *mock.flags) for _ in range(2)] == [(1, 0), (0, 1)]
    aot.write("late/factor.h", "#define FACTOR 3\n")
    assert build(aot, *mock.flags) == (1, 0)


@pytest.mark.parametrize("undone", [False, True], ids=["kept", "undone"])
def test_an_edit_during_the_compile_is_not_cached(aot, undone):
    bare_project(aot)
    edit = "echo '#define FACTOR {}' >late/factor.h"
    before, after = (edit.format(7), edit.format(2)) if undone else (":", edit.format(7))
    body = f'[ -e once ] || {before}\n{CLANG} "$@"\n[ -e once ] || {after}\ntouch once'
    mock = Mock(aot, body)
    assert "late/factor.h changed during the build" in explain(aot, *mock.flags)
    assert build(aot, *mock.flags) == (1, 0)
    assert bundle(aot) == fresh_bundle(aot)


@pytest.mark.parametrize("shelf", ["objects", "inputs", "index", "notes", "."])
@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[: len(data) // 3], lambda data: data[:20] + b"\x01" + data[21:]],
    ids=["cut", "changed"],
)
def test_a_damaged_entry_is_a_miss(aot, shelf, spoil):
    bare_project(aot)
    mock = Mock(aot)
    flags = (*mock.flags, "--cache-dir", "cache")
    build(aot, *flags)
    first = bundle(aot)
    files = [path for path in (aot.folder / "cache/v1" / shelf).iterdir() if path.is_file()]
    assert files
    for path in files:
        path.write_bytes(spoil(path.read_bytes()))
    (aot.folder / "demo.kbundle").unlink()

    assert build(aot, *flags) == ((0, 1) if shelf in ("notes", ".") else (1, 0))
    assert bundle(aot) == first
    assert build(aot, *flags) == (0, 1)


def test_a_killed_build_resumes_and_leaves_nothing_behind(aot):
    bare_project(aot, 4)
    mock = Mock(aot, '[[ $n == 3 && ! -e go ]] && echo part >"$out" && log stuck && sleep 60; emit')
    flags = (*mock.flags, "--cache-dir", "cache", "-j", 1)
    process = start_build(aot, *flags)
    wait_until(lambda: mock.lines("stuck"))
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert not list(aot.folder.glob("*kbundle*"))

    aot.write("go", "")
    assert build(aot, *flags) == (2, 2)
    assert not list((aot.folder / "cache/v1/tmp").iterdir())


def test_builds_share_one_cache_at_once(aot):
    bare_project(aot, 8)
    mock = Mock(aot, "await start 3; emit")
    builds = [start_build(aot, *mock.flags, "-j", 1, "-o", f"{i}.kbundle") for i in range(3)]
    assert [process.wait() for process in builds] == [0, 0, 0]
    assert build(aot, *mock.flags) == (0, 8)
    assert {bundle(aot, f"{i}.kbundle") for i in range(3)} == {bundle(aot)}


def test_a_bundle_is_rewritten_only_if_it_would_differ(aot):
    bare_project(aot, 2)
    mock = Mock(aot)
    path = aot.folder / "demo.kbundle"
    build(aot, *mock.flags)
    first, inode = bundle(aot), path.stat().st_ino
    os.utime(path, (0, 0))
    build(aot, *mock.flags)
    assert path.stat().st_ino == inode
    assert path.stat().st_mtime > 0, "make would take it for out of date"
    aot("build", "--targets", "gfx942", *mock.flags, "--max-size", 100, status=1)

    path.write_bytes(first[:-1] + bytes([first[-1] ^ 1]))
    build(aot, *mock.flags)
    assert bundle(aot) == first
    build(aot, *mock.flags, "--compression", "fast")
    assert bundle(aot) != first

    manifest = aot.folder / "aot.toml"
    manifest.write_text(manifest.read_text() + 'settings = { block_size = "64" }\n')
    assert build(aot, *mock.flags) == (0, 2)
    assert bundle(aot) != first


def test_the_cache_is_shown_and_trimmed(aot):
    bare_project(aot, 3)
    mock = Mock(aot)
    build(aot, *mock.flags)
    usage = aot.json("cache")
    assert usage["objects"] == 3
    assert "3 objects" in aot("cache").stdout
    assert aot.json("cache", "--max-age", "1d")["objects"] == 3

    os.utime(next((aot.folder / usage["path"] / "v1/objects").iterdir()), (0, 0))
    assert aot.json("cache", "--max-age", "1d")["removed_objects"] == 1
    assert build(aot, *mock.flags) == (1, 2)

    limit = aot.json("cache")["bytes"] - 1
    assert aot.json("cache", "--max-size", limit)["bytes"] <= limit
    assert build(aot, *mock.flags) == (1, 2)
    assert aot.json("cache", "--clear")["bytes"] == 0
    assert build(aot, *mock.flags) == (3, 0)
    assert "'lots' is not a size" in aot("cache", "--max-size", "lots", status=2).stderr


def test_a_home_that_cannot_hold_the_cache_does_not_stop_the_build(aot):
    bare_project(aot)
    blocked = aot.write("file", "")
    env = {"HOME": blocked, "TMPDIR": aot.folder}
    assert "home folder cannot hold" in aot("build", "--targets", "gfx942", env=env).stderr
    refused = aot("build", "--targets", "gfx942", "--cache-dir", blocked, status=1)
    assert "cannot use it as the cache" in refused.stderr
