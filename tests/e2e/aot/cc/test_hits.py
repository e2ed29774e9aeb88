"""When `cc` reuses a pass, and when it must not."""

import shutil
import time

import pytest
from support.compilers import rewrite_keeping_mtime, write_program
from support.launcher import (
    BARE,
    BARE_KERNEL,
    BARE_PRELUDE,
    TWO,
    arch_flags,
    assert_as_plain,
    counts,
    plain,
    through_cc,
)

pytestmark = pytest.mark.unsanitized

COMMAND = [*BARE, *TWO, "-Iearly", "-Ilate", "-c", "k.hip"]


@pytest.fixture
def built(aot):
    aot.write("k.hip", "#include <factor.h>\n" + BARE_KERNEL)
    aot.write("late/factor.h", "#define FACTOR 2\n")
    (aot.folder / "early").mkdir()
    assert counts(assert_as_plain(aot, *COMMAND)) == (2, 0, 0)


def explained(aot, *command, **options):
    return assert_as_plain(aot, *(command or COMMAND), flags=["--explain"], **options)


def test_adding_an_arch_compiles_only_its_device_pass(aot, built):
    targets = ["--targets", "gfx90a:104;gfx942;gfx950"]
    report = assert_as_plain(aot, *COMMAND, *arch_flags("gfx950"), flags=targets)
    assert counts(report) == (1, 2, 0)
    assert counts(report, "host_jobs") == (0, 1, 0)


def test_dropping_one_compiles_nothing(aot, built):
    report = through_cc(aot, *COMMAND, "-cuid=one", flags=["--targets", "gfx942"])
    assert counts(report) == (0, 1, 1)


def test_a_hit_runs_no_program(aot):
    aot.write("k.hip", "#define FACTOR 2\n" + BARE_KERNEL)
    log = write_program(aot, "bin/clang++", '#!/bin/sh\necho >>"$0"_log\nexec clang++-22 "$@"\n')
    for _ in range(3):
        through_cc(aot, log, *BARE[1:], *TWO, "-c", "k.hip")
    assert aot.read("bin/clang++_log") == b"\n"


def test_a_changed_header_is_seen_whatever_its_mtime(aot, built):
    rewrite_keeping_mtime(aot.folder / "late/factor.h", "#define FACTOR 3\n")
    assert "k.hip for gfx942: late/factor.h changed" in explained(aot)["errors"]


def test_a_header_that_hides_another_is_seen(aot, built):
    aot.write("early/factor.h", "#define FACTOR 3\n")
    assert "early/factor.h is new on the include path" in explained(aot)["errors"]


def test_a_header_of_one_arch_spoils_only_that_pass(aot):
    aot.write(
        "k.hip",
        '#ifdef __gfx942__\n#include "own.h"\n#else\n#define FACTOR 2\n#endif\n' + BARE_KERNEL,
    )
    for factor, outcome in (3, (2, 0, 0)), (4, (1, 1, 0)):
        aot.write("own.h", f"#define FACTOR {factor}\n")
        assert counts(assert_as_plain(aot, *COMMAND)) == outcome


def test_stamps_hide_no_change(aot):
    """They are taken only of many files, and only of those that are two seconds old."""
    for n in range(40):
        aot.write(f"late/h{n}.h", f"#define H{n} 2\n")
    aot.write("early/other.h", "")
    includes = "".join(f"#include <h{n}.h>\n" for n in range(40))
    aot.write("k.hip", includes + "#define FACTOR H7 * H8\n" + BARE_KERNEL)
    newest = (aot.folder / "k.hip").stat().st_ctime
    time.sleep(max(0, newest + 2.1 - time.time()))
    assert counts(explained(aot)) == (2, 0, 0)
    assert counts(explained(aot)) == (0, 2, 0)
    aot.write("early/h8.h", "#define H8 5\n")
    assert "early/h8.h is new" in explained(aot)["errors"]
    (aot.folder / "early/h8.h").unlink()
    rewrite_keeping_mtime(aot.folder / "late/h7.h", "#define H7 3\n")
    assert counts(explained(aot)) == (2, 0, 0)


@pytest.mark.parametrize(
    "script", ['$MY_FLAGS "$@"', '$(cat {home}/flags) "$@"', '$(cat "$(dirname "$0")/flags") "$@"']
)
def test_a_wrappers_own_flags_are_seen(aot, script):
    aot.write("k.hip", BARE_KERNEL)
    text = "#!/bin/sh\nexec clang++-22 " + script.format(home=aot.folder / "bin")
    wrapper = write_program(aot, "bin/hipcc", text + "\n")
    for flag in "-DFACTOR=2", "-DFACTOR=3":
        if "cat" in script:
            aot.write("bin/flags", flag)
        env = {"MY_FLAGS": flag} if "MY_FLAGS" in script else {}
        report = assert_as_plain(aot, wrapper, *BARE[1:], *TWO, "-c", "k.hip", env=env)
        assert counts(report) == (2, 0, 0)


@pytest.mark.parametrize("macro", ["__TIME__", "__DATE__", "__TIMESTAMP__"])
def test_a_unit_that_has_the_date_is_not_cached(aot, macro):
    aot.write("k.hip", f"{BARE_PRELUDE}__device__ char when[] = {macro};\n")
    for _ in range(2):
        report = through_cc(aot, *COMMAND, flags=["--explain"])
        assert counts(report) == (2, 0, 0) and "it uses __DATE__" in report["errors"]


