"""libkbundle as a C library: its symbols, its contract with C callers, and its threads."""

import collections
import ctypes
import os
import re
import struct

import pytest
from support.cuda import H100_SXM, FakeCuda, cubin, needs_cuda
from support.fake_hip import MI300X, MI308X, MI355X, FakeHip
from support.needs import ZSTD, needs_static_zstd
from support.objects import code_object
from support.paths import GOLDEN, LOADER, ROOT
from support.programs import run
from support.serving import forked, pack, use_hip

pytestmark = pytest.mark.unsanitized

INCLUDE = ROOT / "loader/include"
# conda-forge's linker looks for what the fake HIP needs only in its own sysroot.
TRUST_LIBRARIES = "-Wl,--allow-shlib-undefined"
HEADER = (INCLUDE / "kbundle/kbundle.h").read_text()
OK, BUFFER_TOO_SMALL, INVALID_ARGUMENT = 0, 3, 4
UNKNOWN, VALUE, POINTER = 0, 1, 2


def load_library():
    library = ctypes.CDLL(str(LOADER))
    library.kb_last_error.restype = ctypes.c_char_p
    return library


def open_bundle(library, path):
    bundle = ctypes.c_void_p()
    assert library.kb_open(bytes(path), ctypes.byref(bundle)) == OK
    return bundle


def test_it_exports_the_header_and_nothing_else():
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", LOADER).split()
    declared = re.findall(r"^KB_API .*?(kb_\w+)\(", HEADER, re.MULTILINE)
    versions = dict(symbol.split("@@") for symbol in symbols if not symbol.startswith("KBUNDLE_"))
    assert set(versions) == set(declared)
    first = set(re.findall(r"CALL\((kb_\w+)", (GOLDEN / "v1.c").read_text()))
    assert {name for name, node in versions.items() if node == "KBUNDLE_1"} == first


@needs_static_zstd
def test_it_needs_only_libc():
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "--dynamic", LOADER))
    assert "libc" in needed and set(needed) <= {"libc", "libm", "ld", "libdl", "libpthread"}


def test_the_headers_stand_alone():
    flags = ("-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{INCLUDE}", "-")
    run("cc", "-xc", "-std=c99", *flags, input="#include <kbundle/kbundle.h>\n")
    run("c++", "-xc++", "-std=c++17", *flags, input="#include <kbundle/kbundle.hpp>\n")
    run("c++", "-xc++", "-std=c++17", *flags, input="#include <kbundle/typed.hpp>\n")


@needs_static_zstd
@forked
def test_another_zstd_in_the_process_is_never_called(demo, tmp_path):
    system = run("cc", "-print-file-name=libzstd.so").strip()
    names = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", system).split()
    assert "ZSTD_decompressDCtx" in names
    names = [name for name in names if not name.startswith("_")]
    source = "".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in names)
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libtrap.so", input=source)
    ctypes.CDLL(str(tmp_path / "libtrap.so"), os.RTLD_GLOBAL)
    library = load_library()
    assert library.kb_verify(open_bundle(library, demo)) == OK


@forked
def test_null_pointers_are_refused_by_every_call():
    library = load_library()
    calls = re.findall(r"^KB_API kb_status (\w+)\((.*?)\);", HEADER, re.MULTILINE | re.DOTALL)
    assert len(calls) > 20
    for name, parameters in calls:
        arguments = [None] * (parameters.count(",") + 1)
        assert getattr(library, name)(*arguments) == INVALID_ARGUMENT, name
        assert b"NULL" in library.kb_last_error()
    library.kb_close(None)


def test_a_small_buffer_is_told_the_size_that_is_needed(aot):
    image = code_object("gfx942", "k")
    library = load_library()
    bundle = open_bundle(library, pack(aot, {"a/k.co": image}))
    size = ctypes.c_size_t()
    buffer = ctypes.create_string_buffer(len(image))
    for capacity, status in [
        (0, BUFFER_TOO_SMALL),
        (len(image) - 1, BUFFER_TOO_SMALL),
        (len(image), OK),
    ]:
        assert not any(buffer.raw)
        call = (bundle, b"gfx942", b"k.co", buffer, ctypes.c_size_t(capacity), ctypes.byref(size))
        assert (library.kb_read_object(*call), size.value) == (status, len(image))
    assert buffer.raw == image
    library.kb_close(bundle)


def launch_packed(bundle_path, arguments):
    library, kernel = load_library(), ctypes.c_void_p()
    bundle = open_bundle(library, bundle_path)
    assert library.kb_bundle_kernel(bundle, b"k", None, ctypes.byref(kernel)) == OK
    config = struct.pack("8IP", 1, 1, 1, 64, 1, 1, 0, 0, 0)
    # The first leaves other bytes than zeros wherever a short buffer is padded.
    for each in (b"\xff" * 11, arguments):
        assert library.kb_launch_packed(kernel, config, each, ctypes.c_size_t(len(each))) == OK


