"""list, prune, merge, diff and the size cap, on bundles with tables."""

import itertools

import pytest
from support.objects import code_object
from support.packed import extracted, noise
from support.projects import kernel_for, small_bundle

MANIFEST = """
name = "demo"
objects = ["hsa/{gfx}/listed*.co"]

[[variant]]
gfx = "gfx942"
folder = "MI308"
chips = ["74a2"]

[[variant]]
gfx = "gfx942"
folder = "MI300"

[[op]]
name = "gemm"
tables = ["gemm.csv"]
key = ["M", "N", "dtype"]
round = { M = "aiter-gemm" }
default_kernel = "plain"

[[op.provider]]
match = 'ck_.*'
external = true

[[op.provider]]
prebuilt = "hsa/{gfx}/**/*.co"

[[op]]
name = "rare"
tables = ["rare.csv"]
key = ["M"]

[[op.provider]]
external = true
"""

HEADING = "gfx,cu_num,M,N,dtype,splitK,kernelName\n"
ROWS = [
    "gfx942,304,16,512,bf16,2,wide\n",
    "gfx942,304,32,512,fp8,0,by_chip\n",
    "gfx942,304,48,512,fp8,0,listed\n",
    "gfx942,80,16,512,bf16,4,narrow\n",
    "gfx942,,64,512,bf16,1,ck_any\n",
    "gfx950,256,16,512,bf16,1,wide\n",
    ",,128,512,fp8,1,plain\n",
]
TARGETS = ("gfx942:304", "gfx942:80", "gfx950:256")


@pytest.fixture
def build(aot):
    """Writes a project of prebuilt kernels, and returns a function that builds it."""
    aot.write("aot.toml", MANIFEST)
    aot.write("rare.csv", "gfx,cu_num,M,kernelName\ngfx950,256,1,ck_rare\n")
    for arch, name in itertools.product(["gfx942", "gfx950"], ["plain", "wide", "listed"]):
        aot.write(f"hsa/{arch}/{name}.co", code_object(arch, name))
    aot.write("hsa/gfx942/narrow.co", code_object("gfx942", "narrow") + noise(5000))
    for mark, chip in enumerate(["MI300", "MI308"]):
        aot.write(f"hsa/gfx942/{chip}/by_chip.co", code_object("gfx942", "by_chip", mark=mark))

    def run(name, *flags, targets=TARGETS, rows=ROWS, **options):
        aot.write("gemm.csv", HEADING + "".join(rows))
        return aot("build", "--targets", ",".join(targets), "-o", name, *flags, **options)

    return run


def test_list_shows_rows_and_bytes_for_each_target(aot, build):
    build("all")
    listed, files = aot.json("list", "all"), extracted(aot, "all")
    assert (listed["project"], listed["bytes"]) == ("demo", len(aot.read("all")))
    assert {op["name"]: op["rows"] for op in listed["ops"]} == {
        "gemm": {"gfx942:304": 5, "gfx942:80": 3, "gfx950:256": 2},
        "rare": {"gfx950:256": 1},
    }
    for target in listed["targets"]:
        build("one", targets=[target["target"]])
        sizes = [len(data) for data in extracted(aot, "one").values()]
        assert (target["objects"], target["bytes"]) == (len(sizes), sum(sizes))
    assert {arch["arch"]: arch["bytes"] for arch in listed["arches"]} == {
        arch: sum(len(data) for name, data in files.items() if name.startswith(arch))
        for arch in ("gfx942", "gfx950")
    }
    stored = sum(arch["stored_bytes"] for arch in listed["arches"])
    assert 64 + stored + listed["index_bytes"] == listed["bytes"]

    lines = [line.split() for line in aot("list", "all").stdout.splitlines()]
    assert ["gemm", "3", "5", "2"] in lines
    assert ["gfx942:80", "3", "3"] in [line[:3] for line in lines]
    assert not any("wide" in line for line in lines)


