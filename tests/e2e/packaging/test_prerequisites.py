"""CMake names what is missing or too old before anything is compiled."""

import re

import pytest
from support.compilers import write_program
from support.paths import BUILD, ROOT
from support.programs import run

pytestmark = pytest.mark.unsanitized


def configure(aot, *flags, status=1):
    output = run("cmake", "-S", ROOT, "-B", aot.folder / "build", "-GNinja", *flags, status=status)
    return " ".join(output.split())


def test_a_build_that_lacks_libraries_names_their_packages(aot):
    hidden = (f"-DCMAKE_FIND_ROOT_PATH={aot.folder}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY")
    assert "apt-get install libxxhash-dev liblz4-dev libzstd-dev" in configure(aot, *hidden)


def test_all_that_is_too_old_is_named_at_once(aot):
    old = aot.folder / "old"
    write_program(aot, "old/bin/llvm-config", "#!/bin/sh\necho 14.0.0\n")
    aot.write("old/lib/cmake/fmt/fmt-config.cmake", "")
    aot.write("old/lib/cmake/fmt/fmt-config-version.cmake", "set(PACKAGE_VERSION 7.1.3)")
    for header, prefix, major, minor in [
        ("xxhash.h", "XXH_VERSION", 0, 7),
        ("zstd.h", "ZSTD_VERSION", 1, 3),
        ("CLI/Version.hpp", "CLI11_VERSION", 1, 9),
        ("toml++/impl/version.h", "TOML_LIB", 2, 5),
    ]:
        text = f"#define {prefix}_MAJOR    {major}\n#define {prefix}_MINOR    {minor}\n"
        aot.write(f"old/include/{header}", text)
    for header in ("CLI/CLI.hpp", "toml++/toml.h"):
        aot.write(f"old/include/{header}", "")
    flags = "-DCMAKE_CXX_FLAGS=-w -D__GNUC__=10 -D__GNUC_MINOR__=5 -D__GNUC_PATCHLEVEL__=0"
    output = configure(aot, f"-DCMAKE_PREFIX_PATH={old}", "-DCMAKE_CXX_COMPILER=g++", flags)
    assert re.findall(r"(\S+ \S+) is too old: (\S+) or later", output) == [
        ("GCC 10.5.0", "11"),
        ("xxHash 0.7", "0.8"),
        ("zstd 1.3", "1.4"),
        ("LLVM 14.0.0", "18"),
        ("CLI11 1.9", "2.1"),
        ("fmt 7.1.3", "8"),
        ("toml++ 2.5", "3.3"),
    ]


def test_a_zstd_with_no_archive_is_linked_shared(aot):
    cache = (BUILD / "CMakeCache.txt").read_text()
    found = re.search(r"^ZSTD_ARCHIVE:\w+=(.*)/", cache, re.M)[1]
    shared = aot.folder / "zstd/lib/libzstd.so"
    shared.parent.mkdir(parents=True)
    shared.symlink_to(f"{found}/libzstd.so")
    output = configure(aot, f"-DCMAKE_PREFIX_PATH={aot.folder}/zstd", status=0)
    assert "will need the shared zstd" in output
    commands = run("ninja", "-C", aot.folder / "build", "-t", "commands", "aiter-aot", "kbundle")
    assert str(shared) in commands and "libzstd.a" not in commands
