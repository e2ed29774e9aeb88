"""Sound inputs of each kind, for the fuzzers to start from."""

import shutil
import struct

from . import fat
from .cuda import cubin
from .elf import archive, host_object, metadata_of
from .jit_caches import flydsl_pickle
from .objects import code_object
from .offload import ZLIB, ZSTD, ccob, entry_id, offload_bundle, table_of_entries
from .packed import tuned_family
from .paths import GOLDEN
from .second_reader import FIRST_MODEL, Bundle


def offload_bundles():
    plain = table_of_entries((entry_id("gfx942"), 160, 24), (entry_id("gfx950"), 184, 8))
    plain = plain.ljust(192, b"x")
    real = offload_bundle({"gfx942": code_object("gfx942", "a"), "gfx950": b"BC\xc0\xde"})
    return [
        plain,
        *(ccob(plain, v, method) for v in (1, 2, 3) for method in (ZLIB, ZSTD)),
        real,
        ccob(real, 1, ZLIB) + bytes(3) + ccob(real, 3),
        ccob(plain + bytes(1 << 20), 3),
    ]


def code_objects():
    cubins = [cubin(arch, "k") for arch in ("sm_90a", "sm_100")] if shutil.which("ptxas") else []
    return [code_object("gfx942", "a", "b"), *cubins]


def elf_files():
    code = code_object("gfx90a:xnack+", "a", version=4)
    with_code = host_object({".hip_fatbin": ccob(offload_bundle({"gfx90a:xnack+": code}), 3)})
    kpacked = host_object({".hip_fatbin": 64, ".hipFatBinSegment": b"HIPK", ".nv_fatbin": b"x"})
    members = (
        ("a/k.o", with_code),
        ("b/k.o", kpacked),
        ("a name that is too long for its header", code),
    )
    return [
        *code_objects(),
        with_code,
        kpacked,
        host_object({".rodata": code}),
        *(archive(*members, flags=[f"--format={kind}"]) for kind in ("gnu", "bsd")),
        b"PK\3\4PK\1\2" + bytes(24) + b"\7\0" + bytes(16) + b"k.so.10",
    ]


def fat_libraries():
    """Small ones, so that most changes fall on something that is read."""
    small = ("-s", "-Wl,-z,noseparate-code,-z,norelro")
    objects = [[fat.hip_object(fat.FIRST_COPY, *flags)] for flags in ([], ["--offload-compress"])]
    objects.append([fat.hip_object(fat.MANAGED, arches=["gfx1030"])])
    if shutil.which("nvcc"):
        flags = (
            "-DNO_MEMORY",
            *fat.gencode("sm_80", "sm_90", "compute_80"),
            "-Xfatbin=-compress-all",
        )
        objects.append([fat.cuda_object(fat.FIRST_COPY, *flags)])
    return [fat.made("seed.so", "g++", "-shared", *small, *each).read_bytes() for each in objects]


def kernel_metadata():
    every_type = (
        "dc0012 c0 c3 e0 c40100 c5000100 c7010000 ca00000000 cb0000000000000000 cc01 cd0001"
        "ce00000001 d001 d40000 d90161 da000161 de0001a161 90 dd00000000 df00000000"
    )
    real = metadata_of(code_object("gfx942", "a", "b", agpr_count=300, vgpr_spill_count=70_000))
    return [real, b"\x83\xa1x" + bytes.fromhex(every_type) + real[1:]]


def tables():
    saved = '# note\ntitle\n;M;N;us;"a""b"\r\n0;16,0; 512 ;7,5;TRUE\r\n1;+2;1e3;nan;"x;\ny"\r\n'
    plain = "M,N,us,kernelName\n16,512,7.5,k\n1,024,2,inf,k\n// note\nM,N,us,kernelName\n3,4\n"
    return [plain.encode(), *(saved.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be"))]


def patches():
    bundle = Bundle((GOLDEN / "v2.kbundle").read_bytes())
    seeds = []
    for frame in [frame for frame in bundle.root.frames if frame.codec >= FIRST_MODEL][::30]:
        model = bundle.models[frame.codec - FIRST_MODEL].data
        sizes = struct.pack("<3H", len(model), len(frame.base), frame.size)
        seeds.append(sizes + model + frame.base + frame.stored)
    return seeds


SEEDS = {
    "bundle": lambda: [path.read_bytes() for path in sorted(GOLDEN.rglob("*.kbundle"))],
    "patch": patches,
    "patch_encoder": lambda: [
        bytes([128 + word // 16]) + b"".join(tuned_family(b"", word, 2, size=4096))
        for word in (4, 16)
    ],
    "offload_bundle": offload_bundles,
    "code_object": code_objects,
    "elf": elf_files,
    "kernel_metadata": kernel_metadata,
    "slim": fat_libraries,
    "pickle": lambda: [flydsl_pickle(b"code", True, link_libs=[("a", 1.5, None, {2: 3})])],
    "symbol": lambda: [
        b"\3_ZN2ns4normIfLi4EEEvPKT_PS1_d",
        b"\2_Z4manyIJlPVfEEvDpT_",
        b"\3_Z1kI5ArrayIDF16bLi2EETnbLb1EEvPS0_IT_XmlLi2ET0_EEPDv4_fPFviE",
        b"\0_ZN12_GLOBAL__N_1L4maskE.static.1f",
    ],
    "csv": tables,
    "target_list": lambda: [
        b"gfx942:304; GFX950 ,sm_90:132,all",
        b"gfx90a:sramecc+:xnack-:104:chip=74a2,gfx9-4-generic",
    ],
    "depfile": lambda: [
        b"k.o: a\\ b.h \\\n  c\\#d.h e$$f.h\r\n",
        b'#pragma once\n/* a */ #include <a>\n#include "b" // c\n__has_include(X) R"x({y})x" {{z}}',
        b'#define H(x) __has_include(x)\n#define C <c.h>\n#if H(C)\nasm(".incbin \\"a\\"");',
    ],
}
