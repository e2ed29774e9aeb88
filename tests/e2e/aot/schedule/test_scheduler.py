"""How many jobs run at once, in which order, and how they end."""

import json
import os
import pty
import re
import resource
import signal
import subprocess
import sys

import pytest
from support.compilers import Mock, bare_project, build, is_running, start_build, wait_until
from support.paths import CLI

PLENTY = ("--memory", "1T")
HUNG = "trap '' TERM; sleep 600 & log pids $$ $!; wait"
IN_OWN_GROUP = "set -m; " + HUNG


def together(count):
    """No job ends until so many have started, so a lower limit would never finish."""
    return f"await start {count}; emit; log end"


@pytest.mark.parametrize(
    ("flags", "env", "most"),
    [(("-j", 2), {}, 2), ((), {"MAX_JOBS": 3}, 3), (("-j", 1), {"MAX_JOBS": 3}, 1)],
)
def test_the_job_limit_is_reached_and_kept(aot, flags, env, most):
    bare_project(aot, 4)
    mock = Mock(aot, together(most))
    build(aot, *mock.flags, *PLENTY, *flags, env=env)
    assert mock.most_at_once() == most


@pytest.mark.parametrize(("hard_limit", "at_once"), [(1024, 40), (62, 10)])
def test_a_low_limit_on_open_files_is_raised_or_kept(aot, hard_limit, at_once):
    bare_project(aot, 40)
    mock = Mock(aot, together(at_once))

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, hard_limit))

    assert start_build(aot, *mock.flags, *PLENTY, "-j", 40, preexec_fn=limit).wait() == 0
    assert mock.most_at_once() == at_once


