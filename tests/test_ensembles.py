"""What all ensembles share: adabag's results, the inputs that it gets wrong, votes, plots and Ctrl-C.

tests/data/recorded_ensembles.jsonl holds results of adabag. Every third row is held out.
"""

import itertools
import json
import math
import signal

import numpy as np
import pandas as pd
import pytest

import gputree
from ensembles import SMALL, STUMPS, assert_same_ensemble, noisy
from gputree.engine.progress import Progress
from tables import DATA, load, random_table

RECORDED = [json.loads(line) for line in (DATA / "recorded_ensembles.jsonl").read_text().splitlines()]
both_models = pytest.mark.parametrize("fit", [gputree.boosting, gputree.bagging])
quiet = pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")


@quiet
@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["name"])
def test_results_equal_adabags(case):
    table, expected = load(case["data"]), case["expected"]
    train, test = table[table.index % 3 != 2], table[table.index % 3 == 2]
    model = getattr(gputree, case["model"])(case["formula"], train, **case["options"])
    found = {
        "weights": model.weights,
        "error": model.evaluate(test).error,
        "votes": model.predict(test[:40], "votes"),
        "margins": model.margins(test[:40]),
        "errorevol": model.errorevol(test),
    }
    if "importance" in expected:
        assert dict(model.importance) == pytest.approx(dict(expected["importance"]))
    for name in expected.keys() - {"importance"}:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-8, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(("common", "rare"), ["ab", "ba"])
def test_ties_go_to_the_class_most_common_in_training(common, rare):
    train = pd.DataFrame({"x": range(5), "y": [common] * 3 + [rare] * 2})
    with pytest.warns(gputree.GputreeWarning, match="only a root"):
        model = gputree.bagging("y ~ x", train, samples=[[3, 4], [0, 1]])
    new = pd.DataFrame({"x": range(3), "y": [common, rare, rare]})
    assert list(model.predict(new)) == [common] * 3
    assert list(model.errorevol(new)) == pytest.approx([1 / 3, 2 / 3])
    assert list(model.margins(new)) == [0, 0, 0]


def test_errorevol_of_one_tree():
    table = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 1, 2, 2]})
    assert list(gputree.boosting("y ~ x", table, mfinal=1, boos=False, **STUMPS).errorevol(table)) == [0]


def test_classes_match_by_label_and_all_are_tabled():
    iris = load("iris")
    model = gputree.bagging("Species ~ .", iris, mfinal=5)
    new = iris[100:103].assign(Species=pd.Categorical(["virginica"] * 3))
    assert list(model.margins(new)) == [1, 1, 1]
    assert model.evaluate(new).confusion.to_numpy().tolist() == [[0, 0, 0], [0, 0, 0], [0, 0, 3]]


@pytest.mark.parametrize("cross_validate", [gputree.boosting_cv, gputree.bagging_cv])
def test_folds_are_shuffled_and_stratified(cross_validate):
    table = pd.DataFrame({"x": [1, 2, 3, 4] * 3, "y": list("abcd") * 3})
    result = cross_validate("y ~ x", table, xval=4, mfinal=25, minsplit=2, cp=-1)
    assert result.error == 0
    assert pd.crosstab(result.folds, table.y).to_numpy().max() == 1
    assert list(result.folds) != list(cross_validate("y ~ x", table, xval=4, minsplit=2, seed=1).folds)
    assert cross_validate("y ~ x", table, xval=13, mfinal=2, minsplit=2).folds.nunique() == 12


@pytest.mark.parametrize("name", ["boosting", "bagging"])
def test_overlapping_pairs_of_rows_serve_as_folds(name):
    table, options = noisy(), {"mfinal": 4, **SMALL}
    pairs = [(np.arange(100), np.arange(100, 220)), (np.arange(50, 200), np.arange(200, 280))]
    fit = getattr(gputree, name)
    alone = [fit("y ~ .", table.iloc[train], **options).evaluate(table.iloc[test]) for train, test in pairs]
    result = getattr(gputree, f"{name}_cv")("y ~ .", table, xval=pairs, **options)
    expected = pd.concat([each.predicted for each in alone]).sort_index(kind="stable")
    pd.testing.assert_series_equal(result.predicted, expected)
    assert (
        result.error
        == result.errorevol[4]
        == pytest.approx((120 * alone[0].error + 80 * alone[1].error) / 200)
    )
    assert result.confusion.to_numpy().sum() == 200


