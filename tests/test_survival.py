"""Survival curves for new rows, concordance, and the limits of Kaplan-Meier curves."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import gputree
from gputree.cli import run
from gputree.limits import MAX_KNOTS
from gputree.methods.hazard import FollowUp
from gputree.metrics.concordance import concordance
from gputree.tree.files import read_model, write_model
from survival_cases import SHOWN, Case, cases, out_of_bag_rates
from tables import DATA, load, random_table

CASES = cases()
RECORDED = json.loads((DATA / "recorded_survival.json").read_text())
each_case = pytest.mark.parametrize("name", CASES)


def curves(model, case, **options):
    return model.predict(case.table, "survival", times=case.times, **options)


def reloaded(model, folder):
    model.save(folder / "model")
    return gputree.load(folder / "model")


def naive_curves(case, training_rates, rates):
    start, stop, event, w, shift = case.table[["start", "stop", "event", "w", "shift"]].to_numpy(float).T
    masses, event_times = w * np.exp(shift) * np.asarray(training_rates), np.unique(stop[w * event > 0])
    steps = np.array(
        [(w * event)[stop == t].sum() / masses[(start < t) & (t <= stop)].sum() for t in event_times]
    )
    hazards = [steps[event_times <= time].sum() for time in case.times]
    return np.exp(-np.outer(np.asarray(rates) * np.exp(shift), hazards))


def two_groups(n_rows):
    """The second has four times the hazard of the first, which is 1."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(n_rows) % 2, "x": rng.normal(size=n_rows)})
    death, leaving = rng.exponential(4.0 ** -table["g"]), rng.exponential(3, n_rows)
    return table.assign(stop=np.minimum(death, leaving), event=death < leaving)


