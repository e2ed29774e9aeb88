"""What is kept for good: bundles that were released, and the layout of the C API.

Nothing that these tests expect may change. They may only expect more.
"""

import hashlib
import struct

import kbundle
import pytest
from support.packed import Forgery, extracted
from support.paths import GOLDEN, LOADER, ROOT
from support.programs import run
from support.projects import lookup
from support.second_reader import Bundle

V1 = GOLDEN / "v1.kbundle"
V2 = GOLDEN / "v2.kbundle"  # both bundles of version 1, and more objects
MOE = {"token": 5, "dtype": "bf16", "fused": 1, "act": "silu", "bias": 0}

# The op, the target and the key; then the match and the kernels. Borrowing is allowed.
LOOKUPS = [
    ("gemm", "gfx942:304", {"M": 16, "N": 512}, "exact", ["tile_16"]),
    ("gemm", "gfx942:80", {"M": 16, "N": 512}, "exact", ["tile_64"]),
    ("gemm", "gfx942:304", {"M": -3, "N": 9_000_000_000}, "exact", ["ck_wide"]),
    ("gemm", "gfx942:228", {"M": 1, "N": 1}, "exact", ["ck_tiny"]),
    ("gemm", "gfx942:80", {"M": 257, "N": 384}, "rounded", ["tile_16"]),
    ("gemm", "gfx942:304", {"M": 1100, "N": 512}, "rounded", ["tile_64"]),
    ("gemm", "gfx942:304", {"M": 50_000, "N": 7168}, "rounded", ["tile_64"]),
    ("gemm", "gfx942:192", {"M": 16, "N": 512}, "borrowed", ["tile_64"]),
    ("gemm", "gfx942:193", {"M": 16, "N": 512}, "borrowed", ["tile_16"]),
    ("gemm", "gfx950:256", {"M": 1, "N": 1}, "none", []),
    ("gemm", "sm_90:132", {"M": 16, "N": 512}, "exact", ["tile_16"]),
    ("gemm", "sm_90:132", {"M": 32, "N": 512}, "exact", ["ck_wgmma"]),
    ("gemm", "sm_90:114", {"M": 16, "N": 512}, "exact", ["ck_narrow"]),
    ("gemm", "sm_89:128", {"M": 16, "N": 512}, "borrowed", ["ck_ampere"]),
    ("gemm", "sm_103:160", {"M": 16, "N": 512}, "exact", ["ck_blackwell"]),
    ("gemm", "sm_87:108", {"M": 16, "N": 512}, "none", []),
    ("moe", "gfx942:304", MOE, "rounded", ["ck_any"]),
    ("moe", "gfx942:304", MOE | {"token": 8, "dtype": "unheard of"}, "exact", ["ck_any"]),
    ("moe", "gfx942:304", MOE | {"token": 8, "act": "relu"}, "rounded", ["tile_64"]),
    (
        "moe",
        "gfx942:304",
        MOE | {"token": 200_000, "dtype": "fp8", "fused": 0, "bias": 9},
        "rounded",
        ["ck_long", "tile_16"],
    ),
    ("moe", "gfx950:128", MOE, "default", ["tile_16"]),
    ("norm", "gfx950:256", {"rms": 1, "width": 1}, "rounded", ["norm_true_2"]),
    ("norm", "gfx950:256", {"rms": 0, "width": -1}, "exact", ["norm_false_-1"]),
]


def sums_of(files):
    return "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))


def check_contents(aot, path, sums="v1.sha256"):
    aot("verify", path)
    assert sums_of(extracted(aot, path)) == (GOLDEN / sums).read_text()
    for op, target, key, match, kernels in LOOKUPS:
        options = {"op": op, "bundle": path, "status": 3 if match == "none" else 0}
        found = lookup(aot, target, "--fallback", "nearest", **options, **key)
        assert (found["match"], [k["name"] for k in found["kernels"]]) == (match, kernels), key


def test_the_golden_bundle_gives_what_it_always_gave(aot):
    check_contents(aot, V1)


def test_the_golden_bundle_can_be_rewritten(aot):
    aot("merge", V1, V1, "-o", "again.kbundle")
    check_contents(aot, "again.kbundle")


def test_the_golden_bundle_with_members_gives_what_it_always_gave(aot):
    aot(
        "merge", GOLDEN / "v1-members.kbundle", GOLDEN / "v1-members.kbundle", "-o", "again.kbundle"
    )
    for path in GOLDEN / "v1-members.kbundle", "again.kbundle":
        aot("verify", path)
        assert sums_of(extracted(aot, path)) == (GOLDEN / "v1-members.sha256").read_text()


def test_the_golden_bundle_with_patches_gives_what_it_always_gave(aot):
    check_contents(aot, V2, "v2.sha256")
    for version in 1, 2:
        aot("merge", V2, V1, "--format-version", version, "-o", "again.kbundle")
        assert Bundle(aot.read("again.kbundle")).version == version
        check_contents(aot, "again.kbundle", "v2.sha256")


