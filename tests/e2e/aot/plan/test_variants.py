"""A kernel may have a build for each xnack or sramecc setting, and all of them ship."""

import pytest
from support.objects import code_object
from support.offload import offload_bundle
from support.projects import gemm_project, messages

TABLE = "gfx,M,N,K,kernelName\ngfx942,1,1,1,k\n"
BOTH = ("gfx942:xnack+", "gfx942:xnack-")
GENERATOR = """command = ["sh", "-c", 'cp fat "$0"', "{out}", "fat"]"""


def build(aot, **options):
    return aot("build", "--targets", "gfx942", **options)


def assert_each_device_gets_its_own(aot):
    aot("extract", "demo.kbundle", "-o", "out")
    name = aot.json(
        "lookup", "demo.kbundle", "--target", BOTH[0], "--op", "gemm", "M=1", "N=1", "K=1"
    )
    for target in BOTH:
        path = f"out/{target.replace(':', '_')}/{name['kernels'][0]['object']}"
        assert aot.read(path) == code_object(target, "k")


@pytest.mark.parametrize("top", ["", 'objects = ["lib/*"]'])
def test_prebuilt_files_for_two_settings_are_one_object(aot, top):
    for target in BOTH:
        aot.write(f"lib/K-{target.replace(':', '-')}.hsaco", code_object(target, "k"))
    gemm_project(aot, TABLE, provider='prebuilt = "lib/K-{gfx}*.hsaco"', top=top)
    assert not messages(build(aot), "warning")
    assert_each_device_gets_its_own(aot)

    aot.write("lib/K-gfx942-z.hsaco", code_object(BOTH[1], "k", mark=1))
    assert "is in both lib/K-gfx942-xnack-.hsaco and" in build(aot, status=1).stderr


def test_a_generators_builds_for_two_settings_are_both_kept(aot):
    aot.write("fat", offload_bundle({target: code_object(target, "k") for target in BOTH}))
    gemm_project(aot, TABLE, provider=GENERATOR)
    for _ in ("compiled", "cached"):
        build(aot)
        assert_each_device_gets_its_own(aot)

    aot.write(
        "fat",
        offload_bundle({BOTH[0]: code_object(BOTH[0], "k"), BOTH[1]: code_object(BOTH[1], "j")}),
    )
    assert "hold different kernels" in build(aot, status=1).stderr


@pytest.mark.parametrize("provider", ['prebuilt = "fat"', GENERATOR])
def test_a_setting_with_no_code_gets_a_warning(aot, provider):
    aot.write("fat", code_object(BOTH[1], "k"))
    gemm_project(aot, TABLE, provider=provider)
    (warning,) = messages(build(aot), "warning")
    assert "gfx942:sramecc+:xnack+ or gfx942:sramecc-:xnack+ has no code for 1 object" in warning
