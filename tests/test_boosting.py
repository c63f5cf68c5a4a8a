"""Boosting: the algorithm, the ways to stop and go on, and what it says when it cannot learn."""

import functools
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gputree
from ensembles import SMALL, STUMPS, assert_same_ensemble, noisy
from tables import load, random_table, random_weights

EASY = pd.DataFrame({"x": range(40), "y": ["a"] * 20 + ["b"] * 20})


def plain_boosting(formula, table, first, coeflearn, rate, n_rounds):
    """AdaBoost as the papers state it, one call of rpart a round."""
    rivals = table.y.nunique() - 1 if coeflearn == "zhu" else 1
    weights, says = first / first.sum(), []
    for _ in range(n_rounds):
        tree = gputree.rpart(formula, table, weights=weights, xval=0, device="cpu", **SMALL)
        wrong = np.asarray(tree.predict(table)) != np.asarray(table.y)
        error = weights[wrong].sum()
        assert 0 < error < rivals / (rivals + 1)
        says.append(rate * math.log(rivals * (1 - error) / error) / (2 if coeflearn == "breiman" else 1))
        weights = weights * np.exp(says[-1] * wrong)
        weights /= weights.sum()
    return says


@pytest.mark.parametrize(
    ("coeflearn", "rate", "kind"),
    [("breiman", 1, "fractional"), ("freund", 0.3, "zeros"), ("zhu", 1, "zeros")],
)
def test_reweighting_follows_the_papers(device, coeflearn, rate, kind):
    formula, table = random_table(3, 150, "class")
    weights = random_weights(3, 150, kind)
    given = weights.copy()
    model = gputree.boosting(
        formula, table, mfinal=4, boos=False, coeflearn=coeflearn, learning_rate=rate, weights=given,
        device=device, **SMALL,
    )  # fmt: skip
    assert model.weights == pytest.approx(
        plain_boosting(formula, table, weights, coeflearn, rate, 4), rel=1e-9
    )
    np.testing.assert_array_equal(given, weights)


@pytest.mark.parametrize("boos", [True, False])
def test_the_device_and_threads_change_nothing(device, boos):
    formula, table = random_table(4, 200, "class")
    options = {"mfinal": 4, "boos": boos, "coeflearn": "zhu", **SMALL}
    model = gputree.boosting(formula, table, device=device, threads=2, **options)
    assert model.device.startswith(device)
    assert_same_ensemble(model, gputree.boosting(formula, table, device="cpu", threads=1, **options), table)


@pytest.mark.parametrize("boos", [True, False])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(50_001, 1), (20_000, 3), (3000, 23)])
def test_threads_that_share_a_round_change_nothing(monkeypatch, boos, n_rows, n_columns):
    rng = np.random.default_rng(n_columns)
    x = rng.normal(size=(n_rows, n_columns)).round(2)
    table = pd.DataFrame(x).add_prefix("x").mask(rng.random(x.shape) < 0.05)
    table["y"] = np.where(np.sin(3 * x[:, 0]) + x[:, -1] > rng.normal(size=n_rows), "a", "b")
    options = {"boos": boos, "maxdepth": 4, "cp": -1, "device": "cpu"}
    expected = gputree.boosting("y ~ .", table, mfinal=6, threads=1, **options)
    monkeypatch.setattr("gputree_kernels.cpu.backend._DESCENTS_PER_CALL", 7000)
    for threads in (2, 5):
        model = gputree.boosting("y ~ .", table, mfinal=3, threads=threads, **options)
        assert_same_ensemble(model.extend(table, 6, device="cpu", threads=threads), expected, table)


def test_a_resample_is_scored_on_all_rows():
    table = noisy()
    model = gputree.boosting("y ~ .", table, mfinal=6, coeflearn="freund", **STUMPS)
    weights = np.full(300, 1 / 300)
    for tree, say in zip(model.trees, model.weights, strict=True):
        assert (tree.frame.n[1], tree.frame.wt[1]) == (300, 300)
        wrong = np.asarray(tree.predict(table)) != table.y.to_numpy()
        error = weights[wrong].sum()
        assert say == pytest.approx(math.log((1 - error) / error) if error < 0.5 else 0.004000005)
        weights = weights * np.exp(say * wrong) if error < 0.5 else np.ones(300)
        weights /= weights.sum()


def test_rows_are_drawn_in_proportion_to_their_weight():
    table = noisy(4000)
    weights = np.where(table.y == "u", 4.0, 1.0)
    model = gputree.boosting("y ~ .", table, mfinal=1, weights=weights, **STUMPS)
    expected = weights[table.y == "u"].sum() / weights.sum()
    assert model.trees[0].frame.prob_u[1] == pytest.approx(expected, abs=0.02)


def test_rows_of_weight_zero_are_never_drawn():
    table, kept = noisy(), np.arange(300) % 4 > 0
    model = gputree.boosting("y ~ .", table, mfinal=8, weights=kept * 1.0, **SMALL)
    assert_same_ensemble(model, gputree.boosting("y ~ .", table[kept], mfinal=8, **SMALL), table)