def test_a_damaged_cache_is_a_miss(aot, built):
    for entry in (aot.folder / ".home/.cache/aiter-aot/v1/objects").iterdir():
        data = bytearray(entry.read_bytes())
        data[len(data) // 2] ^= 1
        entry.write_bytes(data)
    assert counts(explained(aot)) == (2, 0, 0)
    assert counts(explained(aot)) == (0, 2, 0)


def in_checkouts(aot, code, *flags, header=""):
    """Compiles in two checkouts, as CMake would, and gives the report of the second."""
    for checkout, build in ("one", "one/build"), ("the other", "the other/out/release"):
        top = aot.folder / checkout
        aot.write(
            f"{checkout}/src/k.hip", f"{BARE_PRELUDE}#include <config.h>\n#include <k.h>\n{code}"
        )
        aot.write(f"{checkout}/k.h", header)
        aot.write(f"{build}/made/config.h", "#define FACTOR 2\n")
        folder = aot.folder / build
        command = [*BARE, *TWO, f"-I{top}", f"-I{folder}/made", "-MD", "-Wall"]
        command += [*(flag.format(top=top) for flag in flags), "-c", top / "src/k.hip"]
        expected = (
            plain(aot, *command, "-o", "k.o", cwd=folder).stderr,
            (folder / "k.d").read_text(),
        )
        (folder / "k.d").rename(folder / "plain.d")
        report = assert_as_plain(aot, *command, cwd=folder, flags=["--explain"])
        done = aot("cc", *command, "-cuid=one", "-o", "k.o", cwd=folder)
        assert (done.stderr, (folder / "k.d").read_text()) == expected
    return report


def test_hits_hold_across_checkouts_and_build_folders(aot):
    report = in_checkouts(aot, "__global__ void k(int* x) { int unused; *x = FACTOR; }\n")
    assert (counts(report), counts(report, "host_jobs")) == ((0, 2, 0), (0, 1, 0))


@pytest.mark.parametrize(
    "code",
    [
        "__device__ char name[] = __FILE__;",
        "__global__ void k(int* x) { *x = sizeof(__FILE__); }",
        "__global__ void k(int* x) { *x = __builtin_strlen(__builtin_FILE()); }",
        "constexpr int size(const char* s, int) { return *s ? 1 + size(s + 1, 0) : 0; }\n"
        "__global__ void k(int* x) { *x = size(__FILE__, __LINE__); }",
        "__device__ void store(int* x, const char* s) { while (*s++) ++*x; }\n"
        "__global__ void k(int* x) { store(x, __FILE__); }",
        "__global__ void k(int* x) { *x = where(); }",
    ],
)
def test_but_not_where_the_path_is_part_of_the_code(aot, code):
    header = "constexpr int where() { return sizeof __FILE__; }\n" if "where" in code else ""
    report = in_checkouts(aot, code + "\n", header=header)
    assert counts(report) == (2, 0, 0) and "it depends on where" in report["errors"]


def test_a_path_that_only_the_host_reports_spoils_only_its_pass(aot):
    code = "void fail(const char*, int);\nvoid f() { fail(__FILE__, __LINE__); }\n"
    code += "__global__ void k() {}\n"
    report = in_checkouts(aot, code)
    assert (counts(report), counts(report, "host_jobs")) == ((0, 2, 0), (1, 0, 0))


def test_a_mapped_path_spoils_nothing(aot):
    report = in_checkouts(aot, "__device__ char name[] = __FILE__;\n", "-fmacro-prefix-map={top}=.")
    assert report["jobs"]["compiled"] == 2  # the folder of config.h lies elsewhere in the map
    shutil.copytree(aot.folder / "one", aot.folder / "third")
    for top in aot.folder / "one", aot.folder / "third":
        flags = ["-g", f"-ffile-prefix-map={top}=.", f"-I{top}", f"-I{top}/build/made"]
        report = assert_as_plain(
            aot, *BARE, *TWO, *flags, "-c", top / "src/k.hip", cwd=top / "build"
        )
    assert counts(report) == (0, 2, 0)


@pytest.mark.parametrize("flags", [["-g"], ["-g", "-gz"]], ids=" ".join)
def test_debug_information_keeps_its_own_paths(aot, flags):
    assert counts(in_checkouts(aot, "__global__ void k() {}\n", *flags)) == (2, 0, 0)


def test_a_header_is_followed_through_the_folder_that_led_to_it(aot):
    """<inner/v.h> is found from "outer", though "outer/inner" is on the include path too."""
    aot.write("k.hip", "#include <inner/factor.h>\n" + BARE_KERNEL)
    aot.write("outer/inner/factor.h", "#define FACTOR 2\n")
    aot.write("other/inner/factor.h", "#define FACTOR 3\n")
    for outer in "outer", "other":
        flags = [f"-I{aot.folder / outer}", f"-I{aot.folder}/outer/inner"]
        assert counts(assert_as_plain(aot, *BARE, *TWO, *flags, "-c", "k.hip")) == (2, 0, 0)


def test_an_absolute_include_is_not_taken_to_move(aot):
    text = f'#include "{aot.folder}/one/factor.h"\n{BARE_KERNEL}'
    for checkout in "one", "two":
        aot.write(f"{checkout}/k.hip", text)
        aot.write(f"{checkout}/factor.h", "#define FACTOR 2\n")
    assert_as_plain(aot, *BARE, *TWO, "-c", aot.folder / "one/k.hip")
    aot.write("one/factor.h", "#define FACTOR 3\n")
    assert counts(assert_as_plain(aot, *BARE, *TWO, "-c", aot.folder / "two/k.hip")) == (2, 0, 0)
