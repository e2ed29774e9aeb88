"""From rows to jobs and objects."""

import shutil

import pytest
from support.compilers import BARE_FLAGS
from support.objects import code_object
from support.programs import run
from support.projects import bundle_bytes, gemm_project, kernel_for, lookup, messages

HEADER = "gfx,cu_num,M,N,K,splitK,kernelName\n"
ONE = {"M": 1, "N": 1, "K": 1}
TILES = HEADER + (
    "gfx942,304,1,1,1,1,tile_16\ngfx942,304,2,1,1,2,tile_16\ngfx942,304,3,1,1,1,tile_016\n"
    "gfx942,80,1,1,1,1,tile_16\ngfx942,80,2,1,1,1,tile_80\n"
    "gfx950,256,1,1,1,1,tile_16\ngfx950,256,2,1,1,1,tile_256\ngfx942,,9,1,1,1,tile_9\n"
)


def source(arguments):
    return f'match = \'tile_0?(?P<n>\\d+)\'\nsource = "k.hip"\ninstantiate = "k<{arguments}>"'


def dry_run(aot, targets):
    return aot.json("build", "--targets", targets, "--dry-run", env={"PATH": ""})


@pytest.mark.parametrize(
    ("arguments", "targets", "planned", "skipped"),
    [
        ("{n}", "gfx942:304", 2, 3),
        ("{n}", "gfx942:304;gfx942:80", 3, 2),
        ("{n}", "all", 5, 0),
        ("{n}, {splitK}", "gfx942:304", 3, 3),
        ("{n}, {cu_num}", "gfx942:304;gfx942:80", 5, 2),
        ("{n}, {M}", "gfx942:304", 4, 3),
    ],
)
def test_a_job_is_one_instantiation_for_one_arch(aot, arguments, targets, planned, skipped):
    gemm_project(aot, TILES, provider=source(arguments))
    report = dry_run(aot, targets)
    counts = {"planned": planned, "skipped": skipped, "compiled": 0, "cached": 0, "failed": 0}
    assert report["jobs"] == counts
    assert "bundle" not in report and not list(aot.folder.glob("*.kbundle"))


def test_the_summary_says_what_each_target_needs(aot):
    gemm_project(aot, TILES, provider=source("{n}"))
    lines = aot("build", "--targets", "gfx942:304", "--dry-run").stdout.splitlines()
    assert [line.split() for line in lines[1:4]] == [
        ["gfx942:304", "4", "2"],
        ["gfx942:80", "2", "1", "skipped"],
        ["gfx950:256", "2", "2", "skipped"],
    ]


def test_a_default_kernel_is_built_for_every_requested_arch(aot):
    gemm_project(aot, TILES, op='default_kernel = "tile_64"', provider=source("{n}"))
    assert dry_run(aot, "gfx1100:96;gfx1100:48;gfx90a:104")["jobs"]["planned"] == 2
    gemm_project(aot, TILES, op='default_kernel = "tile_64"', provider=source("{splitK}"))
    error = messages(aot("build", "--targets", "gfx942", status=1), "error")[0]
    assert error == "aot.toml:7: the default kernel has no row to take {splitK} from"


BARE = f"[compile]\nhip_flags = {BARE_FLAGS}"
TEMPLATE = "template <int N, int M> __attribute__((global)) void k(int* x) { *x = N * 1000 + M; }"


def test_a_job_that_uses_the_count_serves_only_that_count(aot):
    gemm_project(
        aot, HEADER + "gfx942,,1,1,1,1,tile_1\n", top=BARE, provider=source("{n}, {cu_num}")
    )
    aot.write("k.hip", TEMPLATE)
    aot("build", "--targets", "gfx942:80;gfx942:304")
    objects = [lookup(aot, f"gfx942:{n}", **ONE)["kernels"][0]["object"] for n in (80, 304)]
    assert objects == ["gemm/tile_1@cu_num=80", "gemm/tile_1@cu_num=304"]
    assert lookup(aot, "gfx942:228", status=3, **ONE)["match"] == "none"


def test_a_source_with_several_kernels_is_compiled_once(aot):
    table = HEADER + "gfx942,304,1,1,1,1,first\ngfx942,304,2,1,1,1,second\n"
    gemm_project(aot, table, top=BARE, provider='source = "k.hip"')
    aot.write(
        "k.hip", "__attribute__((global)) void first() {}\n__attribute__((global)) void second() {}"
    )
    assert aot.json("build", "--targets", "gfx942")["jobs"]["compiled"] == 1
    assert kernel_for(aot, "gfx942", M=2, N=1, K=1) == "second"
    aot.write("t0.csv", table + "gfx942,304,3,1,1,1,third\n")
    error = messages(aot("build", "--targets", "gfx942", status=1), "error")[0]
    assert error.startswith("t0.csv:4: the object has no kernel 'third'")


