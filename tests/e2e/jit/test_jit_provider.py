"""The provider's planning and caching. Its warm-up here copies a ready entry into the cache."""

import json
import sys

import pytest
from support.jit_caches import triton_entry
from support.projects import lookup

WARM = """
import json, os, shutil, sys
import sizes
if sys.argv[1] == "fail":
    sys.exit("no such shape")
target = os.environ["KBUNDLE_WARMUP_TARGET"]
with open("ran.log", "a") as log:
    print(json.dumps([target, *sys.argv[1:]]), file=log)
for size in sizes.of(sys.argv[1]):
    entry = f"ready/{target.partition(':')[0]}/{size}"
    shutil.copytree(entry, os.environ["TRITON_CACHE_DIR"], dirs_exist_ok=True)
"""
TABLE = """gfx,cu_num,M,N,kernelName
gfx942,304,1,64,a
gfx942,304,2,64,b
gfx942,304,3,128,a
gfx942,80,1,64,a
gfx950,256,1,64,a
"""


def project(aot, arguments='"{N}"', table=TABLE, more=""):
    for arch in "gfx942", "gfx950":
        for size in 0, 64, 128:
            triton_entry(aot, f"k{size}", arch, cache=f"ready/{arch}/{size}")
    aot.write("warm.py", WARM)
    aot.write("sizes.py", "def of(word): return [0, word] if word.isdigit() else []")
    aot.write("t.csv", table)
    aot.write(
        "aot.toml",
        f"""name = "demo"
[[op]]
name = "gemm"
tables = ["t.csv"]
key = ["M"]
[[op.provider]]
jit = ["{sys.executable}", "warm.py", {arguments}]
{more}""",
    )


def runs(aot):
    log = aot.folder / "ran.log"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(map(json.loads, lines))


def test_other_arches_start_no_job_and_equal_jobs_run_once(aot):
    project(aot)
    report = aot.json("build", "--targets", "gfx942:304;gfx942:80")
    assert (report["jobs"]["planned"], report["jobs"]["skipped"]) == (2, 1)
    assert runs(aot) == [["gfx942", "128"], ["gfx942", "64"]]
    assert report["bundle"]["objects"] == 3  # both compile k0
    (kernel,) = lookup(aot, "gfx942:304", op="gemm", bundle="demo.kbundle", M=2)["kernels"]
    assert (kernel["name"], kernel["object"]) == ("b", None)


def test_it_runs_again_only_when_a_module_or_a_variable_of_the_jit_changes(aot):
    project(aot)
    aot("build", "--targets", "gfx950")
    first = aot.read("demo.kbundle")
    assert aot.json("build", "--targets", "gfx950")["jobs"]["cached"] == 1
    assert aot.read("demo.kbundle") == first
    aot.write("sizes.py", "def of(word): return [64]")
    done = aot("build", "--targets", "gfx950", "--explain")
    assert "sizes.py changed" in done.stderr and "with 1 object" in done.stdout
    assert aot.json("build", "--targets", "gfx950", env={"TRITON_DEBUG": 1})["jobs"]["cached"] == 0


def test_a_job_is_told_the_cu_count_only_if_it_depends_on_it(aot):
    project(aot, '"64", "{cu_num}"')
    aot("build", "--targets", "gfx942:304;gfx942:80")
    assert runs(aot) == [["gfx942:304", "64", "304"], ["gfx942:80", "64", "80"]]


def test_row_is_the_whole_row_as_json_and_a_table_needs_no_kernel_column(aot):
    project(aot, '"64", "{row}"', table='M,note,blank\n7,"$(x) ""y""",\n')
    aot("build", "--targets", "gfx950")
    ((_, _, row),) = runs(aot)
    assert json.loads(row) == {"gfx": "gfx950", "cu_num": "256", "M": "7", "note": '$(x) "y"'}


def test_shards_merge_into_the_whole_build(aot):
    project(aot)
    aot("build", "--targets", "gfx942;gfx950", "--check-shortcuts")
    for number in 1, 2:
        aot("build", "--targets", "gfx942;gfx950", "--shard", f"{number}/2", "-o", f"part{number}")
    aot("merge", "part1", "part2", "-o", "merged.kbundle")
    assert aot.read("merged.kbundle") == aot.read("demo.kbundle")


@pytest.mark.parametrize(
    ("word", "cause"),
    [("fail", "no such shape"), ("none", "made Triton and FlyDSL compile nothing for gfx950")],
)
def test_a_warm_up_that_fails_or_compiles_nothing_fails_at_its_row(aot, word, cause):
    project(aot, f'"{word}"')
    errors = aot("build", "--targets", "gfx950", status=1).stderr
    assert "t.csv:6: error: " in errors and cause in errors
    assert "python3 -m kbundle.warmup gfx950 jit-cache " in errors


@pytest.mark.parametrize(
    ("more", "flags", "reason"),
    [('needs = ["json", "not_there"]', [], "lacks not_there"), ("", ["--no-jit"], "--no-jit")],
)
def test_warm_ups_can_be_left_out_and_their_rows_stay(aot, more, flags, reason):
    project(aot, more=more)
    done = aot("build", "--targets", "gfx942", "--strict", "--json", *flags)
    assert "leaving out 2 warm-up jobs" in done.stderr and reason in done.stderr
    assert json.loads(done.stdout)["jobs"]["omitted"] == 2 and not runs(aot)
    assert lookup(aot, "gfx942:304", op="gemm", bundle="demo.kbundle", M=2)["match"] == "exact"


@pytest.mark.parametrize(
    ("arguments", "more", "cause"),
    [
        ('"{out}"', "", "{out} is not"),
        ('"a"', 'symbol = "k"', "symbol goes with"),
        ('"a"', "external = true", "exactly one of"),
    ],
)
def test_a_bad_provider_is_named(aot, arguments, more, cause):
    project(aot, arguments, more=more)
    errors = aot("build", "--targets", "gfx942", status=1).stderr
    assert "aot.toml:" in errors and cause in errors
