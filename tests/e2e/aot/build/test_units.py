"""Sources as a library has them: units of several files and kernels, written by its own script."""

import json
import os
import sys

import pytest
from support.compilers import BARE_FLAGS, build
from support.fake_hip import MI300X, FakeHip
from support.programs import run
from support.projects import bundle_bytes, gemm_project, lookup, messages
from support.serving import fork

pytestmark = pytest.mark.unsanitized

ROWS = """gfx,cu_num,M,N,K,kernelName
gfx942,304,1,1,1,small
gfx942,304,2,1,1,both
gfx950,256,1,1,1,both
gfx950,256,2,1,1,large
"""
COMPILE = f"[compile]\nflags = {BARE_FLAGS}\n"
BOTH = "gfx942:304;gfx950:256"
SHAPE = {"M": 2, "N": 1, "K": 1}

GENERATOR = """\
import csv, pathlib, sys
out = pathlib.Path(sys.argv[2])
print("generating", file=open("../runs", "a"))
(out / "factor.h").write_text("#define FACTOR 2")
for name in {row["kernelName"] for row in csv.DictReader(open("t0.csv"))}:
    (out / f"{name}_0.hip").write_text(
        f'#include <factor.h>\\nextern "C" __attribute__((global)) void {name}(char* p)'
        "{ *p = __FILE__[*p] * FACTOR; }")
"""
GENERATE = f"""[[generate]]
name = "made"
command = ["{sys.executable}", "gen.py", "--into", "{{out}}"]
inputs = ["*.csv"]
"""
GENERATED = 'unit = "{generated.made}/{kernel}_*.hip"\ninclude_dirs = ["{generated.made}"]'


def source(*names):
    return "".join(f'extern "C" __attribute__((global)) void {name}() {{}}\n' for name in names)


def unit_project(aot, more=""):
    for name in ("small", "both", "large"):
        aot.write(f"src/{name}_bf16.hip", source(f"{name}_pad", f"{name}_bf16"))
        aot.write(f"src/{name}_fp16.hip", source(f"{name}_pad", f"{name}_fp16"))
    gemm_project(aot, ROWS, provider=f'unit = "src/{{kernel}}_*.hip"\n{more}', top=COMPILE)


@pytest.fixture
def generating(aot):
    """A project in a folder of its own, whose generator notes each run beside that."""
    aot.folder = aot.folder / "project"
    aot.write("gen.py", GENERATOR)
    gemm_project(aot, ROWS, provider=GENERATED, top=GENERATE + COMPILE)
    return aot


def runs(aot):
    return len(aot.read("../runs").splitlines())


def test_a_unit_is_compiled_for_the_arches_whose_rows_name_it(aot):
    unit_project(aot)
    report = aot.json("build", "--targets", "gfx942:304")
    assert (report["jobs"]["compiled"], report["jobs"]["skipped"]) == (4, 4)
    assert build(aot, targets=BOTH) == (4, 4)
    aot("verify", "demo.kbundle")
    (kernel,) = lookup(aot, "gfx950:256", **SHAPE)["kernels"]
    assert kernel["objects"] == ["gemm/large/large_bf16.hip.co", "gemm/large/large_fp16.hip.co"]
    objects = aot.json("list", "demo.kbundle", "--kernels")["objects"]
    assert [len(each["kernels"]) for each in objects] == [2] * 8


def test_prune_and_shards_keep_all_of_a_units_objects(aot):
    unit_project(aot)
    one = bundle_bytes(aot, "gfx942:304")
    whole = bundle_bytes(aot, BOTH)
    aot("prune", "demo.kbundle", "--targets", "gfx942:304", "-o", "pruned.kbundle")
    assert aot.read("pruned.kbundle") == one
    counts = [
        sum(build(aot, "--shard", f"{i}/3", "-o", f"part{i}", targets=BOTH)) for i in (1, 2, 3)
    ]
    assert counts == [4, 2, 2]
    aot("merge", "part1", "part2", "part3", "-o", "merged.kbundle")
    assert aot.read("merged.kbundle") == whole


def test_a_server_takes_a_units_kernels_by_object_and_symbol(aot):
    unit_project(aot)
    build(aot)

    def serve():
        import kbundle

        os.environ.update(FakeHip(aot.folder, MI300X).env)
        bundle = kbundle.open(aot.folder / "demo.kbundle")
        unit = bundle.op("gemm").lookup(2, 1, 1).kernel
        with pytest.raises(kbundle.Error, match="'both' is a unit of several kernels"):
            unit.load()
        assert [bundle.symbols(name) for name in unit.objects] == [
            ["both_bf16", "both_pad"],
            ["both_fp16", "both_pad"],
        ]
        assert bundle.kernel(unit.objects[1], "both_fp16").load()
        bundle.op("gemm").preload()
        assert bundle.counters["modules_loaded"] == 4

    fork(serve)()


