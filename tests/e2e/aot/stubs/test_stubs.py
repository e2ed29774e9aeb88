"""The files that `stubs` writes are compiled, type-checked and run, on the fake runtimes."""

import runpy
import struct
from types import SimpleNamespace

import kbundle
import pytest
from support.cli import Cli
from support.compiled import ARCHES, PRELUDE, compiled, launched, use_gpu
from support.compilers import BARE_FLAGS
from support.fake_hip import MI300X, FakeHip
from support.objects import code_object
from support.paths import LOADER, ROOT
from support.programs import python_module, run
from support.projects import gemm_project, small_bundle
from support.serving import forked, pack, use_hip

pytestmark = pytest.mark.unsanitized

SOURCE = """
struct Pair { int a, b; };
template <int Tile> __global__ void scale(const float* x, float* y, float factor, int n) {}
template <typename T> __global__ void fill(T* out, T value, Pair range) {}
template <int N> __global__ void first(int* out) {}
template <int N> __global__ void second(int* out, double gain) {}
"""

MANIFEST = f"""
name = "demo"
[compile]
flags = {BARE_FLAGS}

[[op]]
name = "scale"
tables = ["scale.csv"]
key = ["N"]
[[op.provider]]
match = 'scale_(?P<tile>\\d+)'
source = "k.hip"
instantiate = "scale<{{tile}}>"
settings = {{ tile = "{{tile}}", name = "t{{tile}}", dynamic_lds_bytes = "48" }}

[[op]]
name = "fill"
matrix = {{ type = ["float", "double"] }}
[[op.provider]]
source = "k.hip"
instantiate = "fill<{{type}}>"

[[op]]
name = "moe"
tables = ["moe.csv"]
key = ["M"]
kernel_columns = ["one", "two"]
[[op.provider]]
source = "k.hip"
instantiate = "{{kernel}}<1>"
"""

