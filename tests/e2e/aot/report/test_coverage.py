"""The coverage report, in each of its forms."""

from html.parser import HTMLParser

import pytest
from support.objects import code_object
from support.projects import gemm_project, kernel_for, lookup

TABLE = """gfx,cu_num,token,dim,kernelName
gfx942,304,64,384,asm
gfx942,304,64,512,ck
gfx950,256,64,512,ck
"""
PROVIDERS = "match = 'asm'\nprebuilt = '{gfx}.co'\n[[op.provider]]\nexternal = true"
BUCKETS = [2**n for n in range(16)] + [131072]


@pytest.fixture
def moe(aot):
    rounding = 'round = { token = "aiter-moe" }'
    gemm_project(aot, TABLE, key='["token", "dim"]', op=rounding, provider=PROVIDERS)
    aot.write("gfx942.co", code_object("gfx942", "asm"))
    aot.write("shapes.csv", "Our model\ndim; token\n384;64\n512;33\n512;65\n")
    aot("build", "--targets", "all")
    return aot


def test_one_tuned_bucket_serves_its_range_and_the_others_are_gaps(moe):
    assert [kernel_for(moe, "gfx950", token=n, dim=512) for n in (33, 64)] == ["ck", "ck"]
    for token in (32, 65):
        assert lookup(moe, "gfx950", status=3, token=token, dim=512)["match"] == "none"
    (op,) = moe.json("coverage", "demo.kbundle")["ops"]
    missing = [bucket for bucket in BUCKETS if bucket != 64]
    gap = {"family": {"dim": "512"}, "column": "token", "missing": missing}
    assert op["targets"]["gfx950:256"]["gaps"] == [gap]
    assert (
        "dim=512: no row for token = 1, 2, 4, 8, 16, 32, 128,"
        in moe("coverage", "demo.kbundle").stdout
    )


def test_ops_are_counted_against_targets(moe):
    report = moe.json("coverage", "demo.kbundle", "--targets", "all;gfx90a:104")
    fields = ("rows", "kernels", "external_kernels", "bytes", "tuned_only_elsewhere")
    counts = {t: [cell[f] for f in fields] for t, cell in report["ops"][0]["targets"].items()}
    assert counts == {
        "gfx90a:104": [0, 0, 0, 0, 2],
        "gfx942:304": [2, 2, 1, len(code_object("gfx942", "asm")), 0],
        "gfx950:256": [1, 1, 1, 0, 1],
    }


def test_a_project_gives_the_report_of_its_bundle(moe):
    shapes = ("--shapes", "shapes.csv")
    assert moe.json("coverage", *shapes) == moe.json("coverage", "demo.kbundle", *shapes)


def test_shapes_hit_round_or_miss_on_each_target(moe):
    (op,) = moe.json("coverage", "demo.kbundle", "--shapes", "shapes.csv")["ops"]
    assert [(shape["place"], *shape["matches"].values()) for shape in op["shapes"]] == [
        ("shapes.csv:3", "exact", "none"),
        ("shapes.csv:4", "rounded", "rounded"),
        ("shapes.csv:5", "none", "none"),
    ]
    totals = {"exact": 0, "rounded": 1, "default": 0, "none": 2}
    assert op["targets"]["gfx950:256"]["shapes"] == totals


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ("M,N\n1,2\n", "shapes.csv:1: error: for gemm, the header has no column 'token'"),
        ("token,dim\n1,wide\n", "shapes.csv:2: error: dim is 'wide'"),
    ],
)
def test_bad_shapes_are_refused_at_their_line(moe, shapes, message):
    moe.write("shapes.csv", shapes)
    result = moe("coverage", "demo.kbundle", "--shapes", "shapes.csv", status=1)
    assert result.stderr.startswith(message)


def test_shapes_may_have_exponents(moe):
    moe.write("shapes.csv", "token,dim\n64,5.12E+02\n1e3,512\n")
    (op,) = moe.json("coverage", "demo.kbundle", "--shapes", "shapes.csv")["ops"]
    assert [shape["matches"]["gfx950:256"] for shape in op["shapes"]] == ["exact", "none"]


def test_shapes_that_fit_no_op_are_refused_for_the_nearest(aot):
    aot.write("a.csv", "H,V,chunks,causal,kernelName\n1,1,1,1,k\n")
    other = '[[op]]\nname = "scan"\ntables = ["a.csv"]\nkey = ["H", "V", "chunks", "causal"]\n'
    top = other + "provider = [{ external = true }]"
    gemm_project(aot, "gfx,M,kernelName\ngfx942,1,k\n", key='["M"]', top=top)
    aot.write("shapes.csv", "H,V,causal\n1,1,1\n")
    result = aot("coverage", "--shapes", "shapes.csv", status=1)
    assert "shapes.csv:1: error: for scan, the header has no column 'chunks'" in result.stderr


def test_the_page_stands_alone_and_keeps_cells_as_text(aot):
    cell = "<script src=x></script><img src='y'>&amp;"
    table = f"gfx,M,dtype,kernelName\ngfx942,16,{cell},k\n"
    gemm_project(aot, table, key='["M", "dtype"]', op='round = { M = "aiter-gemm" }')
    aot("coverage", "--shapes", "t0.csv", "--html", "page.html")

    attributes, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: attributes.update({tag, *dict(pairs)})
    parser.handle_data = texts.append
    parser.feed((aot.folder / "page.html").read_text())
    assert cell in texts and f"dtype={cell}" in texts
    assert not attributes & {"script", "img", "link", "src"}
