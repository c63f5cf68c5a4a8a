"""The worked examples of the rpart paper and of a textbook chapter on tree-based methods.

The paper is Therneau and Atkinson, "An Introduction to Recursive Partitioning Using the RPART Routines"
(2015). Where it has a misprint, the figure here is the one that R gives.
"""

import numpy as np
import pandas as pd
import pytest

import gputree
from compare import splits_of
from tables import load

STAGEC = "age + eet + g2 + grade + gleason + ploidy"
RELIABILITY = "Reliability ~ Price + Country + Mileage + Type"
PRICE = "Price/1000 ~ . - Rim - Tires - Model2"


def printed(figures):
    """Figures, each to be matched to its last printed digit."""
    return [pytest.approx(float(x), abs=0.501 * 10 ** -len(x.partition(".")[2])) for x in figures.split()]


def leaves(fit):
    return fit.frame[fit.frame["var"] == "<leaf>"]


def percent(fit):
    return (100 * fit.variable_importance / fit.variable_importance.sum()).round()


def test_stagec_classification():
    fit = gputree.rpart(f"pgstat ~ {STAGEC}", load("stagec"), method="class")
    assert list(fit.frame.loc[1, ["n", "dev"]]) == [146, 54]
    assert list(leaves(fit).index) == [2, 24, 50, 51, 13, 28, 29, 15]
    assert list(fit.cptable["CP"]) == printed(".104938 .055556 .027778 .018519 .010000")
    assert list(fit.cptable["nsplit"]) == [0, 3, 4, 6, 7]
    assert list(fit.cptable["rel_error"]) == printed("1.00000 .68519 .62963 .57407 .55556")

    best = splits_of(fit, 1, "primary", "competitor")
    assert list(best.index) == ["grade", "gleason", "ploidy", "g2", "age"]
    assert list(best.loc["grade", ["left", "threshold"]]) == ["<", 2.5]
    assert list(best["improve"]) == printed("10.35759 8.399574 7.656533 7.186766 1.388128")
    surrogates = splits_of(fit, 1, "surrogate")
    assert list(surrogates.index) == ["gleason", "ploidy", "g2", "age"]
    assert list(surrogates["improve"]) == printed(".863 .644 .630 .589")
    assert list(surrogates["adj"]) == printed(".672 .148 .115 .016")
    ploidy = splits_of(fit, 3, "surrogate").loc["ploidy"]
    assert list(ploidy[["improve", "adj", "count"]]) == printed(".962 .914 6")
    assert list(percent(fit).index) == ["g2", "grade", "gleason", "ploidy", "age", "eet"]
    assert list(percent(fit)) == [30, 28, 20, 13, 7, 2]


def test_car_reliability_by_gini():
    fit = gputree.rpart(RELIABILITY, load("cu.summary"))
    assert "n=85 (32 observations deleted due to missingness)" in str(fit)
    assert list(fit.cptable["CP"]) == printed(".30508475 .08474576 .05084746 .03389831 .01000000")
    best = splits_of(fit, 1, "primary", "competitor")
    assert list(best.index) == ["Country", "Type", "Price", "Mileage"]
    assert list(best["improve"]) == printed("15.22069 4.288063 3.200000 2.47619")
    assert best.loc["Country", "left"] == ("Germany", "Korea", "Mexico", "Sweden", "USA")
    assert list(splits_of(fit, 2, "primary").loc[["Type"], "improve"]) == printed("3.186567")
    assert list(percent(fit)) == [66, 22, 12]


def test_car_reliability_by_information():
    fit = gputree.rpart(RELIABILITY, load("cu.summary"), split="information", maxdepth=2)
    assert list(fit.cptable["CP"]) == printed(".30508475 .05084746 .01000000")
    primaries = fit.splits[fit.splits["role"] == "primary"]
    assert list(primaries["var"]) == ["Country", "Type"]
    assert list(primaries["improve"]) == printed("38.54125 9.280711")
    assert primaries["left"].iloc[1] == ("Large", "Medium", "Sporty", "Van")
    surrogates = splits_of(fit, 2, "surrogate")
    assert list(surrogates.index) == ["Price", "Country"]
    assert list(surrogates["improve"]) == printed(".879 .793")
    assert list(percent(fit)) == [73, 16, 11]


