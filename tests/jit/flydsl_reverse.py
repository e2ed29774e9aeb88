"""An ordinary FlyDSL program. Usage: flydsl_reverse.py BLOCK..."""

import sys

import flydsl.compiler as flyc
import flydsl.expr as fx


@flyc.kernel
def reverse(data: fx.Pointer, block: fx.Constexpr[int]):
    staged = fx.get_dyn_shared(fx.Float32)
    thread = fx.thread_idx.x
    staged[thread] = data[fx.block_idx.x * block + thread]
    fx.barrier()
    data[fx.block_idx.x * block + thread] = staged[block - 1 - thread]


@flyc.jit
def launch(data: fx.Pointer, runs: fx.Int32, block: fx.Constexpr[int]):
    reverse(data, block).launch(grid=(runs, 1, 1), block=(block, 1, 1), smem=4 * block)


for word in sys.argv[1:]:
    launch(flyc.from_c_void_p(fx.Float32, 0x7000), 3, int(word))
