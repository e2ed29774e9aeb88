"""What a manifest may say, and how a wrong one is refused."""

import pytest
from support.projects import bundle_bytes, gemm_project, lookup, messages

OP = 'name = "demo"\n[[op]]\nname = "gemm"\ntables = ["t.csv"]\nkey = ["M", "dtype"]\n'
PROVIDER = OP + "[[op.provider]]\n"
MATRIX = 'name = "demo"\n[[op]]\nname = "norm"\n'

WRONG = [
    ("", "1: the manifest needs the key 'name'"),
    ('name = "demo"', "1: the manifest has no [[op]]"),
    ('name = "../up"', "1: '../up' is not a plain name"),
    ('name = "demo"\nop = [', "2: Error while parsing"),
    ('name = "demo"\nnmae = 1', "2: unknown key 'nmae'; did you mean 'name'?"),
    ('name = "demo"\n[compile]\noptimise = 1', "3: unknown key 'optimise'; the keys here are"),
    ('name = "demo"\n[compile]\nflags = "-O3"', "3: 'flags' must be a list"),
    ('name = "demo"\n[op]\nname = "x"', "2: 'op' must be a list: write its heading in [[double"),
    ('name = "demo"\n[profiles.0]', "2: profile 0 is always everything"),
    ('name = "demo"\n' + "a." * 3000 + "a = 1", "2: a line may hold at most"),
    (OP + 'rounding = { M = "aiter-gemm" }', "6: unknown key 'rounding'"),
    (OP + 'round = { M = "up" }', "6: there is no rounding rule 'up'; there are aiter-gemm"),
    (OP + 'round = { N = "aiter-gemm" }', "6: 'N' is not in the key, M, dtype"),
    (OP + 'round = { M = "r" }\n[rounding]\nr = [[{ multiple_of = 0 }]]', "8: multiple_of must be"),
    (OP + "[rounding]\nunused = [[{ bogus = 1 }]]", "7: unknown key 'bogus'"),
    (OP + '[rounding]\nunused = [[{ if_above = { N = "x" } }]]', "7: 'N' must be"),
    (OP + 'retry_without = ["N"]', "6: 'N' is not in the key"),
    (OP + 'types = { M = "float" }', "6: a type is"),
    (OP + 'default_gfx = "gfx94"', "6: unknown arch 'gfx94'"),
    (OP + 'gfx_of_cu_num = { many = "gfx942" }', "6: 'many' is not a CU count"),
    (OP + 'gfx_column = "dtype"', "5: dtype is part of every key already"),
    (OP + "defaults.x = { gfx942 = 1 }", "6: only a key column may have a default for each arch"),
    (OP + "defaults.M = { gfx94 = 1 }", "6: unknown arch 'gfx94'"),
    (OP + "<<<<<<< HEAD\n=======\n>>>>>>> b", "6: an unresolved merge conflict"),
    (OP + "matrix = { a = [1] }", "2: an op has tables or a matrix, not both"),
    (OP + OP.split("\n", 1)[1], "6: there is an op 'gemm' already, at aot.toml:2"),
    (OP.replace('"dtype"', '"cu_num"'), "5: cu_num is part of every key already"),
    (OP.replace("t.csv", "absent.csv"), "4: there is no table 'absent.csv'"),
    (PROVIDER, "6: a provider has exactly one of"),
    (PROVIDER + 'source = "a.hip"\nexternal = true', "6: a provider has exactly one of"),
    (PROVIDER + "external = true\nmatch = '(a'", "8: bad regular expression"),
    (PROVIDER + 'external = true\ninstantiate = "k"', "8: instantiate goes with source"),
    (PROVIDER + 'command = ["gen"]', "7: the command has no {out}"),
    (PROVIDER + 'command = "gen {out}"', "7: 'command' must be a list"),
    (PROVIDER + 'source = "a.hip"\ninstantiate = "k<{bm}>"', "8: {bm} is not gfx, cu_num"),
    (MATRIX + "matrix = { a = [] }", "4: the axis 'a' has no values"),
    (MATRIX + "matrix = { a = [1, 1] }", "4: '1' is listed twice"),
    (MATRIX + 'key = ["a"]', "4: key goes with tables"),
    (MATRIX + "[op.matrix]\n" + "".join(f"a{n} = [1, 2]\n" for n in range(25)), "24: a matrix may"),
]


