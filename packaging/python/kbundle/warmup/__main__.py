"""Runs a command whose Triton and FlyDSL kernels compile for TARGET into FOLDER, with no GPU."""

import argparse
import os
import sys

from .imports import reach_children

parser = argparse.ArgumentParser(prog="python -m kbundle.warmup", description=__doc__)
parser.add_argument("target", metavar="TARGET", help="such as gfx942, gfx942:304 or sm_90")
parser.add_argument("folder", metavar="FOLDER", help="for `aiter-aot pack`")
parser.add_argument("program", metavar="COMMAND")
parser.add_argument("arguments", metavar="ARG", nargs=argparse.REMAINDER)
chosen = parser.parse_args()
os.environ["KBUNDLE_WARMUP_TARGET"] = chosen.target
os.environ["KBUNDLE_WARMUP_FOLDER"] = os.path.abspath(chosen.folder)
reach_children()
try:
    os.execvp(chosen.program, [chosen.program, *chosen.arguments])
except OSError as error:
    sys.exit(f"cannot run {chosen.program}: {error.strerror}")
