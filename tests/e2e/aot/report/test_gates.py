"""The checks that fail a release: spills, scratch, coverage and differences."""

import pytest
from support.cuda import cubin, needs_cuda
from support.objects import code_object
from support.projects import small_bundle

SPILLING = {"vgpr_spill_count": 10, "sgpr_spill_count": 2, "private_segment_fixed_size": 48}


@pytest.fixture
def objects(aot):
    aot.write("in/lean.co", code_object("gfx942", "lean"))
    aot.write("in/wide.co", code_object("gfx942", "wide", **SPILLING))
    return aot


@pytest.mark.parametrize(
    ("flag", "limit", "status"),
    [
        ("--max-spills", 0, 1),
        ("--max-spills", 11, 1),
        ("--max-spills", 12, 0),
        ("--max-scratch", 0, 1),
        ("--max-scratch", 47, 1),
        ("--max-scratch", "48B", 0),
        ("--max-scratch", "1KiB", 0),
        ("--max-spills", "-1", 2),
        ("--max-spills", "", 2),
        ("--max-scratch", "lots", 2),
    ],
)
def test_a_kernel_over_a_limit_is_named_and_nothing_is_written(objects, flag, limit, status):
    errors = objects("pack", "in", "-o", "out", flag, limit, status=status).stderr
    assert (objects.folder / "out").exists() == (status == 0)
    if status == 1:
        assert errors == (
            f"out: error: 1 kernel over {flag} {limit}:\n"
            "  12 spills and 48 bytes of scratch: 'wide' in 'wide.co' for gfx942\n"
        )
    objects("pack", "in", "-o", "any")
    objects("verify", "any", flag, limit, status=status)


def test_the_limit_holds_for_a_build_that_is_up_to_date(aot):
    source = """#include <hip/hip_runtime.h>
__global__ void k(int* out) { volatile int stack[64]; stack[out[0]] = 1; out[1] = stack[out[2]]; }
"""
    aot.write("k.hip", source)
    small_bundle(aot, "demo.kbundle", "gfx942", "gfx942,304,1,1,1,k\n", provider='source = "k.hip"')
    old = aot.read("demo.kbundle")
    done = aot("build", "--targets", "gfx942", "--max-scratch", "255", status=1)
    assert "bytes of scratch: '_Z1kPi' in 'gemm/k' for gfx942" in done.stderr
    assert aot.read("demo.kbundle") == old


def test_a_stack_with_no_bound_breaks_any_limit(aot):
    aot.write("k.co", code_object("gfx942", "k", uses_dynamic_stack="true"))
    done = aot("pack", "k.co", "-o", "out", "--max-scratch", "1GB", status=1)
    assert "any number of bytes of scratch: 'k'" in done.stderr
    aot("pack", "k.co", "-o", "out", "--max-spills", 0)


@needs_cuda
def test_a_limit_that_a_cubin_could_never_break_is_refused(aot):
    aot.write("k.cubin", cubin("sm_90", "k"))
    pack = "pack", "k.cubin", "-o", "out", "--max-spills", 0
    assert "give --max-scratch" in aot(*pack, status=1).stderr
    aot(*pack, "--max-scratch", 0)


@pytest.mark.parametrize("flag", ["--max-spills=0", "--max-scratch=0", "--max-size=1kB"])
def test_a_command_of_your_own_takes_no_limit(aot, flag):
    done = aot("build", "--targets", "gfx942", flag, "--", "true", status=2)
    assert "are for a bundle" in done.stderr


@pytest.fixture
def covered(aot):
    """Of its three shapes, gfx942 has one exact and one rounded, and gfx950 one."""
    rows = "gfx942,304,16,1,1,a\ngfx950,256,7,1,1,a\n"
    options = 'default_kernel = "d"\nround = { M = "aiter-gemm" }'
    small_bundle(aot, "demo.kbundle", "gfx942,gfx950", rows, op=options)
    aot.write("shapes.csv", "M,N,K\n16,1,1\n7,1,1\n16,2,2\n")
    return lambda *flags, **more: aot("coverage", "demo.kbundle", *flags, **more)