@pytest.mark.parametrize(
    ("options", "cut", "sizes", "figures"),
    [
        ({}, 8.5, [62, 19], "6.762 .1765 .2099"),
        ({"prior": [0.65, 0.35]}, 12.5, [46, 35], "10.897 .302 .3500"),
        ({"loss": [[0, 4], [3, 0]]}, 8.5, [62, 19], "5.077 .01961 .6296"),
    ],
)
def test_kyphosis(options, cut, sizes, figures):
    fit = gputree.rpart("Kyphosis ~ Age + Number + Start", load("kyphosis"), **options)
    root, split = fit.frame.loc[1], splits_of(fit, 1, "primary").loc["Start"]
    assert split["threshold"] == cut
    assert list(fit.frame.loc[[2, 3], "n"]) == sizes
    assert [split["improve"], root["complexity"], root["dev"] / 81] == printed(figures)


def test_kyphosis_surrogate():
    fit = gputree.rpart("Kyphosis ~ Age + Number + Start", load("kyphosis"))
    assert list(splits_of(fit, 1, "surrogate").loc[["Number"], "improve"]) == printed(".8025")


def test_car_prices():
    fit = gputree.rpart(PRICE, load("car90"))
    assert list(fit.frame.loc[[1, 2, 3], "n"]) == [105, 70, 35]
    assert [fit.frame.loc[1, "dev"]] == printed("7118.267")
    primaries = fit.splits[fit.splits["role"] == "primary"]
    assert list(primaries["var"]) == ["Disp", "Country", "Type", "HP.revs", "Disp"]
    assert list(primaries["threshold"].dropna()) == [156, 5550, 267.5]
    assert list(fit.cptable["CP"]) == printed(".46014608 .1179053 .11234341 .04449133 .03344936 .01000000")
    assert [fit.cptable["rel_error"].iloc[-1]] == printed(".2316645")
    improve = splits_of(fit, 1, "primary", "competitor")["improve"]
    assert improve["Disp2"] == pytest.approx(improve["Disp"], rel=1e-11)
    assert list(percent(fit)[["Wheel.base", "Front.Hd"]]) == [9, 1]


def test_car_prices_held_out_thresholds():
    held_out = gputree.rpart(PRICE, load("car90")).xpred()
    assert len(held_out) == 105
    assert list(held_out.columns) == printed(".73007304 .23292416 .11509076 .07069871 .03857728 .01828917")


def test_stagec_regression():
    fit = gputree.rpart(f"pgstat ~ {STAGEC}", load("stagec"))
    assert [fit.frame.loc[1, "dev"]] == printed("34.0274")
    assert list(fit.cptable["CP"]) == printed(
        ".152195 .054395 .032487 .019932 .018833 .017493 .013027 .010000"
    )
    assert list(fit.cptable["nsplit"]) == [0, 1, 3, 4, 5, 7, 8, 9]


def test_solder_skips():
    formula = "skips ~ Opening + Solder + Mask + PadType + Panel"
    fit = gputree.rpart(formula, load("solder.balance"), method="poisson", cp=0.05, maxcompete=2)
    assert list(fit.frame.loc[1, ["n", "dev", "yval"]]) == printed("720 6855.69 4.965278")
    assert list(leaves(fit)["yval"]) == printed("1.038308 4.542376 4.550696 10.39843 24.70042")
    assert list(fit.cptable["CP"]) == printed(".36602468 .14356853 .07081271 .05274593 .05000000")
    assert list(splits_of(fit, 1, "primary")["improve"]) == printed("2509.353")
    assert list(percent(fit)) == [58, 34, 8]


def test_stagec_survival():
    # The printed tree rests on R's rule for factor surrogates, which moves one row in node 12.
    fit = gputree.rpart(f"Surv(pgtime, pgstat) ~ {STAGEC}", load("stagec"), factor_surrogates="rpart")
    assert [fit.frame.loc[1, "dev"]] == printed("192.1111")
    assert list(leaves(fit).index) == [4, 10, 11, 24, 50, 51, 26, 27, 7]
    rates = ".1229835 .5304115 1.306994 .8007306 .9789825 2.171448 1.215623 2.705361 3.182232"
    assert list(leaves(fit)["yval"]) == printed(rates)
    assert list(leaves(fit.prune(0.016)).index) == [4, 5, 12, 13, 7]


FIFTEEN = pd.DataFrame(
    {
        "x1": range(1, 16),
        "x2": [*range(1, 7), *range(1, 7), 1, 2, 3],
        "x3": [np.nan, 22, 38, 12, np.nan, 48, 14, 32, 40, np.nan, 30, 46, 28, 34, 48],
        "y": list("123123123123121"),
    }
)
STAKES = {"prior": [0.2, 0.3, 0.5], "loss": [[0, 2, 2], [2, 0, 6], [1, 1, 0]], "xval": 0}


