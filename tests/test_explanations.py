"""The decisions that rows take, permutation importance, and the pictures of contributions."""

import io
import pickle

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.explanation.permutation import _shuffle
from tables import METHODS, random_options, random_table, random_weights
from test_user_methods import Pair, Scored, Squares

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("seed", range(8))
def test_the_decisions_lead_each_row_to_the_node_in_which_it_ends(seed):
    method = METHODS[seed % 4]
    formula, table = random_table(seed, 200, method, gaps=0.25)
    table.index = [f"row {number}" for number in range(200)]
    options = random_options(seed, method) | {"cp": 0, "usesurrogate": seed % 3, "maxsurrogate": 2}
    tree = gputree.rpart(formula, table, xval=0, **options)
    primaries, splits = tree.frame["var"], tree.splits
    surrogates = set(splits.loc[splits["role"] == "surrogate", ["node", "var"]].itertuples(index=False))
    found, places = tree.explain(table), dict.fromkeys(table.index, 1)
    for step in found.itertuples():
        assert step.node == places[step.row]
        places[step.row] = 2 * step.node + (step.side == "right")
        value = table.loc[step.row, step.var]
        assert pd.isna(step.value) if pd.isna(value) else step.value == value
        if step.by == "surrogate":
            assert (step.node, step.var) in surrogates and not pd.isna(value)
        else:
            assert step.var == primaries[step.node]
        if step.by != "majority" and not step.var.startswith("b"):
            assert eval(step.condition, {step.var: value})
    assert places == tree.predict(table, "node").to_dict()
    assert set(found["by"]) == set(["primary", "surrogate", "majority"][: seed % 3 + 1])
    assert found.equals(tree.explain())


def test_a_missing_income_is_never_said_to_be_below_a_cut():
    table = pd.DataFrame({"income": np.arange(50.0), "owner": np.arange(50) >= 22, "y": [0] * 20 + [9] * 30})
    new = pd.DataFrame({"income": [3, None, None], "owner": [True, False, None]})
    found = gputree.rpart("y ~ .", table).explain(new)
    assert list(found) == ["row", "node", "var", "value", "by", "side", "condition"]
    assert found[["var", "by", "side", "condition"]].to_numpy().tolist() == [
        ["income", "primary", "left", "income < 19.5"],
        ["owner", "surrogate", "left", "owner is False"],
        ["income", "majority", "right", "income is missing"],
    ]


def test_a_boosted_tree_can_divide_missing_values_from_present_ones():
    table = pd.DataFrame({"x": [np.nan, 1, np.nan, 2] * 20, "other": 1, "y": [5.0, 0] * 40})
    tree = gputree.gradient_boosting("y ~ .", table, mfinal=1, maxdepth=1, mtry=2).trees[0]
    found = tree.explain(table[:2])
    assert list(found["condition"]) == ["x is missing", "x is not missing"] and found["side"].nunique() == 2


def test_a_cut_is_rounded_only_where_the_value_stays_on_its_side():
    table = pd.DataFrame({"x": np.repeat([0, 2 / 3], 20), "y": np.repeat([0.0, 1], 20)})
    found = gputree.rpart("y ~ x", table).explain(pd.DataFrame({"x": [0.1, 0.33333332]}))
    assert list(found["condition"]) == ["x < 0.3333333", f"x < {1 / 3!r}"]


@pytest.mark.parametrize(
    "values",
    [
        pd.date_range("2024-01-01", periods=40),
        pd.date_range("2024-01-01", periods=40, freq="90min", tz="Asia/Tokyo"),
        pd.to_timedelta(np.arange(40), "h"),
        pd.Categorical(pd.date_range("2024-01-01", periods=2).repeat(20)),
    ],
)
def test_dates_and_durations_are_shown_as_such(values):
    table = pd.DataFrame({"x": values, "y": np.repeat([0.0, 1], 20)})
    assert list(gputree.rpart("y ~ x", table).explain(table)["value"]) == list(values)


@pytest.mark.filterwarnings("ignore:the tree is only a root")
def test_a_tree_without_splits_takes_no_decisions():
    formula, table = random_table(0, 50, "anova")
    assert gputree.rpart(formula, table, cp=1).explain(table).shape == (0, 7)
    assert gputree.rpart(formula, table).explain(table[:0]).shape == (0, 7)


def naive_importance(table, names, row_losses, weights=None, seed=0):
    figures = {}
    for name in names:
        shuffled = [
            table.assign(**{name: table[name].array[_shuffle(seed, at, len(table))]}) for at in range(2)
        ]
        rises = np.mean([row_losses(each) - row_losses(table) for each in shuffled], axis=0)
        figures[name] = np.average(rises, weights=weights), rises.std(ddof=1) / np.sqrt(len(rises))
    return pd.DataFrame(figures, ["mean", "se"]).T


