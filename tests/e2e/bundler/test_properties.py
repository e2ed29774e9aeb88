"""What must hold for any input, tried on seeded random ones."""

import itertools
import random

import kbundle
import pytest
from support.objects import code_object
from support.packed import extracted, object_with
from support.projects import bundle_bytes, gemm_project
from support.second_reader import Bundle

TARGET_IDS = ("gfx942", "gfx942:xnack-", "gfx950", "gfx1201")
TARGETS = ["gfx942:304", "gfx942:80", "gfx950:256", "gfx950:128"]
NAME_PARTS = ("a", "ab", "gemm_16", "gemm_160", "é", "è", "..a", "x y", "$(z)", "'\"", "-o")
KEY_VALUES = ([1, 2, 16, 17, 32, 64, 256, 288, 8192], [-1, 512, 2**40], ["bf16", "fp8", "a b"])

MANIFEST = """
name = "demo"
[[op]]
name = "gemm"
tables = ["gemm.csv"]
key = ["M", "N", "dtype"]
types = {{ M = "integer", N = "integer", dtype = "text" }}
{options}
[[op.provider]]
match = 'ck_.*'
external = true
[[op.provider]]
prebuilt = "hsa/{{gfx}}/*.co"
"""


@pytest.fixture(params=range(8), ids="seed {}".format)
def rng(request):
    return random.Random(request.param)


def random_objects(rng):
    """{(target ID, name): bytes}, of copies, near copies, runs and strangers."""
    payloads, objects = [b""], {}
    for _ in range(rng.randrange(1, 60)):
        payload = rng.choice(payloads[-3:])
        at, size = rng.randint(0, len(payload)), int(2 ** rng.uniform(0, 15))
        patch = rng.choice([b"", rng.randbytes(size), rng.randbytes(1) * size * 8])
        payloads.append(payload[:at] + patch + payload[at + rng.choice([0, size, 1 << 30]) :])
        target_id = rng.choice(TARGET_IDS)
        name = "/".join(rng.choices(NAME_PARTS, k=rng.randint(1, 3))) + ".co"
        objects[target_id, name] = object_with(payloads[-1], target_id)
    return objects


def write_objects(aot, objects):
    """Returns the folders, one for each target ID."""
    for (target_id, name), data in objects.items():
        aot.write(f"in/{target_id}/{name}", data)
    return sorted((aot.folder / "in").iterdir())


def write_project(aot, rng):
    options = [
        f'round = {{ M = "{rng.choice(["aiter-gemm", "aiter-moe"])}" }}',
        f"retry_without = {rng.sample(['N', 'dtype'], rng.randint(1, 2))}",
        f'default_kernel = "{rng.choice(["k0", "ck_0"])}"',
        "blank_matches_any = true",
    ]
    options = [option for option in options if rng.random() < 0.6]
    blank_chance = 0.2 if "blank_matches_any = true" in options else 0
    lines = ["gfx,cu_num,M,N,dtype,splitK,us,kernelName"]
    for _ in range(rng.randrange(1, 80)):
        place = rng.choice([*TARGETS, "gfx942:", "gfx950:", ":"]).replace(":", ",")
        key = ["" if rng.random() < blank_chance else rng.choice(values) for values in KEY_VALUES]
        kernel = rng.choice(["k0", "k1", "k2", "ck_0", "ck_1"])
        lines.append(",".join(map(str, [place, *key, rng.randrange(4), rng.randrange(9), kernel])))
    aot.write("gemm.csv", "\n".join(lines))
    aot.write("aot.toml", MANIFEST.format(options="\n".join(options)))
    for arch in "gfx942", "gfx950":
        for kernel in "k0", "k1", "k2":
            aot.write(f"hsa/{arch}/{kernel}.co", code_object(arch, kernel))


def shuffled(rng, items):
    return rng.sample(items, len(items))


def test_pack_then_extract_is_the_identity(aot, rng):
    objects = random_objects(rng)
    compression = rng.choice(["fast", "balanced", "smallest"])
    aot("pack", *write_objects(aot, objects), "--compression", compression, "-o", "out.kbundle")
    aot("verify", "out.kbundle")
    files = {f"{target.replace(':', '_')}/{name}": data for (target, name), data in objects.items()}
    assert extracted(aot, "out.kbundle") == files
    entries = Bundle(aot.read("out.kbundle")).root.objects
    assert sorted((entry.name.encode(), entry.data) for entry in entries) == sorted(
        (name.encode(), data) for (_, name), data in objects.items()
    )


