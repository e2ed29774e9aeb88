import json
import os
import pickle
import struct
import zlib

import kbundle
import pytest
from support.cuda import needs_cuda
from support.jit_caches import flydsl_entry, flydsl_pickle, host_module, mixed_cache, triton_entry
from support.objects import code_object
from support.second_reader import Bundle


def members_of(aot, bundle):
    members = {}
    for member in aot.json("list", bundle)["members"]:
        members.setdefault(member["arch"], set()).add(member["name"])
    return members


def required_features(contents):
    return struct.unpack_from("<I", contents, 12)[0]


@needs_cuda
def test_only_what_a_launch_needs_is_kept(aot):
    expected = mixed_cache(aot)
    done = aot("pack", "cache", "-o", "jit.kbundle")
    assert "with 4 objects" in done.stdout and "7 members" in done.stdout and not done.stderr
    assert members_of(aot, "jit.kbundle") == expected
    aot("verify", "jit.kbundle")

    root = Bundle(aot.read("jit.kbundle")).root
    assert not any(b"/home/builder" in frame.data for frame in root.frames)
    with kbundle.open(aot.folder / "jit.kbundle") as bundle:
        assert bundle.members == sorted(set().union(*expected.values()))
        assert all(bundle.read_member(row.name) == row.data for row in root.members)
        (metadata,) = (name for name in expected["gfx942"] if name.endswith(".json"))
        assert json.loads(bundle.read_member(metadata, target="gfx942"))["shared"] == 64
        with pytest.raises(kbundle.NotFoundError, match=r"no member .* for gfx950"):
            bundle.read_member(metadata, target="gfx950")


def test_a_cache_with_no_kernel_gets_a_warning(aot):
    """As a server leaves it that stops before its first call."""
    host_module(aot, "hip_utils", "libamdhip64.so")
    done = aot("pack", "cache", "--targets", "gfx942", "-o", "jit.kbundle")
    assert done.stderr == "aiter-aot: warning: the inputs hold a JIT's other files, but no kernel\n"


def test_only_a_bundle_with_members_needs_a_newer_loader(aot):
    triton_entry(aot, "scale", "gfx942")
    aot.write("plain/k.co", code_object("gfx950", "k"))
    aot("pack", "cache", "plain", "-o", "both.kbundle")
    aot("prune", "both.kbundle", "--targets", "gfx950", "-o", "plain.kbundle")
    assert [required_features(aot.read(f"{name}.kbundle")) for name in ("both", "plain")] == [1, 0]


@needs_cuda
def test_members_follow_their_arch_through_every_tool(aot):
    expected = mixed_cache(aot)
    aot("pack", "cache", "-o", "all.kbundle")
    for arch in expected:
        aot("pack", "cache", "--targets", arch, "-o", f"{arch}.kbundle")
        assert members_of(aot, f"{arch}.kbundle") == {arch: expected[arch]}
        aot("prune", "all.kbundle", "--targets", arch, "-o", "pruned.kbundle")
        assert aot.read("pruned.kbundle") == aot.read(f"{arch}.kbundle")
    aot("merge", *(f"{arch}.kbundle" for arch in expected), "-o", "merged.kbundle")
    assert aot.read("merged.kbundle") == aot.read("all.kbundle")
    assert "5 members added" in aot("diff", "gfx942.kbundle", "all.kbundle").stdout
    aot("extract", "all.kbundle", "-o", "files")
    assert all((aot.folder / "files/gfx950" / name).exists() for name in expected["gfx950"])


def test_two_machines_copies_of_one_entry_do_not_conflict(aot):
    for mark in 0, 1:
        triton_entry(aot, "scale", "gfx942", cache=f"cache{mark}", mark=mark)
        aot("pack", f"cache{mark}", "-o", f"{mark}.kbundle")
    aot("pack", "cache0", "cache1", "-o", "packed.kbundle")
    aot("merge", "0.kbundle", "1.kbundle", "-o", "merged.kbundle")
    assert aot.read("packed.kbundle") == aot.read("merged.kbundle") == aot.read("0.kbundle")


@pytest.mark.parametrize("compressed", [False, True])
def test_flydsls_code_becomes_an_object(aot, compressed):
    code = code_object("gfx942", "reverse")
    stem = flydsl_entry(aot, flydsl_pickle(code, compressed))
    aot("pack", "cache", "-o", "jit.kbundle")
    assert Bundle(aot.read("jit.kbundle")).choose(f"{stem}.0.co", "gfx942") == code


def test_no_pickle_runs_code(aot):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(aot.folder / "ran"),)

    for contents in pickle.dumps(Call()), flydsl_pickle(code_object("gfx942", "k"), entry=Call()):
        stem = flydsl_entry(aot, contents)
        done = aot("pack", "cache", "-o", "jit.kbundle", status=1)
        assert f"cache/{stem}.pkl: error: the pickle is not plain data" in done.stderr
    assert not (aot.folder / "ran").exists()


def test_a_cut_or_swollen_pickle_is_refused(aot):
    whole = flydsl_pickle(code_object("gfx942", "k"))
    for contents, cause in [
        *((whole[:size], "damaged or cut short") for size in (0, 1, 20, 70, len(whole) - 1)),
        (flydsl_pickle(b"\x7fELF\2\1"), "error: "),
        (flydsl_pickle(b"", ir_zlib=b"no zlib"), "compressed module is damaged"),
        (
            flydsl_pickle(b"", ir_zlib=zlib.compress(bytes(257 << 20), 1)),
            "more than 268435456 bytes",
        ),
        (b"]" * 1_000_001, "more than 1000000 opcodes"),
        (pickle.dumps({"ir_text": ""}), "not of one instance"),
    ]:
        flydsl_entry(aot, contents)
        errors = aot("pack", "cache", "-o", "jit.kbundle", status=1).stderr
        assert errors.startswith("cache/launch/") and cause in errors


def test_a_kernel_that_needs_an_initializer_is_left_out_with_a_warning(aot):
    triton_entry(aot, "scale", "gfx942")
    flydsl_entry(aot, flydsl_pickle(code_object("gfx942", "k"), processor_refs=["shmem:start"]))
    done = aot("pack", "cache", "-o", "jit.kbundle")
    assert "left out: it has processor_refs" in done.stderr and "1 object" in done.stdout


@pytest.mark.parametrize(
    ("suffix", "contents", "cause"),
    [
        (".json", "{", "this is not JSON"),
        (".json", "[]", "not the metadata of a Triton kernel"),
        (".json", "[" * 100_000, "more than 2000 lists"),
        (".hsaco", "\x7fELF", "error: "),
    ],
    ids=["cut", "list", "deep", "code"],
)
def test_a_damaged_triton_entry_is_named(aot, suffix, contents, cause):
    path = f"cache/{triton_entry(aot, 'scale', 'gfx942')}{suffix}"
    aot.write(path, contents)
    errors = aot("pack", "cache", "-o", "jit.kbundle", status=1).stderr
    assert errors.startswith(path) and cause in errors
