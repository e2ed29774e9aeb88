"""Writes the files that the guide and the API pages show, and runs their commands."""

import re
import shutil
import struct
import sys
from pathlib import Path

import pytest
from support.cli import Cli
from support.fake_hip import MI300X, MI355X, FakeHip
from support.manual import BLOCK, Page
from support.paths import LOADER, ROOT
from support.programs import Venv, install_component, pip, run
from support.serving import PYTHON_PACKAGE

pytestmark = pytest.mark.unsanitized

PROJECT_FILES = ("aot.toml", "scale.hip", "scale_tuned.csv")

CALL_SCALE = """
import sys, types
sys.path.insert(0, "")
import ops
x, y = (types.SimpleNamespace(data_ptr=lambda at=at: at, numel=lambda: 2**20) for at in (16, 32))
ops.scale(x, y, 3, None)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The guide's project, built once. Its HOME holds the compile cache."""
    aot = Cli(tmp_path_factory.mktemp("guide"))
    Page("guide.md").write_files(aot)
    aot("build", "--targets", "gfx942:304,gfx950:256", "-o", "demo.kbundle")
    return aot


@pytest.fixture
def hip(tmp_path):
    return FakeHip(tmp_path, MI300X, MI355X, active=1)


@pytest.fixture
def tools(project, tmp_path):
    """An environment with aiter-aot installed outside the checkout, and the tests' Python tools."""
    prefix = install_component("tool", tmp_path / "tools")
    path = f"{prefix / 'bin'}:{Path(sys.executable).parent}:{project.env['PATH']}"
    return project.env | {"PATH": path}


def test_the_guide_leads_from_a_table_to_a_launch(aot, tools, hip):
    page = Page("guide.md")
    page.write_files(aot)
    venv = Venv(aot.folder / "venv").add_built_kbundle()

    output = run(
        "bash",
        "-euc",
        page.commands,
        cwd=aot.folder,
        env=tools | hip.env | {"PIP_PYTHON": venv.python},
    )
    assert "scale_2048" in output and "served, with 2 rows" in output

    venv.run(CALL_SCALE, cwd=aot.folder, env=hip.env)
    (launch,) = hip.calls("launch")
    assert (launch["device"], launch["grid"]) == ("1", "512,1,1")
    assert "scaleILi2048E" in launch["symbol"]
    assert bytes.fromhex(launch["arguments"]) == struct.pack("PPfi", 16, 32, 3, 2**20)


@pytest.mark.parametrize("kind", ["setuptools", "cmake", "setuptools, editable"])
def test_a_project_adds_a_bundle_to_its_own_wheel(aot, tools, hip, kind):
    page = Page("guide.md")
    page.write_files(aot)
    folder = kind.split(",")[0]
    for name in PROJECT_FILES:
        aot.write(f"{folder}/kernels/{name}", page.files[name])
    aot.write(f"{folder}/mylib/__init__.py", "raise ImportError('this would import torch')")
    venv = Venv(aot.folder / "venv").add_built_kbundle()
    source = ["--editable"] * ("editable" in kind) + [aot.folder / folder]
    pip(
        "install", "--no-index", "--no-build-isolation", "--prefix", venv.folder, *source, env=tools
    )
    script = (
        "import kbundle; print(kbundle.open('mylib-kernels').op('scale').lookup(2**20).kernel.name)"
    )
    assert venv.run(script, env=hip.env) == "scale_2048\n"


