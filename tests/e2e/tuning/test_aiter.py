"""The AITER preset, on a tree that the test makes and on AITER's real data."""

import csv
import filecmp
import random
import re

import kbundle
import pytest
from support import aiter_rules
from support.cli import Cli
from support.objects import code_object
from support.projects import kernel_for, lookup, messages

pytestmark = pytest.mark.unsanitized

TARGETS = ["gfx942:304", "gfx942:80", "gfx950:256", "gfx950:128", "gfx1250:256", "gfx1250:96"]
FAMILY = "a8w8_blockscale_tuned_gemm"
HEADER = "gfx,cu_num,M,N,K,libtype,us,kernelName\n"


def preset(root):
    return ("build", "--preset", "aiter", "--root", root)


@pytest.fixture
def checkout(aot):
    aot.write(
        f"aiter/aiter/configs/{FAMILY}.csv", HEADER + "gfx942,304,16,1,1,asm,5,_ZN5aiter1kE\n"
    )
    models = "aiter/aiter/configs/model_configs"
    aot.write(f"{models}/x_{FAMILY}.csv", HEADER + "gfx942,304,32,1,1,torch,0,native\n")
    aot.write(f"{models}/x_untuned_fmoe.csv", "token\n1\n")
    aot.write("aiter/hsa/gfx942/gemm/k.co", code_object("gfx942", "_ZN5aiter1kE"))
    aot.write("aiter/hsa/gfx942/gemm/tiles.csv", "knl_name,tile_m\n_ZN5aiter1kE,16\n")
    for name in ("fmha_v3_fwd/MI300/a", "fmha_v3_fwd/MI308/a", "fmha_v3_bwd/b", "fmha_v4_fwd/c"):
        aot.write(f"aiter/hsa/gfx942/{name}.co", code_object("gfx942", "attention"))
    return aot


def test_assembly_rows_get_objects_and_the_rest_are_external(checkout):
    result = checkout(*preset("aiter"), "--targets", "gfx942", "--strict", env={"PATH": ""})
    assert result.stderr == ""
    for m, expected in {9: "gemm/k.co", 17: None}.items():
        found = lookup(checkout, "gfx942", op=FAMILY, bundle="aiter.kbundle", M=m, N=1, K=1)
        assert found["kernels"][0]["object"] == expected


@pytest.mark.parametrize(
    ("profile", "folders", "ops"),
    [
        (0, "fmha_v3_bwd fmha_v3_fwd fmha_v4_fwd gemm", 13),
        (1, "fmha_v3_fwd gemm", 13),
        (2, "fmha_v3_fwd fmha_v4_fwd gemm", 13),
        (3, "fmha_v3_bwd fmha_v3_fwd", 0),
    ],
)
def test_profiles_are_those_of_prebuild_kernels(checkout, profile, folders, ops):
    checkout(*preset("aiter"), "--targets", "gfx942", env={"PREBUILD_KERNELS": profile})
    bundle = kbundle.open(checkout.folder / "aiter.kbundle")
    assert {name.split("/")[0] for name in bundle.objects} == set(folders.split())
    assert len(bundle.ops) == ops


def test_a_users_table_lies_over_the_presets(checkout):
    checkout.write(f"mine/llama_{FAMILY}.csv", HEADER + "gfx942,304,16,1,1,ck,99,mine\n")
    checkout.write("mine/llama_a8w8_blockscale_untuned_gemm.csv", "M,N,K\n16,1,1\n")
    checkout(*preset("aiter"), "--targets", "gfx942", "--overlay", "mine", "--strict")
    found = lookup(checkout, "gfx942", op=FAMILY, bundle="aiter.kbundle", M=16, N=1, K=1)
    assert found["row"]["kernelName"] == "mine"


def test_a_checkout_need_not_have_every_column_that_the_preset_knows(checkout):
    header = ",".join([*aiter_rules.KEYS["tuned_fmoe"], "kernelName1", "kernelName2"])
    checkout.write("aiter/aiter/configs/tuned_fmoe.csv", header)
    assert checkout(*preset("aiter"), "--targets", "gfx942", "--strict").stderr == ""


