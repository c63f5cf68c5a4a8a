"""Fitting trees together with their folds, up to the cross-validated cp table."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from gputree.engine import budget, cptable, forest
from gputree.engine.control import Control
from gputree.engine.folds import Folds
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.engine.progress import Progress
from gputree.methods import Criterion
from gputree_kernels.inputs import Trees
from gputree_kernels.threads import map_threads

# Fold trees are scored and dropped in groups, so that leave-one-out takes bounded memory.
TREE_BYTES_PER_ROW = 64
_LEAST_GROUP = 32
_ROWS_PER_PIECE = 2**12


@dataclass(frozen=True, eq=False)
class Request:
    """One tree to fit. `members` is a mask of its rows."""

    control: Control
    criterion: Criterion
    weights: np.ndarray | None = None
    members: np.ndarray | None = None
    folds: Folds | None = None

    @cached_property
    def shares(self) -> np.ndarray:
        """The share of the weight that each fold's tree is grown on."""
        if self.folds is None:
            return np.empty(0)
        shares = self.folds.shares(self.weights)
        if np.count_nonzero(shares) < len(shares):
            raise ValueError(
                "xval puts every row of positive weight in one fold, or out of one's training rows; "
                "give other folds, or xval=0"
            )
        if not self.folds.coverage(self.weights)[0]:
            raise ValueError("xval holds out no row of positive weight; give other folds, or xval=0")
        return shares

    def main_plan(self) -> Plan:
        members = self.members if self.folds is None else self.folds.numbers[0]
        marks = None
        if members is not None and np.count_nonzero(members) < len(members):
            marks = (members != 0).astype(np.int32)
        return Plan(self.control, self.criterion, self.weights, marks)

    def fold_plans(self) -> list[Plan]:
        if self.folds is None:
            return []
        # A fold's alpha is cp x share x the main root's risk. Its own root's is no greater, so it is
        # safe to grow by that, and the folds need not wait for the main tree.
        return [
            Plan(self.control, self.criterion, self.weights, *self.folds.marks(fold), True, share)
            for fold, share in enumerate(self.shares.tolist())
        ]

    def finish_folds(
        self, folds: range, grown: Trees, roots: np.ndarray, root_risk: float
    ) -> tuple[Trees, np.ndarray, np.ndarray, np.ndarray]:
        """For some folds, counted from 0: their pruned trees, their shares, their held-out rows, and the
        position of each row's fold among them."""
        assert self.folds is not None
        shares = self.shares[folds.start : folds.stop]
        trees = forest.prune(grown, self.control.cp * root_risk * shares, roots=roots)
        return trees, shares, *self.folds.held_out_rows(folds)


@dataclass
class Fit:
    """A pruned tree and the columns of its cp table, before they are divided by the root's risk."""

    trees: Trees
    complexities: np.ndarray
    n_splits: np.ndarray
    risks: np.ndarray
    moments: cptable.SumsByPruning | None = None  # of w e and w e^2, over the held-out rows
    coverage: tuple[float, float] = (1.0, 1.0)  # see `Folds.coverage`

    def table(self) -> np.ndarray:
        """CP, nsplit and rel_error; then xerror and xstd if there were folds."""
        risk, weight, n_rows = (self.trees.nodes[name].item(0) for name in ("risk", "weight", "n"))
        scale = risk or np.nan
        columns = [self.complexities / scale, self.n_splits, self.risks / scale]
        if self.moments is not None:
            times_held_out, share_held_out = self.coverage
            first, second = self.moments.totals().T / times_held_out  # already in units of the root's risk
            with np.errstate(invalid="ignore", over="ignore"):  # an infinite error has no spread
                spread = np.maximum(second - first * first / weight, 0) / share_held_out
                columns += [first, np.sqrt(spread * (weight / n_rows))]  # as if the mean weight were 1
        return np.array(columns).T


