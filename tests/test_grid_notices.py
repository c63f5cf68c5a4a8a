"""What a grid search says about its fits, and about odd arguments."""

import warnings

import numpy as np
import pandas as pd
import pytest

import gputree
from ensembles import STUMPS, noisy

CPS = {"cp": [0.01, 0.1]}


def said(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gputree.grid_search(*arguments, xval=3, **options)
    return [str(warning.message) for warning in caught if warning.category is gputree.GputreeWarning]


@pytest.mark.parametrize("options", [{}, {"model": "bagging", "mfinal": 2}])
def test_inexact_splits_warn_once_and_again_on_resuming(options, tmp_path):
    codes = np.arange(300) % 30
    table = pd.DataFrame({"g": [f"L{code}" for code in codes], "y": np.array(list("pqr"))[codes % 3]})
    for _ in range(2):
        (message,) = said("y ~ .", table, CPS, checkpoint=tmp_path, **options)
        assert "'g'" in message and "more than 24 levels" in message and "max_exact_levels" in message
    few = table[codes < 6]
    assert len(said("y ~ .", few, {"max_exact_levels": [5, None]}, **options)) == 1
    assert not said("y ~ .", few, {"max_exact_levels": [6, None]}, **options)
    assert not said("y ~ .", table.assign(y=table.y == "p"), CPS, **options)
    assert not said("y ~ ordered(g)", table, CPS, **options)


@pytest.mark.parametrize("device", ["cpu", ["cpu", "cpu"]])
def test_clamped_cells_warn_once(device):
    table = pd.DataFrame({"x": np.arange(120), "y": np.repeat(list("abcdef"), 20)})
    options = {"model": "boosting", "device": device, **STUMPS}
    (message,) = said("y ~ .", table, {"coeflearn": ["zhu", "freund"], "mfinal": [3, 6]}, **options)
    assert "2 of the 4 cells, such as cell 3" in message and "SAMME" in message
    assert not said("y ~ .", table, {"mfinal": [3, 6]}, coeflearn="zhu", **options)


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"weights": [None]}, {}, "weights is the same for all cells"),
        ([CPS, {"seed": [1, 2]}], {}, "seed is the same for all cells"),
        ({"mfinal": [1, 2]}, {}, "mfinal needs model='boosting' or 'bagging'"),
        (CPS, {"model": "bagging", "boos": False}, "boos needs model='boosting'"),
        (CPS, {"model": "boosting", "patience": 3}, "patience does not apply"),
        (CPS, {"weights": np.ones(60), "metric": lambda truth, guess: 0}, "metric must take"),
    ],
)
def test_misplaced_options_are_explained(grid, options, message):
    with pytest.raises(TypeError, match=message):
        gputree.grid_search("y ~ .", noisy(60), grid, **options)


def test_arrays_without_dimensions_are_numbers():
    search = gputree.grid_search(
        "y ~ .", noisy(60), {"maxdepth": np.array(2)}, metric=lambda *_: np.array(3), maximize=False
    )
    assert search.best() == {"maxdepth": 2}
    assert search.table["mean"].tolist() == [3]


def test_missing_strata_are_balanced_and_dropped_rows_reported():
    table = noisy(61).assign(site=["north", "south", None] * 20 + ["north"])
    table.loc[60, "y"] = None
    search = gputree.grid_search("y ~ .", table, CPS, xval=4, stratify="site")
    assert (pd.crosstab(table.site[:60].fillna("gap"), search.folds[1]) == 5).all(axis=None)
    assert "1 row(s) dropped" in repr(search)
