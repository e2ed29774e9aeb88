"""Slim and fat libraries under the real HIP 5 and 6.3, which must load and dispatch the same."""

import shutil
import sysconfig
from pathlib import Path

import pytest
from support import fat
from support.cli import Cli
from support.fat import MODES, drive, hip_object, link, modes_of, slim
from support.paths import BUILD, ROOT
from support.real_hip import RealHip, require, require_hip

pytestmark = pytest.mark.unsanitized

TARGETS = "gfx90a;gfx1030"
NAME = "libunits.so"


class Libraries:
    """The library of every unit, fat and slimmed in each mode, for one HIP."""

    def __init__(self, folder, version):
        self.version = version
        self.runtime = require_hip(version)
        self.aot = Cli(folder)
        objects = [hip_object(unit) for unit in range(fat.OUTSIDE)]
        self.fat = link(NAME, objects, self.runtime)
        self.reports = {
            mode: slim(self.aot, self.fat, targets=TARGETS, mode=mode, output=mode)
            for mode in MODES
        }
        (folder / "fat").mkdir()
        shutil.copy(self.fat, folder / "fat")
        for mode in ("fat", *MODES):
            fat.with_outside(self.fat, hip_object(fat.OUTSIDE), self.runtime, folder / mode)

    def path(self, mode, name=NAME):
        return self.aot.folder / mode / name

    def run(self, library, *steps, gpus=("gfx90a",), env=None):
        """The outcome, and all that HIP loaded and dispatched."""
        hip = RealHip(self.aot.folder, self.version, *gpus)
        outcome = drive(library, *steps, env=hip.env | (env or {}))
        events = [(kind, call) for kind in ("load", "dispatch") for call in hip.calls(kind)]
        for _, call in events:
            # The first argument is an address, and hidden ones follow the second.
            call["kernarg"] = call.get("kernarg", "")[16:24]
        return outcome, events

    def compare(self, library, *steps, fat_library=None, **options):
        expected, expected_events = self.run(fat_library or self.fat, *steps, **options)
        assert expected.status == 0 and min(expected.results) >= 0 and expected_events, expected
        assert self.run(library, *steps, **options) == (expected, expected_events)
        return expected_events


@pytest.fixture(scope="module", params=["5", "6.3"])
def libraries(request, tmp_path_factory):
    return Libraries(tmp_path_factory.mktemp("hip"), request.param)


def test_auto_is_lazy_only_where_no_address_can_leave(libraries):
    units = libraries.reports["auto"]["files"][0]["units"]
    assert modes_of(libraries.reports["auto"]) == ["lazy"] * 3 + ["eager"] * 5
    assert [unit["reason"] for unit in units[3:]] == [
        "'returned(int*)' has its address stored or passed on",
        "'exported(int*)' is exported",
        "'listed(int*)' has its address in a table",
        "it calls __hipRegisterManagedVar",
        "'in_a_node(int*)' has its address stored or passed on",
    ]
    assert modes_of(libraries.reports["lazy"]) == ["lazy"] * 6 + ["eager", "lazy"]
    assert modes_of(libraries.reports["eager"]) == ["eager"] * 8
    assert modes_of(libraries.reports["prune"]) == ["prune"] * 8


FIRST_USES = (
    *("launch", "capture", "kernel_node", "cooperative", "occupancy", "get_attributes"),
    *("set_variable", "get_variable", "variable_size", "managed_variable", "second_copy"),
)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("step", FIRST_USES)
def test_each_first_use_does_what_it_did(libraries, mode, step):
    libraries.compare(libraries.path(mode), step, "launch")


@pytest.mark.parametrize("mode", ["auto", "eager", "prune"])
@pytest.mark.parametrize("step", ["launch_returned", "launch_exported", "launch_listed"])
def test_a_stub_may_leave_its_library(libraries, mode, step):
    fat_library = libraries.path("fat", "liboutside.so")
    libraries.compare(libraries.path(mode, "liboutside.so"), step, fat_library=fat_library)


def test_forced_laziness_is_warned_of_and_a_variable_undoes_it(libraries, aot):
    warning = aot("slim", libraries.fat, "--mode", "lazy", "-o", "slim").stderr
    assert "--mode lazy is not known to be safe for 4 units" in warning
    outside = libraries.path("lazy", "liboutside.so")
    assert libraries.run(outside, "launch_returned")[0].results != [0]
    deferring = "HIP_ENABLE_DEFERRED_LOADING"
    for env in ({"KBUNDLE_EAGER": 1}, {deferring: 0}, {deferring: ""}):
        fat_library = libraries.path("fat", "liboutside.so")
        libraries.compare(outside, "launch_returned", fat_library=fat_library, env=env)


