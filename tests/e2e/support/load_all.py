"""Loads every code object of a bundle, and every kernel in it, under the real HIP 6.3. By hand:

PYTHONPATH=tests/e2e build/venv/bin/python -m support.load_all BUNDLE [TARGET...]
"""

import argparse
import struct
import tempfile
import zlib
from pathlib import Path

from .cli import Cli
from .real_hip import RealHip, device_of
from .serving import fork, pack

SHT_NOTE, SHT_DYNSYM = 7, 11
E_FLAGS, GFX942, GFX950 = 48, 0x4C, 0x4F


def sections(image):
    """The type, offset, size and link of each ELF section."""
    (table,), (count,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    return list(struct.iter_unpack("<4xI16xQQI20x", image[table : table + 64 * count]))


def kernel_symbols(image):
    """From the symbol table, and not from the metadata that the loader reads."""
    every = sections(image)
    _, start, size, link = next(section for section in every if section[0] == SHT_DYNSYM)
    starts = (every[link][1] + at for (at,) in struct.iter_unpack("<I20x", image[start:][:size]))
    names = (image[at : image.index(0, at)].decode() for at in starts)
    return sorted(name.removesuffix(".kd") for name in names if name.endswith(".kd"))


def relabel_as_gfx942(image):
    """A gfx950 object with gfx942 in its header and its metadata, and all else as it was."""
    if image[E_FLAGS] != GFX950:
        return image
    changed = bytearray(image)
    changed[E_FLAGS] = GFX942
    for kind, start, size, _ in sections(image):
        if kind == SHT_NOTE:
            note = slice(start, start + size)
            changed[note] = image[note].replace(b"amdhsa--gfx950", b"amdhsa--gfx942")
    return bytes(changed)


def objects_for(bundle, target):
    import kbundle

    images = {}
    for name in bundle.objects:
        try:
            images[name] = bundle.read_object(name, target=":".join(device_of(target)))
        except kbundle.NotFoundError:
            continue  # it is another arch's
    return images


def load_objects(path, images, target, folder):
    """Fails unless HIP finds each kernel, and hands the GPU the bytes of `images` and no others."""
    import kbundle

    hip = RealHip(folder, "6.3", target)

    def load():
        hip.use()
        with kbundle.open(path) as bundle:
            for name, image in images.items():
                symbols = kernel_symbols(image)
                assert symbols, f"{name} has no kernel"
                functions = {bundle.kernel(name, symbol).load() for symbol in symbols}
                assert len(functions - {0}) == len(symbols), name

    fork(load)()
    assert {int(call["crc"]) for call in hip.calls("load")} == set(map(zlib.crc32, images.values()))


def load_target(path, images, target):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if target.startswith("gfx950"):
            target = target.replace("gfx950", "gfx942")
            # An object's name may be too long for a file's.
            images = {
                f"{number}/{name[-200:].replace('/', '_')}.co": relabel_as_gfx942(image)
                for number, (name, image) in enumerate(images.items())
            }
            path = pack(Cli(folder), {f"all/{name}": image for name, image in images.items()})
        load_objects(path, images, target, folder)


def load_all(path, *targets):
    """Loads the objects for each target, such as "gfx942:304", and gets each kernel in them.

    Returns {target: {object: [symbol, ...]}}. With no target it takes the bundle's own, and then
    no object may be left out. It forks, so call it from a test that is not `forked`.

    HIP 6.3 has no gfx950, so such objects are relabelled and loaded on a gfx942. That tests their
    metadata and symbols, and not HIP's choice of an arch.
    """
    import kbundle

    path, loaded = Path(path), {}
    with kbundle.open(path) as bundle:
        for target in targets or bundle.targets:
            images = objects_for(bundle, target)
            assert images, f"{path} holds no object for {target}"
            load_target(path, images, target)
            loaded[target] = {name: kernel_symbols(image) for name, image in images.items()}
        left_out = set(bundle.objects).difference(*loaded.values())
        assert targets or not left_out, f"no target of {path} loads {sorted(left_out)}"
    return loaded


def main():
    parser = argparse.ArgumentParser(description="Loads a bundle's kernels under the real HIP 6.3.")
    parser.add_argument("bundle")
    parser.add_argument("targets", nargs="*", help="by default, those of the bundle")
    options = parser.parse_args()
    for target, objects in load_all(options.bundle, *options.targets).items():
        note = ", relabelled as gfx942" if target.startswith("gfx950") else ""
        print(f"{target}: {len(objects)} objects, {sum(map(len, objects.values()))} kernels{note}")


if __name__ == "__main__":
    main()
