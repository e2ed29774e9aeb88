"""Finding the compiler, what it is asked to do, and the checks on what it gives back."""

import json
import subprocess
from pathlib import Path

import pytest
from support.compilers import BARE_FLAGS, CLANG, Mock, bare_project, build, one_op, write_program
from support.needs import needs_fp16
from support.objects import code_object
from support.paths import CLI
from support.projects import gemm_project

pytestmark = pytest.mark.unsanitized

ORDINARY_HIP = """\
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#include <hip/hip_bfloat16.h>

extern "C" __global__ void ordinary(float* out, const __half2* in, hip_bfloat16* rounded) {
  __shared__ float shared[256];
  const __half2 pair = h2rcp(in[blockIdx.x * blockDim.x + threadIdx.x]);
  shared[threadIdx.x] = expf(__half2float(hrcp(__low2half(pair)))) + sinf(out[1]) + warpSize;
  __syncthreads();
  atomicAdd(out, __shfl_xor(shared[255 - threadIdx.x], 1));
  *rounded = hip_bfloat16(sqrtf(out[2]));
}
"""


def tuned_op(aot, rows):
    bare_project(aot)
    aot.write("t.csv", "gfx,cu_num,M,kernelName\n" + "".join(f"{row}\n" for row in rows))
    aot.write(
        "aot.toml",
        f'name = "demo"\n[compile]\nflags = {BARE_FLAGS}\ninclude_dirs = ["late"]\n'
        '[[op]]\nname = "scale"\ntables = ["t.csv"]\nkey = ["M"]\n[[op.provider]]\n'
        "match = 'k_(?P<n>.*)'\nsource = 'scale.hip'\ninstantiate = 'scale<{n}>'\n",
    )


@needs_fp16
def test_ordinary_hip_compiles_for_every_generation(aot):
    aot.write("k.hip", ORDINARY_HIP)
    one_op(aot, "")
    targets = "gfx90a:104;gfx942;gfx950;gfx1100:96;gfx1201:64;gfx1250"
    assert build(aot, targets=targets) == (6, 0)


@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_no_path_reaches_an_object(aot, flags):
    for folder, jobs in (("one", 1), ("tw o/$#", 3)):
        bare_project(aot, 4, flags, folder)
        where = ("--cache-dir", f"{folder}-cache", "-o", f"{jobs}.kbundle", "-j", jobs)
        assert build(aot, f"{folder}/aot.toml", *where) == (4, 0)
        assert build(aot, f"{folder}/aot.toml", *where) == (0, 4)
    assert (aot.folder / "1.kbundle").read_bytes() == (aot.folder / "3.kbundle").read_bytes()


def test_a_wrapper_sees_each_job_of_the_requested_targets_once(aot):
    rows = ["gfx942,304,1,k_1", "gfx942,304,2,k_1", "gfx942,,3,k_2", "gfx942,80,1,k_1"]
    tuned_op(aot, [*rows, "gfx942,80,2,k_3", "gfx950,256,1,k_4"])
    mock = Mock(aot, f'exec {CLANG} "$@"')
    jobs = aot.json("build", "--targets", "gfx942:304", *mock.flags)["jobs"]
    assert (jobs["compiled"], jobs["skipped"]) == (2, 2)
    assert sorted(mock.lines()) == [["start", "1", "gfx942"], ["start", "2", "gfx942"]]

    mock.forget()
    assert build(aot, *mock.flags, targets="gfx942:304") == (0, 2)
    assert mock.lines() == []
    assert build(aot, *mock.flags, targets="gfx942:304;gfx942:80") == (1, 2)
    assert mock.started() == [3]


def test_a_thousand_rows_that_name_one_kernel_compile_it_once(aot):
    tuned_op(aot, [f"gfx942,304,{m},k_7" for m in range(1, 1001)])
    mock = Mock(aot)
    assert build(aot, *mock.flags) == (1, 0)
    assert mock.started() == [7]


def test_with_no_compiler_only_a_dry_run_works(aot):
    bare_project(aot, 2)
    env = {"PATH": aot.folder, "ROCM_PATH": aot.folder}
    assert aot.json("build", "--targets", "gfx942", "--dry-run", env=env)["jobs"]["planned"] == 2
    assert "found no HIP compiler" in aot("build", "--targets", "gfx942", env=env, status=1).stderr
    result = aot("build", "--targets", "gfx942", "--compiler", "absent", status=1)
    assert "--compiler: error: 'absent' is not a program" in result.stderr


def test_rocm_comes_before_debian_and_after_the_flag(aot):
    bare_project(aot)
    in_rocm, asked = Mock(aot, 'log flags "$@"; emit', "first"), Mock(aot, name="second")
    aot.write("rocm/include/hip/hip_runtime.h", "")
    write_program(aot, "rocm/llvm/bin/clang", in_rocm.path.read_text())
    env = {"ROCM_PATH": aot.folder / "rocm"}
    build(aot, env=env)
    (flags,) = in_rocm.lines("flags")
    assert f"--rocm-path={aot.folder}/rocm" in flags
    assert not [flag for flag in flags if "device-lib" in flag]
    build(aot, *asked.flags, env=env)
    assert (in_rocm.started(), asked.started()) == ([1], [1])