def test_forced_laziness_spares_a_kernel_that_another_input_names(libraries, aot):
    outside = libraries.path("fat", "liboutside.so")
    report = slim(aot, libraries.fat, outside, targets=TARGETS, mode="lazy")
    unit = report["files"][0]["units"][fat.EXPORTED]
    assert unit == {"mode": "eager", "reason": "another file of the input names 'exported(int*)'"}
    libraries.compare(aot.folder / "slim/liboutside.so", "launch_exported", fat_library=outside)


@pytest.mark.parametrize("mode", MODES)
def test_it_can_be_closed_and_opened_again(libraries, aot, mode):
    # With a managed variable, HIP 6.3 deadlocks in the dlclose of the fat library too.
    units = (fat.PLAIN, fat.FIRST_COPY, fat.SECOND_COPY)
    library = link(NAME, [hip_object(unit) for unit in units], libraries.runtime)
    slim(aot, library, targets=TARGETS, mode=mode)
    # HIP itself stays, as it does in any program that goes on using the GPU.
    env = {"LD_PRELOAD": f"{BUILD}/lib/fake_hsa/libhsa-runtime64.so.1 {libraries.runtime}"}
    steps = ("reopen", "launch", "reopen", "second_copy", "launch")
    events = libraries.compare(aot.folder / "slim" / NAME, *steps, fat_library=library, env=env)
    assert [kind for kind, _ in events].count("dispatch") == 4


@pytest.mark.parametrize("mode", ["lazy", "eager"])
def test_loading_leaves_hip_unstarted_for_a_fork(libraries, aot, mode):
    library = link("libplain.so", [hip_object(fat.PLAIN)], libraries.runtime)
    slim(aot, library, targets=TARGETS, mode=mode)
    hip = RealHip(aot.folder, libraries.version, "gfx90a")
    assert drive(aot.folder / "slim/libplain.so", env=hip.env).status == 0
    assert hip.calls("start") == []
    libraries.compare(aot.folder / "slim/libplain.so", "fork", "launch", fat_library=library)


@pytest.mark.parametrize("mode", ["auto", "lazy"])
def test_many_threads_may_be_the_first(libraries, mode):
    for _ in range(5):
        outcome, events = libraries.run(libraries.path(mode), "launch+first_copy+second_copy")
        assert (outcome.results, outcome.errors) == ([0], "")
        assert [kind for kind, _ in events].count("dispatch") == 4 * 20 * 4


@pytest.mark.parametrize("mode", MODES)
def test_mixed_gpus_each_get_their_own_code(libraries, mode):
    steps = ("device=1", "launch", "device=0", "launch")
    events = libraries.compare(libraries.path(mode), *steps, gpus=("gfx90a", "gfx1030"))
    assert len({call["crc"] for kind, call in events if kind == "dispatch"}) == 2


@pytest.mark.parametrize("mode", MODES)
def test_an_igpu_that_was_pruned_away_does_not_stop_the_others(libraries, aot, mode):
    library = link("libplain.so", [hip_object(fat.PLAIN)], libraries.runtime)
    slim(aot, library, targets="gfx90a", mode=mode)
    slimmed, gpus = aot.folder / "slim/libplain.so", ("gfx1035", "gfx90a")
    libraries.compare(slimmed, "device=1", "launch", fat_library=library, gpus=gpus)

    outcome, events = libraries.run(slimmed, "launch", "launch", "device=1", "launch", gpus=gpus)
    assert [result < 0 for result in outcome.results] == [True, True, False, False]
    assert {call["gpu"] for _, call in events} == {"1"}
    message = (
        f"{slimmed}: error: no GPU code for gfx1035 (device 0); this file was "
        "slimmed for gfx90a; install a build that has code for gfx1035\n"
    )
    assert outcome.errors == ("" if mode == "prune" else message)


