"""Harrell's concordance, in O(n log n)."""

import numpy as np

from gputree.methods.hazard import FollowUp
from gputree_kernels.compiling import entry, host


def concordance(rows: FollowUp, rates: np.ndarray) -> float:
    """The weighted share of pairs in which the row with the earlier event has the higher rate; or NaN.

    A pair is an event, and a row that is at risk at its time and has no event then. Equal rates count half.
    """
    distinct, ranks = np.unique(rates * rows.factors, return_inverse=True)
    start, stop, status, weights = map(np.array, rows[:4])  # contiguous and writable: one compiled version
    # From the last time back, and at each time the censored rows before the events.
    by_stop = np.lexsort((status, -stop))
    late = np.flatnonzero(start > 0)
    by_start = late[np.argsort(-start[late], kind="stable")]
    sums = np.zeros(len(distinct) + 1)
    agreeing, pairs = _weigh_pairs(start, stop, status, weights, ranks, by_stop, by_start, sums)
    return min(max(agreeing / pairs, 0.0), 1.0) if has_pairs(rows) and pairs > 0 else np.nan


def has_pairs(rows: FollowUp) -> bool:
    """Whether the concordance has a value. It counts rows, which rounding cannot affect."""
    counted = rows.weights > 0
    times, n_events = np.unique(rows.stop[counted & (rows.status > 0)], return_counts=True)
    return bool((rows.at_risk(times, counted.astype(np.float64)) > n_events).any())


@entry
def _weigh_pairs(
    start: np.ndarray,
    stop: np.ndarray,
    status: np.ndarray,
    weights: np.ndarray,
    ranks: np.ndarray,
    by_stop: np.ndarray,
    by_start: np.ndarray,
    sums: np.ndarray,
) -> tuple[float, float]:
    """The weight of the pairs that agree, and of all. `sums` is a Fenwick tree of weight at risk by rank."""
    agreeing = pairs = 0.0
    n_joined = n_gone = 0
    for position in range(len(by_stop)):
        row = by_stop[position]
        if status[row] == 0:
            continue
        while n_joined < position:
            other = by_stop[n_joined]
            if status[other] > 0 and stop[other] == stop[row]:
                break
            _add(sums, ranks[other], weights[other])
            n_joined += 1
        while n_gone < len(by_start) and start[by_start[n_gone]] >= stop[row]:
            other = by_start[n_gone]
            _add(sums, ranks[other], -weights[other])
            n_gone += 1
        agreeing += weights[row] * (_below(sums, ranks[row]) + _below(sums, ranks[row] + 1)) / 2
        pairs += weights[row] * _below(sums, len(sums) - 1)
    return agreeing, pairs


@host
def _add(sums: np.ndarray, rank: int, weight: float) -> None:
    cell = rank + 1
    while cell < len(sums):
        sums[cell] += weight
        cell += cell & -cell


@host
def _below(sums: np.ndarray, rank: int) -> float:
    """The weight of the ranks under `rank`."""
    total, cell = 0.0, rank
    while cell > 0:
        total += sums[cell]
        cell -= cell & -cell
    return total
