"""A kernel's settings, from the manifest and from the tables beside its code."""

import pytest
from support.projects import gemm_project, lookup, messages

TABLE = "M,N,K,kernelName\n1,1,1,k\n"


def build(aot, provider, *flags, status=0):
    gemm_project(aot, TABLE, provider=f"external = true\n{provider}")
    return aot("build", "aot.toml", "--targets", "gfx942", *flags, status=status)


def test_an_odd_cell_costs_no_other_setting(aot):
    aot.write("s.csv", 'name,dynamic_lds_bytes,note\nunused,1,"1,024"\nk,16384.0,\n')
    provider = 'settings_from = { tables = "s.csv", key = "name" }'
    [warning] = messages(build(aot, provider), "warning")
    assert warning.startswith("s.csv:2: note is '1,024'")
    [kernel] = lookup(aot, "gfx942", M=1, N=1, K=1)["kernels"]
    assert kernel["settings"] == {"dynamic_lds_bytes": "16384"}
    build(aot, provider, "--strict", status=1)


@pytest.mark.parametrize(("tables", "key"), [("s.csv", "nmae"), ("absent.csv", "name")])
def test_a_source_that_gives_nothing_is_reported(aot, tables, key):
    aot.write("s.csv", "name,tile\nk,1\n")
    done = build(aot, f'settings_from = {{ tables = "{tables}", key = "{key}" }}')
    assert f"no table that matches '{tables}' has one, under a column '{key}'" in done.stderr


@pytest.mark.parametrize("size", ["{M}*4", "16 KiB", "0x4000", "-1"])
def test_an_lds_size_that_a_launch_would_pass_over_gets_a_warning(aot, size):
    done = build(aot, f'settings = {{ dynamic_lds_bytes = "{size}" }}')
    assert "t0.csv:2: warning: the setting dynamic_lds_bytes is " in done.stderr
