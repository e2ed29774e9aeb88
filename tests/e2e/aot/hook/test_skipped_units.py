"""With tables, a unit is compiled only for the arches that they name it for."""

import pytest
from support.fat import drive, slim
from support.launcher import BARE, BARE_PRELUDE, HIP, arch_flags, counts, hooked
from support.paths import CLI
from support.programs import run
from support.real_hip import RealHip

TARGETS = ["--targets", "gfx90a:104;gfx1030:40"]
ARCHES = arch_flags("gfx90a", "gfx1030")
MANIFEST = """\
name = "demo"
[[op]]
name = "gemm"
tables = ["tuned.csv"]
key = ["M"]
{more}
[[op.provider]]
unit = "src/**/{{kernel}}_*.hip"
"""
TABLE = """gfx,cu_num,M,kernelName
gfx90a,104,1,old
gfx1030,40,1,new
gfx1030,40,2,both
gfx90a,110,2,both
"""
UNIT = """\
#include <hip/hip_runtime.h>
template <int N> __global__ void kernel() {{}}
{more}
extern "C" int {name}(long) {{ kernel<{number}><<<1, 1>>>(); return hipGetLastError(); }}
"""


def project(aot, more=""):
    aot.write("aot.toml", MANIFEST.format(more=more))
    aot.write("tuned.csv", TABLE)


def compile_all(aot, compiler, sources, flags=TARGETS):
    lines = [" ".join([str(CLI), "cc", *compiler, *ARCHES, "-c", source]) for source in sources]
    return hooked(aot, "sh", "-c", " && ".join(lines), flags=[*flags, "--explain"])


def skipped_in(report):
    lines = [
        line.split() for line in report["errors"].splitlines() if "skipped: the tables" in line
    ]
    return sorted((line[1].rpartition("/")[2], line[3][:-1]) for line in lines)


def skipped_of(aot, *sources, flags=TARGETS):
    for source in sources:
        aot.write(source, BARE_PRELUDE)
    return skipped_in(compile_all(aot, BARE, sources, flags))


def test_only_a_unit_that_is_named_for_other_arches_alone_is_skipped(aot):
    project(aot)
    sources = [
        "src/old_a.hip",
        "src/deep/new_a.hip",
        "src/both_a.hip",
        "src/helper_a.hip",
        "src/renew_a.hip",
        "old_b.hip",
    ]
    assert skipped_of(aot, *sources) == [("new_a.hip", "gfx90a"), ("old_a.hip", "gfx1030")]


@pytest.mark.parametrize(
    "keeping", ['default_kernel = "old"', 'keep = ["o*"]', 'keep_named_in = ["src/*.cpp"]']
)
def test_a_kept_unit_is_built_for_all(aot, keeping):
    project(aot, keeping)
    aot.write("src/dispatch.cpp", "auto fallback = old<float>; // and not new\n")
    assert skipped_of(aot, "src/old_a.hip", "src/new_a.hip") == [("new_a.hip", "gfx90a")]


def test_so_is_one_that_a_row_for_every_arch_names(aot):
    project(aot)
    aot.write("tuned.csv", TABLE + ",,3,old\n")
    assert skipped_of(aot, "src/old_a.hip") == []


def test_the_preset_knows_aiters_names_and_fall_backs(aot):
    table = "gfx,cu_num,M,N,K,kernelName\n" + "".join(
        f"gfx90a,104,{m},1,1,ck_v{m}\n" for m in (1, 2)
    )
    aot.write("aiter/aiter/configs/a8w8_blockscale_tuned_gemm.csv", table)
    aot.write("aiter/csrc/ck_gemm_a8w8_blockscale/gemm.cu", "return ck_v2<DDataType>;\n")
    sources = [
        f"blob/{name}.hip" for name in ("ck_v1_dFP32_eBF16", "ck_v1_direct", "ck_v2_dFP32_eBF16")
    ]
    skipped = skipped_of(aot, *sources, flags=[*TARGETS, "--preset", "aiter", "--root", "aiter"])
    assert skipped == [("ck_v1_dFP32_eBF16.hip", "gfx1030")]


def test_tables_with_no_arch_column_get_a_warning(aot):
    project(aot)
    aot.write("tuned.csv", "cu_num,M,kernelName\n304,1,old\n")
    aot.write("src/old_a.hip", BARE_PRELUDE)
    report = compile_all(aot, BARE, ["src/old_a.hip"])
    assert counts(report) == (0, 0, 2) and "picks kernels by shape alone" in report["errors"]