def test_the_order_of_inputs_and_threads_changes_no_byte(aot, rng):
    folders = write_objects(aot, random_objects(rng))
    aot("pack", *folders, "-j", 1, "-o", "first.kbundle")
    aot("pack", *shuffled(rng, folders), "-j", rng.randint(2, 9), "-o", "second.kbundle")
    assert aot.read("first.kbundle") == aot.read("second.kbundle")


def test_the_order_of_targets_changes_no_byte(aot, rng):
    write_project(aot, rng)
    first = bundle_bytes(aot, ",".join(TARGETS), "-j", 1)
    (aot.folder / "demo.kbundle").unlink()
    assert bundle_bytes(aot, ",".join(shuffled(rng, TARGETS * 2)), "-j", 7) == first


def test_merging_the_pruned_parts_gives_the_whole(aot, rng):
    write_project(aot, rng)
    whole = bundle_bytes(aot, ",".join(TARGETS))
    targets, cut = shuffled(rng, TARGETS), rng.randint(1, 3)
    parts = {"a.kbundle": targets[:cut], "b.kbundle": targets[cut - rng.randint(0, 1) :]}
    for name, part in parts.items():
        aot("prune", "demo.kbundle", "--targets", ",".join(part), "-o", name)
    aot("merge", *parts, "-o", "merged.kbundle")
    assert aot.read("merged.kbundle") == whole


def test_the_loader_finds_what_the_format_says_that_a_scan_finds(aot, rng):
    write_project(aot, rng)
    data = bundle_bytes(aot, ",".join(TARGETS))
    aot("verify", "demo.kbundle")
    second = Bundle(data)
    strangers = ([0, -5, 15, 257, 9000, 2**62, 2**63 - 1], [7], ["other"])
    with kbundle.open(aot.folder / "demo.kbundle") as bundle:
        for _ in range(300):
            arch, count = rng.choice([*TARGETS, "gfx942:192", "gfx950:64"]).split(":")
            key = [rng.choice(a + b) for a, b in zip(KEY_VALUES, strangers, strict=True)]
            borrow = rng.random() < 0.5
            match, config, kernels = second.lookup("gemm", arch, int(count), key, borrow)
            row = bundle.op("gemm", target=f"{arch}:{count}", borrow=borrow).lookup(*key)
            assert (row.match if row else "none") == match, (arch, count, key, borrow)
            assert [k.name for k in (row.kernels if row else [])] == [k.name for k in kernels]
            assert {name: str(row[name]) for name in config} == config


def test_both_readers_pick_the_same_tables_for_nvidias_gpus(aot, rng):
    arches = ["sm_80", "sm_86", "sm_87", "sm_100", "sm_100a", "sm_100f", "sm_103", "sm_103a"]
    targets = rng.sample([f"{arch}:{count}" for arch in arches for count in (10, 20, 30)], 12)
    rows = [f"{t.replace(':', ',')},{rng.randrange(3)},1,1,k{i}" for i, t in enumerate(targets)]
    rows += [f"{arch},,{rng.randrange(3)},1,1,any_{arch}" for arch in rng.sample(arches, 3)]
    gemm_project(aot, "\n".join(["gfx,cu_num,M,N,K,kernelName", *rows]))
    second = Bundle(bundle_bytes(aot, ",".join(targets)))
    gpus = ["sm_80", "sm_86", "sm_87", "sm_89", "sm_100", "sm_103"]
    with kbundle.open(aot.folder / "demo.kbundle") as bundle:
        for gpu, count, m in itertools.product(gpus, (10, 15, 20, 40), range(3)):
            match, _, kernels = second.lookup("gemm", gpu, count, [m, 1, 1], borrow=True)
            try:
                row = bundle.op("gemm", target=f"{gpu}:{count}", borrow=True).lookup(m, 1, 1)
            except kbundle.UnsupportedDeviceError:
                row = None
            found = (row.match, [row.kernel.name]) if row else ("none", [])
            assert found == (match, [kernel.name for kernel in kernels]), (gpu, count, m)
