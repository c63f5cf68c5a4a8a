"""The scikit-learn wrappers."""

import importlib
import pickle
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gputree
from gputree.estimators import (
    BaggingClassifier,
    BaggingRegressor,
    BoostingClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    TreeClassifier,
    TreeRegressor,
)

CARS = pd.read_csv(Path(__file__).parent / "data" / "cu.summary.csv")
X, PRICE = CARS[["Country", "Reliability", "Mileage", "Type"]], CARS["Price"]
BAND = pd.Series(np.select([PRICE < 10_000, PRICE < 16_000], ["low", "middle"], "high"))
PAIRS = [
    (TreeClassifier(cp=0.001), lambda y, **more: gputree.rpart(X, y, cp=0.001, **more)),
    (TreeRegressor(prune="1se", xval=5), lambda y, **more: gputree.rpart(X, y, xval=5, **more).prune("1se")),
    (BoostingClassifier(mfinal=7), lambda y, **more: gputree.boosting(X, y, mfinal=7, **more)),
    (BaggingClassifier(mfinal=7), lambda y, **more: gputree.bagging(X, y, mfinal=7, **more)),
    (BaggingRegressor(mfinal=7), lambda y, **more: gputree.bagging(X, y, mfinal=7, **more)),
    (RandomForestClassifier(mfinal=7), lambda y, **more: gputree.random_forest(X, y, mfinal=7, **more)),
    (RandomForestRegressor(mfinal=7), lambda y, **more: gputree.random_forest(X, y, mfinal=7, **more)),
    (
        GradientBoostingClassifier(mfinal=4, learning_rate=1),
        lambda y, **more: gputree.gradient_boosting(X, y, mfinal=4, learning_rate=1, **more),
    ),
    (
        GradientBoostingRegressor(mfinal=3, xval=3, maxdepth=3),
        lambda y, **more: gputree.gradient_boosting(X, y, mfinal=3, xval=3, maxdepth=3, **more),
    ),
]
each_estimator = pytest.mark.parametrize("estimator", [pair[0] for pair in PAIRS], ids=repr)


def target(estimator):
    return BAND if is_classifier(estimator) else PRICE


@each_estimator
@pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")
def test_scikit_learns_own_checks(estimator):
    excused = {"check_sample_weight_equivalence_on_dense_data": "size limits count rows; draws are random"}
    results = check_estimator(type(estimator)(), expected_failed_checks=excused, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize(("estimator", "direct"), PAIRS)
def test_factors_gaps_and_weights_give_the_model_of_the_python_api(estimator, direct):
    y, weights = target(estimator), 1 + np.arange(len(X)) % 3
    fitted = clone(estimator).set_params(random_state=4).fit(X, y, sample_weight=weights)
    model = direct(y, weights=weights, seed=4)
    assert fitted.predict(X).tolist() == model.predict(X).tolist()
    assert fitted.feature_names_in_.tolist() == list(X)
    earned = model.variable_importance if isinstance(model, gputree.Tree) else model.importance
    assert fitted.feature_importances_ == pytest.approx([earned.get(name, 0) / earned.sum() for name in X])
    if is_classifier(estimator):
        assert fitted.classes_.tolist() == fitted.model_.classes == ["high", "low", "middle"]
        assert np.array_equal(fitted.predict_proba(X), model.predict(X, "prob"))


@each_estimator
def test_pipeline_and_grid_search(estimator):
    select = make_column_transformer(("passthrough", ["Type", "Mileage"])).set_output(transform="pandas")
    option = f"{type(estimator).__name__.lower()}__maxdepth"
    search = GridSearchCV(make_pipeline(select, estimator), {option: [1, 3]}, cv=3, error_score="raise")
    order = np.random.default_rng(0).permutation(len(X))
    search.fit(X.iloc[order], target(estimator).iloc[order])
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.predict(X).shape == (len(X),)


@each_estimator
def test_a_pickle_predicts_alike_and_holds_no_rows(estimator):
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    fitted = clone(estimator).set_params(maxdepth=2).fit(x, (x.sum(axis=1) > 0).astype(int))
    saved = pickle.dumps(fitted)
    assert len(saved) < len(x)
    assert np.array_equal(pickle.loads(saved).predict(x), fitted.predict(x))


@each_estimator
def test_prediction_does_not_copy_a_float_matrix(estimator):
    x = np.random.default_rng(0).normal(size=(10_000, 100))
    fitted = clone(estimator).fit(x[:200], (x[:200, 0] > 0).astype(int))
    fitted.predict(x[:5])
    tracemalloc.start()
    fitted.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 8


def test_only_a_pruning_rule_cross_validates():
    for prune, validated in (None, False), (0.05, False), ("min", True):
        table = TreeRegressor(prune=prune).fit(X, PRICE).model_.cptable
        assert ("xerror" in table and table["xerror"].notna().all()) == validated


def test_y_and_weights_are_matched_by_position():
    backwards, weights = X.index[::-1], np.arange(len(X)) % 4
    fitted = TreeRegressor().fit(X, PRICE.set_axis(backwards), pd.Series(weights, backwards))
    assert np.array_equal(fitted.predict(X), TreeRegressor().fit(X, PRICE.to_numpy(), weights).predict(X))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, pd.DataFrame.to_numpy, lambda x: x.values.tolist()]
)
def test_other_tables_keep_their_column_types(convert):
    full = X[["Type", "Mileage"]].fillna(5)
    expected = TreeRegressor().fit(full, PRICE).apply(full)
    assert np.array_equal(TreeRegressor().fit(convert(full), PRICE).apply(convert(full)), expected)


def test_a_masked_cell_is_missing():
    x = X[["Mileage"]].to_numpy()
    masked = np.ma.array(np.nan_to_num(x), mask=np.isnan(x))
    assert np.array_equal(TreeRegressor().fit(masked, PRICE).apply(x), TreeRegressor().fit(x, PRICE).apply(x))


@pytest.mark.parametrize("labels", [[True, False], [10, 2], [3.0, -1.0], ["b", "a"]])
def test_labels_come_back_as_they_went_in(labels):
    x, y = np.arange(40.0)[:, None], np.repeat(labels, 20)
    for estimator in TreeClassifier(prior={labels[0]: 0.4, labels[1]: 0.6}), BaggingClassifier(mfinal=3):
        predicted = estimator.fit(x, y).predict(x[[0, -1]])
        assert (predicted.tolist(), predicted.dtype) == (labels, y.dtype)


def test_a_failed_fit_leaves_no_stale_model():
    fitted = TreeClassifier().fit(X, BAND)
    with pytest.raises(ValueError, match="prune"):
        fitted.set_params(prune="best").fit(X, PRICE > 10_000)
    with pytest.raises(NotFittedError):
        fitted.predict(X)


def test_a_missing_scikit_learn_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "gputree.estimators")
    with pytest.raises(ImportError, match=r"\[sklearn\]"):
        importlib.import_module("gputree.estimators")


@pytest.mark.parametrize(("dtype", "labels"), [("boolean", [False, True]), ("Int64", [2**60, 2**60 + 1])])
def test_nullable_labels_keep_their_type(dtype, labels):
    X, y = np.arange(40)[:, None], pd.Series(np.repeat(labels, 20), dtype=dtype)
    predicted = TreeClassifier().fit(X, y).predict(X)
    assert predicted.dtype == y.dtype.numpy_dtype
    assert predicted.tolist() == y.tolist()
