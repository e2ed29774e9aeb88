"""nvcc commands are narrowed, and cached whole."""

import re
import shutil

import pytest
from support.fat import gencode
from support.launcher import counts, plain, through_cc
from support.programs import run

pytestmark = [
    pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc on the PATH"),
    pytest.mark.unsanitized,
]

SOURCE = '#include "factor.h"\n__global__ void scale(float* x) { int unused; *x *= FACTOR; }\n'
HOPPER = ["--targets", "sm_90:132"]


@pytest.fixture(autouse=True)
def source(aot):
    aot.write("k.cu", SOURCE)
    aot.write("factor.h", "#define FACTOR 2\n")


def fat_binary(path):
    run("objcopy", "-O", "binary", "--only-section=.nv_fatbin", path, path.with_suffix(".bin"))
    return path.with_suffix(".bin").read_bytes()


def test_the_result_is_that_of_the_narrowed_command_on_a_miss_and_on_a_hit(aot):
    rest = ["-MD", "-MP", "-c", "k.cu", "-o", "k.o"]
    expected = plain(aot, "nvcc", *gencode("sm_90"), *rest)
    wanted = fat_binary(aot.folder / "k.o"), aot.read("k.d")
    assert "unused" in expected.stderr
    for outcome in (1, 0, 2), (0, 1, 2):
        for name in "k.o", "k.d":
            (aot.folder / name).unlink()
        report = through_cc(aot, "nvcc", *gencode("sm_80", "sm_90", "sm_100"), *rest, flags=HOPPER)
        assert counts(report) == outcome and report["errors"] == expected.stderr
        assert (fat_binary(aot.folder / "k.o"), aot.read("k.d")) == wanted


@pytest.mark.parametrize(
    ("flags", "target", "expected"),
    [
        (
            "--generate-code=arch=compute_80,code=[compute_80,sm_80] "
            "-gencode arch=compute_90,code=[compute_90,sm_90a]",
            "sm_90",
            "-gencode arch=compute_90,code=[compute_90,sm_90a]",
        ),
        (
            "-gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_80,code=[sm_80,compute_80]",
            "sm_86",
            "-gencode=arch=compute_80,code=sm_80",
        ),
        (
            "-gencode=arch=compute_75,code=compute_75 "
            "-gencode=arch=compute_80,code=[sm_80,compute_80]",
            "sm_90",
            "-gencode=arch=compute_80,code=compute_80",
        ),
        ("-arch=compute_80 -code=sm_80,sm_89", "sm_89", "-arch=compute_80 -code=sm_89"),
        ("-arch=sm_80", "sm_90", "-arch=sm_80"),
        ("-arch=all-major", "sm_90", "-gencode=arch=compute_90,code=sm_90"),
    ],
)
def test_each_target_keeps_the_best_code_that_it_can_run(aot, flags, target, expected):
    spy = aot.write("nvcc", '#!/bin/sh\necho "$@"; exit 1\n')
    spy.chmod(0o755)
    done = aot("cc", "--targets", target, spy, "-c", "k.cu", *flags.split(), status=1)
    assert (done.stdout, done.stderr) == (f"-c k.cu {expected}\n", "")


def test_a_hit_holds_in_another_checkout_until_a_header_changes_or_the_path_is_used(aot):
    def compile_in(checkout, header):
        aot.write(f"{checkout}/k.cu", SOURCE)
        aot.write(f"{checkout}/factor.h", header)
        aot.write("includes", f'-I"{aot.folder / checkout}"')
        command = ["nvcc", "--options-file", "includes", "-c", aot.folder / checkout / "k.cu"]
        report = through_cc(aot, *command, flags=HOPPER)
        assert set(re.findall(r"(\w+)/k\.cu", report["errors"])) == {checkout}
        return counts(report)

    assert compile_in("one", "#define FACTOR 2\n") == (1, 0, 0)
    assert compile_in("two", "#define FACTOR 2\n") == (0, 1, 0)
    assert compile_in("two", "#define FACTOR sizeof(__FILE__)\n") == (1, 0, 0)
    assert compile_in("three", "#define FACTOR sizeof(__FILE__)\n") == (1, 0, 0)


def test_check_shortcuts_compares_a_hit(aot):
    through_cc(aot, "nvcc", "-c", "k.cu", flags=HOPPER)
    report = through_cc(aot, "nvcc", "-c", "k.cu", flags=[*HOPPER, "--check-shortcuts"])
    assert report["shortcuts"] == {"checked": 1, "differ": 0}


@pytest.mark.parametrize(
    "flag", ["-rdc=true", "-dc", "--keep", "-Xcompiler=-save-temps", "-arch=native"]
)
def test_what_is_not_understood_goes_through_unchanged(aot, flag):
    spy = aot.write("nvcc", '#!/bin/sh\necho "$@"\n')
    spy.chmod(0o755)
    words = [*gencode("sm_80", "sm_90"), flag, "-c", "k.cu"]
    assert aot("cc", *HOPPER, spy, *words).stdout.split() == words
