"""Trees as text. tests/data/texts holds what rpart 4.1.24 printed, without the call and trailing spaces."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.tree import numbers
from gputree.tree.cut_digits import fewest_digits
from tables import DATA, load, random_table

RECORDED = {
    "kyphosis": ("Kyphosis ~ Age + Number + Start", "kyphosis", 0.01),
    "prices": ("Price ~ Mileage + Type + Country + Reliability", "cu.summary", 0.01),
    "claims": ("cbind(Holders, Claims) ~ District + Group + Age", "Insurance", 0.001),
    "stagec": ("Surv(pgtime, pgstat) ~ age + eet + g2 + grade + gleason + ploidy", "stagec", 0.01),
}


def step(x):
    return gputree.rpart("y ~ x", pd.DataFrame({"x": x, "y": [0.0] * 20 + [1.0] * 20}), xval=0)


@pytest.mark.parametrize("name", RECORDED)
def test_text_is_rparts(name):
    formula, data, cp = RECORDED[name]
    table = load(data)
    fit = gputree.rpart(formula, table, cp=cp, xval=np.arange(len(table)) % 10, factor_surrogates="rpart")
    shown = "\n".join([str(fit), fit.printcp(), fit.summary(), fit.summary(cp=0.05), ""]).splitlines()
    assert shown.count(f"rpart(formula = {formula})") == 3
    expected = (DATA / "texts" / f"{name}.txt").read_text().splitlines()
    assert [line.rstrip() for line in shown if not line.startswith("rpart(")] == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 10.5, -0.0], [" 1.0", "10.5", " 0.0"]),
        ([100000], ["1e+05"]),
        ([123456], ["123456"]),
        ([0.0001], ["1e-04"]),
        ([1234.5678, 1e-9], ["1.234568e+03", "1.000000e-09"]),
        ([np.nan, np.inf, -2], ["NaN", "Inf", " -2"]),
    ],
)
def test_numbers_take_rs_notation(values, expected):
    assert numbers.aligned(values) == expected


def test_groups_of_numbers_are_aligned_as_if_each_were_alone():
    rng = np.random.default_rng(0)
    values = rng.normal(size=600).round(3) * 10.0 ** rng.choice([-120, -5, 0, 0, 0, 2, 6], 600)
    values[:4] = np.nan, np.inf, -np.inf, 0
    groups = rng.integers(0, 250, 600)
    together = np.array(numbers.rounded(values, groups))
    for group in range(250):
        assert together[groups == group].tolist() == numbers.rounded(values[groups == group])


def test_a_cut_gets_the_fewest_digits_that_stay_within_its_room():
    cuts = np.array([1.23456789, 1.23456789, 1.23456789, 2.5, -np.inf, 0.1 + 0.2, 1.79769e308])
    room = np.array([0.5, 1e-5, 0, 0, 0, 0, 1e308])
    assert fewest_digits(cuts, room).tolist() == [4, 6, 9, 4, 4, 17, 6]


def test_text_shows_itself_at_a_prompt():
    fit = step(range(40))
    assert repr(fit) == str(fit)
    assert repr(fit.printcp()) == fit.printcp()
    assert repr(fit.summary()) == fit.summary()


@pytest.mark.parametrize(
    ("x", "cut"),
    [
        (np.arange(40) / 7, "2.785714"),
        (1.7e9 + np.arange(40), "1700000019.5"),
        (1 + np.arange(40) * 1e-9, "1.0000000195"),
        ([1.0] * 20 + [1 + 2**-52] * 20, "1.0000000000000002"),
        (pd.date_range("2020-01-01", periods=40, freq="2D"), "2020-02-09"),
    ],
)
def test_printed_cuts_separate_the_rows(x, cut):
    for fit in (step(x), pickle.loads(pickle.dumps(step(x)))):
        assert f"x< {cut} 20" in str(fit)
        assert f"x < {cut} to the left" in fit.summary()


def test_cuts_are_exact_when_nothing_is_known_of_the_rows():
    fit = step(np.arange(40) / 7)
    bare = gputree.Tree(replace(fit._state, training=None))
    assert float(bare.path(2)[2][1].removeprefix("x< ")) == fit.splits["threshold"][0]


def test_paths_have_four_digits_unless_more_are_needed():
    assert step(np.arange(40) / 7).path([1, 3]) == {1: ["root"], 3: ["root", "x>=2.786"]}
    assert step([1.00001] * 20 + [1.00002] * 20).path(2) == {2: ["root", "x< 1.000015"]}
    with pytest.raises(ValueError, match="no node 4"):
        step(range(40)).path([2, 4])


@pytest.mark.parametrize("y", [1.0, "a"])
def test_a_root_prints(y):
    with pytest.warns(gputree.GputreeWarning):
        fit = gputree.rpart("y ~ x", pd.DataFrame({"x": range(30), "y": y}))
    assert "1) root 30 0" in str(fit)
    assert "character(0)" in fit.printcp()
    assert "Node number 1: 30 observations\n" in fit.summary()
    assert "1 leaf" in fit._repr_html_()


def test_html_is_escaped():
    table = pd.DataFrame({"<i>": ["<script>"] * 20 + ["b"] * 20, "y": ["<u>"] * 20 + ["v"] * 20})
    page = gputree.rpart("y ~ `<i>`", table)._repr_html_()
    assert "&lt;i&gt;=&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script>", "<i>", "<u>"))


def test_html_of_a_large_tree_is_short():
    fit = gputree.rpart(*random_table(0, 1000, "anova"), cp=0, minsplit=2, xval=0)
    page = fit._repr_html_()
    assert len(fit.frame) > 500
    assert page.count("<tr") <= 128
    assert "are not shown" in page
