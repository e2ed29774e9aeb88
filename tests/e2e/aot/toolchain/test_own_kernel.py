"""A job's object holds its own kernel and what that needs, with the code of the plain command."""

import json
import re

import pytest
from support.compilers import BARE_FLAGS, CLANG, Mock, build, one_op
from support.cuda import needs_cuda
from support.programs import run
from support.projects import gemm_project

pytestmark = pytest.mark.unsanitized

DISPATCHER = """\
#ifndef __NVCC__
#include <hip/hip_runtime.h>
#endif
__constant__ float weights[4] = {1, 2, 3, 4};
__device__ int only_for_other;
template <int N> static __global__ void scale(float* x) {
  __shared__ float tile[N];
  tile[threadIdx.x] = sinf(x[threadIdx.x]) * weights[N % 4];
  __syncthreads();
  for (int i = 0; i < N; ++i) x[i] += tile[(i + blockIdx.x) % N];
}
template <class T> __global__ void other(T* x) { *x = only_for_other++; }
void dispatch(float* x, int n) {
  if (n == 1) scale<1><<<1, 1>>>(x);
  if (n == 2) scale<2><<<1, 1>>>(x);
  scale<3><<<1, 1>>>(x);
  other<<<1, 1>>>(x);
}
"""
PLAIN = 'extern "C" __attribute__((global)) void {}(int* p) {{ {}; }}\n'


def kernels(aot):
    """The symbols in each object."""
    objects = aot.json("list", "demo.kbundle", "--kernels")["objects"]
    return {each["name"]: [kernel["symbol"] for kernel in each["kernels"]] for each in objects}


def instructions(path, symbol):
    """Without the offsets of variables, which move when other code goes."""
    flags = (f"--disassemble-symbols={symbol}", "--no-leading-addr", "--no-show-raw-insn")
    lines = [
        line.split("//")[0].strip() for line in run("llvm-objdump-22", *flags, path).splitlines()
    ]
    code = lines[lines.index(f"<{symbol}>:") + 1 :]
    code = code[: len(code) - code[::-1].index("s_endpgm")]
    return [re.sub(r"(s_addc?_u32 s\d+, s\d+), (0x\w+|-1|0)$", r"\1", line) for line in code]


def test_a_dispatchers_other_kernels_are_left_out(aot):
    aot.write("k.hip", DISPATCHER)
    one_op(aot, 'instantiate = "scale<{n}>"', "n = [1, 2, 3]")
    assert build(aot, "--compile-commands", "commands.json", "--check-shortcuts") == (3, 0)
    symbols = {f"op/op_{n}": [f"_ZL5scaleILi{n}EEvPf"] for n in (1, 2, 3)}
    assert kernels(aot) == symbols

    aot("extract", "demo.kbundle", "-o", "out")
    run(*json.loads(aot.read("commands.json"))[0]["arguments"], cwd=aot.folder)
    for name, (symbol,) in symbols.items():
        own = aot.folder / "out/gfx942" / name
        assert len(instructions(own, symbol)) > 20
        assert instructions(own, symbol) == instructions(aot.folder / "kernel.co", symbol)
        assert b"only_for_other" not in own.read_bytes()


@pytest.mark.parametrize(
    "flags", [["-g"], ["-O1"], ["-fgpu-flush-denormals-to-zero", "-ffast-math"]]
)
def test_they_are_left_out_under_other_flags(aot, flags):
    aot.write("k.hip", DISPATCHER)
    one_op(aot, 'instantiate = "scale<1 + {n}>"', flags=flags)
    build(aot)
    assert kernels(aot) == {"op/op_1": ["_ZL5scaleILi2EEvPf"]}


def test_the_other_kernels_are_not_turned_into_code(aot):
    # The macro hides the second kernel from any guess.
    hidden = "#define SECOND " + PLAIN.format("second", 'asm("no_such_instruction")').replace(
        "((", "( ("
    )
    aot.write("k.hip", PLAIN.format("first", "*p = 1") + hidden + "SECOND\n")
    one_op(aot, 'symbol = "first"', flags=BARE_FLAGS)
    build(aot)
    assert kernels(aot) == {"op/op_1": ["first"]}


def test_what_the_kernel_needs_stays(aot):
    source = """#include <hip/hip_runtime.h>
    extern "C" { __device__ int by_assembly = 7; __managed__ int managed; __device__ int unused; }
    __device__ __noinline__ int callee(int x) { return x + managed; }
    __device__ int (*table[])(int) = {callee};
    extern "C" __global__ void k(int* p) {
      asm volatile("s_add_u32 s0, s0, by_assembly@rel32@lo+4" ::: "s0", "scc");
      *p = table[*p](2);
    }
    extern "C" __global__ void other() { unused++; }"""
    aot.write("k.hip", source)
    one_op(aot, 'symbol = "k"')
    build(aot)
    aot("extract", "demo.kbundle", "-o", "out")
    names = run("llvm-nm-22", "--format=just-symbols", aot.folder / "out/gfx942/op/op_1").split()
    assert {"by_assembly", "managed", "managed.managed", "table", "_Z6calleei", "k"} <= set(names)
    assert not {"unused", "other"} & set(names)


def test_rows_that_share_a_job_keep_their_kernels_together_whichever_targets_are_built(aot):
    aot.write("k.hip", "".join(PLAIN.format(name, f"*p = '{name}'") for name in "abcd"))
    rows = (
        "gfx,cu_num,M,N,K,kernelName\ngfx942,304,1,1,1,a\ngfx942,304,2,1,1,b\ngfx942,80,1,1,1,c\n"
    )
    gemm_project(aot, rows, provider='source = "k.hip"', top=f"[compile]\nflags = {BARE_FLAGS}")
    assert build(aot) == (1, 0)
    assert kernels(aot) == {"gemm/a": ["a", "b", "c"], "gemm/b": ["a", "b", "c"]}
    assert build(aot, targets="gfx942:80") == (0, 1)

    aot.write("t0.csv", rows + "gfx942,304,3,1,1,d\n")
    assert build(aot) == (1, 0)
    assert kernels(aot)["gemm/d"] == ["a", "b", "c", "d"]


def test_a_wrapper_gives_the_same_object_as_clang(aot):
    aot.write("k.hip", DISPATCHER)
    one_op(aot, 'instantiate = "scale<{n}>"')
    build(aot, "-o", "direct.kbundle")
    build(aot, *Mock(aot, f'exec {CLANG} "$@"').flags)
    assert aot.read("demo.kbundle") == aot.read("direct.kbundle")


def test_where_they_cannot_be_left_out_a_warning_says_so(aot):
    aot.write("k.hip", DISPATCHER)
    one_op(aot, 'instantiate = "scale<{n}>"', flags=["-save-temps"])
    log = aot("build", "--targets", "gfx942").stderr
    assert "warning: op/op_1 for gfx942: the object also holds 3 kernels" in log


def test_without_optimization_the_object_still_loads(aot):
    aot.write("k.hip", PLAIN.format("a", "*p = 1") + PLAIN.format("b", "*p = 2"))
    one_op(aot, 'symbol = "a"', flags=[*BARE_FLAGS, "-O0"])
    build(aot)
    assert "a" in kernels(aot)["op/op_1"]


@needs_cuda
def test_nvcc_leaves_them_out_too(aot):
    aot.write("k.hip", DISPATCHER.replace("static ", ""))
    one_op(aot, 'instantiate = "scale<{n}>"', "n = [1, 2]")
    build(aot, targets="sm_90")
    assert kernels(aot) == {f"op/op_{n}": [f"_Z5scaleILi{n}EEvPf"] for n in (1, 2)}