@each_case
@pytest.mark.parametrize("kind", ["tree", "bagged"])
def test_curves_and_concordance_are_those_of_r(name, kind, tmp_path):
    case, expected = CASES[name], RECORDED[name][kind]
    model = getattr(case, kind)()
    found = curves(model, case)
    assert found[SHOWN].to_numpy() == approx(np.array(expected["curves"]), rel=1e-9)
    assert model.evaluate().concordance == approx(expected["concordance"], rel=1e-12)
    assert_frame_equal(model.predict(type="survival", times=case.times), found, check_exact=True)
    for copy in (reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert_frame_equal(curves(copy, case), found, check_exact=True)


@each_case
def test_confidence_limits_are_those_of_r(name):
    expected = pd.DataFrame(RECORDED[name]["tree"]["bands"]).set_index(["node", "time"])
    found = CASES[name].tree().survival(0.95).set_index(["node", "time"])
    assert found.loc[expected.index, expected.columns].to_numpy() == approx(expected.to_numpy(), nan_ok=True)


def test_limits_do_not_depend_on_the_unit_of_fractional_weights():
    case = CASES["late, weighted"]
    fits = (
        gputree.rpart(case.formula, case.table, weights=case.table["w"] * unit, shrink=0, maxdepth=1)
        for unit in (1, 1e-4)
    )
    assert_frame_equal(*(fit.survival(0.9)[["time", "lower", "upper"]] for fit in fits))


@each_case
def test_a_pruned_tree_has_its_own_baseline_even_if_it_is_pruned_after_loading(name, tmp_path):
    case = CASES[name]
    fit = gputree.rpart(case.formula, case.table, weights="w", cp=0, usesurrogate=0)
    loaded = reloaded(fit, tmp_path)
    for shorten in (
        lambda tree: tree.prune(0.02),
        lambda tree: tree.prune(1),
        lambda tree: tree.prune(0.005).snip(2).snip(3),
    ):
        rates = shorten(fit).predict(case.table)
        for tree in (fit, loaded):
            assert curves(shorten(tree), case).to_numpy() == approx(naive_curves(case, rates, rates))


def test_the_trees_of_a_batch_rest_on_their_own_rows_and_weights():
    case = CASES["offset"]
    keep = case.table.index % 3 > 0
    (own,) = gputree.rpart_batch(case.formula, case.table, [{"subset": keep, "weights": "w"}])
    alone = gputree.rpart(case.formula, case.table[keep], weights="w")
    assert_frame_equal(*(fit.predict(type="survival", times=case.times) for fit in (own, alone)))
    assert own.evaluate().concordance == approx(alone.evaluate().concordance)


def test_many_event_times_are_thinned_to_curves_that_stay_right(tmp_path):
    table, times = two_groups(20_000), np.geomspace(1e-4, 2, 200)
    fit = gputree.rpart("Surv(stop, event) ~ g + x", table, cp=0.0001, xval=0)
    loaded = reloaded(fit, tmp_path)
    arrays = read_model(tmp_path / "model").arrays
    assert len(arrays["baseline/times"]) <= MAX_KNOTS < table["event"].sum()
    assert arrays["baseline/at_risk"].shape[1] < len(arrays["baseline/times"])

    rates, order = fit.predict().to_numpy(), np.argsort(table["stop"].to_numpy())
    hazards = np.append(0, np.cumsum(table["event"].to_numpy()[order] / rates[order][::-1].cumsum()[::-1]))
    exact = np.exp(-np.outer(rates[:50], hazards[np.searchsorted(np.sort(table["stop"]), times, "right")]))
    assert loaded.predict(table[:50], "survival", times=times).to_numpy() == approx(exact, abs=0.002)

    before, after = (tree.prune(0.01).predict(table[:2], "survival", times=times) for tree in (fit, loaded))
    assert after.to_numpy() == approx(before.to_numpy(), abs=0.002)
    # rpart's rates make this fourfold hazard threefold, which bounds how near the truth the curves can be.
    assert before.to_numpy() == approx(np.exp(-np.outer([1, 4], times)), abs=0.06)


def test_fewer_trees_have_their_own_baseline(tmp_path, device):
    case = CASES["offset"]
    short, long = (
        gputree.bagging(case.formula, case.table, weights="w", mfinal=size, device=device) for size in (2, 7)
    )
    assert curves(short, case).to_numpy() == approx(
        naive_curves(case, out_of_bag_rates(short, case.table), short.predict(case.table))
    )
    assert_frame_equal(curves(long, case, mfinal=2), curves(short, case))
    assert_frame_equal(curves(reloaded(short, tmp_path).extend(case.table, 7), case), curves(long, case))
    with pytest.raises(ValueError, match="only for mfinal=7"):
        curves(reloaded(long, tmp_path), case, mfinal=2)


@each_case
def test_a_forest_rests_on_its_out_of_bag_rates(name, tmp_path, device):
    case = CASES[name]
    model = gputree.random_forest(case.formula, case.table, weights="w", mfinal=25, device=device)
    rates = model.predict(case.table)
    expected = naive_curves(case, model.oob_predictions.fillna(rates), rates)
    assert curves(model, case).to_numpy() == approx(expected)
    assert_frame_equal(curves(reloaded(model, tmp_path), case), curves(model, case), check_exact=True)


@pytest.mark.parametrize("name", ["offset", "late, weighted"])
def test_gradient_boosting_of_a_given_size_rests_on_its_own_rates(name, tmp_path, device):
    case = CASES[name]
    model = gputree.gradient_boosting(case.formula, case.table, weights="w", mfinal=10, device=device)
    offset = case.table["shift"] if name == "offset" else 0
    rates = model.predict(case.table) / np.exp(offset)  # which this model's predictions include
    assert curves(model, case).to_numpy() == approx(naive_curves(case, rates, rates))
    assert_frame_equal(curves(reloaded(model, tmp_path), case), curves(model, case), check_exact=True)


def test_gradient_boosting_with_folds_rests_on_held_out_rates(tmp_path):
    table = two_groups(2300)
    train, new = table[:300], table[300:]
    model = gputree.gradient_boosting("Surv(stop, event) ~ g + x", train, xval=4)
    case = Case("", train.assign(start=0.0, w=1.0, shift=0.0), [0.1, 0.5, 1])
    held_out = np.exp(model._state.learner.held_out_scores)
    assert not np.allclose(held_out, model.predict())
    assert curves(model, case).to_numpy() == approx(naive_curves(case, held_out, model.predict()))
    assert_frame_equal(curves(reloaded(model, tmp_path), case), curves(model, case), check_exact=True)
    truth = np.exp(-np.outer([1, 4], case.times)).mean(axis=0)
    assert model.predict(new, "survival", times=case.times).mean().to_numpy() == approx(truth, abs=0.05)


def test_early_stopping_follows_the_concordance():
    formula, table = random_table(0, 400, "exp")
    train, test = table[:250], table[250:]
    model = gputree.gradient_boosting(formula, train, mfinal=15, validation=test, metric="concordance")
    scores = model.validation_score
    assert scores.tolist() == approx([model.evaluate(test, size).concordance for size in scores.index])
    assert (scores.name, model.best_mfinal) == ("concordance", scores.idxmax())
    folded = gputree.gradient_boosting(formula, table, xval=3, patience=5, metric="concordance")
    assert folded.best_mfinal == folded.cv_loss["mean"].idxmax() and folded.cv_loss["mean"].max() > 0.6


def test_rows_keep_their_index_and_times_their_order_and_labels():
    case = CASES["offset"]
    fit, rows = (
        case.tree(),
        case.table[["sex", "ph.ecog", "wt.loss", "shift"]][5:8].assign(shift=[0, np.nan, 1]),
    )
    found = fit.predict(rows, "survival", times=[365, 0, 30])
    assert (list(found.index), list(found.columns)) == ([5, 6, 7], [365, 0, 30])
    assert found.loc[6].isna().all() and found.loc[5, 365] < found.loc[5, 30] < found.loc[5, 0] == 1
    for year in (365, np.array([365.0]), pd.Timedelta(days=365), pd.to_timedelta([365], "D").to_numpy()):
        assert fit.predict(rows, "survival", times=year).iloc[0].tolist() == [found.loc[5, 365]]
    assert fit.predict(rows[:0], "survival", times=[1, 2]).shape == (0, 2)


def test_a_leaf_without_events_at_no_shrinkage_survives_for_ever(tmp_path):
    table = pd.DataFrame({"g": [0] * 20 + [1] * 20, "t": range(1, 41), "s": [1] * 20 + [0] * 20})
    loaded = reloaded(gputree.rpart("Surv(t, s) ~ g", table, shrink=0, xval=0), tmp_path)
    assert loaded.predict(table[19:21], "survival", times=50)[50].tolist() == approx(
        [np.exp(-(1 / np.arange(1, 21)).sum()), 1]
    )
    root = loaded.snip(1).predict(table[:1], "survival", times=50)
    assert root.iloc[0, 0] == approx(np.exp(-(1 / np.arange(21, 41)).sum()))


@pytest.mark.parametrize("kind", ["tree", "bagged"])
def test_bad_requests_are_named(kind):
    case = CASES["offset"]
    model = getattr(case, kind)()
    for times, error, message in [
        (None, ValueError, "needs times"),
        ([], ValueError, "times is empty"),
        ([1, -1], ValueError, "times must be at least 0"),
        ([np.nan], ValueError, "times must be"),
        ("12", TypeError, "times must be a number"),
        ([[1, 2]], TypeError, "times must be a number"),
    ]:
        with pytest.raises(error, match=message):
            model.predict(case.table, "survival", times=times)
    with pytest.raises(ValueError, match="only to type='survival'"):
        model.predict(case.table, times=[1])
    with pytest.raises(ValueError, match="shift"):
        model.predict(case.table.drop(columns="shift"), "survival", times=[1])
    other = (gputree.rpart if kind == "tree" else gputree.bagging)(*random_table(0, 100, "poisson"))
    with pytest.raises(ValueError, match="needs method 'exp'"):
        other.predict(type="survival", times=[1])


def test_a_version_1_tree_says_that_it_has_no_baseline(tmp_path):
    old, rows = gputree.load(DATA / "models" / "exp.gputree"), pd.read_csv(DATA / "models" / "rows.csv")
    for fit in (old, old.prune(0.05), reloaded(old, tmp_path)):
        with pytest.raises(ValueError, match=r"format version 1.*fit the tree again"):
            fit.predict(rows, "survival", times=[1])


def test_a_kept_version_2_tree_predicts_curves_and_prunes():
    kept, case = gputree.load(DATA / "models" / "survival-v2.gputree"), CASES["plain"]
    assert curves(kept, case)[SHOWN].to_numpy() == approx(np.array(RECORDED["plain"]["tree"]["curves"]))
    rates = kept.snip(2).predict(case.table)
    assert curves(kept.snip(2), case).to_numpy() == approx(naive_curves(case, rates, rates))


def test_a_version_1_ensemble_gets_its_baseline_from_its_training_table():
    old, case = gputree.load(DATA / "models" / "survival-bagging-v1.gputree"), CASES["plain"]
    with pytest.raises(ValueError, match=r"format version 1.*extend it to mfinal=3"):
        curves(old, case)
    expected = naive_curves(case, out_of_bag_rates(old, case.table), old.predict(case.table))
    assert curves(old.extend(load("stagec"), 3), case).to_numpy() == approx(expected)


@pytest.mark.parametrize("name", ["times", "hazards", "at_risk"])
@pytest.mark.parametrize(
    "damage", [np.negative, np.ravel, np.float32, lambda array: array[1:], lambda array: array * np.nan, None]
)
def test_a_damaged_baseline_is_refused(name, damage, tmp_path):
    path = tmp_path / "model"
    CASES["plain"].tree().save(path)
    saved = read_model(path)
    array = saved.arrays.pop(f"baseline/{name}")
    if damage is not None:
        saved.arrays[f"baseline/{name}"] = (
            array[None] if damage is np.ravel and array.ndim == 1 else damage(array)
        )
    write_model(path, *saved[:7])
    with pytest.raises(ValueError, match=r"cannot load .*invalid"):
        gputree.load(path)


@pytest.mark.parametrize("kind", ["tree", "bagged"])
def test_the_command_line_predicts_curves(kind, tmp_path, capsys):
    case = CASES["offset"]
    model = getattr(case, kind)()
    model.save(tmp_path / "model")
    case.table.to_csv(tmp_path / "rows.csv", index=False)
    command = ["predict", str(tmp_path / "model"), str(tmp_path / "rows.csv"), "--type", "survival"]
    assert run([*command, "--times", "1,30, 180,700.5", "--keep", "sex"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(found) == ["sex", "survival_1", "survival_30", "survival_180", "survival_700.5"]
    assert found.to_numpy()[:, 1:] == approx(curves(model, case).to_numpy())
    for rest in ([], ["--times", "soon"]):
        assert run([*command, *rest]) != 0
        assert "times" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(12))
def test_concordance_equals_a_count_of_all_pairs(seed):
    rng, n_rows = np.random.default_rng(seed), (3, 8, 90)[seed % 3]
    start = rng.integers(0, 1 + 5 * (seed % 2), n_rows) * 1.0
    stop, status = start + rng.integers(1, 6, n_rows), rng.integers(0, 2, n_rows) * 1.0
    weights, rates = rng.uniform(0.1, 2, n_rows), rng.integers(1, 7, n_rows) / 4
    agreeing = pairs = 0
    for row in np.flatnonzero(status):
        outlasts = (stop > stop[row]) | ((stop == stop[row]) & (status == 0))
        stakes = weights[row] * weights * (outlasts & (start < stop[row]))
        agreeing += (stakes * (1 + np.sign(rates[row] - rates)) / 2).sum()
        pairs += stakes.sum()
    found = concordance(FollowUp(start, stop, status, weights, np.ones(n_rows)), rates)
    assert found == approx(agreeing / pairs if pairs else np.nan, nan_ok=True)


@pytest.mark.parametrize(
    ("model", "grid"), [("rpart", {"maxdepth": [1, 3]}), ("bagging", {"mfinal": [1, 4]})]
)
@pytest.mark.parametrize("name", ["offset", "late"])
def test_a_grid_scores_each_fold_as_evaluate_does_and_takes_the_highest(model, grid, name):
    formula, table, _ = CASES[name]
    folds = table.index.to_numpy() % 3
    search = gputree.grid_search(formula, table, grid, model=model, xval=folds, metric="concordance")
    ((option, values),) = grid.items()
    for cell, value in enumerate(values):
        for fold in range(3):
            fit = getattr(gputree, model)(formula, table, subset=folds != fold, **{option: value})
            assert search.scores.iloc[cell, fold] == approx(fit.evaluate(table[folds == fold]).concordance)
    assert search.best("min")[option] == values[search.table["mean"].argmax()]


def test_concordance_without_a_pair_has_no_value():
    formula, table, _ = CASES["plain"]
    assert np.isnan(CASES["plain"].tree().evaluate(table[table["event"] == 0]).concordance)
    with pytest.raises(
        ValueError, match="concordance needs an event that another row outlasts in every fold"
    ):
        gputree.grid_search(formula, table, {"cp": [0.1]}, xval=len(table), metric="concordance")


def test_evaluating_skips_rows_without_a_response():
    fit, table = CASES["plain"].tree(), CASES["plain"].table
    partly = fit.evaluate(table.assign(stop=table["stop"].where(table.index < 100)))
    assert repr(partly) == repr(fit.evaluate(table[:100])) and "concordance: 0." in repr(partly)


def test_a_tree_of_any_method_evaluates():
    iris, cars = load("iris"), load("car.test.frame")
    result = gputree.rpart("Species ~ .", iris).evaluate(iris)
    assert (result.error, np.trace(result.confusion), result.concordance) == (approx(0.04), 144, None)
    fit = gputree.rpart(cars[["Weight"]], cars["Mileage"])
    assert fit.evaluate((cars, cars["Mileage"])).error == approx(np.square(fit.residuals()).mean())
