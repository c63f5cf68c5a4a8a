"""Every type that a fit accepts works through rules, prediction, saving and loading."""

import zlib

import numpy as np
import pytest

import gputree
from column_types import N_VALUES, TYPES, table_of, values_of

N_ROWS = 120
OPTIONS = {"cp": 0, "minsplit": 2, "xval": 0}


def draw(name, gaps):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    numbers = rng.integers(0, N_VALUES, N_ROWS)
    y = rng.permutation(N_VALUES)[numbers].astype(float)
    other = numbers + rng.integers(0, 2, N_ROWS) * 1.5
    return np.where(rng.random(N_ROWS) < 0.15 * gaps, -1, numbers), y, other


def reloaded(model, folder):
    model.save(folder / "model.gputree")
    return gputree.load(folder / "model.gputree")


def assert_rules_select_their_rows(rules, table, ends):
    assert len(rules) > 1
    for node, rule in zip(rules["node"], rules["rule"], strict=True):
        assert list(table.query(rule).index) == list(np.flatnonzero(ends == node)), rule


@pytest.mark.parametrize("name", TYPES)
def test_a_predictor_of_any_type_gives_true_rules_and_survives_saving(name, tmp_path):
    for formula, gaps, depth in (
        ("y ~ v", False, 3),
        ("y ~ v + other", True, 2),
        ("y ~ factor(v) + other", True, 1),
    ):
        numbers, y, other = draw(name, gaps)
        table, frame = table_of(name, numbers, y=y, other=other)
        cost = {"other": 100} if gaps else None  # so that it is only a surrogate
        fit = gputree.rpart(formula, table, maxdepth=depth, cost=cost, **OPTIONS)
        loaded = reloaded(fit, tmp_path)
        assert loaded.rules().equals(fit.rules())
        assert list(loaded.predict(table, "node")) == list(loaded.predict(frame, "node")) == list(fit.where)
        assert_rules_select_their_rows(fit.rules(), frame, fit.where)


@pytest.mark.parametrize("name", [name for name in TYPES if "infinite" not in name or "category" in name])
def test_predicted_classes_of_any_type_equal_the_response(name, tmp_path):
    numbers, _, _ = draw(name, gaps=True)
    table, _ = table_of(name, numbers, x=numbers)
    fit = gputree.rpart("v ~ x", table, method="class", **OPTIONS)
    want = values_of(name, numbers[numbers >= 0])
    if "enum member" in name:  # a model file cannot hold an object of the caller's own class
        want = list(map(str, want))
    for model in fit, reloaded(fit, tmp_path):
        assert list(model.predict(table)[numbers >= 0]) == want
        assert list(model.predict(table, "prob").idxmax(axis=1)[numbers >= 0]) == want
        assert set(model.rules()["prediction"]) == set(model.classes) == set(want)
        assert model.summary() and len(model.prune_on(table).frame) == len(fit.frame)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, (kind, _) in TYPES.items()
        if kind in ("float32", "int", "decimal", "bool") and "category" not in name
    ],
)
def test_rules_compute_as_the_formula_does_whatever_the_numbers_type(name):
    numbers, y, other = draw(name, gaps=True)
    table, frame = table_of(name, numbers, y=y, other=other)
    fit = gputree.rpart("y ~ I(v * v + v - 50) + other", table, maxdepth=2, cost={"other": 100}, **OPTIONS)
    assert_rules_select_their_rows(fit.rules(), frame, fit.where)
