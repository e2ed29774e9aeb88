"""Trials by the user's command or function, and what every way of tuning shares: shapes, rows,
warm-ups, and going on after a kill."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.fake_hip import MI355X, FakeHip
from support.paths import BUILD, CLI
from support.tuning import Tuner, fir_tuner, outcomes

pytestmark = pytest.mark.unsanitized

MANIFEST = f"""name = "demo"

[[op]]
name = "sum"
tables = ["table.csv"]
key = ["N", "dtype"]
default_kernel = "sum_1"

[[op.provider]]
external = true

[op.tune]
function = "trial.py:run"
python = "{sys.executable}"
warmup = 0
repeats = 1

[[op.tune.candidates]]
kernel = "sum_{{tile}}"
matrix = {{ tile = [1, 2, 4] }}
"""
HEADER = "gfx,cu_num,N,dtype,kernelName,us\n"
ONE = "N,dtype\n2,f32\n"

# The tile that is nearest to N wins.
TRIAL = """
import os, pathlib, time

def run(trial):
    with open("calls", "a") as calls:
        print(trial["N"], trial.name, file=calls)
    if trial.name == os.environ.get("STALL") and trial["N"] == 4:
        pathlib.Path("stalled").write_text(str(os.getpid()))
        time.sleep(600)
    return 10 + abs(trial["N"] - trial["tile"])
"""


@pytest.fixture
def tune(aot):
    aot.write("aot.toml", MANIFEST)
    aot.write("trial.py", TRIAL)
    return Tuner(aot, aot.folder / "cache", "sum")


def take_calls(aot):
    calls = aot.read("calls").decode().splitlines()
    (aot.folder / "calls").unlink()
    return calls


def use_command(tune, *words):
    command = json.dumps([sys.executable, "trial.py", *words])
    tune.edit(f'function = "trial.py:run"\npython = "{sys.executable}"', f"command = {command}")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def stop_halfway(tune, number=signal.SIGKILL):
    """Of six trials, four have ended."""
    aot, stalled = tune.aot, tune.aot.folder / "stalled"
    aot.write("shapes.csv", ONE + "4,f32\n")
    env = aot.env | tune.gpu.env | {"STALL": "sum_2", "TMPDIR": str(aot.folder / "tmp")}
    (aot.folder / "tmp").mkdir()
    with subprocess.Popen([CLI, *tune.arguments()], cwd=aot.folder, env=env) as process:
        try:
            wait_until(lambda: stalled.exists() and stalled.read_text())
        finally:
            process.send_signal(number)
    assert process.returncode == -number and not (aot.folder / "table.csv").exists()
    wait_until(lambda: has_ended(stalled.read_text()))
    take_calls(aot)
    return ONE + "4,f32\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_was_stopped_goes_on_and_a_finished_one_starts_anew(aot, tune, number):
    shapes = stop_halfway(tune, number)
    assert number == signal.SIGKILL or os.listdir(aot.folder / "tmp") == []
    assert "took 4 trials from a run that did not finish" in tune(shapes).stderr
    assert take_calls(aot) == ["4 sum_2", "4 sum_4"]
    assert tune.table == HEADER + "gfx942,304,2,f32,sum_2,10.00\ngfx942,304,4,f32,sum_4,10.00\n"
    assert tune.json(shapes)["trials"] == {"run": 6, "resumed": 0} and len(tune.trials) == 6


def test_a_line_that_was_cut_short_costs_one_trial(aot, tune):
    shapes = stop_halfway(tune)
    aot.write("table.csv.trials.jsonl", aot.read("table.csv.trials.jsonl")[:-9])
    assert tune.json(shapes)["trials"] == {"run": 3, "resumed": 3}


@pytest.mark.parametrize(
    ("change", "resumed"),
    [("flag", 0), ("script", 0), ("repeats", 0), ("gpu", 0), ("candidates", 4), ("timeout", 4)],
)
def test_a_trial_is_taken_over_only_if_it_would_be_the_same(aot, tune, change, resumed):
    shapes = stop_halfway(tune)
    edits = {
        "script": ("10 +", "20 +", "trial.py"),
        "repeats": ("repeats = 1", "repeats = 2"),
        "candidates": ("[1, 2, 4]", "[1, 2, 4, 8]"),
        "timeout": ("repeats = 1", 'repeats = 1\ntimeout = "5m"'),
    }
    if change in edits:
        tune.edit(*edits[change])
    if change == "gpu":
        tune.gpu = FakeHip(aot.folder, MI355X)
    assert tune.json(shapes, *["--fresh"] * (change == "flag"))["trials"]["resumed"] == resumed


def test_a_change_to_a_listed_input_is_seen(aot, tune):
    tune.edit("warmup", 'inputs = ["data/*"]\nwarmup')
    assert "no file matches 'data/*'" in tune(ONE, status=1).stderr
    aot.write("data/a", "1")
    shapes = stop_halfway(tune)
    aot.write("data/a", "2")
    assert tune.json(shapes)["trials"]["resumed"] == 0


def test_warm_ups_are_dropped_the_median_counts_and_the_hopeless_get_one_repeat(aot, tune):
    tune.edit("warmup = 0\nrepeats = 1", "warmup = 2\nrepeats = 3")
    script = """
