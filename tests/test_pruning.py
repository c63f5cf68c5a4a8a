"""Pruning by cp, by rule, by hand, by weakest links and by a test set."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gputree
from tables import METHODS, load, random_table, random_weights


def n_splits(fit):
    return len(fit.frame) // 2


def staying_fit(seed, method, **options):
    formula, table = random_table(seed, 200, method)
    return gputree.rpart(formula, table, cp=0.002, minsplit=8, usesurrogate=0, **options)


def sequence(fit):
    trees = [fit]
    for node in fit.weakest_links()["node"][1:]:
        trees.append(trees[-1].snip(node))
    return trees


@pytest.mark.parametrize("method", METHODS)
def test_each_cp_gives_its_row(method):
    fit = staying_fit(0, method)
    for row, (cp, size) in fit.cptable[["CP", "nsplit"]].iterrows():
        pruned = fit.prune(cp)
        assert n_splits(pruned) == size
        assert pruned.cptable.equals(fit.cptable.loc[:row])
        assert set(pruned.variable_importance.index) <= set(pruned.splits["var"])


def test_rounding_does_not_decide():
    i = np.arange(64)
    fit = gputree.rpart(
        "y ~ x", pd.DataFrame({"x": i, "y": 100.0 * (i // 16) + i // 8 % 2}), cp=0, minsplit=2
    )
    for cp, size in zip(fit.cptable["CP"], [0, 1, 3, 7], strict=True):
        for near in (np.nextafter(cp, -1), cp, np.nextafter(cp, 1)):
            once = fit.prune(near)
            assert n_splits(once) == size
            assert once.prune(near).summary() == once.summary()


def test_the_last_row_takes_the_cp():
    fit = gputree.rpart("Kyphosis ~ .", load("kyphosis"))
    assert list(fit.prune(0.1).cptable["CP"]) == approx([3 / 17, 0.1])
    assert n_splits(fit.prune(7)) == 0
    assert n_splits(fit) == n_splits(fit.prune(0)) == 4


@pytest.mark.parametrize("method", METHODS)
def test_rules_pick_their_rows(method):
    fit = gputree.rpart(*random_table(1, 400, method), cp=0)
    table = fit.cptable
    best = table.loc[table["xerror"].round(10).idxmin()]
    assert n_splits(fit.prune("min")) == best["nsplit"]
    assert (
        n_splits(fit.prune("1se")) == table["nsplit"][table["xerror"] <= best["xerror"] + best["xstd"]].min()
    )


def test_bad_requests_are_named():
    fit = staying_fit(0, "anova", xval=0)
    for cp, message in (
        ("1se", "needs xerror"),
        ("best", "cp must be one of"),
        (np.nan, "cp must be finite"),
    ):
        with pytest.raises(ValueError, match=message):
            fit.prune(cp)
    with pytest.raises(ValueError, match="no node 99999"):
        fit.snip([2, 99999])
    with pytest.raises(TypeError, match="a node must be a number"):
        fit.snip("2")


def test_snip_counts_the_table_again():
    fit = staying_fit(2, "anova")
    snipped = fit.snip([2, 4])
    assert snipped.frame["var"][2] == "<leaf>"
    assert list(snipped.cptable.columns) == ["CP", "nsplit", "rel_error"]
    for cp, size, error in snipped.cptable.to_numpy():
        pruned = snipped.prune(cp)
        assert n_splits(pruned) == size
        assert (pruned.residuals() ** 2).sum() == approx(error * fit.frame["dev"][1])
    assert fit.snip([]).cptable.equals(fit.cptable)


def test_each_step_snips_the_weakest_link():
    weights = random_weights(3, 200, "fractional")
    fit = staying_fit(3, "anova", weights=weights, maxdepth=4)
    links, trees = fit.weakest_links(), sequence(fit)

    def risk(tree):
        return weights @ tree.residuals() ** 2

    assert list(links["risk"]) == approx([risk(tree) for tree in trees])
    assert list(links["nsplit"]) == [n_splits(tree) for tree in trees]
    for tree, alpha in zip(trees, links["alpha"][1:], strict=False):
        options = map(tree.snip, tree.frame.index[tree.frame["var"] != "<leaf>"])
        prices = [(risk(less) - risk(tree)) / (n_splits(tree) - n_splits(less)) for less in options]
        assert alpha == approx(min(prices) / weights.sum())


@pytest.mark.parametrize("method", ["anova", "class"])
@pytest.mark.parametrize("seed", range(3))
def test_prune_on_takes_the_best_of_the_sequence(method, seed):
    formula, table = random_table(seed, 400, method)
    train, test = table[:200], table[200:]
    fit = gputree.rpart(formula, train, cp=0, minsplit=8, usesurrogate=1)

    def score(tree):
        predicted, y = tree.predict(test).to_numpy(), test["y"].to_numpy()
        losses = predicted != y if method == "class" else (predicted - y) ** 2
        return round(losses.mean() + losses.std() / np.sqrt(len(y)), 10)

    best = min(reversed(sequence(fit)), key=score)
    assert fit.prune_on(test).frame.equals(best.frame)
    assert fit.prune_on(pd.concat([test, train.assign(y=None)])).frame.equals(best.frame)
    by_arrays = gputree.rpart(train.drop(columns="y"), train["y"], cp=0, minsplit=8, usesurrogate=1)
    assert by_arrays.prune_on(test, test["y"]).frame.equals(best.frame)


@pytest.mark.parametrize("method", ["poisson", "exp"])
def test_prune_on_scores_rates(method):
    formula, table = random_table(4, 1200, method)
    fit = gputree.rpart(formula, table[:600], cp=0, xval=0)
    assert 0 < n_splits(fit.prune_on(table[600:])) < n_splits(fit)


def test_prune_on_needs_a_known_response():
    table = load("iris")
    fit = gputree.rpart("Species ~ .", table)
    with pytest.raises(ValueError, match="no row with the response"):
        fit.prune_on(table.assign(Species=None))
    with pytest.raises(ValueError, match="never seen"):
        fit.prune_on(table.assign(Species="rose"))


@pytest.mark.parametrize("y", [1.0, "a"])
def test_a_root_stays_a_root(y):
    table = pd.DataFrame({"x": range(30), "y": y})
    with pytest.warns(gputree.GputreeWarning):
        fit = gputree.rpart("y ~ x", table)
    for tree in (fit.prune("1se"), fit.prune(0.5), fit.snip(1), fit.prune_on(table)):
        assert list(tree.predict()) == [y] * 30
    assert list(fit.weakest_links()["nsplit"]) == [0]
    assert fit.xpred().to_numpy().tolist() == [[y]] * 30
    assert fit.rules().to_numpy().tolist() == [[1, y, 30, "True", *[1.0] * len(fit.classes)]]
