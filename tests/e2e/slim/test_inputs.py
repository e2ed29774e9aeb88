"""Files and folders: what is kept of each target, what is written where, and what is reported."""

import os
import stat

import pytest
from support import fat
from support.fat import drive, files_below, hip_object, link, slim
from support.objects import code_object
from support.offload import entry_id, table_of_entries
from support.programs import run
from support.real_hip import RealHip, require_hip

SPIRV = "hip-spirv64-amd-amdhsa--amdgcnspirv"
WRAPPED = """
.section .hip_fatbin,"a"
.balign 4096
bundle: .incbin "bundle"
.section .hipFatBinSegment,"aw"
.long 0x48495046, 1
.quad bundle, 0
.section .note.GNU-stack,"",@progbits
"""


def plain(name="libplain.so", *flags):
    return link(name, [hip_object(fat.PLAIN)], require_hip("5"), *flags)


def launches(aot, library):
    hip = RealHip(aot.folder, "5", "gfx90a")
    return drive(library, "launch", env=hip.env).results == [0] and len(hip.calls("dispatch")) == 1


@pytest.mark.parametrize(
    ("targets", "kept"),
    [
        ("gfx90a", ["gfx90a:xnack-", "gfx90a:xnack+"]),
        ("gfx90a:xnack+", ["gfx90a:xnack+"]),
        ("gfx942:304", ["gfx9-4-generic", "gfx942"]),
        ("gfx950", ["gfx9-4-generic"]),
        ("gfx908:xnack-", ["gfx908:xnack-"]),
        ("gfx908", ["amdgcnspirv", "gfx908:xnack-"]),  # with xnack on, there is nothing else
        ("gfx1100", ["amdgcnspirv"]),
    ],
)
def test_targets_keep_all_that_can_run_on_them(aot, targets, kept):
    arches = ("gfx908:xnack-", "gfx90a:xnack-", "gfx90a:xnack+", "gfx942", "gfx9-4-generic")
    entries = {entry_id(arch): code_object(arch, "kernel", version=6) for arch in arches}
    entries[SPIRV] = b"\x03\x02\x23\x07" + bytes(100)
    places = [
        (name, 8192 * number, len(data)) for number, (name, data) in enumerate(entries.items(), 1)
    ]
    parts = [table_of_entries(*places), *entries.values()]
    aot.write("bundle", b"".join(part.ljust(8192, b"\0") for part in parts))
    run("gcc", "-shared", aot.write("unit.s", WRAPPED), "-o", "libunit.so", cwd=aot.folder)

    (file,) = slim(aot, "libunit.so", targets=targets, mode="prune")["files"]
    assert [arch["arch"] for arch in file["arches"] if arch["bytes_in_file"]] == kept
    slimmed = aot.read("slim/libunit.so")
    assert [name.partition("--")[2] for name, data in entries.items() if data in slimmed] == [
        arch for arch in (*arches, "amdgcnspirv") if arch in kept
    ]


def test_libraries_share_a_bundle_and_what_is_equal_is_stored_once(aot):
    alone = slim(aot, plain(), targets="gfx90a", output="alone")
    both = slim(aot, plain(), plain("libtwin.so"), targets="gfx90a")
    (bundle,) = aot.folder.glob("slim/kbslim/*.kbundle")
    assert bundle.stat().st_size < alone["added"][0]["bytes"] + 100
    assert len(both["files"]) == 2
    assert all(launches(aot, aot.folder / "slim" / name) for name in ("libplain.so", "libtwin.so"))
    aot("verify", bundle)


def test_a_second_run_into_a_folder_leaves_the_first_working(aot):
    slim(aot, plain(), plain("libtwin.so"), targets="gfx90a")
    slim(aot, plain(), targets="gfx1030")
    assert launches(aot, aot.folder / "slim/libtwin.so")


def test_a_folder_keeps_all_that_it_has(aot):
    aot.write("tree/lib/deep/libplain.so.1", plain().read_bytes()).chmod(0o750)
    aot.write("tree/bin/script", "#!/bin/sh\n").chmod(0o755)
    aot.write("tree/share/kernel.co", code_object("gfx942", "kernel"))
    aot.write("tree/share/empty", "")
    (aot.folder / "tree/nothing").mkdir()
    (aot.folder / "tree/libplain.so").symlink_to("lib/deep/libplain.so.1")
    (aot.folder / "tree/lib64").symlink_to("lib")
    (aot.folder / "tree/dangling").symlink_to("nowhere")
    os.mkfifo(aot.folder / "tree/pipe")
    before = files_below(aot.folder / "tree")

    result = aot("slim", "tree/", "--targets", "gfx90a", "-o", "out")
    assert "tree/pipe: warning: left out" in result.stderr
    assert "tree/share/kernel.co: " in result.stdout and "opens by name" in result.stdout
    assert files_below(aot.folder / "tree") == before

    moved = (aot.folder / "out/tree").rename(aot.folder / "moved")
    for path in ("lib/deep/libplain.so.1", "libplain.so", "lib64/deep/libplain.so.1"):
        assert launches(aot, moved / path)
    for path in ("bin/script", "share/kernel.co", "share/empty"):
        assert (moved / path).read_bytes() == before[path]
    assert (moved / "nothing").is_dir() and os.readlink(moved / "dangling") == "nowhere"
    modes = [stat.S_IMODE((moved / path).stat().st_mode) for path in ("libplain.so", "bin/script")]
    assert modes == [0o750, 0o755]

    aot("slim", ".", "--targets", "gfx90a", "-o", "../twice", cwd=moved)
    assert files_below(aot.folder / "twice/moved") == files_below(moved)


