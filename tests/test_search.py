"""Grids and folds as they are given, and what a `Search` offers."""

import gc
import time
import weakref

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import gputree
from compare import assert_same_tree
from gputree import grid_search
from tables import random_table

GRID = {"cp": [0.002, 0.01, 0.03, 0.1], "minsplit": [5, 30]}


@pytest.fixture
def classes():
    return random_table(0, 200, "class")


@pytest.fixture
def numbers():
    return random_table(0, 200, "anova")


@pytest.fixture(autouse=True)
def no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_tables(numbers):
    search = grid_search(*numbers, GRID, xval=4, repeats=2)
    table, scores = search.table, search.scores
    assert list(table) == ["cp", "minsplit", "mean", "se", "leaves"]
    assert table[["cp", "minsplit"]].head(3).to_numpy().tolist() == [[0.002, 5], [0.002, 30], [0.01, 5]]
    assert scores.columns.tolist() == [(repeat, fold) for repeat in (1, 2) for fold in (1, 2, 3, 4)]
    assert_allclose(table["mean"], scores.mean(axis=1))
    assert_allclose(table["se"], scores.sem(axis=1))
    assert search.folds.shape == (200, 2) and not search.folds[1].equals(search.folds[2])
    assert "8 cells on 8 folds; the best by mse" in repr(search)


def test_ways_to_write_a_grid(numbers):
    grid = [{"cp": np.array([0.1, 0.01]), "maxdepth": 2}, {"minsplit": range(5, 7)}, {}]
    table = grid_search(*numbers, grid, xval=2).table
    assert table["cp"].tolist() == [0.1, 0.01, None, None, None]
    assert table["minsplit"].tolist() == [None, None, 5, 6, None]
    assert table["mean"][4] == grid_search(*numbers, {}, xval=2).table["mean"][0]


def test_selection(numbers):
    search = grid_search(*numbers, GRID)
    table = search.table
    least = table.loc[table["mean"].idxmin()]
    near = table[table["mean"] <= least["mean"] + least["se"]]
    assert search.best_cell("min") == least.name
    assert search.best_cell() == near.sort_values(["leaves", "mean"]).index[0] != least.name
    assert search.best("min") == {"cp": least["cp"], "minsplit": least["minsplit"]}
    assert type(search.best()["minsplit"]) is int


def test_a_higher_auc_is_better():
    search = grid_search(*random_table(0, 200, "class", n_classes=2), {"cp": [1, 0.01]}, metric="auc")
    assert search.table["mean"][0] == 0.5
    assert search.best() == search.best("min") == {"cp": 0.01}


def test_refit_outlives_the_callers_objects(classes):
    formula, table = classes
    table["w"], prior = 1.0 + np.arange(200) % 3, [0.2, 0.3, 0.5]
    search = grid_search(formula, table, GRID, weights="w", prior=prior, xval=4)
    expected = gputree.rpart(formula, table, weights="w", prior=prior, xval=search.folds[1], **search.best())
    table.loc[:, ["x0", "x1", "w"]] = 0.0
    prior.reverse()
    assert_same_tree(search.refit(), expected)


def test_a_search_lets_go_of_the_table():
    formula, table = random_table(0, 50, "anova")
    search, alive = grid_search(formula, table, GRID), weakref.ref(table)
    del table
    gc.collect()
    assert alive() is None and len(search.table) == 8


@pytest.mark.parametrize("model", ["boosting", "bagging"])
def test_ensembles_refit_extend_and_predict(classes, model):
    _, table = classes
    table["site"] = np.arange(200) % 9
    search = grid_search("y ~ .", table, {"mfinal": [2, 6]}, model=model, groups="site", xval=3, seed=4)
    fit = getattr(gputree, model)("y ~ . - site", table, mfinal=8, seed=4)
    assert len(search.refit("min").trees) == search.best("min")["mfinal"]
    assert_frame_equal(search.refit().extend(table, 8).predict(table, "prob"), fit.predict(table, "prob"))
    wrong = search.predictions(1)[1] != table["y"].astype(str)
    assert_allclose(wrong.groupby(search.folds[1]).mean(), search.scores.loc[1])


