"""pip builds aiter-aot and kbundle from a git URL, and they work away from the checkout."""

import os
import re
import shutil
import zipfile

import pytest
from support.installed import run_the_main_job
from support.needs import CMAKE_CACHE, ZSTD
from support.paths import ROOT
from support.programs import Venv, pip, python_module, run

pytestmark = pytest.mark.unsanitized

TYPED_USE = """
import kbundle
row = kbundle.open("a").op("gemm").lookup(1, 2, 3)
assert row is not None
row.kernel.launch((4, row.kernel["tile_m"]), 256, 1, 2.0, None, b"", stream=0)
row.kernel.launch(4, 256, "text")
"""


@pytest.fixture
def urls(tmp_path):
    """Of the two packages, in a repository that holds the working tree as it is now."""
    repository = tmp_path / "repository"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, repository / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=Snapshot"]):
        run("git", *arguments, cwd=repository)
    url = f"git+{repository.as_uri()}"
    return url, f"{url}#subdirectory=packaging/python"


def test_wheels_built_from_a_git_url_run_the_main_job(urls, tmp_path):
    if "ccache" not in CMAKE_CACHE.get("CMAKE_CXX_COMPILER_LAUNCHER", ""):
        pytest.skip("compiles everything again, unless the build used ccache as scripts/test does")
    # The same flags and relative paths as that build had, so that ccache has every object.
    same = ("CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CXX_FLAGS", "AITER_AOT_WERROR")
    settings = [f"--config-settings=cmake.define.{name}={CMAKE_CACHE[name]}" for name in same]
    env = {"TMPDIR": tmp_path, "CCACHE_BASEDIR": tmp_path, "CCACHE_NOHASHDIR": 1}
    env["CXX"] = CMAKE_CACHE["CMAKE_CXX_COMPILER"]
    for url, build in zip(urls, ("build", "../../build"), strict=True):
        options = ("--no-index", "--no-build-isolation", f"--config-settings=build-dir={build}")
        pip("wheel", *options, *settings, "--wheel-dir", tmp_path / "dist", url, env=env)

    tool, package = sorted((tmp_path / "dist").iterdir())
    python_module("twine", "check", "--strict", tool, package)
    python_module("check_wheel_contents", "--no-config", package)
    if ZSTD.endswith(".a"):  # or else the package needs the shared one
        report = " ".join(python_module("auditwheel", "show", package).split())
        assert re.search(r'consistent with the following platform tag: "manylinux_2_\d+', report)
        assert "libstdc++" not in report and "zstd" not in report
    assert {"kbundle/py.typed", "kbundle/_native.pyi"} <= set(zipfile.ZipFile(package).namelist())

    venv = Venv(tmp_path / "venv")
    venv.install(tool, package)
    assert (venv.folder / "share/cmake/aiter-aot/aiter-aot-config.cmake").is_file()
    shutil.rmtree(tmp_path / "repository")
    run_the_main_job(venv, tmp_path)
    check = ("mypy", "--strict", "--python-executable", venv.python, "-c", TYPED_USE)
    errors = re.findall(r":(\d+): error", python_module(*check, cwd=tmp_path, status=1))
    assert errors == ["6"]


@pytest.mark.skipif(
    not os.environ.get("AITER_AOT_SLOW_TESTS"),
    reason="compiles everything again, and needs a package index: set AITER_AOT_SLOW_TESTS=1",
)
def test_a_plain_pip_install_of_a_git_url_runs_the_main_job(urls, tmp_path):
    venv = Venv(tmp_path / "venv")
    venv.pip("install", *urls)
    shutil.rmtree(tmp_path / "repository")
    run_the_main_job(venv, tmp_path)
