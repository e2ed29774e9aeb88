"""examples/fir, from its list of shapes to a PyTorch custom op in a graph."""

import re
import shutil
import site
from pathlib import Path

import pytest
from support.cli import Cli
from support.paths import ROOT
from support.programs import Venv, pip, run

TUNE = ("tune", "shapes.csv", "--op", "fir", "-o", "fir_tuned.csv")
SHAPES = (ROOT / "examples/fir/shapes.csv").read_text().split()[1:]

# Block 64 has a fault for each number of items but 1. The slow one takes some 20 seconds.
FAULTS = """  __syncthreads();
  if (Block == 64 && Items == 3) samples[taps + threadIdx.x] += 1;
  if (Block == 64 && Items == 7) *reinterpret_cast<volatile float*>(size_t{16} * taps) = 0;
  for (const auto start = clock64(); Block == 64 && Items == 11 && clock64() - start < 4e10;) {
  }
"""


def copy_of_the_example(aot, folder):
    left_over = shutil.ignore_patterns("fir_tuned.*")
    project = Cli(shutil.copytree(ROOT / "examples/fir", folder / "fir", ignore=left_over))
    project.env = aot.env
    return project


@pytest.fixture(scope="module")
def tuned(aot, tmp_path_factory):
    project = copy_of_the_example(aot, tmp_path_factory.mktemp("author"))
    return project, project.json(*TUNE)


def test_every_candidate_is_right_and_each_shape_gets_a_row(tuned, target):
    project, report = tuned
    assert report["target"] == target and report["left_out"] == []
    assert all(0 < row["us"] <= row["default_us"] for row in report["rows"])
    rows = project.read("fir_tuned.csv").decode().split()[1:]
    assert [row.rsplit(",", 2)[0] for row in rows] == [
        f"{target.replace(':', ',')},{shape}" for shape in SHAPES
    ]


def test_the_wheel_serves_a_custom_op_in_a_graph(tuned, torch, capsys):
    if torch is None:
        pytest.skip("needs a PyTorch for this GPU: set PYTHON to an interpreter that has one")
    project, report = tuned
    assert project.json("build", "--targets", "native")["jobs"]["compiled"] == 0
    project("wheel", "fir.kbundle", "--name", "fir-kernels", "--version", "1.0", "-o", "dist")
    (project.folder / "fir.kbundle").unlink()

    # Beside the wheel it has only kbundle, and the folders that hold PyTorch and what that needs.
    venv = Venv(project.folder.parent / "venv").add_built_kbundle()
    wheels = project.folder.glob("dist/*.whl")
    pip("install", "--no-index", "--no-deps", "--target", venv.packages, *wheels)
    folders = [Path(torch.__file__).parents[1], *site.getsitepackages()]
    (venv.packages / "pytorch.pth").write_text("".join(f"{folder}\n" for folder in folders))
    output = run(venv.python, "-E", "-B", project.folder / "demo.py")

    with capsys.disabled():
        print("\n" + output)
    assert re.findall(r"taps=\d+ +(\S+)", output) == [row["kernelName"] for row in report["rows"]]
    assert float(re.search(r"All match\. .* ([\d.]+)x as quick", output)[1]) > 1


def test_a_wrong_a_faulting_and_a_hanging_kernel_are_passed_over(aot, tmp_path):
    project = copy_of_the_example(aot, tmp_path)
    source, manifest = project.read("fir.hip").decode(), project.read("aot.toml").decode()
    project.write("fir.hip", source.replace("  __syncthreads();\n", FAULTS))
    project.write("aot.toml", manifest.replace("[op.tune]\n", '[op.tune]\ntimeout = "5s"\n'))
    project.write("shapes.csv", "rows,length,taps\n2,5000,33\n")
    report = project.json(*TUNE)
    assert {each["candidate"]: each["outcome"] for each in report["left_out"]} == {
        "fir_64x3": "wrong",
        "fir_64x7": "crashed",
        "fir_64x11": "timed out",
    }
    assert report["trials"]["run"] == 12 and len(report["rows"]) == 1