def test_c_and_cpp_programs_link_to_an_install_that_was_moved(aot, project, hip):
    page = Page("api.md")
    page.write_files(aot)
    shutil.copy(project.folder / "demo.kbundle", aot.folder)
    prefix = install_component("loader", aot.folder / "staging").rename(aot.folder / "prefix")
    (libraries,) = (path.parent for path in prefix.rglob("libkbundle.so"))
    env = hip.env | {"PKG_CONFIG_PATH": libraries / "pkgconfig", "CMAKE_PREFIX_PATH": prefix}
    output = run(
        "bash", "-euc", page.commands, cwd=aot.folder, env=env | {"LD_LIBRARY_PATH": libraries}
    )
    assert "scale has an exact row for N=4096 on gfx950:256" in output

    aot.write("CMakeLists.txt", page.files["CMakeLists.txt"].replace("::kbundle", "::static"))
    run("cmake", "--build", "build", cwd=aot.folder, env=env)
    for shared in libraries.glob("libkbundle.so*"):
        shared.unlink()
    static = "cc main.c $(pkg-config --static --cflags --libs kbundle) -o static"
    run("bash", "-euc", f"{static}; ./static; build/from-cpp", cwd=aot.folder, env=env)
    arguments = [bytes.fromhex(launch["arguments"]) for launch in hip.calls("launch")]
    assert arguments == [struct.pack("PPfi", 0, 0, 2, 0)] * 4

    unsupported = FakeHip(aot.folder, "gfx1100,96").env
    for program in ("./static", "build/from-cpp"):
        assert "nothing for gfx1100" in run(program, cwd=aot.folder, env=unsupported, status=1)


def test_the_python_page_starts_with_a_launch(project, hip, tmp_path):
    venv = Venv(tmp_path / "venv").add_built_kbundle()
    example = Page("python.md").files["example.py"]
    assert venv.run(example, cwd=project.folder, env=hip.env) == "exact scale_256 256\n"
    assert len(hip.calls("launch")) == 1


def test_the_launching_page_launches_through_stubs(aot, project, tools, hip):
    page = Page("launching.md")
    page.write_files(aot)
    shutil.copy(project.folder / "demo.kbundle", aot.folder)
    build = f"c++ -std=c++17 main.cpp -I{ROOT}/loader/include {LOADER} -o main"
    script = f"{page.commands}{build}; ./main; python3 main.py"
    env = tools | hip.env | {"LD_LIBRARY_PATH": LOADER.parent, "PYTHONPATH": PYTHON_PACKAGE}
    run("bash", "-euc", script, cwd=aot.folder, env=env)
    launches = [(call["grid"], bytes.fromhex(call["arguments"])) for call in hip.calls("launch")]
    assert launches == [(grid, struct.pack("PPfi", 0, 0, 2, 0)) for grid in ("1,1,1", "16,1,1")]


def test_the_api_page_names_every_call():
    header = (ROOT / "loader/include/kbundle/kbundle.h").read_text()
    calls = set(re.findall(r"^KB_API .*?(kb_\w+)\(", header, re.MULTILINE))
    assert calls == set(re.findall(r"`(kb_\w+)`", (ROOT / "docs/api.md").read_text()))


def test_the_architecture_page_names_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`((?:aot|bundler|loader|shim|slim|support|tuning)/[\w/.]+)`", text)
    assert len(paths) > 40
    assert [path for path in paths if not (ROOT / path).exists()] == []


def prose_of(path):
    return BLOCK.sub("", path.read_text())


def anchors_of(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    readme, pages = ROOT / "README.md", sorted(ROOT.glob("docs/**/*.md"))
    broken = []
    for page in readme, *pages:
        for link in re.findall(r"\]\((?!https://)(\S+?)\)", prose_of(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    assert [page for page in pages if f"({page.relative_to(ROOT)})" not in readme.read_text()] == []


def variables_in(paths):
    text = "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())
    return set(re.findall(r"\b(?:AITER_AOT|KBUNDLE)_[A-Z_]+", text))


def test_each_variable_that_the_manual_names_is_in_the_code():
    folders = "aot", "loader", "packaging", "scripts", "shim", "slim", "support", "tests"
    code = [
        ROOT / "CMakeLists.txt",
        *(path for name in folders for path in (ROOT / name).rglob("*")),
    ]
    documented = variables_in(ROOT.glob("docs/**/*.md"))
    assert len(documented) > 10
    assert documented - variables_in(code) == set()
