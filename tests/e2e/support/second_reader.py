"""A second reader of .kbundle files, written from docs/format.md alone.

It shares no code with the loader, so comparing the two tests the specification.
"""

import ctypes
import re
import struct
from ctypes import c_char_p, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

from .second_patch_reader import Model, Patch

MAGIC = b"\x89KBND\r\n\x1a"
HEADER = struct.Struct("<8sII6Q")
PAGE_SIZE = 4096
U64, I64_MIN, I64_MAX = 2**64 - 1, -(2**63), 2**63 - 1
TEXT_COLUMN = 1
ZSTD, LZ4, FIRST_MODEL = range(3)
KEEP, UP_TO_MULTIPLE, UP_TO_POWER_OF_TWO, REPLACE = range(4)

# Each grid's columns, as name or name:type. The type "grid" is the layout of the column's name.
LAYOUTS = {
    "root": "name:text compression targets:grid ops:grid target_ids:grid objects:grid frames:grid"
    " variants:grid names shard shard_count members provenance models",
    "targets": "arch:text cu_count",
    "target_ids": "arch:text sramecc xnack",
    "objects": "kept_front kept_back middle:text target_id frame is_listed",
    "frames": "end size base_distance checksum codec",
    "variants": "arch:text chip folder:text",
    "ops": "name:text key_columns:grid config_columns:grid steps:grid tables:grid",
    "key_columns": "name:text type",
    "config_columns": "name:text",
    "steps": "ignored bands:grid",
    "bands": "column min:i64 max:i64 guard_column guard_min:i64 action operand:i64",
    "tables": "arch:text cu_count rows:grid choices:grid kernels:grid key_texts:grid"
    " hash_indexes:grid default_kernel default_is_shared",
    "rows": "tuned_cu_count is_shared rank blanks choice",
    "choices": "",
    "kernels": "name:text object:text symbol:text settings:grid unit_objects:grid",
    "unit_objects": "name:text",
    "settings": "name:text value:text",
    "key_texts": "text:text",
    "hash_indexes": "ignored blanks slots:grid",
    "slots": "entry",
    "models": "offset size",
}
LAYOUTS["members"] = LAYOUTS["objects"]
GENERIC_ARCHES = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx942|gfx950",
    "gfx10-1-generic": "gfx101[0-3]",
    "gfx10-3-generic": "gfx103[0-6]",
    "gfx11-generic": "gfx110[0-3]|gfx115[0-4]",
    "gfx11-7-generic": "gfx117[0-2]",
    "gfx12-generic": "gfx120[01]",
    "gfx12-5-generic": "gfx125[01]",
    "gfx13-generic": "gfx1310",
}

xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
xxh3.argtypes, xxh3.restype = [c_char_p, c_size_t, c_uint64], c_uint64
zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_createDCtx.restype = c_void_p
zstd.ZSTD_freeDCtx.argtypes = [c_void_p]
zstd.ZSTD_decompress_usingDict.argtypes = [c_void_p] + [c_char_p, c_size_t] * 3
zstd.ZSTD_decompress_usingDict.restype = c_size_t


def checksum(data, seed=0):
    return xxh3(data, len(data), seed)


def decompress(stored, size, base):
    out, context = ctypes.create_string_buffer(size), zstd.ZSTD_createDCtx()
    got = zstd.ZSTD_decompress_usingDict(context, out, size, stored, len(stored), base, len(base))
    zstd.ZSTD_freeDCtx(context)
    assert got == size, "object size"
    return out.raw


def decompress_lz4(stored, size, base):
    out, decode = (
        ctypes.create_string_buffer(size),
        ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe_usingDict,
    )
    assert decode(stored, out, len(stored), size, base, len(base)) == size, "object size"
    return out.raw


def signed(cell):
    return cell if cell <= I64_MAX else cell - 2**64


def cubin_score(arch, gpu_arch):
    """How well NVIDIA code for `arch` suits the GPU, or None if it cannot run there."""
    cubin, gpu = (re.fullmatch(r"sm_(\d+)(\d)([af]?)", name) for name in (arch, gpu_arch))
    if not cubin or not gpu or cubin[1] != gpu[1] or cubin[2] > gpu[2]:
        return None
    if cubin[2] != gpu[2] and (cubin[3] == "a" or "sm_87" in (arch, gpu_arch)):
        return None
    return 3 * int(cubin[2]) + {"a": 2, "f": 1, "": 0}[cubin[3]]


def object_score(target, arch, sramecc, xnack):
    """How well an object for `target` suits the GPU, or None if it cannot run there."""
    if arch.startswith("sm_"):
        return cubin_score(target.arch, arch)
    generics = [name for name, members in GENERIC_ARCHES.items() if re.fullmatch(members, arch)]
    features = [(target.sramecc, sramecc), (target.xnack, xnack)]
    if target.arch not in [arch, *generics] or (1, 2) in features or (2, 1) in features:
        return None
    return 8 * (target.arch == arch) + sum(built == actual for built, actual in features)


