"""Bagging: samples, averages, out-of-bag error and ordered pruning."""

import numpy as np
import pandas as pd
import pytest

import gputree
from ensembles import SMALL, assert_same_ensemble, noisy
from tables import METHODS, load, random_table, random_weights


@pytest.mark.parametrize("method", ["anova", "class", "poisson"])
def test_each_tree_is_rpart_on_its_sample(device, method):
    formula, table = random_table(1, 120, method)
    weights = random_weights(1, 120, "zeros")
    model = gputree.bagging(formula, table, mfinal=3, weights=weights, device=device, **SMALL)
    for tree, sample in zip(model.trees, model.samples, strict=True):
        assert len(sample) == np.count_nonzero(weights) and weights[sample].all()
        alone = gputree.rpart(
            formula, table.iloc[sample], weights=weights[sample], xval=0, maxcompete=0, device="cpu", **SMALL
        )
        pd.testing.assert_frame_equal(tree.frame, alone.frame)
        pd.testing.assert_frame_equal(tree.splits, alone.splits)
        pd.testing.assert_frame_equal(tree.cptable, alone.cptable)


@pytest.mark.parametrize("method", ["anova", "poisson", "exp"])
def test_numbers_are_averaged(device, method):
    formula, table = random_table(2, 100, method)
    model = gputree.bagging(formula, table, mfinal=4, device=device, **SMALL)
    each = np.array([tree.predict(table) for tree in model.trees])
    assert list(model.predict(table)) == pytest.approx(each.mean(axis=0))
    assert list(model.predict(table, mfinal=2)) == pytest.approx(each[:2].mean(axis=0))
    assert list(model.errorevol(table)) == pytest.approx(
        [model.evaluate(table, k).error for k in (1, 2, 3, 4)]
    )
    assert model.importance.sum() == pytest.approx(100)
    if method == "anova":
        assert model.evaluate(table).error == pytest.approx(((each.mean(axis=0) - table.y) ** 2).mean())
    with pytest.raises(ValueError, match="needs classes"):
        model.margins(table)


def test_regression_importance_is_the_drop_in_squares():
    model = gputree.bagging("a ~ .", noisy(), mfinal=3, **SMALL)
    drops = dict.fromkeys("bcy", 0.0)
    for frame in (tree.frame for tree in model.trees):
        for node, variable in frame["var"][frame["var"] != "<leaf>"].items():
            drops[variable] += frame.dev[node] - frame.dev[2 * node] - frame.dev[2 * node + 1]
    assert dict(model.importance) == pytest.approx(
        {k: 100 * v / sum(drops.values()) for k, v in drops.items()}
    )


def test_samples_are_uniform_positions_in_the_input_and_replay():
    table = noisy()
    table.loc[::5, "y"] = None
    model = gputree.bagging("y ~ .", table, mfinal=200, maxdepth=2, seed=3)
    counts = np.bincount(np.ravel(model.samples), minlength=300)
    assert not counts[::5].any()
    assert counts[table.y.notna()].std() == pytest.approx(200**0.5, rel=0.2)
    replay = gputree.bagging("y ~ .", table, samples=model.samples, maxdepth=2)
    assert_same_ensemble(model, replay, table)
    assert replay.oob_error == model.oob_error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": [[0, 300]]}, r"samples\[0\] holds 300"),
        ({"samples": [[0], [-1]]}, r"samples\[1\] holds -1"),
        ({"samples": [[0.5]]}, "whole row positions"),
        ({"samples": [1, 2]}, "sequence"),
        ({"samples": []}, "samples"),
        ({"samples": [[0, 1]], "mfinal": 2}, "holds only 1"),
        ({"samples": [[0]], "weights": np.arange(300)}, "weight 0"),
        ({"boos": True}, "unknown option 'boos'"),
    ],
)
def test_bad_samples_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gputree.bagging("y ~ .", noisy(), **options)


def out_of_bag(model, table):
    """Tree x row: each tree's predictions, and whether the row was left out of its sample."""
    each = np.array([tree.predict(table) for tree in model.trees])
    return each, np.array([~np.isin(np.arange(len(table)), sample) for sample in model.samples])


def test_out_of_bag_error():
    table, weights = noisy(), random_weights(0, 300, "fractional")
    model = gputree.bagging("a ~ .", table, mfinal=5, weights=weights)
    each, out = out_of_bag(model, table)
    judged = out.any(axis=0)
    squares = ((each * out).sum(axis=0)[judged] / out.sum(axis=0)[judged] - table.a[judged]) ** 2
    assert not judged.all()
    assert model.oob_error == pytest.approx(np.average(squares, weights=weights[judged]))

    model = gputree.bagging("y ~ .", table, mfinal=5)
    each, out = out_of_bag(model, table)
    common, rare = table.y.value_counts().index
    chosen = np.where(((each == rare) & out).sum(axis=0) > ((each == common) & out).sum(axis=0), rare, common)
    assert model.oob_error == pytest.approx((chosen != table.y)[out.any(axis=0)].mean())
    assert not hasattr(gputree.boosting("y ~ .", table, mfinal=1), "oob_error")


