"""Edits ELF files, and makes the host objects and archives that carry GPU code."""

import struct
import subprocess
import tempfile
from pathlib import Path

SECTION = struct.Struct("<IIQQQQIIQQ")
TYPE, OFFSET, SIZE, LINK = 1, 4, 5, 6
SYMTAB, NOTE, DYNSYM = 2, 7, 11


class Elf:
    """Change `sections`, and bytes() of it has a new table of them at its end."""

    def __init__(self, data):
        self.data = data
        offset, count = struct.unpack_from("<Q12xH", data, 0x28)
        self.sections = [list(SECTION.unpack_from(data, offset + 64 * i)) for i in range(count)]

    def find(self, kind):
        return next(section for section in self.sections if section[TYPE] == kind)

    def read(self, section):
        return self.data[section[OFFSET] :][: section[SIZE]]

    def replace(self, section, contents):
        self.data += bytes(-len(self.data) % 8)
        section[OFFSET], section[SIZE] = len(self.data), len(contents)
        self.data += contents

    def __bytes__(self):
        data = bytearray(self.data + bytes(-len(self.data) % 8))
        struct.pack_into("<Q", data, 0x28, len(data))
        struct.pack_into("<H", data, 0x3C, len(self.sections))
        return bytes(data) + b"".join(SECTION.pack(*section) for section in self.sections)


def metadata_of(code):
    elf = Elf(code)
    note = elf.read(elf.find(NOTE))
    return note[20:][: struct.unpack_from("<I", note, 4)[0]]


def with_metadata(code, metadata, headers=1):
    """`headers` section headers all lead to the one note."""
    elf = Elf(code)
    note = struct.pack("<3I", 7, len(metadata), 32) + b"AMDGPU\0\0" + metadata
    elf.replace(elf.find(NOTE), note + bytes(-len(note) % 4))
    elf.sections += [elf.find(NOTE)] * (headers - 1)
    return bytes(elf)


def host_object(sections):
    """An x86-64 object of {name: bytes}. A number stands for so many bytes that are not stored."""
    with tempfile.TemporaryDirectory() as folder:
        source = ""
        for number, (name, contents) in enumerate(sections.items()):
            if isinstance(contents, int):
                source += f'.section "{name}","a",@nobits\n.space {contents}\n'
            else:
                Path(folder, str(number)).write_bytes(contents)
                source += f'.section "{name}","a",@progbits\n.incbin "{number}"\n'
        command = ["clang-22", "--target=x86_64-linux", "-c", "-x", "assembler", "-", "-o", "h.o"]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)
        return Path(folder, "h.o").read_bytes()


def archive(*members, flags=(), mode="qc"):
    """llvm-ar's archive of (path, bytes) pairs."""
    with tempfile.TemporaryDirectory() as folder:
        for path, contents in members:
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(contents)
        command = ["llvm-ar-22", *flags, mode, "out.a", *(path for path, _ in members)]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "out.a").read_bytes()
