"""Small files that would cost gigabytes or minutes to read as they ask to be read."""

import resource
import struct
import subprocess

import pytest
from support.cuda import cubin, needs_cuda
from support.elf import (
    DYNSYM,
    LINK,
    NOTE,
    SYMTAB,
    Elf,
    host_object,
    metadata_of,
    with_metadata,
)
from support.objects import code_object
from support.offload import ccob, entry_id, offload_bundle, table_of_entries
from support.packed import extracted
from support.paths import CLI

# ASan cannot start within a limit on address space.
pytestmark = pytest.mark.unsanitized

LONG_NAME = b"\0" + b"a" * 400_000 + b".kd\0"


def code():
    return code_object("gfx942", "a")


def set_limits():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def limited(aot, *arguments, status=1):
    options = {"cwd": aot.folder, "env": aot.env, "capture_output": True, "text": True}
    result = subprocess.run([CLI, *arguments, "-j1"], preexec_fn=set_limits, **options)
    assert result.returncode == status, result.stderr
    return result.stderr


def with_overlapping_names(data, table, info, other):
    elf = Elf(data)
    symbols = elf.find(table)
    elf.replace(elf.sections[symbols[LINK]], LONG_NAME)
    entries = (struct.pack("<IBBHQQ", i, info, other, i, 0, 64) for i in range(1, 20_000))
    elf.replace(symbols, b"".join(entries))
    return bytes(elf)


def with_overlapping_section_names(data):
    elf = Elf(data)
    names = elf.sections[struct.unpack_from("<H", data, 0x3E)[0]]
    elf.replace(names, b"a" * 4_000_000 + b"\0")
    elf.sections += [elf.sections[1]] * 60_000
    return bytes(elf)


def overlapping_entries():
    data = code() + bytes(1 << 20)
    entries = ((f"h{i}-amdgcn-amd-amdhsa--gfx942", 1 << 20, len(data)) for i in range(10_000))
    return table_of_entries(*entries).ljust(1 << 20, b"\0") + data


def zeros_after_a_table(size):
    return ccob(table_of_entries() + bytes(size), 3)


def bomb():
    """60 GiB of zeros, in blocks that each repeat one byte."""
    blocks = b"\x02\x00\x10\x00" * (60 << 13)
    frame = b"\x28\xb5\x2f\xfd\x00\x58" + blocks
    return b"CCOB" + struct.pack("<2H3Q", 3, 1, 32 + len(frame), 60 << 30, 0) + frame


BIG_ARRAY = b"\x81\xa1x\xdd" + struct.pack(">I", 400_000) + b"\x90" * 400_000
DAMAGED = "the kernel metadata is damaged"
CASES = {
    "maps as keys": (lambda: with_metadata(code(), bytes.fromhex("8280018002")), DAMAGED),
    "arrays as keys": (lambda: with_metadata(code(), bytes.fromhex("8290019002")), DAMAGED),
    "a false length": (lambda: with_metadata(code(), b"\x81\xa1x\xdd\xff\xff\xff\xff"), DAMAGED),
    "deep nesting": (lambda: with_metadata(code(), b"\x81\xa1x" + b"\x91" * 999_999), DAMAGED),
    "nameless kernels": (
        lambda: with_metadata(code(), b"\x81\xaeamdhsa.kernels\xdd\1\0\0\0" + b"\x80" * (1 << 24)),
        "a kernel has no .symbol",
    ),
    "one note, many headers": (lambda: with_metadata(code(), BIG_ARRAY, 8000), "overlap"),
    "symbol names": (lambda: with_overlapping_names(code(), DYNSYM, 0x11, 0), "overlap"),
    "section names": (lambda: with_overlapping_section_names(code()), "overlap"),
    "entries": (overlapping_entries, "its entries overlap"),
    "compressed entries": (lambda: ccob(overlapping_entries(), 3), "its entries overlap"),
    "a bomb": (bomb, "expands too far"),
}


@pytest.mark.parametrize("case", CASES)
def test_pack_and_build_refuse_it_quickly(aot, case):
    make, cause = CASES[case]
    aot.write("bad.co", make())
    aot.write("aot.toml", 'name = "x"\nobjects = ["bad.co"]\n')
    for command in ["pack", "bad.co"], ["build", "--targets", "gfx942"]:
        message = limited(aot, *command, "-o", "out.kbundle")
        assert "bad.co" in message and cause in message


def test_the_bundles_of_one_file_share_one_allowance(aot):
    one = zeros_after_a_table(100 << 20)
    aot.write("lib.so", host_object({".hip_fatbin": one * 500}))
    assert "expands too far" in limited(aot, "pack", "lib.so", "-o", "out.kbundle")


def test_a_host_files_section_names_may_overlap(aot):
    aot.write("in/lib.so", with_overlapping_section_names(host_object({".rodata": b"x"})))
    aot.write("in/a.co", code())
    assert "1 other file" in limited(aot, "pack", "in", "-o", "out.kbundle", status=0)


@needs_cuda
def test_a_cubins_names_and_sections_are_bounded_too(aot):
    notes = Elf(cubin("sm_100", "k"))
    notes.replace(notes.find(NOTE), bytes(400_000))
    notes.sections += [notes.find(NOTE)] * 8000
    for data in bytes(notes), with_overlapping_names(cubin("sm_90", "k"), SYMTAB, 0x12, 0x10):
        aot.write("k.cubin", data)
        assert "overlap" in limited(aot, "pack", "k.cubin", "-o", "out.kbundle")


def test_sound_files_near_the_limits_are_packed(aot):
    sparse = code() + bytes(20 << 20)
    aot.write("in/sparse", ccob(offload_bundle({"gfx942": sparse}), 3))
    ids = entry_id("gfx942:xnack+"), entry_id("gfx942:xnack-")
    table = table_of_entries(*((name, 256, len(code())) for name in ids))
    aot.write("in/shared", table.ljust(256, b"\0") + code())
    aot("pack", "in", "--compression", "fast", "-o", "out.kbundle")
    assert extracted(aot, "out.kbundle") == {"gfx942/sparse": sparse, "gfx942/shared": code()}


def test_every_note_of_an_object_is_read(aot):
    """Linking two assembled files puts two notes in one section."""
    elf = Elf(code_object("gfx942", "a", "b"))
    notes = []
    for name, count in ("a", 11), ("b", 22):
        one = Elf(with_metadata(code(), metadata_of(code_object("gfx942", name, vgpr_count=count))))
        notes.append(one.read(one.find(NOTE)))
    elf.replace(elf.find(NOTE), b"".join(notes))
    aot("pack", aot.write("k.co", bytes(elf)), "-o", "out.kbundle")
    [listed] = aot.json("list", "out.kbundle")["objects"]
    assert [kernel["vgprs"] for kernel in listed["kernels"]] == [11, 22]
