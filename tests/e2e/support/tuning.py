"""Projects to tune on a fake GPU."""

import json
import shutil

from .fake_hip import MI300X, FakeHip
from .paths import ROOT

FIR_HEADER = "gfx,cu_num,rows,length,taps,kernelName,us\n"


class Tuner:
    """Runs `tune` on the op of an aot.toml in `aot`'s folder. Tests may share one `cache`."""

    def __init__(self, aot, cache, op):
        self.aot, self.cache, self.op = aot, cache, op
        self.gpu = FakeHip(aot.folder, MI300X)

    def arguments(self, *flags):
        names = ("shapes.csv", "--manifest", "aot.toml", "--op", self.op, "-o", "table.csv")
        return ("tune", *names, "--cache-dir", self.cache, *flags)

    def __call__(self, shapes, *flags, env=None, **options):
        self.aot.write("shapes.csv", shapes)
        return self.aot(*self.arguments(*flags), env=self.gpu.env | (env or {}), **options)

    def json(self, shapes, *flags, **options):
        return json.loads(self(shapes, "--json", *flags, **options).stdout)

    def edit(self, old, new, name="aot.toml"):
        text = self.aot.read(name).decode()
        assert old in text
        self.aot.write(name, text.replace(old, new, 1))

    @property
    def table(self):
        return self.aot.read("table.csv").decode()

    @property
    def trials(self):
        path = self.aot.folder / "table.csv.trials.jsonl"
        lines = path.read_text().splitlines() if path.exists() else []
        return [trial for trial in map(json.loads, lines) if "trial" in trial]


def fir_tuner(aot, cache):
    """examples/fir with fewer candidates. One takes block * items us, and 100 us for each block."""
    for name in ("aot.toml", "fir.hip"):
        shutil.copy(ROOT / "examples/fir" / name, aot.folder)
    tuner = Tuner(aot, cache, "fir")
    tuner.edit("block = [64, 128, 256], items = [1, 3, 7, 11]", "block = [64, 256], items = [1, 3]")
    tuner.edit("fir_tuned.csv", "table.csv")
    return tuner


def outcomes(report):
    return {each["candidate"]: each["outcome"] for each in report["left_out"]}
