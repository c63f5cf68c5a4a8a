"""The cp table: a tree's nested prunings, and their errors on held-out rows."""

from collections.abc import Callable

import numpy as np

from gputree_kernels.heldout import add_by_visit, add_over_cuts, list_visits
from gputree_kernels.inputs import Trees
from gputree_kernels.rules.arithmetic import TOLERANCE
from gputree_kernels.threads import stretches

_ROWS_PER_PIECE = 2**12

# From rows of the table and the nodes that predict them, some arrays with a number for each pair.
Terms = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


def prunings(nodes: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one compact tree, from its root to all of it: the unscaled complexities, splits and risks."""
    is_inner, risks = nodes["left"] >= 0, nodes["risk"]
    inner = is_inner.nonzero()[0]
    if not len(inner):
        return nodes["complexity"].copy(), np.zeros(1, np.int64), risks.copy()
    inner = inner[(-nodes["complexity"][inner]).argsort(kind="stable")]
    values, stays = nodes["complexity"][inner], nodes["stay_risk"][inner]
    steps = np.empty(len(inner) + 1)  # what each split takes off the risk, and then what is left
    steps[:-1] = risks[inner] - (risks[nodes["left"][inner]] + risks[nodes["right"][inner]] + stays)
    steps[-1] = risks[~is_inner].sum() + stays.sum()
    # From the leaves upward, so that a small risk is never the difference of large ones.
    above = steps[::-1].cumsum()[::-1]
    above[0] = risks[0]
    is_first = np.ones(len(steps), bool)
    is_first[1:-1] = values[:-1] - values[1:] > TOLERANCE * np.abs(values[:-1])
    firsts = is_first.nonzero()[0]
    return np.concatenate([values, [alpha]])[firsts], firsts, above[firsts]


def thresholds(values: np.ndarray) -> np.ndarray:
    """The complexity at which fold trees are pruned to stand for each row of the table."""
    if len(values) == 1:
        return np.array([np.inf])
    signs, roots = np.sign(values), np.sqrt(np.abs(values))
    means = np.where(signs[:-1] * signs[1:] < 0, np.nan, roots[:-1] * roots[1:])
    return np.fmin.accumulate(np.concatenate([10 * values[:1], means]))  # a NaN repeats the one before


def sum_by_node(trees: Trees, rows: np.ndarray, ends: np.ndarray, terms: Terms) -> np.ndarray:
    """Sum each row's terms at every node on its way to the one in which it ends.

    The result is node x 2 x term: the sums over the rows that pass on, and over those that end there.
    """
    nodes = trees.nodes
    for piece in stretches(len(rows), _ROWS_PER_PIECE) or [range(0)]:
        some = slice(piece.start, piece.stop)
        visitors, visits = np.empty((2, nodes["depth"][ends[some]].sum() + len(piece)), np.int64)
        list_visits(nodes, ends[some], rows[some], visitors, visits)
        columns = terms(visitors, visits >> 1)
        if piece.start == 0:
            sums = np.zeros((2 * len(nodes), len(columns)))
        for index, column in enumerate(columns):
            add_by_visit(visits, np.ascontiguousarray(column, np.float64), sums, index)
    return sums.reshape(len(nodes), 2, -1)


def first_pruning(complexity: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The first of the descending `cuts` that each complexity exceeds, or their number."""
    return (-cuts).searchsorted(TOLERANCE * np.abs(complexity) - complexity, "right")


class SumsByPruning:
    """Totals of `sum_by_node` over the nodes that predict at each of some descending cuts."""

    def __init__(self, cuts: np.ndarray, n_terms: int) -> None:
        self.cuts = cuts
        self._sums = np.zeros((2 * len(cuts), n_terms))

    def place(self, trees: Trees, by_node: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
        """What `add` takes. Any thread may call this. A tree's cuts are scaled by its share of weight."""
        parents = trees.nodes["parent"].copy()
        owners = trees.roots[1:].searchsorted(np.arange(len(parents)), "right")
        return parents, first_pruning(trees.nodes["complexity"] / shares[owners], self.cuts), by_node

    def add(self, placed: tuple[np.ndarray, ...]) -> None:
        parents, firsts, by_node = placed
        add_over_cuts(parents, firsts, by_node, self._sums)

    def totals(self) -> np.ndarray:
        """Cut x term."""
        places, totals = np.arange(len(self.cuts), len(self._sums)), self._sums[len(self.cuts) :].copy()
        for up in range(1, len(self._sums).bit_length()):
            totals += self._sums.take(places >> up, axis=0)
        return totals
