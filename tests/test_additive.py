"""The additive model against sums done by hand, and a learner that the rest of the package never heard of."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pytest

import gputree
from ensembles import SMALL, noisy
from gputree import checks
from gputree.engine import forest
from gputree.engine.devices import Resources, choose_backend
from gputree.engine.plans import Plan
from gputree.ensemble.additive import Additive
from gputree.ensemble.crossval import cross_validate
from gputree.ensemble.fitting import read_call
from gputree.ensemble.learner import Learner
from gputree.ensemble.learners import LEARNERS
from gputree.ensemble.model import grow_ensemble
from gputree_kernels.rules.descent import PROBABILITIES, VALUE, VOTE
from tables import random_table

PICKS = np.arange(5, 90, 2)


def bagged(method, device, **options):
    """A model with uneven scales, some rows on a device, and the node in which each ends."""
    formula, table = random_table(0, 90, method)
    state = gputree.bagging(formula, table, mfinal=6, device="cpu", **SMALL, **options)._state
    rows = forest.Rows(state.design().x, choose_backend(Resources(device), 0), PICKS)
    model = replace(state.model, scale=np.linspace(0.3, 2, 6))
    return model, rows, forest.find_ends(model.trees, state.design().x, PICKS)


@pytest.mark.parametrize(("term", "per_round"), [(VOTE, 1), (PROBABILITIES, 1), (VALUE, 1), (VALUE, 3)])
def test_sums_are_the_base_plus_each_scaled_term_in_order(device, term, per_round):
    model, rows, ends = bagged("anova" if term == VALUE else "class", device)
    model = replace(model, term=term, per_round=per_round)
    model = replace(model, base=np.arange(model.width) / 7)
    values, columns = model.trees.nodes["value"][ends], np.eye(model.width)
    if term == VOTE:
        terms = columns[values.astype(int)]
    elif term == VALUE:
        terms = values[:, :, None] * columns[np.arange(6) % per_round, None]
    else:
        terms = model.criterion.probabilities(model.trees.totals)[ends]
    start = np.broadcast_to(model.base, (1, *terms.shape[1:]))
    expected = np.concatenate([start, model.scale[:, None, None] * terms]).cumsum(axis=0)[::per_round]

    sizes = [1, model.size]
    for size, staged in zip(sizes, model.staged(rows, sizes), strict=True):
        np.testing.assert_array_equal(staged, expected[size])
        np.testing.assert_array_equal(model.sums(rows, size), expected[size])
        np.testing.assert_array_equal(model.take(slice(size)).sums(rows, size), expected[size])


def test_out_of_bag_sums_skip_the_trees_that_saw_a_row(device, monkeypatch):
    monkeypatch.setattr("gputree.engine.budget._BYTES_PER_PART", 64 * 4 * len(PICKS))
    model, rows, ends = bagged("anova", device)
    in_bag = np.random.default_rng(0).random(ends.shape) < 0.6
    sums, sizes = model.out_of_bag(rows, lambda part: in_bag[part])
    np.testing.assert_allclose(sums[:, 0], model.scale @ (model.trees.nodes["value"][ends] * ~in_bag))
    np.testing.assert_array_equal(sizes, (~in_bag).sum(axis=0))


@pytest.mark.parametrize(
    ("link", "sums", "expected"),
    [
        ("identity", [3], [3]),
        ("mean", [3], [1.5]),
        ("exp", [np.log(5)], [5]),
        ("share", [1, 3], [0.25, 0.75]),
        ("logistic", [np.log(3)], [0.25, 0.75]),
        ("logistic", [-1000], [1, 0]),
        ("softmax", [1000, 1000 + np.log(3), 0], [0.25, 0.75, 0]),
    ],
)
def test_links(link, sums, expected):
    model = replace(bagged("anova", "cpu")[0], link=link)
    assert model.linked(np.array([sums], float), 2)[0] == pytest.approx(expected)


def test_probabilities_give_the_class_of_least_expected_loss():
    model, *_ = bagged("class", "cpu", loss=[[0, 1, 1], [1, 0, 1], [9, 9, 0]])
    sums = np.array([[0.6, 0.25, 0.15], [0.9, 0.05, 0.05]])
    assert list(replace(model, term=PROBABILITIES, link="mean").decide(sums, 1)) == [2, 0]
    assert list(replace(model, term=VOTE).decide(sums, 1)) == [0, 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Shifted(Learner):
    """Copies of one regression tree, which add up to it, plus a constant."""

    shift: float = 0.0

    name = "shifted"
    fitted = gputree.Ensemble
    methods = ("anova",)
    readers: ClassVar = {"shift": partial(checks.number, "shift")}

    @classmethod
    def grow(cls, engine, runs, progress, lazy):
        for run in runs:
            marks, size = None if run.members is None else run.members.astype(np.int32), run.learner.mfinal
            plans = [Plan(run.learner.control, run.criterion, marks=marks)] * size
            trees = forest.join(engine.grow(plans, lambda grown, _: forest.select(grown)))
            run.model = replace(run.model_of(trees, np.full(size, 1 / size)), base=run.learner.shift)

    def model(self, trees, scale, criterion, counts):
        return Additive(trees, scale, criterion, counts, VALUE, "identity")


def test_a_new_learner_needs_only_a_class_and_a_registry_line(monkeypatch, tmp_path):
    monkeypatch.setitem(LEARNERS, "shifted", Shifted)
    table, options, folds = noisy(), {"mfinal": 2, "shift": 3.0, "maxdepth": 2, "cp": -1}, np.arange(300) % 2
    training, learner = read_call(Shifted, "a ~ .", table, options)
    grow_ensemble(learner, training, {}).save(tmp_path / "model")
    tree = partial(gputree.rpart, "a ~ .", table, maxdepth=2, cp=-1)
    for kind in ("vector", "link"):
        np.testing.assert_allclose(
            gputree.load(tmp_path / "model").predict(table, kind), tree().predict(table) + 3
        )
    predicted = cross_validate(Shifted, "a ~ .", table, folds, options).predicted
    np.testing.assert_allclose(predicted[::2], tree(subset=folds == 1).predict(table[::2]) + 3)
