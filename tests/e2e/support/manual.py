"""Reads the files and the commands that a page of the manual shows."""

import re

from .paths import ROOT

BLOCK = re.compile(r"^```(\w*)(?: file=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Page:
    """A block marked `file=NAME` is a file, and one marked `sh` is commands."""

    def __init__(self, name):
        self.text = (ROOT / "docs" / name).read_text()
        blocks = BLOCK.findall(self.text)
        self.files = {path: body for _, path, body in blocks if path}
        self.steps = [body for language, _, body in blocks if language == "sh"]
        self.commands = "".join(self.steps)

    def write_files(self, aot):
        for path, body in self.files.items():
            aot.write(path, body)
