"""Threads, memory budgets and devices change nothing but the time; bad options are named."""

import itertools
import multiprocessing
import operator
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import gputree
from compare import assert_same_tree
from gputree.engine import validation
from gputree_kernels.cpu import backend as cpu
from tables import load, random_options, random_table, random_weights

pytestmark = pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")

METHODS = ["anova", "class", "poisson", "exp"]


def least_memory(formula, table, **options):
    with pytest.raises(gputree.MemoryBudgetError, match=r"needs [\d,]+ bytes") as refusal:
        gputree.rpart(formula, table, memory=1, **options)
    return int(str(refusal.value).split("needs ")[1].split()[0].replace(",", ""))


@pytest.mark.parametrize("seed", range(12))
def test_threads_and_budgets_give_one_tree(seed):
    method, n_rows = METHODS[seed % 4], [700, 4097, 9000][seed % 3]
    formula, table = random_table(seed, n_rows, method)
    weights = random_weights(seed, n_rows, "zeros") if seed % 5 < 2 else None
    options = random_options(seed, method) | {"weights": weights, "xval": [4, 0][seed // 8]}
    expected = gputree.rpart(formula, table, threads=1, **options)
    for threads in (2, 3, 7):
        assert_same_tree(gputree.rpart(formula, table, threads=threads, **options), expected)
    for factor in (1, 2.5):
        memory = factor * least_memory(formula, table, threads=3, **options)
        assert_same_tree(gputree.rpart(formula, table, threads=3, memory=memory, **options), expected)


def test_unit_weights_and_bounded_runs_change_nothing():
    """Unweighted trees take shortcuts, and trees without competitors skip more cuts."""
    for seed, method in enumerate(METHODS):
        formula, table = random_table(seed, 3000, method, n_classes=2 + seed)
        plain = gputree.rpart(formula, table, cp=0.0005)
        assert_same_tree(gputree.rpart(formula, table, cp=0.0005, weights=np.ones(3000)), plain)
        alone = gputree.rpart(formula, table, cp=0.0005, maxcompete=0)
        pd.testing.assert_frame_equal(
            alone.splits, plain.splits.query("role != 'competitor'").reset_index(drop=True)
        )


def test_folds_scored_in_groups_give_the_same_table(monkeypatch):
    formula, table = random_table(1, 60, "anova")
    expected = gputree.rpart(formula, table, xval=60, minsplit=5).cptable
    monkeypatch.setattr(validation, "TREE_BYTES_PER_ROW", 2**30)
    monkeypatch.setattr(validation, "_LEAST_GROUP", 7)
    pd.testing.assert_frame_equal(
        gputree.rpart(formula, table, xval=60, minsplit=5).cptable, expected, check_exact=True
    )


def test_an_outlier_costs_other_nodes_no_precision():
    x = np.arange(81.0)
    y = np.where(x < 20, 1e-9, 2e-9) + np.where(x == 80, 1e15, 0)
    fit = gputree.rpart(x[:, None], y, cp=-1, minsplit=2, xval=0)
    assert fit.splits["threshold"].tolist() == [79.5, 19.5]
    np.testing.assert_array_equal(fit.predict(), y)


def fit_for_a_child(seed):
    return gputree.rpart(*random_table(seed, 3000, "class"), threads=2).cptable


def test_calls_from_several_threads_and_from_a_fork():
    expected = [fit_for_a_child(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(fit_for_a_child, range(4)))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(2) as processes:
            results += processes.map_async(fit_for_a_child, range(4)).get(timeout=120)
    for result, table in zip(results, expected * 2, strict=False):
        pd.testing.assert_frame_equal(result, table, check_exact=True)


def test_an_interrupt_stops_every_thread(monkeypatch):
    n_grown = []

    def interrupting(self, trees, tick):
        n_grown.append(1)
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        while True:  # until the interrupt reaches this thread
            tick()

    monkeypatch.setattr(cpu.CpuWorkspace, "grow", interrupting)
    n_threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        gputree.rpart(*random_table(0, 30_000, "anova"), xval=60, threads=3)
    assert len(n_grown) <= 3
    assert threading.active_count() == n_threads


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minspilt": 3}, "unknown option 'minspilt'; did you mean 'minsplit'"),
        ({"maxdepth": 31}, "maxdepth must be from 1 to 30"),
        ({"maxdepth": 2.5}, "maxdepth must be a whole number"),
        ({"minbucket": -1}, "minbucket"),
        ({"usesurrogate": 3}, "usesurrogate must be from 0 to 2"),
        ({"cp": "small"}, "cp must be a number"),
        ({"cp": np.nan}, "cp must be finite"),
        ({"xval": -1}, "xval"),
        ({"xval": [1, 2]}, "xval has 2 values"),
        ({"xval": [1] * 81}, "xval must have at least two"),
        ({"xval": [1, 2, None] * 27}, "xval has a missing label"),
        ({"weights": [-1] * 81}, "weights"),
        ({"cost": [1, 2]}, "cost must have 3 entries"),
        ({"cost": {"age": 2}}, "cost has an entry for 'age'"),
        ({"cost": [1, 0, 1]}, "cost"),
        ({"prior": [0.5, 0.6]}, "prior must sum to 1"),
        ({"prior": {"absent": 1}}, "prior has no entry for the class 'present'"),
        ({"loss": [[1, 1], [1, 0]]}, "loss must be 0 on the diagonal"),
        ({"loss": [[0, 0], [1, 0]]}, r"loss\['absent'\] is all zeros"),
        ({"split": "entropy"}, "split must be one of 'gini', 'information'"),
        ({"shrink": 1}, "shrink does not apply to method 'class'"),
        ({"method": "tree"}, "method must be one of"),
        ({"method": object()}, "method must be a name"),
        ({"device": "gpu"}, "device must be"),
        ({"threads": 0}, "threads"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gputree.rpart("Kyphosis ~ .", load("kyphosis"), **options)


def test_options_keyed_by_label_equal_those_in_order():
    table = load("kyphosis")
    keyed = {
        "prior": {"present": 0.35, "absent": 0.65},
        "loss": {"present": {"absent": 3}, "absent": {"present": 2}},
        "cost": pd.Series({"Start": 2.0}),
    }
    in_order = {"prior": [0.65, 0.35], "loss": [[0, 2], [3, 0]], "cost": [1, 1, 2]}
    assert_same_tree(*(gputree.rpart("Kyphosis ~ .", table, **options) for options in (keyed, in_order)))


def test_the_seed_alone_decides_the_folds():
    errors = [
        gputree.rpart("Kyphosis ~ .", load("kyphosis"), seed=seed).cptable["xerror"].tolist()
        for seed in (0, 0, 1)
    ]
    assert errors[0] == errors[1] != errors[2]


def test_progress_goes_to_stderr_only_when_asked(capsys):
    gputree.rpart("Kyphosis ~ .", load("kyphosis"))
    assert capsys.readouterr() == ("", "")
    gputree.rpart("Kyphosis ~ .", load("kyphosis"), progress=True)
    assert "11/11" in capsys.readouterr().err


@pytest.mark.parametrize("signs", [(1,), (1, -1)])
def test_light_rows_with_large_responses_keep_their_precision(device, signs):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-3, 3, 1000))
    y = 10 ** (x + 0.1 * rng.normal(size=1000)) * rng.choice(signs, 1000)
    fit = gputree.rpart(x[:, None], y, weights=y**-2, cp=-1, maxdepth=1, xval=0, device=device)
    weights, y = [Fraction(weight) for weight in y**-2], [Fraction(value) for value in y]
    lows, sums = (list(itertools.accumulate(terms)) for terms in (weights, map(operator.mul, weights, y)))
    explained = sums[-1] ** 2 / lows[-1]
    risk = sum(weight * value**2 for weight, value in zip(weights, y, strict=True)) - explained
    gains = [
        sums[cut] ** 2 / lows[cut] + (sums[-1] - sums[cut]) ** 2 / (lows[-1] - lows[cut])
        for cut in range(6, 993)
    ]
    assert fit.frame["dev"][1] == pytest.approx(risk, rel=1e-12)
    assert fit.frame["n"][2] in (7 + np.argmax(gains), 993 - np.argmax(gains))
    assert fit.splits["improve"][0] == pytest.approx((max(gains) - explained) / risk, rel=1e-5)


@pytest.mark.parametrize("method", ["anova", "class"])
def test_weights_past_the_resolution_are_refused_only_if_their_rows_matter(method):
    x = np.arange(400.0)
    with pytest.raises(ValueError, match="weights span too wide a range"):
        gputree.rpart(x[:, None], x > 200, method=method, weights=np.where(x == 0, 1e18, 1))
    local = np.exp(-(((x - 200) / 7.5) ** 2))
    assert 0 < local.min() < 1e-300
    assert gputree.rpart(x[:, None], x > 200, method=method, weights=local).splits["threshold"].tolist() == [
        200.5
    ]


def test_exposures_that_would_underflow_are_refused():
    table = pd.DataFrame({"x": range(30), "t": 1e-200, "e": 1})
    with pytest.raises(ValueError, match="exposures, with any offset, must be from 1e-90"):
        gputree.rpart("cbind(t, e) ~ x", table)


def test_a_budget_bounds_the_fold_trees_too():
    formula, table = random_table(0, 3000, "anova")
    options = {"cp": 0, "minsplit": 2, "xval": 40, "threads": 2}
    budget = least_memory(formula, table, **options)
    tracemalloc.start()
    gputree.rpart(formula, table, memory=budget, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget


def test_a_budget_bounds_a_batch_of_stumps():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.integers(20, size=200), "y": rng.integers(2, size=200)}).astype(str)
    options = {"mfinal": 600, "maxdepth": 1, "memory": 4e6, "threads": 1}
    gputree.bagging("y ~ g", table, **options)  # compiles
    tracemalloc.start()
    gputree.bagging("y ~ g", table, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < options["memory"]


def test_an_interrupt_ends_a_long_search_through_subsets(monkeypatch):
    rng, wait = np.random.default_rng(0), cpu.wait
    table = pd.DataFrame({"g": rng.integers(30, size=20_000), "y": rng.integers(500, size=20_000)}).astype(
        str
    )
    gputree.rpart("y ~ g", table.head(50), max_exact_levels=4)  # so that the long wait is not the compiler's

    def interrupt_a_long_wait(futures, timeout):
        state = wait(futures, timeout)
        if state.not_done and threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        return state

    monkeypatch.setattr(cpu, "wait", interrupt_a_long_wait)
    with pytest.raises(KeyboardInterrupt):  # to the end, it would take hours
        gputree.rpart("y ~ g", table, max_exact_levels=30, threads=2)


def test_a_table_of_one_column_serves_as_fold_labels():
    table, folds = load("kyphosis"), np.arange(81) % 4
    assert_same_tree(
        *(gputree.rpart("Kyphosis ~ .", table, xval=xval) for xval in (folds, pd.DataFrame(folds)))
    )
