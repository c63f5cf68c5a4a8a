"""Time the CUDA back end beside all CPU threads and "auto", with the time in each kernel.

Exits 1 if their results differ.
"""

import argparse
import os
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from unittest import mock

import cupy
import numpy as np

import datasets
import gputree
from gputree.engine.devices import describe_devices
from gputree_kernels.cuda.backend import CudaBackend
from gputree_kernels.threads import usable_cores

EMULATED = "PTXRUN" in os.environ
DEEP = {"cp": 0, "maxdepth": 10}


class Job(NamedTuple):
    name: str
    run: Callable[..., Any]  # takes `device`
    figures: str  # the attribute of its result on which the devices must agree
    visits: float = 0  # if every level of every tree were full
    gpu_only: bool = False


def large_jobs(small: bool) -> Iterator[Job]:
    n_rows, n_columns, n_trees, depth = (1500, 6, 3, 4) if small else (10**6, 50, 100, 10)
    shape, tree = f"{n_rows:,} x {n_columns}", partial(gputree.rpart, cp=0, maxdepth=depth)
    table, visits = datasets.continuous(n_rows, n_columns, 0), n_rows * n_columns * depth * 10
    yield Job(
        f"regression, {shape}, depth {depth}, xval=10", partial(tree, "y ~ .", table), "cptable", visits
    )
    boost = partial(gputree.boosting, "y ~ .", table.assign(y=table.y > 0), maxdepth=5, cp=-1)
    for size in (n_trees,) if small else (n_trees, 1000):  # the long run is too slow for the CPU
        name = f"boosting, {shape}, {size:,} trees of depth 5"
        yield Job(name, partial(boost, mfinal=size), "weights", gpu_only=size > n_trees)
    n_rows = n_rows // 5
    for method, formula in (("class", "y ~ ."), ("poisson", "cbind(exposure, y) ~ .")):
        name = f"{method} with factors and missing values, {n_rows:,} x 20, xval=10"
        yield Job(name, partial(tree, formula, datasets.messy(n_rows, 0, method)), "cptable")
    yield grid_job(n_rows, depth, small)


def grid_job(n_rows: int, depth: int, small: bool) -> Job:
    grid = {
        "cp": np.geomspace(1e-5, 1e-2, 10),
        "minsplit": [30, 90] if small else [15, 30, 90, 300],
        "maxdepth": [2, depth],
    }
    name = f"grid, {n_rows:,} x 20, {np.prod([len(values) for values in grid.values()])} cells x 10 folds"
    return Job(name, partial(gputree.grid_search, "y ~ .", two_classes(n_rows), grid), "scores")


def everyday_jobs(small: bool) -> Iterator[Job]:
    yield grid_job(200 if small else 2000, 30, small)
    n_rows, n_trees = (300, 3) if small else (50_000, 100)
    table, shape = two_classes(n_rows), f"{n_rows:,} x 20"
    bag = partial(gputree.bagging, "y ~ .", table, mfinal=n_trees, **DEEP)
    yield Job(f"bagging, {shape}, {n_trees} trees of depth 10", bag, "importance")
    boost = partial(gputree.boosting_cv, "y ~ .", table, mfinal=n_trees, maxdepth=4, cp=-1)
    yield Job(f"boosting, {shape}, {n_trees} trees of depth 4, xval=10", boost, "errorevol")
    n_rows, n_columns = (60, 100) if small else (1000, 10_000)
    wide = partial(gputree.rpart, "y ~ .", datasets.continuous(n_rows, n_columns, 0))
    yield Job(f"a wide table, {n_rows:,} x {n_columns:,}, xval=10", wide, "cptable")
    n_rows = 300 if small else 200_000
    deep = partial(gputree.rpart, "y ~ .", datasets.continuous(n_rows, 20, 0), cp=0, minsplit=2, xval=0)
    yield Job(f"a deep tree, {n_rows:,} x 20, minsplit=2", deep, "cptable")


def model_jobs(small: bool) -> Iterator[Job]:
    """Gradient boosting and forests."""
    n_trees = 3 if small else 100
    for n_rows, n_columns in [(600, 6)] if small else [(60_000, 18), (10**6, 50)]:
        table, shape = datasets.continuous(n_rows, n_columns, 0, n_classes=2), f"{n_rows:,} x {n_columns}"
        plain = {"maxdepth": 6, "subsample": 1.0, "mtry": 1.0}
        boost = partial(gputree.gradient_boosting, "y ~ .", table, mfinal=n_trees, **plain)
        yield Job(f"gradient boosting, {shape}, {n_trees} trees of depth 6", boost, "importance")
    n_rows = 300 if small else 200_000
    forest = partial(gputree.random_forest, "y ~ .", two_classes(n_rows), mfinal=n_trees)
    yield Job(f"a forest, {n_rows:,} x 20, {n_trees} trees", forest, "importance")