@pytest.mark.parametrize("size", [0, 8, 11, 12, 16])
@forked
def test_packed_arguments_are_padded_or_cut_to_the_kernels_parameters(aot, size):
    hip, arguments = use_hip(aot.folder, MI300X), bytes(range(1, size + 1))
    launch_packed(pack(aot, {"a/k": code_object("gfx942", "k")}), arguments)
    assert bytes.fromhex(hip.calls("launch")[-1]["arguments"]) == arguments.ljust(12, b"\0")[:12]


@needs_cuda
@pytest.mark.parametrize("size", [12, 4096, 5000])
@forked
def test_packed_arguments_are_padded_for_cuda_at_any_size(aot, size):
    cuda = FakeCuda(aot.folder, H100_SXM)
    os.environ.update(cuda.env)
    launch_packed(pack(aot, {"a/k": cubin("sm_90", "k", f".param .b8 a[{size}]")}), b"abc")
    assert bytes.fromhex(cuda.calls("launch")[-1]["arguments"]) == b"abc".ljust(size, b"\0")


@pytest.mark.parametrize("is_cuda", [False, pytest.param(True, marks=needs_cuda)])
@forked
def test_parameters_have_the_kinds_that_the_object_states(aot, is_cuda):
    runtime = FakeCuda(aot.folder, H100_SXM) if is_cuda else FakeHip(aot.folder, MI300X)
    os.environ.update(runtime.env)
    image = cubin("sm_90", "k") if is_cuda else code_object("gfx942", "k")
    library = load_library()
    bundle = open_bundle(library, pack(aot, {"a/k.co": image}))
    kernel, fields, count = ctypes.c_void_p(), ctypes.POINTER(ctypes.c_uint32)(), ctypes.c_size_t()
    assert library.kb_bundle_kernel(bundle, b"k.co", None, ctypes.byref(kernel)) == OK
    assert library.kb_kernel_parameters(kernel, ctypes.byref(fields), ctypes.byref(count)) == OK
    first, second = (UNKNOWN, UNKNOWN) if is_cuda else (POINTER, VALUE)
    assert fields[: 3 * count.value] == [0, 8, first, 8, 4, second]


def test_the_warm_path_takes_no_lock_and_allocates_nothing(demo, tmp_path):
    hip = FakeHip(tmp_path, MI300X, MI355X)
    source, program = ROOT / "tests/loader/warm_path.c", tmp_path / "warm_path"
    run(
        "cc",
        source,
        "-ldl",
        TRUST_LIBRARIES,
        f"-I{INCLUDE}",
        LOADER,
        hip.library,
        f"-Wl,-rpath,{LOADER.parent}",
        "-o",
        program,
    )
    cold, warm = run(program, demo, env=hip.env | {"FAKE_HIP_LOG": ""}).splitlines()
    assert all(int(count) > 0 for count in cold.split())
    assert warm == "0 0"


def test_sixteen_threads_on_three_devices_are_clean_under_thread_sanitizer(demo, tmp_path):
    # The loader is built alone, by the other compiler, and as one unit to save time.
    build, program = tmp_path / "build", tmp_path / "threads"
    options = [
        "-DAITER_AOT_TOOLS=OFF",
        "-DCMAKE_CXX_COMPILER=clang++-22",
        "-DCMAKE_BUILD_TYPE=Debug",
    ]
    options += ["-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0"]
    run(
        "cmake", "-S", ROOT, "-B", build, "-GNinja", *options, "-DCMAKE_CXX_FLAGS=-fsanitize=thread"
    )
    assert "LLVM_CONFIG" not in (build / "CMakeCache.txt").read_text()
    run("cmake", "--build", build, "--target", "kbundle_static")

    hip = FakeHip(tmp_path, MI300X, MI355X, MI308X)
    libraries = [build / "lib/libkbundle.a", hip.library, ZSTD, "-lstdc++"]
    libraries.append(TRUST_LIBRARIES)
    libraries.append(f"-Wl,-rpath,{hip.library.parent}:{os.path.dirname(ZSTD)}")
    source = ROOT / "tests/loader/threads.c"
    run("clang-22", "-g", "-fsanitize=thread", source, f"-I{INCLUDE}", *libraries, "-o", program)
    assert run(program, demo, env=hip.env) == ""

    loads = collections.Counter((call["device"], call["crc"]) for call in hip.calls("load"))
    assert {device for device, _ in loads} == {"0", "1", "2"} and set(loads.values()) == {1}
    assert len(hip.calls("unload")) == len(loads)
    assert len(hip.calls("launch")) == 16 * 20 * 2
