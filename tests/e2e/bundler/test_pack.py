"""pack and extract on loose code objects, and what the compression promises."""

import os
import random
import struct

import pytest
from support.objects import code_object
from support.packed import (
    CACHE_BYTES,
    FRAMES_DECODED,
    Forgery,
    Reader,
    extracted,
    files_in,
    noise,
    object_with,
)


def write_families(aot, families=4, members=30):
    """Within a family, each object is the one before it with a few bytes changed."""
    for family in range(families):
        payload, chance = bytearray(noise(8000, family)), random.Random(family)
        for member in range(members):
            at = chance.randrange(len(payload) - 8)
            payload[at : at + 8] = chance.randbytes(8)
            aot.write(f"in/{family}/{member}.co", object_with(bytes(payload)))
    return {f"gfx942/{name}": data for name, data in files_in(aot.folder / "in").items()}


def test_names_come_from_paths_and_arches_from_headers(aot):
    older, newer = code_object("gfx942", "a"), code_object("gfx950", "a")
    aot.write("one/gemm/a.co", older)
    aot.write("two/gemm/a.co", newer)
    aot.write("two/gfx942/no extension", newer)
    aot.write("elsewhere/b.hsaco", older)
    report = aot.json("pack", "one", "two/", "elsewhere/b.hsaco", "-o", "out.kbundle")
    assert (report["objects"], report["bytes"]) == (4, (aot.folder / "out.kbundle").stat().st_size)
    assert extracted(aot, "out.kbundle") == {
        "gfx942/gemm/a.co": older,
        "gfx950/gemm/a.co": newer,
        "gfx950/gfx942/no extension": newer,
        "gfx942/b.hsaco": older,
    }


def test_other_files_in_a_folder_are_passed_over_aloud(aot):
    aot.write("in/a.co", code_object("gfx942", "a"))
    aot.write("in/a.co.orig", code_object("gfx942", "b"))
    aot.write("in/table.csv", "M,N\n")
    os.mkfifo(aot.folder / "in/pipe")
    (aot.folder / "in/loop").symlink_to(".")
    messages = aot("pack", "in", "-o", "out.kbundle").stderr
    assert "in/a.co.orig: warning: left out as a stray copy" in messages
    assert "passed over 3 other files" in messages
    assert list(extracted(aot, "out.kbundle")) == ["gfx942/a.co"]


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("bad.co", 0, "the object is empty"),
        ("bad.co", 3, "not an ELF file"),
        ("bad.co", -40, "truncated or damaged ELF"),
        ("bad", 1000, "truncated or damaged ELF"),
        ("line\nbreak.co", None, "it has a control character"),
    ],
)
def test_a_bad_object_fails_by_name_and_leaves_the_old_bundle(aot, name, size, cause):
    aot.write("in/good.co", code_object("gfx942", "a"))
    aot.write(f"in/{name}", code_object("gfx942", "a")[:size])
    old = aot.write("out.kbundle", "old")
    message = aot("pack", "in", "-o", old, status=1).stderr
    shown = name.replace("\n", r"\x0a")
    assert message.startswith(f"in/{shown}: error: ") and cause in message
    assert old.read_text() == "old"


def test_inputs_with_nothing_to_pack_are_errors(aot):
    aot.write("in/table.csv", "M,N\n")
    for path, cause in ("in", "no code object"), ("in/table.csv", "not an ELF"), ("gone", "open"):
        assert cause in aot("pack", path, "-o", "out.kbundle", status=1).stderr
    assert not (aot.folder / "out.kbundle").exists()


def test_one_name_for_two_objects_is_an_error_unless_they_are_equal(aot):
    for folder, mark in ("one", 1), ("same", 1), ("other", 2):
        aot.write(f"{folder}/a.co", code_object("gfx942", "a", mark=mark))
    assert aot.json("pack", "one", "same", "-o", "out.kbundle")["objects"] == 1
    message = aot("pack", "one", "other", "-o", "out.kbundle", status=1).stderr
    assert message.startswith("other/a.co: error: one/a.co holds a different object")


@pytest.mark.parametrize("given", ["in", "in/a.co"])
def test_an_input_is_never_overwritten(aot, given):
    path = aot.write("in/a.co", code_object("gfx942", "a"))
    assert "also an input" in aot("pack", given, "-o", "in/../in/a.co", status=2).stderr
    assert path.read_bytes() == code_object("gfx942", "a")


TARGET_IDS = ("gfx90a:xnack+", "gfx90a:xnack-", "gfx942:sramecc+", "gfx950", "gfx9-4-generic")


@pytest.fixture
def target_ids(aot):
    objects = {name: code_object(name, "a", version=6) for name in TARGET_IDS}
    for name, data in objects.items():
        aot.write(f"{name}/a.co", data)
    aot("pack", *objects, "-o", "all.kbundle")
    return objects


