"""Time jobs on one CPU thread, and then on twice as many each time, up to the machine's cores.

The last column is the share of the one-thread time that is spent outside the steps that threads share.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import datasets
import gputree
from gputree_kernels import threads
from gputree_kernels.cpu import backend, growth, team
from measure import call

SHARED_STEPS = (
    (threads, "run_together"),
    (backend, "run_together"),
    (team, "share_pass"),
    *((growth, name) for name in ("plant", "grow", "find_leaves")),
)


def jobs() -> dict[str, Callable[..., Any]]:
    """Each takes `device` and `threads`."""
    numbers, classes = datasets.continuous(200_000, 20, 0), datasets.continuous(60_000, 18, 0, 2)
    tree = partial(gputree.rpart, "y ~ .", numbers, cp=1e-4, maxdepth=10)
    cells = {"cp": np.geomspace(1e-4, 0.1, 10), "minsplit": [5, 10, 20, 40], "maxdepth": [3, 5, 10, 30]}
    plain = {"mfinal": 100, "maxdepth": 6, "subsample": 1.0, "mtry": 1.0}
    return {
        "A tree and ten folds, 200,000 x 20": tree,
        "One tree, likewise": partial(tree, xval=0),
        "A grid of 160 cells x 10 folds, 20,000 x 18": partial(
            gputree.grid_search, "y ~ .", classes[:20_000], cells
        ),
        "A forest of 128 trees, 60,000 x 18": partial(gputree.random_forest, "y ~ .", classes, mfinal=128),
        "AdaBoost, 100 of depth 5, likewise": partial(
            gputree.boosting, "y ~ .", classes, mfinal=100, maxdepth=5, cp=-1
        ),
        "Gradient boosting, 100 of depth 6, likewise": partial(
            gputree.gradient_boosting, "y ~ .", classes, **plain
        ),
        "The same, 1,000,000 x 18": partial(
            gputree.gradient_boosting, "y ~ .", datasets.continuous(10**6, 18, 0, 2), **plain | {"mfinal": 30}
        ),
    }


def serial_seconds(fit: Callable[..., Any]) -> float:
    """The time that a call on two threads spends outside SHARED_STEPS."""
    shared, is_inside = 0.0, False

    def timed(step: Callable[..., Any], *arguments: Any) -> Any:
        nonlocal shared, is_inside
        if is_inside or threading.current_thread() is not threading.main_thread():
            return step(*arguments)
        is_inside, began = True, time.perf_counter()
        result = step(*arguments)
        is_inside, shared = False, shared + time.perf_counter() - began
        return result

    with ExitStack() as patches:
        for module, name in SHARED_STEPS:
            patches.enter_context(mock.patch.object(module, name, partial(timed, getattr(module, name))))
        began = time.perf_counter()
        fit(device="cpu", threads=2)
        return time.perf_counter() - began - shared


def main() -> None:
    counts = [2**power for power in range(1, threads.usable_cores().bit_length())]
    print("| Job | 1 thread | " + " | ".join(f"{count} threads" for count in counts) + " | Serial |")
    print("| --- |" + " --: |" * (2 + len(counts)))
    for name, fit in jobs().items():
        fit(device="cpu")  # which compiles, if need be
        alone, *shared = (call(partial(fit, device="cpu", threads=n)).seconds for n in (1, *counts))
        ratios = " | ".join(f"{alone / seconds:.1f}x" for seconds in shared)
        serial = min(serial_seconds(fit) for _ in range(3)) / alone
        print(f"| {name} | {alone:.2f} s | {ratios} | {serial:.1%} |", flush=True)


if __name__ == "__main__":
    main()
