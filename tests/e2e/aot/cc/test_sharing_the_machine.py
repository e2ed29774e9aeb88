"""Launchers share one budget of memory and of job slots."""

import subprocess

import pytest
from support.compilers import Mock, is_running, wait_until, write_program
from support.launcher import TWO, counts, hooked
from support.paths import CLI

pytestmark = pytest.mark.unsanitized

# It names itself for the compiler's steps, so that it can log the start and the end of each pass.
DRIVER = """\
#!/bin/bash
home={home}
log() {{ echo "$*" >>"$home/log"; }}
await() {{ until (($(grep -c "^$1" "$home/log") >= $2)); do sleep 0.01; done; }}
if [[ $1 == -### ]]; then
  clang++-22 "$@" 2>&1 | sed "s#^ \\"[^\\"]*clang[-0-9]*\\" \\"-cc1\\"# \\"$0\\" \\"-cc1\\"#"
elif [[ $1 == -cc1 && " $* " == *" -emit-obj "* ]]; then
  log start $$
  {body}
  log end
  exec clang-22 "$@"
else
  exec clang++-22 "$@"
fi
"""


class Driver(Mock):
    def __init__(self, aot, body):
        self.home = aot.folder / "bin"
        self.path = write_program(aot, "bin/clang++", DRIVER.format(home=self.home, body=body))
        aot.write("k.hip", "int host_only;\n")

    def command(self, n):
        flags = ["-x", "hip", "-nogpuinc", "-nogpulib", *TWO, f"-DN={n}"]
        return [str(word) for word in (CLI, "cc", self.path, *flags, "-c", "k.hip", "-o", f"{n}.o")]


def run_make(aot, driver, units, *make_flags, flags=()):
    rules = [f"{n}.o:\n\t+{' '.join(driver.command(n))}\n" for n in range(units)]
    aot.write(
        "Makefile", "all: " + " ".join(f"{n}.o" for n in range(units)) + "\n" + "".join(rules)
    )
    return hooked(aot, "make", *make_flags, flags=["--targets", "gfx90a:104;gfx942", *flags])


def test_the_passes_of_one_command_run_side_by_side(aot):
    driver = Driver(aot, "await start 3")
    assert counts(
        hooked(aot, *driver.command(0), flags=["--targets", "gfx90a:104;gfx942", "-j", 3])
    ) == (2, 0, 0)
    assert driver.most_at_once() == 3


@pytest.mark.parametrize(
    ("make_flags", "flags", "most"),
    [
        (["-j16"], ["-j", 16, "--memory", "100MB"], 1),
        (["-j16"], ["-j", 2], 2),
        (["-j2"], ["-j", 16], 2),
        (["-j1"], ["-j", 16], 1),
    ],
)
def test_all_launchers_together_keep_to_the_memory_the_slots_and_the_jobserver(
    aot, make_flags, flags, most
):
    driver = Driver(aot, f"await start {most}; sleep 0.05")
    assert counts(run_make(aot, driver, 4, *make_flags, flags=flags)) == (8, 0, 0)
    assert driver.most_at_once() == most


def test_a_pass_that_is_killed_is_tried_again(aot):
    driver = Driver(aot, '(($(grep -c ^start "$home/log") > 2)) || kill -9 $$')
    report = hooked(
        aot, *driver.command(0), flags=["--targets", "gfx90a:104;gfx942", "-j", 1, "--explain"]
    )
    assert counts(report) == (2, 0, 0) and "plain command" not in report["errors"]


def test_a_killed_launcher_leaves_no_compiler_and_no_lease(aot):
    driver = Driver(aot, '[[ -e "$home/go" ]] || exec sleep 1000')
    env = aot.env | {"MAX_JOBS": "1"}
    launcher = subprocess.Popen(driver.command(0), cwd=aot.folder, env=env)
    wait_until(driver.started)
    launcher.kill()
    launcher.wait()
    wait_until(lambda: not is_running(driver.started()[0]))
    aot.write("bin/go", "")
    aot(*driver.command(0)[1:], env={"MAX_JOBS": 1})


def test_a_pass_that_hangs_is_ended_by_the_timeout(aot):
    driver = Driver(aot, "exec sleep 1000")
    flags = ["--targets", "gfx942", "--timeout", "2s"]
    report = hooked(aot, *driver.command(0), flags=flags, status=1)
    assert "k.hip: error: the compiler timed out" in report["errors"]
