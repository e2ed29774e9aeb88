"""Every file that can change a job's object is in its key, or else the job is not cached."""

import pytest
from support.compilers import BARE_FLAGS, CLANG, build, one_op, write_program
from support.cuda import needs_cuda
from support.programs import run

pytestmark = pytest.mark.unsanitized

KERNEL = 'extern "C" __attribute__((global)) void k(int* p) { *p = V; }\n'


def project(aot, flags, source=KERNEL):
    aot.write("k.hip", source)
    one_op(aot, "", flags=[*BARE_FLAGS, *flags])


def log_of(aot, *flags, **options):
    return aot("build", "--targets", "gfx942", "--explain", *flags, **options).stderr


def assert_noticed(aot, name, text, *flags, **options):
    """The job is cached, and compiled again to other bytes once the file holds `text`."""
    assert [build(aot, *flags, **options) for _ in range(2)] == [(1, 0), (0, 1)]
    first = aot.read("demo.kbundle")
    aot.write(name, text)
    assert build(aot, *flags, **options) == (1, 0)
    assert aot.read("demo.kbundle") != first


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        (["--config=./sub/v.cfg"], {}),
        (["--config", "sub/v.cfg"], {}),
        (["@a"], {"a": "-O2 @b", "b": "'@sub/v.cfg'"}),
        (["@a"], {"a": "\ufeff@sub/v.cfg"}),
        (["@a"], {"a": "--config=./sub/a.cfg", "sub/a.cfg": "# it's / here\n@v.cfg"}),
        (["--config=./sub/a.cfg"], {"sub/a.cfg": "@<CFGDIR>/v.cfg"}),
        (["-Wp,@sub/v.cfg"], {}),
    ],
)
def test_a_file_of_flags_is_noticed_at_any_depth(aot, flags, files):
    for name, text in {"sub/v.cfg": "-DV=1", **files}.items():
        aot.write(name, text)
    project(aot, flags)
    assert_noticed(aot, "sub/v.cfg", "-DV=2")


def test_a_file_of_flags_that_a_wrapper_adds_is_noticed(aot):
    aot.write("v.rsp", "-DV=1")
    project(aot, [])
    wrapper = write_program(aot, "cc", f'#!/bin/sh\nexec {CLANG} @v.rsp "$@"\n')
    assert_noticed(aot, "v.rsp", "-DV=2", "--compiler", wrapper)


@pytest.mark.parametrize("flags", [["-Wl,--script=a.lds"], ["-Xoffload-linker", "-Ta.lds"]])
def test_a_linker_script_is_noticed_through_another(aot, flags):
    aot.write("a.lds", "INCLUDE b.lds\n")
    aot.write("b.lds", "mark = 1;\n")
    project(aot, ["-DV=1", *flags])
    assert [build(aot) for _ in range(2)] == [(1, 0), (0, 1)]
    aot.write("b.lds", "mark = 2;\n")
    assert "b.lds changed" in log_of(aot)


def test_a_file_that_a_variable_names_is_noticed(aot):
    aot.write("a.lds", "mark = 1;\n")
    project(aot, ["-DV=1"])
    env = {"CCC_OVERRIDE_OPTIONS": "#^-Ta.lds ^-Xoffload-linker"}
    assert_noticed(aot, "a.lds", "mark = 2;\n", env=env)


def test_a_file_that_has_embed_asks_about_is_noticed(aot):
    choice = '#if __has_embed("data.bin")\n#define V 2\n#else\n#define V 1\n#endif\n'
    project(aot, [], choice + KERNEL)
    assert_noticed(aot, "data.bin", "x")


def test_an_embedded_file_is_noticed(aot):
    aot.write("blobs/data.bin", "x")
    project(aot, ["--embed-dir=blobs"], f"constexpr int V =\n#embed <data.bin>\n;\n{KERNEL}")
    assert_noticed(aot, "blobs/data.bin", "y")


def test_a_job_with_a_plugin_is_not_cached(aot):
    aot.write("plugin.c", "int nothing;")
    run("cc", "-shared", aot.folder / "plugin.c", "-o", aot.folder / "plugin.so")
    project(aot, ["-DV=1", "-fplugin=./plugin.so"])
    assert "a flag names ./plugin.so, which may bring in other files" in log_of(aot)
    assert build(aot) == (1, 0)


def test_a_job_whose_flag_names_a_folder_is_cached_only_if_that_holds_headers(aot):
    aot.write("tools/v.h", "")
    project(aot, ["-DV=1", "-Btools"])
    assert "a flag names the folder tools" in log_of(aot)
    assert build(aot) == (1, 0)
    project(aot, ["-DV=1", "-isystem", "tools", "-I.", "-DNAME=tools", "-ffile-prefix-map=/=."])
    assert [build(aot) for _ in range(2)] == [(1, 0), (0, 1)]


def test_a_named_folder_that_appears_is_noticed(aot):
    project(aot, ["-DV=1", "-Btools"])
    build(aot)
    (aot.folder / "tools").mkdir()
    assert "tools is new" in log_of(aot)


@pytest.mark.parametrize(
    ("prepare", "swap"),
    [
        ("ln -s a inc", "ln -sfn b inc"),
        ("ln -s a near; ln -s near inc", "ln -sfn b near"),
        ("mv a inc", "mv inc old; mv b inc"),
        ("mv a inc", "mv inc old; mv b inc; touch inc/new"),
        ("mkdir up; mv a up/a; ln -s up/a inc", "mkdir new; mv b new/a; mv up old; mv new up"),
    ],
)
def test_an_include_folder_that_is_swapped_during_the_build_is_noticed(aot, prepare, swap):
    aot.write("a/v.h", "#define V 1\n")
    aot.write("b/v.h", "#define V 2\n")
    project(aot, ["-Iinc"], "#include <v.h>\n" + KERNEL)
    launcher = write_program(aot, "launch", f'#!/bin/sh\n"$@" || exit\n{swap}\n')
    run("sh", "-c", f"cd '{aot.folder}' && {prepare}")
    assert "inc/v.h changed during the build" in log_of(aot, "--launcher", launcher)
    assert build(aot) == (1, 0)


def test_files_that_come_and_go_beside_the_sources_do_not_stop_the_caching(aot):
    aot.write("inc/v.h", "#define V 1\n")
    project(aot, ["-Iinc"], "#include <v.h>\n" + KERNEL)
    launcher = write_program(aot, "launch", '#!/bin/sh\ntouch log ../log inc/log\nexec "$@"\n')
    assert [build(aot, "--launcher", launcher), build(aot)] == [(1, 0), (0, 1)]


@needs_cuda
def test_nvccs_file_of_options_is_noticed(aot):
    aot.write("a.txt", "--options-file b.txt")
    aot.write("b.txt", "-DV=1")
    aot.write("k.hip", KERNEL)
    one_op(aot, "", flags=["--options-file=a.txt"])
    assert_noticed(aot, "b.txt", "-DV=2", targets="sm_90")