@pytest.mark.parametrize("name", ["boosting", "bagging"])
def test_a_grid_with_a_loss_matrix_scores_the_risk(name):
    table, folds = noisy(), np.arange(300) % 2
    options = {"loss": [[0, 5], [1, 0]]}
    search = gputree.grid_search("y ~ .", table, {"mfinal": [3]}, model=name, xval=folds, **options, **SMALL)
    model = getattr(gputree, name)("y ~ .", table[folds == 1], mfinal=3, **options, **SMALL)
    wrong = model.predict(table[::2]) != table.y[::2]
    assert search.metric == "risk"
    assert search.scores.iloc[0, 0] == pytest.approx((wrong * np.where(table.y[::2] == "u", 5, 1)).mean())


def test_roots_are_accepted():
    with pytest.warns(gputree.GputreeWarning, match="only a root: .*minsplit=20"):
        assert len(gputree.bagging("y ~ .", noisy(10), mfinal=5).trees) == 5


def test_a_column_named_w_is_only_a_column():
    iris = load("iris").assign(w=[0.001] * 100 + [1] * 50)
    model = gputree.boosting("Species ~ Sepal.Width + Petal.Width", iris, mfinal=3, boos=False, maxdepth=1)
    assert model.weights == pytest.approx([0.347, 0.441, 0.434], abs=5e-4)


@quiet
def test_roots_one_class_and_text_or_missing_responses():
    table = pd.DataFrame({"x": range(4), "y": [1, 1, 1, 2]})
    assert list(gputree.boosting("y ~ x", table, mfinal=3, boos=False).predict(table)) == [1] * 4
    table = pd.DataFrame({"x": range(5), "y": ["a", "a", "a", "b", None]})
    model = gputree.bagging("y ~ x", table, samples=[[0, 1, 2, 4]])
    assert model.predict(table, "prob").to_numpy().tolist() == [[1, 0]] * 5
    assert model.evaluate(table).error == 1 / 4


def test_only_an_error_of_zero_is_clamped():
    table = pd.DataFrame({"x": range(2000), "y": ["b"] + ["a"] * 999 + ["b"] * 1000})
    model = gputree.boosting("y ~ x", table, mfinal=1, boos=False, maxdepth=1)
    assert model.weights[0] == pytest.approx(math.log(1999) / 2)


@both_models
def test_votes_add_up_the_trees(device, fit):
    formula, table = random_table(0, 150, "class")
    model = fit(formula, table, mfinal=5, device="cpu", **SMALL)
    choices = np.array([tree.predict(table) for tree in model.trees])[:, :, None] == np.array(model.classes)
    votes = np.cumsum(choices * model.weights[:, None, None], axis=0)
    for size in (2, 5):
        own = votes[size - 1]
        np.testing.assert_array_equal(model.predict(table, "votes", size, device=device), own)
        np.testing.assert_array_equal(
            model.predict(table, "share", size), own / own.sum(axis=1, keepdims=True)
        )
        chosen = [model.classes.index(label) for label in model.predict(table, mfinal=size)]
        np.testing.assert_array_equal(own[range(len(own)), chosen], own.max(axis=1))
        assert model.errorevol(table)[size] == model.evaluate(table, size).error
    pd.testing.assert_series_equal(model.predict(), model.predict(table))
    assert model.predict(table[:0], "prob").shape == (0, 3)
    assert model.predict(table[:0]).empty
    with pytest.raises(ValueError, match="mfinal must be from 1 to 5"):
        model.predict(table, mfinal=6)


