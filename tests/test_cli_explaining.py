"""gputree explain."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gputree
from test_cli import DATA, FORMULA, KYPHOSIS, TABLE, cli, frame  # noqa: F401


@pytest.fixture
def explain(cli):  # noqa: F811
    """Save a model, and run the command on it."""

    def call(model, *arguments, data=KYPHOSIS, status=0):
        model.save("model.gputree")
        return cli("explain", "model.gputree", data, *arguments, status=status)

    return call


def test_contributions_have_a_row_for_each_row_and_a_column_for_each_class_and_predictor(explain):
    tree = gputree.rpart(FORMULA, TABLE)
    want, found = tree.contributions(TABLE), frame(explain(tree))
    assert list(found)[:4] == ["absent:Age", "absent:Number", "absent:Start", "absent:(base)"]
    np.testing.assert_allclose(found, want)
    found = frame(explain(tree, "--label", "present", "--keep", "Age", "--row", 3))
    assert list(found) == ["Age", "contribution_Age", "Number", "Start", "(base)"]
    np.testing.assert_allclose(found.iloc[0], [TABLE["Age"][2], *want["present"].iloc[2]])


def test_the_log_odds_of_the_first_class_are_those_of_the_second_negated(explain):
    model = gputree.gradient_boosting(FORMULA, TABLE, mfinal=5)
    found = frame(explain(model, "--mfinal", 3, "--label", "absent"))
    np.testing.assert_allclose(found.sum(axis=1), -model.predict(TABLE, "link", 3))


@pytest.mark.parametrize("name", ["steps.csv", "steps.parquet", "steps.xlsx"])
def test_decisions_carry_the_row_number_and_the_kept_columns(explain, name):
    cars = pd.read_csv(DATA / "cu.summary.csv")
    model = gputree.gradient_boosting("Price ~ Mileage + Type + Country", cars, mfinal=2)
    explain(
        model, "--kind", "decisions", "--tree", 2, "--keep", "Price", "-o", name, data=DATA / "cu.summary.csv"
    )
    read = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}[Path(name).suffix]
    found, want = read(name), model.trees[1].explain(cars)
    assert list(found["row"] - 1) == list(want["row"]) and list(found["condition"]) == list(want["condition"])
    assert list(found["Price"]) == list(cars["Price"][want["row"]])


def test_importance_reads_the_response(explain):
    model = gputree.bagging(FORMULA, TABLE, mfinal=5)
    found = frame(explain(model, "--kind", "importance", "--metric", "brier", "--seed", 3, "--repeats", 2))
    want = model.permutation_importance(TABLE, metric="brier", seed=3, repeats=2)
    pd.testing.assert_frame_equal(found.set_index("var").rename_axis(None), want)


def test_a_picture_is_a_waterfall_of_one_row_and_a_summary_of_more(explain):
    tree = gputree.rpart(FORMULA, TABLE)
    explain(tree, "--row", 1, "-o", "one.svg")
    explain(tree, "-o", "all.svg")
    assert "Start = 5" in Path("one.svg").read_text() and "contribution" in Path("all.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--kind", "decisions"], "add --tree N"),
        (["--kind", "why"], "--kind must be one of"),
        (["--row", 82], "--row must be from 1 to 81"),
        (["--label", "maybe"], "label must be one of the classes ['absent', 'present']"),
        (["--seed", 1], "--seed does not apply to contributions"),
        (["--keep", "Age", "-o", "a.png"], "--keep does not apply to a picture"),
        (["--kind", "importance", "-o", "a.png"], "use .csv"),
        (["--keep", "id"], "'id'"),
    ],
)
def test_a_bad_call_gets_a_message(explain, arguments, message):
    assert message in explain(gputree.bagging(FORMULA, TABLE, mfinal=2), *arguments, status=1).err
