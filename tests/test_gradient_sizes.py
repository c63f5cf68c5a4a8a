"""How gradient boosting chooses its size: by folds, by a validation table, and in grids."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.cli import run
from gputree.ensemble.learners.gradient import boosters
from gputree.ensemble.learners.gradient.learner import GradientBoosting
from gputree.methods.rates import deviance
from tables import DATA, METHODS, random_folds, random_table, random_weights
from test_gradient_boosting import assert_same

# With no default that depends on the number of rows.
FIXED = {"learning_rate": 0.3, "maxdepth": 3, "minbucket": 4, "l2": 2, "subsample": 0.7, "mtry": 3}
FIXED |= {"smoothing": 3, "level_cost": 0.2, "mindepth": 1, "min_hessian": 0.01}


def row_losses(model, table, size=None):
    if model.classes:
        return -np.log(
            model.predict(table, "prob", size).to_numpy()[np.arange(len(table)), table.y.cat.codes]
        )
    values = model.predict(table, mfinal=size).to_numpy()
    return (values - table.y) ** 2 if model.method == "anova" else deviance(table.events, values * table.time)


@pytest.fixture
def teams(monkeypatch):
    """The number of boosters in each team that plays."""
    sizes, play = [], boosters.Team.play
    monkeypatch.setattr(boosters.Team, "play", lambda *own: (sizes.append(len(own[0].boosters)), play(*own)))
    return sizes


@pytest.mark.parametrize(("method", "n_classes"), [("anova", 0), ("poisson", 0), ("class", 2), ("class", 3)])
def test_the_curve_is_that_of_separate_fits_to_the_folds(method, n_classes):
    formula, table = random_table(1, 150, method, n_classes=n_classes)
    folds, weights = random_folds(0, 150, 3), random_weights(0, 150, "zeros")
    model = gputree.gradient_boosting(formula, table, weights=weights, mfinal=6, xval=folds, **FIXED)
    losses, masses = np.empty(3), np.bincount(folds - 1, weights)
    for fold in range(3):
        out = folds == fold + 1
        alone = gputree.gradient_boosting(formula, table[~out], weights=weights[~out], mfinal=6, **FIXED)
        losses[fold] = np.average(row_losses(alone, table[out]), weights=weights[out])
    mean = np.average(losses, weights=masses)
    error = np.sqrt(np.average((losses - mean) ** 2, weights=masses) / 2)
    np.testing.assert_allclose(model.cv_loss.loc[6], [mean, error], rtol=1e-11)


@pytest.mark.parametrize("method", METHODS)
def test_folds_grow_beside_the_model_and_it_keeps_their_best_size(method, teams):
    formula, table = random_table(2, 200, method)
    model = gputree.gradient_boosting(formula, table, learning_rate=0.3, patience=7)
    assert teams == [6]
    assert model.best_mfinal == model.cv_loss["mean"].idxmin() == len(model.cv_loss) - 7
    assert_same(gputree.gradient_boosting(formula, table, **model.options), model)


def test_a_given_size_is_grown_in_full_and_has_folds_only_if_asked(teams):
    formula, table = random_table(2, 100, "anova")
    assert gputree.gradient_boosting(formula, table, mfinal=80, **FIXED).cv_loss is None
    model = gputree.gradient_boosting(formula, table, mfinal=80, xval=4, **FIXED)
    assert teams == [1, 5]
    assert model.best_mfinal == model.cv_loss["mean"].idxmin() < len(model.trees) == 80
    assert model.predict().equals(model.predict(mfinal=model.best_mfinal))


def test_another_metric_can_choose_the_size():
    formula, table = random_table(3, 200, "class", n_classes=2)
    model = gputree.gradient_boosting(formula, table, metric="auc", patience=5, **FIXED)
    assert model.cv_loss.columns.name == "auc"
    assert model.best_mfinal == model.cv_loss["mean"].idxmax() == len(model.cv_loss) - 5
    named, own = (
        gputree.gradient_boosting(formula, table, metric=name, **FIXED) for name in ("logloss", None)
    )
    np.testing.assert_allclose(named.cv_loss, own.cv_loss)


@pytest.mark.parametrize("method", ["anova", "class", "poisson"])
def test_a_validation_table_chooses_in_place_of_folds(method, teams):
    formula, table = random_table(4, 300, method)
    train, test = table[:200], table[200:]
    model = gputree.gradient_boosting(formula, train, validation=test, patience=4, **FIXED)
    scores = model.validation_score
    assert (teams, model.cv_loss) == ([1], None)
    assert model.best_mfinal == scores.idxmin() == len(scores) - 4
    assert scores[3] == pytest.approx(row_losses(model, test, 3).mean())
    start = gputree.gradient_boosting(formula, train, mfinal=2, **FIXED)
    assert_same(start.extend(train, 500, validation=test, patience=4), model)


def test_survival_curves_rest_on_held_out_rates():
    formula, table = random_table(5, 200, "exp")
    model = gputree.gradient_boosting(formula, table, **FIXED)
    refit = gputree.gradient_boosting(formula, table, mfinal=model.best_mfinal, **FIXED)
    assert model.predict().equals(refit.predict())
    curves, own = (each.predict(table, "survival", times=[2, 6]) for each in (model, refit))
    assert 0 < (curves - own).abs().mean(axis=None) < 0.1


@pytest.mark.parametrize("options", [{"mfinal": 50}, {}])
def test_ctrl_c_keeps_the_rounds_so_far(options, monkeypatch):
    formula, table = random_table(6, 300, "class")
    slow = FIXED | {"learning_rate": 0.01}
    expected = gputree.gradient_boosting(formula, table, mfinal=35, **slow)
    calls, route = itertools.count(), boosters.Rounds.route

    def interrupt(*given):
        if next(calls) == 35:
            raise KeyboardInterrupt
        route(*given)

    monkeypatch.setattr(boosters.Rounds, "route", interrupt)
    with pytest.raises(gputree.Interrupted) as stop:
        gputree.gradient_boosting(formula, table, **options, **slow)
    assert_same(expected, stop.value.ensemble)


def test_reaching_the_most_rounds_is_reported(monkeypatch):
    read = GradientBoosting.read
    monkeypatch.setattr(GradientBoosting, "read", lambda *given: replace(read(*given), mfinal=120))
    with pytest.warns(gputree.GputreeWarning, match="still improving after 120 rounds"):
        gputree.gradient_boosting(*random_table(6, 100, "anova"), learning_rate=0.001)


def test_folds_keep_nothing_from_round_to_round():
    formula, table = random_table(6, 5000, "anova")

    def peak(mfinal):
        tracemalloc.start()
        gputree.gradient_boosting(formula, table, mfinal=mfinal, xval=5, maxdepth=1, threads=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)  # imports
    assert peak(240) - peak(40) < 200 * 1000  # a byte a row and round would be five times that


def test_the_progress_bar_shows_the_loss(capsys, monkeypatch):
    import tqdm

    monkeypatch.setattr(tqdm.tqdm, "update", lambda bar, _: bar.refresh())
    formula, table = random_table(6, 100, "class")
    for options in ({}, {"validation": table}):
        gputree.gradient_boosting(
            formula, table, mfinal=5, xval=0 if options else 2, progress=True, **options
        )
        assert "logloss" in capsys.readouterr().err


def test_the_plot_shows_the_curve_and_the_best_size():
    formula, table = random_table(6, 100, "anova")
    model = gputree.gradient_boosting(formula, table, **FIXED)
    ax = model.plot_loss()
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.cv_loss["mean"])
    assert (ax.get_ylabel(), ax.lines[1].get_xdata()[0]) == ("cross-validated mse", model.best_mfinal)
    with pytest.raises(ValueError, match="no held-out loss"):
        gputree.gradient_boosting(formula, table, mfinal=2).plot_loss()


GRID = {"mfinal": [2, 5, None], "maxdepth": [1, 3], "learning_rate": [0.5, 1]}


@pytest.mark.parametrize("method", METHODS)
def test_a_cell_scores_exactly_what_a_separate_fit_does(method, teams):
    formula, table = random_table(7, 120, method)
    if method == "class":  # the last fold trains on two classes
        table["y"] = np.where(np.arange(120) == 0, "rare", np.where(table.y == "c0", "u", "v"))
    folds, metric = np.r_[2, random_folds(0, 119, 2)], "logloss" if method == "class" else None
    search = gputree.grid_search(formula, table, GRID, model="gradient_boosting", xval=folds, metric=metric)
    assert teams[0] == 4 * 2 * (1 + 6), "sizes share a run, and all runs their rounds"
    for cell, values in enumerate(itertools.product(*GRID.values())):
        alone = gputree.gradient_boosting(formula, table[folds == 1], **dict(zip(GRID, values, strict=True)))
        if method == "class":
            test = table[folds == 2]
            chances = alone.predict(test, "prob").assign(rare=np.finfo(float).eps)
            expected = -np.log(chances.to_numpy()[np.arange(len(test)), chances.columns.get_indexer(test.y)])
            assert search.scores.iloc[cell, 1] == expected.mean()
        else:
            assert search.scores.iloc[cell, 1] == alone.evaluate(table[folds == 2]).error
    assert_same(search.refit("min"), gputree.gradient_boosting(formula, table, **search.best("min")))


def test_a_grid_is_the_same_in_little_memory_from_a_checkpoint_and_on_a_cluster(tmp_path, teams):
    from distributed import Client, LocalCluster

    formula, table = random_table(8, 150, "class")
    grid = {"mfinal": [3, 6], "subsample": [0.5, 1], "mtry": [2, 1.0]}

    def scores(**options):
        return gputree.grid_search(formula, table, grid, model="gradient_boosting", xval=3, **options).scores

    expected = scores()
    assert expected.equals(scores(memory=3e6)) and len(teams) > 2
    assert expected.equals(scores(checkpoint=tmp_path))
    teams.clear()
    assert expected.equals(scores(checkpoint=tmp_path)) and not teams
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    workers = {"n_workers": 2, "threads_per_worker": 1, "processes": False}
    with (
        LocalCluster(dashboard_address=None, protocol="tcp", **loopback, **workers) as cluster,
        Client(cluster) as client,
    ):
        assert expected.equals(scores(client=client))


def test_a_checkpoint_tells_one_predictor_from_all(tmp_path):
    formula, table = random_table(8, 60, "anova")
    options = {"model": "gradient_boosting", "xval": 2, "checkpoint": tmp_path}
    gputree.grid_search(formula, table, {"mfinal": [2]}, mtry=1, **options)
    with pytest.raises(ValueError, match="options"):
        gputree.grid_search(formula, table, {"mfinal": [2]}, mtry=1.0, **options)


def test_the_command_fits_the_model_of_the_function_and_reads_its_offset(tmp_path, capsys):
    path, saved, formula = (
        str(DATA / "airquality.csv"),
        str(tmp_path / "model"),
        "Temp ~ Wind + Ozone + offset(Day)",
    )
    table = pd.read_csv(path)
    for flags, options in (["--xval", "2"], {"xval": 2}), (["--validation", path], {"validation": table}):
        assert run(["gbm", path, formula, "--mfinal", "9", "--mtry", "1.0", "-o", saved, *flags]) == 0
        model = gputree.gradient_boosting(formula, table, mfinal=9, mtry=1.0, **options)
        assert_same(model, gputree.load(saved))
    assert "Cross-validated mse" in capsys.readouterr().out
    assert run(["predict", saved, path]) == 0
    np.testing.assert_allclose(np.array(capsys.readouterr().out.split()[1:], float), model.predict(table))
