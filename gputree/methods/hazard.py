"""Risk sets, and Breslow's baseline hazard, by which a relative rate becomes a survival curve."""

from typing import NamedTuple

import numpy as np

from gputree.data.design import Response
from gputree.limits import MAX_KNOTS
from gputree.methods.criterion import Rows

# Knots are spent between these cumulative hazards. Outside, survival is 1 or 0 at any ordinary rate.
_USEFUL_HAZARDS = 1e-6, 1e3


class FollowUp(NamedTuple):
    """Some rows of a survival response. Each is at risk in (start, stop], and `status` is 1 for an event."""

    start: np.ndarray
    stop: np.ndarray
    status: np.ndarray
    weights: np.ndarray
    factors: np.ndarray  # exp(offset), by which a row's rate is multiplied

    def take(self, rows: Rows) -> "FollowUp":
        return FollowUp(*(column[rows] for column in self))

    def at_risk(self, times: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """The sum of `amounts` over the rows that are at risk at each of some ascending times."""
        return self.at_risk_by_group(times, amounts, 0, 1)[0]

    def at_risk_by_group(
        self, times: np.ndarray, amounts: np.ndarray, groups: np.ndarray | int, n_groups: int
    ) -> np.ndarray:
        """The same as group x time, given each row's group."""
        width = len(times) + 1

        def after_each_time(moments: np.ndarray) -> np.ndarray:
            cells = np.multiply(groups, width, dtype=np.int64) + np.searchsorted(times, moments, "right")
            return np.bincount(cells, amounts, n_groups * width).reshape(n_groups, width)[:, 1:]

        # Counted back from the end, so that without late entries nothing is subtracted.
        changes = after_each_time(self.stop) - after_each_time(self.start)
        return np.maximum(changes[:, ::-1].cumsum(axis=1)[:, ::-1], 0)


def follow_up(response: Response, weights: np.ndarray | None) -> FollowUp:
    start, stop, status = response.values.T
    ones = np.ones(len(stop))
    factors = ones if response.offset is None else np.exp(response.offset)
    return FollowUp(start, stop, status, ones if weights is None else weights, factors)


class Baseline(NamedTuple):
    """The cumulative hazard of a row whose rate is 1. It steps up to `hazards` at `times`, its knots."""

    times: np.ndarray
    hazards: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.append(0.0, self.hazards)[np.searchsorted(self.times, times, "right")]


def breslow(rows: FollowUp, rates: np.ndarray) -> Baseline:
    """At each event time it rises by the weight of the events over the weighted rates of those at risk."""
    masses = rows.weights * rows.factors * rates
    is_event = rows.weights * rows.status > 0
    times, places = np.unique(rows.stop[is_event], return_inverse=True)
    events = np.bincount(places, rows.weights[is_event])
    # The events are themselves at risk, whatever rounding has made of the sum.
    at_risk = np.maximum(rows.at_risk(times, masses), np.bincount(places, masses[is_event]))
    hazards = np.divide(events, at_risk, out=np.zeros(len(times)), where=at_risk > 0).cumsum()
    knots = _choose_knots(hazards)
    return Baseline(times[knots], hazards[knots])


def _choose_knots(hazards: np.ndarray) -> Rows:
    """All steps, or the last and the first to reach each of some levels that are evenly spaced in logs.

    Between knots the hazard is then under 0.51% short, which moves survival by under 0.002 at any rate.
    """
    if len(hazards) <= MAX_KNOTS:
        return slice(None)
    low, high = np.clip(hazards[[0, -1]], *_USEFUL_HAZARDS)
    firsts = np.searchsorted(hazards[:-1], np.geomspace(low, high, MAX_KNOTS - 1))
    return np.union1d(firsts, [len(hazards) - 1])
