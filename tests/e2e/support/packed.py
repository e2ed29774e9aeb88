"""Looks inside bundles, and forges ones that the writer would never make."""

import ctypes
import random
import struct
import tempfile
from pathlib import Path

from .objects import code_object
from .paths import LOADER

HEADER = struct.Struct("<8s2I5Q")
PAGE_SIZE = 4096
FRAMES_DECODED, CACHE_BYTES = 2, 3


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def object_with(payload, target_id="gfx942"):
    """A sound code object that carries any bytes, after its last section."""
    return code_object(target_id, "kernel") + payload


def tuned_family(start, word, count, size=16 << 10, seed=0):
    """Objects that start alike, and then differ as tuned kernels do: in fields and in order."""
    rng = random.Random(seed)
    loops = [b"".join(rng.randbytes(word) * rng.randint(1, 3) for _ in range(6)) for _ in range(9)]
    loops += [rng.randbytes(odd) * 9 for odd in (5, 7)]
    code = b""
    while len(code) < size:
        code += rng.choice(loops)
    codes = [code]
    while len(codes) < count:
        code = bytearray(rng.choice(codes[-3:]))
        steps = rng.choices(range(1, 256), k=rng.randint(1, 4))
        renamed = {old: rng.randrange(256) for old in rng.sample(code[:999], 2)}
        first = rng.randrange(size // 2)
        for turn, at in enumerate(range(first, first + 48 * word, 2 * word)):
            code[at] = (code[at] + steps[turn % len(steps)]) % 256
        for at in range(first + size // 4, first + size // 3):
            code[at] = renamed.get(code[at], code[at])
        for _ in range(3):
            at, length = rng.randrange(size // 2), rng.choice([1, word]) * rng.randint(1, 30)
            code[at : at + length] = rng.choice([b"", rng.choice(loops), rng.randbytes(word)])
        codes.append(bytes(code).ljust(size, b"\0"))
    return [start + bytes(-len(start) % word) + code for code in codes]


def files_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def extracted(aot, bundle, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        aot("extract", bundle, "-o", folder, *arguments)
        return files_in(folder)


class Reader:
    """A bundle that is open in libkbundle."""

    def __init__(self, path, cache_budget=1 << 20):
        self.library, self.bundle = ctypes.CDLL(str(LOADER)), ctypes.c_void_p()
        assert self.library.kb_open(bytes(path), ctypes.byref(self.bundle)) == 0
        assert self.library.kb_set_cache_budget(self.bundle, ctypes.c_size_t(cache_budget)) == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.kb_close(self.bundle)

    def read(self, target, name):
        buffer, size = ctypes.create_string_buffer(1 << 16), ctypes.c_size_t(1 << 16)
        arguments = target.encode(), name.encode(), buffer, size, ctypes.byref(size)
        assert self.library.kb_read_object(self.bundle, *arguments) == 0
        return buffer.raw[: size.value]

    def counter(self, number):
        value = ctypes.c_uint64()
        assert self.library.kb_get_counter(self.bundle, number, ctypes.byref(value)) == 0
        return value.value


def checksum(data):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    return struct.pack("<Q", xxh3(bytes(data), len(data)))


class Forgery:
    """Change `index`, and save() makes the checksums agree."""

    def __init__(self, path):
        data = path.read_bytes()
        *self.identity, _, offset, size, self.root, self.frames_checksum = HEADER.unpack_from(data)
        self.frames = data[64:offset]
        self.index = bytearray(data[offset : offset + size])

    def root_cell(self, column):
        """The root has one row, so each of its cells is its column's base."""
        return struct.unpack_from("<Q", self.index, self.root + 8 + 9 * column)[0]

    def save(self, path, gap=0):
        """`gap` bytes of a sparse file come before the frames."""
        pages = range(0, len(self.index), PAGE_SIZE)
        tail = self.index + b"".join(checksum(self.index[at : at + PAGE_SIZE]) for at in pages)
        offset = 64 + gap + len(self.frames)
        sizes = offset + len(tail), offset, len(self.index)
        header = HEADER.pack(*self.identity, *sizes, self.root, self.frames_checksum)
        with path.open("wb") as file:
            file.write(header + checksum(header))
            file.seek(64 + gap)
            file.write(self.frames + tail)