@pytest.mark.parametrize("margin", ["unsupervised", "supervised"])
def test_ordered_pruning_follows_guo_and_boukir(margin):
    train, test = load("Vehicle")[:300], load("Vehicle")[300:500]
    model = gputree.bagging("Class ~ .", train, mfinal=12, maxdepth=4)
    each, out = out_of_bag(model, train)
    shares = np.array([((each == label) & out).sum(axis=0) for label in model.classes]) / out.sum(
        axis=0
    ).clip(1)
    if margin == "supervised":
        own = np.array(model.classes)[:, None] == train.Class.to_numpy()
        margins = ((shares * own).sum(axis=0) - (shares * ~own).max(axis=0) + 1) / 2
    else:
        margins = np.sort(shares, axis=0)[-1] - np.sort(shares, axis=0)[-2]
    scores = ((each == train.Class.to_numpy()) & out) @ -np.log(margins.clip(1 / 12)) / out.sum(axis=1)
    order = np.argsort(-scores)
    ranked = gputree.bagging("Class ~ .", train, samples=[model.samples[at] for at in order], maxdepth=4)

    pruned = model.prune_by_margin(train, test, margin)
    assert list(pruned.pruning.tree) == list(order)
    assert list(pruned.pruning.score) == pytest.approx(scores[order])
    assert list(pruned.pruning.accuracy) == pytest.approx(list(1 - ranked.errorevol(test)))
    size = ranked.errorevol(test).idxmin()
    pd.testing.assert_frame_equal(pruned.predict(test, "votes"), ranked.predict(test, "votes", size))
    np.testing.assert_array_equal(pruned.samples, ranked.samples[:size])
    with pytest.raises(ValueError, match="cannot be extended"):
        pruned.extend(train, 20)
    with pytest.raises(ValueError, match="differs from"):
        model.prune_by_margin(test, train)


@pytest.mark.parametrize("method", METHODS)
def test_folds_equal_separate_fits(device, method):
    formula, table = random_table(7, 90, method)
    result = gputree.bagging_cv(formula, table, xval=3, mfinal=3, device=device, **SMALL)
    errors = []
    for fold in (1, 2, 3):
        held_out = result.folds == fold
        model = gputree.bagging(formula, table, subset=~held_out, mfinal=3, device="cpu", **SMALL)
        pd.testing.assert_series_equal(
            result.predicted[held_out], model.predict(table[held_out]), check_exact=True
        )
        errors.append(model.errorevol(table[held_out]))
    assert list(result.errorevol) == pytest.approx(np.mean(errors, axis=0))
    assert result.error == pytest.approx(result.errorevol[3])


def test_extending_and_a_small_budget_change_nothing():
    formula, table = random_table(8, 200, "exp")
    whole = gputree.bagging(formula, table, mfinal=40, **SMALL)
    extended = gputree.bagging(formula, table, mfinal=15, **SMALL).extend(
        table, 40, memory=200_000, threads=1
    )
    assert_same_ensemble(whole, extended, table)
    assert whole.oob_error == extended.oob_error
    assert_same_ensemble(whole, whole.extend(table, 40), table)


@pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")
def test_a_rare_class_keeps_its_column():
    rare = pd.DataFrame({"x": range(41), "y": ["a"] * 20 + ["b"] * 20 + ["c"]})
    assert list(gputree.bagging("y ~ x", rare, mfinal=10).predict(rare, "prob")) == ["a", "b", "c"]
    for cross_validate in (gputree.bagging_cv, gputree.boosting_cv):
        confusion = cross_validate("y ~ x", rare, xval=41, mfinal=3).confusion
        assert confusion.sum().to_dict() == {"a": 20, "b": 20, "c": 1}


def test_trees_spread_over_a_cluster_are_the_same():
    distributed = pytest.importorskip("distributed")
    formula, table = random_table(9, 150, "class")
    local = gputree.bagging(formula, table, mfinal=30, **SMALL)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            dashboard_address=None,
            host="127.0.0.1",
            protocol="tcp",
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # or its health page would take 8787
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        spread = gputree.bagging(formula, table, mfinal=19, client=client, **SMALL)
        assert_same_ensemble(local, spread.extend(table, 30, client=client), table)


@pytest.mark.parametrize("options", [{}, {"prior": [0.2, 0.3, 0.5]}])
def test_probabilities_are_the_mean_of_the_leaves_and_the_class_is_the_vote(device, options):
    formula, table = random_table(3, 150, "class")
    model = gputree.bagging(formula, table, mfinal=7, device=device, **options, **SMALL)
    leaves = [tree.predict(table, "prob") for tree in model.trees]
    for size in (3, 7):
        pd.testing.assert_frame_equal(model.predict(table, "prob", size), sum(leaves[:size]) / size)
    votes, chosen = model.predict(table, "votes"), model.predict(table)
    pd.testing.assert_frame_equal(model.predict(table, "share"), votes / 7)
    assert [votes.loc[row, label] for row, label in chosen.items()] == list(votes.max(axis=1))


def test_a_grid_scores_the_leaves_probabilities(tmp_path):
    table, folds = noisy(), np.arange(300) % 2
    options = {"model": "bagging", "xval": folds, "metric": "brier", "checkpoint": tmp_path, **SMALL}
    model = gputree.bagging("y ~ .", table[1::2], mfinal=5, **SMALL)
    expected = [
        ((model.predict(table[::2], "prob", size).u - (table.y[::2] == "u")) ** 2).mean() for size in (2, 5)
    ]
    for _ in range(2):  # the second resumes
        assert list(
            gputree.grid_search("y ~ .", table, {"mfinal": [2, 5]}, **options).scores.iloc[:, 0]
        ) == pytest.approx(expected)