def fit_all(engine: Engine, requests: Sequence[Request], progress: Progress | None = None) -> list[Fit]:
    """Grow every tree and fold in as few batches as memory allows."""
    plans = [plan for request in requests for plan in (request.main_plan(), *request.fold_plans())]
    starts = list(accumulate((1 + len(request.shares) for request in requests), initial=0))
    fits: list[Fit] = []
    n_rows = engine.design.n_rows
    for parts in _grow_in_groups(engine, plans, progress):
        pieces: list[_Folds] = []
        observed: dict[Criterion, np.ndarray] = {}
        for grown, part in parts:
            position = part.start
            while position < part.stop:
                index = bisect_right(starts, position) - 1
                request, roots = requests[index], grown.roots[position - part.start :]
                fold = position - starts[index] - 1
                if fold < 0:
                    fits.append(_finish_main(request, grown, roots[:1]))
                    position += 1
                else:  # as many folds as make a thread's worth of rows
                    n_folds = min(
                        len(roots),
                        len(request.shares) - fold,
                        _ROWS_PER_PIECE * len(request.shares) // n_rows + 1,
                    )
                    folds = range(fold, fold + n_folds)
                    if (criterion := request.criterion) not in observed:
                        observed[criterion] = criterion.observe(engine.design.response)
                    pieces.append(
                        _Folds(request, fits[index], observed[criterion], grown, roots[:n_folds], folds)
                    )
                    position += n_folds
        n_threads = engine.backend.threads if n_rows > _ROWS_PER_PIECE else 1
        for piece, placed in zip(
            pieces, map_threads(partial(_score, engine), pieces, n_threads), strict=True
        ):
            assert piece.fit.moments is not None
            piece.fit.moments.add(placed)
    return fits


def _finish_main(request: Request, grown: Trees, root: np.ndarray) -> Fit:
    alpha = request.control.cp * grown.nodes["risk"][root]
    trees = forest.prune(grown, alpha, roots=root)
    fit = Fit(trees, *cptable.prunings(trees.nodes, alpha[0]))
    if request.folds is not None:
        fit.moments = cptable.SumsByPruning(cptable.thresholds(fit.complexities), 2)
        fit.coverage = request.folds.coverage(request.weights)
    return fit


class _Folds(NamedTuple):
    """Some unpruned fold trees of one request, whose main tree is finished."""

    request: Request
    fit: Fit
    observed: np.ndarray
    grown: Trees
    roots: np.ndarray
    folds: range


def _score(engine: Engine, piece: _Folds) -> tuple[np.ndarray, ...]:
    request, fit, observed, grown, roots, folds = piece
    weights, root_risk = request.weights, fit.risks[0]
    trees, shares, rows, places = request.finish_folds(folds, grown, roots, root_risk)
    if weights is not None:  # 0 times an infinite loss is not a number
        rows, places = rows[weights[rows] > 0], places[weights[rows] > 0]

    def moments(visitors: np.ndarray, nodes: np.ndarray) -> list[np.ndarray]:
        predicted = request.criterion.predicted(trees)[nodes]
        losses = request.criterion.loss(observed, visitors, predicted) / (root_risk or np.nan)
        weighted = losses if weights is None else losses * weights[visitors]
        with np.errstate(over="ignore"):
            return [weighted, weighted * losses]

    assert fit.moments is not None
    ends = engine.find_ends(trees, rows, trees.roots[places])
    return fit.moments.place(trees, cptable.sum_by_node(trees, rows, ends, moments), shares)


def predict_held_out(engine: Engine, request: Request, root_risk: float, cuts: np.ndarray) -> np.ndarray:
    """Each row's value in its fold's tree, pruned at each unscaled complexity: row x cut."""
    values = np.full((engine.design.n_rows, len(cuts)), np.nan)
    for grown, folds in chain.from_iterable(_grow_in_groups(engine, request.fold_plans())):
        trees, shares, rows, places = request.finish_folds(folds, grown, grown.roots, root_risk)
        nodes = engine.find_ends(trees, rows, trees.roots[places], engine.backend.threads)
        parents, complexity = trees.nodes["parent"], trees.nodes["complexity"]
        for column in np.argsort(cuts):  # each row climbs as the cut rises
            while True:
                above = complexity[parents[nodes]] / shares[places]
                climbing = (parents[nodes] >= 0) & (
                    cptable.first_pruning(above, cuts[column : column + 1]) > 0
                )
                if not climbing.any():
                    break
                nodes[climbing] = parents[nodes[climbing]]
            values[rows, column] = trees.nodes["value"][nodes]
    return values


def _grow_in_groups(
    engine: Engine, plans: Sequence[Plan], progress: Progress | None = None
) -> Iterator[list[tuple[Trees, range]]]:
    """For each group, its parts: unpruned trees, and the positions of their plans."""
    most = None
    if engine.resources.memory is not None or len(plans) > _LEAST_GROUP:
        criterion, weights = plans[0].criterion, plans[0].weights
        loosest = [Plan(control, criterion, weights) for control in {plan.control for plan in plans}]
        most = engine.most_trees(loosest, len(plans))
    tree_bytes = TREE_BYTES_PER_ROW * engine.design.n_rows
    for group in budget.split(len(plans), tree_bytes, least=_LEAST_GROUP, most=most):
        parts = engine.grow(
            plans[group.start : group.stop], lambda trees, part: (forest.select(trees), part), progress
        )
        yield [(trees, group[part.start : part.stop]) for trees, part in parts]
