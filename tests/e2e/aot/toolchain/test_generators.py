"""The `command` provider."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.compilers import BARE_FLAGS, CLANG, build, rewrite_keeping_mtime
from support.objects import code_object
from support.paths import ROOT

pytestmark = pytest.mark.unsanitized

SCRIPT = """\
printf '%s\\n' "$1 $2" >>log
cp "$2.co" "${3#--out=}"
cp settings.json "${3#--out=}.json"
"""


def project(aot, settings='{"dynamic_lds_bytes": 4096}', kernel="k"):
    for arch in ("gfx942", "gfx950"):
        aot.write(f"{arch}.co", code_object(arch, "generated"))
    aot.write("gen.sh", SCRIPT)
    aot.write("settings.json", settings)
    aot.write("t.csv", f"gfx,cu_num,M,kernelName\ngfx942,304,1,{kernel}\ngfx950,256,1,k\n")
    aot.write(
        "aot.toml",
        'name = "demo"\n[[op]]\nname = "op"\ntables = ["t.csv"]\nkey = ["M"]\n[[op.provider]]\n'
        'command = ["sh", "gen.sh", "{kernel}", "{gfx}", "--out={out}"]\n'
        'inputs = ["settings.json"]\n',
    )


def kernel_of(aot, bundle, target, op, *key):
    (kernel,) = aot.json("lookup", bundle, "--target", target, "--op", op, *key)["kernels"]
    return kernel


def test_an_lds_size_that_a_launch_would_pass_over_gets_a_warning(aot):
    project(aot, settings='{"dynamic_lds_bytes": "auto"}')
    said = aot("build", "--targets", "gfx942").stderr
    assert "t.csv:2: warning: the setting dynamic_lds_bytes is 'auto'" in said


def test_a_generator_is_cached_by_its_inputs_and_hands_back_settings(aot):
    project(aot)
    assert [build(aot) for _ in range(2)] == [(1, 0), (0, 1)]
    assert (aot.folder / "log").read_text() == "k gfx942\n"
    settings = kernel_of(aot, "demo.kbundle", "gfx942", "op", "M=1")["settings"]
    assert settings == {"dynamic_lds_bytes": "4096"}

    changed = {"dynamic_lds_bytes": 8192, "cooperative": True, "layout": "nt"}
    rewrite_keeping_mtime(aot.folder / "settings.json", json.dumps(changed))
    assert build(aot) == (1, 0)
    settings = kernel_of(aot, "demo.kbundle", "gfx942", "op", "M=1")["settings"]
    assert settings == {"dynamic_lds_bytes": "8192", "cooperative": "true", "layout": "nt"}

    aot.write("gen.sh", SCRIPT + "# the script counts, though it is not declared\n")
    assert build(aot) == (1, 0)


@pytest.mark.parametrize("name", ["gen.sh", "plain.txt", "option.txt"])
def test_every_file_that_the_command_names_is_an_input(aot, name):
    aot.write("k.co", code_object("gfx942", "k"))
    for each in ("gen.sh", "plain.txt", "option.txt"):
        aot.write(each, 'cp k.co "$1"\n')
    command = ["sh", "-o", "errexit", "gen.sh", "{out}", "plain.txt", "--with=option.txt", "."]
    aot.write("aot.toml", f'name = "d"\n[[op]]\nname = "k"\n[[op.provider]]\ncommand = {command}')
    assert [build(aot) for _ in range(2)] == [(1, 0), (0, 1)]
    aot.write(name, 'cp k.co "$1" # edited\n')
    assert build(aot) == (1, 0)


@pytest.mark.parametrize("flags", [[], ["--offload-compress"]], ids=["plain", "compressed"])
def test_a_generator_may_write_an_offload_bundle(aot, flags):
    project(aot)
    aot.write("k.hip", "__attribute__((global)) void k() {}")
    arches = "--offload-arch=gfx90a,gfx942:xnack-"
    command = [CLANG, *BARE_FLAGS, *flags, arches, "--offload-device-only", "k.hip"]
    subprocess.run([*command, "-o", "gfx942.co"], cwd=aot.folder, check=True)
    assert [build(aot) for _ in range(2)] == [(1, 0), (0, 1)]
    aot("extract", "demo.kbundle", "-o", "objects")
    assert (aot.folder / "objects/gfx942_xnack-/op/k").read_bytes().startswith(b"\x7fELF")

    aot.write("gfx950.co", (aot.folder / "gfx942.co").read_bytes())
    assert "has no object for gfx950" in aot("build", "--targets", "gfx950", status=1).stderr


def test_a_cell_reaches_the_generator_as_text(aot):
    kernel = "$(touch made); `touch made` 'x' *"
    project(aot, kernel=kernel)
    build(aot)
    assert (aot.folder / "log").read_text() == f"{kernel} gfx942\n"
    assert not (aot.folder / "made").exists()


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("settings.json", "{", "settings are not JSON"),
        ("settings.json", "[]", "settings are not a JSON object"),
        ("settings.json", "[" * 60000, "settings are too large"),
        ("settings.json", '{"grid": [1]}', "give 'grid' no string, integer or boolean"),
        ("settings.json", None, "the input 'settings.json' is not a file"),
        ("gfx942.co", "", "the object is empty"),
        ("gen.sh", "echo no such tile; exit 3", "no such tile"),
    ],
    ids=["syntax", "array", "deep", "nested", "absent", "empty", "fails"],
)
def test_a_generator_that_goes_wrong_fails_at_its_row(aot, file, content, cause):
    project(aot)
    path = aot.write(file, content or "")
    if content is None:
        path.unlink()
    log = aot("build", "--targets", "gfx942", status=1).stderr
    assert "t.csv:2: error: op/k for gfx942" in log
    assert cause in log


def test_triton_and_flydsl_compile_with_no_gpu(aot):
    environment = os.environ.get("GENERATORS_VENV")
    if not environment:
        pytest.skip(
            "needs several GB of packages: set GENERATORS_VENV to a Python environment that has "
            "examples/generators/requirements.txt"
        )
    env = {"PATH": f"{Path(environment, 'bin').resolve()}:{aot.env['PATH']}"}
    command = ("build", ROOT / "examples/generators/aot.toml", "--targets", "gfx942;gfx950")
    jobs = aot.json(*command, env=env)["jobs"]
    assert (jobs["compiled"], jobs["skipped"]) == (4, 1)
    assert aot.json(*command, env=env)["jobs"]["cached"] == 4

    aot("extract", "generators.kbundle", "-o", "objects")
    for arch, block_size in (("gfx942", "256"), ("gfx950", "512")):
        softmax = kernel_of(aot, "generators.kbundle", arch, "triton_softmax", "N=1024")
        assert softmax["settings"]["block_size"] == block_size
        reverse = kernel_of(aot, "generators.kbundle", arch, "flydsl_reverse", "block=256")
        assert reverse["settings"]["dynamic_lds_bytes"] == "1024"
        for kernel, instruction in ((softmax, "v_exp_f32"), (reverse, "ds_write_b32")):
            assert int(kernel["settings"]["dynamic_lds_bytes"]) > 0
            path = aot.folder / "objects" / arch / kernel["object"]
            assert instruction in subprocess.check_output(
                ["llvm-objdump-22", "-d", path], text=True
            )
