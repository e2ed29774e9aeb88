"""A cell, a name or a path reaches a terminal or a spreadsheet as nothing but text."""

import csv
import io
import shutil

import kbundle
import pytest
from support.fake_hip import MI300X
from support.packed import Forgery
from support.paths import GOLDEN
from support.projects import gemm_project
from support.serving import SHAPE, forked, use_hip

pytestmark = pytest.mark.unsanitized

HOSTILE = "a\x1b[2J\x9b\nb"
ESCAPED = r"a\x1b[2J\xc2\x9b\x0ab"


def forge(aot, bundle, old, new):
    forgery = Forgery(bundle)
    assert len(old) == len(new) and old in forgery.index
    forgery.index = forgery.index.replace(old, new)
    forgery.save(aot.folder / "forged.kbundle")
    return aot.folder / "forged.kbundle"


def test_an_explanation_escapes_the_key(demo):
    text = kbundle.open(demo).op("moe", target="gfx942").explain(8, HOSTILE, True)
    first, tried, *_ = text.split("\n")
    assert f"dtype={ESCAPED} " in first and f"dtype={ESCAPED} " in tried
    assert text.replace("\n  ", "").isprintable() and text.count("\n") == 3


@forked
def test_errors_and_the_log_escape_a_path(demo, tmp_path):
    use_hip(tmp_path, MI300X)
    bundle, lines = kbundle.open(shutil.copy(demo, tmp_path / HOSTILE)), []
    bundle.set_log(lines.append)
    bundle.op("gemm").lookup(*SHAPE).kernel.load()
    assert lines[-1].endswith(f"from {tmp_path}/{ESCAPED}")
    for refused in (
        lambda: bundle.op("absent"),
        lambda: bundle.op("gemm", target="gfx" + HOSTILE),
        lambda: kbundle.open(tmp_path / (HOSTILE + ".absent")),
        lambda: kbundle.open(HOSTILE),
    ):
        with pytest.raises(kbundle.Error) as error:
            refused()
        assert str(error.value).isprintable() and r"\x1b" in str(error.value)


@pytest.mark.parametrize(
    ("name", "refused"),
    [
        (b"moe\0", lambda bundle: bundle.op("absent")),
        (b"token\0", lambda bundle: bundle.op("moe", target="gfx942").lookup(1)),
        (b"gfx950\0", lambda bundle: bundle.op("moe", target="gfx1100:96")),
    ],
)
def test_errors_escape_the_names_in_a_bundle(aot, demo, name, refused):
    bundle = kbundle.open(forge(aot, demo, name, name[:-2] + b"\x1b\0"))
    with pytest.raises(kbundle.Error) as error:
        refused(bundle)
    assert str(error.value).isprintable() and r"\x1b" in str(error.value)


def test_misses_hold_no_formula_and_are_shapes_for_coverage(aot):
    gemm_project(
        aot,
        "gfx,M,dtype,fused,kernelName\ngfx942,1,a,true,k\n",
        key='["dtype","M","fused"]',
        op='types = { fused = "boolean" }',
    )
    aot("build", "--targets", "gfx942")
    gemm = kbundle.open(aot.folder / "demo.kbundle").op("gemm", target="gfx942", record_misses=True)
    kept = ["#1", "-1", "<<<<<<< a", 'a,"b"', "a;b", "é"]
    for text in [*kept, "=cmd()", "@a", "+a", "-a", "a;=b", "", " a", HOSTILE]:
        assert gemm.lookup(text, -5, True) is None
    assert gemm.lookup("a", 1, 7) is None
    _, *rows = csv.reader(io.StringIO(gemm.misses()))
    assert rows == [[text, "-5", "True"] for text in kept]
    aot.write("misses.csv", gemm.misses())
    (op,) = aot.json("coverage", "demo.kbundle", "--shapes", "misses.csv")["ops"]
    assert [shape["key"]["dtype"] for shape in op["shapes"]] == kept


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        (b"features.co", b"../tures.co", "an object"),
        (b"features.co", b"/eatures.co", "an object"),
        (b"features.co", b"fe//ures.co", "an object"),
        (b"features.co", b"fe\nures..co", "an object"),
        (b"\0MI308\0", b"\0../..\0", "a variant's folder"),
        (b"gfx950\0", b"h/../x\0", "an arch"),
    ],
)
def test_verify_refuses_a_name_that_could_not_be_extracted(aot, old, new, what):
    forged = forge(aot, GOLDEN / "v1.kbundle", old, new)
    assert f"cannot name {what}" in aot("verify", forged, status=1).stderr
    with pytest.raises(kbundle.DamagedError, match=f"cannot name {what}"):
        kbundle.open(forged).verify()