MAIN = """
#include <iostream>
#include "stubs.h"
struct Pair {{ int a, b; }};
struct dim3 {{ unsigned x, y, z; }};
int main(int, char** paths) try {{
  const kbundle::Bundle bundle(paths[1]);
  const demo::Kernels kernels(bundle);
  [[maybe_unused]] const auto x = reinterpret_cast<const float*>(16);
  [[maybe_unused]] const auto y = reinterpret_cast<float*>(32);
  {}
}} catch (const kbundle::Error& error) {{
  std::cout << error.what();
  return 1;
}}
"""
CXX = ("c++", "-std=c++17", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror")
CXX += (f"-I{ROOT}/loader/include", "main.cpp")

# What the same calls come to in both languages.
EXPECTED = [
    struct.pack("PPfi", 16, 32, 2, 4096),
    struct.pack("PPfi", 0, 32, 0.5, 7),
    struct.pack("Pfii", 32, 1.5, 3, 4),
    struct.pack("P", 0),
    struct.pack("Pd", 0, 3),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    aot = Cli(tmp_path_factory.mktemp("stubs"))
    aot.write("k.hip", PRELUDE + SOURCE)
    aot.write("aot.toml", MANIFEST)
    aot.write("scale.csv", "N,kernelName\n7,scale_64\n4096,scale_512\n")
    aot.write("moe.csv", "M,one,two\n1,first,second\n2,first,\n")
    aot("build", "--targets", "gfx942")
    return aot.folder / "demo.kbundle"


def write_stubs(aot, bundle, *flags):
    """Returns the Python module's names."""
    aot("stubs", bundle, "--cpp", "stubs.h", "--python", "stubs.py", "--namespace", "demo", *flags)
    return runpy.run_path(str(aot.folder / "stubs.py"))


def stub_names(module):
    return {name.removeprefix("Kernel_") for name in module if name.startswith("Kernel_")}


def build_program(aot, body):
    aot.write("main.cpp", MAIN.format(body))
    run(*CXX, LOADER, f"-Wl,-rpath,{LOADER.parent}", "-o", "main", cwd=aot.folder)
    return aot.folder / "main"


def tensor(address, dtype):
    return SimpleNamespace(data_ptr=lambda: address, dtype=f"torch.{dtype}")


def check_launches(hip):
    assert launched(hip) == EXPECTED
    sizes = [(call["grid"], call["lds"], call.get("cooperative")) for call in hip.calls("launch")]
    assert sizes[:2] == [("8,1,1", "48", None), ("2,3,1", "64", "1")]


def test_cpp_converts_arguments_as_a_call_does(aot, project):
    write_stubs(aot, project)
    body = """
      const auto scale = kernels.scale(4096);
      scale({4096 / scale.tile(), 256}, x, y, 2, size_t{4096});
      const kbundle::Launch how(dim3{2, 3, 1}, {8, 8}, 64);
      kernels.scale(7)(how.cooperative(), nullptr, y, 0.5, 7);
      kernels.fill("float")({1, 1}, y, 1.5F, Pair{3, 4});
      kernels.moe(1)({1, 1}, nullptr);
      kernels.moe_2(1)({1, 1}, nullptr, 3);
      std::cout << scale.name_() << ' ' << (*scale.row())["N"].number << ' ';
      kernels.scale(8);
    """
    hip = FakeHip(aot.folder, MI300X)
    output = run(build_program(aot, body), project, env=hip.env, status=1)
    assert output.startswith("t512 4096 scale has no row for N=8")
    check_launches(hip)


def test_cpp_refuses_a_wrong_call_when_it_is_compiled(aot, project):
    write_stubs(aot, project)
    body = """
      using Launch = kbundle::Launch;
      using Scale = demo::Kernel_scale;
      static_assert(std::is_invocable_v<Scale, Launch, float*, float*, int, int>);
      static_assert(!std::is_invocable_v<Scale, Launch, float*, float*, float>);
      static_assert(!std::is_invocable_v<Scale, Launch, int*, float*, float, int>);
      static_assert(!std::is_invocable_v<Scale, Launch, float*, const float*, float, int>);
      static_assert(!std::is_invocable_v<Scale, Launch, float*, float*, float*, int>);
      static_assert(std::is_invocable_v<demo::Kernel_fill, Launch, double*, double, Pair>);
      static_assert(!std::is_invocable_v<demo::Kernel_fill, Launch, double*, double, int>);
      static_assert(!std::is_constructible_v<demo::Kernels, kbundle::Bundle>);
      kernels.fill("float")({1, 1}, y, 1, Pair{});
    """
    # The instances of `fill` differ in this parameter, so it is left to the loader.
    hip = FakeHip(aot.folder, MI300X)
    output = run(build_program(aot, body), project, env=hip.env, status=1)
    assert output.endswith("argument 1 is not a float, and its parameter is one")
    assert launched(hip) == []


@forked
def test_python_launches_and_checks_dtypes(aot, project):
    hip = use_hip(aot.folder, MI300X)
    kernels = write_stubs(aot, project)["Kernels"](kbundle.open(project))
    x, y, scale = tensor(16, "float32"), tensor(32, "float32"), kernels.scale(4096)
    scale(4096 // scale.tile, 256, x, y, 2, 4096)
    kernels.scale(N=7)((2, 3), (8, 8), None, 32, 0.5, 7, lds_bytes=64, cooperative=True)
    kernels.fill("float")(1, 1, y, 1.5, struct.pack("ii", 3, 4))
    kernels.moe(1)(1, 1, None)
    kernels.moe_2(1)(1, 1, tensor(0, "int32"), 3)
    assert (scale.name_, scale.row["N"]) == ("t512", 4096)

    with pytest.raises(kbundle.InvalidArgumentError, match=r"1 holds float16, .* to float32"):
        scale(1, 1, x, tensor(32, "float16"), 2, 1)
    with pytest.raises(kbundle.InvalidArgumentError, match="argument 3 is a float"):
        scale(1, 1, x, y, 2, 1.0)
    with pytest.raises(TypeError, match="missing 1 required"):
        scale(1, 1, x, y, 2)
    with pytest.raises(kbundle.NotFoundError, match="scale has no row for N=8"):
        kernels.scale(8)
    with pytest.raises(kbundle.NotFoundError, match="no such kernel"):
        kernels.moe_2(2)
    check_launches(hip)


def test_mypy_accepts_the_module_and_finds_a_wrong_call(aot, project):
    write_stubs(aot, project)
    calls = "".join(f"scale(scale.tile, (8, 8), None, 32, {rest})\n" for rest in ("2, 1", "2, 1.0"))
    start = "import kbundle, stubs\nscale = stubs.Kernels(kbundle.open('x')).scale(7)\n"
    aot.write("user.py", start + calls)
    env = {"MYPYPATH": ROOT / "packaging/python"}
    output = python_module("mypy", "--strict", "user.py", cwd=aot.folder, env=env, status=1)
    assert output.startswith('user.py:4: error: Argument 6 to "__call__"'), output
    assert "Found 1 error in 1 file" in output


@pytest.mark.parametrize("arch", ARCHES)
@forked
def test_kernels_that_no_table_names_go_by_their_cpp_names(aot, arch):
    source = """
      namespace ns {
      template <typename T, int N> __global__ void norm(const T*, volatile unsigned*, T**, T) {}
      template __global__ void norm<float, 4>(const float*, volatile unsigned*, float**, float);
      }
      extern "C" __global__ void plain(float*, int) {}
      __global__ void none() {}
      __global__ void twice(int) {}
      __global__ void twice(float) {}
    """
    path = pack(aot, {"a/k.co": compiled(arch, source)})
    module = write_stubs(aot, path)
    overloads = stub_names(module) - {"ns_norm_float_4", "plain", "none"}
    assert len(stub_names(module)) == 5 and [name[:-8] for name in overloads] == ["twice_"] * 2
    assert b"<const float*, volatile unsigned int*, void*, float>" in aot.read("stubs.h")

    runtime, kernels = use_gpu(aot.folder, arch), module["Kernels"](kbundle.open(path))
    kernels.ns_norm_float_4(1, 1, 16, None, None, 2)
    kernels.plain(1, 1, None, 3)
    kernels.none(1, 1)
    body = """
      kernels.ns_norm_float_4({1, 1}, x, nullptr, nullptr, 2);
      kernels.plain({1, 1}, nullptr, 3);
      kernels.none({1, 1});
    """
    run(build_program(aot, body), path)
    assert launched(runtime) == [struct.pack("PPPf", 16, 0, 0, 2), struct.pack("Pi", 0, 3), b""] * 2


@forked
def test_names_from_a_bundle_stay_text(aot):
    name = 'a"); abort(); ("\\ {0} ??= é.co'
    aot.write(f"in/{name}", code_object("gfx942", "errno", "__init__", "Kernel_x"))
    aot.write("k.co", code_object("gfx942", "k"))
    aot.write("t.csv", 'self,"x) {""é",kernelName\n1,2,k\n')
    settings = """settings = { __x__ = "1", _9 = "*/ \\"", row = "3" }"""
    manifest = 'name = "x"\nobjects = ["in/*"]\n'
    for op in ("class", "a.b", "a-b", "a_b"):
        manifest += f"[[op]]\nname = '{op}'\ntables = ['t.csv']\nkey = ['self', 'x) {{\"é']\n"
        manifest += f"[[op.provider]]\nprebuilt = 'k.co'\n{settings}\n"
    aot.write("aot.toml", manifest)
    aot("build", "--targets", "gfx942")
    module, path = write_stubs(aot, "x.kbundle"), aot.folder / "x.kbundle"
    hashed = stub_names(module) - {"class_", "a_b", "errno_", "init", "kKernel_x"}
    assert len(stub_names(module)) == 7 and [name[:-8] for name in hashed] == ["a_b_"] * 2

    hip, kernels = use_hip(aot.folder, MI300X), module["Kernels"](kbundle.open(path))
    found = kernels.class_(self_=1, x=2)
    assert (found.x, found.k9, found.row_) == (1, '*/ "', 3)
    kernels.init(1, 1, None, 5)
    body = "std::cout << kernels.class_(1, 2).k9(); kernels.errno_({1, 1}, x, 6);"
    assert run(build_program(aot, body), path) == '*/ "'
    assert [call["symbol"] for call in hip.calls("launch")] == ["__init__", "errno"]


@forked
def test_stubs_refuse_a_bundle_that_has_changed_under_them(aot):
    aot.write("k.co", code_object("gfx942", "_Z1kPfi"))
    row, options = "gfx942,304,1,1,1,k", {"provider": "prebuilt = 'k.co'"}
    module = write_stubs(aot, small_bundle(aot, "old.kbundle", "gfx942", row, **options))
    program = build_program(aot, "kernels.gemm(1, 1, 1)({1, 1}, y, 2);")
    hip = use_hip(aot.folder, MI300X)

    swapped = small_bundle(aot, "key.kbundle", "gfx942", row, key='["N", "M", "K"]', **options)
    assert "the key of 'gemm' is not that of its stub" in run(program, swapped, status=1)
    with pytest.raises(kbundle.InvalidArgumentError, match="the key of 'gemm'"):
        module["Kernels"](kbundle.open(swapped))

    aot.write("k.co", code_object("gfx942", "_Z1kPff"))
    retyped = small_bundle(aot, "type.kbundle", "gfx942", row, **options)
    assert "argument 1 is not a float" in run(program, retyped, status=1)
    assert launched(hip) == []


@forked
def test_kernels_with_different_numbers_of_parameters_share_a_stub_that_takes_any(aot):
    source = "__global__ void a(int) {} __global__ void b(int, int) {}"
    aot.write("k.co", compiled("gfx942", source))
    rows = "gfx942,304,1,1,1,a\ngfx942,304,2,1,1,b"
    path = small_bundle(aot, "a.kbundle", "gfx942", rows, provider="prebuilt = 'k.co'")
    hip = use_hip(aot.folder, MI300X)
    write_stubs(aot, path)["Kernels"](kbundle.open(path)).gemm(1, 1, 1)(1, 1, 5)
    run(build_program(aot, "kernels.gemm(2, 1, 1)({1, 1}, 6, 7);"), path)
    assert launched(hip) == [struct.pack("i", 5), struct.pack("ii", 6, 7)]


def test_only_chooses_among_more_stubs_than_the_limit(aot):
    image = code_object("gfx942", *(f"k{number}" for number in range(101)))
    path = pack(aot, {f"a/{number}.co": image for number in range(100)})
    message = aot("stubs", path, "--cpp", "stubs.h", status=1).stderr
    assert "10,100 stubs, and the limit is 10,000: choose with --only" in message
    assert len(stub_names(write_stubs(aot, path, "--only", "k7_*", "--only", "k8_*"))) == 200


def test_it_replaces_only_its_own_files_and_says_what_is_wrong(aot, project):
    assert stub_names(write_stubs(aot, project, "--only", "moe_2")) == {"moe_2"}
    assert stub_names(write_stubs(aot, project)) == {"fill", "moe", "moe_2", "scale"}
    aot.write("mine.h", "int mine;\n")
    gemm_project(aot, "M,N,K,kernelName\n1,1,1,k")
    aot("build", "--targets", "gfx942", "-o", "external.kbundle")
    for arguments, status, message in [
        ((project,), 2, "--cpp or --python"),
        ((project, "--cpp", "mine.h"), 2, "would be lost"),
        ((project, "--cpp", "a.h", "--python", "a.h"), 2, "this is also the header"),
        ((project, "--cpp", "a.h", "--namespace", "a{"), 2, "no plain identifier"),
        ((project, "--cpp", "a.h", "--only", "x*"), 1, "no stub's name fits 'x*'"),
        (("external.kbundle", "--cpp", "a.h"), 1, "no kernel that can be launched"),
        (("absent.kbundle", "--cpp", "a.h"), 1, "absent.kbundle"),
    ]:
        assert message in aot("stubs", *arguments, status=status).stderr
    assert aot.read("mine.h") == b"int mine;\n" and not (aot.folder / "a.h").exists()