@pytest.mark.parametrize(("text", "message"), WRONG, ids=[message for _, message in WRONG])
def test_a_mistake_is_refused_at_its_line(aot, text, message):
    aot.write("t.csv", "M,dtype,kernelName\n1,fp8,a\n")
    aot.write("aot.toml", text)
    result = aot("build", "--targets", "gfx942", "--dry-run", status=1)
    assert messages(result, "error")[0].startswith(f"aot.toml:{message}")


def test_every_wrong_op_is_reported(aot):
    aot.write("aot.toml", 'name = "demo"\n[[op]]\nnam = "a"\n[[op]]\nname = 1\n')
    errors = messages(aot("build", "--targets", "gfx942", status=1), "error")
    assert [error.split(" ")[0] for error in errors[:2]] == ["aot.toml:3:", "aot.toml:5:"]


TABLE = "M,N,K,kernelName\n1,1,1,a\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_on_windows_is_read(aot, encoding):
    gemm_project(aot, TABLE)
    plain = bundle_bytes(aot, "gfx942")
    text = (aot.folder / "aot.toml").read_text()
    aot.write("aot.toml", text.replace("\n", "\r\n").encode(encoding))
    assert bundle_bytes(aot, "gfx942") == plain


def test_paths_start_at_the_manifest_or_at_the_root(aot):
    gemm_project(aot, TABLE)
    assert "using aot.toml" in aot("build", "--targets", "gfx942").stderr
    plain = (aot.folder / "demo.kbundle").read_bytes()
    odd = aot.folder / "a [b]*"
    odd.mkdir()
    (aot.folder / "t0.csv").rename(odd / "t0.csv")
    assert bundle_bytes(aot, "gfx942", "--root", odd) == plain
    (aot.folder / "aot.toml").rename(odd / "aot.toml")
    assert bundle_bytes(aot, "gfx942", odd / "aot.toml") == plain
    assert bundle_bytes(aot, "gfx942", odd) == plain


@pytest.mark.parametrize("name", ["t0.csv", "aot.toml", "tile.h"])
@pytest.mark.parametrize("command", ["build -o", "build --trace", "coverage --html"])
def test_an_output_never_replaces_an_input(aot, command, name):
    gemm_project(aot, TABLE)
    aot.write("tile.h", "#pragma once")
    before = (aot.folder / name).read_text()
    assert "also an input" in aot(*command.split(), name, "--targets", "gfx942", status=2).stderr
    assert (aot.folder / name).read_text() == before


def test_a_matrix_is_keyed_by_its_axes_in_their_order(aot):
    aot.write(
        "aot.toml",
        MATRIX + 'matrix = { hdim = [64, 128], dtype = ["bf16"], causal = [true, false] }\n'
        '[[op.provider]]\nexternal = true\nsettings = { lanes = "{hdim}", text = "{{hdim}} {}" }',
    )
    assert not messages(aot("build", "--targets", "gfx942", "--strict"), "warning")
    found = lookup(aot, "gfx942:80", op="norm", causal="True", hdim=128, dtype="bf16")
    assert list(found["row"].items()) == [("hdim", "128"), ("dtype", "bf16"), ("causal", "true")]
    assert found["kernels"][0]["name"] == "norm_128_bf16_true"
    assert found["kernels"][0]["settings"] == {"lanes": "128", "text": "{hdim} {}"}


