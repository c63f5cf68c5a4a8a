"""Kaplan-Meier curves and median times for the leaves of a survival tree."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree import checks
from gputree.methods.hazard import FollowUp, follow_up
from gputree.tree.state import State

_COLUMNS = ("time", "at_risk", "events", "survival")
_AT_HALF = 1e-9  # a product of many fractions that is this close to one half is one half


class Curve(NamedTuple):
    """An entry for each time at which one of the `rows` has an event or is censored."""

    time: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    survival: np.ndarray
    rows: FollowUp
    are_counts: bool  # whether all the tree's weights are whole numbers

    def limits(self, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """Pointwise, and symmetric in log(survival). They are NaN where the curve is at 0."""
        left = self.at_risk - self.events
        inverse = np.divide(1, left, out=np.zeros(len(left)), where=self.survival > 0)
        steps = self.events / self.at_risk * inverse
        variance = steps.cumsum() if self.are_counts else _robust_variance(self, inverse, steps.cumsum())
        spread = NormalDist().inv_cdf(0.5 + confidence / 2) * np.sqrt(variance)
        logs = np.log(np.where(self.survival > 0, self.survival, np.nan))
        return np.exp(logs - spread), np.exp(np.minimum(logs + spread, 0))


def read_confidence(confidence: Any) -> float | None:
    if confidence is not None and not 0 < checks.number("confidence", confidence) < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence}")
    return confidence


def curves(state: State, confidence: Any = None) -> pd.DataFrame:
    """The leaves' curves as one long table."""
    confidence, leaves = read_confidence(confidence), by_leaf(state)
    columns = {"node": state.numbers[list(leaves)].repeat([len(curve.time) for curve in leaves.values()])}
    for name in _COLUMNS:
        columns[name] = np.concatenate([getattr(curve, name) for curve in leaves.values()])
    if confidence is not None:
        columns["lower"], columns["upper"] = np.hstack([own.limits(confidence) for own in leaves.values()])
    return pd.DataFrame(columns)


def medians(state: State) -> pd.Series:
    found = {int(state.numbers[leaf]): _median(curve) for leaf, curve in by_leaf(state).items()}
    return pd.Series(found, name="median_survival").rename_axis("node")


def by_leaf(state: State) -> dict[int, Curve]:
    """The curves by the positions of the leaves, from left to right."""
    if state.criterion.name != "exp":
        raise ValueError(f"survival curves need method 'exp', but the tree's is {state.criterion.name!r}")
    training = state.require_training("a Kaplan-Meier curve")
    everyone = follow_up(training.design.response, training.request.weights)
    are_counts = not (everyone.weights[training.selection] % 1).any()
    rows, starts, stops = state.rows_by_node()
    curves = {}
    for leaf in np.flatnonzero(state.trees.nodes["left"] < 0).tolist():
        own = rows[starts[leaf] : stops[leaf]]
        curves[leaf] = _kaplan_meier(everyone.take(own[everyone.weights[own] > 0]), are_counts)
    return curves


def _kaplan_meier(rows: FollowUp, are_counts: bool) -> Curve:
    times, last = np.unique(rows.stop, return_inverse=True)
    events, leaving = np.bincount(last, rows.weights * rows.status), np.bincount(last, rows.weights)
    # Where no row stays on, rounding must not leave a trace of weight, or the curve would miss 0.
    anyone_stays = rows.at_risk(times, np.ones(len(last))) > np.bincount(last)
    at_risk = np.maximum(rows.at_risk(times, rows.weights) * anyone_stays, leaving)
    return Curve(times, at_risk, events, np.cumprod(1 - events / at_risk), rows, are_counts)


def _robust_variance(curve: Curve, inverse: np.ndarray, greenwood: np.ndarray) -> np.ndarray:
    """The infinitesimal jackknife's variance of log(survival), which the unit of the weights cannot change.

    It sums the squares of weight x influence. A row's influence is the rise of Greenwood's sum while it
    is at risk, less `inverse` at its event.
    """
    rows, times = curve.rows, curve.time
    last = np.searchsorted(times, rows.stop)
    at_entry = np.append(0, greenwood)[np.searchsorted(times, rows.start, "right")]
    influences = greenwood[last] - at_entry - rows.status * inverse[last]
    ended = np.bincount(last, np.square(rows.weights * influences)).cumsum()

    def staying(power: int) -> np.ndarray:
        amounts = np.square(rows.weights) * at_entry**power
        return rows.at_risk(times, amounts) - np.bincount(last, amounts)

    return np.maximum(ended + greenwood**2 * staying(0) - 2 * greenwood * staying(1) + staying(2), 0)


def _median(curve: Curve) -> float:
    """When the curve first falls to one half; the middle of the step if it rests there and falls again."""
    reached = curve.time[curve.survival <= 0.5 + _AT_HALF]
    passed = curve.time[curve.survival < 0.5 - _AT_HALF]
    if not len(reached):
        return np.nan
    return (reached[0] + passed[0]) / 2 if len(passed) else reached[0]
