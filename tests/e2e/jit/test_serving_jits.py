"""The real Triton and FlyDSL, from a bundle to the dispatch under the real HIP."""

import hashlib
import os
import shutil
from base64 import urlsafe_b64encode

import pytest
from kbundle._adapters.triton_key import recorded_digest
from support.cli import Cli
from support.jit import FLYDSLS, TRITONS, VERSIONS, Jit
from support.paths import GOLDEN

pytestmark = pytest.mark.unsanitized

TABLE = """gfx,cu_num,N,BLOCK
gfx942,304,1,64
gfx942,304,2,64
gfx942,304,3,256
gfx950,256,1,512
"""


def cache_of(version):
    return ".home/.triton" if version in TRITONS else ".home/.flydsl"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_warm_up_and_a_packed_cache_both_dispatch_what_the_jit_does(aot, version):
    jit = Jit(aot, version)
    jit.write_manifest(TABLE)
    jobs = jit.build("gfx942:304")["jobs"]
    assert (jobs["compiled"], jobs["skipped"]) == (2, 1)

    _, expected = jit.plain(64, 256)
    assert len(expected) == 2 and expected[0]["crc"] != expected[1]["crc"]
    aot("pack", cache_of(version), "-o", "packed.kbundle")
    shutil.rmtree(aot.folder / cache_of(version))
    for bundle in "demo.kbundle", "packed.kbundle":
        assert jit.served(64, 256, bundle=bundle) == ("", expected)


def test_a_warm_up_sees_the_device_libraries_of_a_rocm_that_has_no_linker(aot):
    """FlyDSL 0.5 hashes them into its key."""
    jit = Jit(aot, FLYDSLS[0])
    aot.write("sdk/amdgcn/bitcode/unused.bc", "bitcode")
    rocm = {"ROCM_PATH": aot.folder / "sdk"}
    jit.build_env |= rocm
    jit.write_manifest(TABLE)
    jit.build("gfx942:304")
    assert len(jit.served(64, env=rocm)[1]) == 1
    assert jit.build("gfx942:304")["jobs"]["compiled"] == 0
    aot.write("sdk/amdgcn/bitcode/unused.bc", "other bitcode")
    assert jit.build("gfx942:304")["jobs"]["compiled"] == 2


@pytest.fixture(scope="module", params=[TRITONS[0], FLYDSLS[-1]])
def built(request, tmp_path_factory):
    jit = Jit(Cli(tmp_path_factory.mktemp("built")), request.param)
    jit.write_manifest(TABLE)
    jit.build("gfx942:304")
    return jit


def test_a_strict_miss_names_the_kernel_and_the_cause(built):
    is_triton = built.script.startswith("triton")
    name = "Triton's kernel scale" if is_triton else "FlyDSL's function launch"
    output, dispatches = built.served(64, 128, status=1)
    assert f"JitMissError: the bundle lacks {name}: it has that" in output
    assert ("other arguments than (data=*fp32" if is_triton else "other argument types") in output
    assert len(dispatches) == 1
    assert "for another arch, " in built.served(64, gpu="gfx90a:104", status=1)[0]
    if is_triton:
        assert "other options: num_warps=4, and not 2" in built.served("64:2", status=1)[0]


def test_another_version_is_a_miss_that_says_so(built):
    versions = TRITONS if built.script.startswith("triton") else FLYDSLS[::-1]
    made_with, running = (version.partition("-")[2] for version in versions[:2])
    other = Jit(built.aot, versions[1])
    output, dispatches = other.served(64, status=1)
    assert "made with another version" in output and not dispatches
    assert made_with in output and f"this is {running}" in output.splitlines()[-1]


def test_misses_compile_are_counted_and_feed_the_next_bundle(built):
    aot, flags = built.aot, ["--misses", "misses"]
    output, expected = built.served(64, 128, 1024, flags=flags, env=built.compiling)
    assert output.startswith("kbundle: JIT misses: 2; first, the bundle lacks")
    assert aot.json("pack", "misses", "-o", "more.kbundle")["objects"] == 2
    aot("merge", "demo.kbundle", "more.kbundle", "-o", "next.kbundle")
    assert built.served(64, 128, 1024, bundle="next.kbundle") == ("", expected)


