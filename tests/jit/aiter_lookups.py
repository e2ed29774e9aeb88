"""Asks a checkout of AITER for each tuned key through its own functions, and prints what it gives.

Usage: aiter_lookups.py TABLES, a folder of `aiter-aot export`. It knows nothing of kbundle.
"""

import csv
import json
import os
import sys
import time

import no_gpu  # noqa: F401

# isort: split
import aiter
import torch
from aiter import fused_moe, tuned_gemm
from aiter.jit.core import AITER_CONFIGS
from aiter.ops import batched_gemm_op_a8w8, batched_gemm_op_bf16, gemm_op_a4w4, gemm_op_a8w8

MEASURED = {"us", "us1", "us2", "tflops", "bw", "err1", "err2", "errRatio", "err_ratio"}


def value(cell):
    if cell.startswith(("torch.", "ActivationType.", "QuantType.")):
        owner, name = cell.split(".")
        return getattr(torch if owner == "torch" else getattr(aiter, owner), name, cell)
    return {"True": True, "False": False}[cell] if cell.isalpha() else int(cell)


def gemm(function, variable):
    return lambda *key: function(*key, getattr(AITER_CONFIGS, f"AITER_CONFIG_GEMM_{variable}_FILE"))


def moe(*key):
    """The row that get_2stage_cfgs takes, which it does not return."""
    found = []

    def watch(frame, event, result):
        if event == "return" and frame.f_code.co_name == "_lookup_cfg":
            found.append(result)

    *start, activation, dtype, a_type, w_type, quantization, g1u1, weighted = key
    sys.setprofile(watch)
    try:
        types = dtype, a_type, w_type, quantization
        fused_moe.get_2stage_cfgs(*start, *types, bool(g1u1), activation, bool(weighted), 0, 0)
    except Exception:  # it goes on to bind kernels, which may need a GPU
        if not found:
            raise
    finally:
        sys.setprofile(None)
    return found[0]


by_shape, by_type = gemm_op_a8w8.get_CKGEMM_config, gemm_op_a8w8.get_GEMM_config_with_quant_type
LOOKUPS = {
    "a8w8_blockscale_tuned_gemm": (3, gemm(by_shape, "A8W8_BLOCKSCALE")),
    "a8w8_blockscale_bpreshuffle_tuned_gemm": (3, gemm(by_shape, "A8W8_BLOCKSCALE_BPRESHUFFLE")),
    "a8w8_tuned_gemm": (4, gemm(by_type, "A8W8")),
    "a8w8_bpreshuffle_tuned_gemm": (4, gemm(by_type, "A8W8_BPRESHUFFLE")),
    "a4w4_blockscale_tuned_gemm": (3, gemm_op_a4w4.get_GEMM_config),
    "a8w8_tuned_batched_gemm": (4, batched_gemm_op_a8w8.get_CKBatchedGEMM_config),
    "bf16_tuned_batched_gemm": (4, batched_gemm_op_bf16.get_CKBatchedGEMM_config),
    "batched_gemm_a8w8_blockscale_mxscale_tuned": (
        4,
        batched_gemm_op_a8w8.lookup_mxscale_bmm_config,
    ),
    "bf16_tuned_gemm": (
        8,
        lambda *key: tuned_gemm.get_GEMM_A16W16_config_()[
            (aiter.get_gfx(), aiter.get_cu_num(), *key[:4], *map(str, key[4:6]), *key[6:])
        ],
    ),
    "tuned_fmoe": (12, moe),
}

report = {"rows": {}, "first_seconds": {}, "asm_dir": os.environ["AITER_ASM_DIR"]}
for op, (width, look_up) in LOOKUPS.items():
    with open(f"{sys.argv[1]}/{op}.csv") as file:
        keys = [line[2 : 2 + width] for line in csv.reader(file)][1:]
    for key in keys:
        arguments = list(map(value, key))
        start = time.perf_counter()
        row = look_up(*arguments)
        report["first_seconds"].setdefault(op, time.perf_counter() - start)
        cells = {name: cell for name, cell in row.items() if name not in MEASURED}
        report["rows"][" ".join([op, *key])] = cells
print(json.dumps(report))
