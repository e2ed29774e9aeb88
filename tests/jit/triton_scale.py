"""An ordinary Triton program. Usage: triton_scale.py [tuned | fork | spawn] BLOCK[:WARPS]..."""

import multiprocessing
import sys

import triton
import triton.language as tl


class Buffer:
    dtype = tl.float32

    def data_ptr(self):
        return 0  # Triton checks any other against the runtime


@triton.jit
def scale(data, factor, size, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(data + index, tl.load(data + index, index < size) * factor, index < size)


def launch(words):
    for word in words:
        block, _, warps = word.partition(":")
        scale[(3,)](Buffer(), 2.0, 4096, BLOCK=int(block), num_warps=int(warps or 4))


def tune(blocks):
    """The later a block is listed, the quicker it seems."""
    times = iter(range(len(blocks), 0, -1))

    def measure(call, quantiles):
        call()
        print("measured")
        return [next(times)] * 3

    configs = [triton.Config({"BLOCK": int(block)}) for block in blocks]
    tuned = triton.autotune(configs, ["size"], do_bench=measure, cache_results=True)(scale)
    tuned[(3,)](Buffer(), 2.0, 4096)
    print("best", tuned.best_config.kwargs["BLOCK"])


if __name__ == "__main__":
    first, *others = sys.argv[1:]
    if first == "tuned":
        tune(others)
    elif first in ("fork", "spawn"):
        worker = multiprocessing.get_context(first).Process(target=launch, args=(others,))
        worker.start()
        worker.join()
        sys.exit(worker.exitcode)
    else:
        launch([first, *others])
