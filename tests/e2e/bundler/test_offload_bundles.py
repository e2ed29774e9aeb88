"""Offload bundles and fat libraries in and out, checked against clang's own tools."""

import subprocess

import pytest
from support.cuda import cubin, needs_cuda
from support.objects import code_object
from support.offload import (
    HOST,
    MAGIC,
    ZLIB,
    ZSTD,
    bundler,
    ccob,
    entry_id,
    offload_bundle,
    table_of_entries,
    unbundle,
)
from support.packed import extracted, noise, object_with

TARGET_IDS = ("gfx90a:xnack+", "gfx90a:xnack-", "gfx942", "gfx9-4-generic")

FORMS = {
    "plain": offload_bundle,
    "v1": lambda objects: ccob(offload_bundle(objects), 1),
    "v1 zlib": lambda objects: ccob(offload_bundle(objects), 1, ZLIB),
    "v2": lambda objects: offload_bundle(objects, ccob_version=2),
    "v2 zlib": lambda objects: ccob(offload_bundle(objects), 2, ZLIB),
    "v3": lambda objects: offload_bundle(objects, ccob_version=3),
}


def objects_with(payload=b""):
    return {name: code_object(name, "a", version=6) + payload for name in TARGET_IDS}


def as_files(objects, name):
    return {f"{target.replace(':', '_')}/{name}": data for target, data in objects.items()}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_objects_that_clang_finds_in_it(aot, form):
    path = aot.write("k.hipfb", FORMS[form](objects_with()))
    aot("pack", path, "-o", "out.kbundle")
    by_clang = {target_id: unbundle(path, target_id) for target_id in TARGET_IDS}
    assert by_clang == objects_with()
    assert extracted(aot, "out.kbundle") == as_files(by_clang, "k.hipfb")


@pytest.mark.parametrize("alignment", [1, 4096])
def test_concatenated_bundles_are_walked_by_their_sizes(aot, alignment):
    decoy = offload_bundle({"gfx950": code_object("gfx950", "a")}, ccob_version=3) + MAGIC
    data, expected = b"", {}
    for number, make in enumerate(FORMS.values()):
        objects = {"gfx942": object_with(noise(150_000, number) + decoy + noise(150_000, 99))}
        bundle = make(objects)
        assert decoy in bundle
        data += bundle + bytes(-len(bundle) % alignment)
        expected |= as_files(objects, f"all#{number}")
    aot("pack", aot.write("all", data), "-o", "out.kbundle")
    assert extracted(aot, "out.kbundle") == expected


def test_a_library_of_plain_and_compressed_translation_units(aot):
    hip = ["clang-22", "-x", "hip", "-nogpuinc", "-nogpulib", "-fPIC", "-c", "-O1"]
    hip += ["--offload-arch=gfx942", "--offload-arch=gfx90a:xnack-"]
    for name, flags in ("plain", []), ("compressed", ["--offload-compress"]):
        source = f"""
            struct dim3 {{ unsigned x, y, z; }};
            extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
            extern "C" __attribute__((global)) void {name}(int* out) {{ *out = 1; }}"""
        command = [*hip, *flags, aot.write(f"{name}.hip", source)]
        subprocess.run(command, cwd=aot.folder, check=True)
    aot.write("lib/loose.co", code_object("gfx950", "loose"))
    link = ["ld.lld-22", "-shared", "plain.o", "compressed.o", "-o", "lib/libfat.so"]
    subprocess.run(link, cwd=aot.folder, check=True)
    assert MAGIC in aot.read("lib/libfat.so") and b"CCOB" in aot.read("lib/libfat.so")

    aot("pack", "lib", "-o", "out.kbundle")
    listed = aot.json("list", "out.kbundle")
    assert {(o["name"], o["arch"], o["kernels"][0]["symbol"]) for o in listed["objects"]} == {
        ("libfat.so#0", "gfx90a:xnack-", "plain"),
        ("libfat.so#0", "gfx942", "plain"),
        ("libfat.so#1", "gfx90a:xnack-", "compressed"),
        ("libfat.so#1", "gfx942", "compressed"),
        ("loose.co", "gfx950", "loose"),
    }
    [toolchain] = listed["toolchains"]
    assert "clang version 22" in toolchain["name"] and toolchain["objects"] == 4


def test_a_host_program_with_no_kernels_is_refused(aot):
    assert "not an AMDGPU code object" in aot("pack", "/bin/sh", "-o", "out", status=1).stderr