def test_a_second_build_runs_no_warm_up(built):
    assert built.build("gfx942:304", "-o", "again.kbundle")["jobs"]["cached"] == 2
    assert built.aot.read("again.kbundle") == built.aot.read("demo.kbundle")


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_it_reaches_workers(aot, start):
    jit = Jit(aot, TRITONS[0])
    jit.write_manifest("N,BLOCK\n1,64\n")
    jit.build("gfx942")
    assert len(jit.served(start, 64)[1]) == 1
    assert "JitMissError" in jit.served(start, 128, status=1)[0]


def test_activate_works_after_the_import_counts_and_takes_an_installed_name(aot):
    jit = Jit(aot, TRITONS[0])
    jit.write_manifest("N,BLOCK\n1,64\n")
    jit.build("gfx942")
    aot("wheel", "demo.kbundle", "--name", "my-kernels", "--version", "1", "-o", "dist")
    shutil.unpack_archive(next((aot.folder / "dist").iterdir()), aot.folder, "zip")
    script = """
import kbundle, triton_scale
activation = kbundle.activate("my-kernels")
triton_scale.launch(["64", "64", "128"])
print(activation.hits, [miss.kernel for miss in activation.misses])
"""
    output, dispatches = jit.python("-c", script, env=jit.compiling)
    assert (output, len(dispatches)) == ("1 ['kernel scale']\n", 3)


def test_autotuning_results_are_kept_by_cu_count(aot):
    jit = Jit(aot, TRITONS[0])
    jit.plain("tuned", 64, 128)
    done = aot("pack", ".home/.triton", "-o", "demo.kbundle")
    assert "autotuning results are left out: give the one GPU" in done.stderr
    aot("pack", ".home/.triton", "--targets", "gfx942:304", "-o", "demo.kbundle")
    assert jit.served("tuned", 64, 128)[0] == "best 128\n"

    options = {"gpu": "gfx942:80", "env": jit.compiling}
    flags = ["--strict", "--misses", "misses"]
    assert jit.served("tuned", 64, 128, flags=flags, **options)[0].count("measured") == 2
    aot("pack", "misses", "-o", "more.kbundle")
    aot("merge", "demo.kbundle", "more.kbundle", "-o", "demo80.kbundle")
    assert jit.served("tuned", 64, 128, bundle="demo80.kbundle", gpu="gfx942:80")[0] == "best 128\n"


@pytest.mark.parametrize("version", [TRITONS[0], TRITONS[-1]])
def test_a_warm_up_for_nvidia_needs_no_driver(aot, version):
    jit = Jit(aot, version)
    jit.write_manifest("N,BLOCK\n1,64\n")
    jit.build("sm_90")
    listing = aot.json("list", "demo.kbundle")
    assert [entry["arch"] for entry in listing["objects"]] == ["sm_90a"]
    assert any("/cuda_utils." in member["name"] for member in listing["members"])


READS_OF_THE_KEY = """
import sys, triton
opened = []
sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
print(triton.runtime.cache.triton_key(), any(path.endswith("libtriton.so") for path in opened))
"""


@pytest.mark.parametrize("version", TRITONS)
def test_tritons_key_for_itself_needs_no_read_of_its_library(aot, version):
    jit = Jit(aot, version)
    script = aot.write("key.py", READS_OF_THE_KEY)
    key, is_read = jit.python(script)[0].split()
    assert is_read == "True"
    assert jit.python("-m", "kbundle.run", GOLDEN / "v1.kbundle", script)[0] == f"{key} False\n"


@pytest.mark.parametrize("change", [None, "size", "time", "link", "second wheel"])
def test_a_library_that_changed_after_its_install_is_hashed(aot, change):
    library = aot.write("triton/_C/libtriton.so", "code")
    digest = hashlib.sha256(b"code")
    line = b"triton/_C/libtriton.so,sha256=%s,4\r\n" % urlsafe_b64encode(digest.digest())[:-1]
    if change == "size":
        library.write_text("other")
    if change == "link":
        library.symlink_to(library.rename(aot.folder / "built.so"))
    if change == "second wheel":
        aot.write("pytorch_triton_rocm-3.dist-info/RECORD", line)
    record = aot.write("triton-3.dist-info/RECORD", line)
    if change == "time":
        os.utime(library, (0, record.stat().st_mtime + 1))
    assert recorded_digest(library) == (None if change else digest.hexdigest())
