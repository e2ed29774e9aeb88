"""What a server relies on: overlays, lifetimes, preloading, forks and updates in place."""

import ctypes
import gc
import os
import shutil
import socket
import sys
import threading
import zlib

import kbundle
import pytest
from support.fake_hip import MI300X, MI355X, FakeHip
from support.objects import code_object
from support.packed import Forgery
from support.programs import run
from support.projects import small_bundle
from support.serving import PYTHON_PACKAGE, SHAPE, build_demo, crc, fork, forked, pack, use_hip

pytestmark = pytest.mark.unsanitized

RETUNED = "gfx,cu_num,M,N,K,splitK,kernelName\ngfx942,304,16,512,7168,8,tile_32\n"


def hold_in_a_load(hip, work):
    """Returns a thread that is held inside HIP's load, and a function that lets it go on."""
    ours, hips = socket.socketpair()
    hip.api.hipFakeHoldNextLoad(hips.detach())
    thread = threading.Thread(target=work)
    thread.start()
    ours.settimeout(120)
    assert ours.recv(1)
    return thread, lambda: ours.send(b"!")


@forked
def test_an_object_falls_through_an_overlay(aot):
    special = code_object("gfx942:xnack-", "a", mark=1)
    overlay = pack(aot, {"x/a.co": special}, "overlay.kbundle")
    base = pack(aot, {f"x/{name}.co": code_object("gfx942", name) for name in "ab"})
    hip = use_hip(aot.folder, MI300X)
    bundle = kbundle.open(overlay, base)
    bundle.kernel("a.co").load()
    bundle.kernel("b.co").load()
    loaded = [call["crc"] for call in hip.calls("load")]
    assert loaded == [crc("gfx942:xnack-", "a", mark=1), crc("gfx942", "b")]
    assert bundle.read_object("a.co") == special


@forked
def test_a_kernel_falls_through_an_object_of_the_same_name(aot):
    overlay = pack(aot, {"x/lib.co": code_object("gfx942:xnack-", "a")}, "overlay.kbundle")
    base = pack(aot, {"x/lib.co": code_object("gfx942", "a", "b")})
    hip = use_hip(aot.folder, MI300X)
    bundle = kbundle.open(overlay, base)
    for symbol in "ab":
        bundle.kernel("lib.co", symbol).launch(1, 1, 0, 0)
    launched = [call["crc"] for call in hip.calls("launch")]
    assert launched == [crc("gfx942:xnack-", "a"), crc("gfx942", "a", "b")]
    with pytest.raises(kbundle.NotFoundError, match=r"no kernel 'c' in 'lib\.co'"):
        bundle.kernel("lib.co", "c").load()
    with pytest.raises(kbundle.InvalidArgumentError, match="2 kernels, so name one"):
        kbundle.open(base).kernel("lib.co").load()
    assert hip.calls("fail") == []


@forked
def test_a_row_falls_through_an_overlay(aot, demo):
    gemm = kbundle.open(build_demo(aot, "gfx942:304", RETUNED), demo).op("gemm")
    hip = use_hip(aot.folder, MI300X, MI355X)
    assert gemm.lookup(*SHAPE)["splitK"] == 8
    assert gemm.lookup(64, 384, 7168).kernel.name == "tile_64"
    hip.api.hipSetDevice(1)
    assert gemm.lookup(*SHAPE)["splitK"] == 1


@forked
def test_preloading_leaves_nothing_to_load_during_capture(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X)
    bundle = kbundle.open(demo)
    gemm, moe = bundle.op("gemm"), bundle.op("moe")
    gemm.preload()
    assert bundle.counters["modules_loaded"] == 2

    hip.api.hipStreamBeginCapture(None, 0)
    for shape in (SHAPE, (64, 384, 7168)):
        gemm.lookup(*shape).kernel.launch(1, 64, 0, 0)
    cold = moe.lookup(8, "torch.bfloat16", True).kernel
    with pytest.raises(kbundle.GpuRuntimeError, match="StreamCaptureUnsupported"):
        cold.launch(1, 64, 0, 0)
    hip.api.hipStreamEndCapture(None, None)
    cold.launch(1, 64, 0, 0)
    assert len(hip.calls("launch")) == 3


@forked
def test_images_outlive_the_cache_and_close_unloads_them(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X)
    with kbundle.open(demo) as bundle:
        bundle.op("moe").preload()
        bundle.set_cache_budget(0)
        assert bundle.counters["cache_bytes"] == 0
        bundle.verify()
        bundle.op("gemm").lookup(*SHAPE).kernel.launch(1, 64, 0, 0)
        assert hip.calls("unload") == []
    unloaded = sorted(call["crc"] for call in hip.calls("unload"))
    assert unloaded == sorted(crc("gfx942", f"tile_{rows}") for rows in (16, 32, 64))


