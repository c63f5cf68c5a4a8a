"""Contributions equal the Shapley values of their definition, and sum to the prediction."""

import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.explanation import contributions
from gputree.notices import GputreeWarning
from tables import METHODS, random_options, random_table, random_weights

BASE = "(base)"


def by_enumeration(tree, values, table, names):
    """Row x predictor x column, with the base last. `values` has what each node predicts."""
    frame = tree.frame
    weights, variables = frame["wt"].to_dict(), frame["var"].to_dict()
    values = {node: np.asarray(own, float) for node, own in zip(frame.index, values, strict=True)}
    sides = sides_at_every_node(tree, table)

    def worth(node, row, known):
        if variables[node] == "<leaf>":
            return values[node]
        if variables[node] in known:
            side = sides[node][row]
            return values[node] if side is None else worth(2 * node + side, row, known)
        children = (2 * node, 2 * node + 1)
        stayed = weights[node] - sum(weights[child] for child in children)
        below = sum(weights[child] * worth(child, row, known) for child in children)
        return (below + stayed * values[node]) / weights[node]

    subsets = [
        frozenset(own) for size in range(len(names) + 1) for own in itertools.combinations(names, size)
    ]
    result = []
    for row in range(len(table)):
        worths = {known: worth(1, row, known) for known in subsets}
        shapley = [
            sum(
                (worths[known | {name}] - worths[known]) / math.comb(len(names) - 1, len(known)) / len(names)
                for known in subsets
                if name not in known
            )
            for name in names
        ]
        result.append([*shapley, worths[frozenset()]])
    return np.array(result)


def sides_at_every_node(tree, table):
    """For each inner node, where it would send each row: 0 for left, 1 for right or None to stay."""
    state = tree._state
    x, _ = state.encode(table)
    nodes, splits, sides = state.trees.nodes, state.trees.splits, state.trees.sides

    def side(node, row):
        first = node["first_split"] + 1 + node["n_compete"]
        for split in [splits[node["first_split"]], *splits[first : first + node["n_fallback"]]]:
            value = x[split["variable"], row]
            if np.isnan(value):
                continue
            if split["first_side"] < 0:
                return int((value < split["cut"]) != (split["low_side"] == 1))
            if way := sides[split["first_side"] + int(value)]:
                return int(way == -1)
        return {1: 0, 0: None, -1: 1}[node["majority"]]

    inner = [(number, node) for number, node in zip(state.numbers, nodes, strict=True) if node["left"] >= 0]
    return {number: [side(node, row) for row in range(len(table))] for number, node in inner}


def node_values(tree):
    probabilities = tree.frame.filter(like="prob_")
    return (tree.frame[["yval"]] if probabilities.empty else probabilities).to_numpy()


def as_cube(found):
    """Row x predictor x column."""
    width = len(found.columns.unique(0)) if found.columns.nlevels > 1 else 1
    return found.to_numpy().reshape(len(found), width, -1).transpose(0, 2, 1)


def predictors(formula):
    return formula.partition(" ~ ")[2].split(" + ")


@pytest.mark.parametrize("seed", range(24))
def test_a_trees_contributions_are_the_shapley_values_by_enumeration(seed):
    method = METHODS[seed % 4]
    formula, table = random_table(seed, 150, method, gaps=0.2)
    options = random_options(seed, method) | {
        "cp": 0,
        "minsplit": 12,
        "maxdepth": 6,
        "usesurrogate": seed % 3,
    }
    weights = random_weights(seed, 150, "zeros") if seed % 5 < 2 else None
    tree = gputree.rpart(formula, table, weights=weights, xval=0, **options)
    rows = table.sample(5, random_state=seed)
    found = tree.contributions(rows)
    assert len(tree.frame) > 3 and found.index.equals(rows.index)
    want = by_enumeration(tree, node_values(tree), rows, predictors(formula))
    np.testing.assert_allclose(as_cube(found), want, atol=1e-12)
    predicted = tree.predict(table, "prob" if tree.classes else None).to_numpy().reshape(len(table), -1)
    np.testing.assert_allclose(as_cube(tree.contributions(table)).sum(axis=1), predicted, atol=1e-12)