def test_a_refit_extends_without_the_columns_of_folds_and_groups(classes, tmp_path):
    _, table = classes
    fit = gputree.bagging("y ~ .", table, mfinal=5)
    table = table.assign(site=np.arange(200) % 9, fold=np.arange(200) % 3)
    refit = grid_search("y ~ .", table, {"mfinal": [2]}, model="bagging", groups="site", xval="fold").refit()
    refit.save(tmp_path / "model")
    for model in (refit, gputree.load(tmp_path / "model")):
        assert_frame_equal(model.extend(table, 5).predict(table, "prob"), fit.predict(table, "prob"))


def test_predictions(classes):
    formula, table = classes
    table.index = table.index[::-1] + 500
    search = grid_search(formula, table, GRID, xval=3, repeats=2)
    options = {"cp": 0.01, "minsplit": 30}
    labels, chances = search.predictions(options), search.predictions(3, type="prob")
    test = search.folds[2] == 3
    fit = gputree.rpart(formula, table[~test], xval=0, **options)
    assert labels.index.equals(table.index)
    assert labels[2][test].tolist() == fit.predict(table[test]).tolist()
    assert_array_equal(chances[2][test], fit.predict(table[test], type="prob"))
    assert_frame_equal(search.predictions(), search.predictions(search.best()))
    with pytest.raises(ValueError, match="cell must be from 0 to 7"):
        search.predictions(8)
    with pytest.raises(ValueError, match="no cell has the options"):
        search.predictions({"cp": 0.5, "minsplit": 5})


def test_missing_predictors_need_no_imputing():
    i = np.arange(100)
    table = pd.DataFrame(
        {"a": pd.array(i, "Int64"), "b": i * 2.0, "y": np.where(i < 60, "lo", "hi")}, i[::-1] + 500
    )
    table.loc[table.index[::7], "a"] = pd.NA
    search = grid_search("y ~ .", table, {"cp": [0.01, 0.1]})
    new = pd.DataFrame({"a": [None, None], "b": [190.0, None]}, index=["p", "q"])
    assert len(search.folds) == 100
    assert search.refit().predict(new).to_dict() == {"p": "hi", "q": "lo"}


def test_classes_are_stratified_by_default(classes):
    def spread(**options):
        counts = pd.crosstab(grid_search(*classes, {}, **options).folds[1], classes[1]["y"])
        return (counts.max() - counts.min()).max()

    assert spread() == 1 < spread(stratify=False)