@forked
def test_the_collector_never_unloads_a_kernel(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X)
    kbundle.open(demo).op("gemm").lookup(*SHAPE).kernel.launch(1, 64, 0, 0)
    gc.collect()
    assert (len(hip.calls("launch")), hip.calls("unload")) == (1, [])


@forked
def test_workers_forked_after_opening_start_hip_themselves(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X, MI355X)
    bundle = kbundle.open(demo)
    gemm = bundle.op("gemm")
    bundle.verify()
    assert hip.calls("start") == []

    def worker(device):
        hip.api.hipSetDevice(device)
        gemm.lookup(*SHAPE).kernel.launch(1, 64, 0, 0)

    for join in [fork(lambda: worker(0)), fork(lambda: worker(1))]:
        join()
    assert sorted(call["symbol"] for call in hip.calls("launch")) == ["tile_16", "tile_32"]


@forked
def test_a_child_forked_during_a_load_inherits_no_lock_and_unloads_nothing(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X)
    loading, other = kbundle.open(demo), kbundle.open(demo)
    other.op("gemm").lookup(*SHAPE).kernel.load()
    thread, go_on = hold_in_a_load(hip, loading.op("moe").preload)
    # The loader makes a fork wait for a load, so the load cannot be held until after it.
    os.register_at_fork(before=go_on)
    fork(other.close)()
    thread.join()
    assert hip.calls("unload") == []


@forked
def test_other_threads_run_during_a_load_and_cannot_close_the_bundle(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X)
    bundle = kbundle.open(demo)
    kernel = bundle.op("gemm").lookup(*SHAPE).kernel
    thread, go_on = hold_in_a_load(hip, lambda: kernel.launch(1, 64, 0, 0))
    with pytest.raises(kbundle.InvalidArgumentError, match="in use"):
        bundle.close()
    assert bundle.counters["modules_loaded"] == 0
    go_on()
    thread.join()
    assert len(hip.calls("launch")) == 1


@forked
def test_a_file_replaced_by_a_rename_keeps_serving(aot, demo):
    hip = use_hip(aot.folder, MI300X)
    path = shutil.copy(demo, aot.folder / "live.kbundle")
    before = kbundle.open(path)
    os.replace(build_demo(aot, "gfx942:304", RETUNED, mark=7), path)
    for bundle in (before, kbundle.open(path)):
        bundle.op("gemm").lookup(*SHAPE).kernel.load()
    loaded = [call["crc"] for call in hip.calls("load")]
    assert loaded == [crc("gfx942", "tile_16"), crc("gfx942", "tile_32", mark=7)]


@forked
def test_a_bundle_is_served_from_memory(demo, tmp_path):
    hip = use_hip(tmp_path, MI355X)
    gemm = kbundle.open_bytes(demo.read_bytes()).op("gemm")
    gc.collect()
    gemm.lookup(*SHAPE).kernel.load()
    assert hip.calls("load")[0]["crc"] == crc("gfx950", "tile_32")


@forked
def test_counters_and_the_log_say_what_happened(demo, tmp_path):
    use_hip(tmp_path, MI300X)
    bundle = kbundle.open(demo)
    lines = []
    # It calls back into the loader, which must hold no lock.
    bundle.set_log(lambda line: lines.append((line, bundle.op("moe").key[0])))
    gemm = bundle.op("gemm")
    for _ in range(2):
        gemm.lookup(*SHAPE).kernel.load()
        gemm.lookup(3, 3, 3)
    assert (bundle.counters["misses"], bundle.counters["modules_loaded"]) == (2, 1)
    (met, _), (loaded, _) = lines
    assert met.startswith("gemm has 3 rows for gfx942")
    assert "tile_16" in loaded and loaded.endswith(f"from {demo}")
    bundle.set_log(None)
    gemm.preload()
    assert len(lines) == 2


@pytest.mark.parametrize(("setting", "declared"), [(16, 16), ('"auto"', 0), (-1, 0)])
@forked
def test_a_launch_gets_at_least_the_lds_that_its_kernel_declares(aot, setting, declared):
    aot.write("k.co", code_object("gfx942", "k"))
    provider = f'prebuilt = "k.co"\nsettings = {{ dynamic_lds_bytes = {setting} }}'
    path = small_bundle(aot, "a.kbundle", "gfx942", "gfx942,304,1,1,1,k", provider=provider)
    hip, bundle, lines = use_hip(aot.folder, MI300X), kbundle.open(path), []
    kernel = bundle.op("gemm").lookup(1, 1, 1).kernel
    kernel.load()
    bundle.set_log(lines.append)
    kernel.launch(1, 64, 0, 0)
    kernel.launch(1, 64, 0, 0, lds_bytes=64)
    kernel.launch(1, 64, 0, 0, lds_bytes=0)
    assert lines == []
    for too_few in (8, 4):
        kernel.launch(1, 64, 0, 0, lds_bytes=too_few)
    given = [int(call["lds"]) for call in hip.calls("launch")]
    assert given == [declared, 64, declared, max(declared, 8), max(declared, 4)]
    assert ["declares 16 bytes" in line for line in lines] == [True] * bool(declared)


