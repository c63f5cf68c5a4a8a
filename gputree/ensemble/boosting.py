"""AdaBoost.M1 and SAMME, by reweighting or resampling.

    boost(engine, settings, masks, progress=None, lazy=False) -> list[Voters]

Each mask (boolean by row of the design, or None for all rows) gets the ensemble that a separate fit
to its rows would. These *runs* advance together, a tree each per round. `lazy` keeps only the
surrogates that the design's own rows can need. `progress` counts trees.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gputree.engine import forest
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.engine.progress import Progress
from gputree.engine.rounds import Rounds, most_at_once, open_rounds
from gputree.ensemble.settings import Settings
from gputree.ensemble.votes import Stopped, Voters, class_counts
from gputree.methods import Criterion
from gputree_kernels.inputs import Trees
from gputree_kernels.rules.arithmetic import TOLERANCE
from gputree_kernels.rules.boosting import (
    SCALE,
    Boost,
    count_row_ends,
    draw_rows,
    scale_weights,
    tally_errors,
)
from gputree_kernels.threads import stretches

# Given the newest tree of a single run and its say, whether to stop.
Watch = Callable[[Trees, float], bool]

_CLAMP = 0.001
_BYTES_PER_ROW = 53  # of a run: its pools, and the arrays of `Boost`
# New trees collect in a store that goes to the device whole, so it is set aside at this many nodes.
_RECENT_NODES = 512


class _Run:
    """One ensemble's rows, and the arithmetic between its rounds."""

    def __init__(
        self, engine: Engine, settings: Settings, members: np.ndarray | None, criterion: Criterion | None
    ) -> None:
        design = engine.design
        self.members, self.criterion = members, criterion or settings.criterion(design, members)
        self.counts = class_counts(design, self.criterion, members)
        self.says: list[float] = []
        self.n_clamped = 0
        n_classes = len(self.counts)
        if members is not None and not design.response.declared:
            n_classes = len(np.unique(design.response.values[members, 0]))
        rivals = max(n_classes - 1, 1) if settings.coeflearn == "zhu" else 1
        self._chance, self._bonus = 1 - 1 / (rivals + 1), math.log(rivals)
        self._rate = settings.learning_rate * (0.5 if settings.coeflearn == "breiman" else 1)

    def plan(self, engine: Engine, settings: Settings, lazy: bool) -> Plan:
        """The rounds overwrite the array that is made here, so it is shared with nothing."""
        n_rows, weights = engine.design.x.shape[1], engine.design.weights
        if settings.boos:
            return Plan(settings.control, self.criterion, None, np.ones(n_rows, np.int32), 0, lazy)
        marks = None if self.members is None else self.members.astype(np.int32)
        own = np.ones(n_rows) if weights is None else weights.copy()
        return Plan(settings.control, self.criterion, own, marks, lazy=lazy)

    def first_weights(self, engine: Engine) -> np.ndarray:
        design, rows = engine.design, slice(None) if self.members is None else self.members
        weights = np.zeros(design.x.shape[1])
        weights[rows] = 1.0 if design.weights is None else design.weights[rows]
        return np.where(weights > 0, np.maximum(weights / weights[rows].sum(), np.finfo(float).tiny), 0.0)

    def conclude(self, right: int, wrong: int) -> tuple[float, float]:
        """Record a tree's say. Return the factors for right and wrong rows, or zeros to start afresh."""
        error = wrong / (right + wrong)
        too_weak = error >= self._chance * (1 - TOLERANCE)
        if too_weak or not wrong:
            error = self._chance - _CLAMP if too_weak else _CLAMP
            self.n_clamped += too_weak
        say = self._rate * (math.log((1 - error) / error) + self._bonus)
        self.says.append(say)
        if too_weak or not wrong:
            return 0.0, 0.0
        growth = math.exp(say)
        factor = SCALE / (right + wrong * growth)
        return factor, factor * growth


