"""The CPU's screen, which bounds a variable's gain from the sketches in its entries."""

import numpy as np
import pytest

import gputree
from engines import assert_same_trees, grow, plan_for
from gputree.data.design import prepare
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.engine.growing import Engine
from gputree.engine.plans import NO_FOLD, Plan
from gputree.methods import fit_criterion
from gputree_kernels.cpu import sketches
from gputree_kernels.cpu.backend import CpuBackend
from tables import METHODS, random_options, random_table, random_weights

N_ROWS, N_NUMERIC = 900, 7
CASES = [("anova", 0, {}), ("poisson", 0, {}), ("exp", 0, {})] + [
    ("class", n_classes, {"split": split}) for n_classes in (2, 3, 8) for split in ("gini", "information")
]


@pytest.fixture
def use_bits(monkeypatch):
    """Sets the size of every table's sketches. With 0 there are none."""
    monkeypatch.setattr(sketches, "_LEAST_ENTRIES", 0)
    return lambda n_bits: monkeypatch.setattr(sketches, "_MOST_BITS", n_bits)


def weights_of(kind, seed):
    if kind == "wild":
        return np.exp(8 * np.random.default_rng(seed).normal(size=N_ROWS))
    return random_weights(seed, N_ROWS, kind) if kind in ("fractional", "zeros") else None


def candidates_after_search(design, plan):
    """Those of each node below the root, in the order of the nodes."""
    found = []

    def record(work, nodes):
        for start in work.fronts["candidates"][nodes.start : nodes.stop]:
            if start >= 0:
                found.append(work.candidates[start:][:N_NUMERIC].copy())

    engine = Engine(design, Resources("cpu"), plan.control, plan.criterion, 1)
    engine.backend = CpuBackend(1, record)
    engine.grow([plan], lambda *_: None)
    return np.concatenate(found[1:])


@pytest.mark.parametrize("kind", ["even", "copies", "fractional", "zeros", "wild"])
@pytest.mark.parametrize(("method", "n_classes", "parameters"), CASES)
def test_no_gain_exceeds_its_bound(method, n_classes, parameters, kind, use_bits):
    seed = n_classes + len(kind)
    formula, table = random_table(seed, N_ROWS, method, n_classes=n_classes, n_numeric=N_NUMERIC)
    design, weights = prepare(formula, table), weights_of(kind, seed)
    marks = np.random.default_rng(seed).poisson(1, N_ROWS).astype(np.int32) if kind == "copies" else None
    control = Control(cp=-1, minsplit=4, minbucket=1 + seed % 3)
    criterion = fit_criterion(None, design, parameters, weights)
    plan = Plan(control, criterion, weights, marks, NO_FOLD if marks is None else 0)
    use_bits(0)
    gains = candidates_after_search(design, plan)["gain"]
    for n_bits in (8, 11, 16):
        use_bits(n_bits)
        bounds = candidates_after_search(design, plan)["score"]
        assert (bounds >= gains).all()
    if kind == "even":  # and it is close enough to be of use
        assert np.median(bounds[gains > 0] / gains[gains > 0]) < 2


@pytest.mark.parametrize("seed", range(24))
def test_the_screen_changes_no_tree(seed, use_bits):
    method = METHODS[seed % 4]
    formula, table = random_table(seed, N_ROWS, method, n_numeric=N_NUMERIC, gaps=0.1 * (seed % 3 > 0))
    table["x3"], table["x4"] = table["x0"], -table["x1"]  # which tie with them at every node
    options = random_options(seed, method, n_predictors=N_NUMERIC + 3) | {"cp": 0, "xval": 3, "device": "cpu"}
    options["weights"] = weights_of(["even", "fractional", "even", "zeros", "wild"][seed % 5], seed)
    use_bits(0)
    exact = gputree.rpart(formula, table, **options)
    use_bits([8, 16][seed % 2])
    screened = gputree.rpart(formula, table, **options)
    for name in ("frame", "splits", "cptable"):
        assert getattr(screened, name).equals(getattr(exact, name))


@pytest.mark.parametrize("maxcompete", [0, 2])
def test_threads_that_share_a_screened_tree_give_the_same_one(maxcompete, use_bits):
    formula, table = random_table(1, 20_000, "anova", n_numeric=N_NUMERIC)
    design, plan = plan_for(formula, table, {"cp": 1e-4, "maxcompete": maxcompete})
    screened = grow(design, [plan], threads=4)
    use_bits(0)
    assert_same_trees(screened, grow(design, [plan], threads=1))
