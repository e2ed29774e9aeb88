"""Units that open with the same library headers share a precompiled one, which changes no code."""

import pytest
from support.launcher import HIP, arch_flags, assert_as_plain, counts, plain, through_cc

pytestmark = pytest.mark.unsanitized

COMMAND = [*HIP, "-std=c++20", *arch_flags("gfx942"), "-c", "k.hip"]
KERNEL = "__global__ void k(int* x) { *x = VALUE; }\n"
RUNTIME = "#include <hip/hip_runtime.h>\n"

# Clang 22 gives every call the first specialization, if the class is precompiled.
PICKER = """\
#pragma once
template <class T> struct Picker {
  template <int N> static constexpr int get();
  template <> constexpr int get<1>() { return 111; }
  template <> constexpr int get<2>() { return 222; }
};
"""


def headers(aot):
    return list(aot.folder.glob(".home/.cache/aiter-aot/v1/headers/*/headers.pch"))


def headers_made(aot, text, *flags, values=(1, 2, 3)):
    aot.write("k.hip", text + KERNEL)
    reports = [assert_as_plain(aot, *COMMAND, *flags, f"-DVALUE={value}") for value in values]
    assert all(counts(report) == (1, 0, 0) for report in reports)
    assert not any("plain command" in report["errors"] for report in reports)
    return [report["precompiled_headers"] for report in reports]


def pytorch_with(aot, text):
    """Flags for a folder that passes for PyTorch's."""
    aot.write("torch/torch/csrc/api/include/torch/version.h", "")
    aot.write("torch/torch/extension.h", text)
    return ["-I", aot.folder / "torch"]


def test_the_second_unit_makes_one_for_each_pass_and_the_third_none(aot):
    # glibc 2.28's <assert.h> declares its functions again each time, and so cannot be shared.
    aot.write(
        "own.h",
        "#ifndef OWN_H\n#define OWN_H\n#undef NDEBUG\n"
        "#ifdef _ASSERT_H_DECLS\n#include <cassert>\n#endif\n"
        "#include <map>\nint own();\n#endif\n",
    )
    assert headers_made(aot, RUNTIME + '#include "own.h"\nint f() { return own(); }\n') == [0, 2, 0]
    text = headers(aot)[0].with_suffix(".h").read_text()
    assert text.endswith("#include <map>\n") and "OWN_H" not in text


def test_a_macro_that_the_headers_read_keeps_units_apart(aot):
    flags = pytorch_with(aot, "constexpr int seen = VALUE;\n")
    text = RUNTIME + "#include <torch/extension.h>\n__device__ int copy = seen;\n"
    assert headers_made(aot, text, *flags, values=(1, 2)) == [0, 0]


def test_a_source_that_would_read_differently_after_them_gets_none(aot):
    text = "#ifdef EOF\n#define SEEN 1\n#else\n#define SEEN 0\n#endif\n"
    text += "#ifdef _GLIBCXX_MAP\n#define LATE 1\n#else\n#define LATE 0\n#endif\n#include <map>\n"
    assert headers_made(aot, text + RUNTIME + "__device__ int late = LATE;\n", values=(1, 2)) == [
        0,
        0,
    ]


@pytest.mark.parametrize("place", ["own", "system", "pytorch", "forced"])
def test_what_clang_gets_wrong_is_never_precompiled(aot, place):
    aot.write("inc/picker.h", PICKER)
    include, flags = {
        "own": ("#include <picker.h>\n", ["-I", aot.folder / "inc"]),
        "system": ("#include <picker.h>\n", ["-isystem", aot.folder / "inc"]),
        "pytorch": ("#include <torch/extension.h>\n", pytorch_with(aot, PICKER)),
        "forced": ("", ["-include", aot.folder / "inc/picker.h"]),
    }[place]
    use = "__device__ int picked[] = {Picker<int>::get<1>(), Picker<int>::get<2>()};\n"
    made = headers_made(aot, RUNTIME + include + use, *flags, values=(1, 2))
    assert made == ([0, 2] if place in ("own", "system") else [0, 0])