def test_list_shows_each_kernels_registers_lds_and_spills(aot):
    stated = {"vgpr_count": 40, "agpr_count": 16, "sgpr_count": 30, "vgpr_spill_count": 3}
    stated |= {"sgpr_spill_count": 2, "group_segment_fixed_size": 65536}
    data = code_object("gfx942", "a", "b", private_segment_fixed_size=12, **stated)
    aot("pack", aot.write("k.co", data), "-o", "out")
    shown = {"vgprs": 40, "agprs": 16, "sgprs": 30, "lds_bytes": 65536, "scratch_bytes": 12}
    shown |= {"vgpr_spills": 3, "sgpr_spills": 2}
    [listed] = aot.json("list", "out")["objects"]
    assert listed["kernels"] == [{"symbol": "a", **shown}, {"symbol": "b", **shown}]
    *_, heading, _, last = aot("list", "out", "--kernels").stdout.splitlines()
    assert heading.split() == ["arch", *shown, "object", "kernel"]
    assert last.split() == ["gfx942", *map(str, shown.values()), "k.co", "b"]


def test_text_from_a_bundle_stays_text(aot):
    data = code_object("gfx942", "kernel").replace(b"kernel.kd", b"\x1b[2J\xff_.kd")
    aot("pack", aot.write("k.co", data), "-o", "out")
    assert "\\x1b[2J" in aot("list", "out", "--kernels").stdout
    assert aot.json("list", "out")["objects"][0]["kernels"][0]["symbol"] == "\x1b[2J\ufffd_"


@pytest.mark.parametrize(
    "kept", [kept for count in (1, 2, 3) for kept in itertools.combinations(TARGETS, count)]
)
def test_pruning_gives_the_bytes_of_a_direct_build(aot, build, kept):
    build("all", "--compression", "fast")
    build("direct", "--compression", "fast", targets=kept)
    aot("prune", "all", "--targets", ";".join(kept), "-o", "pruned", env={"PATH": ""})
    assert aot.read("pruned") == aot.read("direct")


def test_compiled_kernels_are_pruned_with_no_compiler(aot):
    aot.write("k.hip", "template <int N> __attribute__((global)) void k(int* out) { *out = N; }")
    aot.write("k.csv", "gfx,cu_num,M,kernelName\ngfx942,304,1,k1\ngfx942,80,1,k2\ngfx950,256,1,k1")
    aot.write(
        "aot.toml",
        """
        name = "compiled"
        [[op]]
        name = "k"
        tables = ["k.csv"]
        key = ["M"]
        provider = [{ match = 'k(?P<n>\\d)', source = "k.hip", instantiate = "k<{n}>" }]
        """,
    )
    aot("build", "--targets", "all", "-o", "all")
    aot("build", "--targets", "gfx942", "-o", "direct")
    aot("prune", "all", "--targets", "gfx942", "-o", "pruned", env={"PATH": ""})
    assert aot.read("pruned") == aot.read("direct")
    assert list(extracted(aot, "pruned")) == ["gfx942/k/k1"]


def test_pruning_to_a_target_that_was_not_built_is_refused(aot, build):
    build("all")
    for target in "gfx942:228", "gfx1100:96":
        message = aot("prune", "all", "--targets", target, "-o", "out", status=1).stderr
        assert f"cannot prune to {target}" in message
        assert "gfx942:80, gfx942:304, gfx950:256" in message
    assert not (aot.folder / "out").exists()


def test_pruning_never_replaces_its_input(aot, build):
    build("all")
    whole = aot.read("all")
    (aot.folder / "link").symlink_to("all")
    for given in "all", "link":
        aot("prune", given, "--targets", "gfx950", "-o", "./all", status=2)
    assert aot.read("all") == whole


def test_merging_the_pruned_parts_gives_the_whole(aot, build):
    build("all")
    for target in TARGETS:
        aot("prune", "all", "--targets", target, "-o", target)
    for parts in TARGETS, TARGETS[::-1], (*TARGETS, "all"):
        aot("merge", *parts, "-o", "merged")
        assert aot.read("merged") == aot.read("all")
    aot("merge", *TARGETS, "-o", TARGETS[0])
    assert aot.read(TARGETS[0]) == aot.read("all")


def test_merging_joins_the_rows_of_one_table(aot, build):
    tuned = [row for row in ROWS if ",," not in row]
    build("all", rows=tuned)
    build("first", rows=tuned[:2] + tuned[3:])
    build("second", rows=tuned[1:])
    aot("merge", "first", "second", "-o", "merged")
    assert aot.read("merged") == aot.read("all")


