"""AdaBoost.M1 and SAMME, by reweighting or resampling.

    boost(engine, settings, masks, progress=None, lazy=False) -> list[Voters]

Each mask (boolean by row of the design, or None for all rows) gets the ensemble that a separate fit
to its rows would. These *runs* advance together, a tree each per round. `lazy` keeps only the
surrogates that the design's own rows can need. `progress` counts trees.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gputree.engine import forest
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan, pack
from gputree.engine.progress import Progress
from gputree.ensemble.settings import Settings
from gputree.ensemble.votes import Stopped, Voters, class_counts
from gputree.methods import Criterion
from gputree_kernels.inputs import Batch, Trees
from gputree_kernels.rules.arithmetic import TOLERANCE
from gputree_kernels.rules.boosting import SCALE, Boost
from gputree_kernels.rules.descent import Descent
from gputree_kernels.threads import stretches
from gputree_kernels.workspace import Workspace

# Given the newest tree of a single run and its say, whether to stop.
Watch = Callable[[Trees, float], bool]

_CLAMP = 0.001
_BYTES_PER_ROW = 49  # of a run: its pools, the arrays of `Boost`, and its leaves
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

    def play(self, batch: Batch, start: Voters | None, watch: Watch | None) -> None:
        """Replay the trees of `start`, then grow the rest."""
        engine, backend, n_runs = self.engine, self.engine.backend, len(self.runs)
        shape, _ = engine.measure(batch)
        table, batch = engine.table, backend.load(batch)
        self._prepare(batch)
        n_old = 0 if start is None else len(start.says)
        cp, recent = self.settings.control.cp, None
        with backend.workspace(table, batch, shape) as workspace:
            if start is not None:
                self.parts.append(start.trees)
                self._show(start.trees)
                for number in range(n_old):
                    backend.reweigh(self.boost)
                    old = start.trees._replace(roots=start.trees.roots[number : number + 1])
                    if self._judge(old, workspace, watch):
                        return
            for _ in range(n_old, self.settings.mfinal):
                backend.reweigh(self.boost)
                grown = workspace.grow(batch.trees, _carry_on)
                if recent is None:
                    recent, place = forest.ForestBuilder(grown), len(self.parts)
                recent.add_pruned(grown, cp * grown.nodes["risk"][grown.roots])
                self.parts[place:] = [trees := recent.trees()]
                self._show(trees)
                if self._judge(Trees(*trees[:4], trees.roots[-n_runs:], trees.n_levels), workspace, watch):
                    return
                if len(trees.nodes) >= _RECENT_NODES:
                    recent = None

    def _prepare(self, batch: Batch) -> None:
        engine, backend, resamples = self.engine, self.engine.backend, self.settings.boos
        n_rows, n_runs = engine.design.x.shape[1], len(self.runs)
        size = n_rows * n_runs
        first_weights = np.array([run.first_weights(engine) for run in self.runs])
        self.boost = Boost(
            n_rows=n_rows,
            n_runs=n_runs,
            resamples=resamples,
            classes=batch.responses,
            first_weights=backend.upload(first_weights),
            weights=backend.empty(size, np.float64) if resamples else batch.weights,
            wrong=backend.empty(size, np.int8),
            fixed=backend.empty(size, np.int64),
            running=backend.empty(size if resamples else 1, np.int64),
            guide=backend.empty(n_rows if resamples else 1, np.int32),
            marks=batch.marks,
            seed=self.settings.seed,
            n_draws=backend.upload(np.count_nonzero(first_weights, axis=1).astype(np.int64)),
            orders=backend.upload(np.zeros(3 * n_runs)),
            tallies=backend.empty(2 * n_runs, np.int64),
        )
        self.descent = Descent(
            roots=backend.empty(n_runs, np.int64),
            n_trees=n_runs,
            x=engine.table.x,
            variable_stride=n_rows,
            row_stride=1,
            n_rows=n_rows,
            leaves=backend.empty(size, np.int32),
        )

    def _show(self, trees: Trees) -> None:
        upload = self.engine.backend.upload
        self.descent.bind(nodes=upload(trees.nodes), splits=upload(trees.splits), sides=upload(trees.sides))

    def _judge(self, newest: Trees, workspace: Workspace, watch: Watch | None) -> bool:
        """Give each run's newest tree its say, and set the next round's orders. Say whether to stop."""
        backend, boost, runs = self.engine.backend, self.boost, self.runs
        backend.write(self.descent.roots, newest.roots)
        workspace.descend(self.descent)
        backend.tally(boost, self.descent)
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


def _carry_on() -> None:
    """Returning to Python between levels is enough to let Ctrl-C through."""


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
    design = engine.design
    runs = [_Run(engine, settings, mask, start.criterion if start else None) for mask in masks]

    def batch_for(some: list[_Run]) -> Batch:
        return pack([run.plan(engine, settings, lazy) for run in some], design.response, len(design.x))

    results: list[Voters] = []
    with engine.backend.active():
        typical = batch_for(runs[:1])
        typical = replace(typical, trees=typical.trees.repeat(len(runs)))
        _, most_runs = engine.measure(typical, _BYTES_PER_ROW * design.x.shape[1])
        for group in stretches(len(runs), most_runs):
            rounds = _Rounds(engine, settings, runs[group.start : group.stop], progress)
            try:
                rounds.play(batch_for(rounds.runs), start, watch)
                results += rounds.voters()
            except KeyboardInterrupt:
                raise Stopped(next(iter(results or rounds.voters()), None)) from None
    return results
