"""doctor, list and lookup on what a server has: wheels, installed names and overlays."""

import kbundle
import pytest
from support.fake_hip import MI300X, FakeHip
from support.needs import needs_debian_hip
from support.objects import code_object
from support.programs import Venv, run
from support.projects import lookup, messages, small_bundle

PREBUILT = 'prebuilt = "{gfx}/*.co"'
ROWS = (
    "".join(f"gfx942,304,{m},1,1,{k}\n" for m, k in enumerate("aaab", 1)) + "gfx950,256,1,1,1,a\n"
)
SHAPE = {"N": 1, "K": 1}


@pytest.fixture
def release(aot):
    for arch in "gfx942", "gfx950":
        for kernel in "ab":
            aot.write(f"{arch}/{kernel}.co", code_object(arch, kernel))
    options = {"provider": PREBUILT, "op": 'default_kernel = "a"'}
    small_bundle(aot, "base.kbundle", "gfx942,gfx950", ROWS, **options)
    wheel = "wheel", "base.kbundle", "--name", "demo-kernels", "--version", "1", "-o", "dist"
    return [wheel["path"] for wheel in aot.json(*wheel, "--split")["wheels"]]


def overlay(aot, rows, mark):
    aot.write("gfx942/a.co", code_object("gfx942", "a", mark=mark))
    small_bundle(aot, "new.kbundle", "gfx942", rows, provider=PREBUILT)


def test_a_wheel_stands_for_its_bundle(aot, release):
    front, gfx942, _ = release
    listing = aot.json("list", gfx942)
    assert listing["path"] == f"{gfx942}/demo_kernels_gfx942/demo-kernels.kbundle"
    assert [target["target"] for target in listing["targets"]] == ["gfx942:304"]
    assert len(aot.json("list", *release)["bundles"]) == 2
    assert lookup(aot, "gfx942", bundle=gfx942, M=4, **SHAPE)["kernels"][0]["name"] == "b"
    assert (
        "served, with 4 rows" in aot("doctor", gfx942, env=FakeHip(aot.folder, MI300X).env).stdout
    )
    assert "name the wheels of the arches" in aot("list", front, status=1).stderr
    aot.write("cut.whl", aot.read(gfx942)[:-30])
    assert aot("list", "cut.whl", status=1).stderr.startswith("cut.whl: error: not a zip file")


@pytest.mark.unsanitized
def test_an_installed_name_is_found_as_a_server_finds_it(aot, release):
    venv = Venv(aot.folder / "venv")
    venv.install(*(aot.folder / wheel for wheel in release))
    env = FakeHip(aot.folder, MI300X).env | {"PATH": f"{venv.python.parent}:{aot.env['PATH']}"}
    assert "served, with 4 rows" in aot("doctor", "Demo_Kernels", env=env).stdout
    assert len(aot.json("list", "demo-kernels", env=env)["bundles"]) == 2
    python = "--python", venv.python
    found = lookup(aot, "gfx950", *python, bundle="demo-kernels", M=1, **SHAPE)
    assert found["bundle"] == str(venv.packages / "demo_kernels_gfx950/demo-kernels.kbundle")
    errors = aot("list", "other", *python, status=1).stderr
    assert errors.startswith("other: error: there is no such file, and for ")
    assert errors.endswith(
        "no installed wheel has a bundle 'other'; the bundles are: demo-kernels\n"
    )

    venv.pip("uninstall", "--yes", "demo-kernels-gfx942")
    cure = "pip install demo-kernels-gfx942==1\n"
    assert f"cure: {cure}" in aot("doctor", "demo-kernels", env=env, status=1).stdout
    ask = "lookup", "demo-kernels", "--op", "gemm", "M=1", "N=1", "K=1"
    assert aot(*ask, env=env, status=3).stderr.endswith(cure)

    aot.write("demo-kernels", aot.read("base.kbundle"))
    assert aot.json("list", "demo-kernels", env=env)["path"] == "demo-kernels"


