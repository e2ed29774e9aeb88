"""The FIR filter as a PyTorch custom op, served by the installed fir-kernels wheel."""

# mypy: disable-error-code="import-not-found, attr-defined, name-defined, untyped-decorator"

import array

import kbundle
import torch

MAX_TAPS = 256
MAX_ROWS = 65535

kernels = kbundle.open("fir-kernels").op("fir")


def set_coefficients(values: torch.Tensor) -> None:
    """Each kernel has its own copy of the table, so this loads them all on the current device.

    Call it before capturing a graph. A graph that is replayed reads the newest values.
    """
    kernels.set_global(
        "coefficients", array.array("f", values.tolist()), stream=torch.cuda.current_stream()
    )


def launch(kernel: kbundle.Kernel, out: torch.Tensor, x: torch.Tensor, taps: int) -> None:
    rows, length = x.shape
    block = int(kernel["block"])
    grid = (-(-length // (block * int(kernel["items"]))), rows)
    kernel.launch(grid, block, out, x, length, taps, stream=torch.cuda.current_stream())


def kernel_for(rows: int, length: int, taps: int) -> kbundle.Kernel:
    row = kernels.lookup(rows, length, taps)
    assert row is not None, "the op has a default kernel"
    return row.kernel


@torch.library.custom_op("example::fir", mutates_args=(), device_types="cuda")
def fir(x: torch.Tensor, taps: int) -> torch.Tensor:
    """Filters each row of `x` with the first `taps` coefficients."""
    if x.dtype != torch.float32 or x.dim() != 2 or len(x) > MAX_ROWS or not 1 <= taps <= MAX_TAPS:
        raise ValueError(f"fir takes up to {MAX_ROWS} rows of float32, and 1 to {MAX_TAPS} taps")
    out = x.new_empty(x.shape)
    if x.numel() > 0:
        with torch.cuda.device(x.device):
            launch(kernel_for(x.shape[0], x.shape[1], taps), out, x.contiguous(), taps)
    return out


@fir.register_fake
def _(x: torch.Tensor, taps: int) -> torch.Tensor:
    return x.new_empty(x.shape)
