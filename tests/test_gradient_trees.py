"""One tree on gradients and Hessians, against a search of every cut."""

from dataclasses import replace

import numpy as np
import pytest

from engines import assert_same_trees, grow, plan_for
from gputree.engine import forest
from gputree.engine.plans import Draw, Gradients
from tables import random_table, random_weights


def random_plan(seed, n_rows, maxsurrogate=0):
    rng = np.random.default_rng(seed)
    formula, table = random_table(seed, n_rows, "anova", gaps=[0.2, 0][seed % 3 == 2])
    unit = seed % 4 == 0
    gradients = (table.y - table.y.mean()).to_numpy() + table.x1.isna().to_numpy() + 0.3
    terms = Gradients(
        np.array([gradients, np.ones(n_rows) if unit else rng.uniform(0.01, 1, n_rows)]),
        unit_hessian=unit,
        l2=[0, 1.5, 20][seed % 3],
        min_hessian=[0, 3.3][seed // 2 % 2],
        min_gain=[0, 0.8][seed // 3 % 2],
        smoothing=2,
    )
    control = {"minsplit": 2, "minbucket": 1 + seed % 5, "maxdepth": 4, "maxsurrogate": maxsurrogate}
    weights = random_weights(seed, n_rows, "zeros") if seed % 4 == 3 else None
    marks = (rng.random(n_rows) < 0.8).astype(np.int32) if seed % 2 else None
    imitated = np.ones(table.shape[1] - 1, bool)
    return plan_for(
        formula, table, control, weights, marks=marks, lazy=True, imitated=imitated, gradients=terms
    )


def divisions(design, variable, rows, g, h, smoothing):
    """Every set of rows that may go to one side."""
    x = design.x[variable, rows]
    values = np.unique(x[~np.isnan(x)])
    if design.schema.variables[variable].kind == "factor":
        present = ~np.isnan(x)
        excess = g - h * (g.sum() / h.sum())
        values = sorted(
            values, key=lambda v: excess[present & (x == v)].sum() / (h[x == v].sum() + smoothing)
        )
    for size in range(len(values)):
        low = np.isin(x, values[:size])
        yield from (low, low | np.isnan(x))


def naive_values(design, plan, rows, depth, values):
    terms, weights = plan.gradients, np.ones(design.n_rows) if plan.weights is None else plan.weights
    g, h = terms.values[:, rows] * weights[rows]
    values[rows] = -g.sum() / (h.sum() + terms.l2)
    best, best_low = terms.min_gain + 1e-9, None
    for variable in range(len(design.x) if depth < plan.control.maxdepth else 0):
        for low in divisions(design, variable, rows, g, h, terms.smoothing):
            sides = low, ~low
            if all(
                side.sum() >= plan.control.minbucket and h[side].sum() >= terms.min_hessian for side in sides
            ):
                gain = sum(g[side].sum() ** 2 / (h[side].sum() + terms.l2) for side in sides)
                gain -= g.sum() ** 2 / (h.sum() + terms.l2)
                if gain > best * (1 + 1e-9):
                    best, best_low = gain, low
    if best_low is not None:
        for side in best_low, ~best_low:
            naive_values(design, plan, rows[side], depth + 1, values)


@pytest.mark.parametrize("seed", range(12))
def test_each_row_gets_the_step_of_the_naive_tree(seed):
    design, plan = random_plan(seed, 120)
    held = np.ones(120, bool) if plan.marks is None else plan.marks > 0
    rows = np.flatnonzero(held if plan.weights is None else held & (plan.weights > 0))
    expected = np.zeros(120)
    naive_values(design, plan, rows, 0, expected)

    trees = grow(design, [plan])
    ends = forest.find_ends(trees, design.x)[0]

    assert len(trees.nodes) > 3
    np.testing.assert_allclose(trees.nodes["value"][ends[rows]], expected[rows], rtol=1e-9, atol=1e-12)
    assert (trees.nodes["left"][ends] < 0).all(), "no row stays in an inner node"


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(12))
def test_a_gpu_grows_the_same_tree(seed, small_tiles):
    design, plan = random_plan(seed, 400, maxsurrogate=seed % 2 * 2)
    assert_same_trees(grow(design, [plan], "cuda"), grow(design, [plan]))


@pytest.mark.parametrize("seed", range(24))
def test_bins_give_the_same_tree_as_sorted_lists(seed, monkeypatch):
    design, plan = random_plan(seed, [40, 300, 5000][seed % 3] + seed)
    plan = plan._replace(control=replace(plan.control, maxdepth=1 + seed % 7))
    if plan.weights is not None:
        plan = plan._replace(weights=plan.weights + 0.5)
    plans = [plan._replace(draw=Draw(mtry, seed)) for mtry in (2, 5, 6)]
    by_bins = grow(design, plans, threads=1 + seed % 4)
    monkeypatch.setattr("gputree_kernels.cpu.binned.layout._MOST_DEPTH", 0)
    assert_same_trees(by_bins, grow(design, plans))


@pytest.mark.parametrize("l2", [1e17, 1e19, 1e60])
def test_unit_hessians_give_the_same_tree_under_a_huge_penalty(l2, device):
    design, plan = random_plan(0, 300)
    unit, stored = (
        plan._replace(gradients=plan.gradients._replace(l2=l2, unit_hessian=flag)) for flag in (True, False)
    )
    assert_same_trees(grow(design, [unit], device), grow(design, [stored]))