def tables_by_cu_count(op, arch):
    if not arch.startswith("sm_"):
        return {table.cu_count: table for table in op.tables if table.arch == arch}
    tables = [table for table in op.tables if cubin_score(table.arch, arch) is not None]
    tables.sort(key=lambda table: cubin_score(table.arch, arch))
    # The best comes last: it fixes the version, and replaces a worse table for its count.
    return {t.cu_count: t for t in tables if t.arch.rstrip("af") == tables[-1].arch.rstrip("af")}


def round_value(band, value):
    if band.action == UP_TO_MULTIPLE:
        return value + -value % band.operand
    if band.action == UP_TO_POWER_OF_TWO:
        return 1 << max(value - 1, 0).bit_length()
    return {KEEP: value, REPLACE: band.operand}[band.action]


def band_fits(band, key):
    is_guard_met = band.guard_min == I64_MIN or key[band.guard_column] >= band.guard_min
    return is_guard_met and band.min <= key[band.column] <= band.max


def round_key(step, key):
    """The key that the step searches for, or None if the step is skipped."""
    rounded = list(key)
    for column in {band.column for band in step.bands}:
        band = next((b for b in step.bands if b.column == column and band_fits(b, key)), None)
        if band is None or round_value(band, key[column]) > I64_MAX:
            return None
        rounded[column] = round_value(band, key[column])
    return rounded


def used_cells(key, unused):
    return [value for column, value in enumerate(key) if not unused >> column & 1]


def row_fits(row, key, ignored):
    return used_cells(row.key, ignored | row.blanks) == used_cells(key, ignored | row.blanks)


def probe(table, index, key):
    offsets = {row.text: row.cells[0] for row in table.key_texts}
    key_hash = 0
    for value in used_cells(key, index.ignored | index.blanks):
        cell = offsets.get(value) if isinstance(value, str) else value
        if cell is None:
            return None
        key_hash = (key_hash ^ cell) * 0x9E3779B97F4A7C15 & U64
        key_hash ^= key_hash >> 32
    first = (key_hash >> 32) * len(index.slots) >> 32
    for distance in range(len(index.slots)):
        entry = index.slots[(first + distance) % len(index.slots)].entry
        if entry == 0:
            break
        row = table.rows[(entry >> 8) - 1]
        if entry & 255 == key_hash & 255 and row_fits(row, key, index.ignored):
            return row
    return None


def find_row(table, key, ignored):
    scanned = [row for row in table.rows if row_fits(row, key, ignored)]
    probed = [probe(table, index, key) for index in table.hash_indexes if index.ignored == ignored]
    by_scan = min(scanned, key=lambda row: (row.rank, row.blanks), default=None)
    by_hash = min(filter(None, probed), key=lambda row: row.rank, default=None)
    assert by_scan is by_hash, "the scan and the hash indexes disagree"
    return by_scan


def search(op, table, key):
    """The first row that a step finds, and whether that step took the key as given."""
    for step in op.steps:
        rounded = round_key(step, key)
        if rounded is not None and (row := find_row(table, rounded, step.ignored)):
            return row, not step.ignored and rounded == list(key)
    return None, False


