"""The limits of docs/reliability.md that no other test reaches."""

import itertools
import os

import pytest
from support.objects import code_object
from support.packed import extracted, noise, object_with
from support.projects import bundle_bytes, gemm_project, kernel_for
from support.second_reader import Bundle

TABLE = "M,N,K,kernelName\n1,1,1,a\n"


def refusal(aot):
    message = aot("build", "--targets", "gfx942", status=1).stderr
    assert not list(aot.folder.glob("*.kbundle"))
    return message


@pytest.mark.unsanitized
def test_an_object_may_have_a_gibibyte(aot):
    os.truncate(aot.write("a.co", code_object("gfx942", "a")), (1 << 30) + 1)
    message = aot("pack", "a.co", "-o", "out.kbundle", status=1).stderr
    assert "a.co" in message and "the limit for an object is 1073741824" in message


@pytest.mark.parametrize(("name", "limit"), [("t0.csv", 1 << 30), ("aot.toml", 16 << 20)])
def test_a_file_that_is_too_large_is_not_read(aot, name, limit):
    gemm_project(aot, TABLE)
    os.truncate(aot.folder / name, 1 << 40)
    message = refusal(aot)
    assert f"{name}: error" in message and f"at most {limit} bytes" in message


WIDE = "M,N,K,kernelName," + ",".join(f"c{number}" for number in range(500)) + "\n"


def test_the_rows_of_a_wide_table_may_not_lack_most_of_their_cells(aot):
    gemm_project(aot, WIDE + "1\n" * 250_000)
    assert "the rows lack most of the header's 504 cells" in refusal(aot)


def test_a_wide_table_may_not_pad_the_rows_of_a_long_one(aot):
    long = TABLE + "".join(f"{m},2,1,k{m}\n" for m in range(20_000))
    for tables in ((WIDE, long), (long, WIDE)):
        gemm_project(aot, *tables)
        assert "t1.csv: error: the op's tables have 501 columns between them" in refusal(aot)


def test_a_key_may_have_32_columns(aot):
    def project(count):
        names = [f"c{number}" for number in range(count)]
        gemm_project(aot, f"{','.join(names)},kernelName\n{'1,' * count}a\n", key=names)
        return dict.fromkeys(names, 1)

    project(33)
    assert "at most 32 columns" in refusal(aot)
    key = project(32)
    bundle_bytes(aot, "gfx942")
    aot("verify", "demo.kbundle")
    assert kernel_for(aot, "gfx942", **key) == "a"


@pytest.mark.parametrize(
    ("rule", "limit", "cause"),
    [
        (lambda count: "[{ value = 1 }]," * count, 64, "at most 64 tries"),
        (lambda count: f"[{'{ value = 1 },' * count}]", 256, "the limit is 256"),
    ],
    ids=["tries", "bands"],
)
def test_a_rounding_rule_is_bounded(aot, rule, limit, cause):
    options = {"op": 'round = { M = "mine" }'}
    gemm_project(aot, TABLE, top=f"[rounding]\nmine = [{rule(limit + 1)}]", **options)
    assert cause in refusal(aot)
    gemm_project(aot, TABLE, top=f"[rounding]\nmine = [{rule(limit)}]", **options)
    bundle_bytes(aot, "gfx942")
    assert kernel_for(aot, "gfx942", M=5, N=1, K=1) == "a"


def test_a_table_may_have_256_patterns_of_blanks(aot):
    rows = [",".join(cells) + ",k" for cells in itertools.product(["1", ""], repeat=9)]
    table = "\n".join(["a,b,c,d,e,f,g,h,i,kernelName", *rows[:257]])
    gemm_project(aot, table, key=list("abcdefghi"), op="blank_matches_any = true")
    assert "more than 256 patterns" in refusal(aot)


def test_a_matrix_may_have_a_million_entries(aot):
    axes = ", ".join(f"{name} = {list(range(101))}" for name in "abc")
    op = f'[[op]]\nname = "m"\nmatrix = {{ {axes} }}\n[[op.provider]]\nexternal = true\n'
    aot.write("aot.toml", f'name = "demo"\n{op}')
    assert "at most 1000000 entries" in refusal(aot)


def test_the_writer_keeps_a_long_family_within_the_depth_of_a_chain(aot):
    objects = {f"{i}.co": object_with(noise(80_000)[i * 1000 :][:4000]) for i in range(70)}
    for name, data in objects.items():
        aot.write(f"in/{name}", data)
    aot("pack", "in", "--compression", "smallest", "-o", "out.kbundle")
    assert 4 < max(Bundle(aot.read("out.kbundle")).depths) <= 16
    assert extracted(aot, "out.kbundle") == {f"gfx942/{n}": data for n, data in objects.items()}


def test_an_op_may_have_1024_tables(aot):
    gemm_project(aot, TABLE)
    targets = [f"gfx942:{count}" for count in range(1, 1025)]  # and one for all other counts
    assert "the limit is 1024" in aot("build", "--targets", ",".join(targets), status=1).stderr
    bundle_bytes(aot, ",".join(targets[1:]))
    aot("verify", "demo.kbundle")


def test_the_name_of_a_column_may_have_4096_bytes(aot):
    gemm_project(aot, f"M,N,K,{'x' * 4097},kernelName\n1,1,1,1,a\n")
    assert "the limit of 4096 bytes" in refusal(aot)