@pytest.mark.parametrize(
    ("targets", "folders"),
    [
        ("gfx90a", {"gfx90a_xnack+", "gfx90a_xnack-"}),
        ("GFX90A:xnack+:104", {"gfx90a_xnack+"}),
        ("gfx942:304", {"gfx942_sramecc+", "gfx9-4-generic"}),
        ("gfx942:sramecc-", {"gfx9-4-generic"}),
        ("gfx950;gfx90a:xnack-", {"gfx950", "gfx9-4-generic", "gfx90a_xnack-"}),
        ("all", {name.replace(":", "_") for name in TARGET_IDS}),
    ],
)
def test_targets_select_the_code_that_can_run(aot, target_ids, targets, folders):
    expected = {f"{folder}/a.co": target_ids[folder.replace("_", ":")] for folder in folders}
    assert extracted(aot, "all.kbundle", "--targets", targets) == expected
    aot("pack", *target_ids, "--targets", targets, "-o", "direct.kbundle")
    assert extracted(aot, "direct.kbundle") == expected
    aot("prune", "all.kbundle", "--targets", targets, "-o", "pruned.kbundle")
    assert aot.read("pruned.kbundle") == aot.read("direct.kbundle")


def test_the_loader_prefers_a_devices_own_arch_and_settings(aot, target_ids):
    with Reader(aot.folder / "all.kbundle") as reader:
        for device, expected in {
            "gfx90a:sramecc+:xnack+": "gfx90a:xnack+",
            "gfx90a:sramecc+:xnack-": "gfx90a:xnack-",
            "gfx942:sramecc+:xnack-": "gfx942:sramecc+",
            "gfx942:sramecc-:xnack-": "gfx9-4-generic",
            "gfx950:sramecc+:xnack-": "gfx950",
        }.items():
            assert reader.read(device, "a.co") == target_ids[expected], device


def test_a_target_with_no_code_is_reported(aot, target_ids):
    result = aot("pack", *target_ids, "--targets", "gfx950,gfx1100", "-o", "some.kbundle")
    assert "warning: the inputs hold no code object for gfx1100" in result.stderr
    for command in ["pack", *target_ids], ["extract", "all.kbundle"], ["prune", "all.kbundle"]:
        assert "gfx1100" in aot(*command, "--targets", "gfx1100", "-o", "out", status=1).stderr
        assert "gfx9999" in aot(*command, "--targets", "gfx9999", "-o", "out", status=2).stderr
    assert not (aot.folder / "out").exists()


@pytest.mark.parametrize("setting", ["fast", "balanced", "smallest"])
def test_near_copies_cost_little_more_than_their_differences(aot, setting):
    objects = write_families(aot)
    report = aot.json("pack", "in", "--compression", setting, "-o", "out.kbundle")
    assert 4 * 8000 < report["bytes"] < 4 * 9000 + len(objects) * 120
    assert aot.json("list", "out.kbundle")["compression"] == setting
    assert extracted(aot, "out.kbundle") == objects
    aot("verify", "out.kbundle")


def test_the_bytes_depend_on_neither_order_nor_threads_nor_paths(aot):
    write_families(aot)
    aot.write("more/z.co", object_with(noise(8000), "gfx950"))
    aot("pack", "in", "more", "-j", 1, "-o", "first.kbundle")
    (aot.folder / "in").rename(aot.folder / "moved")
    aot("pack", aot.folder / "more", "moved", "-j", 5, "-o", "second.kbundle")
    assert aot.read("first.kbundle") == aot.read("second.kbundle")


def test_objects_of_20_megabytes_are_stored_as_differences_too(aot):
    payload = noise(20_000_000)
    objects = {"a.co": object_with(payload), "b.co": object_with(payload[:999] + payload[1500:])}
    for name, data in objects.items():
        aot.write(f"in/{name}", data)
    report = aot.json("pack", "in", "--compression", "fast", "-o", "out.kbundle")
    assert report["bytes"] < 20_100_000
    assert extracted(aot, "out.kbundle") == {f"gfx942/{n}": data for n, data in objects.items()}


def test_an_incompressible_object_full_of_magic_numbers_round_trips(aot):
    aot.write("small/a.co", code_object("gfx942", "a"))
    aot("pack", "small", "-o", "small.kbundle")
    magic = aot.read("small.kbundle") + b"CCOB\3\0\1\0__CLANG_OFFLOAD_BUNDLE__\x28\xb5\x2f\xfd"
    data = object_with(noise(200_000, 1) + magic + noise(200_000, 2))
    aot("pack", aot.write("a.co", data), "-o", "out.kbundle")
    assert magic in aot.read("out.kbundle")
    assert extracted(aot, "out.kbundle") == {"gfx942/a.co": data}


