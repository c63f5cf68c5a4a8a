"""How rules read: merged bounds, class probabilities, and awkward column names."""

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.notices import GputreeWarning

STEPS = np.repeat([0.0, 1, 5, 7], 10)


def test_the_bounds_on_a_variable_are_merged():
    table = pd.DataFrame({"x": np.arange(40.0), "y": STEPS})
    rules = gputree.rpart("y ~ x", table, cp=0).rules()
    assert list(rules["rule"]) == ["x < 9.5", "9.5 <= x < 19.5", "19.5 <= x < 29.5", "x >= 29.5"]
    grades = pd.Categorical(np.repeat(list("abcd"), 10), ordered=True)
    rules = gputree.rpart("y ~ x", table.assign(x=grades), cp=0).rules()
    assert list(rules["rule"]) == [f"x in [{grade!r}]" for grade in "abcd"]


@pytest.mark.parametrize("seed", range(4))
def test_merged_rules_follow_new_rows_with_missing_values_and_unseen_levels(seed):
    rng = np.random.default_rng(seed)

    def draw(letters):
        x = rng.normal(size=300)
        grade = pd.Categorical.from_codes(np.digitize(x + rng.normal(size=300), [-1, 0, 1, 2]), letters, True)
        table = pd.DataFrame({"x": x, "g": rng.choice(letters, 300), "grade": grade})
        return table.mask(rng.random(table.shape) < 0.2).assign(
            y=np.sin(3 * x) + (table.g < "c") + grade.codes
        )

    fit = gputree.rpart("y ~ .", draw(list("abcde")), cp=0, maxdepth=4, maxsurrogate=seed % 3, usesurrogate=2)
    new = draw(list("abcdZ"))
    with pytest.warns(GputreeWarning, match="not seen"):
        ends = fit.predict(new, "node")
    for leaf in fit.rules(missing=True).itertuples():
        assert list(new.query(leaf.rule).index) == list(ends.index[ends == leaf.node]), leaf.rule


def test_rules_carry_the_class_probabilities():
    table = pd.DataFrame({"x": np.arange(40.0), "y": list("aaaab" * 4 + "bbbbc" * 4)})
    fit = gputree.rpart("y ~ x", table, prior=[0.2, 0.3, 0.5], cp=0)
    for _, leaf in fit.rules().iterrows():
        want = fit.predict(table.query(leaf["rule"]), "prob").iloc[0]
        assert list(leaf[["prob_a", "prob_b", "prob_c"]]) == list(want)


@pytest.mark.parametrize("name", ["wrapped\nname", "a\tb", "µg", "inf"])
def test_a_column_that_query_cannot_name_is_read_from_the_table(name):
    table = pd.DataFrame({name: np.arange(40.0), "y": STEPS})
    table.loc[3, name] = np.nan
    with pytest.warns(GputreeWarning, match="called `table`"):
        rules = gputree.rpart("y ~ .", table, cp=0, minsplit=2).rules(missing=True)
    for rule, n in zip(rules["rule"], rules["n"], strict=True):
        assert len(table.query(rule).dropna()) == n
        for other in table[20:].reset_index(drop=True), table[::-1]:
            with pytest.raises(ValueError, match="Length mismatch"):
                other.query(rule)
