"""Gradient boosting: its arithmetic, its draws, and the same model wherever it grows."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest

import gputree
import naive_gradient
from gputree.ensemble.learners.gradient import boosters, passes
from tables import METHODS, load, random_table, random_weights

PLAIN = {"subsample": 1.0, "mtry": 1.0}


def assert_same(first, second):
    """To the bit, in every node."""
    one, other = first._state.model, second._state.model
    np.testing.assert_array_equal(one.base, other.base)
    for own, others in ((one.trees.nodes, other.trees.nodes), (one.trees.splits, other.trees.splits)):
        for name in set(own.dtype.names) - {"first_side"}:
            np.testing.assert_array_equal(own[name], others[name], name)
    assert first.best_mfinal == second.best_mfinal
    if first.cv_loss is not None:
        pd.testing.assert_frame_equal(first.cv_loss, second.cv_loss, check_exact=True)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("method", "n_classes"), [*((name, 3) for name in METHODS), ("class", 2)])
def test_scores_are_those_of_the_naive_program(method, n_classes, weighted):
    formula, table = random_table(weighted, 90, method, n_classes=n_classes, n_factors=0, n_booleans=0)
    weights = random_weights(1, 90, "fractional") if weighted else np.ones(90)
    options = {"mfinal": 4, "learning_rate": 0.4, "maxdepth": 2, "minbucket": 6, "l2": 1.5}
    options |= {"min_hessian": 1.03, "min_gain": 0.1}
    model = gputree.gradient_boosting(formula, table, weights=weights, **PLAIN, **options)

    design = model._state.design()
    observed = model._state.model.criterion.observe(design.response)
    exposure = observed[1] if len(observed) > 1 else np.ones(90)
    expected = naive_gradient.boost(design.x.T, observed[0], weights, method, exposure, **options)
    np.testing.assert_allclose(np.reshape(model.predict(table, "link"), (90, -1)), expected, atol=1e-10)


def test_the_exponential_is_within_two_units_in_the_last_place():
    for value in [*np.linspace(-699, 250, 3001), *np.linspace(-1, 1, 1001)]:
        assert abs(passes.exp(value) - math.exp(value)) <= 2 * math.ulp(math.exp(value))
    assert (passes.exp(0.0), passes.exp(-1000.0)) == (1, 0)
    assert math.isfinite(passes.exp(1e9))


@pytest.mark.parametrize("n_rows", [1, 2, 7, 50, 129])
def test_a_sample_has_its_exact_size_and_favours_no_row_or_pair(n_rows):
    booster = np.zeros(1, passes.BOOSTER).view(np.recarray)[0]
    booster.n_training, booster.low_bits = n_rows, n_rows.bit_length() // 2
    booster.n_drawn = size = (n_rows + 1) // 2
    marks = np.empty((300, n_rows), int)
    with np.errstate(over="ignore"):
        for key, own in enumerate(marks):
            passes._draw_rows(booster, passes.subkey(5, key), np.arange(n_rows), own, 0, n_rows)
    assert (marks.sum(axis=1) == size).all()
    assert np.abs(marks.mean(axis=0) - size / n_rows).max() < 0.12
    if n_rows >= 50:
        assert np.abs(np.corrcoef(marks.T) - np.eye(n_rows)).max() < 0.3


def test_each_tree_is_grown_on_a_share_of_the_rows_that_have_weight():
    formula, table = random_table(0, 200, "anova")
    model = gputree.gradient_boosting(formula, table, weights=np.arange(200) % 2, mfinal=5, subsample=0.37)
    assert [tree.frame["wt"].iloc[0] for tree in model.trees] == [37] * 5


@pytest.mark.parametrize("method", METHODS)
def test_threads_and_budgets_change_nothing(method, monkeypatch):
    formula, table = random_table(2, 3000, method)
    options = {"learning_rate": 0.5, "patience": 3, "xval": 3, "subsample": 0.7, "mtry": 3, "maxdepth": 4}
    first = gputree.gradient_boosting(formula, table, threads=1, **options)
    assert_same(first, gputree.gradient_boosting(formula, table, threads=3, **options))

    teams, play = [], boosters.Team.play
    monkeypatch.setattr(boosters.Team, "play", lambda *given: (teams.append(given), play(*given)))
    for memory in (1.6e6, 2.6e6):
        assert_same(first, gputree.gradient_boosting(formula, table, memory=memory, **options))
    assert min(len(team.boosters) for team, *_ in teams) < 4
    assert method != "class" or min(most_trees for _, _, most_trees, _ in teams) < 3, "classes took turns"


@pytest.mark.gpu
@pytest.mark.parametrize(("method", "n_classes"), [*((name, 3) for name in METHODS), ("class", 2)])
def test_a_gpu_grows_the_same_model(method, n_classes, small_tiles):
    formula, table = random_table(3, 150, method, n_classes=n_classes)
    options = {"mfinal": 3, "xval": 2, "learning_rate": 0.5, "subsample": 0.7, "mtry": 3, "maxdepth": 3}
    options["weights"] = random_weights(0, 150, "zeros") if method in ("poisson", "class") else None
    on_gpu = gputree.gradient_boosting(formula, table, device="cuda", **options)
    assert on_gpu.device == "cuda"
    assert_same(on_gpu, gputree.gradient_boosting(formula, table, device="cpu", **options))


def test_the_seed_decides_the_draws():
    formula, table = random_table(0, 200, "anova")
    first, second = (gputree.gradient_boosting(formula, table, mfinal=3, seed=seed) for seed in (0, 1))
    assert not first.predict().equals(second.predict())


def test_rows_of_weight_zero_might_as_well_be_absent():
    formula, table = random_table(4, 200, "class", n_factors=0)
    weights = random_weights(0, 200, "zeros")
    full = gputree.gradient_boosting(formula, table, weights=weights, patience=5)
    part = gputree.gradient_boosting(formula, table[weights > 0], weights=weights[weights > 0], patience=5)
    assert_same(full, part)


def test_weights_that_sum_to_one_fit_like_ones():
    formula, table = random_table(4, 256, "anova")
    plain = gputree.gradient_boosting(formula, table, mfinal=20)
    light = gputree.gradient_boosting(formula, table, mfinal=20, weights=np.full(256, 1 / 256))
    np.testing.assert_allclose(light.predict(), plain.predict())


def test_a_prior_reweights_the_classes_and_a_loss_changes_only_the_decision():
    formula, table = random_table(5, 200, "class", n_classes=2)
    options = {"mfinal": 10, "l2": 1, "smoothing": 1}
    ratios = (np.array([0.9, 0.1]) / table.y.value_counts(normalize=True, sort=False))[table.y].to_numpy()
    by_prior = gputree.gradient_boosting(formula, table, prior=[0.9, 0.1], **options)
    by_weight = gputree.gradient_boosting(formula, table, weights=ratios, **options)
    np.testing.assert_allclose(by_prior.predict(type="prob"), by_weight.predict(type="prob"))

    plain = gputree.gradient_boosting(formula, table, **options).predict(type="prob")
    costly = gputree.gradient_boosting(formula, table, loss=[[0, 1], [1.2, 0]], **options)
    pd.testing.assert_frame_equal(costly.predict(type="prob"), plain)
    assert ((costly.predict() == "c1") == (1.2 * plain.c1 > plain.c0)).all()


def test_missing_values_get_the_side_that_suits_them():
    x = np.r_[np.arange(60.0), [np.nan] * 20]
    table = pd.DataFrame({"x": x, "z": 0, "y": np.where((x < 10) | np.isnan(x), 1.0, 0.0)})
    options = {"mfinal": 1, "learning_rate": 1, "maxdepth": 1, "l2": 0, "minbucket": 1}
    model = gputree.gradient_boosting("y ~ .", table, **options, **PLAIN)
    np.testing.assert_allclose(model.predict(table), table.y, atol=1e-12)


def test_trees_take_turns_at_their_depths_unless_only_maxdepth_is_given():
    formula, table = random_table(0, 3000, "anova")

    def depths(**options):
        model = gputree.gradient_boosting(formula, table, mfinal=5, **options)
        return [int(tree.frame.index.max()).bit_length() - 1 for tree in model.trees]

    assert depths(mindepth=1, maxdepth=8) == [8, 1, 4, 2, 8]
    assert depths(maxdepth=3) == [3] * 5


def test_a_random_factor_of_many_levels_earns_little():
    formula, table = random_table(0, 1000, "anova")
    table["code"] = pd.Categorical(np.random.default_rng(0).integers(100, size=1000))
    fits = [gputree.gradient_boosting(f"{formula} + code", table, level_cost=cost) for cost in (None, 0)]
    assert fits[0].importance["code"] < 3 < 10 < fits[1].importance["code"]
    assert fits[0].cv_loss["mean"].min() < fits[1].cv_loss["mean"].min()


def test_predictions_include_the_offset():
    _, table = random_table(0, 200, "poisson")
    options = {"mfinal": 5, "method": "poisson"}
    rate = gputree.gradient_boosting("cbind(time, events) ~ x0 + x1", table, **options)
    count = gputree.gradient_boosting("events ~ x0 + x1 + offset(log(time))", table, **options)
    np.testing.assert_allclose(count.predict(table), rate.predict(table) * table.time)
    np.testing.assert_allclose(count.predict(table, "link"), np.log(count.evaluate(table).predicted))

    rest = gputree.gradient_boosting("I(events - time) ~ x0 + x1", table, mfinal=5)
    whole = gputree.gradient_boosting("events ~ x0 + x1 + offset(time)", table, mfinal=5)
    np.testing.assert_allclose(whole.predict(table), rest.predict(table) + table.time)
    assert whole.evaluate().error == pytest.approx(rest.evaluate().error)


SEVEN = pd.DataFrame({"x": np.arange(7.0)})


@pytest.mark.filterwarnings("ignore:every tree is only a root")
@pytest.mark.parametrize(
    ("formula", "table"),
    [
        ("y ~ x", SEVEN.assign(y=[1.0, 2, 2, 4, 5, 5, 9])),
        ("y ~ x", SEVEN.assign(y=list("aaabbbc"))),
        ("y ~ x", SEVEN.assign(y=list("aaaaaab"))),
        ("y ~ x", SEVEN.assign(y=pd.Categorical(list("bbbbbbb"), ["a", "b"]))),
        ("y ~ x", SEVEN.assign(y=3.0)),
        ("y ~ x", SEVEN.assign(y=1e90 * (SEVEN.x > 3))),
        ("y ~ x", SEVEN.head(1).assign(y=3.0)),
        ("y ~ x", SEVEN.head(2).assign(y=["a", "b"])),
        ("cbind(t, y) ~ x", SEVEN.assign(t=1.0, y=[0, 0, 0, 0, 0, 0, 900])),
        ("Surv(t, y) ~ x", SEVEN.assign(t=SEVEN.x + 1, y=[0, 0, 1, 0, 0, 0, 0])),
    ],
)
@pytest.mark.parametrize("options", [{}, {"l2": 0, "min_hessian": 0, "learning_rate": 1, "mfinal": 300}])
def test_tiny_tables_rare_classes_and_separable_rows_give_finite_models(formula, table, options, tmp_path):
    model = gputree.gradient_boosting(formula, table, **options)
    assert np.isfinite(model.predict(table, "link")).all(axis=None)
    assert np.isfinite(model.predict(table, "prob" if model.classes else None)).all(axis=None)
    assert model.cv_loss is None or np.isfinite(model.cv_loss).all(axis=None)
    model.save(tmp_path / "model.gputree")
    assert_same(model, gputree.load(tmp_path / "model.gputree"))


def test_a_declared_class_without_rows_changes_nothing():
    table = load("kyphosis")
    wider = table.assign(Kyphosis=table.Kyphosis.cat.set_categories(["absent", "other", "present"]))
    two, three = (gputree.gradient_boosting("Kyphosis ~ .", own, mfinal=20) for own in (table, wider))
    np.testing.assert_array_equal(three.predict(type="prob")[two.classes], two.predict(type="prob"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{"patience": 3}, {"mfinal": 30, "xval": 3}, {"mfinal": 5}])
def test_files_and_pickles_keep_the_model_and_can_be_extended(method, options, tmp_path):
    formula, table = random_table(6, 150, method)
    model = gputree.gradient_boosting(formula, table, learning_rate=0.6, **options)
    model.save(tmp_path / "model.gputree")
    larger = gputree.gradient_boosting(formula, table, learning_rate=0.6, mfinal=40)
    for copy in (gputree.load(tmp_path / "model.gputree"), pickle.loads(pickle.dumps(model)), model):
        assert_same(model, copy)
        assert (repr(copy), copy.options) == (repr(model), model.options)
        np.testing.assert_array_equal(copy.predict(table, "link"), model.predict(table, "link"))
        extended = copy.extend(table, 40)
        assert_same(extended, larger)
        assert extended.cv_loss is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 0}, "learning_rate must be from"),
        ({"l2": -1}, "l2 must be from 0"),
        ({"subsample": 1.5}, "subsample must be from"),
        ({"mtry": 0}, "mtry must be at least 1"),
        ({"mtry": 2.5}, "mtry must be a whole number of predictors, or a share"),
        ({"mtry": 7}, "only 6 predictors"),
        ({"cp": 0.1}, "cp does not apply to gradient_boosting: use min_gain"),
        ({"mindepth": 4, "maxdepth": 3}, "mindepth is 4, but maxdepth is 3"),
        ({"xval": 0}, "give mfinal or validation"),
        ({"xval": 1}, "xval must be at least 2"),
        ({"xval": 3, "validation": "table"}, "give only one"),
        ({"mfinal": 5, "patience": 2}, "patience needs xval or a validation table"),
        ({"patience": 0}, "patience must be at least 1"),
        ({"metric": "auc"}, "metric for method 'anova'"),
        ({"n_estimators": 5}, "did you mean 'mfinal'"),
        ({"memory": 100}, "memory is 100"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gputree.gradient_boosting(*random_table(0, 50, "anova"), **options)
