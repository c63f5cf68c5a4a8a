"""Inputs on which R's rpart goes wrong, each with the right result. docs/differences.md describes them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gputree
from compare import splits_of
from gputree.notices import GputreeWarning
from naive_methods import rescaled_time
from tables import load, random_folds

NA = np.nan


def rows(**columns):
    """A table with a constant predictor, which keeps the rows that have no other."""
    return pd.DataFrame(columns).assign(constant=0)


def grow(columns, formula="y ~ .", **options):
    full_size = {"minsplit": 2, "minbucket": 1, "cp": 0, "xval": 0}
    return gputree.rpart(formula, rows(**columns), **full_size | options)


def test_cross_validation_reads_the_loss_matrix_as_true_by_predicted():
    fit = grow({"x": range(1, 7), "y": list("aaaabb")}, loss=[[0, 1], [5, 0]], xval=[1, 2] * 3)
    assert list(fit.cptable["xerror"]) == approx([1, 0.25])
    assert list(fit.cptable["xstd"]) == approx(np.sqrt([4 - 16 / 6, 1 - 1 / 6]) / 4)


STAYING = {"x": [1, 2, 3, 4, 5, 6, NA, NA], "y": [0, 0, 0, 8, 8, 8, 0, 8]}


def test_held_out_row_that_stays_has_its_own_loss():
    assert grow(STAYING, usesurrogate=0, xval=[1, 2] * 4).cptable["xerror"].iloc[1] == approx(1.0625)


def test_rows_that_stay_count_in_the_risk():
    table = grow(STAYING, usesurrogate=0).cptable
    assert list(table["CP"]) == approx([0.75, 0])
    assert list(table["rel_error"]) == approx([1, 0.25])


def test_held_out_row_stays_without_a_majority():
    fit = grow({"x": [1, 2, 3, 4, NA, 1, 4], "y": [0, 0, 8, 8, 0, 0, 8]}, xval=[1, 1, 1, 1, 2, 2, 2])
    assert fit.xpred().iloc[4, -1] == approx(4)


def test_without_surrogates_a_row_stays_in_prediction_too():
    fit = grow({"x": [1, 2, 3, 4, NA], "y": [0, 8, 8, 8, 0]}, maxsurrogate=0)
    assert fit.where.iloc[4] == 1
    assert list(fit.predict(rows(x=[NA]))) == approx([4.8])


def test_perfect_factor_surrogate_is_kept():
    columns = {"x": [1, 2, 3, 4, 5, 6, 7, NA], "z": list("aaabbbba"), "y": [0, 0, 0, 8, 8, 8, 8, 0]}
    fit = grow(columns, cost=[1, 2, 1])
    assert list(splits_of(fit, 1, "surrogate").loc["z", ["improve", "adj", "count"]]) == approx([1, 1, 1])
    assert fit.where.iloc[7] == 2
    assert fit.variable_importance["z"] == approx(fit.variable_importance["x"])

    like_r = grow(columns, cost=[1, 2, 1], factor_surrogates="rpart", maxdepth=1)
    assert like_r.frame.loc[1, "nsurrogate"] == 0
    assert like_r.where.iloc[7] == 3


@pytest.mark.parametrize(("low", "high"), [(1, 1 + 2**-52), (1e308, 1.5e308)])
def test_cut_separates_its_neighbours(low, high):
    fit = grow({"x": [low, low, high, high], "y": [0, 0, 1, 1]})
    assert low < fit.splits["threshold"].iloc[0] <= high
    assert list(fit.predict(rows(x=[low, high]))) == approx([0, 1])


def test_information_with_fractional_weights():
    fit = grow({"x": [1, 2, 3, 4], "y": list("aabb")}, weights=[0.3, 0.6, 0.1, 0.1], split="information")
    assert list(fit.splits.iloc[0][["threshold", "improve"]]) == approx([2.5, 0.5216], abs=5e-5)


def test_minsplit_one():
    fit = gputree.rpart("y ~ x", rows(x=[1, 2, 3, 4], y=[0.1, 0.2, 0.7, 0.9]), minsplit=1, cp=0, xval=0)
    assert fit.cptable["nsplit"].iloc[-1] == 3


def test_prediction_follows_the_majority_by_weight():
    fit = grow({"x": [1, 2, 3, 4, NA], "y": [0, 8, 8, 8, 0]}, weights=[5, 1, 1, 1, 1])
    assert fit.where.iloc[4] == 2
    assert list(fit.predict(rows(x=[NA]))) == approx([0])


def test_infinity_is_a_number_in_fitting_and_prediction():
    fit = grow({"x": [1, 2, 3, 4, np.inf], "y": [0, 0, 0, 8, 8]})
    assert list(fit.where) == [2, 2, 2, 3, 3]
    assert list(fit.predict(rows(x=[-np.inf, np.inf]))) == approx([0, 8])


def test_small_gain_counts_beside_a_huge_one():
    fit = grow({"x": [1, 2, 3, 4], "y": list("abcd")}, weights=[1e12, 1e12, 1, 1], cp=-1)
    assert list(fit.predict()) == list("abcd")


def test_constant_response_is_not_split():
    with pytest.warns(GputreeWarning, match="only a root"):
        assert list(grow({"x": [1, 2, 3], "y": [0.1] * 3}).frame.index) == [1]


@pytest.mark.parametrize("cp", [-1, 0])
def test_constant_node_does_not_end_growth_elsewhere(cp):
    columns = {"x": range(1, 9), "z": [NA, 6, 1, 4, 3, 7, 2, 5], "y": [0.1, 0.1, 0.1, 0.1, 5, 6, 7, 8]}
    assert len(grow(columns, weights=[2, 2, 2, 2, 3, 2, 1, 3], cp=cp).frame) == 9


def levels_by_class(n_levels):
    level = np.arange(5 * n_levels) % n_levels
    return {"g": [f"L{k:02d}" for k in level], "y": np.array(list("pqr"))[level % 3]}


def test_many_levels_with_three_classes_finish():
    columns = levels_by_class(60)
    with pytest.warns(GputreeWarning):
        fit = grow(columns)
    assert not fit.splits["exact"].iloc[0]
    assert list(fit.predict()) == list(columns["y"])


def test_few_levels_with_three_classes_are_exact():
    assert list(grow(levels_by_class(12)).splits["exact"]) == [True, True]


def test_probabilities_with_light_classes():
    with pytest.warns(GputreeWarning, match="only a root"):
        fit = grow({"x": [1, 2, 3, 4], "y": list("aaab")}, weights=[0.25] * 4, minsplit=5)
    assert list(fit.predict(type="prob").iloc[0]) == approx([0.75, 0.25])


STEP = [0] * 5 + [1] * 5
RANKED = {"a": [1, 1, 2, 2, 1, 1, 2, 2, 2, 2], "b": [1, 1, 1, 1, 2, 1, 2, 2, 2, 2], "c": STEP, "y": STEP}


def test_single_competitor_is_kept():
    assert splits_of(grow(RANKED, maxcompete=1), 1, "competitor")["improve"].to_dict() == approx({"b": 0.36})


def test_two_surrogates_are_kept():
    assert list(splits_of(grow(RANKED | {"e": STEP}, maxsurrogate=2), 1, "surrogate").index) == ["e", "b"]


@pytest.mark.parametrize("shift", [0, -1])
def test_start_stop_survival(shift):
    start, stop = np.array([1, 1, 2, 2, 3, 1]) + shift, np.arange(3, 9) + shift
    status = np.array([1, 0, 1, 1, 0, 1])
    # Each interval has one event. They end at 3, 5, 6 and 8, and hold 8, 9, 3 and 3 units of time at risk.
    expected = np.array([[2, 0, 0, 0], [2, 1, 0, 0], [1, 2, 0, 0], [1, 2, 1, 0], [0, 2, 1, 1], [2, 2, 1, 2]])
    expected = expected @ [1 / 8, 1 / 9, 1 / 3, 1 / 3]
    assert rescaled_time(start, stop, status) == approx(expected)

    columns = {"x": range(6), "start": start, "stop": stop, "status": status, "expected": expected}
    fit = grow(columns, "Surv(start, stop, status) ~ x")
    rates = grow(columns, "cbind(expected, status) ~ x")
    assert len(fit.frame) > 1
    assert fit.frame[["n", "dev", "yval"]].to_numpy() == approx(rates.frame[["n", "dev", "yval"]].to_numpy())


def test_ordered_level_at_the_cut_goes_low():
    x = pd.Categorical(list("aaccbac"), list("abc"), ordered=True)
    fit = grow({"x": x, "y": [0, 0, 8, 8, 0, 0, 8]}, xval=[1, 1, 1, 1, 2, 2, 2])
    assert fit.xpred().iloc[4, -1] == approx(0)


def test_poisson_residuals():
    with pytest.warns(GputreeWarning, match="only a root"):
        fit = grow({"x": range(4), "y": [1, 3, 0, 4]}, method="poisson", minsplit=5)
    usual = np.array([-1, 1, -2, 2])
    deviance = 2 * (np.array([np.log(1 / 2), 3 * np.log(3 / 2), 0, 4 * np.log(2)]) - usual)
    assert list(fit.residuals()) == approx(usual)
    assert list(fit.residuals("pearson")) == approx(usual / np.sqrt(2))
    assert list(fit.residuals("deviance")) == approx(np.sign(usual) * np.sqrt(deviance))


def test_probabilities_with_an_empty_last_class():
    fit = grow({"x": range(4), "y": pd.Categorical(list("aabb"), list("abc"))})
    prob = fit.predict(rows(x=[0, 3]), type="prob")
    assert prob[["a", "b"]].to_numpy() == approx(np.eye(2))
    assert list(prob.sum(axis=1)) == approx([1, 1])


def test_only_the_first_class_occurs():
    with pytest.warns(GputreeWarning):
        fit = grow({"x": range(4), "y": pd.Categorical(list("aaaa"), list("ab"))})
    assert list(fit.predict()) == list("aaaa")


COSTLY = {"a": range(1, 9), "b": [1, 1, 1, 2, 1, 2, 2, 2], "y": [0, 0, 0, 0, 8, 8, 8, 8]}


def test_held_out_predictions_use_costs():
    fit = grow(COSTLY, cost=[100, 1, 1], maxdepth=1, xval=[1, 2] * 4)
    error = ((fit.xpred().iloc[:, -1] - COSTLY["y"]) ** 2).sum() / 128
    assert [error, fit.cptable["xerror"].iloc[-1]] == approx([10 / 9, 10 / 9])


def test_held_out_predictions_ignore_later_fits():
    fit = grow(COSTLY, xval=[1, 2] * 4)
    before = fit.xpred()
    grow({"x": range(8), "y": 2 ** np.arange(8)}, xval=2).xpred()
    pd.testing.assert_frame_equal(fit.xpred(), before)


def test_held_out_predictions_leave_the_thresholds_alone():
    thresholds = np.array([0.5, 0.1])
    assert grow(COSTLY, xval=[1, 2] * 4).xpred(thresholds).shape == (8, 2)
    assert list(thresholds) == [0.5, 0.1]


def test_root_only_tree_has_a_true_xerror():
    full = gputree.rpart("Species ~ .", load("iris"), xval=random_folds(0, 150))
    with pytest.warns(GputreeWarning, match="only a root"):
        root = gputree.rpart("Species ~ .", load("iris"), cp=1, xval=random_folds(0, 150))
    assert len(root.frame) == 1
    assert root.cptable["xerror"].iloc[0] >= 1
    assert list(root.cptable.iloc[0][["xerror", "xstd"]]) == approx(
        list(full.cptable.iloc[0][["xerror", "xstd"]])
    )


def test_priors_need_only_sum_to_one_within_rounding():
    fit = gputree.rpart("Species ~ .", load("iris"), prior=[0.01, 0.29, 0.70], xval=0)
    assert fit.frame.loc[1, "dev"] == approx(150 * 0.3)


def test_events_of_zero_weight_in_a_node_of_rate_zero():
    columns = {"x": [1, 2, 1.5, 4, 5], "y": [0, 0, 1, 3, 3]}
    fit = grow(columns, method="poisson", shrink=0, weights=[1, 1, 0, 1, 1])
    assert list(fit.frame.loc[[2, 3], "dev"]) == approx([0, 0])
    assert fit.cptable["CP"].iloc[0] == approx(1)