def test_a_root_without_objects_gives_tables_alone(checkout):
    (checkout.folder / "aiter/hsa").rename(checkout.folder / "elsewhere")
    (warning,) = messages(checkout(*preset("aiter"), "--targets", "gfx942"), "warning")
    assert "tables alone" in warning
    assert kbundle.open(checkout.folder / "aiter.kbundle").objects == []
    assert "no aiter/configs" in checkout(*preset("."), "--targets", "gfx942", status=1).stderr


def test_an_installed_aiter_gives_the_bundle_of_a_checkout(checkout):
    checkout(*preset("aiter"), "--targets", "gfx942", "-o", "checkout.kbundle")
    (checkout.folder / "aiter/aiter_meta").mkdir()
    (checkout.folder / "aiter/hsa").rename(checkout.folder / "aiter/aiter_meta/hsa")
    assert checkout(*preset("aiter"), "--targets", "gfx942", "--strict").stderr == ""
    assert checkout.read("aiter.kbundle") == checkout.read("checkout.kbundle")


def find(aot, op, target="gfx942", **options):
    return lookup(aot, target, op=op, bundle="aiter.kbundle", **options)


def test_another_activations_row_is_a_miss_that_says_so(checkout):
    key = dict.fromkeys(aiter_rules.KEYS["tuned_fmoe"], "1") | {"token": "16", "act_type": "Gelu"}
    table = f"cu_num,{','.join(key)},kernelName1,kernelName2\n304,{','.join(key.values())},gelu,\n"
    checkout.write("aiter/aiter/configs/tuned_fmoe.csv", table)
    checkout(*preset("aiter"), "--targets", "gfx942", "--strict")
    assert find(checkout, "tuned_fmoe", **key)["kernels"][0]["name"] == "gelu"
    key |= {"token": "9", "act_type": "Silu"}
    assert find(checkout, "tuned_fmoe", status=3, **key)["match"] == "none"
    reason = "the shape has a row only with act_type=Gelu"
    command = ("lookup", "aiter.kbundle", "--target", "gfx942", "--op", "tuned_fmoe")
    assert reason in checkout(*command, *map("=".join, key.items()), status=3).stderr
    op = kbundle.open(checkout.folder / "aiter.kbundle").op("tuned_fmoe", target="gfx942:304")
    assert reason in op.explain(*key.values())
    assert reason not in op.explain(*(key | {"topk": "2"}).values())


OLD_GEMM = "cu_num,M,N,K,kernelName\n304,1,1,1,old942\n256,1,1,1,old950\n"
ONE = {"M": 1, "N": 1, "K": 1}
BF16 = ONE | {"bias": False, "dtype": "bf16", "outdtype": "bf16", "scaleAB": False}


def test_a_table_from_before_q_dtype_w_serves_the_types_that_it_did(checkout):
    for op in ("a8w8_tuned_gemm", "a8w8_bpreshuffle_tuned_gemm"):
        checkout.write(f"aiter/aiter/configs/{op}.csv", OLD_GEMM)
    checkout(*preset("aiter"), "--targets", "gfx942;gfx950", "--strict")
    bundle = kbundle.open(checkout.folder / "aiter.kbundle")
    types = ["torch.int8", "torch.float8_e4m3fnuz", "torch.float8_e4m3fn"]

    def served(op, target):
        return [name for name in types if bundle.op(op, target=target).lookup(1, 1, 1, name)]

    assert served("a8w8_tuned_gemm", "gfx942:304") == types
    assert served("a8w8_bpreshuffle_tuned_gemm", "gfx942:304") == [types[1]]
    assert served("a8w8_bpreshuffle_tuned_gemm", "gfx950:256") == [types[2]]