def test_clang_reads_what_extract_writes_and_so_does_pack(aot):
    objects = objects_with()
    aot.write("in/sub/k.hipfb", offload_bundle(objects, ccob_version=3))
    aot("pack", "in", "-o", "first.kbundle")
    aot("extract", "first.kbundle", "--format", "offload-bundle", "-o", "out")
    path = aot.folder / "out/sub/k.hipfb"
    assert set(bundler("--list", f"--input={path}").split()) == {HOST, *map(entry_id, objects)}
    assert {target_id: unbundle(path, target_id) for target_id in objects} == objects
    assert all(path.read_bytes().index(data) % 4096 == 0 for data in objects.values())
    aot("pack", "out", "-o", "second.kbundle")
    assert aot.read("first.kbundle") == aot.read("second.kbundle")


def test_extract_writes_no_bundle_that_clang_forbids(aot):
    for target_id in "gfx942", "gfx942:xnack-":
        aot.write(f"{target_id}/k.co", code_object(target_id, "a"))
    aot("pack", "gfx942", "gfx942:xnack-", "-o", "out.kbundle")
    message = aot("extract", "out.kbundle", "--format", "offload-bundle", "-o", "out", status=1)
    assert "for both gfx942 and gfx942:xnack-" in message.stderr
    assert not (aot.folder / "out").exists()


def test_an_entry_may_lie_past_four_gibibytes(aot):
    data, offset = code_object("gfx942", "a"), (5 << 30) + 3
    with (aot.folder / "sparse").open("wb") as file:
        file.write(table_of_entries((entry_id("gfx942"), offset, len(data))))
        file.seek(offset)
        file.write(data)
    aot("pack", "sparse", "-o", "out.kbundle")
    assert extracted(aot, "out.kbundle") == {"gfx942/sparse": data}


def refusal(aot, data):
    message = aot("pack", aot.write("bad", data).name, "-o", "out.kbundle", status=1).stderr
    assert message.startswith("bad: error: ") and not (aot.folder / "out.kbundle").exists()
    return message


@pytest.mark.parametrize("form", FORMS)
def test_a_cut_bundle_is_an_error(aot, form):
    data = FORMS[form](objects_with())
    for size in 4, 7, 19, 31, 50, len(data) // 2, len(data) - 1:
        refusal(aot, data[:size])
    assert f"at byte {len(data)}: " in refusal(aot, data + data[:-1])
    assert f"at byte {len(data)}: " in refusal(aot, data + b"something that is not a bundle")


def test_a_flipped_bit_in_stored_data_is_caught_by_the_hash(aot):
    payload = noise(300_000)
    data = bytearray(offload_bundle({"gfx942": object_with(payload)}, ccob_version=3))
    data[data.index(payload[200_000:200_016])] ^= 1
    assert "fails its checksum" in refusal(aot, bytes(data))


def test_sizes_and_versions_that_cannot_be_right_are_refused(aot):
    plain = offload_bundle(objects_with())
    for method in ZSTD, ZLIB:
        assert "more than it claims" in refusal(aot, ccob(plain, 3, method, claimed_size=100))
        assert "checksum" in refusal(aot, ccob(plain, 3, method, claimed_size=1 << 35))
    assert "the limit is" in refusal(aot, ccob(plain, 3, claimed_size=1 << 62))
    assert "CCOB v4" in refusal(aot, b"CCOB\4" + ccob(plain, 3)[5:])
    header = ccob(plain, 1)[:20]
    assert "too much memory" in refusal(aot, header + b"\x28\xb5\x2f\xfd\0\xa1" + bytes(9))
    assert "no zstd frame" in refusal(aot, header + b"\x27\xb5\x2f\xfd" + bytes(9))  # zstd 0.7
    assert "cut short" in refusal(aot, MAGIC + b"\xff" * 8)
    assert "runs past" in refusal(aot, table_of_entries((entry_id("gfx942"), 8, 2**64 - 4)))


def test_entries_that_are_not_for_a_known_arch(aot):
    data = code_object("gfx942", "a")
    table = table_of_entries(
        (entry_id("gfx942"), 4096, len(data)),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", 4000, 10),
        (entry_id("gfx9999"), 4010, 10),
    )
    bundle = table.ljust(4096, b"\1") + data
    assert "gfx9999': not an ELF file" in refusal(aot, bundle)
    assert "amdgcnspirv" in aot("pack", "bad", "--targets", "gfx942", "-o", "out.kbundle").stderr
    assert extracted(aot, "out.kbundle") == {"gfx942/bad": data}


@needs_cuda
def test_a_cubin_is_not_passed_off_as_hip_code(aot):
    aot("pack", aot.write("k.cubin", cubin("sm_90", "k")), "-o", "out.kbundle")
    result = aot("extract", "out.kbundle", "--format", "offload-bundle", "-o", "out", status=1)
    assert "'k.cubin' is a cubin" in result.stderr