def test_rows_that_stay_in_inner_nodes_count_in_the_base_and_sum_to_their_nodes_value():
    formula, table = random_table(0, 300, "anova", gaps=0.3)
    tree = gputree.rpart(formula, table, usesurrogate=0, cp=0.001, xval=0)
    assert (tree.frame.loc[tree.where, "var"] != "<leaf>").sum() > 50
    found = tree.contributions()
    np.testing.assert_allclose(found.sum(axis=1), tree.predict())
    np.testing.assert_allclose(found[BASE], tree.predict().mean())


def test_a_surrogates_decision_counts_for_the_primary_variable():
    table = pd.DataFrame({"x": np.arange(40.0), "twin": np.arange(40.0) // 3, "y": np.repeat([0.0, 8], 20)})
    found = gputree.rpart("y ~ x + twin", table).contributions(pd.DataFrame({"x": [np.nan], "twin": [12]}))
    assert found.iloc[0].to_dict() == pytest.approx({"x": 4, "twin": 0, BASE: 4})


def test_a_vote_is_explained_as_its_share():
    formula, table = random_table(3, 120, "class")
    model = gputree.boosting(formula, table, mfinal=4, maxdepth=3)
    votes = [np.equal.outer(tree.frame["yval"].to_numpy(), model.classes) for tree in model.trees]
    each = [
        by_enumeration(*own, table[:4], predictors(formula)) for own in zip(model.trees, votes, strict=True)
    ]
    want = np.average(each, axis=0, weights=model.weights)
    np.testing.assert_allclose(as_cube(model.contributions(table[:4])), want, atol=1e-13)


def test_a_forests_contributions_are_the_mean_of_its_trees():
    formula, table = random_table(7, 80, "class", gaps=0.2)
    model = gputree.random_forest(formula, table, mfinal=3)
    each = [by_enumeration(tree, node_values(tree), table[:3], predictors(formula)) for tree in model.trees]
    np.testing.assert_allclose(as_cube(model.contributions(table[:3])), np.mean(each, axis=0), atol=1e-13)


@pytest.mark.parametrize(
    ("method", "n_classes", "width"), [("anova", 0, 1), ("class", 2, 1), ("class", 3, 3)]
)
def test_a_link_is_explained_by_the_trees_of_its_column(method, n_classes, width):
    formula, table = random_table(6, 200, method, n_classes=n_classes, gaps=0.2)
    model = gputree.gradient_boosting(formula, table, mfinal=3, maxdepth=4, learning_rate=0.5, maxsurrogate=1)
    each = [by_enumeration(tree, node_values(tree), table[:3], predictors(formula)) for tree in model.trees]
    each = [weight * own for weight, own in zip(model.weights, each, strict=True)]
    want = np.concatenate([sum(each[column::width]) for column in range(width)], axis=2)
    steps = model.weights * [tree.predict(table[:1]).item() for tree in model.trees]
    start = model.predict(table[:1], "link").to_numpy().ravel() - steps.reshape(-1, width).sum(axis=0)
    want[:, -1] += start
    np.testing.assert_allclose(as_cube(model.contributions(table[:3])), want, atol=1e-12)


ENSEMBLES = [
    ("boosting", "class", 3, "prob"),
    ("bagging", "class", 2, "prob"),
    *(("bagging", method, 3, "prob" if method == "class" else None) for method in METHODS),
    *(("random_forest", method, 3, "prob" if method == "class" else None) for method in METHODS),
    ("gradient_boosting", "class", 2, "link"),
    *(("gradient_boosting", method, 3, "link") for method in METHODS),
]


@pytest.mark.parametrize(("learner", "method", "n_classes", "kind"), ENSEMBLES)
def test_an_ensembles_contributions_sum_to_its_prediction_at_any_size(learner, method, n_classes, kind):
    formula, table = random_table(1, 300, method, n_classes=n_classes)
    model = getattr(gputree, learner)(formula, table, mfinal=12)
    table["f0"] = table["f0"].cat.rename_categories({"L0": "new"})
    for mfinal in (None, 1, 5):
        with pytest.warns(GputreeWarning, match="not seen"):
            found, want = model.contributions(table, mfinal), model.predict(table, kind, mfinal)
        if want.ndim == 2:
            assert list(found.columns.unique("class")) == model.classes
        assert list(found.columns.unique(-1)) == [*predictors(formula), BASE]
        np.testing.assert_allclose(as_cube(found).sum(axis=1).squeeze(), want, atol=1e-12)


@pytest.mark.parametrize("method", ["anova", "poisson"])
@pytest.mark.parametrize("learner", ["rpart", "bagging", "random_forest", "gradient_boosting"])
def test_contributions_sum_to_the_prediction_of_a_model_with_an_offset(learner, method):
    formula, table = random_table(2, 200, method)
    table["known"] = np.linspace(-1, 1, 200)
    options = {} if learner == "rpart" else {"mfinal": 5}
    model = getattr(gputree, learner)(f"{formula} + offset(known)", table, **options)
    want = model.predict(table, "link" if learner == "gradient_boosting" else None)
    np.testing.assert_allclose(model.contributions(table).sum(axis=1), want, atol=1e-12)


def test_a_tree_of_depth_30_on_30_variables_is_right_to_rounding():
    """Row k has only its k-th flag set, so the tree is a chain, whose leaves we can treat in fractions."""
    x, y = np.eye(31, 30), (-1.7) ** np.arange(31, 0, -1)
    tree = gputree.rpart(x, y, minsplit=2, minbucket=1, cp=-1, maxsurrogate=0, xval=0)
    frame = tree.frame
    assert frame.index.max() >= 2**30 and frame["var"].nunique() == 31
    rows = np.array([np.zeros(30), np.ones(30), np.arange(30) % 2, x[28]])
    found, sides = tree.contributions(rows), sides_at_every_node(tree, rows)
    for row in range(len(rows)):
        want = dict.fromkeys(found.columns[:-1], Fraction(0))
        for leaf in frame.index[frame["var"] == "<leaf>"]:
            path = [leaf >> up for up in range(leaf.bit_length() - 1)]
            kept = [Fraction(int(frame["n"][node]), int(frame["n"][node // 2])) for node in path]
            follows = [int(sides[node // 2][row] == node % 2) for node in path]
            for own, node in enumerate(path):
                by_size = [Fraction(1)]  # the chance of the leaf, summed over the subsets of each size
                for other in set(range(len(path))) - {own}:
                    pairs = zip([*by_size, 0], [0, *by_size], strict=True)
                    by_size = [kept[other] * unknown + follows[other] * known for unknown, known in pairs]
                mean = sum(each / math.comb(len(path) - 1, size) for size, each in enumerate(by_size)) / len(
                    path
                )
                want[frame["var"][node // 2]] += (
                    Fraction(frame["yval"][leaf]) * (follows[own] - kept[own]) * mean
                )
        np.testing.assert_allclose(
            found.iloc[row, :-1], list(map(float, want.values())), 0, 1e-14 * abs(y[0])
        )


def test_no_bit_depends_on_the_threads_the_other_rows_or_the_size_of_a_call(monkeypatch):
    formula, table = random_table(4, 700, "class")
    model = gputree.bagging(formula, table, mfinal=6, cp=0)
    want = model.contributions(table, threads=1)
    assert want.equals(model.contributions(threads=3))
    assert want[137:138].equals(pickle.loads(pickle.dumps(model)).contributions(table[137:138]))
    monkeypatch.setattr(contributions, "_VISITS_PER_CALL", 1)
    assert want.equals(model.contributions(table, threads=2))


@pytest.mark.filterwarnings("ignore:the tree is only a root")
def test_a_tree_without_splits_has_only_a_base_and_no_rows_give_no_rows():
    formula, table = random_table(5, 60, "anova")
    found = gputree.rpart(formula, table, cp=1).contributions(table)
    assert not found.drop(columns=BASE).to_numpy().any() and np.allclose(found[BASE], table["y"].mean())
    assert gputree.rpart(formula, table).contributions(table[:0]).shape == (0, 7)


def test_bad_calls_are_refused_by_name():
    formula, table = random_table(5, 60, "anova")
    tree = gputree.rpart(formula, table)
    with pytest.raises(ValueError, match="threads"):
        tree.contributions(table, threads=0)
    with pytest.raises(ValueError, match="mfinal"):
        tree.contributions(table, 2)
    with pytest.raises(ValueError, match="training rows"):
        pickle.loads(pickle.dumps(tree)).contributions()
    with pytest.raises(ValueError, match=r"called '\(base\)'"):
        gputree.rpart("y ~ .", table.rename(columns={"x0": BASE})).contributions()
