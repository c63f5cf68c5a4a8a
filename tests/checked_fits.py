"""Run with GPUTREE_CHECKED=1: a spread of small fits, none of which may reach outside an array."""

import itertools
import warnings

import numpy as np

import gputree
from gputree_kernels.compiling import CHECKED
from tables import random_table, random_weights


def fit_trees():
    """With one thread, an overrun of its scratch cannot hide in that of another."""
    sizes, methods = (1, 2, 15, 16, 17, 100, 257, 600), ("anova", "class", "poisson", "exp")
    for seed, (n_rows, method) in enumerate(itertools.product(sizes, methods)):
        formula, table = random_table(seed, 600, method)
        table = table.head(n_rows) if n_rows > 2 or method == "anova" else table
        for weights in (None, random_weights(seed, len(table), "zeros") if n_rows > 2 else None):
            options = {"cp": 0, "minsplit": 2 + seed % 7, "usesurrogate": seed % 3, "xval": 3 * (n_rows > 2)}
            gputree.rpart(formula, table, weights=weights, threads=1, **options).predict(table)


def fit_many_classes_and_levels():
    rng = np.random.default_rng(0)
    for n_classes, n_levels, split in itertools.product((2, 3, 20), (2, 9, 70), ("gini", "information")):
        formula, table = random_table(n_levels, 400, "anova")
        table["y"] = rng.integers(n_classes, size=400).astype(str)
        table["group"] = rng.integers(n_levels, size=400).astype(str)
        table["group"] = table["group"].astype("category").mask(rng.random(400) < 0.1)
        gputree.rpart(formula, table, split=split, cp=0, xval=2, threads=1).predict(table)


def fit_long_segments_on_several_threads():
    for seed, method in enumerate(["anova", "class", "poisson"]):
        formula, table = random_table(seed, 9000, method)
        for weights in (None, random_weights(seed, 9000, "zeros")):
            gputree.rpart(formula, table, weights=weights, cp=0.001, xval=2, threads=3).predict(table)


def fit_screened_trees():
    for seed, (method, n_classes) in enumerate([("anova", 0), ("class", 2), ("class", 8), ("poisson", 0)]):
        formula, table = random_table(seed, 4095 + seed % 2, method, n_classes=n_classes, n_numeric=7)
        for weights in (None, random_weights(seed, len(table), "zeros")):
            options = {"cp": 0, "minsplit": 2, "usesurrogate": seed % 3, "xval": 2, "threads": 1}
            gputree.rpart(formula, table, weights=weights, **options)


def fit_guided_trees():
    for seed, method in enumerate(["anova", "class", "poisson"]):
        formula, table = random_table(seed, 700, method)
        gputree.grid_search(formula, table, {"minbucket": [1, 3, 9]}, cp=0, xval=4, threads=1)


def fit_ensembles():
    for n_rows, threads in ((150, 1), (5000, 3)):
        formula, table = random_table(1, n_rows, "class")
        for boos in (True, False):
            gputree.boosting(formula, table, mfinal=3, boos=boos, threads=threads).predict(table)
        gputree.bagging(formula, table, mfinal=3, threads=threads).predict(table)
    formula, table = random_table(2, 150, "anova")
    gputree.bagging(formula, table, mfinal=3).predict(table)
    gputree.grid_search(formula, table, {"cp": [0.001, 0.1], "minsplit": [5, 30]}, xval=3)
    gputree.grid_search(*random_table(3, 150, "class"), {"mfinal": [1, 3]}, model="boosting", xval=3)


def boost_gradients():
    for seed, method in enumerate(["anova", "class", "poisson", "exp"]):
        for n_rows, threads in ((150, 1), (5000, 3)):
            formula, table = random_table(seed, n_rows, method)
            weights = random_weights(seed, n_rows, "zeros") if threads == 1 else None
            options = {"mfinal": 3, "xval": 2, "weights": weights, "threads": threads}
            gputree.gradient_boosting(formula, table, **options).predict(table)
    gputree.gradient_boosting(np.arange(7.0)[:, None], list("abababa"), mfinal=2, minbucket=7)


def grow_forests():
    for seed, method in enumerate(["anova", "class", "poisson", "exp"]):
        formula, table = random_table(seed, 2000, method, max_levels=40)
        model = gputree.random_forest(formula, table, mfinal=3, mtry=2, max_node_levels=2 + 20 * seed)
        model.extend(table, 4).errorevol(table)
        assert len(model.oob_predictions) == 2000


def predict_from_strided_arrays():
    x = np.random.default_rng(0).normal(size=(300, 6))
    tree = gputree.rpart(x[:, :3], x[:, 0] * x[:, 1], xval=0)
    for view in (x[:, :3], x[::2, ::2], x[::-1, ::-2], np.asfortranarray(x)[:, 3:]):
        np.testing.assert_array_equal(tree.predict(view), tree.predict(view.copy()))


def explain_predictions():
    formula, table = random_table(4, 300, "class", gaps=0.2)
    tree = gputree.rpart(formula, table, cp=0, minsplit=2, usesurrogate=1, xval=0)
    tree.explain(table)
    tree.contributions(table, threads=2)
    gputree.bagging(formula, table, mfinal=3).permutation_importance(repeats=1)
    gputree.boosting(formula, table, mfinal=3).contributions(table[:1])
    chain = gputree.rpart(np.eye(31, 30), (-1.7) ** np.arange(31), minsplit=2, cp=-1, xval=0)
    chain.contributions()


def predict_single_rows():
    formula, table = random_table(4, 150, "class")
    for fit in (gputree.bagging, gputree.random_forest, gputree.gradient_boosting):
        model = fit(formula, table, mfinal=70)
        for at in range(20):
            model.predict(table[at : at + 1], "prob")
            model.predict(table[at : at + 1])
            model.trees[at].predict(table[at : at + 1])


if __name__ == "__main__":
    assert CHECKED
    warnings.simplefilter("ignore")
    fit_trees()
    fit_many_classes_and_levels()
    fit_long_segments_on_several_threads()
    fit_screened_trees()
    fit_guided_trees()
    fit_ensembles()
    boost_gradients()
    grow_forests()
    predict_from_strided_arrays()
    explain_predictions()
    predict_single_rows()
    print("inside")
