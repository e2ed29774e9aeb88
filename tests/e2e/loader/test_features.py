"""Which code a device can run: its arch, generic arches, and its xnack and sramecc settings."""

import re
import subprocess

import kbundle
import pytest
from support.fake_hip import FakeHip
from support.objects import code_object
from support.programs import run
from support.projects import gemm_project, lookup
from support.serving import forked, pack, use_hip

pytestmark = pytest.mark.unsanitized

TABLE = """gfx,cu_num,M,N,K,first,second
gfx90a,104,1,1,1,narrow,
gfx90a,104,2,1,1,portable,
gfx90a,104,3,1,1,portable,narrow
"""


def build(aot, target_id, default=None):
    """The kernel `narrow` is built for `target_id` alone."""
    op = 'kernel_columns = ["first", "second"]\n'
    op += f'default_kernel = "{default}"' if default else ""
    gemm_project(aot, TABLE, op=op, provider='prebuilt = "*.co"')
    aot.write("narrow.co", code_object(target_id, "narrow"))
    aot.write("portable.co", code_object("gfx90a", "portable"))
    aot("build", "--targets", "gfx90a:104")
    return aot.folder / "demo.kbundle"


@pytest.mark.parametrize(("built", "other"), [("xnack-", "xnack+"), ("sramecc+", "sramecc-")])
def test_a_row_whose_code_the_device_cannot_run_is_a_miss(aot, built, other):
    build(aot, f"gfx90a:{built}")
    for target in ("gfx90a:104", f"gfx90a:{built}:104"):
        assert lookup(aot, target, M=1, N=1, K=1)["match"] == "exact"
    target = f"gfx90a:{other}:104"
    assert lookup(aot, target, M=2, N=1, K=1)["match"] == "exact"
    for m in (1, 3):
        assert lookup(aot, target, M=m, N=1, K=1, status=3)["kernels"] == []
    key = ("--op", "gemm", "M=1", "N=1", "K=1")
    reason = aot("lookup", "demo.kbundle", "--target", target, *key, status=3).stderr
    assert f"is built for gfx90a:{built}, and cannot run on gfx90a:{other}" in reason
    lent = lookup(aot, f"gfx90a:{other}:110", "--fallback", "nearest", M=1, N=1, K=1, status=3)
    assert lent["held_by"] == []


@pytest.mark.parametrize(("default", "match"), [("portable", "default"), ("narrow", None)])
@forked
def test_a_server_gets_only_kernels_that_load(aot, default, match):
    gemm = kbundle.open(build(aot, "gfx90a:xnack-", default)).op("gemm")
    hip = use_hip(aot.folder, "gfx90a:sramecc+:xnack+,104", "gfx90a:sramecc+:xnack-,104")
    gemm.preload()
    assert len(hip.calls("load")) == 1
    for m in (1, 9):
        assert getattr(gemm.lookup(m, 1, 1), "match", None) == match
    assert ("cannot run on" in gemm.explain(9, 1, 1)) == (match is None)
    hip.api.hipSetDevice(1)
    gemm.lookup(1, 1, 1).kernel.launch(1, 64, 0, 0)
    assert [call["symbol"] for call in hip.calls("launch")] == ["narrow"]


def test_another_layer_may_have_the_code_for_the_setting(aot):
    base = build(aot, "gfx90a:xnack-")
    name = lookup(aot, "gfx90a:104", M=1, N=1, K=1)["kernels"][0]["object"]
    overlay = pack(aot, {f"in/{name}": code_object("gfx90a:xnack+", "narrow")})
    gemm = kbundle.open(overlay, base).op("gemm", target="gfx90a:xnack+:104")
    assert gemm.lookup(1, 1, 1).match == "exact"


@pytest.mark.parametrize("has_tables", [True, False])
@pytest.mark.parametrize(
    ("built", "needed", "variable"),
    [("xnack-", "xnack+", "HSA_XNACK=0"), ("sramecc-", "sramecc+", None)],
)
def test_doctor_names_the_setting_that_has_no_code(aot, has_tables, built, needed, variable):
    bare = {"a/k.co": code_object(f"gfx90a:{built}", "k")}
    bundle = build(aot, f"gfx90a:{built}") if has_tables else pack(aot, bare)
    env = FakeHip(aot.folder, "gfx90a:sramecc+:xnack+,104").env
    findings = aot.json("doctor", bundle, env=env, status=1)["findings"]
    (problem,) = [finding for finding in findings if finding["level"] == "problem"]
    assert f"built for gfx90a:{built}" in problem["text"]
    assert f"compiled for gfx90a:{needed}," in problem["cure"]
    assert re.findall(r"HSA_XNACK=\d|--targets", problem["cure"]) == [variable] * bool(variable)


def test_every_arch_of_the_compiler_is_known_by_its_elf_number(aot):
    clang = ["clang-22", "--target=amdgcn-amd-amdhsa", "-nogpulib"]
    arches = re.findall(r"^\s*(gfx\S+)$", run(*clang, "-print-supported-cpus"), re.MULTILINE)
    # HSA, and so HIP, has never run on gfx6.
    arches = [arch for arch in arches if not arch.startswith("gfx6")]
    assert len(arches) > 40
    source = aot.write("k.cl", "kernel void k() {}")
    (aot.folder / "in").mkdir()
    for arch in arches:
        command = [*clang, f"-mcpu={arch}", "-mcode-object-version=6", source, "-o", f"in/{arch}"]
        subprocess.run(command, cwd=aot.folder, check=True)
    aot("pack", "in", "-o", "all.kbundle")
    listed = aot.json("list", "all.kbundle")["objects"]
    assert {each["name"]: each["arch"] for each in listed} == {arch: arch for arch in arches}


@pytest.mark.parametrize(
    ("generic", "machine", "member"),
    [("gfx12-5-generic", 0x5B, "gfx1250"), ("gfx11-7-generic", 0x62, "gfx1171")],
)
def test_generic_code_that_is_newer_than_the_compiler_serves(aot, generic, machine, member):
    image = code_object("gfx10-3-generic", "k", version=6)
    image = bytearray(image.replace(b"gfx10-3-generic", generic.encode()))
    image[48] = machine  # the low byte of e_flags
    aot.write("k.co", bytes(image))
    aot("pack", "k.co", "--targets", member, "-o", "k.kbundle")
    assert kbundle.open(aot.folder / "k.kbundle").read_object("k.co", target=member) == image