@pytest.mark.parametrize("learner", ["rpart", "boosting", "bagging", "random_forest", "gradient_boosting"])
@pytest.mark.parametrize("metric", [None, "brier"])
def test_importance_is_the_rise_in_loss_on_a_shuffled_table(learner, metric, device):
    formula, table = random_table(1, 400, "class")
    options = {"loss": [[0, 1, 4], [1, 0, 1], [2, 1, 0]]} if learner == "rpart" else {"mfinal": 6}
    options |= {"learning_rate": 0.5} if learner == "gradient_boosting" else {}
    model, test = getattr(gputree, learner)(formula, table[:250], device="cpu", **options), table[250:]

    def row_losses(rows):
        if metric is None:
            return (model.predict(rows) != rows["y"].astype(str)).to_numpy(float)
        return np.square(model.predict(rows, "prob").to_numpy() - np.eye(3)[rows["y"].cat.codes]).sum(axis=1)

    found = model.permutation_importance(test, metric=metric, repeats=2, seed=7, device=device)
    assert found["mean"].is_monotonic_decreasing and found["mean"].iloc[0] > 0
    want = naive_importance(test, found.index, row_losses, seed=7)
    pd.testing.assert_frame_equal(found, want, atol=1e-12)
    assert found.equals(model.permutation_importance(test, metric=metric, repeats=2, seed=7, threads=1))
    assert not found.equals(model.permutation_importance(test, metric=metric, repeats=2, seed=8))


@pytest.mark.parametrize("learner", ["bagging", "random_forest"])
def test_without_a_table_each_row_is_scored_by_the_trees_that_never_saw_it(learner, device):
    formula, table = random_table(2, 200, "anova")
    weights = random_weights(2, 200, "zeros")
    model = getattr(gputree, learner)(formula, table, mfinal=5, weights=weights, device="cpu")
    left_out = np.array([~np.isin(np.arange(200), sample) for sample in model.samples[:4]])
    scored = left_out.any(axis=0) & (weights > 0)
    assert scored.sum() < (weights > 0).sum()

    def row_losses(rows):
        each = np.array([tree.predict(rows) for tree in model.trees[:4]])
        return np.square(np.average(each, axis=0, weights=left_out[:, scored]) - rows["y"].to_numpy())

    found = model.permutation_importance(mfinal=4, repeats=2, device=device)
    want = naive_importance(table[scored], found.index, row_losses, weights[scored])
    np.testing.assert_allclose(found["mean"], want["mean"], atol=1e-12)
    assert found.equals(model.permutation_importance(mfinal=4, repeats=2, device="cpu", threads=3))


def test_noise_with_many_levels_wins_on_gain_but_not_when_shuffled():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "noise": pd.Categorical(rng.integers(100, size=600))})
    model = gputree.bagging("y ~ .", table.assign(y=table["x"] + 1.5 * rng.normal(size=600)), mfinal=40)
    found = model.permutation_importance()
    assert model.importance.idxmax() == "noise"
    assert found.loc["x", "mean"] > 4 * found.loc["x", "se"]
    assert abs(found.loc["noise", "mean"]) < 3 * found.loc["noise", "se"]


def test_a_forests_order_of_levels_does_not_leak_the_response_into_its_importance():
    rng = np.random.default_rng(1)
    x, shops = rng.normal(size=6000), np.arange(6000) % 400
    y = x + 2 * rng.normal(size=400)[shops] + 2 * rng.normal(size=6000)
    table = pd.DataFrame({"x": x, "shop": pd.Categorical(shops), "y": y})
    model = gputree.random_forest("y ~ .", table[:1200], mfinal=40)
    mean, se = model.permutation_importance().loc["shop"]
    assert mean < model.permutation_importance(table[1200:]).loc["shop", "mean"] + 2 * se


@pytest.mark.parametrize("method", ["anova", "poisson", "exp"])
def test_importance_skips_rows_without_a_response_and_leaves_the_table_alone(method):
    formula, table = random_table(3, 300, method, n_factors=0, n_booleans=0)
    tree, response = gputree.rpart(formula, table), "y" if method == "anova" else "time"
    test = table.assign(**{response: table[response].mask(table.index >= 200)})
    before = test.copy()
    found = tree.permutation_importance(test)
    assert found.equals(tree.permutation_importance(table[:200])) and found["mean"].iloc[0] > 0
    assert test.equals(before)


