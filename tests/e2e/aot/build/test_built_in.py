"""The main job: the built-in project through the real compiler."""

import re

import pytest
from support.programs import run
from support.projects import kernel_for

pytestmark = pytest.mark.unsanitized


def test_the_built_in_project_is_built_and_served_for_two_gpus(aot):
    result = aot("build", "--targets", "gfx942:304;gfx950:256", "--check-shortcuts")
    assert "shortcuts: 70 checked, 0 differ" in result.stdout
    assert "built-in project" in result.stderr
    assert "jobs: 70 planned, 26 skipped" in result.stdout
    aot("verify", "builtin.kbundle")
    shape = {"op": "gemm_a8w8", "bundle": "builtin.kbundle", "M": 120, "N": 4096, "K": 4096}
    assert kernel_for(aot, "gfx942:304", **shape) == "gemm_a8w8_32x64x256"
    assert kernel_for(aot, "gfx950:256", **shape) == "gemm_a8w8_32x64x512"

    aot("extract", "builtin.kbundle", "-o", "out")
    objects = sorted((aot.folder / "out").glob("*/*/*"))
    assert len(objects) == 70
    notes = run("llvm-readelf-22", "--notes", *objects)
    assert (
        re.findall(r"(?:vgpr_spill_count|private_segment_fixed_size): +(\d+)", notes) == ["0"] * 140
    )
    for op in ("gemm_a8w8", "gemm_bf16", "attention_fwd"):
        for arch in ("gfx942", "gfx950"):
            assert "v_mfma" in run(
                "llvm-objdump-22", "-d", min((aot.folder / "out" / arch / op).iterdir())
            )


def test_the_profiles_nest(aot):
    def ops(profile):
        report = aot.json("coverage", "--profile", profile, "--targets", "gfx942")
        return {op["name"] for op in report["ops"]}

    assert ops(0) - ops(2) == {"rmsnorm_bwd"}
    assert ops(1) == {"gemm_a8w8", "gemm_bf16", "rmsnorm_fwd", "attention_fwd"}
    assert ops(3) == {"attention_fwd", "attention_varlen_fwd"}


def test_every_command_has_help_with_examples(aot):
    commands = re.findall(r"^  ([a-z]+) ", aot("--help").stdout, re.M)
    assert {"build", "targets", "lookup", "pack", "wheel"} <= set(commands)
    for command in commands:
        assert f"Examples:\n  aiter-aot {command}" in aot(command, "--help").stdout
    assert "--help" in aot("build", "--no-such-flag", status=2).stderr
