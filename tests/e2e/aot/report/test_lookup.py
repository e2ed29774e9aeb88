"""Rounding, retries, borrowing, and how a miss explains itself."""

import kbundle
import pytest
from support.objects import code_object
from support.projects import gemm_project, kernel_for, lookup

HEADER = "gfx,cu_num,M,N,K,kernelName\n"
GEMM = 'round = { M = "aiter-gemm" }'


def tried(aot, **key):
    return [step["M"] for step in lookup(aot, "gfx942", status=3, **key)["tried"]]


@pytest.mark.parametrize(
    ("rule", "m", "n", "expected"),
    [
        ("aiter-gemm", 1, 1, "1 16"),
        ("aiter-gemm", 3, 1, "3 16 4"),
        ("aiter-gemm", 17, 1, "17 32"),
        ("aiter-gemm", 257, 1, "257 288 512"),
        ("aiter-gemm", 1025, 1, "1025 1088 2048"),
        ("aiter-gemm", 4097, 1, "4097 4224 8192"),
        ("aiter-gemm", 9000, 4096, "9000 9088 16384"),
        ("aiter-gemm", 9000, 4097, "9000 9088 8192"),
        ("aiter-gemm", 2**63 - 1, 1, str(2**63 - 1)),
        ("aiter-moe", 33, 1, "64"),
        ("aiter-moe", 131071, 1, "32768"),
        ("aiter-moe", 131072, 1, "131072 32768"),
    ],
)
def test_the_built_in_rules_try_what_aiter_tries(aot, rule, m, n, expected):
    gemm_project(aot, HEADER + "gfx942,304,1,7,7,a\n", op=f'round = {{ M = "{rule}" }}')
    aot("build", "--targets", "gfx942")
    assert tried(aot, M=m, N=n, K=1) == expected.split()


def test_a_hit_has_the_documented_form(aot):
    table = "gfx,cu_num,M,N,K,splitK,us,kernelName\ngfx942,304,16,512,7168,2,7.5,k16\n"
    gemm_project(aot, table + "gfx942,304,4,512,7168,0,7.5,k4\n", op=GEMM)
    aot("build", "--targets", "gfx942")
    assert lookup(aot, "gfx942:304", M=3, N=512, K=7168) == {
        "match": "rounded",
        "target": "gfx942:304",
        "row": {"M": "16", "N": "512", "K": "7168", "splitK": "2", "kernelName": "k16"},
        "kernels": [{"name": "k16", "object": None, "arch": "gfx942"}],
    }
    assert lookup(aot, "gfx942:304", M=4, N=512, K=7168)["match"] == "exact"


def test_another_library_can_state_its_own_rules(aot):
    gemm_project(
        aot,
        HEADER + "gfx942,304,48,128,1,a\ngfx942,304,48,128,2,b\ngfx942,304,1000,64,3,c\n",
        top="[rounding]\nrows = [[{ max = 999, multiple_of = 48 }, { value = 1000 }]]\n"
        "columns = [[], [{ power_of = 2 }]]",
        op='round = { M = "rows", N = "columns" }\nretry_without = ["K"]',
    )
    aot("build", "--targets", "gfx942")
    assert kernel_for(aot, "gfx942", M=5, N=100, K=2) == "b"
    assert kernel_for(aot, "gfx942", M=5, N=100, K=9) == "a"
    assert kernel_for(aot, "gfx942", M=77777, N=64, K=3) == "c"
    steps = lookup(aot, "gfx942", status=3, M=49, N=3, K=1)["tried"]
    assert [" ".join(step.values()) for step in steps] == ["96 3 1", "96 3 *", "96 4 1", "96 4 *"]


def test_blank_cells_match_anything_and_the_quickest_row_wins(aot):
    gemm_project(
        aot,
        "gfx,cu_num,M,N,K,us,kernelName\ngfx950,256,1,1,1,9,whole\ngfx950,256,1,,1,5,blank\n"
        "gfx950,128,1,1,1,1,other\ngfx950,128,2,1,1,1,only_other\n",
        op='blank_matches_any = true\nretry_without = ["cu_num"]',
    )
    aot("build", "--targets", "gfx950:256")
    assert [kernel_for(aot, "gfx950", M=1, N=n, K=1) for n in (1, 7)] == ["blank", "blank"]
    found = lookup(aot, "gfx950", M=2, N=1, K=1)
    assert (found["match"], found["row"]["kernelName"]) == ("rounded", "only_other")


