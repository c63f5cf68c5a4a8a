"""Methods that users write share the engine with the built-in ones."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gputree
from compare import assert_close
from tables import random_folds, random_options, random_table, random_weights


class Squares:
    def evaluate(self, y, weights):
        mean = np.average(y, weights=weights)
        return mean, weights @ (y - mean) ** 2

    def split(self, y, weights, x, continuous):
        sums = weights * (y - np.average(y, weights=weights))
        if not continuous:
            codes, level = np.unique(x, return_inverse=True)
            sums, weights = np.bincount(level, sums), np.bincount(level, weights)
            order = np.argsort(sums / weights, kind="stable")
            sums, weights = sums[order], weights[order]
        left, below = np.cumsum(sums)[:-1], np.cumsum(weights)[:-1]
        goodness = left**2 / below + left**2 / (weights.sum() - below)
        return goodness, np.sign(left) if continuous else codes[order]


class Scored(Squares):
    def loss(self, y, label):
        return (y - label) ** 2


class Shifted(Scored):
    def prepare(self, y, offset):
        return y - offset


class Pair:
    """Splits on the first of two columns, and reports the means of both."""

    def evaluate(self, y, weights):
        return np.average(y, axis=0, weights=weights), Squares().evaluate(y[:, 0], weights)[1]

    def split(self, y, weights, x, continuous):
        return Squares().split(y[:, 0], weights, x, continuous)

    def loss(self, y, label):
        return (y[:, 0] - label[:, 0]) ** 2


def table_of(seed):
    formula, table = random_table(seed, 150, "anova")
    return formula, table.assign(y=table["y"] + np.random.default_rng(seed).normal(size=150))


@pytest.mark.parametrize("usesurrogate", [0, 1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_a_written_anova_is_the_built_in_one(seed, usesurrogate):
    formula, table = table_of(seed)
    options = random_options(seed, "anova") | {"usesurrogate": usesurrogate, "maxdepth": 4}
    options |= {"weights": random_weights(seed, 150, "zeros"), "xval": random_folds(seed, 150, 3)}
    theirs, ours = (
        gputree.rpart(formula, table, **options | {"method": each}) for each in (Scored(), "anova")
    )
    assert theirs.method == "user"
    assert_close(theirs.frame, ours.frame, "frame")
    assert_close(theirs.splits.drop(columns="improve"), ours.splits.drop(columns="improve"), "splits")
    assert_close(theirs.cptable, ours.cptable, "cptable")
    assert theirs.variable_importance.to_dict() == approx(ours.variable_importance.to_dict())
    assert theirs.xpred().to_numpy() == approx(ours.xpred().to_numpy())
    assert list(theirs.residuals()) == approx(list(ours.residuals()))
    assert list(theirs.prune_on(table[:50]).frame.index) == list(ours.prune_on(table[:50]).frame.index)


def test_minbucket_binds_on_both_sides_of_a_factor():
    table = pd.DataFrame({"x": list("abbccc"), "y": [0.0, 10, 10, 11, 11, 11]})
    fit = gputree.rpart("y ~ x", table, method=Squares(), minsplit=2, minbucket=3, cp=0)
    assert fit.splits["left"][0] == ("a", "b")


def test_without_a_loss_there_is_no_xerror():
    formula, table = random_table(0, 150, "anova", gaps=0)  # a row that stayed would have no loss
    fit = gputree.rpart(formula, table, method=Squares())
    assert list(fit.cptable.columns) == ["CP", "nsplit", "rel_error"]
    assert fit.xpred().to_numpy() == approx(gputree.rpart(formula, table).xpred().to_numpy())
    with pytest.raises(ValueError, match="loss"):
        fit.prune_on(table)


def test_an_offset_needs_prepare():
    _, table = table_of(1)
    table["o"] = np.arange(150) / 50
    formula = "y ~ x0 + f0 + offset(o)"
    assert_close(
        gputree.rpart(formula, table, method=Shifted()).frame, gputree.rpart(formula, table).frame, ""
    )
    with pytest.raises(ValueError, match="prepare"):
        gputree.rpart(formula, table, method=Scored())


def test_responses_and_labels_may_be_vectors():
    _, table = table_of(2)
    table["z"] = np.arange(150.0)
    fit = gputree.rpart("cbind(y, z) ~ x0 + x1 + f0", table, method=Pair(), maxdepth=2)
    assert_close(fit.cptable, gputree.rpart("y ~ x0 + x1 + f0", table, maxdepth=2).cptable, "cptable")
    means = table[["y", "z"]].loc[fit.where.index].groupby(fit.where).transform("mean")
    assert fit.predict(type="matrix").to_numpy() == approx(means.to_numpy())
    assert "label={:.7g} {:.7g},".format(*fit.frame.loc[1, ["yval", "label_1"]]) in fit.summary()


def test_a_wrong_answer_is_named():
    class Short(Squares):
        def split(self, y, weights, x, continuous):
            return [1.0], [1.0]

    with pytest.raises(ValueError, match=r"split\(\) must return"):
        gputree.rpart(*table_of(0), method=Short())


def test_an_error_in_the_method_reaches_the_caller():
    class Broken(Squares):
        def split(self, y, weights, x, continuous):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        gputree.rpart(*table_of(0), method=Broken())