def test_lookup_says_where_the_row_and_the_code_come_from(aot, release):
    overlay(aot, "gfx942,304,1,1,1,a\n", mark=1)
    served = kbundle.open(aot.folder / "new.kbundle", aot.folder / "base.kbundle")
    for m, row, code in (
        (1, "new", "new"),
        (2, "base", "new"),
        (4, "base", "base"),
        (9, "base", "new"),
    ):
        found = lookup(aot, "gfx942", "base.kbundle", bundle="new.kbundle", M=m, **SHAPE)
        [kernel] = found["kernels"]
        assert (found["bundle"], kernel["bundle"]) == (f"{row}.kbundle", f"{code}.kbundle")
        assert found["match"] == served.op("gemm", target="gfx942:304").lookup(m, 1, 1).match
    assert "bundle" not in lookup(aot, "gfx942", bundle="base.kbundle", M=1, **SHAPE)
    done = aot("lookup", "base.kbundle", "--target", "gfx942", "--op", "gemm", "M", "1", status=2)
    assert "'M' is not COLUMN=VALUE, nor a bundle" in done.stderr


def test_an_overlay_says_whose_code_it_replaces(aot, release):
    layers = "new.kbundle", "base.kbundle"
    ask = "lookup", *layers, "--target", "gfx942", "--op", "gemm", "N=1", "K=1"
    env = FakeHip(aot.folder, MI300X).env
    overlay(aot, "gfx942,304,1,1,1,a\n", mark=0)
    assert aot("list", *layers).stderr == aot(*ask, "M=2").stderr == ""
    assert "overlay" not in aot("doctor", *layers, env=env).stdout

    overlay(aot, "gfx942,304,1,1,1,a\n", mark=1)
    text = (
        "new.kbundle replaces the code of 'a' for 2 rows and the default of gemm on gfx942:304 "
        "in base.kbundle"
    )
    assert text in aot("doctor", *layers, env=env).stdout
    for done in aot("list", *layers), aot(*ask, "M=2"):
        assert messages(done, "warning") == [f"aiter-aot: {text}"]
    assert aot(*ask, "M=4").stderr == ""
    [replacement] = aot.json("list", *layers)["replacements"]
    assert (replacement["kernel"], replacement["rows"]) == ("a", 2)


@needs_debian_hip
def test_list_shows_the_hip_version_and_the_revision(aot):
    aot.write("k.hip", "#include <hip/hip_runtime.h>\n__global__ void k() {}\n")
    rows = "gfx942,304,1,1,1,k\ngfx90a,104,1,1,1,k\n"
    small_bundle(aot, "plain.kbundle", "gfx942", rows, provider='source = "k.hip"')
    version = ".".join(run("hipconfig", "--version").split()[-1].split(".")[:2])
    listing = aot.json("list", "plain.kbundle")
    assert (listing["hip_versions"], listing["revisions"]) == ([version], [])

    aot("build", "--targets", "gfx90a:104", "--revision", "v1\x1b[2J", "-o", "first.kbundle")
    assert f"\nHIP {version}\nrevision v1\\x1b[2J\n" in aot("list", "first.kbundle").stdout
    aot("build", "--targets", "gfx942", "--revision", "v2", "-o", "second.kbundle")
    aot("merge", "first.kbundle", "second.kbundle", "-o", "both.kbundle")
    assert aot.json("list", "both.kbundle")["revisions"] == ["v1\x1b[2J", "v2"]
    aot("prune", "both.kbundle", "--targets", "gfx942", "--revision", "v2", "-o", "pruned.kbundle")
    assert aot.read("pruned.kbundle") == aot.read("second.kbundle")
    for wrong in "", "a" * 257:
        aot("build", "--targets", "gfx942", "--revision", wrong, status=2)


def test_misses_have_counts_and_targets_and_coverage_reads_them(aot, release):
    bundle = kbundle.open(aot.folder / "base.kbundle")
    gemm = bundle.op("gemm", target="gfx942:304", record_misses=True)
    for m in 1, 7, 9, 9:
        gemm.lookup(m, 1, 1)
    assert gemm.misses() == "M,N,K\n7,1,1\n9,1,1\n"
    assert gemm.miss_counts() == "gfx,cu_num,M,N,K,count\ngfx942,304,9,1,1,2\ngfx942,304,7,1,1,1\n"
    aot.write("misses.csv", gemm.miss_counts())
    [op] = aot.json("coverage", "base.kbundle", "--shapes", "misses.csv")["ops"]
    assert op["targets"]["gfx942:304"]["shapes"]["default"] == 2
