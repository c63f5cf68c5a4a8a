"""Text that would ruin a tree: identifiers are left out, and numbers with stray words refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gputree
from gputree import limits
from gputree.cli import run
from gputree.data.design import prepare
from gputree.estimators import BaggingClassifier, TreeClassifier
from gputree.notices import GputreeWarning


def tickets(n=400, n_labels=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(n), "ticket": [f"T{i % n_labels}" for i in range(n)]})
    return table.assign(z=rng.random(n), y=np.where(table.x + rng.random(n) > 1, "a", "b"))


def predictors(*arguments, **options):
    return [variable.name for variable in prepare(*arguments, **options).schema.variables]


def test_the_dot_leaves_out_an_identifier_and_says_so():
    table = tickets()
    with pytest.warns(
        GputreeWarning, match=r"left out 'ticket' \(300 different labels in 400 rows\)"
    ) as caught:
        fit = gputree.rpart("y ~ .", table)
    assert len(caught) == 1
    assert (
        fit.summary().split("n=", 1)[1] == gputree.rpart("y ~ . - ticket", table).summary().split("n=", 1)[1]
    )
    assert fit.predict(table[["x", "z"]]).equals(fit.predict())


def test_naming_an_identifier_or_making_it_a_category_keeps_it():
    table = tickets()
    assert (
        predictors("y ~ . + ticket", table) == predictors("y ~ x + ticket + z", table) == ["x", "ticket", "z"]
    )
    assert "ticket" in predictors("y ~ .", table.astype({"ticket": "category"}))
    assert "ticket" in predictors("y ~ .", pl.from_pandas(table).cast({"ticket": pl.Categorical}))


def test_a_factor_of_many_levels_is_no_identifier():
    assert "ticket" in predictors("y ~ .", tickets(10_000, 4_741))
    assert "ticket" in predictors("y ~ .", tickets(19, 19))


def test_an_identifier_is_judged_on_the_rows_in_use():
    with pytest.warns(GputreeWarning, match="100 different labels in 100 rows"):
        assert predictors("y ~ .", tickets(400, 100), subset=np.arange(400) < 100) == ["x", "z"]


def test_an_identifier_past_the_limit_on_levels_is_left_out_too():
    n = limits.MAX_LEVELS + 1
    with pytest.warns(GputreeWarning, match="'ticket'"):
        assert predictors("y ~ .", tickets(n, n)) == ["x", "z"]


def test_a_table_of_identifiers_alone_is_refused():
    with pytest.raises(ValueError, match=r"no predictors.*'ticket'"):
        gputree.rpart("y ~ .", tickets()[["ticket", "y"]])


def test_a_bare_array_still_has_the_identifier_in_its_place(tmp_path):
    table = tickets()
    x = table.drop(columns="y").to_numpy()
    with pytest.warns(GputreeWarning, match="'x1'"):
        fit = gputree.rpart(x, table.y)
    fit.save(tmp_path / "model")
    for model in fit, gputree.load(tmp_path / "model"):
        assert list(model.predict(x)) == list(model.predict(x[:, [0, 2]])) == list(fit.predict())
        assert list(model.predict(x[7])) == [fit.predict()[7]]


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("estimator", [TreeClassifier(), BaggingClassifier(mfinal=2)])
def test_an_identifier_keeps_its_place_among_the_importances(estimator, as_array):
    table = tickets()
    x = table.drop(columns="y")
    without = estimator.fit(x[["x", "z"]], table.y).feature_importances_
    with pytest.warns(GputreeWarning):
        estimator.fit(x.to_numpy() if as_array else x, table.y)
    assert list(estimator.feature_importances_) == [without[0], 0, without[1]]


def test_an_old_ensemble_that_split_an_identifier_and_an_enum_still_grows_on():
    tickets, sizes = [f"T{row}" for row in range(30)], pl.Series(list("sml") * 10, dtype=pl.Enum(list("sml")))
    table = pl.DataFrame({"ticket": tickets, "size": sizes, "y": np.arange(30.0) % 7})
    old = gputree.load(Path(__file__).parent / "data/models/identifier-v1.gputree")
    grown = old.extend(table, 4)
    assert grown.predict(table, mfinal=2).equals(old.predict(table))
    assert len(grown.trees) == 4 and set(grown.trees[3].splits["var"]) == {"ticket", "size"}


def test_a_table_is_read_again_as_its_model_read_it():
    table = tickets()
    with pytest.warns(GputreeWarning):
        without = prepare("y ~ .", table).schema
    for schema in without, prepare("y ~ . + ticket", table).schema:
        assert prepare("y ~ .", table, like=schema).schema.variables == schema.variables


@pytest.mark.parametrize("word", ["pending", "?", " ", "<0.5"])
def test_numbers_with_a_stray_word_are_refused(word):
    table = pd.DataFrame({"charge": [f"{i % 40}.5" for i in range(199)] + [word], "y": np.arange(200.0)})
    for formula in "y ~ .", "y ~ charge", "charge ~ y":
        with pytest.raises(ValueError, match="'charge' holds numbers, but also") as caught:
            prepare(formula, table)
        assert repr(word) in str(caught.value)
    assert predictors("y ~ factor(charge)", table) == ["factor(charge)"]
    assert predictors("y ~ .", table.astype({"charge": "category"})) == ["charge"]
    assert len(prepare("charge ~ y", table, method="class").schema.classes) == 41


@pytest.mark.parametrize(
    "labels",
    [
        ["2", "3", "4", "5more"],
        [f"0{i}" for i in range(30)] + ["unknown"],
        list("123456ABCDEF"),
        list("1234567"),
    ],
)
def test_labels_that_are_partly_digits_stay_labels(labels):
    table = {"g": labels * 20, "y": np.arange(20.0 * len(labels))}
    assert prepare("y ~ .", table).schema.variables[0].levels == tuple(sorted(labels))


def test_the_command_line_leaves_out_an_identifier_and_takes_text_as_told(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tickets().assign(z=[*map(str, range(9)), "10+"] * 40).to_csv("table.csv", index=False)
    assert run(["fit", "table.csv", "y ~ .", "--text", "z", "-o", "model"]) == 0
    assert "left out 'ticket'" in capsys.readouterr().err
    assert set(gputree.load("model").splits["var"]) == {"x", "z"}
    assert run(["predict", "model", "table.csv"]) == 0