def test_frames_and_the_index_may_lie_past_four_gibibytes(aot):
    wanted = object_with(noise(50_000, 2), "gfx950")
    aot.write("in/a.co", object_with(noise(50_000, 1)))
    aot.write("in/b.co", wanted)
    aot("pack", "in", "-o", "out.kbundle")
    forgery, gap = Forgery(aot.folder / "out.kbundle"), 5 << 30
    base_of_frame_ends = forgery.root_cell(6) + 8
    (base,) = struct.unpack_from("<Q", forgery.index, base_of_frame_ends)
    struct.pack_into("<Q", forgery.index, base_of_frame_ends, base + gap)
    forgery.save(aot.folder / "out.kbundle", gap)
    assert extracted(aot, "out.kbundle", "--targets", "gfx950") == {"gfx950/b.co": wanted}


def test_a_size_that_the_frame_cannot_hold_is_refused_before_it_is_allocated(aot):
    aot("pack", aot.write("a.co", object_with(noise(2000))), "-o", "out.kbundle")
    forgery = Forgery(aot.folder / "out.kbundle")
    struct.pack_into("<Q", forgery.index, forgery.root_cell(6) + 8 + 9, 1 << 30)
    forgery.save(aot.folder / "out.kbundle")
    assert "cannot hold the size that it claims" in aot("verify", "out.kbundle", status=1).stderr


def test_each_base_is_decoded_once_within_the_callers_budget(aot):
    objects = write_families(aot)
    aot("pack", "in", "-o", "out.kbundle")
    frames_decoded = {}
    for budget in 0, 30_000, 1 << 30:
        with Reader(aot.folder / "out.kbundle", budget) as reader:
            for path, data in objects.items():
                assert reader.read(*path.split("/", 1)) == data
                assert reader.counter(CACHE_BYTES) <= budget
            frames_decoded[budget] = reader.counter(FRAMES_DECODED)
    assert len(objects) == frames_decoded[1 << 30] < frames_decoded[30_000] < frames_decoded[0]


def test_a_cut_or_flipped_bundle_gives_an_error_and_no_object(aot):
    aot("pack", aot.write("a.co", object_with(noise(2000))), "-o", "good.kbundle")
    good = aot.read("good.kbundle")
    for at in 0, 20, 63, 1500, len(good) - 100, len(good) - 1:
        for bad in good[:at], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]:
            aot.write("bad.kbundle", bad)
            for command in ["verify"], ["list"], ["extract", "-o", "out"]:
                assert "bad.kbundle: error: " in aot(*command, "bad.kbundle", status=1).stderr
    assert files_in(aot.folder / "out") == {}


@pytest.mark.parametrize(
    ("real", "forged"), [(b"aa/bb/c.co", b"../../c.co"), (b"aa/b", b"/a/b"), (b"gfx942", b"../any")]
)
def test_a_forged_name_cannot_lead_extract_out_of_its_folder(aot, real, forged):
    aot.write("in/aa/bb/c.co", code_object("gfx942", "a"))
    aot("pack", "in", "-o", "out.kbundle")
    forgery = Forgery(aot.folder / "out.kbundle")
    forgery.index = forgery.index.replace(real, forged)
    forgery.save(aot.folder / "out.kbundle")
    before = files_in(aot.folder)
    message = aot("extract", "out.kbundle", "-o", "deep/er", status=1).stderr
    assert "not a plain relative path" in message
    assert files_in(aot.folder) == before


def test_extract_follows_no_link_out_of_its_folder(aot):
    aot.write("in/sub/a.co", code_object("gfx942", "a"))
    aot("pack", "in", "-o", "out.kbundle")
    outside = aot.write("outside/a.co", "mine")
    (aot.folder / "linked/gfx942").mkdir(parents=True)
    (aot.folder / "linked/gfx942/sub").symlink_to(outside.parent)
    assert "symbolic link" in aot("extract", "out.kbundle", "-o", "linked", status=1).stderr
    (aot.folder / "replaced/gfx942/sub").mkdir(parents=True)
    (aot.folder / "replaced/gfx942/sub/a.co").symlink_to(outside)
    aot("extract", "out.kbundle", "-o", "replaced")
    assert aot.read("replaced/gfx942/sub/a.co") == code_object("gfx942", "a")
    assert outside.read_text() == "mine"


def test_extract_refuses_a_name_that_is_also_a_folder(aot):
    aot.write("one/a", code_object("gfx942", "a"))
    aot.write("two/a/b", code_object("gfx942", "a"))
    aot("pack", "one", "two", "-o", "out.kbundle")
    assert "both a file and a folder" in aot("extract", "out.kbundle", "-o", "x", status=1).stderr
    assert not (aot.folder / "x").exists()


@pytest.mark.unsanitized
def test_aiters_code_objects_fit_in_1450_kilobytes(aot, aiter_checkout):
    folders = [aiter_checkout / "hsa/gfx942", aiter_checkout / "hsa/gfx950"]
    assert aot.json("pack", *folders, "-o", "out.kbundle")["bytes"] <= 1_450_000
    originals = files_in(aiter_checkout / "hsa")
    assert extracted(aot, "out.kbundle") == {
        name: data
        for name, data in originals.items()
        if name.startswith(("gfx942/", "gfx950/")) and name.endswith(".co")
    }