@pytest.mark.parametrize(
    ("percent", "failing"), [("33.3", 0), ("33.4%", 1), ("66.6", 1), ("66.67", 2), ("0", 0)]
)
def test_each_target_must_reach_the_coverage(covered, percent, failing):
    done = covered("--shapes", "shapes.csv", "--fail-under", percent, status=min(failing, 1))
    errors = [
        f"aiter-aot: error: in gemm on {target}, {own} of 3 shapes have a row of their own, "
        f"which is under {percent.rstrip('%')}%"
        for target, own in (("gfx942:304", 2), ("gfx950:256", 1))
    ]
    assert done.stderr.splitlines() == errors[2 - failing :]
    assert "all that are default" in done.stdout


def test_a_miss_counts_once_and_on_its_own_target(aot, covered):
    gate = "--shapes", "misses.csv", "--fail-under", 100
    tuned = "gfx,cu_num,M,N,K,count\ngfx942,304,16,1,1,5\ngfx950,256,7,1,1,1\n"
    aot.write("misses.csv", tuned)
    covered(*gate)
    aot.write("misses.csv", tuned + "gfx942,80,16,1,1,9\n" * 2)
    assert "in gemm on gfx942:80, 0 of 1 shape " in covered(*gate, status=1).stderr
    covered(*gate, "--targets", "gfx942,gfx950")
    aot.write("misses.csv", tuned + "Total,,23,2,2,6\n")
    assert covered(*gate, status=1).stderr.startswith("misses.csv:4: error: ")


def test_one_ops_rows_do_not_make_up_for_anothers(aot):
    other = '[[op]]\nname = "any"\nmatrix = { M = [1, 2] }\n[[op.provider]]\nexternal = true\n'
    small_bundle(aot, "demo.kbundle", "gfx942", "gfx942,304,1,1,1,a\n", top=other)
    aot.write("shapes.csv", "M,N,K\n1,1,1\n2,1,1\n")
    done = aot("coverage", "demo.kbundle", "--shapes", "shapes.csv", "--fail-under", 75, status=1)
    assert "in gemm on gfx942:304, 1 of 2 shapes" in done.stderr


def test_a_coverage_gate_cannot_pass_for_lack_of_input(aot, covered):
    assert "needs --shapes" in covered("--fail-under", 50, status=2).stderr
    for wrong in "101", "nan", "9,5", "", "-1":
        done = covered("--shapes", "shapes.csv", "--fail-under", wrong, status=2)
        assert "is not a percentage" in done.stderr
    aot.write("none.csv", "M,N,K\n")
    assert "no shape" in covered("--shapes", "none.csv", "--fail-under", 0, status=1).stderr


def test_diff_fails_on_request_and_shows_the_kernels_that_changed(aot):
    for name, options in {"old": {}, "new": {"mark": 1}, "worse": SPILLING}.items():
        aot.write(f"{name}/k.co", code_object("gfx942", "k", **options))
        aot("pack", name, "-o", f"{name}.kbundle", "--revision", name)
    aot("pack", "old", "-o", "same.kbundle", "--compression", "fast")
    aot("diff", "old.kbundle", "same.kbundle", "--exit-code")
    aot("diff", "old.kbundle", "new.kbundle")
    text = aot("diff", "old.kbundle", "new.kbundle", "--exit-code", status=1).stdout
    assert "+ kernel gfx942 k.co k: vgprs=4 agprs=0 sgprs=8 lds_bytes=0 " in text
    kernel = aot.json("diff", "old.kbundle", "worse.kbundle", "--exit-code", status=1)["changes"][1]
    assert [kernel[f"resources_{side}"]["vgpr_spills"] for side in ("before", "after")] == [0, 10]


def test_diff_leaves_out_a_kernel_that_did_not_change(aot):
    source = """#include <hip/hip_runtime.h>
extern "C" __global__ void same(int* x) { *x = 1; }
extern "C" __global__ void edited(int* x) { *x = %d; }
"""
    rows = "gfx942,304,1,1,1,same\ngfx942,304,2,1,1,edited\n"
    for value in 2, 3:
        aot.write("k.hip", source % value)
        small_bundle(aot, f"{value}.kbundle", "gfx942", rows, provider='source = "k.hip"')
    changes = aot.json("diff", "2.kbundle", "3.kbundle")["changes"]
    assert {change["name"] for change in changes if change["kind"] == "kernel"} == {"edited"}
