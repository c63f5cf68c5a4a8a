"""AdaBoost.M1 and SAMME, by reweighting or resampling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, ClassVar, Unpack

import numpy as np

from gputree import checks
from gputree.data.design import Design
from gputree.data.schema import Schema
from gputree.engine import forest
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.engine.progress import Progress
from gputree.engine.rounds import Rounds, most_at_once, open_rounds
from gputree.ensemble.additive import Additive
from gputree.ensemble.crossval import CrossValidation, cross_validate
from gputree.ensemble.fitting import check_classes, named_columns, read_call
from gputree.ensemble.learner import Learner, Run
from gputree.ensemble.learners.adaboost_passes import (
    SCALE,
    Boost,
    count_row_ends,
    draw_rows,
    scale_weights,
    tally_errors,
)
from gputree.ensemble.model import Ensemble, grow_ensemble
from gputree.ensemble.stopping import ScaledLogLoss
from gputree.methods import Criterion
from gputree.options import BoostingOptions, FitOptions
from gputree_kernels.inputs import Trees
from gputree_kernels.rules.arithmetic import TOLERANCE
from gputree_kernels.rules.descent import VOTE
from gputree_kernels.threads import stretches

_TITLES = {"breiman": "AdaBoost.M1 (Breiman)", "freund": "AdaBoost.M1 (Freund)", "zhu": "SAMME"}
_CLAMP = 0.001
_BYTES_PER_ROW = 53  # of a run: its pools, and the arrays of `Boost`
# New trees collect in a store that goes to the device whole, so it is set aside at this many nodes.
_RECENT_NODES = 512


def boosting(
    formula: Any,
    data: Any,
    *,
    mfinal: int = 100,
    coeflearn: str = "breiman",
    boos: bool = True,
    learning_rate: float = 1.0,
    validation: Any = None,
    patience: int | None = None,
    metric: Any = None,
    maximize: bool | None = None,
    **options: Unpack[FitOptions],
) -> Ensemble:
    """Boost classification trees: `boosting("y ~ .", table)` or `boosting(X, y)`.

    mfinal: the number of trees.
    coeflearn: "breiman" or "freund" for AdaBoost.M1, or "zhu" for SAMME.
    boos: grow each tree on a weighted resample; if False, on all rows with weights.
    learning_rate: multiplies each tree's weight, and so the strength of the reweighting.
    validation: a table, `(X, y)` or `(X, y, weights)`. The size that scores best on it becomes the default.
    patience: stop once so many trees in a row have not improved that score.
    metric, maximize: the score, as in `grid_search`. By default it is a log loss.

    The other options are those of `rpart`. Ctrl-C raises `Interrupted`, which holds the trees so far.
    """
    given = dict(options, mfinal=mfinal, coeflearn=coeflearn, boos=boos, learning_rate=learning_rate)
    training, learner = read_call(AdaBoost, formula, data, given)
    stopping = {"validation": validation, "patience": patience, "metric": metric, "maximize": maximize}
    return grow_ensemble(learner, training, named_columns(learner, given), **stopping)


def boosting_cv(
    formula: Any, data: Any, *, xval: Any = 10, **options: Unpack[BoostingOptions]
) -> CrossValidation:
    """Cross-validate `boosting`, whose options it takes, all but those of early stopping.

    xval: a number of folds, shuffled by `seed` and stratified by class, or a label per row.
    """
    return cross_validate(AdaBoost, formula, data, xval, options)


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaBoost(Learner):
    coeflearn: str = "breiman"
    boos: bool = True
    learning_rate: float = 1.0

    name = "boosting"
    fitted = Ensemble
    methods = ("class",)
    sequential = True
    keywords = ("validation", "patience", "metric", "maximize")
    readers: ClassVar = {
        "coeflearn": partial(checks.choice, "coeflearn", choices=_TITLES),
        "boos": partial(checks.flag, "boos"),
        "learning_rate": partial(checks.number, "learning_rate", low=1e-6, high=10),
    }

    @classmethod
    def check_response(cls, schema: Schema) -> None:
        check_classes(schema, cls.name, "gradient_boosting or bagging")

    @classmethod
    def grow(cls, engine: Engine, runs: Sequence[Run], progress: Progress | None, lazy: bool) -> None:
        """Runs with the same settings advance together, a tree each per round."""
        for _, alike in groupby(runs, lambda run: run.learner):
            own = list(alike)
            typical = _Booster(own[0], engine.design).plan(lazy)
            for group in stretches(len(own), most_at_once(engine, typical, len(own), _BYTES_PER_ROW)):
                engine.attempt(partial(_grow_together, engine, own[group.start : group.stop], progress, lazy))

    def model(self, trees: Trees, scale: np.ndarray, criterion: Criterion, counts: np.ndarray) -> Additive:
        return Additive(trees, scale, criterion, counts, VOTE, "share")

    @property
    def title(self) -> str:
        return _TITLES[self.coeflearn]

    def smooth_metric(self) -> ScaledLogLoss:
        return ScaledLogLoss()

    def why_clamped(self, n_classes: int) -> str:
        if self.coeflearn != "zhu" and n_classes > 2:
            return (
                "the tree's error reached 1/2, where AdaBoost.M1 clamps it and starts afresh; with "
                f"{n_classes} classes use SAMME (coeflearn='zhu'), or deeper trees"
            )
        return (
            "the tree was no better than chance, so boosting started afresh; try deeper trees or a smaller cp"
        )


def _grow_together(engine: Engine, runs: Sequence[Run], progress: Progress | None, lazy: bool) -> None:
    team = _Team([_Booster(run, engine.design) for run in runs], progress)
    try:
        with open_rounds(engine, [booster.plan(lazy) for booster in team.boosters]) as rounds:
            team.play(rounds)
    finally:
        team.hand_out()


class _Booster:
    """One run's rows, and the arithmetic between its rounds."""

    def __init__(self, run: Run, design: Design) -> None:
        self.run, self._design = run, design
        self.scale: list[float] = []
        run.n_clamped = 0
        learner, n_classes = run.learner, len(run.counts)
        if run.members is not None and not design.response.declared:
            n_classes = len(np.unique(design.response.values[run.members, 0]))
        rivals = max(n_classes - 1, 1) if learner.coeflearn == "zhu" else 1
        self._chance, self._bonus = 1 - 1 / (rivals + 1), math.log(rivals)
        self._rate = learner.learning_rate * (0.5 if learner.coeflearn == "breiman" else 1)

    def plan(self, lazy: bool) -> Plan:
        """The rounds overwrite the array that is made here, so it is shared with nothing."""
        run, n_rows, weights = self.run, len(self._design.rows), self._design.weights
        if run.learner.boos:
            return Plan(run.learner.control, run.criterion, None, np.ones(n_rows, np.int32), 0, lazy)
        marks = None if run.members is None else run.members.astype(np.int32)
        own = np.ones(n_rows) if weights is None else weights.copy()
        return Plan(run.learner.control, run.criterion, own, marks, lazy=lazy)

    @property
    def first_weights(self) -> np.ndarray:
        design, rows = self._design, slice(None) if self.run.members is None else self.run.members
        weights = np.zeros(len(design.rows))
        weights[rows] = 1.0 if design.weights is None else design.weights[rows]
        return np.where(weights > 0, np.maximum(weights / weights[rows].sum(), np.finfo(float).tiny), 0.0)

    def conclude(self, right: int, wrong: int) -> tuple[float, float]:
        """Record a tree's weight. Return the factors for right and wrong rows, or zeros to start afresh."""
        error = wrong / (right + wrong)
        too_weak = error >= self._chance * (1 - TOLERANCE)
        if too_weak or not wrong:
            error = self._chance - _CLAMP if too_weak else _CLAMP
            self.run.n_clamped += too_weak
        alpha = self._rate * (math.log((1 - error) / error) + self._bonus)
        self.scale.append(alpha)
        if too_weak or not wrong:
            return 0.0, 0.0
        growth = math.exp(alpha)
        factor = SCALE / (right + wrong * growth)
        return factor, factor * growth