def test_a_newer_table_may_follow_an_older_one_but_not_the_reverse(checkout):
    new = "cu_num,M,N,K,q_dtype_w,kernelName\n304,1,1,1,int8,new\n"
    first = checkout.write("aiter/aiter/configs/a8w8_tuned_gemm.csv", OLD_GEMM)
    second = checkout.write("aiter/aiter/configs/model_configs/x_a8w8_tuned_gemm.csv", new)
    checkout(*preset("aiter"), "--targets", "gfx942", "--strict")
    options = {"op": "a8w8_tuned_gemm", "bundle": "aiter.kbundle", **ONE}
    found = [kernel_for(checkout, "gfx942", q_dtype_w=name, **options) for name in ("int8", "fp8")]
    assert found == ["new", "old942"]
    first.write_text(new)
    second.write_text(OLD_GEMM)
    result = checkout(*preset("aiter"), "--targets", "gfx942", status=1)
    assert "x_a8w8_tuned_gemm.csv:1: error: the header has no column 'q_dtype_w'" in result.stderr


@pytest.mark.parametrize("name", ["bf16_tuned_gemm", "tuned_gemm"])
def test_a_table_from_before_bpreshuffle_serves_plain_weights(checkout, name):
    table = f"{','.join(BF16)},cu_num,kernelName\n{','.join(map(str, BF16.values()))},304,old\n"
    checkout.write(f"aiter/aiter/configs/{name}.csv", table)
    checkout(*preset("aiter"), "--targets", "gfx942", "--strict")
    assert find(checkout, "bf16_tuned_gemm", bpreshuffle=False, **BF16)["match"] == "exact"
    assert find(checkout, "bf16_tuned_gemm", bpreshuffle=True, status=3, **BF16)["match"] == "none"


def test_a_row_with_no_kernel_is_served_for_its_cells(checkout):
    checkout.write(f"aiter/aiter/configs/{FAMILY}.csv", HEADER + "gfx942,304,1,1,1,triton,0,\n")
    checkout(*preset("aiter"), "--targets", "gfx942", "--strict")
    found = find(checkout, FAMILY, **ONE)
    assert (found["row"]["libtype"], found["kernels"]) == ("triton", [])


def test_keep_going_leaves_out_an_object_in_another_archs_folder(checkout):
    checkout.write("aiter/hsa/gfx942/stray.co", code_object("gfx950", "stray"))
    build = (*preset("aiter"), "--targets", "gfx942")
    assert "stray.co: error" in checkout(*build, status=1).stderr
    assert "stray.co: warning" in checkout(*build, "--keep-going").stderr
    assert "stray.co" not in kbundle.open(checkout.folder / "aiter.kbundle").objects


def test_strict_refuses_the_stock_tree_only_for_targets_with_faulty_rows(aot, aiter_tables):
    build = (*preset(aiter_tables), "--strict", "--dry-run", "--targets")
    aot(*build, "gfx942:304;gfx942:80")
    errors = messages(aot(*build, "gfx950", status=1), "error")[:-1]
    assert len(errors) == 8 and all("may have shifted" in text for text in errors)


@pytest.fixture(scope="module")
def stock(aiter_tables, tmp_path_factory):
    aot = Cli(tmp_path_factory.mktemp("aiter"))
    result = aot(*preset(aiter_tables), "--targets", ",".join(TARGETS), "--compression", "fast")
    return kbundle.open(aot.folder / "aiter.kbundle"), result


def test_the_stock_tree_builds_and_its_irregularities_are_named(stock):
    bundle, result = stock
    assert bundle.ops == sorted(aiter_rules.KEYS)
    warnings = messages(result, "warning")
    assert sum("may have shifted" in text for text in warnings) == 8
    (duplicate,) = [text for text in warnings if "duplicate" in text]
    assert "tuned_grouped_fmoe.csv:73" in duplicate and "tuned_grouped_fmoe.csv:80" in duplicate