def test_the_seed_decides_the_resamples():
    first, again, other = (gputree.boosting("y ~ .", noisy(), mfinal=5, seed=seed) for seed in (1, 1, 2))
    assert list(first.weights) == list(again.weights) != list(other.weights)


@pytest.mark.parametrize("boos", [True, False])
def test_folds_in_one_batch_equal_separate_fits(device, boos):
    formula, table = random_table(5, 120, "class")
    weights, folds = random_weights(5, 120, "zeros"), np.arange(120) % 3
    options = {"mfinal": 4, "boos": boos, "coeflearn": "zhu", **SMALL}
    result = gputree.boosting_cv(formula, table, xval=folds, weights=weights, device=device, **options)
    wrong = np.empty((4, 120))
    for fold in range(3):
        model = gputree.boosting(
            formula, table, subset=folds != fold, weights=weights, device="cpu", **options
        )
        held_out = table[folds == fold]
        pd.testing.assert_series_equal(result.predicted[folds == fold], model.predict(held_out))
        for size in range(4):
            wrong[size, folds == fold] = np.asarray(model.predict(held_out, mfinal=size + 1)) != np.asarray(
                held_out.y
            )
    assert list(result.errorevol) == pytest.approx(wrong @ weights / weights.sum())
    assert result.error == pytest.approx(result.errorevol[4])


def test_samme_counts_only_the_classes_of_a_folds_own_rows():
    table = noisy(90)
    table.loc[0, "y"] = "w"
    folds, options = np.arange(90) % 3, {"mfinal": 20, "coeflearn": "zhu", "boos": False, **STUMPS}
    result = gputree.boosting_cv("y ~ .", table, xval=folds, **options)
    alone = gputree.boosting("y ~ .", table[folds != 0], **options)
    assert list(result.predicted[folds == 0]) == list(alone.predict(table[folds == 0]))


def test_a_small_budget_runs_the_folds_in_groups():
    options = {"xval": 10, "mfinal": 5, "threads": 1, **STUMPS}
    whole, grouped = (gputree.boosting_cv("y ~ .", noisy(), memory=m, **options) for m in (None, 150_000))
    pd.testing.assert_series_equal(whole.predicted, grouped.predicted)
    pd.testing.assert_series_equal(whole.errorevol, grouped.errorevol)
    with pytest.raises(gputree.MemoryBudgetError, match="needs"):
        gputree.boosting_cv("y ~ .", noisy(), memory=1000, **options)


@pytest.mark.parametrize("boos", [True, False])
def test_extending_equals_a_longer_fit(device, boos):
    formula, table = random_table(6, 120, "class")
    options = {"boos": boos, "coeflearn": "zhu", "weights": random_weights(6, 120, "zeros"), **SMALL}
    short = gputree.boosting(formula, table, mfinal=2, device=device, **options)
    assert_same_ensemble(short.extend(table, 4), gputree.boosting(formula, table, mfinal=4, **options), table)
    assert len(short.trees) == 2


def test_extending_refuses_other_rows_and_fewer_trees():
    table = noisy()
    model = gputree.boosting("y ~ .", table, mfinal=3)
    for other in (table[::-1], table[1:], table.assign(a=table.a + 1), table.rename(columns={"a": "d"})):
        with pytest.raises(ValueError, match="differs from"):
            model.extend(other, 5)
    with pytest.raises(ValueError, match="mfinal"):
        model.extend(table, 2)


def test_early_stopping_keeps_the_best_size(tmp_path):
    train, test = noisy()[:200], noisy()[200:]
    model = gputree.boosting(
        "y ~ .", train, mfinal=2000, validation=test, patience=50, metric="error", **SMALL
    )
    curve = gputree.boosting("y ~ .", train, mfinal=len(model.trees), **SMALL).errorevol(test)
    pd.testing.assert_series_equal(model.validation_error, curve)
    assert model.best_mfinal == curve.idxmin() == len(model.trees) - 50
    best = gputree.boosting("y ~ .", train, mfinal=model.best_mfinal, **SMALL)
    model.save(tmp_path / "model")
    for each in (model, gputree.load(tmp_path / "model")):
        pd.testing.assert_frame_equal(each.predict(test, "prob"), best.predict(test, "prob"))
        pd.testing.assert_series_equal(each.importance, best.importance)
        assert each.evaluate(test).error == curve.min()
    resumed = best.extend(train, 2000, validation=test, patience=50, metric="error")
    pd.testing.assert_series_equal(resumed.validation_error, curve)


def test_validation_and_extension_with_x_and_y():
    x, y = noisy()[["a", "b", "c"]].to_numpy(), noisy().y.to_numpy() == "u"
    model = gputree.boosting(x[:200], y[:200], mfinal=9, validation=(x[200:], y[200:]))
    pd.testing.assert_series_equal(model.validation_error, model.errorevol(x[200:], y=y[200:]))
    assert model.extend(x[:200], 12, y=y[:200]).best_mfinal == 12
    with pytest.raises(ValueError, match="pair"):
        gputree.boosting(x, y, validation=x)


