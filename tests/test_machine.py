"""Keeping within what the machine, or its container, allows."""

import os
import threading
from types import SimpleNamespace

import numpy as np
import proclimits
import pytest

import gputree
from compare import assert_same_tree
from gputree.engine.devices import Resources
from gputree_kernels import threads
from gputree_kernels.cpu.backend import CpuBackend
from tables import random_table


@pytest.mark.parametrize(("limit", "expected"), [(None, 64), (2.0, 2), (2.5, 3), (0.1, 1), (100.0, 64)])
def test_default_threads_keep_to_a_containers_cpu_limit(monkeypatch, request, limit, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: limit)
    threads._cpu_limit.cache_clear()
    request.addfinalizer(threads._cpu_limit.cache_clear)
    assert Resources().n_threads == expected
    assert Resources(threads=7).n_threads == 7


@pytest.mark.parametrize(("in_container", "expected"), [(None, 500), (4, 4), (900, 500)])
def test_free_memory_is_the_less_of_the_machines_and_the_containers(monkeypatch, in_container, expected):
    budget = in_container and SimpleNamespace(available=in_container)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500))
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: budget)
    assert CpuBackend(1).free_bytes() == expected


@pytest.mark.parametrize("allowed", [0, 2])
def test_a_fit_does_without_the_threads_that_cannot_start(monkeypatch, allowed):
    formula, table = random_table(0, 20_000, "class")
    tree = gputree.rpart(formula, table, threads=1)
    model = gputree.boosting(formula, table, mfinal=2, threads=1)
    start, before, refused = threading.Thread.start, threading.active_count(), []

    def start_a_few(thread):
        if threading.active_count() >= before + allowed:
            refused.append(thread)
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_a_few)
    assert_same_tree(gputree.rpart(formula, table, threads=8), tree)
    np.testing.assert_array_equal(
        gputree.boosting(formula, table, mfinal=2, threads=8).weights, model.weights
    )
    assert refused
    assert threading.active_count() == before


def test_no_thread_works_before_all_have_started():
    before, seen = threading.active_count(), []
    finish = threading.Barrier(20)

    def worker(index, n_running, check):
        seen.append((threading.active_count() - before, n_running))
        finish.wait()

    threads.run_together(worker, 20)
    assert seen == [(19, 20)] * 20