def test_the_stock_tree_gives_the_same_bundle_from_a_german_spreadsheet(aot, aiter_tables):
    for path in (aiter_tables / "aiter/configs").rglob("*.csv"):
        name = path.relative_to(aiter_tables)
        header, _, rows = path.read_text().partition("\n")
        aot.write(f"plain/{name}", f"{header}\n{rows}")
        text = re.sub(r"(?<=\d)\.(?=\d)", ",", f"{header.upper()}\n{rows}".replace(",", ";"))
        text = text.replace(";True;", ";TRUE;").replace("\n", "\r\n")
        aot.write(f"german/{name}", text.encode("utf-16"))
    for root in ("plain", "german"):
        aot(*preset(root), "--targets", "all", "-o", f"{root}.kbundle")
    assert filecmp.cmp(aot.folder / "plain.kbundle", aot.folder / "german.kbundle", shallow=False)


def random_keys(rows, columns, count, generator):
    """Real rows with another size, and now and then a cell from another row."""
    size = next((column for column in ("M", "m", "token") if column in columns), "total_chunks")
    for _ in range(count):
        key = generator.choice(rows) | {size: str(int(2 ** generator.uniform(0, 18.5)))}
        if generator.random() < 0.3:
            column = (
                "act_type"
                if "act_type" in key and generator.random() < 0.5
                else generator.choice(columns)
            )
            key[column] = generator.choice(rows)[column]
        yield key


def as_text(cell):
    return {"True": "1", "False": "0"}.get(str(cell), str(cell))


@pytest.mark.parametrize("name", aiter_rules.KEYS)
def test_every_lookup_agrees_with_a_naive_one(stock, aiter_tables, name):
    rows = aiter_rules.read_family(aiter_tables, name)
    columns = aiter_rules.KEYS[name]
    keys = rows + list(random_keys(rows, columns, 2000, random.Random(name)))
    outcomes = set()
    for target in TARGETS:
        op = stock[0].op(name, target=target)
        family = aiter_rules.Family(name, rows, *target.split(":"))
        for key in keys:
            expected = family.find(key) if family.arch_rows else None
            found = op.lookup(*(key[column] for column in columns))
            outcomes.add(found is None)
            assert (found is None) == (expected is None), (target, key)
            if found is None:
                continue
            assert found.cells.get("act_type") == key.get("act_type"), (target, key)
            cells = {c: as_text(value) for c, value in found.cells.items() if c in expected}
            assert cells == {column: as_text(expected[column]) for column in cells}, (target, key)
            names = [expected.get(f"kernelName{n}", "") for n in ("", 1, 2)]
            assert [k.name for k in found.kernels] == [n for n in names if n not in ("", "Null")]
    assert outcomes == {True, False}


def test_every_assembly_kernel_is_the_object_that_aiters_lists_name(aiter_checkout, stock):
    bundle = stock[0]
    listed = {}
    for path in aiter_checkout.glob("hsa/*/**/*.csv"):
        lines = [line for line in path.read_text().splitlines() if line[:1] not in "/#;"]
        arch = path.relative_to(aiter_checkout).parts[1]
        for row in csv.DictReader(lines, skipinitialspace=True):
            listed[arch, row["knl_name"]] = path.parent / (row["co_name"] or "").strip()
    checked = {}
    for name, columns in aiter_rules.KEYS.items():
        for row in aiter_rules.read_family(aiter_checkout, name):
            op = bundle.op(name, target=f"{row['gfx']}:{row.get('cu_num', 256)}")
            found = op.lookup(*(row[column] for column in columns))
            for kernel in found.kernels if found else []:
                assert (kernel.object is not None) == kernel.name.startswith("_ZN")
                if kernel.object:
                    checked[row["gfx"], kernel.name] = kernel.object
    assert len(checked) > 100
    for (arch, symbol), name in checked.items():
        assert bundle.read_object(name, target=arch) == listed[arch, symbol].read_bytes()


def test_the_real_attention_objects_are_chosen_by_chip(aiter_checkout, stock):
    folder = aiter_checkout / "hsa/gfx942/fmha_v3_fwd"
    name = min((folder / "MI308").glob("*.co")).name
    for chip, variant in {"74a1": "MI300", "74a2": "MI308", "74bc": "MI308"}.items():
        content = stock[0].read_object(f"fmha_v3_fwd/{name}", target=f"gfx942:80:chip={chip}")
        assert content == (folder / variant / name).read_bytes()