def test_profiles_choose_ops(aot):
    ops = "".join(f'[[op]]\nname = "{name}"\n' for name in ("gemm", "norm_fwd", "norm_bwd"))
    aot.write(
        "aot.toml",
        'name = "demo"\n[every_op]\nprovider = [{ source = "k.hip", instantiate = "{kernel}" }]\n'
        '[profiles.2]\nexclude = ["*_bwd*"]\n'
        '[profiles.3]\ninclude = ["norm*"]\nexclude = ["*_bwd"]\n' + ops,
    )

    def planned(*flags, **options):
        return aot.json("build", "--targets", "gfx942", "--dry-run", *flags, **options)["jobs"][
            "planned"
        ]

    assert [planned(), planned("--profile", 2), planned("--profile", 3)] == [3, 2, 1]
    assert [planned(env={"PREBUILD_KERNELS": n}) for n in ("", 0, 2)] == [3, 3, 2]
    assert planned("--profile", 3, env={"PREBUILD_KERNELS": 2}) == 1
    result = aot("build", "--targets", "gfx942", env={"PREBUILD_KERNELS": 1}, status=2)
    assert messages(result, "error")[0].startswith("PREBUILD_KERNELS: the project 'demo' has no")


@pytest.mark.parametrize(
    "line", ['drop = { tagg = ["x"] }', 'types = { tagg = "text" }', 'ignore_columns = ["tagg"]']
)
def test_a_column_that_no_table_has_is_warned_of(aot, line):
    tables = (TABLE, "M,N,K,kernelName,TAG\n2,1,1,a,y\n")
    gemm_project(aot, *tables, op=line)
    expected = f"aot.toml:7: {line.split()[0]} names the column 'tagg', which no table has"
    assert messages(aot("build", "--targets", "gfx942"), "warning") == [expected]
    aot("build", "--targets", "gfx942", "--strict", status=1)
    for meant in (line.replace("tagg", "tag"), line + "\ndefaults = { tagg = 0 }"):
        gemm_project(aot, *tables, op=meant)
        aot("build", "--targets", "gfx942", "--strict")


def test_a_column_that_every_op_names_need_be_in_only_one(aot):
    aot.write("other.csv", "M,kernelName,tag\n1,a,y\n")
    top = '[every_op]\ndrop = { tag = ["x"] }\nprovider = [{ external = true }]\n'
    top += '[profiles.1]\nexclude = ["other"]\n'
    gemm_project(
        aot, TABLE, top=top + '[[op]]\nname = "other"\ntables = ["other.csv"]\nkey = ["M"]'
    )
    for profile in (0, 1):
        aot("build", "--targets", "gfx942", "--strict", "--profile", profile)


def test_a_manifest_may_have_conventions_of_its_own(aot):
    table = "isa,cores,M,N,K,kernelName,ms,watts,us,TILE\n"
    table += ",104,1,1,1,slow,2,300,5,8\n,104,1,1,1,quick,1,300,6,8\ngfx950,64,1,1,1,b,1,300,7,8\n"
    op = 'gfx_column = "isa"\ncu_num_column = "cores"\ntime_column = "ms"\nspellings = ["Tile"]\n'
    gemm_project(aot, table, op=op + 'measurements = ["watts"]\ngfx_of_cu_num = { 104 = "gfx90a" }')
    assert aot.json("build", "--targets", "all")["targets"] == ["gfx90a:104", "gfx950:64"]
    row = lookup(aot, "gfx90a:104", M=1, N=1, K=1)["row"]
    assert row == {"M": "1", "N": "1", "K": "1", "kernelName": "quick", "Tile": "8", "us": "6"}


def test_a_folder_is_the_first_of_its_paths_that_is_there(aot):
    text = OP.replace("t.csv", "{folders.data}/t.csv") + "provider = [{ external = true }]\n"
    text += '[folders.data]\npaths = ["new", "old"]\nhint = "fetch the data"\n'
    aot.write("aot.toml", text)
    errors = messages(aot("build", "--targets", "gfx942", status=1), "error")
    assert errors == [".: this has no new or old; fetch the data"]
    for folder in ("old", "new"):
        aot.write(f"{folder}/t.csv", f"M,dtype,kernelName\n1,fp8,{folder}\n")
        aot("build", "--targets", "gfx942", "--strict")
        assert lookup(aot, "gfx942", M=1, dtype="fp8")["row"]["kernelName"] == folder
    aot.write("aot.toml", text.replace("{folders.data}", "{folders.date}"))
    assert "aot.toml:4: error" in aot("build", "--targets", "gfx942", status=1).stderr
