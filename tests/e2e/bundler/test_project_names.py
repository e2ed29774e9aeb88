"""Which projects a bundle is of, and which shard, through `merge`.

Release 0.1.0 wrote the files in tests/golden/merge, from the projects that build() writes:
c++-kernels whole and in two shards, and attn merged with moe.
"""

import struct

import pytest
from support.packed import Forgery
from support.paths import GOLDEN

RELEASED = GOLDEN / "merge"
MANIFEST = """name = "{name}"

[[op]]
name = "{op}"
tables = ["t.csv"]
key = ["M"]

[[op.provider]]
external = true
"""


def build(aot, name, *flags, op="gemm"):
    output = "".join([name, *flags]).replace("/", " of ")
    aot.write("aot.toml", MANIFEST.format(name=name, op=op))
    aot.write("t.csv", "M,kernelName\n1,one\n2,two\n")
    aot("build", "--targets", "gfx942", *flags, "-o", output)
    return output


def merged(aot, *inputs):
    aot("merge", *inputs, "-o", "merged")
    return aot.read("merged")


def project_of(aot, bundle):
    return aot.json("list", bundle)["project"]


@pytest.mark.parametrize("name", ["demo", "c++-kernels", "a+b", "b+a", "a+a", "c++"])
def test_a_name_survives_sharding_merging_and_pruning(aot, name):
    whole = build(aot, name)
    shards = [build(aot, name, "--shard", f"{number}/2") for number in (1, 2)]
    assert project_of(aot, shards[1]) == f"{name}, shard 2/2"
    aot("prune", shards[0], "--targets", "gfx942", "-o", "pruned")
    assert aot.read("pruned") == aot.read(shards[0])
    assert merged(aot, *shards) == merged(aot, whole, whole) == aot.read(whole)
    assert project_of(aot, "merged") == name
    message = aot("merge", whole, shards[0], "-o", "part", status=1).stderr
    assert f"'{name}, shard 2/2' is not among the bundles" in message


def test_merged_projects_stay_apart_however_they_are_grouped(aot):
    first, second, third = (build(aot, name) for name in ("a+z", "c++", "m"))
    at_once = merged(aot, third, second, first)
    assert project_of(aot, "merged") == "a+z+c+++m"
    merged(aot, first, third)
    assert merged(aot, "merged", second, first) == at_once


def test_what_the_release_wrote_still_merges(aot):
    shards = RELEASED / "shard-1.kbundle", RELEASED / "shard-2.kbundle"
    assert project_of(aot, shards[0]) == "c++-kernels, shard 1/2"
    assert "one part of a build" in aot("verify", shards[0]).stderr
    assert "shard 2/2' is not among" in aot("merge", shards[0], "-o", "part", status=1).stderr
    whole = (RELEASED / "whole.kbundle").read_bytes()
    assert merged(aot, *shards) == whole
    assert merged(aot, shards[0], build(aot, "c++-kernels", "--shard", "2/2")) == whole

    merged(aot, RELEASED / "merged.kbundle", build(aot, "moe", op="moe"), *shards)
    assert project_of(aot, "merged") == "attn+c++-kernels+moe"


def test_a_bundle_that_needs_no_fields_keeps_the_bytes_of_the_release(aot):
    assert aot.read(build(aot, "c++-kernels")) == (RELEASED / "whole.kbundle").read_bytes()
    parts = [build(aot, name, op=name) for name in ("attn", "moe")]
    assert merged(aot, *parts) == (RELEASED / "merged.kbundle").read_bytes()


@pytest.mark.parametrize(("column", "value"), [(9, 0), (9, 2), (9, 4), (10, 1 << 40)])
def test_a_shard_whose_fields_are_forged_is_damaged(aot, column, value):
    path = aot.folder / build(aot, "demo", "--shard", "1/3")
    forgery = Forgery(path)
    assert (forgery.root_cell(9), forgery.root_cell(10)) == (1, 3)
    struct.pack_into("<Q", forgery.index, forgery.root + 8 + 9 * column, value)
    forgery.save(path)
    assert "is damaged" in aot("verify", path, status=1).stderr
