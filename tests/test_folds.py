"""`xval` means the same wherever it is taken."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, StratifiedGroupKFold, TimeSeriesSplit

from gputree import bagging, bagging_cv, grid_search, rpart, rpart_batch
from tables import load, random_table

KYPHOSIS = ("Kyphosis ~ .", load("kyphosis"))


def test_more_folds_than_rows_leave_one_out():
    search = grid_search(*KYPHOSIS, {}, xval=100)
    assert sorted(search.folds[1]) == list(range(1, 82))
    assert_array_equal(bagging_cv(*KYPHOSIS, xval=100, mfinal=1).folds, search.folds[1])
    assert_array_equal(rpart(*KYPHOSIS, xval=100).cptable, rpart(*KYPHOSIS, xval=81).cptable)


def test_a_tree_and_a_grid_draw_the_same_folds():
    folds = grid_search(*KYPHOSIS, {}, xval=4, seed=3, stratify=False).folds
    assert_array_equal(rpart(*KYPHOSIS, xval=4, seed=3).cptable, rpart(*KYPHOSIS, xval=folds).cptable)
    assert np.bincount(folds[1]).tolist() == [0, 21, 20, 20, 20]


FORMULA, TABLE = random_table(0, 120, "anova")
SPLITTERS = [
    TimeSeriesSplit(3),
    TimeSeriesSplit(3, max_train_size=40, gap=5),
    ShuffleSplit(4, test_size=0.4, random_state=0),
    ShuffleSplit(1, train_size=0.5, test_size=0.3, random_state=0),
    RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
]


def refitted_errors(fit, table, pairs, **options):
    errors = []
    for train, test in pairs:
        model = fit(FORMULA, table.iloc[np.sort(train)], **options)
        errors.append(np.mean((model.predict(table.iloc[test]) - table.y.iloc[test]) ** 2))
    return errors


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_splitters_and_pairs_score_as_separate_fits(splitter):
    pairs = list(splitter.split(TABLE))
    expected = refitted_errors(rpart, TABLE, pairs, minsplit=8, xval=0)
    masks = [[np.isin(np.arange(120), side) for side in pair] for pair in pairs]
    lists = [[side.tolist() for side in pair] for pair in pairs]
    for xval in (splitter, pairs, iter(pairs), masks, np.array(masks), lists):
        search = grid_search(FORMULA, TABLE, {"minsplit": [8]}, xval=xval)
        assert_allclose(search.scores.loc[0], expected)
    again = grid_search(FORMULA, TABLE, {"minsplit": [8]}, xval=search.folds)
    assert_frame_equal(again.scores, search.scores)
    assert_frame_equal(search.refit().frame, rpart(FORMULA, TABLE, minsplit=8).frame)


@pytest.mark.parametrize("splitter", SPLITTERS[:3])
def test_ensembles_train_on_a_folds_own_rows_alone(splitter):
    expected = refitted_errors(bagging, TABLE, splitter.split(TABLE), mfinal=3, minsplit=8)
    search = grid_search(FORMULA, TABLE, {"mfinal": [3]}, model="bagging", xval=splitter, minsplit=8)
    assert_allclose(search.scores.loc[0], expected)
    result = bagging_cv(FORMULA, TABLE, xval=splitter, mfinal=3, minsplit=8)
    assert result.error == pytest.approx(np.mean(expected))  # the folds are of one size


def test_pairs_count_the_rows_as_given_and_a_splitter_those_in_use():
    table = TABLE.assign(y=TABLE.y.mask(TABLE.index % 7 == 0))
    pairs = list(TimeSeriesSplit(3).split(table))
    search = grid_search(FORMULA, table, {"minsplit": [8]}, xval=pairs)
    assert_allclose(search.scores.loc[0], refitted_errors(rpart, table, pairs, minsplit=8))
    assert search.folds[0][0].tolist() == [row for row in range(30) if row % 7]
    whole, used = (
        grid_search(FORMULA, own, {}, xval=TimeSeriesSplit(3)) for own in (table, table[table.y.notna()])
    )
    assert_frame_equal(whole.scores, used.scores)


def test_a_fold_that_holds_a_row_out_again_begins_a_repeat():
    pairs = [(range(40), range(40, 60)), (range(60), range(60, 70)), (range(50), range(50, 81))]
    search = grid_search(*KYPHOSIS, {}, xval=pairs)
    assert search.scores.columns.tolist() == [(1, 1), (1, 2), (2, 1)]
    predicted = search.predictions(0)
    assert predicted.notna().sum().tolist() == [30, 31]
    table = KYPHOSIS[1]
    assert predicted[2][50:].tolist() == rpart(KYPHOSIS[0], table[:50]).predict(table[50:]).tolist()


def test_a_splitter_gets_the_response_and_the_groups():
    table, groups = KYPHOSIS[1], np.arange(81) // 4
    splitter = StratifiedGroupKFold(3)
    folds = grid_search(*KYPHOSIS, {}, xval=splitter, groups=groups).folds[1]
    for number, (_, test) in enumerate(splitter.split(table, table.Kyphosis, groups), start=1):
        assert_array_equal(np.flatnonzero(folds == number), test)


def test_a_tree_takes_a_splitter():
    assert_array_equal(*(rpart(*KYPHOSIS, xval=xval).cptable for xval in (KFold(3), np.arange(81) // 27)))


@pytest.mark.parametrize("weights", [np.ones(120), np.arange(120.0) % 4])
@pytest.mark.parametrize("splitter", SPLITTERS)
def test_xerror_is_the_mean_loss_of_the_rows_held_out(splitter, weights):
    options = {"minsplit": 8, "cp": 0.02}
    fit = rpart(FORMULA, TABLE, xval=splitter, weights=weights, **options)
    cps, root_risk = fit.cptable.CP.to_numpy(), fit.frame.dev.iloc[0]
    cut = np.sqrt(cps[-1] * cps[-2]) * root_risk
    losses, rows = [], []
    for train, test in splitter.split(TABLE):
        tree = rpart(FORMULA, TABLE.iloc[train], weights=weights[train], xval=0, minsplit=8, cp=0)
        pruned = tree.prune(cut * weights[train].sum() / weights.sum() / tree.frame.dev.iloc[0])
        losses += list((pruned.predict(TABLE.iloc[test]) - TABLE.y.iloc[test]) ** 2)
        rows += list(test)
    mean = np.average(losses, weights=weights[rows])
    variance = np.average((losses - mean) ** 2, weights=weights[rows])
    expected = np.array([mean, np.sqrt(variance / len(set(rows)))]) * weights.sum() / root_risk
    assert_allclose(fit.cptable[["xerror", "xstd"]].iloc[-1], expected)


def test_xpred_has_no_value_for_a_row_that_is_never_held_out():
    predicted = rpart(*KYPHOSIS, xval=TimeSeriesSplit(2)).xpred()
    assert predicted[:27].isna().all(axis=None) and predicted[27:].notna().all(axis=None)
    with pytest.raises(ValueError, match="hold out no row twice"):
        rpart(*KYPHOSIS, xval=SPLITTERS[-1]).xpred()


def test_the_trees_of_a_batch_share_a_generator_of_pairs():
    entries = [{}, {"subset": np.arange(120) >= 10}]
    fits = rpart_batch(FORMULA, TABLE, entries, xval=TimeSeriesSplit(3).split(TABLE))
    for fit, entry in zip(fits, entries, strict=True):
        alone = rpart(FORMULA, TABLE, xval=TimeSeriesSplit(3).split(TABLE), **entry)
        assert_array_equal(fit.cptable, alone.cptable)


@pytest.mark.parametrize(
    ("xval", "options", "message"),
    [
        ([(range(50), range(49, 81))], {}, r"fold 1 of xval has 1 row\(s\) in both"),
        ([(range(50), [81])], {}, "position 81, outside the 81 rows"),
        ([(range(50), [-1])], {}, "position -1"),
        ([([0, 1, 1], [5])], {}, "position 1 more than once"),
        ([(range(50), [60.0])], {}, "whole row positions"),
        ([(range(50), [True, False])], {}, "masks of the 81 rows"),
        ([(range(50), [60]), ([], [60])], {}, "fold 2 of xval has no row in use to train on"),
        ([(range(50), [60])], {"subset": np.arange(81) < 55}, "no row in use to test on"),
        ([(range(50), [60], [70])], {}, "must be a pair"),
        ((np.arange(50), np.arange(50, 81)), {}, "in a list"),
        (iter([]), {}, "gave no folds"),
        (KFold, {}, "is the class KFold"),
        (KFold(3), {"repeats": 2}, "repeats is 2"),
        ([(range(50), [60])], {"groups": np.arange(81) % 10}, "one of the groups in both"),
        ([(range(50), [60])], {"weights": 1.0 * (np.arange(81) > 55)}, "all zero in the training rows"),
    ],
)
def test_bad_pairs_are_refused(xval, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        grid_search(*KYPHOSIS, {}, xval=xval, **options)