def test_one_such_specialization_is_no_obstacle(aot):
    picker = PICKER.replace("get();", "get() { return N; }").replace(
        "template <> constexpr int get<2>", "int other"
    )
    text = RUNTIME + "#include <torch/extension.h>\n"
    text += "__device__ int picked[] = {Picker<int>::get<1>(), Picker<int>::get<2>()};\n"
    assert headers_made(aot, text, *pytorch_with(aot, picker), values=(1, 2)) == [0, 2]


def test_a_changed_library_header_gets_another(aot):
    text = RUNTIME + "#include <torch/extension.h>\n__device__ int copy = seen;\n"
    for value in 1, 2:
        flags = pytorch_with(aot, f"#pragma once\nconstexpr int seen = {value};\n")
        assert headers_made(aot, text, *flags, values=(1, 2)) == [0, 2]


@pytest.mark.parametrize(
    ("library", "own", "is_shared"),
    [
        ("#warning old", "", True),
        ("#warning old", "int g() { int unused; return 0; }", True),
        ("#warning old", "#warning mine", False),
        ("inline int f() { int unused; return 0; }", "", False),
        (
            "template <class T> int f(T x) { return x << 40; }",
            "int g() { return f(1); }",
            False,
        ),
    ],
)
def test_a_librarys_warnings_stay_as_they_are(aot, library, own, is_shared):
    flags = [*pytorch_with(aot, f"#pragma once\n{library}\n"), "-Wall"]
    aot.write("k.hip", f"{RUNTIME}#include <torch/extension.h>\n{own}\n{KERNEL}")
    for value in 1, 2:
        command = [*COMMAND, *flags, f"-DVALUE={value}"]
        expected = plain(aot, *command).stderr
        assert "warning" in expected and aot("cc", *command).stderr == expected
    if is_shared:
        assert counts(through_cc(aot, *command, flags=["--no-pch"])) == (1, 0, 0)


def test_a_damaged_one_is_made_again(aot):
    headers_made(aot, RUNTIME, values=(1, 2))
    for header in headers(aot):
        with open(header, "r+b") as file:
            file.seek(header.stat().st_size // 2)
            file.write(b"damage")
    assert headers_made(aot, RUNTIME, values=(3,)) == [2]


def test_no_pch_makes_none_and_takes_nothing_that_was_made_with_one(aot):
    headers_made(aot, RUNTIME, values=(1, 2))
    report = assert_as_plain(aot, *COMMAND, "-DVALUE=2", flags=["--no-pch"])
    assert counts(report) == (1, 0, 0)


def with_late_overload(aot, scope):
    """A library's template is instantiated before the overload that the unit adds."""
    library = """struct Tag {};
template <class T> __host__ __device__ int hook(T) { return 1; }
template <class T> __host__ __device__ int call(T tag) { return hook(tag); }
__host__ __device__ inline int use() { return call(Tag()); }
"""
    text = RUNTIME + "#include <torch/extension.h>\n"
    text += scope + " { __host__ __device__ inline int hook(Tag) { return 2; }\n"
    aot.write("k.hip", text + "__global__ void k(int* x) { *x = VALUE * use(); } }\n")
    return [*COMMAND, *pytorch_with(aot, f"#pragma once\n{scope} {{ {library} }}\n")]


def test_a_unit_that_adds_to_a_librarys_namespace_gets_none(aot):
    command = with_late_overload(aot, "namespace lib")
    for value in 1, 2:
        assert assert_as_plain(aot, *command, f"-DVALUE={value}")["precompiled_headers"] == 0


def test_check_shortcuts_finds_a_header_that_changes_the_code_and_mends_it(aot):
    command = with_late_overload(aot, 'extern "C++"')
    checking = ["--check-shortcuts"]
    first = through_cc(aot, *command, "-DVALUE=1", flags=checking)
    assert first["shortcuts"] == {"checked": 1, "differ": 0}
    second = through_cc(aot, *command, "-DVALUE=2", flags=checking, status=1)
    assert second["shortcuts"] == {"checked": 1, "differ": 1}
    assert "k.hip: error: its object differs from that of the plain command" in second["errors"]
    mended = through_cc(aot, *command, "-DVALUE=2", flags=checking)
    assert counts(mended) == (0, 1, 0) and mended["shortcuts"]["differ"] == 0
