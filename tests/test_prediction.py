"""Predictions, residuals and held-out predictions."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gputree
from gputree_kernels.records import NODE, SPLIT
from tables import METHODS, load, random_table, random_weights


@pytest.fixture(scope="module")
def iris():
    table = load("iris").rename(index=lambda row: f"r{row}")
    return table, gputree.rpart("Species ~ .", table)


def test_class_predictions_of_every_type(iris):
    table, fit = iris
    new = table.iloc[[120, 0, 60], ::-1]
    assert fit.classes == ["setosa", "versicolor", "virginica"]
    assert fit.predict(new).to_dict() == {"r120": "virginica", "r0": "setosa", "r60": "versicolor"}
    assert list(fit.predict(new, "vector")) == [3, 1, 2]
    assert list(fit.predict(new, "node")) == [7, 2, 6]
    shares = fit.predict(new, "prob")
    assert list(shares.columns) == fit.classes
    assert list(shares.loc["r60"]) == approx([0, 49 / 54, 5 / 54])
    assert list(fit.predict(new, "matrix").loc["r60"]) == approx([2, 0, 49, 5, 0, 49 / 54, 5 / 54, 0.36])


@pytest.mark.parametrize("kind", ["class", "prob", "vector", "matrix", "node"])
def test_no_rows_in_no_rows_out(iris, kind):
    table, fit = iris
    assert len(fit.predict(table.iloc[:0], kind)) == 0
    assert fit.predict(type=kind).equals(fit.predict(table, kind))


@pytest.mark.parametrize("labels", [[False, True], [3, 7], [0.5, 1.5], ["1", "x"]])
def test_labels_keep_their_type(labels):
    table = pd.DataFrame({"x": range(40), "y": np.repeat(labels, 20)})
    pd.testing.assert_series_equal(gputree.rpart("y ~ x", table, method="class").predict(table), table["y"])


@pytest.mark.parametrize(("method", "name"), [("anova", "y"), ("poisson", "rate"), ("exp", "relative_rate")])
def test_values_are_named_for_what_they_are(method, name):
    fit = gputree.rpart(*random_table(0, 100, method))
    assert fit.predict().name == name
    assert list(fit.predict()) == list(fit.frame["yval"][fit.where])
    with pytest.raises(ValueError, match="classification"):
        fit.predict(type="prob")
    with pytest.raises(ValueError, match="type must be one of"):
        fit.predict(type="response")


def test_class_residuals(iris):
    _, fit = iris
    assert fit.residuals().sum() == 6
    assert fit.residuals("pearson")["r60"] == approx(5 / 49)
    assert fit.residuals("deviance")["r60"] == approx(-2 * np.log(49 / 54))


@pytest.mark.parametrize("method", METHODS)
def test_residuals_add_up_to_the_risk(method):
    formula, table = random_table(1, 200, method)
    weights, kept = random_weights(1, 200, "zeros"), np.arange(200) % 5 > 0
    options = {"loss": [[0, 1, 4], [2, 0, 1], [1, 3, 0]]} if method == "class" else {}
    fit = gputree.rpart_batch(formula, table, [{"subset": kept}], weights=weights, usesurrogate=0, **options)[
        0
    ]
    losses = fit.residuals() if method == "class" else fit.residuals("deviance") ** 2
    assert losses.index.equals(table.index[kept])
    assert losses @ weights[kept] == approx(fit.cptable["rel_error"].iloc[-1] * fit.frame["dev"][1])


@pytest.mark.parametrize("method", ["anova", "class"])
@pytest.mark.parametrize("cp", [-1, 0, 0.02])
def test_held_out_errors_are_xerror(method, cp):
    formula, table = random_table(2, 150, method)
    weights = random_weights(2, 150, "zeros")
    full = gputree.rpart(formula, table, weights=weights, cp=cp, usesurrogate=1)
    values = full.cptable["CP"].to_numpy()
    for fit in (full, *map(full.prune, (values[:-1] * 0.99 + values[1:] * 0.01)[:3]), full.prune(5)):
        held_out, y = fit.xpred().to_numpy(), table[["y"]].to_numpy()
        losses = held_out != y if method == "class" else (held_out - y) ** 2
        assert weights @ losses / fit.frame["dev"][1] == approx(fit.cptable["xerror"].to_numpy())


def test_xpred_takes_thresholds_and_folds():
    formula, table = random_table(3, 90, "anova")
    folds, bare = np.arange(90) % 3, gputree.rpart(formula, table, xval=0)
    assert bare.xpred().equals(gputree.rpart(formula, table).xpred())
    held_out = bare.xpred([0.02, 2], xval=folds)
    assert list(held_out.columns) == [0.02, 2]
    assert list(held_out[2][:3]) == approx([table["y"][folds != fold].mean() for fold in range(3)])
    with pytest.raises(ValueError, match="two folds"):
        bare.xpred(xval=1)


def test_edits_to_tables_do_not_reach_the_tree():
    fit = gputree.rpart(*random_table(4, 100, "anova"))
    for name in ("frame", "splits", "cptable", "variable_importance", "where"):
        before, table = copy.deepcopy(getattr(fit, name)), getattr(fit, name)
        table.iloc[0] = table.iloc[-1]
        table.index.name = "edited"
        assert getattr(fit, name).equals(before)
        assert getattr(fit, name).index.name != "edited"


@pytest.mark.parametrize("method", METHODS)
def test_a_pickle_has_the_tree_and_no_rows(method):
    formula, table = random_table(5, 3000, method)
    fit = gputree.rpart(formula, table, maxdepth=3, xval=2)
    text, data = fit.summary(), pickle.dumps(fit)
    back = pickle.loads(data)
    assert len(data) - len(pickle.dumps(back._state.known_baseline)) < 15_000  # which has its own bound
    assert back._state.trees.nodes.dtype is NODE
    assert back._state.trees.splits.dtype is SPLIT
    assert back.predict(table).equals(fit.predict())
    assert back.summary() == text
    assert back.prune(0.05).summary() == fit.prune(0.05).summary()
    for call in (back.predict, back.residuals, back.xpred, lambda: back.where):
        with pytest.raises(ValueError, match="needs the training rows"):
            call()
    assert copy.deepcopy(fit).where.equals(fit.where)
