"""Bundles that are cut, flipped or forged give an error or the right answer."""

import json
import os
import resource
import struct
import subprocess

import pytest
from support.packed import Forgery, files_in
from support.paths import CLI, GOLDEN, PROGRAMS, STRIDE
from support.programs import run

BUNDLE = GOLDEN / "v1.kbundle"
TARGETS, FRAMES, MODELS = 2, 6, 13  # the root's columns
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def damage(harm, bundle=BUNDLE, stride=STRIDE):
    counts = json.loads(run(PROGRAMS / "damage", harm, bundle, stride))
    print(counts)
    return counts["tried"], counts["refused"]


@pytest.mark.parametrize("harm", ["cut", "flip"])
@pytest.mark.parametrize("bundle", [BUNDLE, GOLDEN / "v1-members.kbundle"], ids=["rows", "members"])
def test_every_accident_is_noticed_and_gives_no_wrong_answer(harm, bundle):
    places = len(range(0, bundle.stat().st_size, STRIDE))
    assert damage(harm, bundle) == (places, places)


def test_damage_to_patches_and_models_is_noticed_and_gives_no_wrong_answer():
    bundle, stride = GOLDEN / "v2.kbundle", 53 * STRIDE
    places = len(range(0, bundle.stat().st_size, stride))
    assert damage("flip", bundle, stride) == (places, places)
    for harm in "forge", "remodel":
        tried, refused = damage(harm, bundle, stride)
        assert tried >= refused > 30 / STRIDE


def test_no_false_count_or_offset_gets_past_the_bounds_checks():
    tried, refused = damage("forge")
    assert tried > refused > 2000 / STRIDE


def with_frames(frames):
    """The golden bundle with other frames, each its stored bytes, size and base distance."""
    forgery = Forgery(BUNDLE)
    frames = frames + [frames[-1]] * (20 - len(frames))
    forgery.frames, cells = bytearray(), bytearray()
    for stored, size, distance in frames:
        forgery.frames += stored
        cells += struct.pack("<4Q", len(forgery.frames), size, distance, 0)
    struct.pack_into("<Q", forgery.index, forgery.root + 8 + 9 * FRAMES, len(forgery.index))
    forgery.index += struct.pack("<2I", len(frames), 4) + struct.pack("<QB", 0, 8) * 4 + cells
    return forgery


def refusal(aot, forgery):
    """What verify says. Neither it nor extract may use 256 MB or 5 s, or write an object."""

    def limit():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # each thread takes address space
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    forgery.save(aot.folder / "forged.kbundle")
    for command in ["extract", "-o", "out"], ["verify"]:
        options = {"cwd": aot.folder, "env": aot.env, "capture_output": True, "text": True}
        result = subprocess.run([CLI, *command, "forged.kbundle"], preexec_fn=limit, **options)
        assert result.returncode == 1 and "the bundle is damaged" in result.stderr, result.stderr
    assert files_in(aot.folder / "out") == {}
    return result.stderr


ONE_BYTE = ZSTD_MAGIC + b"\x20\x01" + b"\x09\0\0x"
STATES_A_GIBIBYTE = ZSTD_MAGIC + b"\xa0" + struct.pack("<I", 1 << 30) + b"\x09\0\0x"


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        pytest.param((ONE_BYTE, 1, 2**64 - 1), "out of range", id="a cycle through a later base"),
        pytest.param((ONE_BYTE, 1 << 30, 0), "cannot hold", id="a false size"),
        pytest.param((STATES_A_GIBIBYTE, 1 << 30, 0), "cannot hold", id="the frame agrees"),
        pytest.param((ONE_BYTE, 1 << 62, 0), "out of range", id="a size past the limit"),
    ],
)
def test_a_lie_is_refused_quickly_and_in_little_memory(aot, frame, cause):
    assert cause in refusal(aot, with_frames([frame]))


@pytest.mark.unsanitized
def test_a_chain_that_is_too_deep_is_refused(aot):
    forgery = with_frames([(ONE_BYTE, 1, 0)] + [(ONE_BYTE, 1, 1)] * 100_000)
    base_of_object_frames = forgery.root_cell(5) + 8 + 9 * 4
    struct.pack_into("<Q", forgery.index, base_of_object_frames, 99_000)
    assert "chain of bases is too long" in refusal(aot, forgery)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("codec", "cause"), [(1, "cannot hold"), (2, "fails its checksum")])
def test_two_bytes_that_claim_to_be_64_mib_are_refused_quickly(aot, codec, cause):
    forgery = Forgery(GOLDEN / "v2.kbundle")

    def replace(column, *rows):
        struct.pack_into("<Q", forgery.index, forgery.root + 8 + 9 * column, len(forgery.index))
        width = len(rows[0])
        forgery.index += struct.pack("<2I", len(rows), width) + struct.pack("<QB", 0, 8) * width
        forgery.index += b"".join(struct.pack(f"<{width}Q", *row) for row in rows)

    # Each of its codes has one symbol, which takes no bits to read.
    model = b"\4" + b"".join(b"\1" + bytes(contexts) + b"\xff\0\0" for contexts in (24, 16, 2048))
    forgery.index += model
    replace(MODELS, (len(forgery.index) - len(model), len(model)))
    replace(FRAMES, *((2 * row + 2, 1 << 26, min(row % 17, 1), 1, codec) for row in range(400)))
    forgery.frames = bytes(800)
    assert cause in refusal(aot, forgery)


def test_a_newer_format_is_not_taken_for_damage(aot):
    for version, features, cause in (3, 0, "format version 3"), (1, 1 << 31, "needs features"):
        forgery = Forgery(BUNDLE)
        forgery.identity[1:] = version, features
        forgery.save(aot.folder / "newer.kbundle")
        assert cause in aot("list", "newer.kbundle", status=1).stderr


@pytest.mark.parametrize(
    ("rows", "arch", "cause"), [(20_000, 6, "repeats one row"), (1, 20_000, "name is too long")]
)
def test_rows_that_take_no_room_cannot_fill_memory(aot, rows, arch, cause):
    forgery = Forgery(BUNDLE)
    text = len(forgery.index)
    forgery.index += b"g" * arch + b"\0"
    struct.pack_into("<Q", forgery.index, forgery.root + 8 + 9 * TARGETS, len(forgery.index))
    forgery.index += struct.pack("<2IQBQB", rows, 2, text, 0, 304, 0) + bytes(20_000)
    forgery.save(aot.folder / "forged.kbundle")
    assert cause in aot("verify", "forged.kbundle", status=1).stderr