class _Rounds:
    """Runs that advance together. The table and the weights stay on the device throughout."""

    def __init__(
        self, engine: Engine, settings: Settings, runs: list[_Run], progress: Progress | None
    ) -> None:
        self.engine, self.settings, self.runs, self.progress = engine, settings, runs, progress
        # The trees so far, round by round. Ctrl-C may come at any point, so an entry is only ever
        # added, or replaced by one that goes further.
        self.parts: list[Trees] = []

    def play(self, rounds: Rounds, start: Voters | None, watch: Watch | None) -> None:
        """Replay the trees of `start`, then grow the rest."""
        self._prepare(rounds)
        n_old = 0 if start is None else len(start.says)
        cp, recent = self.settings.control.cp, None
        if start is not None:
            self.parts.append(start.trees)
            for number in range(n_old):
                self._reweigh(rounds)
                if self._judge(
                    rounds, forest.select(start.trees, start.trees.roots[number : number + 1]), watch
                ):
                    return
        for _ in range(n_old, self.settings.mfinal):
            self._reweigh(rounds)
            grown = rounds.grow()
            if recent is None:
                recent, place = forest.ForestBuilder(grown), len(self.parts)
            recent.add_pruned(grown, cp * grown.nodes["risk"][grown.roots])
            self.parts[place:] = [trees := recent.trees()]
            if self._judge(rounds, Trees(*trees[:4], trees.roots[-rounds.n_trees :], trees.n_levels), watch):
                return
            if len(trees.nodes) >= _RECENT_NODES:
                recent = None

    def _prepare(self, rounds: Rounds) -> None:
        backend, resamples, size = rounds.backend, self.settings.boos, len(rounds.leaves)
        first_weights = np.array([run.first_weights(self.engine) for run in self.runs])
        self.boost = Boost(
            n_rows=rounds.n_rows,
            resamples=resamples,
            seed=self.settings.seed,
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

    def _judge(self, rounds: Rounds, newest: Trees, watch: Watch | None) -> bool:
        """Give each run's newest tree its say, and set the next round's orders. Say whether to stop."""
        backend, boost, runs = rounds.backend, self.boost, self.runs
        rounds.route(newest)
        boost.bind(nodes=rounds.nodes)
        rounds.for_rows(tally_errors, boost, len(runs))
        tallies = iter(backend.download(boost.tallies, 2 * len(runs), np.int64).tolist())
        orders: list[float] = []
        for run in runs:
            orders += *run.conclude(next(tallies), next(tallies)), len(run.says)
        backend.write(boost.orders, np.array(orders))
        if self.progress:
            self.progress.advance(len(runs))
        return watch is not None and watch(newest, runs[0].says[-1])

    def voters(self) -> list[Voters]:
        """Each run's ensemble, as far as all have come."""
        n_runs, n_rounds = len(self.runs), len(self.runs[-1].says)
        if not n_rounds:
            return []
        trees = forest.join(self.parts)
        roots = trees.roots[: n_runs * n_rounds].reshape(n_rounds, n_runs).T
        return [
            Voters(
                trees if own.size == trees.roots.size else forest.select(trees, own.copy()),
                np.array(run.says[:n_rounds]), run.criterion, run.counts, run.n_clamped,
            )
            for run, own in zip(self.runs, roots, strict=True)
        ]  # fmt: skip


def boost(
    engine: Engine,
    settings: Settings,
    masks: Sequence[np.ndarray | None],
    progress: Progress | None = None,
    lazy: bool = False,
    start: Voters | None = None,
    watch: Watch | None = None,
) -> list[Voters]:
    """With a single mask, `start` is an ensemble to grow on, and `watch` may end the rounds early."""
    runs = [_Run(engine, settings, mask, start.criterion if start else None) for mask in masks]
    most_runs = most_at_once(engine, runs[0].plan(engine, settings, lazy), len(runs), _BYTES_PER_ROW)
    results: list[Voters] = []
    for group in stretches(len(runs), most_runs):
        game = _Rounds(engine, settings, runs[group.start : group.stop], progress)
        try:
            with open_rounds(engine, [run.plan(engine, settings, lazy) for run in game.runs]) as rounds:
                game.play(rounds, start, watch)
            results += game.voters()
        except KeyboardInterrupt:
            raise Stopped(next(iter(results or game.voters()), None)) from None
    return results