@pytest.mark.parametrize("boos", [True, False])
def test_five_thousand_noisy_rounds_stay_finite_and_hold_only_trees(boos):
    table, options = (
        noisy(),
        {"boos": boos, "coeflearn": "freund", "maxdepth": 2, "cp": -1, "maxsurrogate": 0},
    )
    gputree.boosting("y ~ .", table, mfinal=2, **options)
    tracemalloc.start()
    model = gputree.boosting("y ~ .", table, mfinal=5000, **options)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    tree_bytes = sum(array.nbytes for array in model._state.model.trees)
    assert held < 2 * tree_bytes + 2**19  # arrays grow by doubling
    assert peak < 6 * tree_bytes + 2**19
    assert (model.weights > 0).all()
    for values in (model.weights, model.importance, model.predict(table, "prob"), model.margins(table)):
        assert np.isfinite(np.asarray(values)).all()


@pytest.mark.parametrize("labels", [("a", "b"), (0, 1), (False, True)])
@pytest.mark.parametrize(
    ("coeflearn", "say"), [("breiman", 3.453377), ("freund", 6.906755), ("zhu", 6.906755)]
)
def test_a_perfect_tree_has_a_finite_say(labels, coeflearn, say):
    table = EASY.assign(y=np.repeat(labels, 20))
    model = gputree.boosting("y ~ x", table, mfinal=3, boos=False, coeflearn=coeflearn)
    assert model.weights == pytest.approx([say] * 3)
    assert list(model.predict(table)) == list(table.y)


@pytest.mark.parametrize("boos", [True, False])
@pytest.mark.parametrize(
    ("table", "options", "reason"),
    [
        (pd.DataFrame({"x": [1] * 40, "y": ["a", "b"] * 20}), {}, "no predictor improves"),
        (EASY, {"cp": 1}, "cp=1"),
        (EASY.assign(y="a"), {"coeflearn": "zhu"}, "every row has the class 'a'"),
        (EASY[:1], {}, "every row has the class 'a'"),
    ],
)
def test_an_ensemble_of_roots_says_why(boos, table, options, reason):
    with pytest.warns(gputree.GputreeWarning, match=f"only a root: .*{reason}"):
        model = gputree.boosting("y ~ x", table, mfinal=3, boos=boos, **options)
    assert model.predict(table, "prob").sum(axis=1).tolist() == pytest.approx([1] * len(table))
    assert model.importance.tolist() == [0]


def test_m1_that_keeps_hitting_the_clamp_points_to_samme(recwarn):
    options = {"mfinal": 10, "boos": False, **STUMPS}
    gputree.boosting("Class ~ .", load("Vehicle"), coeflearn="zhu", **options)
    assert not recwarn
    with pytest.warns(gputree.GputreeWarning, match="10 of 10 rounds.*SAMME"):
        model = gputree.boosting("Class ~ .", load("Vehicle"), **options)
    assert model.weights == pytest.approx([0.002000003] * 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mfinal": 0}, "mfinal"),
        ({"mfinal": 10**9}, "mfinal"),
        ({"coeflearn": "samme"}, "coeflearn"),
        ({"boos": "no"}, "boos"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"patience": 5}, "patience needs a validation"),
        ({"validation": EASY[["x"]]}, "'y'"),
        ({"method": "anova"}, "method must be 'class'"),
        ({"mfinl": 3}, "did you mean 'mfinal'"),
        ({"device": ["cpu"]}, "device"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gputree.boosting("y ~ x", EASY, **options)


def test_fractions_are_not_taken_for_classes():
    with pytest.raises(ValueError, match="fractions: use gradient_boosting or bagging"):
        gputree.boosting("a ~ .", noisy())


def test_a_measurement_in_whole_numbers_is_not_taken_for_classes():
    table = noisy().assign(y=lambda table: (45 + 9 * table.a).round())
    grid = functools.partial(gputree.grid_search, grid={"mfinal": [2]}, model="boosting")
    for fit in (gputree.boosting, gputree.boosting_cv, grid):
        with pytest.raises(ValueError, match="different numbers: use gradient_boosting"):
            fit("y ~ .", table)
    with pytest.raises(ValueError, match=r"1,000 classes.*gradient_boosting"):
        gputree.boosting("a ~ .", noisy(3000))
    options = {"mfinal": 2, "coeflearn": "zhu"}
    assert len(gputree.boosting("y ~ .", table, method="class", **options).classes) == table.y.nunique()
    assert len(gputree.boosting("factor(y) ~ .", table, **options).classes) == table.y.nunique()
    assert len(gputree.boosting("y ~ .", table.assign(y=table.y.clip(41, 50)), **options).classes) == 10