@pytest.mark.parametrize("target", ["gfx942", "sm_90:132"])
def test_the_compiler_says_which_instance_is_meant(aot, target):
    if target.startswith("sm_") and not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    gemm_project(aot, HEADER + ",,1,1,1,1,tile_1\n", top=BARE, provider=source("real, {n}"))
    aot.write(
        "k.hip",
        """#define KERNEL __attribute__((global))
        using real = float;
        namespace a { template <class T, int N> KERNEL void k(T*) {} }
        template KERNEL void a::k<float, 1>(float*);
        template <class T, unsigned N, bool = true> KERNEL void k(T* x) { *x = N; }
        template KERNEL void k<float, 0>(float*);
        """,
    )
    for _ in ("compiled", "cached"):
        aot("build", "--targets", target, "-o", "fresh.kbundle")
        bundle = (aot.folder / "fresh.kbundle").read_bytes()
        assert b"\0_Z1kIfLj1ELb1EEvPT_\0" in bundle
        (aot.folder / "fresh.kbundle").unlink()


def test_overloads_of_a_rows_kernel_are_not_guessed_between(aot):
    gemm_project(aot, HEADER + ",,1,1,1,1,k\n", top=BARE, provider='source = "k.hip"')
    aot.write(
        "k.hip", "".join(f"__attribute__((global)) void k({t}*) {{}}" for t in ("int", "char"))
    )
    assert "several kernels" in aot("build", "--targets", "gfx942", status=1).stderr


def test_a_matrix_may_hold_any_type_and_its_kernel_may_have_helpers(aot):
    aot.write(
        "aot.toml",
        f'name = "demo"\n{BARE}\n[[op]]\nname = "k"\nmatrix = {{ t = ["unsigned char"] }}\n'
        'kernel = "main_kernel"\n[[op.provider]]\nsource = "k.hip"\ndefines = { T = "{t}" }',
    )
    aot.write(
        "k.hip", "".join(f"__attribute__((global)) void {k}(T*) {{}}" for k in ("a", "main_kernel"))
    )
    aot("build", "--targets", "gfx942")
    assert b"\0_Z11main_kernelPh\0" in (aot.folder / "demo.kbundle").read_bytes()


def test_a_prebuilt_function_is_found_by_name_through_links_and_past_damage(aot):
    gemm_project(aot, HEADER + ",,1,1,1,1,plain\n", provider=PREBUILT)
    aot.write("elsewhere/k.co", code_object("gfx942", "_Z5plainPf"))
    aot.write("hsa/gfx942/unused.co", "")
    (aot.folder / "hsa/gfx942/link").symlink_to("../../elsewhere")
    (aot.folder / "elsewhere/loop").symlink_to("../hsa/gfx942")
    aot("build", "--targets", "gfx942", "--keep-going")
    assert lookup(aot, "gfx942", **ONE)["kernels"][0]["object"] == "gemm/link/k.co"


def test_keep_going_leaves_out_the_rows_of_a_failed_job(aot):
    table = HEADER + "gfx942,304,1,1,1,1,tile_1\ngfx942,304,2,1,1,1,tile_2\n"
    gemm_project(aot, table, top=BARE, provider=source("{n}, 0"))
    aot.write("k.hip", TEMPLATE.replace("{ *x", "{ static_assert(N == 1); *x"))
    assert "bundle" not in aot.json("build", "--targets", "gfx942", status=1)
    assert aot.json("build", "--targets", "gfx942", "--keep-going")["jobs"]["failed"] == 1
    aot("verify", "demo.kbundle")
    assert kernel_for(aot, "gfx942", **ONE) == "tile_1"
    assert lookup(aot, "gfx942", status=3, M=2, N=1, K=1)["match"] == "none"


PREBUILT = 'prebuilt = "hsa/{gfx}/**/*.co"'


@pytest.mark.parametrize("provider", [PREBUILT, "match = 'good'\nexternal = true"])
def test_a_kernel_that_nobody_supplies_fails_the_build_at_its_row(aot, provider):
    rows = "gfx942,304,1,1,1,1,good\ngfx942,304,2,1,1,1,no_such_kernel\ngfx950,256,1,1,1,1,other\n"
    gemm_project(aot, HEADER + rows, provider=provider)
    aot.write("hsa/gfx942/a/b.co", code_object("gfx942", "good"))
    error, _ = messages(aot("build", "--targets", "gfx942", status=1), "error")
    assert error.startswith("t0.csv:3:") and "'no_such_kernel'" in error
    report = aot.json("build", "--targets", "gfx942", "--keep-going")
    assert report["rows"] == {"read": 3, "kept": 1, "skipped": 2}
    assert lookup(aot, "gfx942", status=3, M=2, N=1, K=1)["match"] == "none"


