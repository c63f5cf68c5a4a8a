"""Work that is shared among devices, or among the workers of a Dask cluster on loopback."""

import gc
import os
import signal
import threading
import time

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from gputree import grid_search
from gputree.data.design import Design, prepare
from gputree.engine.cluster import map_tasks, read_devices
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.methods import Anova
from tables import random_table

distributed = pytest.importorskip("distributed")

GRID = {"cp": [0.001, 0.01, 0.1], "minsplit": [5, 30]}
FORMULA, TABLE = random_table(0, 300, "anova")


@pytest.fixture(scope="module")
def client():
    # Without a port of its own, the scheduler's health page would take 8787.
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def tables_held(client):
    def count():
        gc.collect()
        return sum(type(item) is Design for item in gc.get_objects())

    return sum(client.run(count).values())


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def describe(engine_for, task):
    engine = engine_for(Control(), Anova(), 1)
    time.sleep(0.02)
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
    assert not [name for name in client.cluster.scheduler.worker_plugins if name.startswith("gputree")]
    with pytest.raises(ValueError, match="device cannot be a list when there is a client"):
        grid_search(FORMULA, TABLE, GRID, client=client, device=["cpu", "cpu"])


def test_the_table_is_freed_if_the_caller_goes_away(client):
    with distributed.Client(client.cluster, set_as_default=False) as other:
        results = map_tasks(other, prepare(FORMULA, TABLE), Resources(), describe, range(4))
        next(results)
        assert tables_held(client) >= 2
    assert soon(lambda: tables_held(client) == 0)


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
    client.wait_for_workers(2, timeout=60)
    assert len(before & set(client.run(os.getpid).values())) == 1


def test_a_list_of_devices_has_an_engine_for_each():
    meeting = threading.Barrier(2, timeout=30)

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