def test_a_failure_shows_the_row_the_command_and_the_output(aot):
    tuned_op(aot, [f"gfx942,304,{16 * n},k_{n}" for n in range(1, 5)])
    source = "template <int N> __attribute__((global)) void scale() { static_assert(N != 3); }"
    aot.write("scale.hip", source)
    log = aot("build", "--targets", "gfx942", status=1).stderr
    first, row, command, output = log[log.index("t.csv:4: error") :].split("\n", 3)
    assert first.endswith("scale/k_3 for gfx942: the command exited with status 1")
    assert row == "  row: M=48"
    assert "static assertion failed" in output
    again = subprocess.run(command.split(":", 1)[1], shell=True, capture_output=True, text=True)
    assert "static assertion failed" in again.stderr


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (":", "wrote no object"),
        (': >"$out"', "the object is empty"),
        ('echo text >"$out"', "not an ELF file"),
        ('head -c 900 "$home/gfx942.co" >"$out"', "truncated"),
        ('cp "$home/gfx950.co" "$out"', "the object is for gfx950, not gfx942"),
        ('cp wrong.co "$out"', "no kernel 'scale<1>', only 'shift'"),
        ('cp undescribed.co "$out"', "'scale' is not in the object's .amdgpu_metadata"),
        ('cp phantom.co "$out"', "metadata has a kernel 'shift' with no exported descriptor"),
    ],
)
def test_a_bad_object_fails_the_build_by_name(aot, body, cause):
    tuned_op(aot, ["gfx942,304,1,k_1"])
    aot.write("wrong.co", code_object("gfx942", "shift"))
    aot.write("undescribed.co", code_object("gfx942", "scale", "shift", described=("shift",)))
    aot.write("phantom.co", code_object("gfx942", "scale", described=("scale", "shift")))
    mock = Mock(aot, f"if [[ -e mended ]]; then emit; else {body}; fi")
    old = aot.write("demo.kbundle", "the last good one")
    log = aot("build", "--targets", "gfx942", *mock.flags, status=1).stderr
    (line,) = (line for line in log.splitlines() if line.startswith("t.csv:2: error: scale/k_1"))
    assert cause in line
    assert old.read_text() == "the last good one"

    aot.write("mended", "")
    assert build(aot, *mock.flags) == (1, 0)


def test_a_prebuilt_object_that_the_loader_could_not_load_fails_the_build(aot):
    aot.write("co/bad.co", code_object("gfx942", "bad", "other", described=("other",)))
    aot.write("co/good.co", code_object("gfx942", "good"))
    gemm_project(aot, "M,N,K,kernelName\n1,1,1,good\n2,1,1,bad\n", provider='prebuilt = "co/*.co"')
    log = aot("build", "--targets", "gfx942", status=1).stderr
    assert "co/bad.co: error: the kernel 'bad' is not in the object's .amdgpu_metadata" in log
    assert aot.json("build", "--targets", "gfx942", "--keep-going")["rows"]["kept"] == 1


def test_the_right_kernel_is_taken_from_an_object_with_several(aot):
    source = """namespace a { template <int N> __attribute__((global)) void kernel() {} }
    template __attribute__((global)) void a::kernel<9>();
    __attribute__((global)) void helper() {}"""
    aot.write("k.hip", source)
    one_op(aot, 'instantiate = "a::kernel<{n}>"', flags=BARE_FLAGS)
    build(aot, "-o", "instance.kbundle")
    one_op(aot, 'symbol = "helper"', flags=BARE_FLAGS)
    build(aot)
    changes = subprocess.run(
        [CLI, "diff", "instance.kbundle", "demo.kbundle"], cwd=aot.folder, capture_output=True
    ).stdout
    assert changes.index(b"_ZN1a6kernelILi1EEEvv") < changes.index(b"_Z6helperv")

    one_op(aot, "", flags=BARE_FLAGS)
    assert "several kernels" in aot("build", "--targets", "gfx942", status=1).stderr


@pytest.mark.parametrize("text", ["scale<1>); int x = (0", "scale<1> // x", "scale<(1>"])
def test_an_instantiation_is_one_expression(aot, text):
    aot.write("k.hip", "")
    one_op(aot, f'instantiate = "{text}"')
    mock = Mock(aot)
    assert (
        "not the name of a kernel"
        in aot("build", "--targets", "gfx942", *mock.flags, status=1).stderr
    )
    assert mock.lines() == []


def test_compile_commands_give_the_objects_of_the_build(aot):
    bare_project(aot, 4)
    build(aot)
    assert build(aot, "--compile-commands", "commands.json") == (0, 4)
    aot("extract", "demo.kbundle", "-o", "objects")
    entries = json.loads((aot.folder / "commands.json").read_text())
    assert [entry["file"] for entry in entries] == ["scale.hip"] * 4
    subprocess.run(entries[2]["arguments"], cwd=entries[2]["directory"], check=True)
    made = Path(entries[2]["directory"], "kernel.co").read_bytes()
    assert made == (aot.folder / "objects/gfx942/scale/scale_3").read_bytes()


@pytest.mark.parametrize("flag", ["--compile-commands", "--trace"])
def test_a_dry_run_refuses_a_file_that_it_would_not_write(aot, flag):
    bare_project(aot)
    assert flag in aot("build", "--targets", "gfx942", "--dry-run", flag, "f.json", status=2).stderr
