"""Writes entries in the layouts of Triton's and FlyDSL's caches, around small real objects."""

import base64
import hashlib
import json
import pickle
import sys
import types
import zlib
from unittest import mock

from .cuda import cubin
from .objects import code_object


def triton_key(seed):
    return base64.b32encode(hashlib.sha256(seed.encode()).digest()).decode().rstrip("=")


def triton_entry(aot, name, arch, cache="cache", mark=0):
    """Gives the start of its names in a bundle."""
    stem = f"{triton_key(name + arch)}/{name}"
    is_cuda = arch.startswith("sm_")
    code = cubin(arch, name) if is_cuda else code_object(arch, name, mark=mark)
    metadata = {"hash": "00", "name": name, "target": {"arch": arch}, "shared": 64}
    metadata["extern_libs"] = [["ocml", "/home/builder/ocml.bc"]]
    aot.write(f"{cache}/{stem}.{'cubin' if is_cuda else 'hsaco'}", code)
    aot.write(f"{cache}/{stem}.json", json.dumps(metadata))
    aot.write(f"{cache}/{stem}.ttir", "module {}")
    aot.write(f"{cache}/{stem}.ptx", ".version 8.0\n.target sm_90\n")
    group = {"child_paths": {f"{name}.json": "/moved/away.json"}}
    aot.write(f"{cache}/{stem.replace('/', '/__grp__')}.json", json.dumps(group))
    return stem


def host_module(aot, name, runtime, cache="cache"):
    member = f"{triton_key(name)}/{name}.cpython-311-x86_64-linux-gnu.so"
    aot.write(f"{cache}/{member}", b"\x7fELF" + runtime.encode())
    return member


def flydsl_pickle(code, compressed=False, **more):
    escaped = "".join(chr(byte) if 48 <= byte <= 90 else f"\\{byte:02X}" for byte in code)
    text = f'gpu.binary @kernels ["{escaped}"]'
    state = {"ir_zlib": zlib.compress(text.encode())} if compressed else {"ir_text": text}
    state |= {"entry": "launch", "source_ir": "/home/builder", "processor_refs": []} | more
    name = "flydsl.compiler.jit_executor"
    artifact = type("CompiledArtifact", (), {"__module__": name, "__getstate__": lambda _: state})
    module = types.SimpleNamespace(CompiledArtifact=artifact)
    with mock.patch.dict(sys.modules, {"flydsl": module, name: module}):
        return pickle.dumps(artifact())


def flydsl_entry(aot, contents, key="0" * 16, cache="cache"):
    aot.write(f"{cache}/launch/{key}.lock", "")
    aot.write(f"{cache}/launch/{key}.pkl", contents)
    return f"launch/{key}"


def mixed_cache(aot):
    """Gives the members, by arch."""
    hip, cuda = (
        host_module(aot, "hip_utils", "libamdhip64.so"),
        host_module(aot, "cuda_utils", "libcuda.so.1"),
    )
    launcher = flydsl_entry(aot, flydsl_pickle(code_object("gfx950", "reverse"))) + ".launcher"
    return {
        "gfx942": {triton_entry(aot, "scale", "gfx942") + ".json", hip},
        "gfx950": {triton_entry(aot, "scale", "gfx950") + ".json", hip, launcher},
        "sm_90": {triton_entry(aot, "scale", "sm_90") + ".json", cuda},
    }
