"""Fails on an include that layers.cmake does not allow, and on two types of one name.

Usage: check_layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYER = re.compile(r"^add_\w*layer\((\S+?)(?: USES ([^)]*?))?(?: LINKS [^)]*)?\)", re.M)
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.*)/[^/]*[">]')
NAMESPACE = re.compile(r"namespace ?([\w:]*) \{$")
TYPE = re.compile(r"(?:struct|class|enum class) (?:alignas\(\w+\) )?([\w:]+)\b[^;]*\{")
# The public header is the loader's, though it lies in a folder of its own.
ALIASES = {"kbundle": "loader/gpu"}


def read_layers(root: Path) -> dict[str, set[str]]:
    """What each layer may include."""
    layers: dict[str, set[str]] = {}
    for folder, uses in LAYER.findall((root / "layers.cmake").read_text()):
        if later := set(uses.split()) - set(layers):
            sys.exit(f"layers.cmake: error: {folder} uses {min(later)}, which is not above it")
        layers[folder] = {folder}.union(*(layers[used] for used in uses.split()))
    return layers


def shared_types(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Those outside unnamed namespaces. The linker would mix up two that have one name."""
    namespaces: list[str] = []
    for number, line in enumerate(lines, start=1):
        if opened := NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif all(namespaces) and (defined := TYPE.match(line)):
            yield number, "::".join([*namespaces, defined[1]])


def faults(root: Path) -> Iterator[str]:
    layers = read_layers(root)
    homes: dict[str, Path] = {}
    for top in sorted({folder.split("/")[0] for folder in layers}):
        for path in sorted([*(root / top).rglob("*.h"), *(root / top).rglob("*.cpp")]):
            name = path.relative_to(root)
            if name.is_relative_to("loader/include") or name.is_relative_to("packaging/python"):
                continue  # they stand alone, on the public header
            if (folder := str(name.parent)) not in layers:
                yield f"{name}: error: {folder} is not in layers.cmake"
                continue
            lines = path.read_text().splitlines()
            for number, defined in shared_types(lines):
                if homes.setdefault(defined, name) != name:
                    yield f"{name}:{number}: error: {homes[defined]} also defines {defined}"
            for number, line in enumerate(lines, start=1):
                if not (include := INCLUDE.match(line)):
                    continue
                used = ALIASES.get(include[1], include[1])
                if (used in layers or '"' in include[0]) and used not in layers[folder]:
                    yield f"{name}:{number}: error: {folder} may not include {include[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
