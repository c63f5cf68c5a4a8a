"""Work that is shared among devices, or among the workers of a Dask cluster on loopback."""

import gc
import itertools
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from gputree import bagging, grid_search
from gputree.data.design import Design, prepare
from gputree.engine.cluster import map_tasks, read_devices
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.methods import Anova
from tables import random_table

distributed = pytest.importorskip("distributed")

GRID = {"cp": [0.001, 0.01, 0.1], "minsplit": [5, 30]}
FORMULA, TABLE = random_table(0, 300, "anova")


@contextmanager
def local_client(**options):
    # Without a port of its own, the scheduler's health page would take 8787.
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(dashboard_address=None, protocol="tcp", **loopback, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with local_client(n_workers=2, threads_per_worker=1) as client:
        yield client


def leftovers(client):
    scheduler = client.cluster.scheduler
    return [name for name in (*scheduler.plugins, *scheduler.worker_plugins) if name.startswith("gputree")]


def tables_held(client):
    def count():
        gc.collect()
        return sum(type(item) is Design for item in gc.get_objects())

    return sum(client.run(count).values())


def soon(condition):
    """Wait for something that another process does. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + 300
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def describe(engine_for, task):
    engine = engine_for(Control(), Anova(), 1)
    return task, (os.getpid(), id(engine.design), id(engine.table), engine.backend.threads)


@pytest.mark.parametrize(
    ("method", "model", "grid"),
    [
        ("exp", "rpart", GRID),
        ("class", "boosting", {"mfinal": [2, 5]}),
        ("anova", "bagging", {"mfinal": [2, 5]}),
    ],
)
def test_a_cluster_gives_the_local_results(client, method, model, grid, tmp_path):
    call = (*random_table(1, 200, method), grid)
    there = grid_search(*call, model=model, xval=4, client=client, checkpoint=tmp_path)
    for here in (grid_search(*call, model=model, xval=4, checkpoint=folder) for folder in (None, tmp_path)):
        assert_frame_equal(there.scores, here.scores, check_exact=True)
        assert_frame_equal(there.table, here.table, check_exact=True)


def test_each_worker_holds_one_sorted_table_until_the_call_ends(client):
    tasks = [("task", number) for number in range(12)]
    results = dict(map_tasks(client, prepare(FORMULA, TABLE), Resources(), describe, tasks))
    assert [results[at][0] for at in range(12)] == tasks
    places = {place for _, place in results.values()}
    assert len(places) == len({place[0] for place in places}) == 2
    assert {place[-1] for place in places} == {1}
    assert tables_held(client) == 0


def test_a_workers_error_reaches_the_caller(client):
    with pytest.raises(ValueError, match=r"needs [\d,]+ bytes"):
        grid_search(FORMULA, TABLE, GRID, client=client, memory=1000)
    assert soon(lambda: not client.cluster.scheduler.tasks)
    assert not leftovers(client)
    with pytest.raises(ValueError, match="device cannot be a list when there is a client"):
        grid_search(FORMULA, TABLE, GRID, client=client, device=["cpu", "cpu"])


def test_the_table_is_freed_if_the_caller_goes_away(client):
    with distributed.Client(client.cluster, set_as_default=False) as other:
        results = map_tasks(other, prepare(FORMULA, TABLE), Resources(), describe, range(4))
        next(results)
        assert tables_held(client) >= 1
    assert soon(lambda: tables_held(client) == 0)
    assert not leftovers(client)


def test_a_worker_is_killed_midway(client, tmp_path):
    caller, calls = os.getpid(), []

    def mae(truth, predicted):
        calls.append(None)
        if os.getpid() != caller and len(calls) == 10:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return np.abs(truth - predicted).mean()

    before = set(client.run(os.getpid).values())
    there = grid_search(FORMULA, TABLE, GRID, metric=mae, client=client)
    assert_frame_equal(there.scores, grid_search(FORMULA, TABLE, GRID, metric=mae).scores, check_exact=True)
    client.wait_for_workers(2, timeout=300)
    assert len(before & set(client.run(os.getpid).values())) == 1


def test_the_table_travels_in_pieces(client, monkeypatch):
    monkeypatch.setattr("gputree.engine.dask_workers._PIECE_BYTES", 2000)
    design = prepare(FORMULA, TABLE)
    results = map_tasks(
        client, design, Resources(), lambda engine_for, _: engine_for(Control(), Anova(), 1).design.x, [0]
    )
    np.testing.assert_array_equal(next(results)[1], design.x)
    (store,) = (client.cluster.scheduler.plugins[name] for name in set(leftovers(client)))
    assert max(map(len, store.pieces)) == 2000 < design.x.nbytes
    results.close()
    assert not leftovers(client)


def die_once(marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


class Fatal:
    """Kills the first worker that unpickles it."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return die_once, (self.marker,)


def test_a_worker_is_killed_while_it_receives_the_table(client, tmp_path):
    function = partial(lambda _cargo, _engine_for, task: task, Fatal(tmp_path / "killed"))
    results = dict(map_tasks(client, prepare(FORMULA, TABLE), Resources(), function, range(6)))
    assert results == {number: number for number in range(6)}
    assert (tmp_path / "killed").exists()
    client.wait_for_workers(2, timeout=300)


def test_a_worker_that_cannot_be_reached_at_first_is_no_error(client, monkeypatch):
    broadcast, calls = client.cluster.scheduler.broadcast, itertools.count()

    async def fail_once(**options):
        if next(calls) == 0:
            raise OSError("a worker has left")
        return await broadcast(**options)

    monkeypatch.setattr(client.cluster.scheduler, "broadcast", fail_once)
    assert len(bagging(FORMULA, TABLE, mfinal=4, client=client).trees) == 4


def test_cleaning_up_does_not_hide_the_cause(client, monkeypatch):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot pickle"):
        grid_search(FORMULA, TABLE, GRID, client=client, metric=lambda *_: lock, maximize=True)
    assert not leftovers(client)

    def refuse(*_):
        raise MemoryError("the cause")

    monkeypatch.setattr("gputree.engine.dask_workers._register_runners", refuse)
    with pytest.raises(MemoryError, match="the cause"):
        grid_search(FORMULA, TABLE, GRID, client=client)
    assert not leftovers(client)


def test_a_slow_worker_gets_few_tasks(tmp_path):
    def work(_, task):
        if distributed.get_worker().name == 0:
            assert soon((tmp_path / "go on").exists)
        return distributed.get_worker().name

    with local_client(n_workers=2, threads_per_worker=8, processes=False) as client:
        results = map_tasks(client, prepare(FORMULA, TABLE), Resources(), work, range(20))
        assert [name for _, name in itertools.islice(results, 18)] == [1] * 18
        (tmp_path / "go on").touch()
        assert len(list(results)) == 2


def test_cancelling_starts_no_more_tasks(tmp_path):
    def work(_, task):
        (tmp_path / f"began {task}").touch()
        if len(list(tmp_path.glob("began *"))) > 1:
            assert soon((tmp_path / "go on").exists)

    with local_client(n_workers=1, threads_per_worker=8, processes=False) as client:
        worker = client.cluster.workers[0]
        results = map_tasks(client, prepare(FORMULA, TABLE), Resources(), work, range(50))
        next(results)
        assert soon(lambda: len(list(tmp_path.iterdir())) == 2 and len(worker.active_keys) == 2)
        results.close()
        (tmp_path / "go on").touch()
        assert soon(lambda: not worker.state.tasks)
    assert len(list(tmp_path.glob("began *"))) == 2


def test_a_cluster_that_has_no_worker_yet():
    with (
        local_client(n_workers=0, threads_per_worker=1, processes=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        results = pool.submit(
            dict, map_tasks(client, prepare(FORMULA, TABLE), Resources(), describe, range(5))
        )
        assert soon(lambda: client.cluster.scheduler.tasks)
        client.cluster.scale(1)
        assert sorted(results.result()) == list(range(5))


def test_a_list_of_devices_has_an_engine_for_each():
    meeting = threading.Barrier(2, timeout=300)

    def meet(engine_for, task):
        meeting.wait()
        return describe(engine_for, task)

    places = read_devices(["cpu", "cpu"], 4, 1e9, False)
    results = dict(map_tasks(None, prepare(FORMULA, TABLE), places, meet, range(6)))
    assert [(place.threads, place.memory) for place in places] == [(2, 5e8)] * 2
    assert [results[at][0] for at in range(6)] == list(range(6))
    assert len({place for _, place in results.values()}) == 2


def test_a_list_of_devices_gives_the_same_scores(device):
    call = (*random_table(0, 60, "anova", n_numeric=2, n_factors=1, n_booleans=0), {"maxdepth": [1, 2]})
    shared = grid_search(*call, xval=3, device=[device, device])
    assert_frame_equal(shared.scores, grid_search(*call, xval=3, device="cpu").scores, check_exact=True)
