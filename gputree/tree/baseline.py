"""A tree's baseline hazard, in a form that can follow its pruning once the training rows are gone."""

from typing import NamedTuple

import numpy as np

from gputree.methods.hazard import Baseline, FollowUp, breslow

# The table of risk sets has every knot while it fits in so many cells, and never fewer than so many knots.
_MOST_CELLS, _FEWEST_KNOTS = 2**17, 16


class TreeBaseline(NamedTuple):
    """`at_risk` is node x knot: the weight times exp(offset) at risk among the rows that end in the node.

    A large tree has it only at evenly spaced knots.
    """

    curve: Baseline
    at_risk: np.ndarray

    def pruned(self, rates: np.ndarray, standing: np.ndarray) -> "TreeBaseline":
        """The baseline of the tree that keeps the nodes in the mask `standing`. `rates` are by node.

        The events stay as they were, so each step changes only by its sum of rates at risk.
        """
        times, hazards = self.curve
        at_risk = np.add.reduceat(self.at_risk, np.flatnonzero(standing))  # a subtree follows its root
        if not len(times):
            return TreeBaseline(self.curve, at_risk)
        before = (rates[:, None] * self.at_risk).sum(axis=0)
        after = (rates[standing, None] * at_risk).sum(axis=0)
        ratios = np.divide(before, after, out=np.ones(len(after)), where=after > 0)
        ratios = np.interp(np.arange(len(times)), _spaced(len(times), len(ratios)), ratios)
        return TreeBaseline(Baseline(times, np.cumsum(np.diff(hazards, prepend=0) * ratios)), at_risk)


def estimate_baseline(rows: FollowUp, rates: np.ndarray, ends: np.ndarray) -> TreeBaseline:
    """From each node's rate, and the node in which each row ends."""
    curve = breslow(rows, rates[ends])
    n_knots = len(curve.times)
    times = curve.times[_spaced(n_knots, min(max(_MOST_CELLS // len(rates), _FEWEST_KNOTS), n_knots))]
    return TreeBaseline(curve, rows.at_risk_by_group(times, rows.weights * rows.factors, ends, len(rates)))


def _spaced(n_knots: int, count: int) -> np.ndarray:
    return np.arange(count) * (n_knots - 1) // max(count - 1, 1)
