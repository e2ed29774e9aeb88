"""The help's groups, and what the Tab key does in real shells."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess

import pytest
from support.paths import CLI, GOLDEN
from support.programs import install_component

# What is typed before a Tab, and the words that the line then has.
TYPED = {
    "cov": "coverage",
    "slim --mode la": "slim --mode lazy",
    "slim --mode=pr": "slim --mode=prune",
    "build --dry": "build --dry-run",
    "build --targets gfx942,gfx95": "build --targets gfx942,gfx950",
    "lookup v1.kbundle --op ge": "lookup v1.kbundle --op gemm",
    "lookup v1.kbundle --target gfx942:3": "lookup v1.kbundle --target gfx942:304",
    "verify v1.k": "verify v1.kbundle",
    "build -o v1.k": "build -o v1.kbundle",
}


@pytest.fixture
def env(aot):
    shutil.copy(GOLDEN / "v1.kbundle", aot.folder)
    return aot.env | {"PATH": f"{CLI.parent}:{aot.env['PATH']}", "TERM": "vt100"}


def need(shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}, which scripts/setup --tests installs on Debian")


def words(aot, *typed):
    return [line.split("\t")[0] for line in aot("__complete", *typed).stdout.splitlines()]


def test_the_help_groups_every_command_by_task(aot):
    groups = dict(
        re.findall(r"^(\w.*):\n((?:  [a-z]+ .*\n(?:   .*\n)*)+)", aot("--help").stdout, re.M)
    )
    commands = {task: re.findall(r"^  ([a-z]+) ", text, re.M) for task, text in groups.items()}
    assert commands["Shrink what is built already"] == ["slim", "pack"]
    assert "Subcommands" not in commands
    assert [name for names in commands.values() for name in names] == words(aot, "")


def test_every_flag_in_the_help_is_completed(aot):
    for command in words(aot, ""):
        shown = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", aot(command, "--help").stdout, re.M))
        assert shown == set(words(aot, command, "--")), command


def test_another_programs_arguments_and_a_bad_bundle_give_nothing(aot):
    aot.write("bad.kbundle", "text")
    assert words(aot, "build", "--", "make", "--") == []
    assert words(aot, "cc", "--targets", "gfx942", "hipcc", "--") == []
    assert words(aot, "cc", "--targets", "gfx942", "--exp") == ["--explain"]
    assert words(aot, "lookup", "bad.kbundle", "--op", "") == []
    assert words(aot, "no-such-command", "-") == words(aot) == []
    assert "bash" in aot("completion", "csh", status=2).stderr


def type_into(shell, keys, **options):
    """Runs an interactive shell on a terminal until the keys make it exit."""
    terminal, inner = pty.openpty()
    streams = {"stdin": inner, "stdout": inner, "stderr": inner}
    with subprocess.Popen(["setsid", "--ctty", "--wait", *shell], **streams, **options) as process:
        try:
            screen = b""
            for number, line in enumerate(keys):
                # Keys that come before the prompt would go to the terminal, and not to the editor.
                while screen.count(b"\nready> ") < number or b"ready> " not in screen:
                    assert select.select([terminal], [], [], 60)[0], screen
                    screen = re.sub(
                        rb"\x1b\[[\d?;]*\w|[\r\0]", b"", screen + os.read(terminal, 4096)
                    )
                os.write(terminal, line.encode() + b"\n")
        finally:
            process.kill()
            os.close(terminal)
            os.close(inner)


@pytest.mark.unsanitized
@pytest.mark.parametrize("how", ["bash", "zsh", "zsh, installed"])
def test_tab_completes_in_a_terminal(aot, env, how):
    shell = how.split(",")[0]
    need(shell)
    start = f"source <(aiter-aot completion {shell})"
    if shell == "zsh":
        start = f"unsetopt prompt_sp; autoload compinit; compinit -u; {start}"
    if how == "zsh, installed":
        functions = install_component("tool", aot.folder / "prefix") / "share/zsh/site-functions"
        start = f"unsetopt prompt_sp; fpath+=({functions}); autoload compinit; compinit -u"
    aot.write(".home/.bashrc" if shell == "bash" else ".home/.zshrc", f"{start}\nPS1='ready> '\n")
    # Ctrl-A goes to the start of the line, which is then recorded in place of being run.
    keys = [f"aiter-aot {typed}\t\x01>>lines echo " for typed in TYPED]
    editor = ["-o", "emacs"]
    type_into([shell, *editor, "-i"], [*keys, "exit"], cwd=aot.folder, env=env)
    assert aot.read("lines").decode().splitlines() == [f"aiter-aot {x}" for x in TYPED.values()]


@pytest.mark.unsanitized
def test_fish_completes(aot, env):
    need("fish")
    script = "aiter-aot completion fish | source\n"
    script += "".join(f"complete -C {shlex.quote('aiter-aot ' + typed)}\n" for typed in TYPED)
    output = subprocess.check_output(["fish", "-c", script], cwd=aot.folder, env=env, text=True)
    found = [line.split("\t")[0] for line in output.splitlines()]
    assert found == [line.split()[-1] for line in TYPED.values()]
