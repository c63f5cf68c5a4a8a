"""The forms in which ensembles take tables, responses and folds."""

import copy

import numpy as np
import pytest
from pandas.testing import assert_series_equal

import gputree
from ensembles import assert_same_ensemble, noisy

TABLE = noisy(90)
X, Y = TABLE.drop(columns="y"), TABLE["y"]
both_models = pytest.mark.parametrize("fit", [gputree.boosting, gputree.bagging])


@both_models
def test_a_pair_stands_for_a_table_with_its_response(fit):
    model, named = fit(X, Y, mfinal=4), fit("y ~ .", TABLE, mfinal=4)
    assert model.evaluate((X, Y), 3).error == named.evaluate(TABLE, 3).error
    assert_series_equal(model.margins((X, Y)), named.margins(TABLE))
    assert_series_equal(model.errorevol((X, Y)), named.errorevol(TABLE))
    assert_series_equal(model.errorevol(X, Y), named.errorevol(TABLE))
    assert_same_ensemble(model.extend((X, Y), 6), fit(X, Y, mfinal=6), X)


def test_a_misplaced_response_is_refused():
    model = gputree.bagging(X, Y, mfinal=2)
    with pytest.raises(TypeError, match="a response goes in y="):
        model.evaluate(X, Y)
    with pytest.raises(ValueError, match="y needs the table"):
        model.evaluate(y=Y[::-1])
    with pytest.raises(ValueError, match="give that pair"):
        model.extend(X, 3)
    with pytest.raises(IndexError, match="there are 2 trees"):
        model.trees[2]


@both_models
def test_copies_keep_the_rows_and_the_weights_as_they_were(fit):
    weights = np.arange(90) % 3 + 1.0
    model, larger = (fit("y ~ .", TABLE, mfinal=size, weights=weights) for size in (2, 4))
    weights[:] = 1
    for own in (model, copy.copy(model), copy.deepcopy(model)):
        assert_series_equal(own.predict(), model.predict(TABLE))
        assert_same_ensemble(own.extend(TABLE, 4), larger, TABLE)


def test_the_folds_of_a_search_can_be_passed_on():
    search = gputree.grid_search("y ~ .", TABLE, {"mfinal": [3]}, model="boosting", xval=3)
    for folds in (search.folds, search.folds.to_numpy()):
        result = gputree.boosting_cv("y ~ .", TABLE, xval=folds, mfinal=3)
        assert result.predicted.tolist() == search.predictions(0)[1].tolist()
    with pytest.raises(ValueError, match="xval has 2 columns"):
        gputree.bagging_cv("y ~ .", TABLE, xval=search.folds[[1, 1]])


def test_autoprune_takes_fractions_only_with_a_method():
    with pytest.raises(ValueError, match=r"autoprune predicts classes.*'a'"):
        gputree.autoprune("a ~ .", TABLE)
    assert gputree.autoprune("a ~ .", TABLE, method="anova", xval=5).method == "anova"
