"""Nodes that search only some variables, drawn for each."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from engines import assert_same_trees, grow, plan_for
from gputree.engine.plans import NO_FOLD, Draw
from tables import METHODS, random_table

DEEP = {"cp": -1, "minsplit": 4, "minbucket": 2, "maxcompete": 0}


def root_variables(trees):
    roots = trees.nodes[trees.roots]
    return trees.splits["variable"][roots["first_split"][roots["left"] >= 0]]


def test_each_variable_is_drawn_as_often_as_any_other():
    table = pd.DataFrame(dict.fromkeys("abcdef", np.arange(8.0)) | {"y": np.arange(8.0)})
    design, plan = plan_for("y ~ .", table, DEEP | {"maxdepth": 1, "maxsurrogate": 0})
    trees = grow(design, [plan._replace(draw=Draw(2, key)) for key in range(1200)])
    np.testing.assert_allclose(np.bincount(root_variables(trees)), 200, atol=45)


@pytest.mark.parametrize("draws_more", [False, True])
def test_a_node_draws_more_only_if_told_to(draws_more, device):
    table = pd.DataFrame(dict.fromkeys("abcd", 0.0) | {"e": np.arange(8.0), "y": np.arange(8.0)})
    design, plan = plan_for("y ~ .", table, DEEP | {"maxdepth": 1})
    trees = grow(design, [plan._replace(draw=Draw(1, key, draws_more)) for key in range(100)], device)
    assert set(root_variables(trees)) == {4}
    assert len(root_variables(trees)) == 100 if draws_more else 8 < len(root_variables(trees)) < 35


def random_plans(seed, n_rows, n_numeric=5):
    formula, table = random_table(seed, n_rows, METHODS[seed % 4], n_numeric=n_numeric, gaps=0.1 * (seed % 2))
    imitated = table.iloc[:, : n_numeric + 3].isna().any().to_numpy() if seed % 3 else None
    design, plan = plan_for(formula, table, DEEP, lazy=True, imitated=imitated)
    marks = np.random.default_rng(seed).poisson(1, (3, n_rows)).astype(np.int32)
    draws = [Draw(1 + (seed + key) % 3, key, seed < 6) for key in range(3)]
    return design, [
        plan._replace(marks=own, holdout=0, draw=draw) for own, draw in zip(marks, draws, strict=True)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_draws_depend_on_neither_threads_nor_batch(seed):
    design, plans = random_plans(seed, 3000)
    together = grow(design, plans, threads=1)
    assert_same_trees(grow(design, plans, threads=5), together)
    alone = grow(design, plans[:1])
    np.testing.assert_array_equal(alone.nodes["value"], together.nodes["value"][: len(alone.nodes)])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("n_numeric", [8, 60])
def test_sorting_each_node_gives_the_same_trees_as_partitioning(seed, n_numeric, monkeypatch):
    design, plans = random_plans(seed, 700, n_numeric)
    plans = [plan._replace(imitated=np.arange(n_numeric + 3) == 1) for plan in plans]
    plans[0] = plans[0]._replace(marks=None, holdout=NO_FOLD)
    by_sorting = grow(design, plans)
    monkeypatch.setattr("gputree_kernels.cpu.node_sorting._MOST_ROWS", 0)
    assert_same_trees(by_sorting, grow(design, plans))


def test_memory_for_sorting_grows_no_faster_than_the_threads():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 9)), columns=list("abcdefghy"))
    design, plan = plan_for("y ~ .", table, DEEP | {"maxdepth": 1, "maxsurrogate": 0})

    def peak(threads):
        tracemalloc.start()
        grow(design, [plan._replace(draw=Draw(1, key)) for key in range(threads)], threads=threads)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # which loads the compiled code
    assert peak(16) < 5 * peak(4)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(8))
def test_a_gpu_draws_the_same(seed, small_tiles):
    design, plans = random_plans(seed, 200, n_numeric=[5, 40][seed == 2])
    assert_same_trees(grow(design, plans, "cuda"), grow(design, plans))
