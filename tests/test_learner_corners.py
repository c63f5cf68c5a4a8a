"""Gradient boosting and forests where they meet the rest of the package: grids, listings and messages."""

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.cli import run

ROWS = np.arange(60)
TABLE = pd.DataFrame(
    {"x": ROWS % 7, "z": ROWS % 5, "shift": ROWS % 4 / 4, "y": ROWS % 7 + 2 * (ROWS % 5)}, dtype=float
)
EVERY_OTHER = ROWS % 2 == 1


def stump(table):
    options = {"mfinal": 1, "maxdepth": 1, "subsample": 1, "mtry": 1.0}
    return gputree.gradient_boosting("y ~ .", table, **options).trees[0]


def test_gradient_boosting_learns_from_rows_that_miss_every_predictor(tmp_path):
    table = pd.DataFrame({"x": np.where(EVERY_OTHER, np.nan, ROWS), "y": EVERY_OTHER * 1.0})
    options = {"learning_rate": 0.5, "mfinal": 20}
    model = gputree.gradient_boosting("y ~ x", table, **options)
    np.testing.assert_allclose(model.predict(), table["y"], atol=0.01)

    gputree.gradient_boosting("y ~ x", table, **options | {"mfinal": 5}).save(tmp_path / "model")
    assert gputree.load(tmp_path / "model").extend(table, 20).predict().equals(model.predict())
    search = gputree.grid_search("y ~ x", table, options, model="gradient_boosting", xval=3)
    assert search.refit().predict().equals(model.predict())
    assert len(gputree.random_forest("y ~ x", table.assign(y=ROWS), mfinal=1).predict()) == 30


@pytest.mark.parametrize("method", ["anova", "poisson"])
def test_out_of_fold_predictions_include_the_offset_as_the_model_does(method):
    formula, options = "y ~ x + z + offset(shift)", {"method": method, "mfinal": 5}
    search = gputree.grid_search(
        formula, TABLE, {"l2": [1]}, model="gradient_boosting", xval=EVERY_OTHER, **options
    )
    alone = gputree.gradient_boosting(formula, TABLE[EVERY_OTHER], l2=1, **options)
    np.testing.assert_allclose(search.predictions(0)[1][~EVERY_OTHER], alone.predict(TABLE[~EVERY_OTHER]))


def test_a_grid_tells_one_predictor_from_all():
    search = gputree.grid_search(
        "y ~ x + z", TABLE, {"mtry": [1, 1.0]}, model="random_forest", mfinal=3, xval=2
    )
    assert list(map(repr, search.table["mtry"])) == ["1", "1.0"]
    assert [label.get_text() for label in search.plot().get_xticklabels()] == ["1", "1.0"]
    assert search.predictions({"mtry": 1.0}).equals(search.predictions(1))
    assert not search.predictions({"mtry": 1.0}).equals(search.predictions({"mtry": 1}))


@pytest.mark.parametrize(
    ("values", "present"),
    [
        (ROWS % 7, "x is not missing"),
        (np.array(list("abc"))[ROWS % 3], "x=a,b,c"),
        (pd.to_datetime(ROWS % 7, unit="D"), "x is not missing"),
    ],
    ids=["numbers", "levels", "dates"],
)
def test_a_gradient_tree_names_a_split_of_missing_against_present(values, present):
    table = pd.DataFrame({"x": pd.Series(values).mask(EVERY_OTHER), "same": 1, "y": EVERY_OTHER * 1.0})
    tree = stump(table)
    labels = {tree.frame["yval"][node] > 0: path[1] for node, path in tree.path([2, 3]).items()}
    assert labels == {True: "x is missing", False: present}
    assert "x is missing 30 " in repr(tree)


@pytest.mark.parametrize(
    ("like", "labels"), [(0, ["x< 0.5 or missing", "x>=0.5"]), (1, ["x< 0.5", "x>=0.5 or missing"])]
)
def test_a_gradient_tree_says_where_missing_values_go(like, labels):
    table = pd.DataFrame({"x": [0, 1, np.nan] * 20, "same": 1, "y": [0.0, 1.0, like] * 20})
    assert sorted(path[1] for path in stump(table).path([2, 3]).values()) == labels


def test_folds_given_to_a_forest_point_to_a_function_that_exists():
    with pytest.warns(UserWarning, match="grid_search with model='random_forest'"):
        gputree.random_forest("y ~ x", TABLE, mfinal=1, xval=3)


def test_plotting_one_tree_of_a_forest_points_to_its_listing(tmp_path, capsys):
    gputree.random_forest("y ~ x", TABLE, mfinal=1).save(tmp_path / "model")
    assert run(["plot", str(tmp_path / "model"), "--tree", "1", "-o", str(tmp_path / "tree.png")]) == 1
    assert "too little for a plot; show --tree N" in capsys.readouterr().err


def test_the_error_curve_counts_rounds_where_each_has_several_trees():
    model = gputree.gradient_boosting("factor(z) ~ y", TABLE, mfinal=2)
    assert model.plot_errorevol().get_xlabel() == "rounds"
