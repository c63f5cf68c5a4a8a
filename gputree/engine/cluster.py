"""Running independent tasks on one table: here, on several devices, or on a Dask cluster."""

import functools
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any, Protocol

from gputree.data.design import Design
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.engine.growing import Engine
from gputree.methods import Criterion
from gputree.notices import require


class EngineFor(Protocol):
    """Gives the engine of the place where a task runs. The first call there chooses the device."""

    def __call__(self, control: Control, criterion: Criterion, n_trees: int, n_rounds: int = 1) -> Engine: ...


class _Station:
    """A place that runs one task at a time, all on the same engine."""

    def __init__(
        self, design: Design, resources: Resources, function: Callable[[EngineFor, Any], Any]
    ) -> None:
        self.design, self.resources, self.function = design, resources, function
        self.engine: Engine | None = None

    def engine_for(self, control: Control, criterion: Criterion, n_trees: int, n_rounds: int = 1) -> Engine:
        if self.engine is None:
            self.engine = Engine(self.design, self.resources, control, criterion, n_trees, n_rounds)
        return self.engine

    def run(self, task: Any) -> Any:
        return self.function(self.engine_for, task)


def read_devices(
    device: Any, threads: Any, memory: Any, progress: Any, client: Any = None
) -> list[Resources]:
    """Resources for a device, or for each of a list. They share the threads, and a device's budget."""
    if client is not None and not isinstance(client, require("distributed", "dask", "client=").Client):
        raise TypeError(f"client must be a distributed.Client, not {client!r}")
    if not isinstance(device, list | tuple):
        return [Resources(device, threads, memory, progress)]
    if not device:
        raise ValueError("device must name at least one device")
    if client is not None:
        raise ValueError("device cannot be a list when there is a client: each worker uses its own device")
    return [
        replace(
            own,
            threads=max(own.n_threads // len(device), 1),
            memory=memory and max(memory / device.count(own.device), 1),
        )
        for own in (Resources(name, threads, memory, progress) for name in device)
    ]


def map_tasks[Task, Result](
    client: Any,
    design: Design,
    resources: Resources | Sequence[Resources],
    function: Callable[[EngineFor, Task], Result],
    tasks: Sequence[Task],
) -> Iterator[tuple[int, Result]]:
    """Yield each task's position and `function(engine_for, task)`, as the tasks finish.

    With no client they run in this process, on a thread for each of `resources`. With one, `design`
    and `function` go to each worker once, so data that tasks share belongs in `function`. A task may
    run twice if a worker dies.
    """
    places = [resources] if isinstance(resources, Resources) else resources
    if client is not None:
        from gputree.engine.dask_workers import map_on_workers

        return map_on_workers(client, functools.partial(_start_worker, design, places[0], function), tasks)
    stations = [_Station(design, own, function) for own in places]
    return _on_threads(stations, tasks) if len(stations) > 1 else enumerate(map(stations[0].run, tasks))


def _on_threads(stations: list[_Station], tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    unclaimed: queue.SimpleQueue[_Station] = queue.SimpleQueue()
    for station in stations:
        unclaimed.put(station)
    own = threading.local()
    pool = ThreadPoolExecutor(len(stations), initializer=lambda: setattr(own, "station", unclaimed.get()))
    try:
        places = {pool.submit(lambda task: own.station.run(task), task): at for at, task in enumerate(tasks)}
        for future in as_completed(places):
            yield places.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(
    design: Design, resources: Resources, function: Any, n_threads: int
) -> Callable[[Any], Any]:
    return _Station(design, replace(resources, threads=resources.threads or n_threads), function).run