def test_importance_takes_a_pair_after_a_fit_to_one():
    x = np.random.default_rng(0).normal(size=(200, 3))
    tree = gputree.rpart(x, x[:, 1], maxsurrogate=0)
    found = tree.permutation_importance((x, x[:, 1]))
    assert found.equals(tree.permutation_importance(x, y=x[:, 1]))
    assert found["mean"].iloc[0] > 1 and not found[1:].to_numpy().any()


def test_importance_refuses_what_it_cannot_measure():
    formula, table = random_table(4, 80, "class")
    bagged = gputree.bagging(formula, table, mfinal=2)
    for model, options, message in [
        (gputree.rpart(formula, table), {}, "held-out rows"),
        (gputree.boosting(formula, table, mfinal=2), {}, "held-out rows"),
        (pickle.loads(pickle.dumps(bagged)), {}, "training rows"),
        (gputree.bagging(formula, table, samples=[range(80)]), {}, "no row is out of bag"),
        (bagged, {"metric": "auc"}, "metric must be one of 'error', 'logloss'"),
        (bagged, {"repeats": 0}, "repeats"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.permutation_importance(**options)


def test_a_users_method_is_explained_like_the_built_in_one_unless_it_has_vectors_or_no_loss():
    formula, table = random_table(8, 80, "anova", gaps=0, n_factors=0)
    own, usual = (gputree.rpart(formula, table, method=each, xval=0) for each in (Scored(), "anova"))
    pd.testing.assert_frame_equal(own.contributions(), usual.contributions())
    pd.testing.assert_frame_equal(own.permutation_importance(table), usual.permutation_importance(table))
    with pytest.raises(ValueError, match="no loss"):
        gputree.rpart(formula, table, method=Squares()).permutation_importance(table)
    paired = gputree.rpart("cbind(y, x0) ~ x1 + x2", table, method=Pair(), xval=0)
    with pytest.raises(ValueError, match="one response and one label"):
        paired.permutation_importance(table, metric="mse")


def line_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_waterfall_steps_from_the_base_to_the_prediction():
    formula, table = random_table(5, 300, "class")
    model, row = gputree.bagging(formula, table, mfinal=5, cp=0), table[3:4].assign(x0=np.nan)
    own = model.contributions(row)["c1"].iloc[0]
    ax = model.plot_waterfall(row, label="c1", top=3)
    largest = own.drop("(base)").abs().nlargest(3).index
    n_others = str(np.count_nonzero(own.drop("(base)")) - 3)
    assert [name.split()[0] for name in line_names(ax)] == ["Base", *largest, n_others, "Prediction"]
    assert [bar.get_width() for bar in ax.patches[:3]] == pytest.approx(list(own[largest]))
    assert ax.patches[0].get_x() == pytest.approx(own["(base)"])
    last = ax.patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(model.predict(row, "prob")["c1"].iloc[0])
    likeliest = model.plot_waterfall(row)
    assert likeliest.get_xlabel() == f"Probability of y = {model.predict(row, 'prob').iloc[0].idxmax()}"
    assert "x0 is missing" in line_names(likeliest)
    with pytest.raises(ValueError, match="one row, not 300"):
        model.plot_waterfall(table)
    with pytest.raises(ValueError, match="label must be one of"):
        model.plot_waterfall(row, label="c9")


def test_a_summary_has_a_dot_for_each_contribution_or_a_bar_for_each_class():
    formula, table = random_table(6, 120, "class")
    model = gputree.bagging(formula, table, mfinal=5, cp=0)
    found = model.contributions(table).drop(columns="(base)", level="var")
    ax = model.plot_contributions(table, label="c2", top=4)
    assert line_names(ax) == list(found["c2"].abs().mean().nlargest(4).index)
    dots = np.concatenate([each.get_offsets() for each in ax.collections])
    for line, name in enumerate(line_names(ax)):
        assert sorted(dots[np.rint(dots[:, 1]) == line, 0]) == sorted(found["c2", name])
    widths = [bar.get_width() for bar in model.plot_contributions().patches]
    assert sorted(widths) == pytest.approx(sorted(found.loc[:, found.any()].abs().mean()))


@pytest.mark.filterwarnings("ignore:the tree is only a root")
@pytest.mark.parametrize("cp", [0.01, 1])
def test_names_and_levels_stay_text_in_the_pictures(cp):
    odd = r"$\frac{$"
    table = pd.DataFrame({odd: [odd, "b", "c"] * 20, "y": [odd, "_b", "c"] * 20})
    tree = gputree.rpart("y ~ .", table, cp=cp)
    for ax in tree.plot_waterfall(table[:1]), tree.plot_contributions(), tree.plot_contributions(label=odd):
        ax.figure.savefig(io.BytesIO(), format="png")
        assert any(odd in name for name in line_names(ax)) == (cp < 1)
