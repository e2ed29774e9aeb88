"""What a manifest may say in [op.tune]."""

import pytest
from support.paths import ROOT
from support.tuning import Tuner

EXAMPLE = (ROOT / "examples/fir/aot.toml").read_text()
WHERE = '"items == 1 or block * items <= length"'

FORMULAS = """name = "demo"
[[op]]
name = "sum"
tables = ["table.csv"]
key = ["N", "dtype"]
[[op.provider]]
external = true
[op.tune]
command = ["echo", "us=1"]
repeats = 1
[[op.tune.candidates]]
kernel = "sum_{x}"
matrix.x = [-7, 0, 1, 2, 7]
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("require =", "requires =", "did you mean 'require'"),
        ("require =", "repeats = 0\nrequire =", "repeats must be from 1 to 10000"),
        ("require =", 'timeout = "soon"\nrequire =', "'soon'"),
        ("require =", 'python = "python3"\nrequire =', "python goes with a function"),
        ("require =", 'columns = ["taps"]\nrequire =', "'taps' stands for something else"),
        ("[op.tune]", '[op.tune]\ncommand = ["a"]', "exactly one of launch, command, function"),
        ("1 <= taps", "1 <= block", "unknown name 'block'"),
        (WHERE, '"items = 1"', "expected an operator, and found '='"),
        (WHERE, '"items == 1 && block == 64"', "found '&&'"),
        (WHERE, '"(items == 1"', "expected ')', and found the end"),
        (WHERE, '"pow(items, 2)"', "there is no function 'pow'"),
        (WHERE, '"' + "(" * 1001 + '"', "at most 1000 characters"),
        ("{block}x{items}", "{block}x{item}", "unknown name 'item'"),
        ("items = [1, 3, 7, 11]", "items = []", "has no values"),
        ("items = [1, 3, 7, 11]", "items = [1], rows = [1]", "'rows' stands for something else"),
        ("items = [1, 3, 7, 11]", "items = [1], more = [1, 2]", "so no row could keep it"),
        ("items = [1, 3, 7, 11]", '"items, more" = [[1, 2], [3]]', "must have 2 values"),
        ('block = "block"', "block = [1, 1, 1, 1]", "from one to three sizes"),
        ('"int32", value = "taps"', '"int", value = "taps"', "unknown type 'int'"),
        ('value = "taps"', 'value = "taps", output = true', "output goes with shape"),
        ("range = [-1, 1] },", "range = [1, -1] },", "its least and its greatest"),
        (", range = [-1, 1] },", " },", "exactly one of range, values"),
        ("atol = 1e-4", "atol = nan", "must be a finite number"),
        ('name = "in"', 'name = "out"', "'out' is named twice"),
        ('name = "in"', 'name = "../in"', "not a plain name"),
    ],
)
def test_a_mistake_is_refused_at_its_line(aot, old, new, message):
    line = EXAMPLE[: EXAMPLE.index(old)].count("\n") + 1
    aot.write("aot.toml", EXAMPLE.replace(old, new, 1))
    errors = aot("build", "--targets", "gfx942", "--dry-run", status=1).stderr
    assert message in errors.partition(f"aot.toml:{line}: error: ")[2].split("\n")[0], errors


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("output = true, atol = 1e-4", "values = [0]", "nothing would be checked"),
        (EXAMPLE[EXAMPLE.index("[op.tune.reference]") :], "", "needs the key 'reference'"),
        ("[1, 3, 7, 11]", str(list(range(30000))), "at most 65536 candidates"),
    ],
    ids=["no output", "no reference", "too many"],
)
def test_a_launch_that_could_not_be_checked_or_finished_is_refused(aot, old, new, message):
    aot.write("aot.toml", EXAMPLE.replace(old, new, 1))
    assert message in aot("build", "--targets", "gfx942", "--dry-run", status=1).stderr


@pytest.mark.parametrize(
    ("formula", "admitted"),
    [
        ("x / 2 == -4 and x % 2 == 1 and ceil_div(x, 2) == -3", [-7]),
        ("1 + x * 2 == N - 1 - -1", [2]),
        ("0 <= x < 2 or x == 7 and not N == 5", [0, 1]),
        ("x != 0 and 14 % x == 0 and max(x, 1) == min(x, 2)", [1, 2]),
        ("x == if(dtype == 'f32' and gfx != 'gfx950', 7, 1 / 0)", [7]),
        ("x * wave_size + cu_num + max_static_lds == 64 + 304 + 65536", [1]),
    ],
)
def test_a_formula_reads_as_in_python(aot, formula, admitted):
    aot.write("aot.toml", f'{FORMULAS}where = "{formula}"\n')
    tune = Tuner(aot, aot.folder / "cache", "sum")
    tune("N,dtype\n5,f32\n")
    assert [trial["kernel"] for trial in tune.trials] == [f"sum_{x}" for x in admitted]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("N / x", "aot.toml:14: error: in 'N / x': it divides by zero"),
        ("x * 9223372036854775807", "it overflows 64 bits"),
        ("dtype > 1", "'f32' is not an integer"),
        ("x > 7", "no candidate"),
    ],
)
def test_a_formula_that_has_no_value_says_why(aot, formula, message):
    aot.write("aot.toml", f'{FORMULAS}where = "{formula}"\n')
    assert message in Tuner(aot, aot.folder / "cache", "sum")("N,dtype\n5,f32\n", status=1).stderr
