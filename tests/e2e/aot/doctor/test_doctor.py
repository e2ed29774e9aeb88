"""aiter-aot doctor names each problem, and its cure."""

import ctypes.util
import os

import pytest
from support.fake_hip import MI300X, MI350P, MI355X, FakeHip
from support.objects import code_object
from support.serving import build_demo, pack


def examine(aot, *arguments, env, status=0):
    """The findings by subject. Each that is not ok must have a cure."""
    findings = aot.json("doctor", *arguments, env=env, status=status)["findings"]
    assert all((each["level"] == "ok") != ("cure" in each) for each in findings)
    return {each["subject"]: each for each in findings}


def test_a_healthy_host_is_all_ok(aot, demo):
    hip = FakeHip(aot.folder, MI355X, MI300X, active=1)
    found = examine(aot, demo, env=hip.env)
    assert {each["level"] for each in found.values()} == {"ok"}
    assert "clang" in found["toolchain"]["text"]
    assert found["runtime"]["text"] == f"HIP 7.1 ({hip.library})"
    assert found["device 1"]["text"] == "gfx942:sramecc+:xnack-:304:chip=74a1 (active)"
    assert found["gfx942:304"]["text"] == "served, with 4 rows"
    assert found["gfx950:256"]["text"] == "served, with 1 row"
    assert [call["device"] for call in hip.calls("load")] == ["1"]


@pytest.mark.parametrize("on_gfx950", ["tile_16", "tile_99"])
def test_an_op_that_keep_going_lost_is_named_by_doctor_and_wheel(aot, demo, on_gfx950):
    targets, wheel = "gfx942:304,gfx950:256", ("--name", "k", "--version", "1", "-o", "dist")
    assert aot("wheel", build_demo(aot, targets), *wheel).stderr == ""
    rows = f"gfx942,304,1,1,1,tile_99\ngfx950,256,1,1,1,{on_gfx950}\n"
    aot.write("gemm.csv", "gfx,cu_num,M,N,K,kernelName\n" + rows)
    aot("build", "--targets", targets, "--keep-going")

    env = FakeHip(aot.folder, MI300X).env
    lost = examine(aot, "demo.kbundle", env=env)["gfx942:304"]
    assert (lost["level"], lost["text"]) == ("warning", "no row and no default kernel for gemm")
    assert examine(aot, "demo.kbundle", demo, env=env)["gfx942:304"]["level"] == "ok"
    with_no_gpu = examine(aot, "demo.kbundle", env=FakeHip(aot.folder).env, status=1)
    assert ("ops" in with_no_gpu) == (on_gfx950 == "tile_99")
    for flags in ([], ["--split"]):
        warnings = aot("wheel", "demo.kbundle", *wheel, *flags).stderr
        assert "warning: gfx942 has no row and no default kernel for gemm\n" in warnings
        assert ("gfx950" in warnings) == (on_gfx950 == "tile_99")


def test_a_missing_arch_is_a_problem_and_an_untuned_count_a_warning(aot, demo):
    hip = FakeHip(aot.folder, MI350P, "gfx1100,96")
    found = examine(aot, demo, env=hip.env, status=1)
    assert found["gfx950:128"]["level"] == "warning"
    assert found["gfx950:128"]["text"] == "only other CU counts have rows for gemm"
    assert found["gfx1100:96"]["level"] == "problem"
    text = aot("doctor", demo, env=hip.env, status=1).stdout
    assert "cure: install the wheel for gfx1100, or build with --targets gfx1100:96\n" in text


@pytest.mark.parametrize(("version", "status"), [("6.1", 1), ("6.3", 0)])
def test_a_code_object_too_new_for_the_runtime_is_the_cause(aot, version, status):
    bundle = pack(aot, {"a/k.co": code_object("gfx942", "k", version=6)})
    found = examine(
        aot, bundle, env=FakeHip(aot.folder, MI300X, version=version).env, status=status
    )
    if status == 0:
        assert "code" not in found and found["load"]["level"] == "ok"
    else:
        assert found["code"]["text"].startswith("1 object: code object v6 is too new for HIP 6.1")
        assert "-mcode-object-version=5" in found["code"]["cure"]


def test_a_load_that_the_runtime_refuses_is_quoted(aot, demo):
    hip = FakeHip(aot.folder, MI300X, fail="hipModuleLoadData=200")
    assert "hipErrorInvalidImage" in examine(aot, demo, env=hip.env, status=1)["load"]["text"]


def test_no_gpu_matters_only_with_a_bundle_to_serve(aot, demo):
    env = FakeHip(aot.folder).env
    assert examine(aot, env=env)["devices"]["level"] == "warning"
    assert "load amdgpu" in examine(aot, demo, env=env, status=1)["devices"]["cure"]


def test_a_gpu_hidden_from_the_runtime_is_found_through_the_driver(aot, demo):
    properties = "simd_count 1216\nsimd_per_cu 4\ngfx_target_version 90402\n"
    aot.write(".sysfs/class/kfd/kfd/topology/nodes/1/properties", properties)
    found = examine(aot, demo, env=FakeHip(aot.folder).env | {"HIP_VISIBLE_DEVICES": "9"}, status=1)
    assert found["devices"]["cure"].endswith("gfx942:304: check HIP_VISIBLE_DEVICES='9'")
    assert found["gfx942:304"]["level"] == "ok"


def test_a_missing_runtime_compiler_and_bundle_are_each_named(aot, demo):
    cut = aot.write("cut.kbundle", demo.read_bytes()[:-9])
    env = {"KBUNDLE_HIP_LIBRARY": "/absent/hip.so"}
    found = examine(aot, cut, "--compiler", "/absent/hipcc", env=env, status=1)
    assert {each["level"] for each in found.values()} == {"problem"}
    assert "/absent/hipcc" in found["toolchain"]["text"]
    assert "/absent/hip.so" in found["runtime"]["text"]
    assert found["bundle"]["cure"] == "install or build it again"


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this host has an AMD GPU")
@pytest.mark.skipif(not ctypes.util.find_library("amdhip64"), reason="needs libamdhip64")
def test_the_real_runtime_is_described(aot):
    found = examine(aot, env={})
    assert "libamdhip64.so" in found["runtime"]["text"]
    assert "there is no device" in found["devices"]["text"]
