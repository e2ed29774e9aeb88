"""The AITER preset's warm-up: gives one tuned row, as JSON, to AITER's own FlyDSL compile step."""

from __future__ import annotations

import csv
import json
import os
import sys
import tempfile
from importlib import import_module

from . import nothing_to_compile


def steps_for(row: dict[str, str]) -> list[str]:
    """The modules of aiter.aot.flydsl that read such a row."""
    if row.get("kernelName1", "").startswith("grouped_"):
        return ["grouped_moe"]
    if "token" in row:
        return ["moe", "mxfp4_moe"]
    if "total_chunks" in row:
        return ["chunk_gdn_h"]
    return ["gemm"] if "M" in row else []


def warm_up(row: dict[str, str], folder: str) -> None:
    table = os.path.join(folder, "row.csv")
    with open(table, "w", newline="") as file:
        csv.writer(file).writerows([row.keys(), row.values()])
    os.environ.update(
        AITER_AOT_IMPORT="1", AITER_JIT_DIR=folder, GPU_ARCHS=row["gfx"], CU_NUM=row["cu_num"]
    )
    # Its modules would merge all the tables as they are imported.
    import_module("aiter.jit.core").AITER_CONFIGS.get_config_file = lambda *names: table

    steps = [import_module(f"aiter.aot.flydsl.{name}") for name in steps_for(row)]
    jobs = [(step, job) for step in steps for job in step.parse_csv(table)]
    if not jobs:
        nothing_to_compile()
    for step, job in jobs:
        if step.compile_one_config(**job)["compile_time"] is None:
            sys.exit(f"AITER could not compile {job['kernel_name']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        warm_up(json.loads(sys.argv[1]), scratch)