class Bundle:
    def __init__(self, data):
        magic, version, features, file_size, *rest = HEADER.unpack_from(data)
        index_offset, index_size, root_offset, frames_checksum, header_checksum = rest
        assert magic == MAGIC, "magic"
        assert checksum(data[:56]) == header_checksum, "header checksum"
        assert version in (1, 2) and features in (0, 1), "version and features"
        self.index = data[index_offset : index_offset + index_size]
        pages = [self.index[at : at + PAGE_SIZE] for at in range(0, index_size, PAGE_SIZE)]
        assert len(data) == file_size == index_offset + index_size + 8 * len(pages), "file size"
        page_checksums = struct.unpack_from(f"<{len(pages)}Q", data, index_offset + index_size)
        assert tuple(map(checksum, pages)) == page_checksums, "page checksums"

        (self.root,) = self._grid(root_offset, "root")
        self.root.members = self._grid(self.root.members, "members") if features else []
        self.version, self.models, self.patch_forms = version, [], set()
        for row in self._grid(self.root.models, "models") if version == 2 else []:
            self.models.append(Model(self.index[row.offset : row.offset + row.size]))
        self._decode_frames(data[HEADER.size : index_offset], frames_checksum)
        self._complete_objects(self.root.objects)
        self._complete_objects(self.root.members)
        for op in self.root.ops:
            for table in op.tables:
                for row in table.rows:
                    row.key = self._key(op, row)

    def choose(self, name, arch, sramecc=0, xnack=0, chip=0):
        """The bytes of the object that suits the GPU best, or None."""
        names = [name]
        folders = {row.chip: row.folder for row in self.root.variants if row.arch == arch}
        folder = folders.get(chip, folders.get(0))
        if folder is not None:
            directory, slash, last_part = name.rpartition("/")
            names.append(f"{directory}{slash}{folder}/{last_part}")

        def score(row):
            return object_score(self.root.target_ids[row.target_id], arch, sramecc, xnack)

        for wanted in names:
            runnable = [o for o in self.root.objects if o.name == wanted and score(o) is not None]
            if runnable:
                return max(runnable, key=score).data
        return None

    def lookup(self, op_name, arch, cu_count, key, borrow=False):
        """The kind of match, the config and the kernels for a key."""
        op = next(op for op in self.root.ops if op.name == op_name)
        tables = tables_by_cu_count(op, arch)
        own = tables.get(cu_count, tables.get(0))
        row, is_as_given = search(op, own, key) if own else (None, False)
        if row:
            is_exact = is_as_given and row.tuned_cu_count in (0, cu_count)
            return "exact" if is_exact else "rounded", *self._choice(op, own, row)
        lenders = tables.keys() - {0, cu_count} if borrow else []
        for count in sorted(lenders, key=lambda count: (abs(count - cu_count), count)):
            row, _ = search(op, tables[count], key)
            if row:
                return "borrowed", *self._choice(op, tables[count], row)
        if own and own.default_kernel:
            return "default", {}, [own.kernels[own.default_kernel - 1]]
        return "none", {}, []

    def _text(self, offset):
        # An object's `middle` may start or end inside a UTF-8 letter, so keep stray bytes.
        return self.index[offset : self.index.index(0, offset)].decode(errors="surrogateescape")

    def _grid(self, offset, layout):
        row_count, column_count = struct.unpack_from("<II", self.index, offset)
        at = offset + 8 + 9 * column_count
        columns = list(struct.iter_unpack("<QB", self.index[offset + 8 : at]))
        rows = [SimpleNamespace(cells=[]) for _ in range(row_count)]
        for row in rows:
            for base, width in columns:
                row.cells.append(base + int.from_bytes(self.index[at : at + width], "little") & U64)
                at += width
            for column, cell in zip(LAYOUTS[layout].split(), row.cells):
                name, _, kind = column.partition(":")
                read = {"": int, "i64": signed, "text": self._text}.get(kind)
                setattr(row, name, read(cell) if read else self._grid(cell, name))
        return rows

    def _decode_frames(self, stored_frames, frames_checksum):
        self.depths, start, running_checksum = [], 0, 0
        for number, frame in enumerate(self.root.frames):
            stored, start = stored_frames[start : frame.end], frame.end
            running_checksum = checksum(stored, running_checksum)
            base = number - frame.base_distance
            dictionary = self.root.frames[base].data if frame.base_distance else b""
            frame.stored, frame.base = stored, dictionary
            frame.codec = frame.codec if self.version == 2 else ZSTD
            if frame.codec >= FIRST_MODEL:
                patch = Patch(self.models[frame.codec - FIRST_MODEL], stored, dictionary)
                frame.data = patch.decode(frame.size)
                self.patch_forms |= {(patch.word, *form) for form in patch.forms}
            else:
                frame.data = (decompress_lz4 if frame.codec == LZ4 else decompress)(
                    stored, frame.size, dictionary
                )
            assert checksum(frame.data) == frame.checksum, "object checksum"
            self.depths.append(self.depths[base] + 1 if frame.base_distance else 0)
        assert running_checksum == frames_checksum, "frames checksum"

    def _complete_objects(self, rows):
        name = b""
        for number, row in enumerate(rows):
            previous = name if number % 16 else b""
            middle = row.middle.encode(errors="surrogateescape")
            name = previous[: row.kept_front] + middle + previous[len(previous) - row.kept_back :]
            row.name, row.data = name.decode(), self.root.frames[row.frame].data

    def _key(self, op, row):
        """A row's key cells, with None for a blank."""
        readers = [self._text if key.type == TEXT_COLUMN else signed for key in op.key_columns]
        cells = enumerate(zip(readers, row.cells[len(LAYOUTS["rows"].split()) :]))
        return [None if row.blanks >> column & 1 else read(cell) for column, (read, cell) in cells]

    def _choice(self, op, table, row):
        cells = table.choices[row.choice].cells
        config = {column.name: self._text(cell) for column, cell in zip(op.config_columns, cells)}
        return config, [table.kernels[cell - 1] for cell in cells[len(op.config_columns) :] if cell]