TIMES = {1: [900, 1, 30, 10, 20], 2: [1, 1, 41], 4: [900, 900, 39, 5, 19]}
def run(trial):
    return iter(TIMES[trial["tile"]]).__next__
"""
    aot.write("trial.py", script)
    report = tune.json(ONE)
    assert report["left_out"] == [] and [trial["us"] for trial in tune.trials] == [20, 41, 19]
    row = {"N": 2, "dtype": "f32", "kernelName": "sum_4", "us": 19, "default_us": 20}
    assert report["rows"] == [row]


def test_a_function_may_fail_in_any_way(aot, tune):
    tune.edit("[1, 2, 4]", "[1, 2, 3, 4, 5, 6, 7, 8, 9]")
    tune.edit("warmup", 'timeout = "2s"\nwarmup')
    script = """
import os, time
def run(trial):
    assert trial["tile"] != 1, "off by \\x1b[31mone"
    return {2: os.abort, 3: lambda: time.sleep(600), 4: lambda: 1 / 0, 5: lambda: os._exit(0),
            6: None, 7: float("nan"), 8: -1, 9: 2.5}[trial["tile"]]
"""
    aot.write("trial.py", script)
    result = tune(ONE, "--json")
    expected = ["wrong", "crashed", "timed out"] + ["failed"] * 5
    assert list(outcomes(json.loads(result.stdout)).values()) == expected
    assert "off by" in result.stderr and "\x1b" not in result.stderr
    assert 'trial.py", line 4' in result.stderr
    assert tune.table == HEADER + "gfx942,304,2,f32,sum_9,2.50\n"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("trial.py:run", "trial.py:walk", "has no attribute 'walk'"),
        ("trial.py:run", "absent:run", "No module named 'absent'"),
        (sys.executable, "no-python", "could not start"),
    ],
)
def test_a_function_that_cannot_be_imported_stops_the_run_at_its_line(tune, old, new, cause):
    tune.edit(old, new)
    errors = tune(ONE, "--keep-going", status=1).stderr
    assert "aot.toml:13: error: no trial can run" in errors and cause in errors


def test_a_command_prints_its_time_or_fails(aot, tune):
    use_command(tune, "{tile}")
    tune.edit("[1, 2, 4]", "[1, 2, 3, 4]")
    script = """
