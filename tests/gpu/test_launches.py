"""Globals, cooperative and cluster launches, and generated stubs, on an NVIDIA GPU."""

import runpy
import struct
from pathlib import Path

import kbundle
import pytest
from support.paths import BUILD, ROOT
from support.programs import run

PROJECT = Path(__file__).with_name("launches")
MASK = struct.pack("3f", 1, 10, 100)


@pytest.fixture(scope="module")
def path(aot, target):
    if not target.startswith("sm_"):
        pytest.skip("its kernels are written for CUDA")
    aot("build", PROJECT, "--targets", "native", "-o", "launches.kbundle")
    aot("stubs", "launches.kbundle", "--cpp", "launches.h", "--python", "launches.py")
    return aot.folder / "launches.kbundle"


@pytest.fixture
def opened(path, torch):
    """Each test has its own modules, and so its own globals."""
    if torch is None:
        pytest.skip("needs a PyTorch for this GPU")
    torch.zeros(1, device="cuda")
    with kbundle.open(path) as bundle:
        yield bundle
        torch.cuda.synchronize()


@pytest.fixture
def kernels(aot, opened):
    return runpy.run_path(str(aot.folder / "launches.py"))["Kernels"](opened)


def has_clusters(target):
    return int(target.removeprefix("sm_").split(":")[0]) >= 90


@pytest.fixture
def clusters(path, target):
    if not has_clusters(target):
        pytest.skip("needs sm_90 or later")


def numbered(torch, count, dtype):
    return torch.arange(count, device="cuda", dtype=dtype)


def blurred(x):
    """With MASK and a gain of 2. Small integers keep the sums exact."""
    return 2 * (x[:-2] + 10 * x[1:-1] + 100 * x[2:])


