"""Libraries from the real nvcc, over a fake cudart and driver. tests/gpu runs them on a GPU."""

import shutil
import struct

import pytest
from support import fat
from support.cuda import A100, H100_SXM, FakeCuda, needs_cuda
from support.fat import MODES, cuda_object, drive, gencode, link, modes_of, slim
from support.paths import BUILD, ROOT
from support.programs import run

pytestmark = needs_cuda

NAME = "libunits.so"
RUNTIMES = {
    "shared": BUILD / "lib/libfake_cudart.so",
    "static": BUILD / "lib/libfake_cudart_static.a",
}
CODES = ("sm_80", "sm_90", "compute_80")
UNITS = (fat.PLAIN, fat.FIRST_COPY, fat.SECOND_COPY, fat.RETURNED, fat.MANAGED)


def library_of(runtime="shared", units=UNITS, codes=CODES, compression="none"):
    flags = ["-DNO_MEMORY", *gencode(*codes), f"--compress-mode={compression}"]
    flags += ["-Xfatbin=-compress-all"] if compression != "none" else []
    return link(NAME, [cuda_object(unit, *flags) for unit in units], RUNTIMES[runtime])


def use(aot, library, *steps, gpus=(H100_SXM,), env=None):
    """The outcome, and each entry that the driver was given."""
    cuda = FakeCuda(aot.folder, *gpus)
    (aot.folder / "driver").mkdir(exist_ok=True)
    shutil.copy(cuda.library, aot.folder / "driver/libcuda.so.1")
    outcome = drive(
        library, *steps, env=cuda.env | {"LD_LIBRARY_PATH": aot.folder / "driver"} | (env or {})
    )
    return outcome, cuda.calls("library")


def compare(aot, library, *steps, name=NAME, **options):
    expected = use(aot, library, *steps, **options)
    assert expected[0].status == 0 and min(expected[0].results) >= 0 and expected[1], expected[0]
    assert use(aot, aot.folder / "slim" / name, *steps, **options) == expected
    return expected[1]


