"""Makes a golden bundle from a project or by its kind: make.py FOLDER|members|patches OUTPUT.

A golden bundle is made once and never again, since it stands for the files that users have kept.
"""

import random
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support.cli import Cli
from support.cuda import cubin
from support.jit_caches import mixed_cache
from support.objects import code_object
from support.packed import tuned_family
from support.paths import GOLDEN


def drifting_objects(count):
    """Each is most like the one before it, so they are stored as a chain."""
    generator = random.Random(1)
    parts = [generator.randbytes(48) for _ in range(count + 5)]
    return [code_object("gfx942", "step") + b"".join(parts[i : i + 6]) for i in range(count)]


def make(aot):
    for arch in ("gfx942", "gfx950"):
        for kernel in ("tile_16", "tile_64"):
            aot.write(f"tiles/{arch}/{kernel}.co", code_object(arch, kernel))
    for arch in ("sm_80", "sm_90", "sm_90a", "sm_100f"):
        aot.write(f"tiles/{arch}/tile_16.co", cubin(arch, "tile_16"))
    for mark, folder in enumerate(("MI300", "MI308")):
        aot.write(f"hsa/gfx942/fmha/{folder}/fwd.co", code_object("gfx942", "fwd", mark=mark))
    targets = "gfx942:304,gfx942:80,gfx950:256,sm_80:108,sm_90:114,sm_90a:132,sm_100f:148"
    aot("build", "--targets", targets, "-o", "built.kbundle")

    # More than 16 names, some with equal bytes, so that the names restart.
    for number, data in enumerate(drifting_objects(5) * 2):
        aot.write(f"in/0/chain/step_{number}.co", data)
    for number, target_id in enumerate(("gfx942", "gfx942:xnack-", "gfx942:sramecc+:xnack+")):
        aot.write(f"in/{number}/features.co", code_object(target_id, "features"))
    aot.write("in/3/features.co", code_object("gfx9-4-generic", "features", version=6))
    for number, arch in enumerate(("sm_80", "sm_86", "sm_100", "sm_100a", "sm_100f"), 4):
        aot.write(f"in/{number}/features.co", cubin(arch, "features"))
    aot("pack", *(f"in/{number}" for number in range(9)), "-o", "packed.kbundle")
    aot("merge", "built.kbundle", "packed.kbundle", "-o", "golden.kbundle")
    return aot.read("golden.kbundle")


def make_with_members(aot):
    mixed_cache(aot)
    aot("pack", "cache", "-o", "golden.kbundle")
    return aot.read("golden.kbundle")


def make_with_patches(aot):
    for start, word in (code_object("gfx942", "k"), 4), (cubin("sm_90", "k"), 16):
        for number, data in enumerate(tuned_family(start, word, 130)):
            aot.write(f"in/tuned_{word}/{number}.co", data)
    aot("pack", "in", "-o", "packed.kbundle")
    aot("merge", "packed.kbundle", *GOLDEN.glob("v1*.kbundle"), "-o", "golden.kbundle")
    return aot.read("golden.kbundle")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        maker = {"members": make_with_members, "patches": make_with_patches}.get(sys.argv[1], make)
        if maker is make:
            shutil.copytree(sys.argv[1], scratch, dirs_exist_ok=True)
        Path(sys.argv[2]).write_bytes(maker(Cli(Path(scratch))))
