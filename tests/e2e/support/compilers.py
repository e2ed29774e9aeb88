"""Small projects to compile, and programs that stand in for the compiler."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from .objects import code_object
from .paths import CLI

CLANG = shutil.which("clang-22")

# Without HIP's headers the real compiler takes a tenth of the time.
BARE_FLAGS = ["-nogpuinc", "-nogpulib"]
BARE_SOURCE = """\
#include <factor.h>
template <int N> __attribute__((global)) void scale(float* x) { *x *= N * FACTOR; }
"""

MOCK = """\
#!/bin/bash
for argument; do
  [[ $previous == -o ]] && out=$argument
  [[ $argument == --offload-arch=* ]] && arch=${{argument#*=}}
  [[ $argument == -DAITER_AOT_KERNEL=* ]] && n=${{argument//[^0-9]/}}
  previous=$argument
done
home={home}
log() {{ echo "$*" >>"$home/log"; }}
await() {{ until (($(grep -c "^$1" "$home/log") >= $2)); do sleep 0.01; done; }}
emit() {{ cat "$home/$arch.co" - <<<"$n" >"$out"; }}
log start "$n" "$arch"
{body}
"""


def bare_project(aot, count=1, flags=(), folder="."):
    """`count` instantiations, scale<1> and up, of a kernel that includes late/factor.h."""
    aot.write(f"{folder}/scale.hip", BARE_SOURCE)
    aot.write(f"{folder}/late/factor.h", "#define FACTOR 2\n")
    aot.write(
        f"{folder}/aot.toml",
        f"""name = "demo"
[compile]
flags = {[*BARE_FLAGS, *flags]}
include_dirs = ["early", "late"]
[[op]]
name = "scale"
matrix = {{ n = {list(range(1, count + 1))} }}
[[op.provider]]
source = "scale.hip"
instantiate = "scale<{{n}}>"
""",
    )


def one_op(aot, provider, matrix="n = [1]", flags=()):
    aot.write(
        "aot.toml",
        f'name = "demo"\n[compile]\nflags = {list(flags)}\n[[op]]\nname = "op"\n'
        f'matrix = {{ {matrix} }}\n[[op.provider]]\nsource = "k.hip"\n{provider}\n',
    )


def write_program(aot, name, text):
    path = aot.write(name, text)
    path.chmod(0o755)
    return path


class Mock:
    """A compiler that logs its start, and then runs the shell code `body`.

    There, $n is the job's number, `log` adds a line, and `emit` writes a good object to $out.
    `await WORD COUNT` waits until so many lines of the log start with the word.
    """

    def __init__(self, aot, body="emit", name="mock"):
        self.home = aot.folder / name
        for arch in ("gfx942", "gfx950"):
            aot.write(f"{name}/{arch}.co", code_object(arch, "scale"))
        self.path = write_program(aot, f"{name}/cc", MOCK.format(home=self.home, body=body))
        self.flags = ("--compiler", self.path)

    def lines(self, first_word=None):
        log = self.home / "log"
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [line for line in lines if first_word in (None, line[0])]

    def started(self):
        return [int(line[1]) for line in self.lines("start")]

    def forget(self):
        (self.home / "log").unlink()

    def most_at_once(self, skip=0):
        """For a body that logs `end`. The first `skip` lines count, but set no record."""
        running = most = 0
        for number, line in enumerate(self.lines()):
            running += {"start": 1, "end": -1}.get(line[0], 0)
            most = max(most, running) if number >= skip else 0
        return most


def build(aot, *flags, targets="gfx942", **options):
    """Builds, and returns how many jobs were compiled and how many were cached."""
    jobs = aot.json("build", "--targets", targets, *flags, **options)["jobs"]
    return jobs["compiled"], jobs["cached"]


def start_build(aot, *flags, **options):
    command = [CLI, "build", "--targets", "gfx942", *map(str, flags)]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    return subprocess.Popen(command, cwd=aot.folder, env=aot.env, **options)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def rewrite_keeping_mtime(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