class _Team:
    """Runs that advance together. The table and the weights stay on the device throughout."""

    def __init__(self, boosters: list[_Booster], progress: Progress | None) -> None:
        self.boosters, self.progress, self.learner = boosters, progress, boosters[0].run.learner
        # The trees so far, round by round. Ctrl-C may come at any point, so an entry is only ever
        # added, or replaced by one that goes further.
        self.parts: list[Trees] = []

    def play(self, rounds: Rounds) -> None:
        """Replay the trees of the start, if there is one, then grow the rest."""
        self._prepare(rounds)
        start, cp, recent = self.boosters[0].run.start, self.learner.control.cp, None
        if start is not None:
            self.parts.append(start.trees)
            for old in start.pieces(range(1, start.size + 1)):
                self._reweigh(rounds)
                if self._judge(rounds, old.trees):
                    return
        for _ in range(start.size if start else 0, self.learner.mfinal):
            self._reweigh(rounds)
            grown = rounds.grow()
            if recent is None:
                recent, place = forest.ForestBuilder(grown), len(self.parts)
            recent.add_pruned(grown, cp * grown.nodes["risk"][grown.roots])
            self.parts[place:] = [trees := recent.trees()]
            if self._judge(rounds, Trees(*trees[:4], trees.roots[-rounds.n_trees :], trees.n_levels)):
                return
            if len(trees.nodes) >= _RECENT_NODES:
                recent = None

    def _prepare(self, rounds: Rounds) -> None:
        backend, resamples, size = rounds.backend, self.learner.boos, len(rounds.leaves)
        first_weights = np.array([booster.first_weights for booster in self.boosters])
        self.boost = Boost(
            n_rows=rounds.n_rows,
            resamples=resamples,
            seed=self.learner.seed,
            classes=rounds.responses,
            leaves=rounds.leaves,
            first_weights=backend.upload(first_weights),
            weights=backend.empty(size, np.float64) if resamples else rounds.weights,
            wrong=backend.empty(size, np.int8),
            fixed=backend.empty(size, np.int64),
            running=backend.empty(size if resamples else 1, np.int64),
            guide=backend.empty(size if resamples else 1, np.int64),
            marks=rounds.marks,
            n_draws=backend.upload(np.count_nonzero(first_weights, axis=1).astype(np.int64)),
            orders=backend.upload(np.zeros(3 * rounds.n_trees)),
            tallies=backend.empty(2 * rounds.n_trees, np.int64),
        )

    def _reweigh(self, rounds: Rounds) -> None:
        """Apply the orders to the weights, and draw the next samples."""
        boost = self.boost
        rounds.for_rows(scale_weights, boost, rounds.n_trees)
        if boost.resamples:
            rounds.backend.running_total(boost.fixed, boost.running)
            rounds.for_rows(count_row_ends, boost, rounds.n_trees, scatters=True)
            rounds.backend.running_total(boost.guide, boost.guide)
            rounds.for_rows(draw_rows, boost, rounds.n_trees, scatters=True)

    def _judge(self, rounds: Rounds, newest: Trees) -> bool:
        """Give each run's newest tree its weight, and set the next round's orders. Say whether to stop."""
        backend, boost, boosters = rounds.backend, self.boost, self.boosters
        rounds.route(newest)
        boost.bind(nodes=rounds.nodes)
        rounds.for_rows(tally_errors, boost, len(boosters))
        tallies = iter(backend.download(boost.tallies, 2 * len(boosters), np.int64).tolist())
        orders: list[float] = []
        for booster in boosters:
            orders += *booster.conclude(next(tallies), next(tallies)), len(booster.scale)
        backend.write(boost.orders, np.array(orders))
        if self.progress:
            self.progress.advance(len(boosters))
        run, scale = boosters[0].run, boosters[0].scale
        return run.watch is not None and run.watch(run.model_of(newest, np.array(scale[-1:])), len(scale))

    def hand_out(self) -> None:
        """Give each run its model, as far as all have come."""
        n_runs, n_rounds = len(self.boosters), len(self.boosters[-1].scale)
        if n_rounds:
            parts = [slice(first, n_runs * n_rounds, n_runs) for first in range(n_runs)]
            for booster, trees in zip(
                self.boosters, forest.pieces(forest.join(self.parts), parts), strict=True
            ):
                booster.run.model = booster.run.model_of(trees, np.array(booster.scale[:n_rounds]))