def jobs(small: bool) -> Iterator[Job]:
    return chain(everyday_jobs(small), large_jobs(small), model_jobs(small))


def two_classes(n_rows: int) -> Any:
    return datasets.continuous(n_rows, 20, 0, n_classes=2)


def timed(job: Job, device: str) -> tuple[float, np.ndarray]:
    """The best of three runs, or of two that take over a second. The first may have to compile."""
    times: list[float] = []
    while len(times) < (3 if sum(times) < 1 else 2):
        began = time.perf_counter()
        result = job.run(device=device)
        times.append(time.perf_counter() - began)
    return min(times), np.asarray(getattr(result, job.figures))


def timed_auto(job: Job) -> tuple[float, np.ndarray, str]:
    """Also the device that "auto" chose, since not every result records it."""
    chosen, presort = ["CPU"], CudaBackend.presort

    def noting(*arguments: Any) -> Any:
        chosen.append("GPU")
        return presort(*arguments)

    with mock.patch.object(CudaBackend, "presort", noting):
        return *timed(job, "auto"), chosen[-1]


def compare(job: Job) -> bool:
    """Print a job's times, and say whether its results are equal."""
    on_gpu, result = timed(job, "cuda")
    rate = f", {job.visits / on_gpu / 1e9:.1f} G visits/s" if job.visits else ""
    print(f"\n{job.name}\n    GPU {on_gpu:.3f} s{rate}")
    if job.gpu_only:
        return True
    on_cpu, expected = timed(job, "cpu")
    on_auto, automatic, chosen = timed_auto(job)
    equal = all(np.array_equal(each, expected, equal_nan=True) for each in (result, automatic))
    print(f"    CPU {on_cpu:.3f} s on {usable_cores()} threads, {on_cpu / on_gpu:.1f}x the GPU's time")
    print(f"    auto {on_auto:.3f} s on the {chosen}, {on_auto / min(on_cpu, on_gpu):.1f}x the faster's time")
    print(f"    results {'equal' if equal else 'DIFFER'}")
    print_kernels(job)
    return equal


@contextmanager
def kernel_times() -> Iterator[dict[str, list[Any]]]:
    """Collect a pair of CUDA events for each launch, by kernel."""
    events: dict[str, list[Any]] = defaultdict(list)

    def wrap(name: str) -> Any:
        method = getattr(CudaBackend, name)

        def recorded(self: CudaBackend, *arguments: Any, **options: Any) -> Any:
            start, stop = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            result = method(self, *arguments, **options)
            stop.record()
            events[arguments[0].py_func.__name__ if name == "launch" else name].append((start, stop))
            return result

        return mock.patch.object(CudaBackend, name, recorded)

    with wrap("launch"), wrap("running_total"), wrap("presort"):
        yield events
    cupy.cuda.Device().synchronize()


def print_kernels(job: Job) -> None:
    with kernel_times() as events:
        job.run(device="cuda")
    totals = {
        name: sum(cupy.cuda.get_elapsed_time(*pair) for pair in pairs) for name, pairs in events.items()
    }
    for name in sorted(totals, key=totals.__getitem__, reverse=True):
        print(f"    {name:20} {len(events[name]):6} launches {totals[name]:10.2f} ms")


def print_crossover(small: bool) -> None:
    print('\nWhere device="auto" should switch: regression, 20 columns, depth 10, xval=10')
    for n_rows in (100, 300) if small else (1000, 3000, 10_000, 30_000, 100_000, 300_000):
        job = Job("", partial(gputree.rpart, "y ~ .", datasets.continuous(n_rows, 20, 1), **DEEP), "cptable")
        on_gpu, on_cpu = (timed(job, device)[0] for device in ("cuda", "cpu"))
        print(f"    {n_rows:7,} rows: GPU {on_gpu:.4f} s, CPU {on_cpu:.4f} s, auto takes {job.run().device}")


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
        for job in jobs(small=True):
            for device in ("cuda",) if options.sanitize else ("cuda", "cpu"):
                job.run(device=device)
    if options.sanitize:
        return 0
    equal = [compare(job) for job in jobs(options.small)]
    print_crossover(options.small)
    return int(not all(equal))


if __name__ == "__main__":
    sys.exit(main())
