"""Metrics: what a function is given, which way is better, and which is the default."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_score

from gputree import grid_search, rpart
from gputree.data.design import Response, prepare
from gputree.estimators import TreeClassifier, TreeRegressor
from gputree.methods import fit_criterion
from gputree.metrics import Predictions, Truth, read_metric

GRID = {"cp": [-1, 0.9], "maxdepth": [2]}
FOLDS = np.arange(300) % 3
LOSS = {"bad": {"good": 6}, "good": {"bad": 1}}


def events(levels=("good", "bad"), n_classes=2):
    """The declared order of the classes is not the sorted one, and some may be empty."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    codes = np.digitize(table.a + rng.normal(size=300), [1.2, 2][: n_classes - 1])
    return table.assign(y=pd.Categorical.from_codes(codes, levels))


def scores(table, metric, grid=GRID, **options):
    return grid_search("y ~ .", table, grid, xval=FOLDS, metric=metric, **options).scores


@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(300) % 4])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("logloss", metrics.log_loss),
        ("auc", metrics.roc_auc_score),
        ("brier", partial(metrics.brier_score_loss, pos_label="bad")),
    ],
)
def test_functions_on_two_classes_agree_with_the_named_metrics(name, function, weights):
    assert_allclose(scores(events(), function, weights=weights), scores(events(), name, weights=weights))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("logloss", metrics.log_loss),
        ("auc", partial(metrics.roc_auc_score, multi_class="ovr")),
        ("brier", metrics.brier_score_loss),
    ],
)
def test_functions_on_three_classes_agree_with_the_named_metrics(name, function):
    table = events(("low", "mid", "high"), 3)
    assert_allclose(scores(table, function), scores(table, name))


def test_an_empty_class_has_no_column():
    assert_allclose(scores(events(("good", "bad", "absent")), metrics.roc_auc_score), scores(events(), "auc"))


def test_a_fold_may_lack_a_class():
    table = events()
    table.loc[FOLDS == 1, "y"] = "good"
    assert_allclose(scores(table, metrics.log_loss), scores(table, "logloss"))


@pytest.mark.parametrize(
    "function",
    [
        lambda truth, p: np.mean((p - (truth == "good")) ** 2),
        lambda truth, p: np.mean((p[:, 0] - (truth == "bad")) ** 2),
    ],
)
def test_a_function_gets_the_columns_that_it_can_take(function):
    assert_allclose(
        scores(events(), function, predict_type="prob", maximize=False), scores(events(), "brier")
    )


@pytest.mark.parametrize(
    "scorer",
    [
        "neg_log_loss",
        "roc_auc",
        metrics.get_scorer("balanced_accuracy"),
        metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="bad", zero_division=0),
        metrics.make_scorer(
            metrics.average_precision_score, response_method="predict_proba", pos_label="bad"
        ),
    ],
)
def test_scorers_score_as_in_scikit_learn(scorer):
    table, tree = events(), TreeClassifier(cp=-1, maxdepth=2, minbucket=25)
    expected = cross_val_score(
        tree, table[["a", "b"]], table.y.astype(str), scoring=scorer, cv=PredefinedSplit(FOLDS)
    )
    search = grid_search("y ~ .", table, GRID, xval=FOLDS, metric=scorer, minbucket=25)
    assert_allclose(search.scores.loc[0], expected)
    assert search.table["mean"][search.best_cell("min")] == search.table["mean"].max()


def test_scorers_of_numbers_take_weights():
    table, weights = events().assign(y=lambda t: t.a**2), 1.0 + np.arange(300) % 4
    expected = cross_val_score(TreeRegressor(), table[["a", "b"]], table.y, cv=PredefinedSplit(FOLDS))
    assert_allclose(scores(table, "r2", {}).loc[0], expected)
    assert_allclose(
        scores(table, "neg_mean_squared_error", weights=weights), -scores(table, "mse", weights=weights)
    )


@pytest.mark.parametrize(
    "function",
    [
        metrics.accuracy_score,
        metrics.zero_one_loss,
        partial(metrics.fbeta_score, beta=2),
        metrics.d2_log_loss_score,
    ],
)
def test_a_name_gives_the_direction(function):
    table = events().assign(y=lambda t: t.a > 0)
    assert grid_search("y ~ .", table, {"cp": [1.0, 0.01]}, metric=function).best("min") == {"cp": 0.01}


