"""What linkers make and what tools do afterwards. Each result must still dispatch its kernel."""

import shutil
import struct

import pytest
from support import fat
from support.elf import Elf
from support.fat import MODES, drive, files_below, hip_object, link, modes_of, slim
from support.programs import run
from support.real_hip import RealHip, require_hip

NAME = "libunits.so"
LINKERS = {
    "ld": (),
    "ld now": ("-Wl,-z,now,-z,pack-relative-relocs,--hash-style=both", "-fcf-protection"),
    "ld 2 MB pages": ("-Wl,-z,noseparate-code,-z,max-page-size=0x200000",),
    "gold": ("-fuse-ld=gold",),
    "lld": ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld", "-Wl,--build-id"),
    "lld runpath": ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld", "-Wl,--enable-new-dtags,-z,now"),
}
MAIN = 'extern "C" int launch(); int main() { return launch(); }'


def library_of(*flags, units=(fat.PLAIN, fat.NODE)):
    return link(NAME, [hip_object(unit) for unit in units], require_hip("5"), *flags)


def dispatches(aot, library):
    hip = RealHip(aot.folder, "5", "gfx90a")
    outcome = drive(library, "launch", "kernel_node", env=hip.env)
    assert (outcome.results, outcome.errors) == ([0, 0], "")
    return [(call["symbol"], call["crc"]) for call in hip.calls("dispatch")]


def warnings_of(path):
    tools = ("readelf", "llvm-readelf-22")
    lines = "".join(run(tool, "--all", "--wide", path) for tool in tools).splitlines()
    return [line for line in lines if "warning" in line.lower() or "error:" in line.lower()]


@pytest.mark.parametrize("mode", ["auto", "prune"])
@pytest.mark.parametrize("linker", LINKERS)
def test_each_linkers_output_survives_the_tools(aot, linker, mode):
    if linker == "gold" and not shutil.which("ld.gold"):
        pytest.skip("needs gold, which later releases of binutils leave out")
    library = library_of(*LINKERS[linker])
    report = slim(aot, library, targets="gfx90a", mode=mode)
    assert modes_of(report) == (["lazy", "eager"] if mode == "auto" else ["prune"] * 2)
    if "2 MB" not in linker:
        assert report["files"][0]["bytes_after"] < report["files"][0]["bytes_before"]
    assert warnings_of(aot.folder / "slim" / NAME) == []

    expected = dispatches(aot, library)
    assert len(expected) == 2
    tools = [
        [],
        [("strip",)],
        [("llvm-strip-22",)],
        [("objcopy", "--strip-debug")],
    ]
    for patchelf in fat.patchelfs():
        tools += [
            [(patchelf, "--add-rpath", "/" + "long" * 100), (patchelf, "--set-soname", "libx.so")],
            [("strip",), (patchelf, "--add-needed", "libm.so.6")],
        ]
    for number, commands in enumerate(tools):
        moved = shutil.copytree(aot.folder / "slim", aot.folder / f"moved {number}")
        for command in commands:
            assert run(*command, moved / NAME) == ""
        assert dispatches(aot, moved / NAME) == expected, commands


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("linker", ["ld", "lld"])
def test_patchelf_may_have_come_first(aot, linker, version):
    patchelf = fat.patchelfs()[version]
    library = aot.write(NAME, library_of(*LINKERS[linker]).read_bytes())
    run(patchelf, "--set-rpath", "$ORIGIN/" + "x" * 200, library)
    assert modes_of(slim(aot, library, targets="gfx90a")) == ["lazy", "eager"]
    assert dispatches(aot, aot.folder / "slim" / NAME) == dispatches(aot, library)
    assert warnings_of(aot.folder / "slim" / NAME) == []
    assert run(patchelf, "--print-rpath", aot.folder / "slim" / NAME).endswith("x:$ORIGIN/kbslim\n")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flags", [("-pie",), ("-no-pie",), ("-pie", *LINKERS["lld"])])
def test_programs(aot, flags, mode):
    main = fat.made("main.o", "sh", "-c", f"echo '{MAIN}' | g++ -fPIC -xc++ -c - \"$@\"", "sh")
    program = link("program", [main, hip_object(fat.PLAIN)], require_hip("5"), *flags)
    expected = {"auto": "eager" if "-no-pie" in flags else "lazy"}.get(mode, mode)
    assert modes_of(slim(aot, program, targets="gfx90a", mode=mode)) == [expected]
    (aot.folder / "link").symlink_to("slim/program")
    for strips in (False, True):
        if strips:
            run("strip", aot.folder / "slim/program")
        hip = RealHip(aot.folder, "5", "gfx90a")
        assert run(aot.folder / "link", env=hip.env) == ""
        assert run("/lib64/ld-linux-x86-64.so.2", aot.folder / "slim/program", env=hip.env) == ""
        assert len(hip.calls("dispatch")) == 2


@pytest.mark.parametrize("linker", ["ld", "lld"])
def test_the_build_id_stays_in_the_first_page(aot, linker):
    library = library_of(*LINKERS[linker])
    slim(aot, library, targets="gfx90a")
    build_id = run("readelf", "--notes", library).partition("Build ID: ")[2].split()[0]
    assert bytes.fromhex(build_id) in aot.read(f"slim/{NAME}")[:4096]
    assert build_id in run("readelf", "--notes", aot.folder / "slim" / NAME)


