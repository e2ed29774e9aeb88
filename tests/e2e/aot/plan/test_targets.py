"""Which targets a build is for."""

import pytest
from support.fake_hip import MI300X, MI308X, MI350P, MI355X, RX9070XT, FakeHip
from support.projects import bundle_bytes, gemm_project, messages


def targets(aot, *flags, **options):
    return aot("targets", *flags, **options).stdout.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gfx950:256;gfx942:304", ["gfx942:304", "gfx950:256"]),
        (" GFX942 , gfx942:304;;gfx942 : 80,", ["gfx942:80", "gfx942:304"]),
        ("gfx950:128;gfx950;gfx1250", ["gfx1250:256", "gfx950:128", "gfx950:256"]),
        ("gfx90a:104,gfx1201:32", ["gfx1201:32", "gfx90a:104"]),
    ],
)
def test_a_list_is_normalised(aot, text, expected):
    assert targets(aot, "--targets", text) == expected


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("gfx950:0", "positive integer"),
        ("gfx950:-1", "positive integer"),
        ("gfx950:x", "positive integer"),
        ("gfx950:", "positive integer"),
        ("gfx950:99999999999", "positive integer"),
        ("gfx9422", "unknown arch"),
        ("gfx90a", "no default CU count"),
        ("gfx942:xnack-", "a target is arch:cu_num"),
        ("gfx9-4-generic:304", "no GPU has a generic arch"),
        ("; ,", "names no target"),
    ],
)
def test_a_malformed_target_is_named_with_its_source(aot, entry, cause):
    for source, result in {
        "--targets": aot("targets", "--targets", entry, status=2),
        "AITER_GPU_TARGETS": aot("targets", env={"AITER_GPU_TARGETS": entry}, status=2),
        "GPU_ARCHS": aot("targets", env={"GPU_ARCHS": entry}, status=2),
    }.items():
        error = messages(result, "error")[0]
        assert error.startswith(source) and f"'{entry}'" in error and cause in error


def test_the_first_source_that_is_set_wins(aot):
    env = FakeHip(aot.folder, MI308X).env
    assert targets(aot, env=env) == ["gfx942:80"]
    env |= {"GPU_ARCHS": "native", "AITER_GPU_TARGETS": "  ", "CU_NUM": ""}
    assert targets(aot, env=env) == ["gfx942:80"]
    assert targets(aot, env=env | {"CU_NUM": 40}) == ["gfx942:40"]
    env["GPU_ARCHS"] = "gfx950;gfx1250"
    assert targets(aot, env=env) == ["gfx1250:256", "gfx950:256"]
    assert targets(aot, env=env | {"CU_NUM": 96}) == ["gfx1250:96", "gfx950:96"]
    env["AITER_GPU_TARGETS"] = "gfx950:128"
    assert targets(aot, env=env) == ["gfx950:128"]
    assert targets(aot, "--targets", "gfx90a:104", env=env) == ["gfx90a:104"]
    assert targets(aot, "--targets", "native", env=env | {"CU_NUM": 40}) == ["gfx942:80"]


def test_gpu_archs_takes_the_count_of_the_active_device_and_says_so(aot):
    result = aot("targets", env=FakeHip(aot.folder, MI308X).env | {"GPU_ARCHS": "gfx942;gfx950"})
    assert result.stdout.split() == ["gfx942:80", "gfx950:256"]
    assert "active device's CU count, 80" in result.stderr


def test_variables_that_lose_are_warned_of(aot):
    env = {"AITER_GPU_TARGETS": "gfx942:304", "GPU_ARCHS": "gfx942", "CU_NUM": "304"}
    assert aot("targets", env=env).stderr == ""
    result = aot("targets", env=env | {"GPU_ARCHS": "gfx942;gfx950", "CU_NUM": "80"})
    first, second = messages(result, "warning")
    assert first.startswith("GPU_ARCHS: 'gfx950'") and second.startswith("CU_NUM: '80'")


def test_a_malformed_count_is_refused(aot):
    result = aot("targets", env={"GPU_ARCHS": "gfx942", "CU_NUM": "0"}, status=2)
    assert result.stderr.startswith("CU_NUM: error: '0'")