import sys
print({"1": "us=9\\nus=7.5\\ndone", "2": "us=1", "3": "quick", "4": "us=1ms"}[sys.argv[1]])
sys.exit("the sum is wrong" if sys.argv[1] == "2" else 0)
"""
    aot.write("trial.py", script)
    messages = [each["message"] for each in tune.json(ONE)["left_out"]]
    assert "status 1" in messages[0] and "the sum is wrong" in messages[0]
    assert "no line such as us=12.5" in messages[1] and "'1ms'" in messages[2]
    assert tune.table == HEADER + "gfx942,304,2,f32,sum_1,7.50\n"


def test_text_of_a_shape_stays_text(aot, tune):
    use_command(tune, "{dtype}")
    aot.write("trial.py", "import sys; print(sys.argv[1], file=open('calls', 'a')); print('us=1')")
    result = tune('N,dtype\n1,"$(touch x), y"\n1,=1+1\n1,a\x1b[2J\n', "--kernel", "sum_1")
    assert take_calls(aot) == ["$(touch x), y", "=1+1", "a\x1b[2J"]
    assert "\x1b" not in result.stdout + result.stderr and not (aot.folder / "x").exists()
    assert '1,"$(touch x), y",sum_1' in tune.table and "1, =1+1,sum_1" in tune.table
    aot("build", "--targets", "gfx942", "--strict")
    flags = ("--target", "gfx942", "--op", "sum", "N=1", "dtype==1+1")
    assert aot.json("lookup", "demo.kbundle", *flags)["match"] == "exact"

    assert "taken for an option" in tune("N,dtype\n1,--help\n", status=1).stderr
    assert "shapes.csv:2: error: 'a;=1' has a formula" in tune("N,dtype\n1,a;=1\n", status=1).stderr


@pytest.mark.parametrize("method", ["function", "command"])
def test_the_users_code_is_given_the_compiled_candidate(aot, tmp_path_factory, method):
    tune = fir_tuner(aot, tmp_path_factory.getbasetemp() / "tune-cache")
    manifest = aot.read("aot.toml").decode().partition("[op.tune.launch]")[0]
    how = f'function = "trial.py:run"\npython = "{sys.executable}"'
    aot.write("aot.toml", manifest.replace("[op.tune]\n", f"[op.tune]\n{how}\nrepeats = 1\n"))
    if method == "command":
        use_command(tune, "{bundle}", "{object}", "{symbol}", "{block}")
    script = """
import sys, kbundle

def time(kernel, object, symbol, block):
    kernel.launch(1, int(block), None, None, 0, 0)
    assert f"ILi{block}E" in symbol and symbol.encode() in open(object, "rb").read()
    return kernel["block"]

def run(trial):
    return time(trial.kernel, trial.object, trial.symbol, trial["block"])

if __name__ == "__main__":
    print(f"us={time(kbundle.open(sys.argv[1]).op('fir').lookup(1, 9, 2).kernel, *sys.argv[2:])}")
