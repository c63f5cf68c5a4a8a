"""The cp table: a tree's nested prunings, and their errors on held-out rows."""

from collections.abc import Callable

import numpy as np

from gputree.engine import forest
from gputree_kernels.heldout import add_over_ranges, list_visits
from gputree_kernels.inputs import Trees
from gputree_kernels.rules.arithmetic import TOLERANCE
from gputree_kernels.threads import map_threads, stretches

_ROWS_PER_PIECE = 2**13

# From rows of the table and the nodes that predict them, some arrays with a number for each pair.
Terms = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


def prunings(nodes: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one compact tree, from its root to all of it: the unscaled complexities, splits and risks."""
    is_inner, risks = nodes["left"] >= 0, nodes["risk"]
    inner = is_inner.nonzero()[0]
    if not len(inner):
        return nodes["complexity"].copy(), np.zeros(1, np.int64), risks.copy()
    inner = inner[np.argsort(-nodes["complexity"][inner], kind="stable")]
    values, stays = nodes["complexity"][inner], nodes["stay_risk"][inner]
    drops = risks[inner] - (risks[nodes["left"][inner]] + risks[nodes["right"][inner]] + stays)
    # From the leaves upward, so that a small risk is never the difference of large ones.
    above = np.cumsum(np.concatenate([[risks[~is_inner].sum() + stays.sum()], drops[::-1]]))[::-1]
    above[0] = risks[0]
    firsts = np.concatenate(
        [[True], values[:-1] - values[1:] > TOLERANCE * np.abs(values[:-1]), [True]]
    ).nonzero()[0]
    return np.concatenate([values, [alpha]])[firsts], firsts, above[firsts]


def thresholds(values: np.ndarray) -> np.ndarray:
    """The complexity at which fold trees are pruned to stand for each row of the table."""
    if len(values) == 1:
        return np.array([np.inf])
    signs, roots = np.sign(values), np.sqrt(np.abs(values))
    means = np.where(signs[:-1] * signs[1:] < 0, np.nan, roots[:-1] * roots[1:])
    return np.fmin.accumulate(np.concatenate([10 * values[:1], means]))  # a NaN repeats the one before


def sum_by_node(
    trees: Trees, x: np.ndarray, rows: np.ndarray, roots: np.ndarray, terms: Terms, threads: int
) -> np.ndarray:
    """Send each row down the tree at its root, and sum its terms at every node on the way.

    The result is node x 2 x term: the sums over the rows that pass on, and over those that end there.
    """
    nodes = trees.nodes

    def add(piece: range) -> np.ndarray:
        some_rows = rows[piece.start : piece.stop]
        ends = forest.find_ends(trees, x, some_rows, roots[piece.start : piece.stop], threads=1)[0]
        visitors, visits = np.empty((2, nodes["depth"][ends].sum() + len(ends)), np.int64)
        list_visits(nodes, ends, some_rows, visitors, visits)
        return np.array(
            [np.bincount(visits, term, 2 * len(nodes)) for term in terms(visitors, visits >> 1)], float
        )

    pieces = stretches(len(rows), max(_ROWS_PER_PIECE, len(nodes))) or [range(0)]
    return sum(map_threads(add, pieces, threads)).T.reshape(len(nodes), 2, -1)  # type: ignore[union-attr]


def first_pruning(complexity: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The first of the descending `cuts` that each complexity exceeds, or their number."""
    return np.searchsorted(-cuts, TOLERANCE * np.abs(complexity) - complexity, side="right")


def sum_by_pruning(trees: Trees, by_node: np.ndarray, shares: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Total `sum_by_node` over the nodes that predict at each cut: cut x term.

    Each tree's cuts are scaled by its share of the weight.
    """
    nodes, n_cuts = trees.nodes, len(cuts)
    shares = np.repeat(shares, np.diff(trees.roots, append=len(nodes)))
    opens = np.where(nodes["left"] >= 0, first_pruning(nodes["complexity"] / shares, cuts), n_cuts)
    starts, stops = np.empty((2, len(nodes), 2), np.int64)
    starts[:] = np.where(nodes["parent"] >= 0, opens[nodes["parent"]], 0)[:, None]
    stops[:, 0], stops[:, 1] = opens, n_cuts
    sums = np.zeros((2 * n_cuts, by_node.shape[2]))
    add_over_ranges(
        starts.ravel(), stops.ravel(), np.ascontiguousarray(by_node).reshape(2 * len(nodes), -1), sums
    )
    return sums[n_cuts:]