def test_prune_needs_nothing_new(aot):
    library = library_of()
    report = slim(aot, library, targets="gfx90a", mode="prune")
    assert report["added"] == [] and list(files_below(aot.folder / "slim")) == [NAME]
    assert run("readelf", "-d", aot.folder / "slim" / NAME).count("(") == run(
        "readelf", "-d", library
    ).count("(")
    packed = aot.json("pack", f"slim/{NAME}", "-o", "pruned.kbundle")
    assert packed["objects"] == 2


@pytest.mark.parametrize("mode", MODES)
def test_the_same_input_gives_the_same_bytes_and_twice_is_harmless(aot, mode):
    copy = aot.write(f"elsewhere/{NAME}", library_of().read_bytes())
    slim(aot, library_of(), targets="gfx90a;gfx1030", mode=mode, flags=["-j1"])
    slim(aot, copy, targets="GFX1030, gfx90a:110", mode=mode, flags=["-j3"], output="again")
    (file,) = slim(aot, f"slim/{NAME}", targets="gfx90a;gfx1030", mode=mode, output="twice")[
        "files"
    ]
    assert not file["slimmed"]
    first = files_below(aot.folder / "slim")
    assert first == files_below(aot.folder / "again") == files_below(aot.folder / "twice")


def test_a_pruned_library_can_be_slimmed_further(aot):
    slim(aot, library_of(), targets="gfx90a;gfx1030", mode="prune", output="pruned")
    assert modes_of(slim(aot, f"pruned/{NAME}", targets="gfx90a")) == ["lazy", "eager"]
    assert dispatches(aot, aot.folder / "slim" / NAME) == dispatches(aot, library_of())


def test_a_bundle_that_the_host_code_reads_keeps_its_bytes_and_address(aot):
    source = aot.write(
        "own.s",
        '.section .hip_fatbin,"a"\n.balign 4096\nown: .ascii "__CLANG_OFFLOAD_BUNDLE__"\n.quad 0\n'
        ".text\n.globl first_byte\nfirst_byte: lea own(%rip), %rax\nmovzbl (%rax), %eax\nret\n"
        '.section .note.GNU-stack,"",@progbits\n',
    )
    run("gcc", "-c", source, "-o", aot.folder / "own.o")
    objects = [
        hip_object(fat.PLAIN),
        hip_object(fat.NODE),
        aot.folder / "own.o",
        hip_object(fat.RETURNED),
    ]
    library = link(NAME, objects, require_hip("5"))
    units = slim(aot, library, targets="gfx90a")["files"][0]["units"]
    assert [unit["mode"] for unit in units] == ["lazy", "eager", "unchanged", "unchanged"]
    assert units[2]["reason"] == "no wrapper points to it"
    run("strip", aot.folder / "slim" / NAME)
    assert dispatches(aot, aot.folder / "slim" / NAME) == dispatches(aot, library)
    assert drive(aot.folder / "slim" / NAME, "first_byte").results == [ord("_")]


def test_a_file_that_does_not_start_as_glibcs_do_is_pruned(aot):
    handle = aot.write("handle.c", "void* __dso_handle;")
    run("gcc", "-c", "-fPIC", "-fvisibility=hidden", handle, "-o", aot.folder / "handle.o")
    library = library_of(aot.folder / "handle.o", "-nostartfiles")
    (unit, _) = slim(aot, library, targets="gfx90a", mode="lazy")["files"][0]["units"]
    assert unit == {"mode": "prune", "reason": "it does not start as glibc's files do"}
    assert dispatches(aot, aot.folder / "slim" / NAME) == dispatches(aot, library)


def for_another_machine(data):
    return data[:18] + struct.pack("<H", 183) + data[20:]


def with_a_damaged_bundle(data):
    start = data.index(b"__CLANG_OFFLOAD_BUNDLE__") + 24
    return data[:start] + struct.pack("<Q", 1 << 40) + data[start + 8 :]


@pytest.mark.parametrize(
    ("change", "targets", "reason"),
    [
        (for_another_machine, "gfx90a", "it is not for x86-64"),
        (bytes, "sm_90", "no target is AMD's"),
        (with_a_damaged_bundle, "gfx90a", "at byte 0 of its GPU code: the offload bundle is trunc"),
        (lambda data: data[: len(data) // 2], "gfx90a", "truncated or damaged ELF"),
        (lambda _: hip_object(fat.PLAIN).read_bytes(), "gfx90a", "it is not linked"),
    ],
)
def test_what_cannot_be_slimmed_is_copied_and_named(aot, change, targets, reason):
    data = change(library_of().read_bytes())
    aot.write(NAME, data)
    assert f", unchanged: {reason}" in aot("slim", NAME, "--targets", targets, "-o", "slim").stdout
    assert files_below(aot.folder / "slim") == {NAME: data}


def test_no_damage_to_a_header_crashes_it(aot):
    whole = library_of().read_bytes()
    elf = Elf(whole)
    table = struct.unpack_from("<Q", whole, 0x28)[0]
    places = [*range(16, 64 + 56 * 4, 4), *range(table, table + 64 * len(elf.sections), 8)]
    for place in places:
        for number, value in enumerate((b"\xff\xff\xff\x7f", bytes(4))):
            aot.write(f"in/{place}-{number}", whole[:place] + value + whole[place + 4 :])
    report = slim(aot, "in", targets="gfx90a", flags=["--compression=fast"])
    assert len(files_below(aot.folder / "slim/in")) == 2 * len(places) + 2
    assert {file["slimmed"] for file in report["files"]} == {False, True}
