"""pack takes an archive's members, and names all the GPU code that it leaves out."""

import gzip
import io
import subprocess
import tarfile
import zipfile

import pytest
from support.cuda import cubin, needs_cuda
from support.elf import archive, host_object
from support.objects import code_object
from support.offload import ccob, offload_bundle
from support.packed import extracted
from support.paths import CLI, GOLDEN

SOURCE = """
    struct dim3 { unsigned x, y, z; };
    extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
    extern "C" __attribute__((global)) void fill(int* out) { *out = 1; }"""


def code(mark=0):
    return code_object("gfx942", "a", mark=mark)


def bundle(mark=0):
    return offload_bundle({"gfx942": code(mark)})


def bitcode():
    command = ["clang-22", "-x", "hip", "-nogpuinc", "-nogpulib", "--offload-arch=gfx942", "-c"]
    command += ["--offload-device-only", "--no-gpu-bundle-output", "-emit-llvm", "-", "-o", "-"]
    return subprocess.check_output(command, input=SOURCE.encode())


def hip_object(aot, *flags):
    command = ["clang-22", "-nogpuinc", "-nogpulib", "--offload-arch=gfx942", "-c", *flags]
    subprocess.run([*command, aot.write("k.hip", SOURCE)], cwd=aot.folder, check=True)
    return aot.read("k.o")


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("README", "text")
        file.writestr(name, code())
    return data.getvalue()


def tarred(contents):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as file:
        member = tarfile.TarInfo("member")
        member.size = len(contents)
        file.addfile(member, io.BytesIO(contents))
    return data.getvalue()


def pack_beside_an_object(aot, files):
    for name, contents in (files | {"a.co": code()}).items():
        aot.write(f"in/{name}", contents)
    return aot("pack", "in", "-o", "out.kbundle").stderr


@pytest.mark.parametrize("kind", ["gnu", "bsd"])
@pytest.mark.parametrize("given", ["in", "in/libk.a"])
def test_each_member_of_an_archive_is_packed(aot, kind, given):
    members = {
        "one/k.o": host_object({".hip_fatbin": bundle(1)}),
        "odd.txt": b"odd",
        "two/k.o": host_object({".hip_fatbin": ccob(bundle(2), 3)}),
        "a name that is too long for its header.o": host_object({".hip_fatbin": bundle(3) * 2}),
        "host.o": host_object({".rodata": b"no kernel"}),
        "loose.co": code(4),
    }
    aot.write("in/libk.a", archive(*members.items(), flags=[f"--format={kind}"]))
    assert "warning" not in aot("pack", given, "-o", "out.kbundle").stderr
    assert extracted(aot, "out.kbundle") == {
        "gfx942/libk.a/k.o": code(1),
        "gfx942/libk.a/k.o@2": code(2),
        "gfx942/libk.a/a name that is too long for its header.o#0": code(3),
        "gfx942/libk.a/a name that is too long for its header.o#1": code(3),
        "gfx942/libk.a/loose.co": code(4),
    }


def test_an_archive_of_what_clang_compiles(aot):
    members = {
        "whole.o": hip_object(aot),
        "rdc.o": hip_object(aot, "-fgpu-rdc", "--no-offload-new-driver"),
        "new.o": hip_object(aot, "-fgpu-rdc", "--offload-new-driver"),
        "unlinked.o": code()[:16] + b"\1" + code()[17:],
    }
    aot.write("libk.a", archive(*members.items()))
    rdc, new, unlinked = aot("pack", "libk.a", "-o", "out.kbundle").stderr.splitlines()
    assert rdc.startswith("libk.a: warning: in 'rdc.o': leaving out relocatable device code")
    assert "'new.o'" in new and ".llvm.offloading" in new
    assert "'unlinked.o'" in unlinked and "not linked" in unlinked
    [packed] = aot.json("list", "out.kbundle")["objects"]
    assert (packed["name"], packed["kernels"][0]["symbol"]) == ("libk.a/whole.o", "fill")


def test_a_bad_archive_is_an_error_that_names_the_member(aot):
    for contents, cause in (
        (archive(("k.co", code()))[:-100], "the member 'k.co' runs past its end"),
        (archive(("k.co", code()[:-40]), mode="qcS"), "in 'k.co': truncated or damaged ELF"),
        (archive(("k.txt", b"text")), "no member of the archive holds GPU code"),
        (archive(("k.co", code()), flags=["--format=bsd"])[:69], "runs past its end"),
        (b"!<arch>\nshort", "truncated or damaged archive"),
    ):
        aot.write("libk.a", contents)
        message = aot("pack", "libk.a", "-o", "out.kbundle", status=1).stderr
        assert message.startswith("libk.a: error: ") and cause in message


