import csv

import kbundle
from support.objects import code_object
from support.projects import lookup

MANIFEST = """name = "demo"
[[op]]
name = "gemm"
tables = ["gemm.csv"]
key = ["M", "bias"]
types = { bias = "boolean" }
blank_matches_any = true
[[op.provider]]
external = true
"""
TABLE = """gfx,cu_num,M,bias,kernelName,note,us
gfx942,304,1,True,own,"a,b",5
gfx942,,1,True,hidden,,1
gfx942,,2,False,shared,-3,9
gfx942,304,,False,any,=1+1,2
gfx950,256,1,True,other,,1
"""


def exported(aot, target, **options):
    done = aot("export", "demo.kbundle", "--target", target, "-o", "out", **options)
    return done, aot.read("out/gemm.csv").decode()


def build(aot, table=TABLE, output="demo.kbundle"):
    aot.write("aot.toml", MANIFEST)
    aot.write("gemm.csv", table)
    aot("build", "--targets", "gfx942:304;gfx950", "-o", output)


def test_it_writes_the_rows_that_serve_the_target_and_they_build_to_the_same(aot):
    build(aot)
    done, text = exported(aot, "gfx942")
    assert done.stdout == "out: 3 rows for gfx942:304 in 1 table\n"
    assert sorted(text.splitlines()) == [
        "gfx,cu_num,M,bias,kernelName,note",
        "gfx942,304,,False,any, =1+1",
        'gfx942,304,1,True,own,"a,b"',
        "gfx942,304,2,False,shared,-3",
    ]
    build(aot, text, "again.kbundle")
    for m, bias in (1, True), (2, False), (7, False):
        first, second = (
            lookup(aot, "gfx942:304", op="gemm", bundle=f"{name}.kbundle", M=m, bias=bias)["row"]
            for name in ("demo", "again")
        )
        assert first == second


def test_no_cell_is_a_formula_after_a_semicolon_either(aot):
    build(aot, 'M,bias,kernelName,note\n1,1,k,"a;=b"\n')
    done, text = exported(aot, "gfx950")
    assert list(csv.reader(text.splitlines()))[1][-1] == "a; =b" and "warning" in done.stderr


def test_a_target_with_no_rows_is_named(aot):
    build(aot)
    assert "no row serves gfx950:128" in exported(aot, "gfx950:128")[0].stderr
    errors = aot("export", "demo.kbundle", "--target", "gfx90a:104", "-o", "out", status=1).stderr
    assert "holds nothing for gfx90a" in errors
    aot("export", "demo.kbundle", "--target", "gfx", "-o", "out", status=2)


def test_it_does_not_replace_a_source_table(aot):
    build(aot)
    aot("export", "demo.kbundle", "--target", "gfx950", "-o", ".", status=2)
    assert aot.read("gemm.csv").decode() == TABLE


def test_the_loader_lists_each_key_once_over_layers(aot):
    build(aot)
    build(aot, "M,bias,kernelName\n1,True,overlay\n", "top.kbundle")
    with kbundle.open(aot.folder / "top.kbundle", aot.folder / "demo.kbundle") as bundle:
        rows = bundle.op("gemm", target="gfx942:304").rows()
        assert sorted(row.kernel.name for row in rows) == ["any", "overlay", "shared"]
        assert bundle.projects == ["demo"]


def test_an_assembly_row_of_the_preset_has_its_tile_sizes(aot):
    aot.write(
        "aiter/configs/a8w8_blockscale_tuned_gemm.csv",
        "cu_num,M,N,K,kernelName\n304,1,2,3,_ZN1kE\n",
    )
    aot.write("hsa/gfx942/gemm/k.co", code_object("gfx942", "_ZN1kE"))
    aot.write(
        "hsa/gfx942/gemm/a.csv",
        "// tiles\ntile_m;tile_n;mode;knl_name\n32;128.0;0;_ZN1kE\n32;128;1;_ZN1kE\n",
    )
    aot.write("hsa/gfx942/gemm/unrelated.csv", "a,b\n1,2\n")
    aot("build", "--preset", "aiter", "--root", ".", "--targets", "gfx942", "--strict")
    found = lookup(
        aot, "gfx942:304", op="a8w8_blockscale_tuned_gemm", bundle="aiter.kbundle", M=1, N=2, K=3
    )
    assert found["kernels"][0]["settings"] == {"tile_m": "32", "tile_n": "128"}
