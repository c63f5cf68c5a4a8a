"""Growing runs to their sizes: given ones, or those that their folds or a validation table choose."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputree.data.design import Design
from gputree.engine.folds import read_folds
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.ensemble.learner import Run
from gputree.ensemble.learners.gradient.boosters import Booster, Team, room_for
from gputree.ensemble.learners.gradient.losses import METRICS, Target
from gputree.ensemble.stopping import Validation, describe_search
from gputree.metrics import Metric, Predictions, Truth


class Tuning(NamedTuple):
    """How folds choose a run's size, which is at most the learner's `mfinal`."""

    xval: Any
    patience: float
    metric: Metric | None = None  # if it is not the loss that the rounds make least
    trims: bool = True  # whether the rounds after the best are dropped


class FoldCurve(NamedTuple):
    """The folds' score at each size, with its standard error, and the first size with the best."""

    means: np.ndarray
    errors: np.ndarray
    metric: str
    best: int


class Study:
    """A run's own booster, and those of the folds that choose its size. All must grow to `horizon`."""

    def __init__(self, run: Run, target: Target, design: Design) -> None:
        self.run, self._design, self._target = run, design, target
        self._learner = learner = run.learner
        rows = target.counted if run.members is None else target.counted & run.members
        self.own, self.folds = Booster(learner, target, rows), []
        self.horizon, self.tuning = learner.mfinal, learner.tuning
        self._best, self._best_score, self._latest = 0, math.nan, math.nan
        if self.tuning is None:
            return
        if np.count_nonzero(rows) == 1:
            self.horizon = 1 if self.tuning.trims else self.horizon
            return
        folds = read_folds(design, self.tuning.xval, learner.seed, members=rows)
        needs_trees = run.criterion.name == "exp" and run.members is None  # for the baseline hazard
        self.folds = [
            Booster(learner, target, folds.training(fold), folds.held_out(fold), needs_trees)
            for fold in range(len(folds))
        ]
        self._weights = np.array([target.weights_of(folds.held_out(at)).sum() for at in range(len(folds))])
        self._shares = self._weights / self._weights.sum()
        self._scores = np.empty((0, len(folds)))  # size x fold
        self._sizes = np.zeros(len(folds), np.int64)  # a small budget lets some folds go ahead
        self._n_judged = 0
        self.horizon = int(min(self.tuning.patience + 1, learner.mfinal))

    def resume(self, engine: Engine) -> None:
        """Take up the run's `start`, of which a validation table may want only a part."""
        start, watch = self.run.start, self.run.watch
        if start is not None:
            self.own.resume(start, engine)
            sizes = range(1, start.size + 1)
            for size, old in zip(sizes, start.pieces(sizes), strict=True) if watch else ():
                if watch and watch(old, size):
                    self.horizon = size
                    break

    def watch(self, team: Team, number: int) -> None:
        """Show the run's newest round to its validation table."""
        run, size, trees = self.run, self.own.size + team.n_rounds, team.newest(number)
        newest = run.model_of(trees, np.full(len(trees.roots), self._learner.learning_rate))
        if run.watch and run.watch(replace(newest, base=self.own.base), size):
            self.horizon = size

    def judge(self, team: Team, numbers: np.ndarray, folds: np.ndarray, losses: np.ndarray) -> None:
        """Record the newest round of some folds, which have these `numbers` in the team."""
        metric = self.tuning.metric
        if len(self._scores) < self.horizon:
            self._scores = np.pad(self._scores, ((0, self.horizon), (0, 0)))
        if metric is None:
            self._scores[self._sizes[folds], folds] = losses[numbers] / self._weights[folds]
        else:
            scores = team.scores()
            for number, fold in zip(numbers, folds, strict=True):
                self._scores[self._sizes[fold], fold] = self._evaluate(metric, team, scores[number], fold)
        self._sizes[folds] += 1
        if self._sizes.min() > self._n_judged:
            self._latest = float((self._scores[self._n_judged] * self._shares).sum())
            score = -self._latest if metric and metric.maximize else self._latest
            if math.isnan(self._best_score) or score < self._best_score:
                self._best_score = score
                self._best = self._n_judged + 1
                patience = self.tuning.patience
                if not (math.isnan(score) and self._n_judged):
                    self.horizon = int(min(self._best + patience, self._learner.mfinal))
            self._n_judged += 1

    def _evaluate(self, metric: Metric, team: Team, scores: np.ndarray, fold: int) -> float:
        run, rows = self.run, np.flatnonzero(self.folds[fold].held_out)
        model, sums = run.model_of(team.newest(0), np.ones(len(scores))), scores[:, rows].T
        truth = Truth(run.criterion, self._design.response, self._target.observed, rows, self._design.weights)
        probabilities = model.linked(sums, 1) if metric.on_probabilities else None
        return metric.evaluate(truth, Predictions(model.decide(sums, 1), probabilities))

    @property
    def metric(self) -> str:
        return METRICS[self._target.loss] if self.tuning.metric is None else self.tuning.metric.name

    def status(self) -> str:
        """For a progress bar."""
        if self._best:
            return describe_search(self.metric, self._latest, self._best)
        validation = getattr(self.run.watch, "__self__", None)
        return validation.status() if isinstance(validation, Validation) else ""

    def conclude(self) -> None:
        """Give the run its model, as far as it has come."""
        run, size = self.run, min(self.own.size, self.horizon)
        run.learner = replace(self._learner, tuning=None)
        if self.folds and self._best:
            scores = self._scores[: self._n_judged]
            means = (scores * self._shares).sum(axis=1)
            n_free = len(self.folds) - 1 or math.nan  # one fold has no standard error
            deviations = (scores - means[:, None]) * np.sqrt(self._shares / n_free)
            errors = np.hypot.reduce(deviations, axis=1, initial=0)  # their squares could overflow
            run.learner = replace(run.learner, curve=FoldCurve(means, errors, self.metric, self._best))
            size = self._best if self.tuning.trims else self._n_judged
        run.model = self.own.model(run.model_of, size)

    def keep_held_out_scores(self, engine: Engine) -> None:
        """If the folds kept their trees: each row's score at the best size from one that held it out."""
        if not self.folds or self.folds[0].parts is None:
            return
        scores = np.full(self._design.n_rows, np.nan)
        for fold in self.folds:
            model, rows = fold.model(self.run.model_of, self._best), np.flatnonzero(fold.held_out)
            assert model is not None
            scores[rows] = engine.with_rows(rows, partial(model.sums, size=model.size))[:, 0]
        self.run.learner = replace(self.run.learner, held_out_scores=scores)