def test_packed_objects_outlive_the_rows_that_they_are_merged_with(aot, build):
    build("built")
    aot.write("in/gemm/narrow.co", aot.read("hsa/gfx942/narrow.co"))
    aot("pack", "in", "-o", "packed")
    aot("merge", "built", "packed", "-o", "merged")
    aot("merge", "packed", "built", "-o", "reversed")
    assert aot.read("merged") == aot.read("reversed")
    aot("prune", "merged", "--targets", "gfx942:304", "-o", "pruned")
    assert "gfx942/gemm/narrow.co" in extracted(aot, "pruned")


def test_merging_names_every_conflict(aot, build):
    build("first")
    aot.write("hsa/gfx950/wide.co", code_object("gfx950", "wide", mark=1))
    manifest = MANIFEST.replace('default_kernel = "plain"', 'default_kernel = "wide"')
    manifest = manifest.replace('key = ["M"]', 'key = ["M"]\nround = { M = "aiter-moe" }')
    aot.write("aot.toml", manifest.replace("74a2", "74a1"))
    build("second", rows=[ROWS[0].replace(",2,", ",8,"), *ROWS[1:]])
    message = aot("merge", "first", "second", "-o", "merged", status=1).stderr
    for conflict in (
        "the row M=16 N=512 dtype=bf16 of 'gemm' for gfx942:304: kernelName=wide splitK=2",
        "the default kernel of 'gemm' for gfx942:80",
        "the columns or the rounding of 'rare'",
        "the object 'gemm/wide.co' for gfx950",
    ):
        assert f"first and second differ in {conflict}" in message
    assert "against kernelName=wide splitK=8" in message and "M=32" not in message
    assert not (aot.folder / "merged").exists()


def test_merging_refuses_two_folders_for_one_chip(aot, build):
    build("first")
    aot.write("aot.toml", MANIFEST.replace('folder = "MI308"', 'folder = "MI300"'))
    build("second", rows=ROWS[2:])
    message = aot("merge", "first", "second", "-o", "merged", status=1).stderr
    assert "the folder for gfx942:chip=74a2: 'MI308', against 'MI300'" in message


def test_diff_finds_nothing_between_two_compressions(aot, build):
    build("first")
    build("second", "--compression", "fast")
    assert aot.read("first") != aot.read("second")
    assert aot("diff", "first", "second").stdout == "no differences\n"
    assert aot.json("diff", "first", "second") == {"changes": []}


def test_diff_says_which_rows_and_kernels_changed(aot, build):
    build("old")
    aot.write("hsa/gfx950/wide.co", code_object("gfx950", "wide", vgpr_count=9))
    added = "gfx950,256,999,512,fp8,0,ck_new\n"
    build("new", rows=[ROWS[0].replace(",2,", ",8,"), *ROWS[1:3], *ROWS[4:], added])
    changes = aot.json("diff", "old", "new")["changes"]
    assert [(c["change"], c["kind"], c["target"], c["name"]) for c in changes] == [
        ("changed", "row", "gfx942:304", "M=16 N=512 dtype=bf16"),
        ("removed", "row", "gfx942:80", "M=16 N=512 dtype=bf16"),
        ("added", "row", "gfx950:256", "M=999 N=512 dtype=fp8"),
        ("removed", "object", "gfx942", "gemm/narrow.co"),
        ("changed", "object", "gfx950", "gemm/wide.co"),
        ("changed", "kernel", "gfx950", "wide"),
    ]
    assert changes[1]["after"] is None and changes[1]["op"] == "gemm"
    text = aot("diff", "old", "new").stdout
    assert "- row gfx942:304 gemm M=16 N=512 dtype=bf16: kernelName=wide splitK=2 " in text
    assert "+ row gfx942:304 gemm M=16 N=512 dtype=bf16: kernelName=wide splitK=8 " in text
    assert "+ kernel gfx950 gemm/wide.co wide: vgprs=9 " in text
    assert text.endswith("1 object removed, 1 row added, 1 row changed, 1 row removed\n")