def test_symbol_names_the_kernel_that_stands_for_a_unit(aot):
    unit_project(aot, 'symbol = "{kernel}_fp16"')
    build(aot)
    assert lookup(aot, "gfx942", **SHAPE)["kernels"][0]["object"] == "gemm/both/both_fp16.hip.co"
    unit_project(aot, 'symbol = "{kernel}_pad"')
    assert messages(aot("build", "--targets", "gfx942", status=1), "error") == [
        "t0.csv:2: the unit 'small': several of its files have the kernel 'small_pad'"
    ]


def test_a_unit_with_no_file_or_no_kernel_fails_at_its_row(aot):
    unit_project(aot)
    aot.write("t0.csv", ROWS + "gfx942,304,3,1,1,absent\n")
    assert messages(aot("build", "--targets", "gfx942", status=1), "error")[0] == (
        "t0.csv:6: no file matches the unit 'src/absent_*.hip'"
    )
    aot.write("src/absent_0.hip", "void host_only() {}")
    log = aot("build", "--targets", "gfx942", status=1).stderr
    assert "t0.csv:6: error: the unit 'absent': its files hold no kernel" in log


def test_a_unit_that_lacks_a_file_is_left_out_whole(aot):
    unit_project(aot)
    aot.write("src/both_fp16.hip", "#error")
    aot("build", "--targets", "gfx942", "--keep-going")
    aot("verify", "demo.kbundle")
    lookup(aot, "gfx942", status=3, **SHAPE)


def test_a_step_runs_again_only_for_new_inputs_and_only_new_files_compile(generating):
    aot = generating
    assert aot.json("build", "--targets", "gfx942", "--dry-run")["jobs"]["planned"] == 2
    assert [build(aot), build(aot), runs(aot)] == [(2, 0), (0, 2), 1]
    aot.write("t0.csv", ROWS + "gfx942,304,3,1,1,third\n")
    assert [build(aot), runs(aot)] == [(1, 2), 2]
    aot.write("gen.py", GENERATOR.replace("FACTOR 2", "FACTOR 3"))
    assert [build(aot), runs(aot)] == [(3, 0), 3]


def test_the_generated_folders_path_reaches_no_object(generating):
    assert bundle_bytes(generating, BOTH) == bundle_bytes(generating, BOTH, "--cache-dir", "other")


def test_generated_files_that_were_changed_or_trimmed_are_made_again(generating):
    aot = generating
    first = bundle_bytes(aot, "gfx942", "--cache-dir", "cache")
    next(aot.folder.glob("cache/v1/generated/*/factor.h")).write_text("#define FACTOR 9")
    assert (bundle_bytes(aot, "gfx942", "--cache-dir", "cache"), runs(aot)) == (first, 2)
    assert aot.json("cache", "--cache-dir", "cache", "--clear")["bytes"] == 0
    assert not list(aot.folder.glob("cache/v1/generated/*"))
    assert (bundle_bytes(aot, "gfx942", "--cache-dir", "cache"), runs(aot)) == (first, 3)


def test_checking_shortcuts_finds_an_input_that_a_step_does_not_list(generating):
    aot = generating
    aot.write("gen.py", GENERATOR.replace('"#define FACTOR 2"', 'open("unlisted").read()'))
    aot.write("unlisted", "#define FACTOR 2")
    build(aot)
    build(aot, "--check-shortcuts")
    aot.write("unlisted", "#define FACTOR 3")
    log = aot("build", "--targets", "gfx942", "--check-shortcuts", status=1).stderr
    assert "the step 'made': its files in the cache differ" in log
    assert build(aot) == (2, 0)


def test_a_step_that_fails_shows_its_command_and_output_and_leaves_nothing(generating):
    aot = generating
    aot.write("gen.py", GENERATOR + "sys.exit('no luck')")
    log = aot("build", "--targets", "gfx942", "--cache-dir", "cache", status=1).stderr
    assert "aot.toml:2: error: the step 'made': the command exited with status 1" in log
    assert "gen.py --into" in log and "no luck" in log
    assert not list(aot.folder.glob("cache/v1/generated/*"))