@pytest.mark.parametrize("mode", ["auto", "prune"])
def test_a_managed_variable_on_a_host_with_a_gpu_that_was_pruned_away(libraries, aot, mode):
    slim(aot, libraries.fat, targets="gfx1030", mode=mode)
    steps, gpus = ("device=1", "managed_variable", "launch"), ("gfx90a", "gfx1030")
    outcome, events = libraries.run(aot.folder / "slim" / NAME, *steps, gpus=gpus)
    expected, expected_events = libraries.run(libraries.fat, *steps, gpus=gpus)
    # At exit, HIP 6.3 loads the unit on the other GPU too, and there it gets the placeholder.
    assert outcome == expected and outcome.status == 0
    assert [kind for kind, _ in events] == [kind for kind, _ in expected_events]
    assert all(event in expected_events for event in events if event[1]["gpu"] == "1")


def test_a_kernel_node_for_a_gpu_with_no_code_is_told_why(libraries):
    outcome, _ = libraries.run(libraries.path("auto"), "kernel_node", gpus=["gfx1035"])
    assert "no GPU code for gfx1035" in outcome.errors


def test_a_library_may_get_hip_from_its_parent(libraries, aot):
    child = fat.made(
        "libchild.so", "g++", "-shared", "-Wl,-soname,libchild.so", hip_object(fat.PLAIN)
    )
    parent = link("libparent.so", ["-Wl,--no-as-needed,-rpath,$ORIGIN", child], libraries.runtime)
    for library in (child, parent):
        aot.write(f"both/{library.name}", library.read_bytes())
    assert modes_of(slim(aot, "both", targets="gfx90a")) == ["lazy"]
    fat_parent = aot.folder / "both/libparent.so"
    libraries.compare(aot.folder / "slim/both/libparent.so", "launch", fat_library=fat_parent)


def spoil(bundle):
    data = bytearray(bundle.read_bytes())
    data[80:120] = bytes(40)
    bundle.write_bytes(data)


@pytest.mark.parametrize("mode", ["lazy", "eager"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("missing", "No such file"), ("damaged", "fails its checksum"), ("other", "another build")],
)
def test_a_bad_bundle_is_named_and_no_code_is_loaded(libraries, aot, mode, fault, cause):
    library = link("libplain.so", [hip_object(fat.PLAIN)], libraries.runtime)
    slim(aot, library, targets="gfx90a", mode=mode)
    (bundle,) = aot.folder.glob("slim/kbslim/*.kbundle")
    if fault == "other":
        other = link("libplain.so", [hip_object(fat.PLAIN, "-O1")], libraries.runtime, "-s")
        slim(aot, other, targets="gfx90a", mode=mode, output="other")
        next(aot.folder.glob("other/kbslim/*.kbundle")).replace(bundle)
    else:
        spoil(bundle) if fault == "damaged" else bundle.unlink()

    outcome, events = libraries.run(aot.folder / "slim/libplain.so", "launch")
    assert outcome.results[0] < 0 and events == []
    message = outcome.errors.splitlines()[-1]
    for part in ("no GPU code for gfx90a", "slimmed for gfx90a", cause, f"restore {bundle}"):
        assert part in message


def test_lazy_reads_nothing_until_the_first_use(libraries, aot):
    library = link("libplain.so", [hip_object(fat.PLAIN)], libraries.runtime)
    assert modes_of(slim(aot, library, targets="gfx90a")) == ["lazy"]
    spoil(next(aot.folder.glob("slim/kbslim/*.kbundle")))
    slimmed = aot.folder / "slim/libplain.so"
    assert libraries.run(slimmed, "device=0")[0].errors == ""
    errors = libraries.run(slimmed, "device=0", env={"KBUNDLE_EAGER": 1})[0].errors
    assert "cannot read its GPU code" in errors


def test_lazy_decodes_only_for_the_gpus_that_are_there(libraries, aot):
    library = link("libplain.so", [hip_object(fat.PLAIN)], libraries.runtime)
    slim(aot, library, targets=TARGETS, flags=["--split"])
    (other,) = aot.folder.glob("slim/kbslim/*gfx1030*")
    (own,) = aot.folder.glob("slim/kbslim/*gfx90a*")
    other.unlink()
    slimmed = aot.folder / "slim/libplain.so"
    libraries.compare(slimmed, "launch", fat_library=library)
    # The bundle was opened with the library, so an upgrade under a running program does no harm.
    assert libraries.run(slimmed, f"remove={own}", "launch")[0].results == [0, 0]


