"""Replays the op in a graph for each shape, checks it, and times it against the default kernel."""

# mypy: disable-error-code="import-not-found, attr-defined, name-defined"

import csv
import statistics
from collections.abc import Callable
from pathlib import Path

import fir_op
import kbundle
import torch

LAUNCHES = 20


def reference(x: torch.Tensor, coefficients: torch.Tensor) -> torch.Tensor:
    x, out = x.double(), torch.zeros_like(x, dtype=torch.float64)
    length = x.shape[1]
    for k, coefficient in enumerate(coefficients.tolist()[:length]):
        out[:, k:] += coefficient * x[:, : length - k]
    return out


def check(x: torch.Tensor, taps: int) -> None:
    """One graph must follow both new samples and new coefficients."""
    fir_op.set_coefficients(torch.zeros(taps))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = torch.ops.example.fir(x, taps)
    for _ in range(2):
        coefficients = torch.empty(taps).uniform_(-1, 1)
        fir_op.set_coefficients(coefficients)
        x.uniform_(-1, 1)
        graph.replay()
        torch.testing.assert_close(out.double(), reference(x, coefficients), rtol=0, atol=2e-4)


def microseconds(work: Callable[[], None]) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES):
            work()
    times = []
    for _ in range(9):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(1000 * float(start.elapsed_time(stop)) / LAUNCHES)
    return statistics.median(times)


def compare(rows: int, length: int, taps: int) -> float:
    x, out = torch.zeros(2, rows, length, device="cuda")
    check(x, taps)

    def time(kernel: kbundle.Kernel) -> float:
        return microseconds(lambda: fir_op.launch(kernel, out, x, taps))

    tuned = fir_op.kernel_for(rows, length, taps)
    us, default_us = time(tuned), time(fir_op.kernel_for(0, 0, 0))  # no row has that key
    print(
        f"rows={rows:<3} length={length:<8} taps={taps:<4} {tuned.name:<11} {us:8.2f} us, "
        f"the default {default_us:8.2f} us"
    )
    return default_us / us


def main() -> None:
    with Path(__file__).with_name("shapes.csv").open() as file:
        shapes = [{name: int(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    ratio = statistics.geometric_mean([compare(**shape) for shape in shapes])
    check(torch.zeros(3, 1001, device="cuda"), 7)  # a shape that was not tuned
    print(f"All match. On {torch.cuda.get_device_name()}, {ratio:.2f}x as quick as the default.")


if __name__ == "__main__":
    main()