def test_other_strata(numbers):
    formula, table = numbers
    table["site"] = np.arange(200) // 50
    folds = grid_search(formula, table, {}, xval=5, stratify="site").folds
    assert (pd.crosstab(folds[1], table["site"]) == 10).all(axis=None)
    table["y"] = np.arange(200.0)
    folds = grid_search(formula, table, {}, xval=5, stratify=True, repeats=2).folds
    assert (pd.crosstab(folds[2], table["y"] // 5) == 1).all(axis=None) and not folds[1].equals(folds[2])


def test_grouped_folds():
    groups = np.repeat(np.arange(20), 5)
    table = pd.DataFrame({"x": groups, "y": (groups % 2) * 1.0})
    search = grid_search("y ~ x", table, GRID, xval=5, repeats=3, groups=groups)
    assert (search.folds.groupby(groups).nunique() == 1).all(axis=None)
    assert search.folds[1].value_counts().tolist() == [20] * 5
    for xval in (search.folds, search.folds.to_numpy(), search.folds.to_numpy().tolist()):
        assert_frame_equal(grid_search("y ~ x", table, GRID, xval=xval, groups=groups).scores, search.scores)
    with pytest.raises(ValueError, match="only 20 groups"):
        grid_search("y ~ x", table, GRID, xval=30, groups=groups)
    with pytest.raises(ValueError, match="one of the groups in different folds"):
        grid_search("y ~ x", table, GRID, xval=np.arange(100) % 2, groups=groups)


def test_supplied_labels_with_dropped_rows(numbers):
    _, table = numbers
    table["site"] = np.array(["west", "east", "north"])[np.arange(200) % 3]
    table.loc[:9, "y"] = np.nan
    subset = np.arange(200) < 150
    search = grid_search("y ~ .", table, GRID, xval="site", subset=subset)
    assert search.scores.columns.tolist() == [(1, "east"), (1, "north"), (1, "west")]
    assert search.folds[1].to_dict() == table["site"][10:150].to_dict()
    again = grid_search("y ~ . - site", table, GRID, xval=search.folds, subset=subset)
    assert_frame_equal(again.scores, search.scores)


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"cpp": [0.1]}, {}, "did you mean 'cp'"),
        ({"mfinal": [5]}, {}, "mfinal needs model='boosting' or 'bagging'"),
        ({"cp": []}, {}, "no values of cp"),
        ({"cp": {0.1, 0.2}}, {}, "values of cp must be a list"),
        ({"cp": [0.1, np.nan]}, {}, "cp must be finite"),
        ({"maxdepth": [3, 31]}, {}, "maxdepth must be from 1 to 30"),
        ({"maxcompete": [3, -1]}, {}, "maxcompete must be"),
        ({"prior": [0.5, 0.5]}, {}, "prior must have an entry per class"),
        ({"shrink": [1]}, {}, "shrink does not apply"),
        ({"cp": [0.1]}, {"cp": 0.2}, "cp is both"),
        ("cp", {}, "grid must be a dict"),
        ({"loss": [None, 1 - np.eye(3)]}, {"metric": "risk"}, "cannot compare the values of loss"),
        ({}, {"metric": "mse"}, "metric for method 'class' must be one of 'error'"),
        ({}, {"metric": lambda truth, predicted: truth, "maximize": True}, "must return one number"),
        ({}, {"maximize": True}, "only to a metric that is a function"),
        ({}, {"metric": "auc", "xval": 200}, "auc needs two classes in every fold"),
        ({}, {"model": "forest"}, "model must be one of"),
        ({}, {"xval": 1}, "xval must be at least 2"),
        ({}, {"subset": np.arange(200) == 0}, "only 1 row"),
        ({}, {"xval": np.arange(200) % 2, "repeats": 3}, "repeats is 3"),
        ({}, {"xval": np.arange(200) % 2, "weights": np.arange(200) % 2}, "all zero in fold 0 of repeat 1"),
        ({}, {"groups": [None, *range(199)]}, "groups has a missing value"),
        ({}, {"device": []}, "at least one device"),
        ({}, {"client": "tcp://127.0.0.1:1"}, "client must be a distributed.Client"),
    ],
)
def test_bad_input(classes, grid, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        grid_search(*classes, grid, **options)


def test_hopeless_sizes_are_refused_at_once(numbers):
    start = time.process_time()
    with pytest.raises(ValueError, match="30,000,000,000 cells; the limit is 1,000,000"):
        grid_search(*numbers, {"minsplit": range(10**9), "maxdepth": range(1, 31)})
    with pytest.raises(gputree.MemoryBudgetError, match="10,000,000,000,000 folds needs"):
        grid_search(*numbers, GRID, repeats=10**12)
    assert time.process_time() - start < 2


def test_a_large_grid_agrees_with_a_small_one(numbers):
    grid = {"cp": np.geomspace(1e-4, 0.1, 200), "minsplit": range(10, 60), "maxdepth": range(1, 11)}
    large = grid_search(*numbers, grid, xval=2, minbucket=5)
    options = large.table.loc[54_321, list(grid)].to_dict()
    assert len(large.table) == 100_000
    assert_array_equal(
        large.scores.loc[54_321], grid_search(*numbers, options, xval=2, minbucket=5).scores.loc[0]
    )


def test_progress_shows_the_time_remaining(numbers, capsys):
    grid_search(*numbers, GRID, progress=True)
    shown = capsys.readouterr()
    assert not shown.out and "/20 [00:00<" in shown.err


def test_plot(numbers):
    search = grid_search(*numbers, GRID | {"maxdepth": [1, 4]}, xval=3)
    ax = search.plot()
    best = search.table.groupby(["minsplit", "cp"])["mean"].min()
    assert (ax.get_xlabel(), ax.get_xscale(), ax.get_title()) == ("cp", "log", "at the best maxdepth")
    assert_array_equal(ax.lines[1].get_xydata(), best[30].reset_index())
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["minsplit = 5", "minsplit = 30"]
    assert search.plot(x="maxdepth", by="cp", ax=ax) is ax
    with pytest.raises(ValueError, match="x must be one of"):
        search.plot(x="depth")


def test_plot_of_words(classes):
    ax = grid_search(*classes, {"split": ["gini", "information", None]}, xval=2).plot()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["gini", "information", "default"]