OTHER_CODE = {
    "k.bc": (bitcode, "LLVM bitcode"),
    "k.spv": (lambda: b"\3\2\x23\7" + bytes(16), "SPIR-V"),
    "k.img": (lambda: b"\x10\xff\x10\xad" + bytes(28), "LLVM offload binary"),
    "k.kpack": (lambda: b"KPAK\1" + bytes(11), "kpack archive"),
    "k.ptx": (lambda: b"// a comment\n.version 8.8\n.target sm_90\n", "PTX"),
    "k.kbundle": (lambda: (GOLDEN / "v1.kbundle").read_bytes(), "a finished bundle"),
    "k.whl": (lambda: zipped("k/libk.so.1"), "a wheel"),
    "k.tar": (lambda: tarred(code()), "a tar file with GPU code"),
    "k.hsaco.gz": (lambda: gzip.compress(code()), "a compressed file"),
    "k.deb": (lambda: archive(("data.tar.xz", b"x")), "a package"),
    "k.dll": (lambda: b"MZ" + bytes(99) + bundle(), "a Windows binary"),
    "thin.a": (lambda: archive(("k.co", code()), flags=["--thin"]), "a thin archive"),
    "nested.a": (lambda: archive(("in.a", archive(("k.co", code())))), "inside an archive"),
    "bitcode.hipfb": (lambda: offload_bundle({"gfx942": bitcode()}), "which is LLVM bitcode"),
    "kpack.so": (lambda: host_object({".hip_fatbin": 99, ".rocm_kpack_ref": b"x"}), "HIPK"),
    "zeroed.so": (
        lambda: host_object({".hip_fatbin": bytes(99), ".hipFatBinSegment": b"HIPK"}),
        "HIPK",
    ),
    "emptied.so": (lambda: host_object({".hip_fatbin": 99}), "HIP code that it points to"),
    "object.so": (lambda: host_object({".rodata": code()}), "embedded as data"),
    "bundle.so": (lambda: host_object({".rodata": bundle()}), "embedded as data"),
    "ccob.so": (lambda: host_object({".rodata": ccob(bundle(), 3)}), "embedded as data"),
}


@pytest.mark.parametrize("name", OTHER_CODE)
def test_gpu_code_that_cannot_be_packed_is_named(aot, name):
    make, description = OTHER_CODE[name]
    [warning] = pack_beside_an_object(aot, {name: make()}).splitlines()
    assert warning.startswith(f"in/{name}: warning: ") and description in warning
    assert list(extracted(aot, "out.kbundle")) == ["gfx942/a.co"]
    assert description in aot("pack", f"in/{name}", "-o", "alone.kbundle", status=1).stderr


@needs_cuda
def test_a_cuda_fatbin_is_named_alone_and_beside_hip_code(aot):
    aot.write("k.cubin", cubin("sm_90", "k"))
    command = ["fatbinary", "--create=k.fatbin", "--image3=kind=elf,sm=90,file=k.cubin"]
    subprocess.run(command, cwd=aot.folder, check=True)
    fatbin = aot.read("k.fatbin")
    both = host_object({".nv_fatbin": fatbin, ".hip_fatbin": bundle()})
    assert pack_beside_an_object(aot, {"both.so": both, "k.fatbin": fatbin}).splitlines() == [
        f"in/{name}: warning: leaving out a CUDA fatbin" for name in ("both.so", "k.fatbin")
    ]
    assert set(extracted(aot, "out.kbundle")) == {"gfx942/a.co", "gfx942/both.so"}


def test_files_with_no_gpu_code_are_only_counted(aot):
    reader = host_object({".rodata": b"__CLANG_OFFLOAD_BUNDLE__\0hip-amdgcn-amd-amdhsa-\0CCOB\0"})
    files = {
        "reader.so": reader,
        "libhost.a": archive(("reader.o", reader)),
        "pure.whl": zipped("k/__init__.py"),
        "docs.tar": tarred(b"text"),
        "table.csv.gz": gzip.compress(b"M,N\n"),
        "empty": b"",
        "aiter-aot": CLI.read_bytes(),
    }
    assert pack_beside_an_object(aot, files) == "aiter-aot: note: passed over 7 other files\n"


def test_a_link_that_is_not_followed_is_named(aot):
    aot.write("elsewhere/b.co", code(1))
    aot.write("in/a.co", code())
    (aot.folder / "in/more").symlink_to("../elsewhere")
    (aot.folder / "in/libgone.so").symlink_to("nowhere")
    messages = aot("pack", "in", "-o", "out.kbundle").stderr
    assert "in/more: warning: a link to a folder is not followed" in messages
    assert "in/libgone.so: warning: cannot follow this link" in messages
    aot("pack", "in/more", "-o", "more.kbundle")
    assert extracted(aot, "more.kbundle") == {"gfx942/b.co": code(1)}


def test_every_file_is_named_and_in_order(aot):
    names = [f"in/{number:02}.spv" for number in range(70)]
    for name in names:
        aot.write(name, b"\3\2\x23\7")
    aot.write("in/a.co", code())
    *warnings, last = aot("pack", "in", "-j", 8, "-o", "out.kbundle").stderr.splitlines()
    assert [warning.partition(":")[0] for warning in warnings] == names[:40]
    assert last == f"aiter-aot: warning: more is left out of {', '.join(names[40:])}"
