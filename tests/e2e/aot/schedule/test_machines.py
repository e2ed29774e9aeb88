"""Builds that are spread over machines, by --shard or by --launcher."""

import os
import shlex
import shutil
import subprocess

import pytest
from support.compilers import Mock, bare_project, build, write_program
from support.objects import code_object
from support.paths import CLI, ROOT

pytestmark = pytest.mark.unsanitized

TARGETS = "gfx942:304;gfx942:80;gfx950:256"

EVERY_KIND_OF_ROW = """\
[[op]]
name = "tuned"
tables = ["t.csv"]
key = ["M", "N"]
kernel_columns = ["first", "second"]
default_kernel = "k_99"
[[op.provider]]
match = 'k_(?P<n>\\d+)'
source = "scale.hip"
instantiate = "scale<{n}>"
[[op.provider]]
match = "asm"
prebuilt = "hsa/{gfx}/*.co"
[[op.provider]]
external = true
"""

TABLE = """\
gfx,cu_num,M,N,first,second
gfx942,304,1,1,k_11,k_12
gfx942,304,2,1,k_12,k_13
gfx942,80,1,1,k_14,asm
gfx942,,3,1,asm,k_15
gfx942,304,4,1,asm,library
gfx950,256,1,1,library,library
gfx950,256,2,1,k_11,library
"""


def read(aot, name):
    return (aot.folder / name).read_bytes()


@pytest.mark.parametrize("count", [1, 3, 16])
def test_the_shards_merge_into_the_bytes_of_one_build(aot, count):
    bare_project(aot, 2)
    aot.write("aot.toml", read(aot, "aot.toml").decode() + EVERY_KIND_OF_ROW)
    aot.write("t.csv", TABLE)
    aot.write("hsa/gfx942/asm.co", code_object("gfx942", "asm"))
    mock = Mock(aot)
    build(aot, *mock.flags, targets=TARGETS)

    parts = [f"{number}.kbundle" for number in range(1, count + 1)]
    for number, part in enumerate(parts, 1):
        flags = ("--shard", f"{number}/{count}", "-o", part, "--cache-dir", f"cache{number}")
        build(aot, *mock.flags, *flags, targets=TARGETS)
        aot("verify", part)
    aot("merge", *reversed(parts), "-o", "merged.kbundle")
    assert read(aot, "merged.kbundle") == read(aot, "demo.kbundle")


def test_each_job_is_in_one_shard_and_no_shard_may_be_missing(aot):
    bare_project(aot, 7)
    mock = Mock(aot)
    flags = [("--shard", f"{i}/3", "-o", f"{i}.kbundle") for i in (1, 2, 3)]
    assert [build(aot, *mock.flags, *more) for more in flags] == [(3, 0), (2, 0), (2, 0)]
    assert sorted(mock.started()) == list(range(1, 8))
    assert "one part of a build" in aot("verify", "1.kbundle").stderr
    aot("wheel", "1.kbundle", "--name", "demo", "--version", "1", "-o", "dist", status=1)
    result = aot("merge", "1.kbundle", "3.kbundle", "-o", "all.kbundle", status=1)
    assert "'demo, shard 2/3' is not among the bundles" in result.stderr


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "1/0", "a/b", "1/2/3", "-1/2"])
def test_a_malformed_shard_is_wrong_usage(aot, shard):
    result = aot("build", "--targets", "gfx942", f"--shard={shard}", status=2)
    assert "with I from 1 to N" in result.stderr


def test_every_compile_goes_through_the_launcher(aot):
    bare_project(aot, 4)
    write_program(aot, "launch", '#!/bin/sh\necho "$*" >>launched\nshift\nexec "$@"\n')
    assert build(aot, "--launcher", "./launch 'two words'") == (4, 0)
    lines = read(aot, "launched").decode().splitlines()
    assert all(line.startswith("two words /") for line in lines)
    assert sum("AITER_AOT_KERNEL" in line for line in lines) == 4

    assert build(aot) == (0, 4)
    build(aot, "--cache-dir", "other", "-o", "local.kbundle")
    assert read(aot, "local.kbundle") == read(aot, "demo.kbundle")


def test_slurm_runs_the_jobs_and_the_shards(aot):
    if not all(shutil.which(name) for name in ("srun", "/usr/sbin/slurmd", "/usr/sbin/munged")):
        pytest.skip("needs Debian's slurmctld, slurmd, slurm-client and munge")
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "true"]).returncode != 0:
        pytest.skip("needs root, to give Slurm a network of its own")
    bare_project(aot, 4)
    build(aot)
    command = f"{shlex.quote(str(CLI))} build --targets gfx942"
    shard = "--shard $SLURM_ARRAY_TASK_ID/2 -o part$SLURM_ARRAY_TASK_ID --cache-dir array"
    script = f"""set -e
        {command} --launcher 'srun --quiet -n1 -J kernel' -j4 --cache-dir srun -o srun.kbundle
        squeue --states=completed --name=kernel --noheader >steps
        sbatch --wait --array=1-2 --wrap {shlex.quote(f"{command} {shard}")}"""
    cluster = [ROOT / "scripts/with-slurm", "bash", "-c", script]
    subprocess.run(cluster, cwd=aot.folder, env=aot.env, check=True, timeout=300)

    assert len(read(aot, "steps").splitlines()) >= 4
    aot("merge", "part1", "part2", "-o", "array.kbundle")
    assert read(aot, "srun.kbundle") == read(aot, "array.kbundle") == read(aot, "demo.kbundle")
