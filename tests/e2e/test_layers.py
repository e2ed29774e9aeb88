"""The check that CI runs on includes and the names of types."""

import subprocess
import sys

import pytest
from support.paths import ROOT

pytestmark = pytest.mark.unsanitized

LAYERS = """add_loader_layer(support)
add_layer(aot/cache USES support LINKS z)
add_layer(aot/plan USES support)
add_layer(aot/build USES aot/cache)
"""


def check(aot, name, text, layers=LAYERS):
    aot.write("layers.cmake", layers)
    aot.write(name, text)
    command = [sys.executable, ROOT / "scripts/check_layers.py", aot.folder]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0) == (result.stderr == "")
    return result.stderr.strip()


def test_a_layer_may_include_what_it_uses_at_any_depth(aot):
    assert check(aot, "aot/build/a.cpp", '#include "support/a.h"\n#include <fmt/core.h>') == ""


@pytest.mark.parametrize(
    "header", ['"aot/build/a.h"', '"aot/plan/a.h"', '"../build/a.h"', "<aot/build/a.h>"]
)
def test_any_other_include_fails(aot, header):
    error = check(aot, "aot/cache/a.h", f"\n#include {header}")
    assert error.startswith("aot/cache/a.h:2: error: aot/cache may not include")


def test_an_unlisted_folder_and_a_cycle_fail(aot):
    assert "aot/new is not in layers.cmake" in check(aot, "aot/new/a.h", "")
    cycle = LAYERS.replace("aot/cache USES support", "aot/cache USES aot/build")
    assert "aot/cache uses aot/build, which is not above it" in check(
        aot, "aot/cache/a.h", "", cycle
    )


def test_two_types_of_one_name_fail_unless_one_is_private(aot):
    text = "namespace aot {\nstruct Answer {\n};\n}  // namespace aot\n"
    aot.write("aot/cache/a.h", text)
    assert check(aot, "aot/plan/a.cpp", f"namespace {{\n{text}}}  // namespace\n") == ""
    error = check(aot, "aot/plan/a.h", text)
    assert error == "aot/plan/a.h:2: error: aot/cache/a.h also defines aot::Answer"