@pytest.mark.parametrize("version", ["5.7", "6.3", "7.1"])
def test_native_is_the_active_device_and_not_the_first(aot, version):
    devices = (MI300X, MI350P, RX9070XT)
    for active, expected in enumerate(["gfx942:304", "gfx950:128", "gfx1201:64"]):
        env = FakeHip(aot.folder, *devices, active=active, version=version).env
        assert targets(aot, "--targets", "native", env=env) == [expected]


def test_with_no_gpu_the_error_shows_the_flag(aot):
    result = aot("targets", env=FakeHip(aot.folder).env, status=1)
    assert "--targets" in result.stderr and not messages(result, "warning")


def write_topology(aot, *gpus):
    nodes = ".sysfs/class/kfd/kfd/topology/nodes"
    aot.write(f"{nodes}/0/properties", "cpu_cores_count 96\nsimd_count 0\n")
    for number, (version, cu_count) in enumerate(gpus, start=9):
        aot.write(
            f"{nodes}/{number}/properties",
            f"simd_count {cu_count * 4}\narray_count 32\ncu_per_simd_array 9\nsimd_per_cu 4\n"
            f"gfx_target_version {version}\nunique_id 18446744073709551615\n",
        )


@pytest.fixture
def no_hip(aot):
    """Empty files that come first on the search path make every dlopen of HIP fail."""
    for suffix in ("", ".5", ".6", ".7"):
        aot.write(f"nohip/lib/libamdhip64.so{suffix}", "")
    return {"LD_LIBRARY_PATH": aot.folder / "nohip/lib", "ROCM_PATH": aot.folder / "nohip"}


@pytest.mark.parametrize(
    ("gpu", "expected"), [((90500, 256), "gfx950:256"), ((90010, 104), "gfx90a:104")]
)
def test_with_no_hip_library_the_driver_is_asked(aot, no_hip, gpu, expected):
    write_topology(aot, gpu, gpu)
    assert targets(aot, "--targets", "native", env=no_hip) == [expected]


def test_a_build_for_native_follows_the_device_though_nothing_else_changed(aot, no_hip):
    gemm_project(aot, "M,N,K,kernelName\n1,1,1,k\n")
    for cu_count in 304, 304, 80:
        write_topology(aot, (90402, cu_count))
        report = aot.json("build", "--targets", "native", env=no_hip)
        assert report["targets"] == [f"gfx942:{cu_count}"]


def test_the_driver_cannot_choose_between_different_gpus(aot, no_hip):
    write_topology(aot, (90402, 304), (90500, 256))
    assert "gfx942:304, gfx950:256" in aot("targets", env=no_hip, status=1).stderr


@pytest.mark.parametrize("failure", ["hipGetDevice=999", "hipGetDevice=100"])
def test_a_probe_that_fails_on_a_host_with_a_gpu_is_never_silent(aot, failure):
    write_topology(aot, (90402, 80))
    env = FakeHip(aot.folder, MI308X, fail=failure).env
    result = aot("targets", env=env | {"GPU_ARCHS": "gfx942"})
    assert result.stdout.split() == ["gfx942:304"]
    assert "hipGetDevice failed" in messages(result, "warning")[0]
    assert "hipGetDevice failed" in aot("targets", env=env, status=1).stderr


TABLE = """gfx,cu_num,M,N,K,kernelName
gfx950,128,1,1,1,a
gfx950,256,1,1,1,b
gfx942,,1,1,1,c
,80,1,1,1,d
"""


def test_all_is_what_the_tables_name(aot):
    gemm_project(aot, TABLE)
    expected = ["gfx942:80", "gfx942:304", "gfx950:128", "gfx950:256"]
    assert targets(aot, "--targets", "all") == expected


def test_neither_the_order_of_targets_nor_the_builders_gpu_changes_a_byte(aot):
    gemm_project(aot, TABLE)
    plain = bundle_bytes(aot, "gfx942;gfx950:128;gfx950:256")
    for device in (MI308X, MI355X):
        env = FakeHip(aot.folder, device).env | {"CU_NUM": 64, "GPU_ARCHS": "gfx90a"}
        assert bundle_bytes(aot, "GFX950,gfx950:128,gfx942:304,gfx950", env=env) == plain