def test_fifteen_rows():
    fit = gputree.rpart("y ~ .", FIFTEEN, minsplit=5, minbucket=2, cp=0, **STAKES)
    assert list(fit.frame.loc[[1, 2, 3], "yval"]) == ["2", "2", "3"]
    assert list(fit.frame.loc[[1, 2, 3], "dev"]) == pytest.approx([13.5, 4, 7.4])
    best = splits_of(fit, 1, "primary", "competitor")
    assert list(best["threshold"].items()) == [("x3", 36), ("x2", 5.5), ("x1", 12.5)]
    assert list(best["improve"]) == printed("3.9876305 1.9121162 .2904946")
    assert list(best.loc["x3", ["left", "count"]]) == ["<", 12]
    surrogate = splits_of(fit, 1, "surrogate").loc["x2"]
    assert list(surrogate[["left", "threshold", "count"]]) == ["<", 2.5, 3]
    assert list(surrogate[["improve", "adj"]]) == printed(".8333 .6000")
    sides = fit.snip([2, 3]).predict(FIFTEEN, type="node")
    assert pd.crosstab(sides, FIFTEEN["y"]).to_numpy().tolist() == [[4, 4, 0], [2, 1, 4]]


def test_fifteen_rows_gini_under_altered_priors():
    # Splitting down to pure leaves gains the whole of the root's impurity.
    fit = gputree.rpart("y ~ x1", FIFTEEN, minsplit=2, cp=-1, **STAKES)
    assert fit.splits["improve"].sum() / 15 == pytest.approx(256 / 441)


def test_fifteen_rows_gain_at_every_cut():
    def gain(cut):
        table = FIFTEEN.assign(side=np.sign(FIFTEEN["x3"] - cut), constant=0)
        return (
            gputree.rpart("y ~ side + constant", table, minsplit=2, cp=-1, **STAKES).splits["improve"].iloc[0]
        )

    gains = [gain(cut) for cut in (13, 18, 25, 29, 31, 33, 36, 39, 43, 47)]
    assert gains == printed(".5488 1.1435 .4508 .7340 1.0083 1.9577 3.9876 2.6373 1.5571 .7361")


TRAIN = pd.DataFrame(
    {"x1": [1, 2, 2, 2, 2, 3, 4, 4, 4, 5], "x2": [4, 6, 5, 4, 3, 6, 6, 5, 4, 3], "y": list("1112211222")}
)
TEST = pd.DataFrame({"x1": [1, 0, 3, 4, 2, 1], "x2": [5, 5, 4, 3, 7, 4], "y": list("112212")})


def textbook(**options):
    return gputree.rpart("y ~ .", TRAIN, minsplit=2, minbucket=1, cp=0, xval=0, **options)


def test_textbook_tree():
    fit = textbook()
    primaries = fit.splits[fit.splits["role"] == "primary"]
    assert primaries[["node", "var", "left", "threshold"]].to_numpy().tolist() == [
        [1, "x2", ">=", 5.5],
        [3, "x1", "<", 1.5],
        [7, "x2", ">=", 4.5],
        [14, "x1", "<", 3],
    ]
    assert list(fit.frame.index) == [1, 2, 3, 6, 7, 14, 28, 29, 15]
    assert list(fit.frame["n"]) == [10, 3, 7, 1, 6, 2, 1, 1, 4]
    assert list(fit.frame["dev"]) == [5, 0, 2, 0, 1, 1, 0, 0, 0]
    assert list(fit.frame["complexity"]) == pytest.approx([0.6, 0, 0.2, 0, 0.1, 0.1, 0, 0, 0])


def test_textbook_impurity_by_depth():
    shares = [textbook(maxdepth=depth).predict(TRAIN, type="prob") for depth in (1, 2, 3, 4)]
    impurities = [1 - (p**2).sum(axis=1).mean() for p in shares]
    assert impurities == printed(".2857143 .1666667 .1666667 .0000000")


def test_textbook_weakest_links():
    links = textbook().weakest_links()
    assert pd.isna(links["node"].iloc[0])
    assert list(links["node"].iloc[1:]) == [7, 3, 1]
    assert list(links["alpha"].iloc[1:]) == pytest.approx([0.05, 0.1, 0.3])
    assert list(links["nsplit"]) == [4, 2, 1, 0]
    assert list(links["risk"]) == pytest.approx([0, 1, 2, 5])


def test_textbook_selection_by_test_set():
    fit = textbook()
    sequence = [fit, fit.snip([7]), fit.snip([3]), fit.snip([1])]
    assert ["".join(tree.predict(TEST)) for tree in sequence] == ["112211", "112211", "222212", "111111"]
    assert list(fit.prune_on(TEST).frame.index) == [1, 2, 3, 6, 7]