def test_a_prebuilt_object_is_found_by_symbol_and_others_are_left(aot):
    gemm_project(aot, HEADER + "gfx942,304,1,1,1,1,wanted\n", provider=PREBUILT)
    wanted = code_object("gfx942", "beside", "wanted")
    aot.write("hsa/gfx942/deep/er/x.co", wanted)
    aot.write("hsa/gfx942/wanted.co", code_object("gfx942", "other"))
    assert aot.json("build", "--targets", "gfx942")["bundle"]["objects"] == 1
    (kernel,) = lookup(aot, "gfx942", **ONE)["kernels"]
    assert kernel == {"name": "wanted", "object": "gemm/deep/er/x.co", "arch": "gfx942"}
    aot("extract", "demo.kbundle", "-o", "out")
    assert (aot.folder / "out/gfx942/gemm/deep/er/x.co").read_bytes() == wanted


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_a_prebuilt_offload_bundle_gives_each_arch_its_objects(aot, flags):
    ids = ("gfx942:xnack+", "gfx942:xnack-", "gfx950", "gfx90a")
    flags = [*flags, *(f"--input={aot.write(f'in/{id}', code_object(id, 'k'))}" for id in ids)]
    flags += ["--targets=" + ",".join(f"hipv4-amdgcn-amd-amdhsa--{id}" for id in ids)]
    run("clang-offload-bundler-22", "--type=bc", *flags, f"--output={aot.folder}/k.co")
    gemm_project(aot, "M,N,K,kernelName\n1,1,1,k\n", provider='prebuilt = "*.co"')
    aot("build", "--targets", "gfx942;gfx950")
    aot("extract", "demo.kbundle", "-o", "out")
    found = {path.parts[-3]: path.read_bytes() for path in aot.folder.glob("out/*/gemm/k.co")}
    assert found == {id.replace(":", "_"): code_object(id, "k") for id in ids[:3]}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: {"a.co": b""}, "hsa/gfx942/a.co: the object is empty"),
        (lambda good: {"a.co": good[:-100]}, "hsa/gfx942/a.co: truncated"),
        (
            lambda good: {"a.co": code_object("gfx950", "k")},
            "that is for gfx950 and not for gfx942",
        ),
        (lambda good: {"a.co": good, "b.co": code_object("gfx942", "k", mark=1)}, "is in both"),
    ],
)
def test_a_bad_prebuilt_object_fails_the_build_by_name(aot, spoil, message):
    gemm_project(aot, HEADER + "gfx942,304,1,1,1,1,k\n", provider=PREBUILT)
    for name, content in spoil(code_object("gfx942", "k")).items():
        aot.write(f"hsa/gfx942/{name}", content)
    error = messages(aot("build", "--targets", "gfx942", status=1), "error")[0]
    assert message in error and "hsa/gfx942/a.co" in error


def test_listed_objects_stay_when_their_rows_are_pruned(aot):
    rows = "gfx942,304,1,1,1,1,a\ngfx942,80,1,1,1,1,b\n"
    gemm_project(aot, HEADER + rows, top='objects = ["hsa/{gfx}/**/*.co"]', provider=PREBUILT)
    for name in "abc":
        aot.write(f"hsa/gfx942/{name}.co", code_object("gfx942", name))
    assert aot.json("build", "--targets", "all", "-o", "both.kbundle")["bundle"]["objects"] == 3
    aot("prune", "both.kbundle", "--targets", "gfx942:304", "-o", "pruned.kbundle")
    assert (aot.folder / "pruned.kbundle").read_bytes() == bundle_bytes(aot, "gfx942:304")
    assert lookup(aot, "gfx942", **ONE)["kernels"][0]["object"] == "a.co"


@pytest.mark.parametrize(
    ("provider", "cell"),
    [
        ('source = "k.hip"\ninstantiate = "k<{splitK}>"', "1>; int x = <1"),
        ('source = "k.hip"\ndefines = { A = "{splitK}" }', "1 /* */"),
        ('source = "k.hip"\nflags = ["{splitK}"]', "-fplugin"),
        ('source = "{splitK}.hip"', "../secret"),
        ('prebuilt = "hsa/{splitK}/*.co"', "*"),
        ('command = ["gen", "{splitK}", "{out}"]', "--help"),
        ('command = ["gen", "{splitK}", "{out}"]', "@1file"),
        ('command = ["gen", "{splitK}", "{out}"]', "-0rf"),
    ],
)
def test_a_cell_never_becomes_code_a_path_or_an_option(aot, provider, cell):
    gemm_project(aot, HEADER + f"gfx942,304,1,1,1,{cell},k\n", provider=provider)
    error = messages(aot("build", "--targets", "gfx942", "--dry-run", status=1), "error")[0]
    assert error.startswith(f"t0.csv:2: '{cell}' cannot stand for {{splitK}} at aot.toml:")