SHAPE = {"M": 8192, "N": 1536, "K": 4096}
NEAREST = ("--fallback", "nearest")


@pytest.fixture
def counts(aot):
    rows = [("gfx942,80", "k80"), ("gfx942,20", "k20"), ("gfx950,256", "k950")]
    table = "".join(f"{target},8192,1536,4096,{kernel}\n" for target, kernel in rows)
    gemm_project(aot, HEADER + table + "gfx942,304,1,1,1,k\ngfx1250,256,1,1,1,k\n", op=GEMM)
    aot("build", "--targets", "all")
    return aot


def test_a_miss_says_which_other_count_holds_the_shape(counts):
    found = lookup(counts, "gfx942:304", status=3, **SHAPE)
    assert (found["match"], found["row"], found["kernels"]) == ("none", None, [])
    assert found["held_by"] == ["gfx942:80", "gfx942:20"]
    key = [f"{column}={value}" for column, value in SHAPE.items()]
    result = counts("lookup", "demo.kbundle", "--target", "gfx942", "--op", "gemm", *key, status=3)
    assert "tried M=8192 N=1536 K=4096" in result.stderr
    assert "the shape exists for gfx942:80" in result.stderr


def test_borrowing_is_opt_in_flagged_and_stays_within_the_arch(counts):
    for target, lender in {"gfx942:304": "gfx942:80", "gfx942:38": "gfx942:20"}.items():
        found = lookup(counts, target, *NEAREST, **SHAPE)
        assert (found["match"], found["borrowed_from"]) == ("borrowed", lender)
    assert lookup(counts, "gfx942:80", *NEAREST, **SHAPE)["match"] == "exact"
    assert lookup(counts, "gfx1250:256", *NEAREST, status=3, **SHAPE)["held_by"] == []


@pytest.mark.parametrize("target", ["gfx942:152", "gfx942:38", "gfx1100:96"])
def test_a_target_that_was_not_built_is_told_those_that_were(counts, target):
    found = lookup(counts, target, status=3, **SHAPE)
    assert found["target"] == target and len(found["bundle_targets"]) == 5


def test_the_default_kernel_serves_a_miss_after_borrowing(aot):
    gemm_project(aot, HEADER + "gfx942,80,8192,1536,4096,k80\n", op='default_kernel = "plain"')
    aot("build", "--targets", "gfx942:80;gfx942:304")
    found = lookup(aot, "gfx942:304", **SHAPE)
    assert (found["match"], found["kernels"][0]["name"]) == ("default", "plain")
    assert lookup(aot, "gfx942:304", *NEAREST, **SHAPE)["match"] == "borrowed"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--op gemm M=1 N=1", 2, "give K=VALUE; the key of gemm is M, N, K"),
        ("--op gemm M=1 N=1 K=1 Q=1", 2, "is not in the key of gemm"),
        ("--op gemm M=1 N=1 K=1 M=2", 2, "'M' is given twice"),
        ("--op gemm M=1 N=1 K=big", 2, "takes an integer, not 'big'"),
        ("--op gemm 1 1 1", 2, "is not COLUMN=VALUE"),
        ("--op norm M=1", 1, "there is no op 'norm'; the bundle has gemm"),
    ],
)
def test_a_wrong_question_is_refused(counts, arguments, status, message):
    flags = ("--target", "gfx942", *arguments.split())
    assert message in counts("lookup", "demo.kbundle", *flags, status=status).stderr


def test_objects_of_one_name_are_chosen_by_chip(aot):
    variants = '[[variant]]\ngfx = "gfx942"\nfolder = "MI300"\n'
    variants += '[[variant]]\ngfx = "gfx942"\nfolder = "MI308"\nchips = ["74a2"]'
    table = HEADER + "gfx942,,1,1,1,k\n"
    gemm_project(aot, table, top=variants, provider='prebuilt = "{gfx}/**/*.co"')
    objects = {chip: code_object("gfx942", "k", mark=int(chip)) for chip in ("300", "308")}
    for chip, content in objects.items():
        aot.write(f"gfx942/fmha/MI{chip}/k.co", content)
    assert aot.json("build", "--targets", "gfx942")["bundle"]["objects"] == 2
    name = lookup(aot, "gfx942", M=1, N=1, K=1)["kernels"][0]["object"]
    bundle = kbundle.open(aot.folder / "demo.kbundle")
    assert bundle.read_object(name, target="gfx942:304:chip=74a2") == objects["308"]
    assert bundle.read_object(name, target="gfx942:80:chip=74a1") == objects["300"]