@forked
def test_a_stream_of_another_device_is_refused(demo, tmp_path):
    hip = use_hip(tmp_path, MI300X, MI300X)
    stream = ctypes.c_void_p()
    hip.api.hipStreamCreate(ctypes.byref(stream))
    hip.api.hipSetDevice(1)
    kernel = kbundle.open(demo).op("gemm").lookup(*SHAPE).kernel
    with pytest.raises(kbundle.GpuRuntimeError, match="hipErrorInvalidDevice"):
        kernel.launch(1, 64, 0, 0, stream=stream.value)


@forked
def test_every_aiter_object_for_a_device_loads(aot, aiter_checkout):
    aot("pack", aiter_checkout / "hsa/gfx942", "--compression", "fast", "-o", "aiter.kbundle")
    hip = use_hip(aot.folder, MI300X)
    with kbundle.open(aot.folder / "aiter.kbundle") as bundle:
        names = bundle.objects
        for name in names:
            bundle.kernel(name).load()
    assert len(names) > 1000
    assert {call["crc"] for call in hip.calls("load")} == {
        str(zlib.crc32((aiter_checkout / "hsa/gfx942" / name).read_bytes())) for name in names
    }


def test_python_exits_cleanly_while_a_daemon_thread_launches(demo, tmp_path):
    script = f"""
import threading, kbundle
gemm = kbundle.open({str(demo)!r}).op("gemm")
started = threading.Barrier(5, timeout=120)
def serve():
    gemm.lookup{SHAPE}.kernel.launch(1, 64, 0, 0)
    started.wait()
    while True:
        gemm.lookup{SHAPE}.kernel.launch(1, 64, 0, 0)
for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
started.wait()
"""
    hip = FakeHip(tmp_path, MI300X)
    assert run(sys.executable, "-c", script, cwd=PYTHON_PACKAGE, env=hip.env) == ""
    assert hip.calls("launch")


def test_python_exits_cleanly_while_a_daemon_thread_logs(demo):
    script = f"""
import os, threading, kbundle
started = threading.Barrier(5, timeout=120)
def log(line):
    started.wait()
    while True:
        os.stat(".")  # gives up the GIL, and takes it again
def serve():
    bundle = kbundle.open({str(demo)!r})
    bundle.set_log(log)
    bundle.op("gemm", target="gfx942")
for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
started.wait()
"""
    assert run(sys.executable, "-c", script, cwd=PYTHON_PACKAGE) == ""


def test_a_row_falls_through_an_overlay_for_a_nearer_arch(aot):
    base = small_bundle(aot, "base.kbundle", "sm_80:84", "sm_80,84,1,1,1,old")
    overlay = small_bundle(aot, "overlay.kbundle", "sm_86:84", "sm_86,84,2,1,1,new")
    gemm = kbundle.open(overlay, base).op("gemm", target="sm_86:84")
    assert [gemm.lookup(m, 1, 1).kernel.name for m in (1, 2)] == ["old", "new"]


def test_layers_must_agree_on_which_key_columns_are_text(aot):
    base = small_bundle(
        aot, "base.kbundle", "gfx942", "gfx942,304,1,1,auto,a\ngfx942,304,1,1,none,b"
    )
    overlay = small_bundle(aot, "overlay.kbundle", "gfx942", "gfx942,304,1,1,8,c")
    with pytest.raises(kbundle.InvalidArgumentError, match="'K' of 'gemm' is text in only some"):
        kbundle.open(overlay, base).op("gemm", target="gfx942")


def test_a_target_needs_a_count_if_its_arch_has_no_default(aot):
    bundle = kbundle.open(small_bundle(aot, "a.kbundle", "gfx90a:104", "gfx90a,104,1,1,1,a"))
    with pytest.raises(kbundle.InvalidArgumentError, match="no default CU count"):
        bundle.op("gemm", target="gfx90a")


def test_an_arch_that_is_newer_than_the_loader_is_served(aot):
    forgery = Forgery(small_bundle(aot, "a.kbundle", "sm_100", "sm_100,148,1,1,1,a"))
    forgery.index = forgery.index.replace(b"sm_100", b"sm_101")
    forgery.save(aot.folder / "newer.kbundle")
    bundle = kbundle.open(aot.folder / "newer.kbundle")
    assert bundle.op("gemm", target=bundle.targets[0]).lookup(1, 1, 1).match == "exact"
    pruned = aot("prune", "newer.kbundle", "--targets", "sm_103", "-o", "b.kbundle", status=1)
    assert "made for sm_101:148" in pruned.stderr