def kept_arches(report):
    arches = report["files"][0]["arches"]
    return [arch["arch"] for arch in arches if arch["bytes_in_file"] or arch["bytes_in_bundle"]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_driver_gets_the_entries_that_it_got(aot, runtime, mode):
    library = library_of(runtime)
    report = slim(aot, library, targets="sm_90", mode=mode)
    assert kept_arches(report) == ["sm_90"]
    expected = {
        "auto": ["lazy"] * 3 + ["eager"] * 2 if runtime == "shared" else ["lazy"] * 5,
        "lazy": ["lazy"] * 4 + ["eager" if runtime == "shared" else "lazy"],
    }
    assert modes_of(report) == expected.get(mode, [mode] * 5)
    for first in ("launch", "set_variable", "set_attribute", "managed_variable"):
        compare(aot, library, first, "launch")
    # The second unit's copy of the template is not the one that runs.
    assert len(compare(aot, library, "second_copy")) == 2
    compare(aot, library, "launch", "reopen", "first_copy", "launch", "fork", "second_copy")
    outcome, loads = use(aot, aot.folder / "slim" / NAME, "launch+first_copy+second_copy")
    assert (outcome.results, outcome.errors, len(loads)) == ([0], "", 3)


@pytest.mark.parametrize("compression", ["speed", "size"])
def test_a_compressed_cubin_comes_back_as_fatbinary_writes_a_plain_one(aot, compression):
    """The first is LZ4, and the second zstd."""
    units = (fat.PLAIN, fat.RETURNED)
    library = library_of(units=units, compression=compression)
    flags = struct.unpack_from("<Q", bytes.fromhex(use(aot, library, "launch")[1][0]["entry"]), 40)[
        0
    ]
    assert flags & 0xF000 == {"speed": 0x2000, "size": 0x8000}[compression]
    # The driver decodes the unit that cannot be lazy when it needs it, so it stays.
    assert modes_of(slim(aot, library, targets="sm_90")) == ["lazy", "prune"]
    assert use(aot, aot.folder / "slim" / NAME, "launch") == use(
        aot, library_of(units=units), "launch"
    )


@pytest.mark.parametrize("mode", ["auto", "eager", "prune"])
def test_a_stub_may_leave_its_library(aot, mode):
    library = library_of(units=(fat.RETURNED, fat.EXPORTED, fat.LISTED))
    slim(aot, library, targets="sm_90", mode=mode)
    outside = cuda_object(fat.OUTSIDE, "-DNO_MEMORY", *gencode("sm_90"))
    shutil.copy(library, aot.folder)
    fat.with_outside(library, outside, RUNTIMES["shared"], aot.folder / "slim")
    fat_outside = fat.with_outside(library, outside, RUNTIMES["shared"], aot.folder)
    steps = ("launch_returned", "launch_exported", "launch_listed")
    assert len(compare(aot, fat_outside, *steps, name="liboutside.so")) == 3


@pytest.mark.parametrize(
    ("targets", "kept"),
    [
        ("sm_90", ["sm_90", "sm_90a"]),
        ("sm_90a", ["sm_90", "sm_90a"]),
        ("sm_89", ["sm_80", "sm_86"]),
        ("sm_80", ["sm_80"]),
        ("sm_120", ["compute_80"]),  # and not the PTX that is for sm_90 alone
        ("sm_80;sm_100", ["compute_80", "sm_80"]),
        (None, ["compute_80", "compute_90a", "sm_80", "sm_86", "sm_90", "sm_90a"]),
    ],
)
def test_targets_keep_all_that_can_run_on_them(aot, targets, kept):
    codes = ("sm_80", "sm_86", "sm_90", "sm_90a", "compute_80", "compute_90a")
    library = library_of(units=[fat.PLAIN], codes=codes)
    assert kept_arches(slim(aot, library, targets=targets)) == kept
    for target in (targets or "sm_86;sm_90;sm_120").split(";"):
        compare(aot, library, "launch", gpus=[target[3:].rstrip("a") + ",100"])


@pytest.mark.parametrize("mode", ["lazy", "eager"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_gpu_with_no_code_is_told_why_when_it_is_used(aot, runtime, mode):
    slim(aot, library_of(runtime, [fat.PLAIN]), targets="sm_90", mode=mode)
    library, gpus = aot.folder / "slim" / NAME, (H100_SXM, A100)
    assert use(aot, library, "launch", gpus=gpus)[0].errors == ""
    outcome, _ = use(aot, library, "launch", "device=1", "launch", "launch", gpus=gpus)
    assert outcome.results == [0, 0, -209, -209]
    assert outcome.errors == (
        f"{library}: error: no GPU code for sm_80 (device 1); this file was slimmed for sm_90; "
        "install a build that has code for sm_80\n"
    )


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_loading_leaves_the_driver_unstarted(aot, runtime):
    slim(aot, library_of(runtime), targets="sm_90")
    assert use(aot, aot.folder / "slim" / NAME)[0].status == 0
    assert not (aot.folder / "cuda.log").exists()


def test_relocatable_device_code_is_left_alone(aot):
    flags = ("-rdc=true", "-Xcompiler=-fPIC", "-DNO_MEMORY", "-DUNIT=0", *gencode("sm_80", "sm_90"))
    library = fat.made(NAME, "nvcc", "-shared", "-cudart=shared", *flags, "-x", "cu", fat.UNITS)
    (file,) = slim(aot, library, targets="sm_90")["files"]
    assert not file["slimmed"] and "relocatable device code" in file["reason"]
    assert aot.read(f"slim/{NAME}") == library.read_bytes()


def test_the_real_static_cudart_keeps_its_own_unit_and_loads(aot):
    objects = [
        cuda_object(unit, "-DNO_MEMORY", *gencode(*CODES), "--compress-mode=none") for unit in UNITS
    ]
    library = fat.made(NAME, "nvcc", "-shared", *objects)
    report = slim(aot, library, targets="sm_90")
    assert set(modes_of(report)) - {"unchanged"} == {"lazy"}
    assert drive(aot.folder / "slim" / NAME, "launch") == drive(library, "launch")


def test_a_library_keeps_its_own_cudart_beside_another_version(aot):
    def cudart(version, *source):
        script = aot.write(f"{version}.map", f"{version} {{ global: *; }};")
        path = aot.folder / f"lib{version}.so"
        run("gcc", "-shared", "-fPIC", f"-Wl,--version-script={script}", *source, "-o", path)
        return path

    calls = ("__cudaRegisterFatBinary", "__cudaGetKernel", "__cudaLaunchKernel")
    traps = "".join(f"void {name}(void) {{ __builtin_trap(); }}" for name in calls)
    other = cudart("cudart12", aot.write("other.c", traps))
    own = cudart("cudart13", ROOT / "tests/fakes/fake_cudart.c")
    flags = ("-DNO_MEMORY", *gencode(*CODES), "--compress-mode=none")
    library = aot.folder / NAME
    run("g++", "-shared", cuda_object(fat.PLAIN, *flags), own, "-o", library)
    slim(aot, library, targets="sm_90")
    compare(aot, library, "launch", env={"LD_PRELOAD": other})
