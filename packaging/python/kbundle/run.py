"""Activates a bundle, and runs an unchanged script or module."""

import argparse
import os
import runpy
import sys

from . import Error, activate


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m kbundle.run", description=__doc__)
    parser.add_argument("--strict", action="store_true", help="raise in place of any compile")
    parser.add_argument(
        "--misses", metavar="DIR", help="keep what is compiled, for `aiter-aot pack`"
    )
    parser.add_argument("-m", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument("bundle", metavar="BUNDLE", help="a file, or the name of an installed one")
    parser.add_argument("command", metavar="SCRIPT ARG", nargs=argparse.PARSER)
    chosen = parser.parse_args()
    script = chosen.command[0]
    if not chosen.m and not os.path.exists(script):
        parser.error(f"there is no script {script}")
    try:
        activation = activate(chosen.bundle, chosen.strict, misses=chosen.misses)
    except Error as error:
        sys.exit(f"kbundle: {error}")
    sys.argv = chosen.command
    try:
        if chosen.m:
            runpy.run_module(script, run_name="__main__", alter_sys=True)
        else:
            sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(os.path.abspath(script), run_name="__main__")
    finally:
        if activation.misses and not chosen.strict:
            count = len(activation.misses)
            print(f"kbundle: JIT misses: {count}; first, {activation.misses[0]}", file=sys.stderr)


if __name__ == "__main__":
    main()
