"""Running functions that release the GIL on several threads."""

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancelled(Exception):
    """Ends a thread's work because another thread has failed."""


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def run_together(worker: Callable[[int, Callable[[], None]], None], n_threads: int) -> None:
    """Run `worker(index, check)` on this thread and on others, and raise the first failure.

    `check()` raises once any worker has failed or been interrupted. The threads last for this call
    only, so nothing is shared between callers or left to a forked child.
    """
    failures: list[BaseException] = []

    def check() -> None:
        if failures:
            raise Cancelled

    def guarded(index: int) -> None:
        try:
            worker(index, check)
        except BaseException as failure:
            failures.append(failure)

    threads = [threading.Thread(target=guarded, args=(index,), daemon=True) for index in range(1, n_threads)]
    try:
        for thread in threads:
            thread.start()
        worker(0, check)
        for thread in threads:
            thread.join()
    except BaseException as failure:
        failures.append(failure)
        for thread in threads:
            if thread.is_alive():
                thread.join()
    if failures:
        raise failures[0]


def map_threads(function: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """`list(map(function, items))`, on up to `n_threads` threads."""
    if min(n_threads, len(items)) <= 1:
        return list(map(function, items))
    results: dict[int, Result] = {}
    counter = itertools.count()

    def worker(_: int, check: Callable[[], None]) -> None:
        while (index := next(counter)) < len(items):
            check()
            results[index] = function(items[index])

    run_together(worker, min(n_threads, len(items)))
    return [results[index] for index in range(len(items))]


def stretches(length: int, size: int) -> list[range]:
    """Cut `range(length)` into consecutive pieces of at most `size`."""
    return [range(start, min(start + size, length)) for start in range(0, length, size)]
