"""Rules and survival curves."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gputree
from tables import load, random_options, random_table, random_weights


def assert_rules_select_the_leaves(fit, table, **options):
    nodes, rules = fit.predict(table, "node"), fit.rules(**options)
    assert len(rules) > 1
    for node, rule in zip(rules["node"], rules["rule"], strict=True):
        assert list(table.query(rule).index) == list(table.index[nodes == node]), rule


def test_rules_are_short_and_exact():
    table = pd.DataFrame({"x": np.repeat([1.00001, 1.00002, 2, 4], 20), "y": np.repeat([0.0, 2, 6, 20], 20)})
    rules = gputree.rpart("y ~ x", table, cp=0).rules()
    cut = (1.00001 + 1.00002) / 2
    assert rules.to_numpy().tolist()[::3] == [[8, 0, 20, f"x < {cut}"], [3, 20, 20, "x >= 3.0"]]


@pytest.mark.parametrize("seed", range(6))
def test_rules_select_the_training_rows(seed):
    formula, table = random_table(seed, 150, "class")
    options = random_options(seed, "class") | {"maxdepth": 3, "cp": -1}
    fit = gputree.rpart(formula, table, weights=random_weights(seed, 150, "zeros"), xval=0, **options)
    assert_rules_select_the_leaves(fit, table)


def test_rules_can_cover_every_gap_or_none():
    formula, table = random_table(1, 200, "anova", gaps=0)
    fit = gputree.rpart(formula, table, maxdepth=2)
    gappy = table.astype({"b0": "boolean"}).mask(np.random.default_rng(0).random(table.shape) < 0.5)
    assert_rules_select_the_leaves(fit, gappy, missing=True)
    assert " or " not in "".join(fit.rules()["rule"])
    assert " or " not in "".join(gputree.rpart(formula, gappy).rules(missing=False)["rule"])


@pytest.mark.parametrize(
    "term",
    [
        "`my col`",
        "HP.revs",
        "class",
        "day",
        "zoned",
        "wait",
        "flag",
        "factor(k)",
        "log(HP.revs)",
        "I(-k^2/3)",
    ],
)
def test_rules_of_every_kind_of_variable(term):
    i = np.arange(40)
    days = pd.date_range("2020-01-01", periods=40)
    table = pd.DataFrame(
        {
            "my col": np.where(i < 20, i, np.inf),
            "HP.revs": 1.7e9 + i,
            "class": np.where(i < 20, "it's", '"$5" & `b`'),
            "day": days,
            "zoned": days.tz_localize("Asia/Tokyo"),
            "wait": days - days[0],
            "flag": i < 20,
            "k": i // 10,
            "y": i // 20 * 1.0,
        }
    )
    for missing in (None, True):
        assert_rules_select_the_leaves(gputree.rpart(f"y ~ {term}", table), table, missing=missing)


def test_medians_rest_in_the_middle_of_a_step():
    table = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 30, "t": [*range(1, 31), *range(101, 131)], "s": 1})
    assert gputree.rpart("Surv(t, s) ~ g", table).median_survival().to_dict() == {2: 115.5, 3: 15.5}
    table.loc[35:, "s"] = 0
    assert np.isnan(gputree.rpart("Surv(t, s) ~ g", table).median_survival()[2])


def test_curves_with_weights_and_late_entry():
    table = load("heart")
    table["w"] = random_weights(0, len(table), "zeros")
    fit = gputree.rpart("Surv(start, stop, event) ~ age + year", table, weights="w", maxdepth=2)
    curves = fit.survival()
    assert list(curves["node"].unique()) == list(fit.rules()["node"])
    for node, curve in curves.groupby("node"):
        rows = table[(fit.where == node) & (table["w"] > 0)]
        times = np.unique(rows["stop"])
        at_risk = np.array([rows["w"][(rows["start"] < t) & (t <= rows["stop"])].sum() for t in times])
        events = np.array([(rows["w"] * rows["event"])[rows["stop"] == t].sum() for t in times])
        expected = np.column_stack([times, at_risk, events, np.cumprod(1 - events / at_risk)])
        assert curve.drop(columns="node").to_numpy() == approx(expected)


def test_curves_need_a_survival_tree():
    with pytest.raises(ValueError, match="need method 'exp'"):
        gputree.rpart(*random_table(0, 100, "poisson")).survival()