def test_a_library_with_several_names_stays_one(aot):
    real = aot.write("tree/lib/libplain.so.1.0", plain().read_bytes())
    real.with_name("libplain.so").symlink_to(real.name)
    (aot.folder / "tree/private").mkdir(0o700)
    (aot.folder / "tree/private/hard.so").hardlink_to(real)
    (aot.folder / "tree/absolute.so").symlink_to(real)
    (aot.folder / "tree/round.so").symlink_to("../tree/lib/libplain.so")
    (aot.folder / "tree/outward").symlink_to("../elsewhere")
    warnings = aot("slim", "tree", "--targets", "gfx90a", "-o", "out").stderr
    assert (
        warnings.count("warning") == 1 and "tree/outward: warning: the link leads out" in warnings
    )
    out = aot.folder / "out/tree"
    for name in ("lib/libplain.so", "private/hard.so", "absolute.so", "round.so"):
        assert (out / name).samefile(out / "lib/libplain.so.1.0") and launches(aot, out / name)
    assert stat.S_IMODE((out / "private").stat().st_mode) == 0o700

    assert len(slim(aot, *real.parent.iterdir(), targets="gfx90a")["files"]) == 1
    assert os.readlink(aot.folder / "slim/libplain.so") == real.name


def test_a_file_that_an_input_links_to_is_not_replaced(aot):
    real = aot.write("out/tree/libplain.so", plain().read_bytes())
    (aot.folder / "tree").mkdir()
    (aot.folder / "tree/libplain.so").symlink_to(real)
    assert "would replace or change the input" in aot("slim", "tree", "-o", "out", status=2).stderr
    assert real.read_bytes() == plain().read_bytes()


def test_the_file_itself_may_be_in_a_store_of_blobs(aot):
    slim(aot, plain(), targets="gfx90a")
    library = aot.folder / "slim/libplain.so"
    library.symlink_to(library.rename(aot.folder / "blob"))
    assert launches(aot, library)


def test_the_report(aot):
    library = plain()
    report = aot.json("slim", library, "--targets", "gfx90a;gfx942", "-o", "slim")
    (file,) = report["inputs"][0]["files"]
    sizes = {name: len(data) for name, data in files_below(aot.folder / "slim").items()}
    assert report["targets"] == ["gfx90a", "gfx942"]
    assert (report["bytes_before"], report["bytes_after"]) == (
        library.stat().st_size,
        sum(sizes.values()),
    )
    added = {each["path"]: each["bytes"] for each in report["inputs"][0]["added"]}
    assert added | {file["path"]: file["bytes_after"]} == sizes

    aot("pack", library, "-o", "all.kbundle")
    aot("extract", "all.kbundle", "-o", "objects")
    objects = {path.parent.name: path.stat().st_size for path in aot.folder.glob("objects/*/*")}
    assert {arch["arch"]: arch["bytes_before"] for arch in file["arches"]} == objects
    assert [arch["arch"] for arch in file["arches"] if arch["bytes_in_bundle"]] == ["gfx90a"]

    text = aot("slim", library, "--targets", "gfx90a;gfx942", "-o", "slim")
    assert text.stderr == f"{library}: warning: it has no code for gfx942\n"
    assert (
        "  lazy: 1 unit: no address of its kernels and variables leaves the file\n" in text.stdout
    )
    assert all(arch in text.stdout for arch in fat.HIP_ARCHES)


def test_pack_says_where_a_slim_librarys_code_went(aot):
    slim(aot, plain(), targets="gfx90a")
    errors = aot("pack", "slim/libplain.so", "-o", "x.kbundle", status=1).stderr
    assert "leaving out the code that slim has moved to a bundle" in errors


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("tree/libplain.so -o tree", 2, "would replace or change the input"),
        ("tree -o .", 2, "would replace or change the input"),
        ("tree -o tree/out", 2, "would replace or change the input"),
        ("tree -o link", 2, "would replace or change the input"),
        ("tree/libplain.so other/libplain.so -o out", 2, "its name is taken"),
        ("tree -o other/libplain.so", 2, "the output is a file"),
        ("absent.so -o out", 1, "absent.so: error: cannot open"),
        ("tree -o out --targets gfx9999", 2, "unknown arch"),
        ("tree -o out --mode quick", 2, "--mode"),
        ("tree -o out --mode prune --split", 2, "--split moves code"),
    ],
)
def test_wrong_use_writes_nothing(aot, arguments, status, message):
    for folder in ("tree", "other"):
        aot.write(f"{folder}/libplain.so", plain().read_bytes())
    (aot.folder / "link").symlink_to(".")
    before = [files_below(aot.folder / folder) for folder in ("tree", "other")]
    assert message in aot("slim", *arguments.split(), status=status).stderr
    assert aot.json("slim", *arguments.split(), status=status)
    assert [files_below(aot.folder / folder) for folder in ("tree", "other")] == before
    assert not (aot.folder / "out").exists()


def test_odd_names_stay_text(aot):
    name = "lib $ORIGIN:\x1b[2J é.so"
    aot.write(f"a:b/{name}", plain().read_bytes())
    result = aot("slim", "a:b", "--targets", "gfx90a", "-o", "out")
    assert "\x1b" not in result.stdout + result.stderr
    moved = (aot.folder / "out/a:b").rename(aot.folder / "moved")
    assert launches(aot, (moved / name).rename(moved / "libplain.so"))
