"""Time the CUDA back end beside the CPU's, with the time in each kernel. Exits 1 if their results differ."""

import argparse
import os
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import cupy
import numpy as np

import datasets
import gputree
from gputree.engine.devices import describe_devices
from gputree_kernels.cuda.backend import CudaBackend

EMULATED = "PTXRUN" in os.environ
DEEP = {"cp": 0, "maxdepth": 10}

Job = Callable[[str], np.ndarray]  # from a device to the figures that both must agree on


def jobs(small: bool) -> Iterator[tuple[str, Job, float]]:
    """Each job's name, the job, and its visits if every level of every tree were full (else 0)."""
    n_rows, n_columns, n_rounds, n_trees, depth = (1500, 6, 3, 3, 4) if small else (10**6, 50, 100, 100, 10)
    shape, grown = f"{n_rows:,} x {n_columns}", DEEP | {"maxdepth": depth}

    def fit(formula: str, table: Any) -> Job:
        return lambda device: gputree.rpart(formula, table, device=device, **grown).cptable.to_numpy()

    table = datasets.continuous(n_rows, n_columns, 0)
    yield f"regression, {shape}, depth {depth}, xval=10", fit("y ~ .", table), n_rows * n_columns * depth * 10
    table = table.assign(y=table.y > 0)
    for rounds in (n_rounds,) if small else (n_rounds, 1000):  # the long run is too slow for the CPU
        yield (
            f"boosting, {shape}, {rounds} trees of depth 5" + " (GPU only)" * (rounds > n_rounds),
            lambda device, rounds=rounds: (
                gputree.boosting("y ~ .", table, mfinal=rounds, maxdepth=5, cp=-1, device=device).weights
            ),
            0,
        )
    n_rows = n_rows // 5
    for method, formula in (("class", "y ~ ."), ("poisson", "cbind(exposure, y) ~ .")):
        messy = datasets.messy(n_rows, 0, method)
        yield f"{method} with factors and gaps, {n_rows:,} x 20, xval=10", fit(formula, messy), 0
    table = datasets.continuous(n_rows, 20, 0, n_classes=2)
    yield (
        f"bagging, {n_rows:,} x 20, {n_trees} trees",
        lambda device: gputree.bagging(
            "y ~ .", table, mfinal=n_trees, device=device, **grown
        ).importance.to_numpy(),
        0,
    )
    grid = {
        "cp": np.geomspace(1e-5, 1e-2, 10),
        "minsplit": [30, 90] if small else [15, 30, 90, 300],
        "maxdepth": [2, depth],
    }
    yield (
        f"grid, {n_rows:,} x 20, {np.prod([len(values) for values in grid.values()])} cells x 10 folds",
        lambda device: gputree.grid_search("y ~ .", table, grid, device=device).scores.to_numpy(),
        0,
    )


def timed(job: Job, device: str) -> tuple[float, np.ndarray]:
    began = time.perf_counter()
    result = job(device)
    return time.perf_counter() - began, result


@contextmanager
def kernel_times() -> Iterator[dict[str, list[Any]]]:
    """Collect a pair of CUDA events for each launch, by kernel."""
    events: dict[str, list[Any]] = defaultdict(list)

    def wrap(name: str) -> Any:
        method = getattr(CudaBackend, name)

        def recorded(self: CudaBackend, *arguments: Any) -> Any:
            start, stop = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            result = method(self, *arguments)
            stop.record()
            events[arguments[0].py_func.__name__ if name == "launch" else name].append((start, stop))
            return result

        return mock.patch.object(CudaBackend, name, recorded)

    with wrap("launch"), wrap("running_total"), wrap("presort"):
        yield events
    cupy.cuda.Device().synchronize()


def print_kernels(job: Job) -> None:
    with kernel_times() as events:
        job("cuda")
    totals = {
        name: sum(cupy.cuda.get_elapsed_time(*pair) for pair in pairs) for name, pairs in events.items()
    }
    for name in sorted(totals, key=totals.__getitem__, reverse=True):
        print(f"    {name:20} {len(events[name]):6} launches {totals[name]:10.2f} ms")


def print_crossover(small: bool) -> None:
    print('\nWhere device="auto" should switch: regression, 20 columns, depth 10, xval=10')
    for n_rows in (100, 300) if small else (1000, 3000, 10_000, 30_000, 100_000, 300_000):
        table = datasets.continuous(n_rows, 20, 1)

        def job(device: str, table: Any = table) -> Any:
            return gputree.rpart("y ~ .", table, device=device, **DEEP)

        on_gpu, on_cpu = (
            min(timed(job, device)[0] for _ in range(1 if small else 3)) for device in ("cuda", "cpu")
        )
        print(
            f"    {n_rows:7,} rows: GPU {on_gpu:.4f} s, CPU {on_cpu:.4f} s, auto takes {job('auto').device}"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny sizes, for a rehearsal")
    parser.add_argument(
        "--sanitize", action="store_true", help="only run each job once, each array its own allocation"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", gputree.GputreeWarning)
    print(*describe_devices(), sep="\n")
    if EMULATED:
        print("This GPU is emulated: the times below say nothing about real hardware.")
    if options.sanitize:
        cupy.cuda.set_allocator(None)
    if options.sanitize or not options.small:  # compile, or load, all that the timed runs use
        for _, job, _ in jobs(small=True):
            for device in ("cuda",) if options.sanitize else ("cuda", "cpu"):
                job(device)
    if options.sanitize:
        return 0
    differing = 0
    for name, job, visits in jobs(options.small):
        on_gpu, result = timed(job, "cuda")
        rate = f", {visits / on_gpu / 1e9:.1f} G visits/s" if visits else ""
        print(f"\n{name}\n    GPU {on_gpu:.3f} s{rate}")
        if "GPU only" not in name:
            on_cpu, expected = timed(job, "cpu")
            equal = np.array_equal(result, expected, equal_nan=True)
            differing += not equal
            print(f"    CPU {on_cpu:.3f} s, {on_cpu / on_gpu:.1f}x; results {'equal' if equal else 'DIFFER'}")
            print_kernels(job)
    print_crossover(options.small)
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