def test_a_step_may_write_tables_and_read_an_earlier_steps_files(aot):
    aot.write("rows.txt", ROWS)
    step = '[[generate]]\nname = "{}"\ncommand = ["cp", "{}", "{{out}}/t.csv"]\n'
    steps = step.format("a", "rows.txt") + step.format("b", "{generated.a}/t.csv")
    gemm_project(aot, top=steps)
    manifest = aot.read("aot.toml").decode()
    aot.write("aot.toml", manifest.replace("t*.csv", "{generated.b}/t.csv"))
    assert aot.json("build", "--targets", "gfx942")["rows"]["kept"] == 2
    aot.write("rows.txt", ROWS + "gfx942,304,3,1,1,third\n")
    assert aot.json("build", "--targets", "gfx942")["rows"]["kept"] == 3


@pytest.mark.parametrize(
    ("top", "provider", "error"),
    [
        (
            GENERATE,
            'unit = "{generated.typo}/*"',
            "13: there is no earlier [[generate]] step named 'typo'",
        ),
        (GENERATE * 2, GENERATED, "6: there is a [[generate]] step 'made' already"),
        (GENERATE.replace("{out}", "x"), GENERATED, "4: the command has no {out}"),
        (GENERATE.replace("--into", "{gfx}"), GENERATED, "4: {gfx} means nothing here"),
        ("", 'unit = "a"\ninstantiate = "k"', "instantiate goes with source"),
        ("", 'external = true\ngfx = "gfx9420"', "unknown arch 'gfx9420'"),
        ("", 'source = "a"\nmap = { t = { a = "b" } }', "a map for 't', and no such placeholder"),
        (
            "",
            'source = "{K}"\nmap = { K = { torch.int8 = "b" } }',
            "a cell with a dot goes in quotes",
        ),
    ],
)
def test_a_mistake_in_the_manifest_is_named(aot, top, provider, error):
    gemm_project(aot, ROWS, provider=provider, top=top)
    assert error in messages(aot("build", "--targets", "gfx942", status=1), "error")[0]


def test_providers_choose_by_arch_and_have_include_dirs_of_their_own(aot):
    aot.write("k.hip", "#include <name.h>\n" + source("NAME"))
    for folder in ("old", "new", "common"):
        aot.write(f"{folder}/name.h", f"#define NAME from_{folder}")
    provider = '{}\nsource = "k.hip"\ninclude_dirs = ["{}"]'
    first = provider.format('gfx = "GFX942"', "old")
    second = provider.format('gfx = ["gfx95*", "gfx1250"]', "new")
    top = COMPILE + 'include_dirs = ["common"]'
    gemm_project(
        aot, "M,N,K,kernelName\n1,1,1,k\n", provider=f"{first}\n[[op.provider]]\n{second}", top=top
    )
    build(aot, targets=BOTH)
    objects = aot.json("list", "demo.kbundle", "--kernels")["objects"]
    assert [each["kernels"][0]["symbol"] for each in objects] == ["from_old", "from_new"]
    log = aot("build", "--targets", "gfx90a:104", status=1).stderr
    assert "t0.csv:2: error: no provider of the op 'gemm' supplies the kernel 'k' for gfx90a" in log


def test_a_map_turns_a_cell_into_code(aot):
    aot.write("k.hip", "template <class T> __attribute__((global)) void k(T* p) { *p = 1; }")
    provider = """source = "k.hip"
    instantiate = "k<{dtype}>"
    map.dtype = { "torch.float32" = "float", "torch.uint8" = "unsigned char" }"""
    rows = "dtype,kernelName\ntorch.float32,k\ntorch.uint8,k\n"
    gemm_project(aot, rows, provider=provider, key='["dtype"]', top=COMPILE)
    build(aot, "--compile-commands", "commands.json")
    assert (
        "-DAITER_AOT_KERNEL=k<unsigned char>"
        in json.loads(aot.read("commands.json"))[1]["arguments"]
    )
    name = lookup(aot, "gfx942", dtype="torch.float32")["kernels"][0]["object"]
    aot("extract", "demo.kbundle", "-o", "out")
    assert "void k<float>(float*)" in run("llvm-nm-22", "-C", aot.folder / "out/gfx942" / name)

    aot.write("t0.csv", rows + "torch.int8,k\n")
    log = aot("build", "--targets", "gfx942", status=1).stderr
    assert "t0.csv:4: error: the provider's map for {dtype} has no entry for 'torch.int8'" in log
