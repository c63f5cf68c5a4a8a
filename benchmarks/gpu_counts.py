"""Count what the CUDA back end does, on the GPU targets' shapes scaled down. These are not timings.

It runs under the ptxrun emulator, which executes the kernels' real PTX and counts as it goes:

    ptxrun python benchmarks/gpu_counts.py
"""

import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import ptxrun

import datasets
import gputree
from gputree_kernels.cuda.backend import CudaBackend
from gputree_kernels.cuda.growth import CudaWorkspace

N_ROWS, N_COLUMNS = 10_000, 50
SECTOR = 32  # bytes


def report(title: str, job: Callable[[], Any], n_levels: int, visits: float) -> None:
    job()
    ptxrun.reset()
    with ptxrun.configured(profile=True):
        job()
    counts = ptxrun.counts()
    print(f"\n{title}\n\n{counts}\n")
    kernels = counts.kernels.values()
    sectors = sum(kernel.load_sectors + kernel.store_sectors for kernel in kernels)
    per_level = {
        "launches": counts.launches,
        "CuPy operations": counts.cupy_ops,
        "downloads": counts.to_host_copies,
        "uploads": counts.to_device_copies,
        "microseconds of steering on the host": 1e6 * steering_seconds(job),
    }
    per_visit = {
        "warp instructions": sum(kernel.instructions for kernel in kernels),
        "sectors asked for": sectors,
        "bytes, with a cache per block": SECTOR * sum(kernel.block_sectors for kernel in kernels),
    }
    for unit, totals, divisor in (("level", per_level, n_levels), ("visit", per_visit, visits)):
        print(f"per {unit}:", "; ".join(f"{total / divisor:.1f} {name}" for name, total in totals.items()))


def steering_seconds(job: Callable[[], Any]) -> float:
    """The real time of the level loop, less that in the emulated launches, copies and allocations."""
    total, inside = 0.0, False

    def timed(owner: type, name: str) -> Any:
        method = getattr(owner, name)

        def call(*arguments: Any, **options: Any) -> Any:
            nonlocal total, inside
            is_loop, began = owner is CudaWorkspace, time.perf_counter()
            inside |= is_loop
            result = method(*arguments, **options)
            total += (time.perf_counter() - began) * (1 if is_loop else -inside)
            inside &= not is_loop
            return result

        return mock.patch.object(owner, name, call)

    names = ("launch", "running_total", "download", "publish", "empty")
    patches = [timed(CudaWorkspace, "_grow"), *(timed(CudaBackend, name) for name in names)]
    for patch in patches:
        patch.start()
    job()
    mock.patch.stopall()
    return total


def main() -> None:
    table, cells = datasets.continuous(N_ROWS, N_COLUMNS, 0), N_ROWS * N_COLUMNS
    report(
        f"Regression, {N_ROWS:,} x {N_COLUMNS}, depth 4, xval=10",
        lambda: gputree.rpart("y ~ .", table, cp=0, maxdepth=4, device="cuda"),
        n_levels=4,
        visits=cells * 4 * 10,
    )
    classes = table.assign(y=table.y > 0)
    report(
        f"Boosting by reweighting, {N_ROWS:,} x {N_COLUMNS}, 3 trees of depth 5",
        lambda: gputree.boosting("y ~ .", classes, mfinal=3, maxdepth=5, cp=-1, boos=False, device="cuda"),
        n_levels=15,
        visits=cells * 15,
    )


if __name__ == "__main__":
    main()
