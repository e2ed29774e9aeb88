"""Runs aiter-aot as a user would, cut off from the settings of whoever runs the tests."""

import json
import os
import subprocess

from .paths import CLI

KEPT_VARIABLES = ("PATH", "ROCM_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "LLVM_PROFILE_FILE")


class Cli:
    def __init__(self, folder):
        self.folder = folder
        self.env = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
        self.env["HOME"] = str(folder / ".home")
        self.env["KBUNDLE_SYSFS"] = str(folder / ".sysfs")

    def __call__(self, *arguments, status=0, env=None, cwd=None, timeout=900):
        result = subprocess.run(
            [CLI, *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.env | {name: str(value) for name, value in (env or {}).items()},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def read(self, name):
        return (self.folder / name).read_bytes()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path
