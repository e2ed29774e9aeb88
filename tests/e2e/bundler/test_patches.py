"""Format version 2: when it is written, and what the commands do with both versions."""

import pytest
from support.cli import Cli
from support.objects import code_object
from support.packed import CACHE_BYTES, Reader, extracted, files_in, noise, tuned_family
from support.second_reader import FIRST_MODEL, LZ4, Bundle


def version_of(aot, bundle):
    return aot.json("list", bundle)["format_version"]


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """Enough code for patches in each of two arches, as v1.kbundle and as v2.kbundle."""
    aot = Cli(tmp_path_factory.mktemp("patches"))
    for seed, arch in enumerate(("gfx942", "gfx950")):
        for number, data in enumerate(tuned_family(code_object(arch, "k"), 4, 130, seed=seed)):
            aot.write(f"in/{arch}/{number}.co", data)
    aot("pack", "in/gfx942", "in/gfx950", "-j", 1, "-o", "v2.kbundle")
    aot("pack", "in/gfx942", "in/gfx950", "--format-version", 1, "-o", "v1.kbundle")
    return aot


def test_both_versions_hold_the_same_and_patches_are_smaller(packed):
    assert [version_of(packed, f"v{version}.kbundle") for version in (1, 2)] == [1, 2]
    assert len(packed.read("v2.kbundle")) < len(packed.read("v1.kbundle"))
    for bundle in "v1.kbundle", "v2.kbundle":
        assert extracted(packed, bundle) == files_in(packed.folder / "in")
    packed("diff", "v1.kbundle", "v2.kbundle", "--exit-code")


def test_the_second_reader_decodes_chains_of_both_kinds_of_frame(packed):
    frames = Bundle(packed.read("v2.kbundle")).root.frames
    assert {frame.data for frame in frames} == set(files_in(packed.folder / "in").values())
    links = {(f.codec, frames[row - f.base_distance].codec) for row, f in enumerate(frames)}
    assert links >= {(FIRST_MODEL, LZ4), (FIRST_MODEL, FIRST_MODEL)}


def test_threads_and_the_order_of_inputs_change_no_patch(packed):
    packed("pack", "in/gfx950", "in/gfx942", "-j", 5, "-o", "again.kbundle")
    assert packed.read("again.kbundle") == packed.read("v2.kbundle")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.unsanitized
def test_prune_keeps_the_version_and_merge_says_when_it_raises_it(packed, version):
    parts = [f"{arch}-{version}.kbundle" for arch in ("gfx942", "gfx950")]
    for part in parts:
        packed("prune", f"v{version}.kbundle", "--targets", part[:6], "-o", part)
        assert version_of(packed, part) == version
    for flags, whole in ([], "v2.kbundle"), (["--format-version", 1], "v1.kbundle"):
        said = packed("merge", *parts, *flags, "-o", "merged.kbundle").stderr
        assert ("newer format" in said) == (version == 1 and not flags)
        assert packed.read("merged.kbundle") == packed.read(whole)


@pytest.mark.parametrize(
    ("count", "compression", "version"),
    [(20, "balanced", 1), (20, "smallest", 2), (5, "smallest", 1), (130, "fast", 1)],
)
def test_a_little_code_needs_no_newer_loader(aot, count, compression, version):
    for number, data in enumerate(tuned_family(code_object("gfx942", "k"), 4, count)):
        aot.write(f"in/{number}.co", data)
    aot("pack", "in", "--compression", compression, "-o", "out.kbundle")
    assert version_of(aot, "out.kbundle") == version


def test_noise_runs_and_short_bases_come_back_from_patches(aot):
    start = code_object("gfx942", "k")
    payloads = [b"", bytes(300_000), b"abc" * 50_000, noise(9000) * 3, noise(9000)[:-7] + bytes(99)]
    payloads += [noise(size, size) + b"x" * 5000 for size in range(1, 70, 3)]
    for number, payload in enumerate(payloads):
        aot.write(f"in/gfx942/{number}.co", start + payload)
    aot("pack", "in/gfx942", "--compression", "smallest", "-o", "out.kbundle")
    assert extracted(aot, "out.kbundle") == files_in(aot.folder / "in")
    frames = Bundle(aot.read("out.kbundle")).root.frames
    assert {frame.data for frame in frames} == {start + payload for payload in payloads}
    assert sum(frame.codec == FIRST_MODEL for frame in frames) > 20


@pytest.mark.unsanitized
def test_a_patch_needs_no_base(aot):
    words = [noise(8, seed) for seed in range(50)]
    data = code_object("gfx942", "k") + b"".join(words[byte % 50] for byte in noise(40_000))
    aot.write("in/gfx942/a.co", data)
    aot("pack", "in/gfx942", "--compression", "smallest", "-o", "out.kbundle")
    assert extracted(aot, "out.kbundle") == files_in(aot.folder / "in")
    [frame] = Bundle(aot.read("out.kbundle")).root.frames
    assert (frame.codec, frame.base_distance, frame.data) == (FIRST_MODEL, 0, data)


@pytest.mark.parametrize(
    "payload",
    [lambda: noise(1 << 16) * 40, lambda: noise(3 << 20), lambda: bytes(3 << 20) + noise(200_000)],
    ids=["repeated", "noise", "sparse"],
)
@pytest.mark.unsanitized
def test_data_that_is_no_code_takes_no_more_room_in_version_2(aot, payload):
    aot.write("in/a.co", code_object("gfx942", "k") + payload())
    for version in 1, 2:
        aot("pack", "in", "--format-version", version, "-o", f"v{version}.kbundle")
    assert len(aot.read("v2.kbundle")) <= 1.03 * len(aot.read("v1.kbundle"))


def test_an_unknown_version_is_refused_by_name(aot):
    message = aot("pack", ".", "--format-version", 3, "-o", "out.kbundle", status=2).stderr
    assert "--format-version" in message and "3" in message


@pytest.mark.parametrize("budget", [0, 40_000, 1 << 20])
def test_every_object_is_right_whatever_is_cached(packed, budget):
    files = files_in(packed.folder / "in")
    with Reader(packed.folder / "v2.kbundle", budget) as reader:
        for name in sorted(files, key=lambda name: name[::-1]) * 2:
            assert reader.read(*name.split("/")) == files[name]
            assert reader.counter(CACHE_BYTES) <= budget