def grow_runs(engine: Engine, runs: Sequence[Run], progress: Progress | None) -> None:
    """All their boosters advance together, or as many as the budget holds. One that is done leaves."""
    targets: dict[Any, Target] = {}
    for run in runs:
        key = _target_key(run)
        targets[key] = targets.get(key) or Target(engine.design, run.criterion)
    studies = [Study(run, targets[_target_key(run)], engine.design) for run in runs]
    try:
        for study in studies:
            study.resume(engine)
        seats = [
            _Seat(study, at - 1, own) for study in studies for at, own in enumerate([study.own, *study.folds])
        ]
        team_size, most_trees = room_for(engine, [seat.booster for seat in seats])
        while waiting := [seat for seat in seats if seat.booster.size < seat.study.horizon]:
            seated = waiting[:team_size]
            umpire = _Umpire(seated, progress, is_alone=len(runs) == 1 and runs[0].members is None)
            Team([seat.booster for seat in seated]).play(engine, most_trees, umpire.after_round)
    finally:
        for study in studies:
            study.conclude()
    for study in studies:
        study.keep_held_out_scores(engine)


def _target_key(run: Run) -> Any:
    """Equal for runs that see the response alike."""
    return id(run.criterion) if run.criterion.own_response or "prior" in run.learner.parameters else None


class _Seat(NamedTuple):
    study: Study
    fold: int  # or -1 for the run's own booster
    booster: Booster


class _Umpire:
    """Passes a team's rounds on to the studies, and stops it when a booster reaches its horizon."""

    def __init__(self, seats: Sequence[_Seat], progress: Progress | None, is_alone: bool) -> None:
        self._progress, self._lone = progress, seats[0].study if is_alone else None
        self._n_own = sum(seat.fold < 0 for seat in seats)
        self._watched = [(at, seat.study) for at, seat in enumerate(seats) if seat.study.run.watch]
        folds: dict[Study, list[tuple[int, int]]] = {}
        for at, seat in enumerate(seats):
            if seat.fold >= 0:
                folds.setdefault(seat.study, []).append((at, seat.fold))
        self._judged = [(study, np.array(pairs).T) for study, pairs in folds.items()]
        self._seats, self._n_rounds = seats, 0

    def after_round(self, team: Team) -> bool:
        for number, study in self._watched:
            study.watch(team, number)
        if self._judged:
            losses = team.losses()
            for study, (numbers, folds) in self._judged:
                study.judge(team, numbers, folds, losses)
        if self._progress:
            if self._lone:
                self._progress.describe(self._lone.status, self._lone.horizon)
            self._progress.advance(self._n_own)
        if self._watched or team.n_rounds >= self._n_rounds:  # only a validation table brings a horizon in
            self._n_rounds = min(seat.study.horizon - seat.booster.size for seat in self._seats)
        return team.n_rounds >= self._n_rounds
