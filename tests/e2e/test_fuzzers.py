"""Each fuzzer, from the same seed each time. FUZZ_SECONDS makes it a real hunt."""

import os

import pytest
from support.paths import PROGRAMS
from support.programs import run
from support.seeds import SEEDS

FUZZ = PROGRAMS / "fuzz"
# No input has more than 100 kB, so to reach one of these is a finding.
CAPS = ("-rss_limit_mb=1024", "-malloc_limit_mb=512", "-timeout=10")
SLOW_RUNS = {"bundle": 300, "slim": 300, "patch_encoder": 20}


@pytest.mark.skipif(not FUZZ.exists(), reason="needs the build that scripts/sanitize makes")
@pytest.mark.parametrize("target", SEEDS)
def test_the_fuzzer_finds_nothing(target, tmp_path):
    seeds = SEEDS[target]()
    for number, seed in enumerate(seeds):
        (tmp_path / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_len={2 * max(map(len, seeds))}", *CAPS]
    if seconds := os.environ.get("FUZZ_SECONDS"):
        flags.append(f"-max_total_time={seconds}")
    else:
        flags += ["-seed=1", f"-runs={SLOW_RUNS.get(target, 5000)}"]
    output = run(FUZZ, f"--target={target}", *flags, tmp_path, cwd=tmp_path)
    assert "DONE" in output
    print(*output.splitlines()[-1:])  # how many inputs, which -rP shows
