"""Running functions that release the GIL on several threads."""

import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache


class Cancelled(Exception):
    """Ends a thread's work because another thread has failed."""


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if a container limits its CPU time."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(cores, math.ceil(_cpu_limit() or cores))


@cache
def _cpu_limit() -> float | None:
    import proclimits

    return proclimits.get_cpu_limit()


@contextmanager
def other_threads(
    work: Callable[[int, int], None], n_threads: int, stop: Callable[[], None]
) -> Iterator[int]:
    """Run `work(index, n_running)` for each index from 1 on, on a thread that lasts as long as the context.

    The caller counts as thread 0. `n_running`, which the context gives too, is less than `n_threads` if
    the system refuses to start so many. `stop` is called if anything fails, and must make the work end.
    """
    threads: list[threading.Thread] = []
    all_started = threading.Event()

    def run(index: int) -> None:
        all_started.wait()  # threads that spin for work would starve the one that is starting them
        work(index, len(threads) + 1)

    try:
        for index in range(1, n_threads):
            thread = threading.Thread(target=run, args=(index,), daemon=True)
            try:
                thread.start()
            except RuntimeError:
                break
            threads.append(thread)
        all_started.set()
        yield len(threads) + 1
        for thread in threads:
            thread.join()
    except BaseException:
        stop()
        all_started.set()
        for thread in threads:
            thread.join()
        raise


def run_together(worker: Callable[[int, int, Callable[[], None]], None], n_threads: int) -> None:
    """Run `worker(index, n_running, check)` on this thread and on others, and raise the first failure.

    `check()` raises once any worker has failed or been interrupted. The threads last for this call
    only, so nothing is shared between callers or left to a forked child.
    """
    if n_threads == 1:
        worker(0, 1, lambda: None)
        return
    failures: list[BaseException] = []

    def check() -> None:
        if failures:
            raise Cancelled

    def guarded(index: int, n_running: int) -> None:
        try:
            worker(index, n_running, check)
        except BaseException as failure:
            failures.append(failure)

    with other_threads(guarded, n_threads, lambda: failures.append(Cancelled())) as n_running:
        guarded(0, n_running)
    if failures:
        raise failures[0]


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    """`list(map(function, items))`, on up to `n_threads` threads."""
    if min(n_threads, len(items)) <= 1:
        return list(map(function, items))
    results: dict[int, Result] = {}
    counter = itertools.count()

    def worker(_index: int, _n_running: int, check: Callable[[], None]) -> None:
        while (index := next(counter)) < len(items):
            check()
            results[index] = function(items[index])

    run_together(worker, min(n_threads, len(items)))
    return [results[index] for index in range(len(items))]


def stretches(length: int, size: int) -> list[range]:
    """Cut `range(length)` into consecutive pieces of at most `size`."""
    return [range(start, min(start + size, length)) for start in range(0, length, size)]