"""
    aot.write("trial.py", script)
    report = tune.json("rows,length,taps\n1,9,2\n", env={"PYTHONPATH": BUILD / "python"})
    assert report["left_out"] == [] and tune.table.endswith(",fir_64x1,64.00\n")
    assert [call["block"] for call in tune.gpu.calls("launch")] == ["256,1,1"] * 2 + ["64,1,1"] * 2


def test_an_axis_may_be_a_column_of_the_row(aot, tune):
    tune.edit("warmup", 'columns = ["splitK"]\nwarmup')
    tune.edit("[1, 2, 4] }", '[1, 2], splitK = [1, 2, 4] }\nwhere = "splitK <= N"')
    aot.write("trial.py", "def run(trial): return 100 / trial['splitK'] / trial['tile']")
    (row,) = tune.json(ONE)["rows"]
    assert (row["splitK"], row["default_us"]) == ("2", 100)
    assert tune.table == "gfx,cu_num,N,dtype,kernelName,splitK,us\ngfx942,304,2,f32,sum_2,2,25.00\n"
    assert "no candidate is named 'sum_8'" in tune(ONE, "--kernel", "sum_8", status=1).stderr


def test_an_op_may_name_its_kernels_from_the_key_and_the_columns(aot, tune):
    tune.edit('default_kernel = "sum_1"', 'kernel = "sum_{dtype}_{tile}"\ntime_column = "time"')
    tune.edit('kernel = "sum_{tile}"\n', "")
    tune.edit("warmup", 'columns = ["tile"]\nwarmup')
    tune(ONE + "4,f16\n")
    assert take_calls(aot)[2:4] == ["2 sum_f32_4", "4 sum_f16_1"]
    rows = "gfx942,304,2,f32,2,10.00\ngfx942,304,4,f16,4,10.00\n"
    assert tune.table == "gfx,cu_num,N,dtype,tile,time\n" + rows


def test_misses_are_tuned_for_this_gpu_with_the_most_frequent_first(tune):
    header = "N,dtype,gfx,cu_num,count\n"
    one_server = header + "1,a,gfx942,304,5\n2,a,gfx942,304,7\n3,a,gfx942,80,99\n4,a,,,6\n"
    another = header + "1,a,gfx942,304,5\n5,a,gfx950,256,99\n"
    result = tune(one_server + another, "--json")
    assert [row["N"] for row in json.loads(result.stdout)["rows"]] == [1, 2, 4]
    assert "leaving out 2 shapes for gfx942:80, gfx950:256" in result.stderr
    errors = tune(header + "5,a,gfx950,256,1\n", status=1).stderr
    assert "no shapes here for gfx942:304, only for gfx950:256" in errors


def test_a_table_gives_the_shapes_of_all_its_targets_and_loses_no_row(aot, tune):
    table = HEADER + "gfx950,256,2,f32,a,1\ngfx942,304,auto,f32,b,1\n"
    aot.write("table.csv", table)
    tune(HEADER + "gfx950,256,2,f32,a,1\n")
    assert tune.table == table + "gfx942,304,2,f32,sum_2,10.00\n"


def test_tuners_on_two_gpus_share_a_table(aot, tune):
    aot.write("shapes.csv", "N,dtype\n" + "".join(f"{n},f32\n" for n in range(20)))
    runs = [
        subprocess.Popen([CLI, *tune.arguments()], cwd=aot.folder, env=aot.env | gpu.env)
        for gpu in (tune.gpu, FakeHip(aot.folder, MI355X))
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert (tune.table.count("gfx942,"), tune.table.count("gfx950,")) == (20, 20)
    assert len(tune.trials) == 120


@pytest.mark.parametrize(("rule", "sizes"), [("aiter-gemm", [3, 4, 5]), ("aiter-moe", [4, 8])])
def test_a_shape_is_tuned_as_a_lookup_first_tries_it(tune, rule, sizes):
    tune.edit("default_kernel", f'round = {{ N = "{rule}" }}\ndefault_kernel')
    assert [row["N"] for row in tune.json("N,dtype\n3,a\n4,a\n5,a\n")["rows"]] == sizes


@pytest.mark.parametrize(
    "shapes",
    [
        "Shapes of May\n\nDTYPE;n;note\r\nf32;2,0;first\r\n;;\r\nf32;2;again\r\n",
        '\ufeff"N"\t"dtype"\n# from the log\n 2 \t"f32"\n',
        "N,dtype\n2,f32\n".encode("utf-16"),
    ],
)
def test_shapes_are_read_as_people_save_them(tune, shapes):
    tune(shapes)
    assert tune.table == HEADER + "gfx942,304,2,f32,sum_2,10.00\n"


@pytest.mark.parametrize("size", ["7.168", '"7,168"', "7\u00a0168"])
def test_a_number_with_its_thousands_set_apart_is_not_taken_for_text(tune, size):
    assert "shapes.csv:2: error: N is '7" in tune(f"N,dtype\n{size},f32\n", status=1).stderr


def test_bad_shapes_are_all_reported_and_left_out_only_if_asked(aot, tune):
    tune.edit("warmup", 'require = "N % 2 == 0"\nwarmup')
    shapes = "N,dtype,count\n2,a,1\n3,a,1\nx,a,1\n4,,1\n6,a,many\n"
    errors = tune(shapes, status=1).stderr
    assert "shapes.csv:3: error: N=3 dtype=a does not meet 'N % 2 == 0'" in errors
    assert all(f"shapes.csv:{line}: error" in errors for line in (4, 5, 6))
    assert not (aot.folder / "calls").exists()
    assert [row["N"] for row in tune.json(shapes, "--keep-going")["rows"]] == [2]


def test_too_much_work_is_refused_at_once(tune):
    def shapes(count):
        return "N,dtype\n" + "".join(f"{n},a\n" for n in range(count))

    assert "more than 65536 shapes" in tune(shapes(65537), status=1).stderr
    tune.edit("[1, 2, 4]", str(list(range(1000))))
    assert "5,000 shapes times 1,000 candidates" in tune(shapes(5000), status=1).stderr