def test_cpu_affinity_is_kept(aot):
    bare_project(aot, 3)
    mock = Mock(aot, together(1))
    one_cpu = [min(os.sched_getaffinity(0))]
    process = start_build(aot, *mock.flags, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert process.wait() == 0
    assert mock.most_at_once() == 1


def test_the_slots_of_make_are_shared(aot):
    bare_project(aot, 5)
    mock = Mock(aot, together(2))
    command = f"{CLI} build --targets gfx942 --compiler {mock.path} --memory 1T"
    aot.write("Makefile", f"all:\n\t+{command}\n")
    env = aot.env | {"MAX_JOBS": "8"}
    made = subprocess.run(["make", "-j2"], cwd=aot.folder, env=env, capture_output=True, text=True)
    assert made.returncode == 0
    assert "jobserver tokens" not in made.stderr
    assert mock.most_at_once() == 2


def test_a_jobserver_fifo_gets_its_tokens_back(aot):
    bare_project(aot, 5)
    mock = Mock(aot, together(3))
    os.mkfifo(aot.folder / "slots")
    pool = os.open(aot.folder / "slots", os.O_RDWR | os.O_NONBLOCK)
    os.write(pool, b"ab")
    flags = f"-j3 --jobserver-auth=fifo:{aot.folder}/slots"
    build(aot, *mock.flags, *PLENTY, env={"MAKEFLAGS": flags, "MAX_JOBS": 8})
    assert mock.most_at_once() == 3
    assert sorted(os.read(pool, 9)) == sorted(b"ab")
    os.close(pool)


@pytest.mark.unsanitized
def test_the_memory_budget_is_learnt(aot):
    bare_project(aot, 4)
    hold = f"{sys.executable} -S -c 'held = b\"x\" * (100 << 20)'"
    mock = Mock(
        aot, f"{hold}; [[ -e learnt ]] && await start 2; ((n == 2)) && await start 3; emit; log end"
    )
    build(aot, *mock.flags, "-j", 4, "--memory", "280M")
    assert [line[0] for line in mock.lines()[:2]] == ["start", "end"], "the first runs alone"
    assert mock.most_at_once() == 2

    mock.forget()
    aot.write("late/factor.h", "")
    aot.write("learnt", "")
    build(aot, *mock.flags, "-j", 4, "--memory", "280M")
    assert [line[0] for line in mock.lines()[:3]] == ["start", "start", "end"]


def test_the_longest_jobs_go_first_and_are_named(aot):
    bare_project(aot, 4)
    mock = Mock(aot)
    log = aot("build", "--targets", "gfx942", *mock.flags, "-j", 1).stderr
    assert re.search(r"^\[1/4\] scale/scale_1 for gfx942: \d+\.\d\d s, ETA \d+:\d\d$", log, re.M)
    assert re.search(r"slowest jobs:\n +\d+\.\d\d s  scale/scale_\d for gfx942\n", log)
    assert "\r" not in log

    mock.forget()
    aot.write("late/factor.h", "")
    (index,) = aot.folder.glob(".home/.cache/aiter-aot/v1/index/*")
    lines = [line.split() for line in index.read_text().splitlines() if line]
    for line, milliseconds in zip(lines, (20, 10, 900, 450), strict=True):
        line[3] = str(milliseconds)
    index.write_text("".join(" ".join(line) + "\n" for line in lines))
    build(aot, *mock.flags, "-j", 1)
    assert mock.started() == [3, 4, 1, 2]


def test_a_terminal_gets_one_line_that_is_redrawn(aot):
    bare_project(aot, 2)
    screen, terminal = pty.openpty()
    assert start_build(aot, *Mock(aot).flags, stderr=terminal).wait() == 0
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "\r\033[K[2/2] scale/" in shown
    assert "\n" not in shown[shown.index("[0/2]") :]


@pytest.mark.parametrize("death", ["kill -9 $$", "exit 137"])
def test_a_killed_compiler_is_retried(aot, death):
    bare_project(aot, 5)
    mock = Mock(aot, f"[[ $n == 1 ]] && mkdir once && log end && {death}; emit; log end")
    result = aot("build", "--targets", "gfx942", *mock.flags, *PLENTY, "-j", 2)
    assert "trying again with fewer at once" in result.stderr
    assert sorted(mock.started()) == [1, 1, 2, 3, 4, 5]


def test_a_compiler_that_is_always_killed_fails_the_build(aot):
    bare_project(aot)
    mock = Mock(aot, "kill -9 $$")
    result = aot("build", "--targets", "gfx942", *mock.flags, status=1)
    assert "error: scale/scale_1 for gfx942: the command was killed by signal 9" in result.stderr
    assert mock.started() == [1, 1, 1]


def test_a_compile_error_is_not_retried_and_stops_the_build(aot):
    bare_project(aot, 3)
    mock = Mock(aot, "[[ $n == 2 ]] && exit 1; emit")
    aot("build", "--targets", "gfx942", *mock.flags, "-j", 1, status=1)
    assert mock.started() == [1, 2]
    assert not (aot.folder / "demo.kbundle").exists()

    aot("build", "--targets", "gfx942", *mock.flags, "-k", status=2)
    jobs = aot.json("build", "--targets", "gfx942", *mock.flags, "--keep-going")["jobs"]
    assert (jobs["cached"], jobs["failed"], jobs["compiled"]) == (1, 1, 1)


def pids_of(mock):
    return [pid for line in mock.lines("pids") for pid in line[1:]]


@pytest.mark.parametrize("body", [HUNG, IN_OWN_GROUP])
def test_a_hung_job_times_out(aot, body):
    bare_project(aot)
    mock = Mock(aot, body)
    result = aot("build", "--targets", "gfx942", *mock.flags, "--timeout", "1s", status=1)
    assert "scale/scale_1 for gfx942: the command timed out after 1 s" in result.stderr
    assert mock.started() == [1]
    wait_until(lambda: not any(map(is_running, pids_of(mock))))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("body", [HUNG, IN_OWN_GROUP])
def test_a_signal_leaves_no_children(aot, number, body):
    bare_project(aot, 3)
    mock = Mock(aot, body)
    process = start_build(aot, *mock.flags, *PLENTY, "-j", 2)
    wait_until(lambda: len(pids_of(mock)) == 4)
    process.send_signal(number)
    assert process.wait() == -number
    wait_until(lambda: not any(map(is_running, pids_of(mock))))
    assert len(mock.started()) == 2


def test_the_trace_has_a_span_for_each_job(aot):
    bare_project(aot, 4)
    build(aot, *Mock(aot, together(2)).flags, *PLENTY, "-j", 2, "--trace", "trace.json")
    events = json.loads((aot.folder / "trace.json").read_text())["traceEvents"]
    assert {event["name"] for event in events} == {f"scale/scale_{n} for gfx942" for n in "1234"}
    assert {event["tid"] for event in events} == {1, 2}
    assert all(event["ph"] == "X" and event["dur"] > 0 for event in events)


@pytest.mark.parametrize(
    ("flags", "env", "place"),
    [
        (("--memory", "-1G"), {}, "--memory"),
        (("--timeout", "soon"), {}, "--timeout"),
        (("--timeout", "0"), {}, "--timeout"),
        (("--launcher", "no-such-launcher -x"), {}, "--launcher"),
        ((), {"MAX_JOBS": "0"}, "MAX_JOBS"),
    ],
)
def test_a_malformed_limit_is_wrong_usage(aot, flags, env, place):
    bare_project(aot)
    assert (
        f"{place}: error" in aot("build", "--targets", "gfx942", *flags, env=env, status=2).stderr
    )
