"""Running tasks on the workers of a Dask cluster, all of which need one large object.

The scheduler keeps that object, pickled and in pieces, since a message of Dask's holds less than a table
may. Each worker fetches it during its first task. So a worker that joins late needs nothing special, and
one that is lost on the way is, to Dask, a worker lost during a task.

The scheduler imports this module, so it imports nothing of gputree's.
"""

import functools
import io
import itertools
import operator
import pickle
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
import distributed

_PIECE_BYTES = 2**25
_TASKS_PER_WORKER = 2  # one that runs, and one to start on while its result travels
_ATTEMPTS = 5  # to reach all workers, while some are leaving

# Given a worker's number of threads, makes the function that runs a task there.
Start = Callable[[int], Callable[[Any], Any]]


def map_on_workers(client: Any, start: Start, tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Yield each task's position and result, as the tasks finish. A worker runs one at a time."""
    name = f"gputree-{secrets.token_hex(8)}"
    feeder = _Feeder(client, name, tasks)
    try:
        client.register_plugin(_Store(name, client.id), name=name)
        _register_runners(client, name)
        with io.BufferedWriter(_Upload(client, name), _PIECE_BYTES) as upload:
            cloudpickle.dump(start, upload, protocol=5)
        yield from feeder.results()
    finally:
        # A step fails if what it undoes never happened, or a worker is leaving. That must neither
        # replace the error or the results at hand, nor keep the other steps from their turn.
        for step in (
            lambda: client.cancel(list(feeder.in_flight)),
            lambda: client.unregister_worker_plugin(name),
            lambda: client.unregister_scheduler_plugin(name),
        ):
            if client.status == "running":
                with suppress(Exception):
                    step()


def _register_runners(client: Any, name: str) -> None:
    for _ in range(_ATTEMPTS - 1):
        with suppress(OSError):
            client.register_plugin(_Runner(name), name=name)
            return
    client.register_plugin(_Runner(name), name=name)


class _Feeder:
    """Gives a worker its next task when it has finished one, so that a slow worker gets fewer."""

    def __init__(self, client: Any, name: str, tasks: Sequence[Any]) -> None:
        self.client, self.name = client, name
        self.waiting = enumerate(tasks)
        self.in_flight: dict[Any, tuple[int, str | None]] = {}  # each future's position and worker
        self.finished = distributed.as_completed(loop=client.loop)

    def results(self) -> Iterator[tuple[int, Any]]:
        self._feed()
        for future in self.finished:
            result = future.result()
            position, _ = self.in_flight.pop(future)
            future.release()
            self._feed()
            yield position, result

    def _feed(self) -> None:
        workers = list(self.client.nthreads()) or [None]  # with none yet, tasks wait for the first to come
        held = Counter(worker for _, worker in self.in_flight.values())
        free = [worker for turn in range(_TASKS_PER_WORKER) for worker in workers if held[worker] <= turn]
        for worker, (position, task) in zip(free, self.waiting, strict=False):
            # Dask would search a bare task for keys and futures, but leaves a partial alone.
            call = functools.partial(_run_task, self.name, task)
            place = {"workers": [worker], "allow_other_workers": True} if worker else {}
            future = self.client.submit(operator.call, call, key=f"{self.name}-{position}", **place)
            self.in_flight[future] = position, worker
            self.finished.add(future)


class _Store(distributed.SchedulerPlugin):
    """Holds the pieces on the scheduler. Frees them, and the workers' copies, if the caller dies."""

    def __init__(self, name: str, owner: str) -> None:
        self.name, self.owner = name, owner
        self.pieces: list[bytes] = []

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.owner:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def _add_piece(name: str, piece: bytes, dask_scheduler: Any) -> None:
    dask_scheduler.plugins[name].pieces.append(piece)


def _get_piece(name: str, number: int, dask_scheduler: Any) -> bytes:
    """A piece, or no bytes after the last."""
    pieces = dask_scheduler.plugins[name].pieces
    return pieces[number] if number < len(pieces) else b""


class _Upload(io.RawIOBase):
    def __init__(self, client: Any, name: str) -> None:
        self.client, self.name = client, name

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        piece = bytes(content[:_PIECE_BYTES])
        self.client.run_on_scheduler(_add_piece, self.name, piece)
        return len(piece)


class _Download(io.RawIOBase):
    def __init__(self, client: Any, name: str) -> None:
        self.pieces = (client.run_on_scheduler(_get_piece, name, number) for number in itertools.count())
        self.piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self.piece.readinto(buffer):
            return count
        self.piece = io.BytesIO(next(self.pieces))
        return self.piece.readinto(buffer)


class _Runner(distributed.WorkerPlugin):
    """Holds a worker's copy until the call ends. Dask gives a plugin to workers that start later too."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.function: Callable[[Any], Any] | None = None
        self.ended = False

    def setup(self, worker: Any) -> None:
        self.n_threads = worker.state.nthreads
        self.lock = threading.Lock()

    def teardown(self, worker: Any) -> None:
        self.ended = True
        self.function = None  # a failed task's traceback may keep this plugin alive

    def run(self, task: Any) -> Any:
        with self.lock:
            function = self.function
            # Dask cannot stop a task that has a thread, even one that waits here. This one has either
            # been cancelled, or must move because its worker is closing.
            if self.ended:
                raise distributed.Reschedule
            if function is None:
                start = pickle.load(io.BufferedReader(_Download(distributed.get_client(), self.name)))
                function = self.function = start(self.n_threads)
            return function(task)


def _run_task(name: str, task: Any) -> Any:
    return distributed.get_worker().plugins[name].run(task)