@both_models
def test_new_rows_with_gaps_use_surrogates(fit):
    row = np.arange(100)
    table = pd.DataFrame(
        {"a": row, "b": row * 2.0, "y": np.where(row < 60, "lo", "hi")}, index=row[::-1] + 500
    )
    new = pd.DataFrame({"a": [None, None], "b": [190.0, None]}, index=["p", "q"])
    assert fit("y ~ .", table, mfinal=9).predict(new).to_dict() == {"p": "hi", "q": "lo"}
    table["a"] = table.a.astype("Int64").mask(row % 7 == 0)
    assert fit("y ~ .", table, mfinal=9).predict(new).to_dict() == {"p": "hi", "q": "lo"}


def test_an_unknown_class_is_an_error_and_a_missing_one_is_skipped():
    model = gputree.bagging("y ~ .", noisy(), mfinal=5)
    new = pd.DataFrame({"a": 3.0, "b": 0.0, "c": 0.0, "y": ["u", "z", None]})
    with pytest.warns(gputree.GputreeWarning, match="never seen"):
        assert model.evaluate(new).error == model.errorevol(new)[5] == 0.5
        np.testing.assert_array_equal(model.margins(new), [1, -1, np.nan])
    with pytest.raises(ValueError, match="no row"):
        model.evaluate(new[2:])


@both_models
def test_a_heuristic_split_is_reported_once(fit):
    row = np.arange(600)
    table = pd.DataFrame({"g": [f"L{k}" for k in row % 40], "y": np.array(list("pqr"))[row % 40 % 3]})
    with pytest.warns(gputree.GputreeWarning, match="'g' come from a heuristic") as caught:
        fit("y ~ g", table, mfinal=3, max_exact_levels=10)
    assert len(caught) == 1


def test_autoprune_on_iris():
    table = gputree.autoprune("Species ~ .", load("iris")).cptable
    assert list(table.CP) == pytest.approx([0.5, 0.44, 0.02])
    assert list(table.xerror) == pytest.approx([1.5, 1, 0.07])


def test_plots_show_the_numbers():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    first, second, third = figure.subplots(3)
    train, test = noisy()[:200], noisy()[200:]
    model = gputree.boosting("y ~ .", train, mfinal=8)
    bars = model.plot_importance(ax=first).patches
    assert sorted(bar.get_width() for bar in bars) == pytest.approx(sorted(model.importance))
    lines = model.plot_errorevol(test, train, ax=second).lines
    assert [list(line.get_ydata()) for line in lines] == [
        list(model.errorevol(each)) for each in (test, train)
    ]
    margins, shares = model.plot_margins(test, ax=third).lines[-1].get_data()
    assert list(shares[1:-1]) == pytest.approx([(model.margins(test) <= at).mean() for at in margins[1:-1]])


@both_models
def test_progress_goes_to_stderr(fit, capsys):
    fit("y ~ .", noisy(), mfinal=7, progress=True)
    printed = capsys.readouterr()
    assert "/7" in printed.err and not printed.out


@both_models
def test_ctrl_c_hands_back_the_finished_trees(fit, monkeypatch):
    table, steps = noisy(2000), itertools.count(1)

    def advance(*_):
        if next(steps) == 3:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(Progress, "advance", advance)
        fit("y ~ .", table, mfinal=10**6, device="cpu", threads=1, **SMALL)
    assert next(steps) == 4
    assert isinstance(caught.value, gputree.Interrupted)
    model = caught.value.ensemble
    size = len(model.trees) + 2
    assert_same_ensemble(model.extend(table, size), fit("y ~ .", table, mfinal=size, **SMALL), table)


@pytest.mark.parametrize("validated", [False, True])
@pytest.mark.parametrize("n_rounds", [1, 3, 9])
def test_ctrl_c_in_extend_keeps_the_old_trees(monkeypatch, n_rounds, validated):
    table, rounds = noisy(), itertools.count(1)
    model = gputree.boosting("y ~ .", table, mfinal=6, **SMALL)

    def advance(*_):
        if next(rounds) == n_rounds:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "advance", advance)
    with pytest.raises(gputree.Interrupted) as caught:
        model.extend(table, 20, validation=table if validated else None)
    kept = list(caught.value.ensemble.weights)
    assert kept[:6] == list(model.weights)
    assert len(kept) == max(6, n_rounds - validated)  # a tree is finished once it is scored
