"""Fitting trees together with their folds, up to the cross-validated cp table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gputree.engine import cptable, forest
from gputree.engine.control import Control
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.engine.progress import Progress
from gputree.methods import Criterion
from gputree_kernels.inputs import Trees
from gputree_kernels.threads import stretches

# Fold trees are scored and dropped in groups, so that leave-one-out takes bounded memory.
_ROWS_PER_GROUP = 2**22
_LEAST_GROUP = 64


@dataclass(frozen=True, eq=False)
class Request:
    """One tree to fit. `members` is a mask of its rows, and `folds` labels them from 1."""

    control: Control
    criterion: Criterion
    weights: np.ndarray | None = None
    members: np.ndarray | None = None
    folds: np.ndarray | None = None

    @cached_property
    def shares(self) -> np.ndarray:
        """The share of the weight that each fold's tree is grown on."""
        if self.folds is None:
            return np.empty(0)
        held_out = np.bincount(self.folds, self.weights)[1:]
        if np.count_nonzero(held_out) < 2:
            raise ValueError(
                "xval puts every row of positive weight in one fold; give other folds, or xval=0"
            )
        return (held_out.sum() - held_out) / held_out.sum()

    def main_plan(self) -> Plan:
        marks = (
            self.folds if self.folds is not None or self.members is None else self.members.astype(np.int32)
        )
        return Plan(self.control, self.criterion, self.weights, marks)

    def fold_plans(self) -> list[Plan]:
        # A fold's alpha is cp x share x the main root's risk. Its own root's is no greater, so it is
        # safe to grow by that, and the folds need not wait for the main tree.
        return [
            Plan(self.control, self.criterion, self.weights, self.folds, label, True, share)
            for label, share in enumerate(self.shares.tolist(), start=1)
        ]

    def held_out(self, folds: range) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some folds, counted from 0, and for each the position of its fold among those."""
        assert self.folds is not None
        rows = ((self.folds > folds.start) & (self.folds <= folds.stop)).nonzero()[0]
        return rows, self.folds[rows] - (folds.start + 1)


@dataclass
class Fit:
    """A pruned tree and the columns of its cp table, before they are divided by the root's risk."""

    trees: Trees
    complexities: np.ndarray
    n_splits: np.ndarray
    risks: np.ndarray
    moments: np.ndarray | None = field(default=None)  # by row of the table: the sums of w e and w e^2

    def table(self) -> np.ndarray:
        """CP, nsplit and rel_error; then xerror and xstd if there were folds."""
        root = self.trees.nodes[0]
        scale = root.risk or np.nan
        columns = [self.complexities / scale, self.n_splits, self.risks / scale]
        if self.moments is not None:
            first, second = self.moments.T  # already in units of the root's risk
            with np.errstate(invalid="ignore"):  # an infinite error has no spread
                columns += [first, np.sqrt(np.maximum(second - first * first / root.weight, 0))]
        return np.array(columns).T


def fit_all(engine: Engine, requests: Sequence[Request], progress: Progress | None = None) -> list[Fit]:
    """Grow every tree and fold in as few batches as memory allows."""
    plans = [plan for request in requests for plan in (request.main_plan(), *request.fold_plans())]
    starts = np.cumsum([0] + [1 + len(request.shares) for request in requests]).tolist()
    fits: list[Fit] = []
    index = 0
    for group, grown in grow_in_groups(engine, plans, progress):
        position = group.start
        while position < group.stop:
            request, roots = requests[index], grown.roots[position - group.start :]
            if position == starts[index]:
                alpha = request.control.cp * grown.nodes["risk"][roots[0]]
                trees = forest.prune(grown, np.array([alpha]), roots=roots[:1])
                fits.append(Fit(trees, *cptable.prunings(trees.nodes, alpha)))
                position += 1
            else:
                stop = min(starts[index + 1], group.stop)
                folds = range(position - starts[index] - 1, stop - starts[index] - 1)
                _score_folds(engine, request, fits[index], grown, roots[: len(folds)], folds)
                position = stop
            index += position == starts[index + 1]
    return fits


def predict_held_out(engine: Engine, request: Request, root_risk: float, cuts: np.ndarray) -> np.ndarray:
    """Each row's value in its fold's tree, pruned at each unscaled complexity: row x cut."""
    values = np.full((engine.design.x.shape[1], len(cuts)), np.nan)
    for folds, grown in grow_in_groups(engine, request.fold_plans()):
        shares = request.shares[folds.start : folds.stop]
        trees = forest.prune(grown, request.control.cp * root_risk * shares)
        rows, places = request.held_out(folds)
        nodes = forest.find_ends(trees, engine.design.x, rows, trees.roots[places], engine.backend.threads)[0]
        parents, complexity = trees.nodes["parent"], trees.nodes["complexity"]
        for column in np.argsort(cuts):  # each row climbs as the cut rises
            while True:
                stands = (
                    cptable.first_pruning(
                        complexity[parents[nodes]] / shares[places], cuts[column : column + 1]
                    )
                    == 0
                )
                if not (climbing := (parents[nodes] >= 0) & ~stands).any():
                    break
                nodes[climbing] = parents[nodes[climbing]]
            values[rows, column] = trees.nodes["value"][nodes]
    return values


def grow_in_groups(
    engine: Engine, plans: Sequence[Plan], progress: Progress | None = None
) -> Iterator[tuple[range, Trees]]:
    for group in stretches(len(plans), max(_ROWS_PER_GROUP // engine.design.x.shape[1], _LEAST_GROUP)):
        yield group, engine.grow_unpruned(plans[group.start : group.stop], progress)


def _score_folds(
    engine: Engine, request: Request, fit: Fit, grown: Trees, roots: np.ndarray, folds: range
) -> None:
    criterion, weights, root_risk = request.criterion, request.weights, fit.risks[0]
    shares = request.shares[folds.start : folds.stop]
    trees = forest.prune(grown, request.control.cp * root_risk * shares, roots=roots)
    observed = criterion.observe(engine.design.response)
    rows, places = request.held_out(folds)
    if weights is not None:  # 0 times an infinite loss is not a number
        rows, places = rows[weights[rows] > 0], places[weights[rows] > 0]

    def moments(visitors: np.ndarray, nodes: np.ndarray) -> list[np.ndarray]:
        losses = criterion.loss(observed, visitors, trees, nodes) / (root_risk or np.nan)
        weighted = losses if weights is None else losses * weights[visitors]
        return [weighted, weighted * losses]

    by_node = cptable.sum_by_node(
        trees, engine.design.x, rows, trees.roots[places], moments, engine.backend.threads
    )
    sums = cptable.sum_by_pruning(trees, by_node, shares, cptable.thresholds(fit.complexities))
    fit.moments = sums if fit.moments is None else fit.moments + sums