def next_in_cluster(count, size):
    return [block // size * size + (block + 1) % size for block in range(count)]


def test_an_op_sets_a_constant_in_each_of_its_objects(torch, opened, kernels):
    opened.op("blur").set_global("filter::mask", MASK)
    x = numbered(torch, 1002, torch.float32)
    for block in (64, 256):
        blur, y = kernels.blur(block), torch.zeros(1000, device="cuda")
        blur(-(-1000 // blur.block), blur.block, x, y, 2, 1000)
        assert torch.equal(y, blurred(x))
    masks = [kernels.blur(block).kernel.get_global("filter::mask") for block in (64, 256)]
    assert [mask.size for mask in masks] == [12, 12] and masks[0].address != masks[1].address


def test_globals_are_read_back_and_passed_as_arguments(torch, kernels):
    blur = kernels.blur(64)
    blur.kernel.set_global("calls", struct.pack("I", 40))
    blur.kernel.set_global("filter::mask", struct.pack("f", 3), offset=8)
    for _ in range(2):
        blur(1, 64, None, None, 1, 0)
    assert blur.kernel.read_global("calls") == struct.pack("I", 42)
    assert blur.kernel.read_global("countdown") == struct.pack("i", 98)
    assert blur.kernel.read_global("filter::mask") == struct.pack("3f", 0, 0, 3)

    # The other instance writes its one result into this one's global.
    other = kernels.blur(256)
    other.kernel.set_global("filter::mask", MASK)
    x = numbered(torch, 3, torch.float32)
    other(1, 256, x, blur.kernel.get_global("calls"), 2, 1)
    assert blur.kernel.read_global("calls") == struct.pack("f", 420)
    with pytest.raises(kbundle.NotFoundError, match=r"it has .*filter::mask"):
        blur.kernel.get_global("mask")


def test_a_copy_takes_its_turn_on_the_stream(torch, kernels):
    blur, stream = kernels.blur(64), torch.cuda.Stream()
    x, y = numbered(torch, 66, torch.float32), torch.zeros(64, device="cuda")
    blur.kernel.set_global("filter::mask", MASK)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # On any other stream the copy would happen during the sleep.
        torch.cuda._sleep(200_000_000)
        blur(1, 64, x, y, 2, 64, stream=stream)
        blur.kernel.set_global("filter::mask", bytes(12), stream=stream)
    assert stream.query() and torch.equal(y, blurred(x))


def test_a_wrong_type_never_reaches_the_gpu(torch, kernels):
    blur, x = kernels.blur(64), numbered(torch, 3, torch.float32)
    with pytest.raises(kbundle.InvalidArgumentError, match="argument 3 is a float"):
        blur(1, 64, x, x, 2, 1.0)
    with pytest.raises(kbundle.InvalidArgumentError, match="argument 0 holds bfloat16"):
        blur(1, 64, x.bfloat16(), x, 2, 1)
    assert blur.kernel.read_global("calls") == bytes(4)


def test_a_cooperative_launch_synchronises_a_block_on_every_sm(torch, target, kernels):
    rotate, blocks = kernels.rotate(), int(target.split(":")[1])
    data = numbered(torch, blocks * 256, torch.int32)
    expected = data.roll(-57 * 256)
    rotate(blocks, 256, data, 50, cooperative=True)
    packed = struct.pack("Pi", data.data_ptr(), 7)
    rotate.kernel.launch_packed(blocks, 256, packed, cooperative=True)
    assert torch.equal(data, expected)

    with pytest.raises(kbundle.GpuRuntimeError, match="COOPERATIVE_LAUNCH_TOO_LARGE"):
        rotate(1_000_000, 256, data, 1, cooperative=True)
    rotate(1_000_000, 256, data, 0)  # a plain launch has no such limit


@pytest.mark.parametrize("size", [1, 2, 8, 16])
def test_the_blocks_of_a_cluster_read_each_others_memory(torch, clusters, kernels, size):
    out = torch.full([64], -1, device="cuda", dtype=torch.int32)
    kernels.neighbours()(64, 32, out, cluster=size)
    assert out.tolist() == next_in_cluster(64, size)


def test_a_cluster_has_two_dimensions_or_the_kernels_own(torch, clusters, kernels):
    out = torch.full([8], -1, device="cuda", dtype=torch.int32)
    packed = struct.pack("P", out.data_ptr())
    kernels.neighbours().kernel.launch_packed((4, 2), 32, packed, cluster=(2, 2))
    assert out.tolist() == [1, 4, 3, 6, 5, 0, 7, 2]
    kernels.pairs()(8, 32, out)
    assert out.tolist() == next_in_cluster(8, 2)
    with pytest.raises(kbundle.GpuRuntimeError, match="cuLaunchKernelEx failed"):
        kernels.pairs()(8, 32, out, cluster=4)


def test_a_launch_is_cooperative_and_has_clusters(torch, clusters, kernels):
    data = numbered(torch, 8 * 64, torch.int32)
    expected = data.roll(-3 * 64)
    kernels.rotate()(8, 64, data, 3, cooperative=True, cluster=2)
    assert torch.equal(data, expected)


def test_a_graph_replays_both_kinds_and_sees_a_new_constant(torch, clusters, kernels):
    blur, rotate, neighbours = kernels.blur(64), kernels.rotate(), kernels.neighbours()
    x, y = numbered(torch, 66, torch.float32), torch.zeros(64, device="cuda")
    data, out = numbered(torch, 8 * 64, torch.int32), numbered(torch, 8, torch.int32)
    expected = data.roll(-2 * 64)
    blur.kernel.set_global("filter::mask", bytes(12))
    rotate.kernel.load()
    neighbours.kernel.load()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = torch.cuda.current_stream()
        blur(1, 64, x, y, 2, 64, stream=stream)
        rotate(8, 64, data, 1, stream=stream, cooperative=True)
        neighbours(8, 32, out, stream=stream, cluster=4)
        with pytest.raises(kbundle.InvalidArgumentError, match="being captured"):
            blur.kernel.set_global("filter::mask", MASK, stream=stream)
    graph.replay()
    blur.kernel.set_global("filter::mask", MASK)
    graph.replay()
    assert torch.equal(y, blurred(x)) and torch.equal(data, expected)
    assert out.tolist() == next_in_cluster(8, 4)
    del graph


def test_a_cuda_program_launches_through_the_generated_header(aot, path, target):
    program, lib = aot.folder / "launches-main", BUILD / "lib"
    flags = [f"-I{ROOT}/loader/include", f"-I{aot.folder}", f"-L{lib}", f"-Xlinker=-rpath={lib}"]
    run("nvcc", "-std=c++17", PROJECT / "main.cu", *flags, "-lkbundle", "-o", program)
    output = run(program, path, "clusters" if has_clusters(target) else "none")
    assert [list(map(int, line.split())) for line in output.splitlines()] == [
        [420, 642, 864, 1086],
        [2, 3, 4, 5, 6, 7, 0, 1],
        next_in_cluster(8, 4 if has_clusters(target) else 1),
        [1],
    ]