@pytest.mark.parametrize("name", ["<lambda>", "accuracy", "brier_score", "neg_log_loss"])
def test_any_other_name_needs_a_direction(name):
    def function(truth, predicted):
        return np.mean(truth == predicted)

    function.__name__ = name
    with pytest.raises(ValueError, match="give maximize=True or maximize=False"):
        scores(events(), function)


def test_a_function_of_an_estimator_is_refused():
    with pytest.raises(TypeError, match=r"must take \(truth, predicted\)"):
        scores(events(), lambda estimator, x, y: 0, maximize=True)


def test_a_function_cannot_change_the_rows():
    def wiping_error(truth, predicted):
        error = np.mean((truth - predicted) ** 2)
        truth[:] = predicted[:] = 0
        return error

    table = events().assign(y=lambda t: t.a**2)
    assert_allclose(scores(table, wiping_error), scores(table, "mse"))


@pytest.mark.parametrize(
    ("grid", "fixed"), [({}, {"loss": LOSS}), ({}, {"prior": [0.5, 0.5]}), ({"loss": [LOSS]}, {})]
)
def test_a_loss_or_prior_for_all_cells_makes_the_risk_the_default(grid, fixed):
    search = grid_search("y ~ .", events(), GRID | grid, xval=FOLDS, **fixed)
    assert search.metric == "risk"
    assert_array_equal(search.scores, scores(events(), "risk", GRID | grid, **fixed))


@pytest.mark.parametrize("model", [{}, {"model": "bagging", "mfinal": 3}, {"model": "boosting", "mfinal": 3}])
@pytest.mark.parametrize("grid", [{"maxdepth": [1, 3]}, {"prior": [[0.95, 0.05], [0.5, 0.5]]}])
def test_cells_are_compared_by_the_fixed_loss(model, grid):
    table = events()
    search = grid_search("y ~ .", table, grid, xval=FOLDS, loss=LOSS, **model)
    for cell in range(2):
        wrong = search.predictions(cell)[1] != table.y.astype(str)
        assert_allclose(
            search.scores.loc[cell], (wrong * np.where(table.y == "bad", 6, 1)).groupby(FOLDS).mean()
        )
    assert grid_search("y ~ .", table, grid, xval=2, **model).metric == "error"


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("error", 1 / 3),
        ("risk", 1 / 3),
        ("brier", (0.04 + 0.09 + 0.76) / 3),
        ("logloss", -np.log(0.56 * 2.0**-52) / 3),
        ("auc", 1),
        ("accuracy", 1),
    ],
)
def test_predictions_are_scored_without_a_tree_and_with_an_unseen_class(metric, expected):
    design = prepare("y ~ .", events())
    criterion = fit_criterion(None, design, {"loss": LOSS}, None)
    response = Response("factor", np.array([[0.0], [1.0], [-1.0]]), None, True)
    predictions = Predictions(np.array([0, 1, 0]), np.array([[0.8, 0.2], [0.3, 0.7], [0.6, 0.4]]))
    truth = Truth(criterion, response, criterion.observe(response))
    assert read_metric(metric, design, criterion).evaluate(truth, predictions) == pytest.approx(expected)


def test_the_unit_of_the_weights_changes_neither_xstd_nor_a_choice():
    table, weights = events().assign(y=lambda t: np.sin(2 * t.a) + t.b), 1.0 + np.arange(300) % 4
    fits, searches = [], []
    for unit in (1, 1 / weights.sum(), 1e4):
        fits.append(rpart("y ~ a", table, weights=weights * unit, cp=0.001))
        searches.append(grid_search("y ~ a", table, {"cp": [0.001, 0.03, 1]}, weights=weights * unit))
        assert_allclose(fits[-1].cptable, fits[0].cptable)
        assert len(fits[-1].prune("1se").frame) == len(fits[0].prune("1se").frame) > 1
        assert_allclose(searches[-1].table, searches[0].table)