def test_a_running_hip_7_gets_the_code_at_once(libraries, aot):
    library = link("libplain.so", [hip_object(fat.PLAIN)], libraries.runtime)
    slim(aot, library, targets="gfx90a")
    preload = f"{BUILD}/lib/librunning_hip_7.so {BUILD}/lib/fake_hsa/libhsa-runtime64.so.1"
    env = {"LD_PRELOAD": preload, "FAKE_HIP_7_ARCH": "gfx90a"}
    expected, expected_events = libraries.run(library, "launch", env=env)
    outcome, events = libraries.run(aot.folder / "slim/libplain.so", "launch", env=env)
    assert expected.results == [0] and events == expected_events
    assert sorted(outcome.results, key=str) == [0, "refused"]


@pytest.mark.parametrize("mode", MODES)
def test_compressed_bundles(aot, mode):
    runtime = require_hip("6.3")
    version_2 = ("env", "COMPRESSED_BUNDLE_FORMAT_VERSION=2")
    arches = [f"--offload-arch={arch}" for arch in fat.HIP_ARCHES]
    objects = [
        fat.made(
            "unit.o",
            *version_2,
            *fat.HIP,
            *arches,
            "-O2",
            "--offload-compress",
            f"-DUNIT={unit}",
            "-c",
            fat.UNITS,
        )
        for unit in (fat.PLAIN, fat.NODE)
    ]
    library = link(NAME, objects, runtime)
    report = slim(aot, library, targets="gfx90a", mode=mode)
    assert modes_of(report) == (["lazy", "prune"] if mode == "auto" else [mode] * 2)
    logs = []
    for path in (library, aot.folder / "slim" / NAME):
        hip = RealHip(aot.folder, "6.3", "gfx1035", "gfx90a")
        assert drive(path, "device=1", "launch", "kernel_node", env=hip.env).results == [0, 0, 0]
        logs.append(hip.calls("load"))
    assert logs[0] == logs[1] != []


def test_relocatable_device_code(libraries, aot):
    objects = [hip_object(unit, "-fgpu-rdc") for unit in (fat.FIRST_COPY, fat.RETURNED)]
    arches = [f"--offload-arch={arch}" for arch in fat.HIP_ARCHES]
    flags = (
        "--hip-link",
        "-fgpu-rdc",
        "-nogpulib",
        "-no-hip-rt",
        "-mcode-object-version=4",
        *arches,
    )
    rpath = f"-Wl,-rpath,{libraries.runtime.parent}"
    library = fat.made(
        NAME, "clang++-22", "-shared", *flags, *objects, f"-Wl,{libraries.runtime}", rpath
    )
    report = slim(aot, library, targets="gfx90a")
    assert modes_of(report) == ["eager"]
    libraries.compare(aot.folder / "slim" / NAME, "first_copy", fat_library=library)


@pytest.mark.parametrize("mode", ["auto", "eager", "prune"])
def test_debians_rocrand(aot, mode):
    rocrand = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "librocrand.so.1")
    require(rocrand.exists(), f"needs {rocrand}: run scripts/setup --tests")
    report = slim(aot, rocrand, targets="gfx90a:xnack-", mode=mode, flags=["--compression=fast"])
    assert modes_of(report) == ["lazy" if mode == "auto" else mode]
    assert report["bytes_after"] < 0.6 * report["bytes_before"]

    user = fat.made(
        "libuser.so", "gcc", "-shared", "-fPIC", ROOT / "tests/slim/rocrand_user.c", rocrand
    )
    for version in ("5", "6.3"):
        logs = []
        for library in (rocrand, aot.folder / "slim/librocrand.so.1"):
            hip = RealHip(aot.folder, version, "gfx1030", "gfx90a")
            # Under the name that rocRAND asks for, so that it is shut down after rocRAND.
            (aot.folder / version).mkdir(exist_ok=True)
            alias = aot.folder / version / "libamdhip64.so.5"
            alias.unlink(missing_ok=True)
            alias.symlink_to(hip.library)
            env = hip.env | {"LD_LIBRARY_PATH": f"{alias.parent}:{hip.library.parent}"}
            env["LD_PRELOAD"] += f" {library}"
            outcome = drive(user, "generate_on_device_1", env=env)
            assert (outcome.results, outcome.errors) == ([0], "")
            logs.append(
                [hip.calls("load"), [call | {"kernarg": ""} for call in hip.calls("dispatch")]]
            )
        assert logs[0] == logs[1] and len(logs[0][1]) >= 4