def test_a_negative_number_is_no_option(aot):
    table = HEADER + ",,1,1,1,-12,k\n,,2,1,1,-0.5,k\n"
    gemm_project(aot, table, provider='command = ["gen", "{splitK}", "{out}"]')
    assert dry_run(aot, "gfx942")["jobs"]["planned"] == 2


@pytest.mark.parametrize("name", ["../../up", "..", "a b;$(touch x)'`", "k" * 3000])
def test_any_kernel_name_stays_text(aot, name):
    command = (
        'command = ["sh", "-c", \'printf %s "$1" >seen; cp k.co "$2"\', "", "{kernel}", "{out}"]'
    )
    gemm_project(aot, HEADER + f"gfx942,304,1,1,1,1,{name}\n", provider=command)
    aot.write("k.co", code_object("gfx942", "k"))
    aot("build", "--targets", "gfx942")
    assert (aot.folder / "seen").read_text() == name == kernel_for(aot, "gfx942", **ONE)
    aot("extract", "demo.kbundle", "-o", "out")
    assert [path.is_file() for path in (aot.folder / "out/gfx942/gemm").iterdir()] == [True]


@pytest.mark.parametrize("key", ['["M"]', '["M", "bias"]'], ids=["setting", "key"])
def test_a_boolean_column_is_true_or_false_in_code(aot, key):
    provider = 'source = "k.hip"\ninstantiate = "k<{bias}, {M}>"\ndefines = { A = "{bias}" }\n'
    provider += 'flags = ["-DB={BIAS}"]\nsettings = { bias = "{bias}" }'
    table, types = "M,bias,kernelName\n1,True,k\n0,0,k\n", 'types = { bias = "boolean" }'
    gemm_project(aot, table, key=key, op=types, top=BARE, provider=provider)
    check = "static_assert(X == M && A == M && B == M);"
    aot.write("k.hip", f"template <bool X, int M> __attribute__((global)) void k() {{ {check} }}")
    aot("build", "--targets", "gfx942")
    cells = {"M": 1, "bias": 1} if "bias" in key else {"M": 1}
    assert lookup(aot, "gfx942", **cells)["kernels"][0]["settings"] == {"bias": "True"}


@pytest.mark.parametrize(
    "provider",
    ['prebuilt = "*.co"', 'source = "k.hip"', 'command = ["cp", "k.co", "{out}"]'],
    ids=["prebuilt", "source", "command"],
)
def test_a_row_never_gets_another_instance_of_its_template(aot, provider):
    aot.write("k.co", code_object("gfx942", "_ZN1a4gemmILj128EEEvv"))
    aot.write(
        "k.hip",
        "namespace a { template <unsigned N> __attribute__((global)) void gemm() {}\n"
        "template __attribute__((global)) void gemm<128>(); }",
    )
    gemm_project(aot, HEADER + ",,1,1,1,1,gemm<64>\n", top=BARE, provider=provider)
    error = messages(aot("build", "--targets", "gfx942", status=1), "error")[0]
    assert error.startswith("t0.csv:2:")
    assert error.endswith("there is no instance 'gemm<64>', only 'a::gemm<128u>'")
    for name in ("gemm<128>", "a::gemm< 128u >", "gemm"):
        aot.write("t0.csv", HEADER + f",,1,1,1,1,{name}\n")
        aot("build", "--targets", "gfx942")


@pytest.mark.parametrize("order", [1, -1])
def test_providers_that_share_a_job_each_get_their_own_kernel(aot, order):
    ops = [
        f'[[op]]\nname = "{name}"\n[[op.provider]]\nsource = "k.hip"\n'
        f'instantiate = "k<1, 1>"\n{symbol}\n'
        for name, symbol in (("helper", 'symbol = "reduce"'), ("main", ""))
    ]
    aot.write("aot.toml", f'name = "demo"\n{BARE}\n' + "".join(ops[::order]))
    aot.write(
        "k.hip",
        f"{TEMPLATE}\ntemplate __attribute__((global)) void k<0, 0>(int*);\n"
        'extern "C" __attribute__((global)) void reduce() {}',
    )
    for compiled in (1, 0):
        assert aot.json("build", "--targets", "gfx942")["jobs"]["compiled"] == compiled
        bundle = aot.read("demo.kbundle")
        assert b"\0reduce\0" in bundle and b"\0_Z1kILi1ELi1EEvPi\0" in bundle


def test_a_kernel_that_is_named_from_cells_needs_a_name_of_one_line(aot):
    gemm_project(aot, 'M,N,K,impl\n1,1,1,\n2,1,1,"a\nb"\n', op='kernel = "{impl}"')
    blank, lines, _ = messages(aot("build", "--targets", "gfx942", status=1), "error")
    assert blank.startswith("t0.csv:2:") and "blank name" in blank
    assert lines.startswith("t0.csv:3:") and "control character" in lines