def test_the_second_reader_decodes_every_codec_and_form_of_patch():
    bundle = Bundle(V2.read_bytes())
    sums = {hashlib.sha256(frame.data).hexdigest() for frame in bundle.root.frames}
    assert sums == set((GOLDEN / "v2.sha256").read_text().split()[::2])
    kinds = {(frame.codec, frame.base_distance != 0) for frame in bundle.root.frames}
    assert kinds >= {(0, False), (1, False), *((codec, True) for codec in range(4))}
    forms = [("literal", form) for form in (0, 1, *range(512, 517))]
    forms += [("switch", form) for form in range(9)]
    assert bundle.patch_forms == {(word, *form) for word in (4, 16) for form in forms}


def test_a_column_from_a_newer_writer_is_ignored(aot):
    forgery = Forgery(V1)
    cells = [forgery.root_cell(column) for column in range(8)] + [12345]
    forgery.root = len(forgery.index)
    forgery.index += struct.pack("<2I", 1, 9) + b"".join(struct.pack("<QB", c, 0) for c in cells)
    forgery.save(aot.folder / "newer.kbundle")
    check_contents(aot, "newer.kbundle")


def test_the_second_reader_finds_the_same_rows():
    bundle = Bundle(V1.read_bytes())
    for op, target, key, match, kernels in LOOKUPS:
        arch, count = target.split(":")
        found, _, records = bundle.lookup(op, arch, int(count), list(key.values()), borrow=True)
        assert (found, [kernel.name for kernel in records]) == (match, kernels), key


def test_both_readers_find_the_same_configuration_and_settings():
    expected = {"kernelName": "tile_16", "splitK": "2"}, {"layout": "tn", "tile_m": "16"}
    _, config, (kernel,) = Bundle(V1.read_bytes()).lookup("gemm", "gfx942", 304, [16, 512])
    assert (config, {setting.name: setting.value for setting in kernel.settings}) == expected
    with kbundle.open(V1) as bundle:
        row = bundle.op("gemm", target="gfx942:304").lookup(16, 512)
        assert (row["splitK"], row.kernel.settings) == (2, {"layout": "tn", "tile_m": 16})


@pytest.mark.parametrize(
    ("name", "target", "gpu", "file"),
    [
        ("features.co", "gfx942", {}, "gfx942/features.co"),
        ("features.co", "gfx942:xnack-", {"xnack": 1}, "gfx942_xnack-/features.co"),
        (
            "features.co",
            "gfx942:sramecc+:xnack+",
            {"sramecc": 2, "xnack": 2},
            "gfx942_sramecc+_xnack+/features.co",
        ),
        ("features.co", "gfx950", {}, "gfx9-4-generic/features.co"),
        ("features.co", "sm_80", {}, "sm_80/features.co"),
        ("features.co", "sm_89", {}, "sm_86/features.co"),
        ("features.co", "sm_100", {}, "sm_100a/features.co"),
        ("features.co", "sm_103", {}, "sm_100f/features.co"),
        ("fmha/fwd.co", "gfx942:chip=74a2", {"chip": 0x74A2}, "gfx942/fmha/MI308/fwd.co"),
        ("fmha/fwd.co", "gfx942:chip=74a1", {"chip": 0x74A1}, "gfx942/fmha/MI300/fwd.co"),
        ("moe/tile_16.co", "gfx950", {}, "gfx950/moe/tile_16.co"),
    ],
)
def test_both_readers_choose_the_same_object(name, target, gpu, file):
    data = Bundle(V1.read_bytes()).choose(name, target.split(":")[0], **gpu)
    assert f"{hashlib.sha256(data).hexdigest()}  {file}\n" in (GOLDEN / "v1.sha256").read_text()
    with kbundle.open(V1) as bundle:
        assert bundle.read_object(name, target=target) == data


def test_the_golden_bundle_uses_every_feature():
    bundle = Bundle(V1.read_bytes())
    root = bundle.root
    assert max(bundle.depths) > 2 and len(bundle.index) > 4096 and len(root.objects) > 16
    assert len(root.objects) > len(root.frames)
    assert {entry.is_listed for entry in root.objects} == {0, 1}
    assert {column.type for op in root.ops for column in op.key_columns} == {0, 1, 2, 3}
    actions = {band.action for op in root.ops for step in op.steps for band in step.bands}
    assert actions == {0, 1, 2, 3}


@pytest.mark.unsanitized
def test_a_program_from_the_first_release_still_builds_and_links(tmp_path):
    flags = ("-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/loader/include")
    run("cc", *flags, GOLDEN / "v1.c", LOADER, f"-Wl,-rpath,{LOADER.parent}", cwd=tmp_path)
    run(tmp_path / "a.out", V1)
    assert "[libkbundle.so.1]" in run("readelf", "--dynamic", tmp_path / "a.out")