def library_of(aot, units, flags=TARGETS):
    """`units` gives each one's name the number of its kernel, and more code."""
    project(aot)
    for name, (number, more) in units.items():
        aot.write(f"src/{name}_a.hip", UNIT.format(name=f"run_{name}", number=number, more=more))
    report = compile_all(aot, HIP, [f"src/{name}_a.hip" for name in units], flags)
    objects = [aot.folder / f"{name}_a.o" for name in units]
    run("g++", "-shared", *objects, "-o", aot.folder / "libdemo.so")
    return report


def launch(aot, version, gpu, *names, library="libdemo.so"):
    hip = RealHip(aot.folder, version, gpu)
    env = hip.env | {"LD_PRELOAD": f"{hip.env['LD_PRELOAD']} {hip.library}"}
    outcome = drive(aot.folder / library, *(f"run_{name}" for name in names), env=env)
    return outcome, len(hip.calls("dispatch"))


@pytest.mark.unsanitized
@pytest.mark.parametrize("version", ["5", "6.3"])
def test_a_skipped_kernel_fails_clearly_and_the_others_run(aot, version):
    report = library_of(aot, {"old": (1, ""), "new": (2, ""), "both": (3, "")})
    assert counts(report) == (4, 0, 2)
    outcome, dispatches = launch(aot, version, "gfx90a:104", "old", "new", "both", "new")
    assert [result != 0 for result in outcome.results] == [False, True, False, True]
    assert dispatches == 2
    assert outcome.errors.count("new_a.hip was not compiled for gfx90a because the tuning") == 1
    assert "kernelILi2E" in outcome.errors
    outcome, dispatches = launch(aot, version, "gfx1030:40", "new", "both")
    assert (outcome.results, outcome.errors, dispatches) == ([0, 0], "", 2)


@pytest.mark.unsanitized
def test_such_a_library_can_be_checked_and_slimmed(aot):
    report = library_of(aot, {"old": (1, ""), "new": (2, "")}, [*TARGETS, "--check-shortcuts"])
    assert counts(report) == (2, 0, 2) and report["shortcuts"] == {"checked": 2, "differ": 0}
    hip = RealHip(aot.folder, "5", "gfx90a:104")
    run("g++", "-shared", *aot.folder.glob("*_a.o"), hip.library, "-o", aot.folder / "libdemo.so")
    assert slim(aot, "libdemo.so", targets="gfx90a;gfx1030")["files"][0]["slimmed"]
    outcome, dispatches = launch(aot, "5", "gfx90a:104", "old", "new", library="slim/libdemo.so")
    assert [result != 0 for result in outcome.results] == [False, True] and dispatches == 1
    assert "new_a.hip was not compiled for gfx90a" in outcome.errors


@pytest.mark.unsanitized
@pytest.mark.parametrize("order", [("old", "new"), ("old", "both"), ("both", "old")], ids="-".join)
def test_units_that_share_a_kernel_get_the_same_arches(aot, order):
    """HIP would take the kernel from the first unit, and fail the second's launch."""
    report = library_of(aot, dict.fromkeys(order, (1, "")))
    assert counts(report) == (4, 0, 0)
    for gpu in "gfx90a:104", "gfx1030:40":
        outcome, dispatches = launch(aot, "6.3", gpu, *order)
        assert (outcome.results, dispatches) == ([0, 0], 2)
    assert counts(compile_all(aot, HIP, ["src/old_a.hip"])) == (0, 2, 0)


def test_the_guard_is_compiled_without_clangs_wrappers_for_hip(aot):
    """The real ones fail in plain C++ from GCC 14's library on."""
    wrapper = "#ifndef __HIP__\n#error for HIP alone\n#endif\n#include_next <stdio.h>\n"
    aot.write("cuda_wrappers/stdio.h", wrapper)
    project(aot)
    aot.write("src/old_a.hip", UNIT.format(name="run", number=1, more=""))
    report = compile_all(aot, [*HIP, "-isystem", "cuda_wrappers"], ["src/old_a.hip"])
    assert counts(report) == (1, 0, 1)


def test_a_unit_with_a_device_variable_is_built_for_all(aot):
    assert counts(library_of(aot, {"old": (1, "__device__ int table[4];")})) == (2, 0, 0)
