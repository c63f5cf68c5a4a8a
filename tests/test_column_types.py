"""Every type that a fit accepts works through rules, prediction, saving and loading."""

import json
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gputree
from column_types import N_VALUES, TYPES, table_of, values_of
from gputree.data.design import prepare
from gputree.data.schema import Schema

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


@pytest.mark.parametrize(
    "name", ["category interval", "pandas period period[M]", "polars date Date", "object mixed"]
)
def test_ensembles_return_the_classes_of_the_response_too(name, tmp_path):
    numbers, _, _ = draw(name, gaps=False)
    table, _ = table_of(name, numbers, x=numbers)
    fit = gputree.bagging("v ~ x", table, method="class", mfinal=3, cp=0, minsplit=2)
    for model in fit, reloaded(fit, tmp_path):
        assert list(model.predict(table)) == values_of(name, numbers)


def test_an_enum_means_the_same_directly_through_arrow_and_through_pandas():
    table = pl.DataFrame(
        {"kind": pl.Series(list("abc") * 30, dtype=pl.Enum(list("abc"))), "y": [0, 9, 1] * 30}
    )
    assert (
        len({str(gputree.rpart("y ~ kind", each)) for each in (table, table.to_arrow(), table.to_pandas())})
        == 1
    )


@pytest.mark.parametrize("formula", ["y ~ v", "y ~ factor(v)"])
@pytest.mark.parametrize(
    "name",
    [
        "object date", "object datetime", "object zoned", "object duration", "object time",
        "category datetime", "category zoned", "category duration", "numpy microseconds M8[us]",
    ],
)  # fmt: skip
def test_times_can_be_scored_as_json_delivers_them(name, formula):
    numbers, y, other = draw(name, gaps=True)
    table, frame = table_of(name, numbers, y=y, other=other)
    fit = gputree.rpart(f"{formula} + other", table, cost={"other": 100}, **OPTIONS)
    rows = json.loads(frame.to_json(orient="records", date_format="iso", date_unit="us"))
    assert list(fit.predict(rows, "node")) == list(fit.where)


def test_text_that_is_not_clearly_a_time_is_refused():
    days = pd.date_range("2024-01-01", periods=60)
    table = pd.DataFrame({"day": days, "end": days[-1], "wait": days - days[0], "y": np.arange(60.0)})
    fit = gputree.rpart("y ~ I(end - day)", table)
    assert fit.predict({"day": "2024-02-20", "end": "2024-02-29"}).iloc[0] == fit.predict()[50]
    for column, texts in (
        ("day", ["01/02/2024", "now", "2024", "2024-02-30", ""]),
        ("wait", ["5", "P1M", "P"]),
    ):
        fit = gputree.rpart(f"y ~ {column}", table)
        for text in texts:
            with pytest.raises(TypeError, match=f"'{column}' held .* the text '{text}'"):
                fit.predict({column: text})
    with pytest.raises(TypeError, match="time zone"):
        gputree.rpart("y ~ day", table).predict({"day": "2024-02-20T00:00:00Z"})


@pytest.mark.parametrize(
    "damage",
    [
        {"class_originals": [["period", "x", "M"], None]},
        {"class_originals": [["timestamp", "2024-01-01T00:00:00+00:00", "../zone"], None]},
        {"class_originals": [["integer", "1"], ["integer", "1"]]},
        {"class_originals": [["decimal", "sNaN"], 5]},
        {"class_originals": [None]},
        {"storage": {"x": ["object"]}},
        {"left_out": {"x": 0}},
        {"left_out": {"id": 2}},
    ],
)
def test_a_damaged_description_of_types_is_refused(damage):
    saved = prepare("y ~ x", {"x": [1, 2], "y": ["a", "b"]}).schema.to_json()
    with pytest.raises(ValueError, match="damaged"):
        Schema.from_json(saved | damage)