def test_diff_shows_targets_ops_defaults_and_variants(aot, build):
    build("old", targets=["gfx950:256"])
    aot.write("aot.toml", MANIFEST.replace("aiter-gemm", "aiter-moe"))
    build("new", targets=["gfx950:256", "gfx942:80"])
    changes = aot.json("diff", "old", "new")["changes"]
    assert {(c["change"], c["kind"], c.get("target")) for c in changes} >= {
        ("added", "target", "gfx942:80"),
        ("changed", "op", None),
        ("added", "default", "gfx942:80"),
        ("added", "variant", "gfx942:chip=74a2"),
    }


def test_a_size_cap_fails_the_build_with_a_breakdown(aot, build):
    build("out")
    whole = aot.read("out")
    build("out", "--max-size", len(whole))
    message = build("out", "--max-size", len(whole) - 1, status=1).stderr
    assert f"would have {len(whole):,} bytes, and --max-size is {len(whole) - 1:,}" in message
    by_arch, by_folder = message.split("by arch:\n")[1].split("by op or folder:\n")
    assert "tables and names" in message and "gfx942 (6 objects)" in by_arch.splitlines()[0]
    assert by_folder.split()[1:3] == ["kB", "gemm"]
    build("out", "--max-size", "1kB", targets=["gfx950"], status=1)
    assert aot.read("out") == whole


@pytest.mark.parametrize(
    ("size", "shown"), [("0.5kb", "500"), ("1 KiB", "1,024"), ("0.001MB", "1,000")]
)
def test_the_cap_takes_units_on_every_command_that_writes(aot, build, size, shown):
    build("all")
    for command in ["pack", "hsa"], ["merge", "all"], ["prune", "all", "--targets", "gfx942:80"]:
        message = aot(*command, "-o", "out", "--max-size", size, status=1).stderr
        assert f"--max-size is {shown}\n" in message
    assert not (aot.folder / "out").exists()


@pytest.mark.parametrize("size", ["", "0", "-5", "big", "2 parsecs", "inf", "nan", "9" * 30])
def test_a_malformed_cap_is_wrong_usage(aot, size):
    assert "--max-size" in aot("pack", "in", "-o", "out", "--max-size", size, status=2).stderr


def test_a_row_for_every_count_joins_the_other_inputs_tables(aot):
    small_bundle(aot, "a.kbundle", "gfx942:304", "gfx942,,1,1,1,any\ngfx942,,2,1,1,any")
    small_bundle(aot, "b.kbundle", "gfx942:80", "gfx942,80,2,1,1,own")
    aot("merge", "a.kbundle", "b.kbundle", "-o", "demo.kbundle")
    assert [kernel_for(aot, "gfx942:80", M=m, N=1, K=1) for m in (1, 2)] == ["any", "own"]


@pytest.mark.parametrize(
    ("rule", "cells", "tried"),
    [('retry_without = ["K"]', "12", "K=*"), ("blank_matches_any = true", ("1", ""), "K=1")],
)
def test_rows_that_change_places_are_a_difference_and_a_conflict(aot, rule, cells, tried):
    rows = [f"gfx942,304,1,1,{cell},k{cell}" for cell in cells]
    far = "gfx942,304,9,9,9,far"
    small_bundle(aot, "a.kbundle", "gfx942", "\n".join([*rows, far]), op=rule)
    small_bundle(aot, "b.kbundle", "gfx942", "\n".join([*reversed(rows), far]), op=rule)
    (change,) = aot.json("diff", "a.kbundle", "b.kbundle")["changes"]
    assert (change["kind"], change["name"]) == ("winner", f"M=1 N=1 {tried}")
    merged = aot("merge", "a.kbundle", "b.kbundle", "-o", "c.kbundle", status=1)
    assert f"the row that wins M=1 N=1 {tried}" in merged.stderr

    small_bundle(aot, "b.kbundle", "gfx942", "\n".join([far, *rows]), op=rule)
    assert aot.json("diff", "a.kbundle", "b.kbundle")["changes"] == []


def test_pruning_cannot_take_a_rows_only_object(aot):
    aot.write("k.co", code_object("gfx942:xnack+", "k"))
    small_bundle(aot, "a.kbundle", "gfx942", "gfx942,304,1,1,1,k", provider='prebuilt = "*.co"')
    result = aot("prune", "a.kbundle", "--targets", "gfx942:xnack-", "-o", "b.kbundle", status=1)
    assert "need 'gemm/k.co', which is for gfx942:xnack+" in result.stderr
