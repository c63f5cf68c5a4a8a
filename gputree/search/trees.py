"""Grids of single trees.

Cells that differ only in cp, minsplit and maxdepth share one tree per fold, grown as far as any of
them allows. rpart's complexity pass, run with a cell's own controls, finds what a refit would keep.
Those that also differ in minbucket have trees of their own, which share most of their splits.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gputree import checks
from gputree.engine import cptable, forest, guides
from gputree.engine.cluster import EngineFor
from gputree.engine.control import TREE_OPTIONS, Control, read_options
from gputree.engine.devices import Resources
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.engine.progress import Progress
from gputree.methods import Classes, Criterion, fit_criterion
from gputree.metrics import Predictions, Truth
from gputree.metrics.named import MeanLoss
from gputree.search.family import Family, Scored, Trial
from gputree.tree.fitting import fit_tree
from gputree.tree.model import Tree
from gputree_kernels.heldout import match_nodes, score_controls
from gputree_kernels.inputs import Trees
from gputree_kernels.threads import map_threads, stretches

_SHARING = {"cp", "minsplit", "minbucket", "maxdepth", "maxcompete"}
# Nodes times cells in one compiled call: enough to repay a thread, and soon done after an interrupt.
_STEPS_PER_CALL = 2**22


class _Grown(NamedTuple):
    """One unpruned tree, the node in which each held-out row ends, and the threads to spend on it."""

    tree: Trees
    ends: np.ndarray
    threads: int


class TreeFamily(Family):
    name = "rpart"
    options = TREE_OPTIONS
    shares_folds = True

    def __post_init__(self) -> None:
        cells, variables = self.cells, self.design.schema.variables

        def read(name: str, *fields: str) -> np.ndarray:
            def read_value(value: Any) -> list[int]:
                control, _ = read_options({name: value}, variables)
                return [value is not None, *(getattr(control, field) for field in fields)]

            return cells.read(name, read_value).T

        read("maxcompete")
        # Each of the two sizes follows from the other unless it is given itself.
        has_split, own_split, implied_bucket = read("minsplit", "minsplit", "minbucket")
        has_bucket, implied_split, own_bucket = read("minbucket", "minsplit", "minbucket")
        minsplit = np.where(has_split, own_split, implied_split)
        minbucket = np.asarray(np.where(has_bucket, own_bucket, implied_bucket))
        cp = cells.read("cp", lambda value: Control.cp if value is None else checks.number("cp", value))
        # A row (cp, minsplit, maxdepth) for each cell.
        self.limits = np.column_stack([cp, minsplit, read("maxdepth", "maxdepth")[1]])

        self.groups = cells.group(_SHARING, minbucket)
        self.n_trees = np.ones(len(self.groups), np.int64)
        self.parameters, self.kinds = self.read_parameters()
        self.controls = [self._loosest(group) for group in self.groups]

    def _loosest(self, group: np.ndarray) -> Control:
        control, _ = read_options(self.cells.options(group[0]), self.design.schema.variables)
        cp, minsplit, maxdepth = self.limits[group].T
        return replace(
            control, cp=float(cp.min()), minsplit=int(minsplit.min()), maxdepth=int(maxdepth.max())
        )

    def _plans(self, wanted: Sequence[tuple[Control, int, int]]) -> list[Plan]:
        """From controls, a cell with the right parameters, and a fold."""
        shared: dict[str, Criterion] = {}

        @cache
        def fitted(kind: int, fold: int) -> Criterion:
            design, members = self.design, self.folds.training(fold)
            criterion = fit_criterion(self.method, design, self.parameters[kind], design.weights, members)
            return shared.setdefault(json.dumps(criterion.state()), criterion)

        marks = cache(self.folds.marks)
        return [
            Plan(control, fitted(self.kinds[cell], fold), self.design.weights, *marks(fold), True)
            for control, cell, fold in wanted
        ]

    def score(self, progress: Progress | None, engine_for: EngineFor, trials: Sequence[Trial]) -> Scored:
        plans = self._plans([(self.controls[group], self.groups[group][0], fold) for group, fold in trials])
        engine = engine_for(plans[0].control, plans[0].criterion, len(self.groups) * len(self.folds))
        first = plans[0].criterion
        common = None if first.own_response else first.observe(self.design.response)

        def score_tree(at: int, grown: _Grown) -> np.ndarray:
            group, fold = trials[at]
            score = self._score_by_node if isinstance(self.metric, MeanLoss) else self._score_by_row
            return score(
                grown, self.limits[self.groups[group]], self.truth(fold, plans[at].criterion, common)
            )

        rows_of = cache(self.scored_rows)
        scores = _grow_each(engine, plans, lambda at: rows_of(trials[at][1]), score_tree, progress)
        return Scored(np.concatenate(scores), [0] * len(trials))

    def _score_by_node(self, grown: _Grown, limits: np.ndarray, truth: Truth) -> np.ndarray:
        tree, ends, threads = grown
        metric, rows, weights = self.metric, np.asarray(truth.rows), truth.weights
        assert isinstance(metric, MeanLoss)
        if metric.is_risk:
            predictions = Predictions(truth.criterion.predicted(tree))
        else:
            predictions = _node_predictions(tree, truth.criterion, metric.on_probabilities)

        def terms(visitors: np.ndarray, nodes: np.ndarray) -> list[np.ndarray]:
            losses = metric.losses(truth._replace(rows=visitors), predictions._replace(picks=nodes))
            return [losses if weights is None else losses * weights[visitors]]

        by_node = cptable.sum_by_node(tree, rows, ends, terms)
        scores = _sum_over_leaves(tree, limits, np.ascontiguousarray(by_node[:, :, 0]), threads)
        scores[:, 0] /= len(rows) if weights is None else weights[rows].sum()
        return scores

    def _score_by_row(self, grown: _Grown, limits: np.ndarray, truth: Truth) -> np.ndarray:
        tree, _, threads = grown
        metric = self.metric
        # Cells that keep the same nodes are scored once. Two sums of random tags tell them apart.
        tags = np.random.default_rng(0).random((2, len(tree.nodes), 2))
        scores, second = (_sum_over_leaves(tree, limits, own, threads) for own in tags)
        _, firsts, copies = np.unique(
            scores[:, 0] + 1j * second[:, 0], return_index=True, return_inverse=True
        )
        distinct = [
            metric.evaluate(
                truth, _predict_cell(grown, limits[first], truth.criterion, metric.on_probabilities)
            )
            for first in firsts
        ]
        scores[:, 0] = np.array(distinct)[copies]
        return scores

    def predict(self, cell: int, on_probabilities: bool, resources: Resources) -> list[Predictions]:
        control = self._loosest(np.array([cell]))
        plans = self._plans([(control, cell, fold) for fold in range(len(self.folds))])

        def predict_fold(fold: int, grown: _Grown) -> Predictions:
            return _predict_cell(grown, self.limits[cell], plans[fold].criterion, on_probabilities)

        engine = Engine(self.design, resources, control, plans[0].criterion, len(plans))
        return _grow_each(engine, plans, lambda fold: self.folds.held_out(fold).nonzero()[0], predict_fold)

    def refit(self, cell: int, resources: Resources) -> Tree:
        xval = self.folds.numbers[0] if self.folds.are_labels else 0
        entry = self.cells.options(cell) | {"xval": xval, "seed": self.seed}
        return fit_tree(self.design, self.method, entry, resources)


def _grow_each(
    engine: Engine,
    plans: Sequence[Plan],
    rows_of: Callable[[int], np.ndarray],
    use: Callable[[int, _Grown], Any],
    progress: Progress | None = None,
) -> list[Any]:
    """`use(position, grown)` of each tree. It is copied out, so no sum depends on its batch."""
    results: dict[int, Any] = {}
    before: dict[int, Trees] = {}
    waves = list(guides.waves(engine, plans))
    wanted = {guide for wave in waves for guide in wave.values()}

    def use_and_keep(position: int, grown: _Grown) -> None:
        results[position] = use(position, grown)
        if position in wanted:
            before[position] = grown.tree

    for wave in waves:
        own = {
            at: plans[at]._replace(guide=None if guide is None else before.pop(guide))
            for at, guide in wave.items()
        }
        _grow_wave(engine, own, rows_of, use_and_keep, progress)
    return [results[position] for position in range(len(plans))]


def _grow_wave(
    engine: Engine,
    plans: dict[int, Plan],
    rows_of: Callable[[int], np.ndarray],
    use: Callable[[int, _Grown], None],
    progress: Progress | None,
) -> None:
    backend, positions = engine.backend, list(plans)
    # On the CPU every thread finishes trees of its own.
    spare = max(backend.threads // len(plans), 1) if backend.name == "cpu" else backend.threads

    def finish(trees: Trees, part: range) -> None:
        # The held-out rows of the whole part go down their trees at once.
        trees, rows = forest.select(trees), [rows_of(positions[at]) for at in part]
        counts = [len(own) for own in rows]
        roots = trees.roots.repeat(counts)
        ends = engine.find_ends(trees, np.concatenate(rows), roots, spare) - roots.astype(np.int32)
        alone = forest.pieces(trees, (slice(at, at + 1) for at in range(len(part))))
        grown = [
            _Grown(tree, own, max(spare // len(part), 1))
            for tree, own in zip(alone, np.split(ends, np.cumsum(counts)[:-1]), strict=True)
        ]
        map_threads(lambda at: use(positions[part[at]], grown[at]), range(len(part)), spare)

    engine.grow(list(plans.values()), finish, progress)


def _predict_cell(
    grown: _Grown, limits: np.ndarray, criterion: Criterion, on_probabilities: bool
) -> Predictions:
    """What the nodes that a cell keeps predict, and the one in which each row ends."""
    nodes = grown.tree.nodes
    kept = forest.prune(grown.tree, limits[0] * nodes["risk"][:1], int(limits[1]), int(limits[2]))
    matches = np.empty(len(nodes), np.int32)
    match_nodes(nodes, kept.nodes, matches)
    return _node_predictions(kept, criterion, on_probabilities)._replace(picks=matches[grown.ends])


def _node_predictions(tree: Trees, criterion: Criterion, on_probabilities: bool) -> Predictions:
    if on_probabilities and isinstance(criterion, Classes):
        return Predictions(tree.nodes["value"], criterion.probabilities(tree.totals))
    return Predictions(tree.nodes["value"])


def _sum_over_leaves(tree: Trees, limits: np.ndarray, by_node: np.ndarray, threads: int) -> np.ndarray:
    """For each cell, the total of `by_node` over the nodes that predict, and the number of leaves."""
    nodes, sums = tree.nodes, np.empty((len(limits), 2))

    def add(piece: range) -> None:
        cells, scratch = slice(piece.start, piece.stop), (np.empty(len(nodes)), np.empty(len(nodes), bool))
        score_controls(nodes, 0, limits[cells], by_node, *scratch, sums[cells])

    map_threads(add, stretches(len(limits), max(_STEPS_PER_CALL // len(nodes), 1)), threads)
    return sums
