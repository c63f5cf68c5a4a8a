"""Identities that any correct fit satisfies, on seeded random tables."""

import numpy as np
import pytest

import gputree
from compare import assert_close, assert_close_tree
from naive_methods import rescaled_time
from tables import METHODS, random_folds, random_options, random_table, random_weights

N_ROWS = 120
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(params=range(4))
def seed(request, method):
    return 100 + 10 * METHODS.index(method) + request.param


@pytest.mark.parametrize("method", ["anova", "class", "poisson"])
def test_integer_weights_act_as_repeated_rows(seed, method):
    formula, table = random_table(seed, N_ROWS, method, gaps=0)
    weights = random_weights(seed, N_ROWS, "integer")
    # Size limits and surrogates count rows, so they are put out of play.
    options = random_options(seed, method) | {"minsplit": 2, "minbucket": 1, "maxsurrogate": 0}
    options |= {"cp": 0.001, "maxdepth": 8, "xval": 0}
    weighted = gputree.rpart(formula, table, weights=weights, **options)
    repeated = gputree.rpart(formula, table.loc[table.index.repeat(weights)], **options)
    assert len(weighted.frame) > 1
    assert_close(weighted.frame.drop(columns="n"), repeated.frame.drop(columns="n"), "frame")
    assert_close(weighted.splits.drop(columns="count"), repeated.splits.drop(columns="count"), "splits")
    assert_close(weighted.cptable, repeated.cptable, "cptable")


@each_method
def test_row_order_does_not_matter(seed, method):
    formula, table = random_table(seed, N_ROWS, method)
    weights, folds = random_weights(seed, N_ROWS, "zeros"), random_folds(seed, N_ROWS)
    options = random_options(seed, method)
    order = np.random.default_rng(seed).permutation(N_ROWS)
    assert_close_tree(
        gputree.rpart(formula, table, weights=weights, xval=folds, **options),
        gputree.rpart(formula, table.iloc[order], weights=weights[order], xval=folds[order], **options),
    )


@each_method
def test_increasing_transform_keeps_the_partition(seed, method):
    formula, table = random_table(seed, N_ROWS, method, gaps=0)
    options = random_options(seed, method) | {
        "weights": random_weights(seed, N_ROWS, "fractional"),
        "xval": 0,
    }
    warped = table.assign(x0=np.exp(3 * table["x0"]), x1=table["x1"] ** 3, x2=table["x2"].rank())
    plain, transformed = gputree.rpart(formula, table, **options), gputree.rpart(formula, warped, **options)
    assert list(plain.where) == list(transformed.where)
    assert_close(plain.frame, transformed.frame, "frame")


@each_method
def test_held_out_predictions_equal_refitting_each_fold(seed, method):
    formula, table = random_table(seed, N_ROWS, method)
    weights, folds = random_weights(seed, N_ROWS, "fractional"), random_folds(seed, N_ROWS, 3)
    options, cp, thresholds = random_options(seed, method), 0.003, [0.2, 0.05, 0.01, 0.004]
    fit = gputree.rpart(formula, table, weights=weights, xval=folds, **options | {"cp": cp})
    held_out = fit.xpred(thresholds)
    if method == "exp":  # the folds keep the whole table's time scale
        table["time"] = rescaled_time(0, table["time"].to_numpy(), table["events"].to_numpy())
        formula, options["method"] = formula.replace("Surv", "cbind"), "poisson"

    for fold in (1, 2, 3):
        train = folds != fold
        refit = options | {"weights": weights[train], "xval": 0}
        share = weights[train].sum() / weights.sum()
        if "prior" in options:  # and the whole table's weight for each class
            codes = table["y"].cat.codes
            mass = options["prior"] * np.bincount(codes, weights * train) / np.bincount(codes, weights)
            refit["prior"] = list(mass / mass.sum())
            share *= share / mass.sum()
        root_risk = gputree.rpart(formula, table[train], **refit).frame.loc[1, "dev"]
        scale = fit.frame.loc[1, "dev"] * share / root_risk
        tree = gputree.rpart(formula, table[train], **refit | {"cp": cp * scale})
        for column, threshold in enumerate(thresholds):
            expected = tree.prune(threshold * scale).predict(table[~train])
            assert_close(held_out.iloc[~train, column].to_frame("y"), expected.to_frame("y"), "xpred")


@each_method
def test_predicting_the_training_rows_gives_where(seed, method):
    formula, table = random_table(seed, N_ROWS, method, gaps=0.3)
    weights = random_weights(seed, N_ROWS, "zeros")
    fit = gputree.rpart(formula, table, weights=weights, xval=0, **random_options(seed, method))
    for tree in (fit, fit.prune(0.04)):
        assert list(tree.predict(table, type="node")) == list(tree.where)
