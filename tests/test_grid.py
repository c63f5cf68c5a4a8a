"""A cell's score on a fold is what a separate fit and a computation by hand give."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gputree
from gputree.engine.growing import Engine
from tables import METHODS, random_options, random_table, random_weights

metrics = pytest.importorskip("sklearn.metrics")
pytestmark = pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")


def exposures(fit, table):
    if fit.method == "poisson":
        return table["time"].to_numpy()
    return fit._state.criterion.exposure(np.column_stack([0 * table["time"], table["time"]]))


def by_hand(metric, fit, test, weights, ensemble=False):
    if metric in ("logloss", "auc"):
        chances, truth = fit.predict(test, type="prob").to_numpy(), test["y"].cat.codes.to_numpy()
        if metric == "logloss":
            own = np.maximum(chances[np.arange(len(test)), truth], np.finfo(float).eps)
            return np.average(-np.log(own), weights=weights)
        classes = [1] if chances.shape[1] == 2 else np.unique(truth)
        return np.mean(
            [metrics.roc_auc_score(truth == k, chances[:, k], sample_weight=weights) for k in classes]
        )
    predicted = np.asarray(fit.predict(test))
    if metric == "error":
        return np.average(predicted != np.asarray(test["y"]), weights=weights)
    if metric == "risk":
        truth, guess = test["y"].cat.codes.to_numpy(), test["y"].cat.categories.get_indexer(predicted)
        criterion = (fit.trees[0] if ensemble else fit)._state.criterion
        costs = truth != guess if criterion.losses is None else criterion.losses[truth, guess]
        return np.average(criterion.ratios[truth] * costs, weights=weights)
    if "events" in test:
        truth = test["events"].to_numpy()
        predicted = predicted * exposures(fit.trees[0] if ensemble else fit, test)
    else:
        truth = test["y"].to_numpy()
    if metric != "deviance":
        return np.average(np.abs(truth - predicted) ** {"mse": 2, "mae": 1}[metric], weights=weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.where(truth > 0, truth * np.log(truth / predicted), 0) - (truth - predicted)
    return np.average(2 * terms, weights=weights)


def check_against_refits(
    formula, table, grid, metric, weights=None, model="rpart", device="cpu", xval=3, **fixed
):
    search = gputree.grid_search(
        formula, table, grid, model=model, metric=metric, weights=weights, xval=xval, device=device, **fixed
    )
    folds = search.folds[1].to_numpy()
    options = search.table.drop(columns=["mean", "se", "leaves"]).to_dict("records")
    expected, leaves = np.empty((2, *search.scores.shape))
    for cell, own in enumerate(options):
        for at, label in enumerate(np.unique(folds)):
            train = folds != label
            test = ~train if weights is None else ~train & (weights > 0)
            fit = getattr(gputree, model)(
                formula,
                table[train],
                weights=None if weights is None else weights[train],
                xval=0,
                **own,
                **fixed,
            )
            own_weights = None if weights is None else weights[test]
            expected[cell, at] = by_hand(search.metric, fit, table[test], own_weights, model != "rpart")
            trees = [fit] if model == "rpart" else fit.trees
            leaves[cell, at] = sum((tree.frame["var"] == "<leaf>").sum() for tree in trees)
    assert_allclose(search.scores, expected, rtol=1e-10, atol=1e-13)
    assert_allclose(search.table["leaves"], leaves.mean(axis=1))
    return search


METRICS = {
    "anova": [None, "mae"],
    "class": [None, "logloss", "auc"],
    "poisson": [None, "mse", "mae"],
    "exp": [None],
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", METHODS)
def test_every_cell_equals_a_separate_fit(method, seed):
    n_classes = 2 + seed // 3
    formula, table = random_table(seed, 150, method, n_classes=n_classes)
    rng = np.random.default_rng([seed, len(method)])
    grid = {
        "cp": [rng.choice([-1, 0]), rng.uniform(0.002, 0.02), rng.uniform(0.02, 0.1)],
        "minsplit": [[5, 6, 7], [2, 9, 40]][seed % 2],
        "maxdepth": [int(rng.integers(1, 4)), 30],
    }
    fixed = random_options(seed + 10 * len(method), method, n_classes=n_classes)
    fixed = {name: value for name, value in fixed.items() if name not in grid}
    weights = [None, random_weights(seed, 150, "zeros"), random_weights(seed, 150, "integer")][
        (seed + seed // 3) % 3
    ]
    check_against_refits(formula, table, grid, METRICS[method][seed % len(METRICS[method])], weights, **fixed)


@pytest.mark.parametrize("method", METHODS)
def test_cells_equal_separate_fits_on_each_device(method, device):
    formula, table = random_table(7, 60, method, n_numeric=2, n_factors=1, n_booleans=0)
    grid = {"cp": [0.001, 0.05], "minsplit": [6, 20], "maxdepth": [2, 3]}
    check_against_refits(formula, table, grid, None, device=device, xval=2, minbucket=3)


def test_options_that_need_their_own_trees():
    formula, table = random_table(1, 120, "class", n_classes=2)
    grid = [
        {"prior": [None, [0.2, 0.8]], "loss": [None, [[0, 4], [1, 0]]], "split": ["gini", "information"]},
        {"cost": [{"x0": 9}], "usesurrogate": [0, 2], "minbucket": [2, 9], "minsplit": [None, 30]},
    ]
    assert len(check_against_refits(formula, table, grid, "logloss").table) == 16


def test_a_refit_is_not_plain_pruning():
    # At cp=0.3 rpart's ceiling stops at the root, though pruning the full tree keeps three splits.
    table = pd.DataFrame({"x": [1, 2, 3, 4] * 2, "y": [2.0, 0, 3, 1] * 2})
    folds = np.repeat([1, 2], 4)
    search = check_against_refits("y ~ x", table, {"cp": [0, 0.3]}, None, xval=folds, minsplit=2)
    assert search.table["leaves"].tolist() == [4, 1]


def test_levels_and_classes_that_only_the_held_out_fold_has():
    table = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 20 + ["z"] * 2, "x": [*range(50), 5, 45]})
    table["y"] = ["p"] * 30 + ["q"] * 20 + ["r", "q"]
    folds = [*(np.arange(50) % 2), 0, 0]
    search = check_against_refits("y ~ g + x", table, {"minsplit": [4, 10]}, None, xval=folds)
    assert search.predictions(0)[1].tolist()[-2:] == ["p", "q"]


@pytest.mark.parametrize(
    ("model", "method", "metric", "grid"),
    [
        ("boosting", "class", None, {"coeflearn": ["breiman", "zhu"], "boos": [True, False]}),
        ("boosting", "class", "auc", {"learning_rate": [0.3, 1]}),
        ("bagging", "class", "logloss", {"cp": [0, 0.05]}),
        ("bagging", "anova", None, {"seed": [1, 2]}),
        ("bagging", "poisson", None, {"shrink": [0.5, 2]}),
        ("bagging", "exp", None, {}),
    ],
)
def test_ensemble_cells_equal_separate_fits(model, method, metric, grid):
    formula, table = random_table(3, 120, method)
    weights = random_weights(3, 120, "zeros") if metric else None
    check_against_refits(formula, table, {"mfinal": [5, 1, 3], **grid}, metric, weights, model, maxdepth=3)


@pytest.mark.parametrize("model", ["boosting", "bagging"])
def test_ensemble_cells_on_each_device(model, device):
    formula, table = random_table(4, 60, "class", n_numeric=2, n_factors=1, n_booleans=0)
    check_against_refits(formula, table, {"mfinal": [1, 3]}, None, None, model, device, 2, maxdepth=2)


def test_cells_share_trees(monkeypatch):
    grown, grow = [], Engine.grow
    monkeypatch.setattr(
        Engine, "grow", lambda self, plans, *rest: grown.extend(plans) or grow(self, plans, *rest)
    )
    formula, table = random_table(0, 100, "anova")
    grid = {"cp": [0.001, 0.01, 0.1], "maxdepth": [2, 5], "maxcompete": [0, 4], "minsplit": [5, 6, 7, 30]}
    gputree.grid_search(formula, table, grid, xval=4)
    assert [plan.control.minbucket for plan in grown] == [2] * 4 + [10] * 4
    grown.clear()
    gputree.grid_search(formula, table, {"mfinal": [2, 7, 4]}, model="bagging", xval=3)
    assert len(grown) == 3 * 7


def test_risk_follows_priors_and_losses():
    formula, table = random_table(2, 150, "class", n_classes=2)
    prior, loss = np.array([0.3, 0.7]), np.array([[0, 5], [1, 0]])
    search = gputree.grid_search(
        formula, table, {"cp": [0.01]}, metric="risk", prior=prior, loss=loss, xval=3
    )
    truth, predicted = table["y"].cat.codes.to_numpy(), (search.predictions(0)[1] == "c1").to_numpy(int)
    for fold in (1, 2, 3):
        test = search.folds[1].to_numpy() == fold
        ratios = prior / (np.bincount(truth[~test]) / np.sum(~test))
        assert search.scores.loc[0, (1, fold)] == pytest.approx(
            (ratios[truth] * loss[truth, predicted])[test].mean()
        )


def test_an_offset_is_taken_from_the_response():
    _, table = random_table(2, 100, "anova")
    table["o"] = np.arange(100.0)
    shifted = gputree.grid_search("y ~ x0 + x1 + offset(o)", table, {"cp": [0, 0.1]})
    plain = gputree.grid_search("y ~ x0 + x1", table.assign(y=table.y - table.o), {"cp": [0, 0.1]})
    assert_frame_equal(shifted.scores, plain.scores)


def test_a_function_as_the_metric():
    formula, table = random_table(5, 150, "class")
    grid = {"cp": [0, 0.001, 0.02, 0.021, 0.2], "maxdepth": [2, 20, 30]}
    shared = {"xval": 3, "weights": random_weights(0, 150, "zeros")}
    error = gputree.grid_search(formula, table, grid, **shared)
    accuracy = gputree.grid_search(
        formula, table, grid, metric=metrics.accuracy_score, maximize=True, **shared
    )
    assert_allclose(accuracy.scores, 1 - error.scores)
    assert [accuracy.best(rule) for rule in ("min", "1se")] == [error.best(rule) for rule in ("min", "1se")]
    own = gputree.grid_search(formula, table, grid, metric=metrics.log_loss, predict_type="prob", **shared)
    assert_allclose(own.scores, gputree.grid_search(formula, table, grid, metric="logloss", **shared).scores)


def test_a_function_runs_once_for_each_different_tree():
    calls = []
    formula, table = random_table(5, 100, "anova")
    gputree.grid_search(
        formula,
        table,
        {"cp": [0, 2, 3], "maxdepth": [29, 30]},
        xval=2,
        metric=lambda *pair: calls.append(pair) or 0,
        maximize=False,
    )
    assert len(calls) == 4


class Squares:
    def evaluate(self, y, weights):
        mean = np.average(y, weights=weights)
        return mean, np.sum(weights * (y - mean) ** 2)

    def split(self, y, weights, x, continuous):
        sums, left = np.cumsum(weights * (y - np.average(y, weights=weights)))[:-1], np.cumsum(weights)[:-1]
        return sums**2 / left + sums**2 / (weights.sum() - left), np.sign(sums)

    def loss(self, y, label):
        return (y - label) ** 2


def test_a_users_method():
    _, table = random_table(5, 100, "anova", gaps=0)
    own, builtin = (
        gputree.grid_search("y ~ x0 + x1", table, {"cp": [0.01, 0.1]}, method=method, xval=3)
        for method in (Squares(), "anova")
    )
    assert_allclose(own.scores, builtin.scores)


@pytest.mark.parametrize(
    "resources", [{"threads": 1}, {"threads": 3}, {"memory": 6e6}, {"device": ["cpu", "cpu"]}]
)
def test_resources_change_no_bit(resources):
    formula, table = random_table(0, 3000, "anova")
    grid = {"cp": [0.001, 0.01], "minsplit": [20, 60, 200]}
    plain = gputree.grid_search(formula, table, grid)
    other = gputree.grid_search(formula, table, grid, **resources)
    assert_frame_equal(other.scores, plain.scores, check_exact=True)
    assert_frame_equal(other.table, plain.table, check_exact=True)


def test_a_budget_that_is_too_small_says_what_is_needed():
    with pytest.raises(gputree.MemoryBudgetError, match=r"needs [\d,]+ bytes"):
        gputree.grid_search(*random_table(0, 500, "anova"), {"cp": [0.01]}, memory=1000)


def test_an_infinite_deviance_spoils_only_its_own_cell():
    table = pd.DataFrame({"x": range(60), "events": [1, *[0] * 29, *[3] * 30]})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        search = gputree.grid_search(
            "events ~ x", table, {"cp": [0.01, 2]}, method="poisson", shrink=0, xval=3
        )
        assert np.isinf(search.table["mean"]).tolist() == [True, False]
        assert search.best() == search.best("min") == {"cp": 2}


def test_an_ordered_level_that_only_the_held_out_fold_has_keeps_its_place():
    x = np.array([1] * 30 + [3] * 20 + [4] * 2)
    table, folds = pd.DataFrame({"x": x, "y": (x > 1) * 1.0}), np.array([*np.arange(50) % 2, 0, 0])
    search = gputree.grid_search("y ~ ordered(x)", table, {"minsplit": [4]}, xval=folds)
    declared = table.assign(x=pd.Categorical(x, ordered=True))
    fit = gputree.rpart("y ~ x", declared[folds == 1], minsplit=4)
    assert search.predictions(0)[1].tolist()[-2:] == fit.predict(declared[-2:]).tolist() == [1, 1]
