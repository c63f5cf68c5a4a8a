"""Kaplan-Meier curves and median times for the leaves of a survival tree."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gputree.tree.state import State

_COLUMNS = ("node", "time", "at_risk", "events", "survival")
_AT_HALF = 1e-9  # a product of many fractions that is this close to one half is one half

Curve = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def curves(state: State) -> pd.DataFrame:
    """A row for each leaf and each time at which one of its rows has an event or is censored."""
    parts = [(np.full(len(curve[0]), number), *curve) for number, curve in _by_leaf(state)]
    return pd.DataFrame(dict(zip(_COLUMNS, map(np.concatenate, zip(*parts, strict=True)), strict=True)))


def medians(state: State) -> pd.Series:
    found = {number: _median(times, survival) for number, (times, _, _, survival) in _by_leaf(state)}
    return pd.Series(found, name="median_survival").rename_axis("node")


def _by_leaf(state: State) -> Iterator[tuple[int, Curve]]:
    if state.criterion.name != "exp":
        raise ValueError(f"survival curves need method 'exp', but the tree's is {state.criterion.name!r}")
    training = state.require_training("a survival curve")
    values, weights = training.design.response.values, training.request.weights
    weights = np.ones(len(values)) if weights is None else weights
    for leaf, rows in state.rows_by_node(np.flatnonzero(state.trees.nodes["left"] < 0)):
        rows = rows[weights[rows] > 0]
        yield int(state.numbers[leaf]), _kaplan_meier(values[rows], weights[rows])


def _kaplan_meier(values: np.ndarray, weights: np.ndarray) -> Curve:
    """Times, weight at risk, weight of events and survival. A row is at risk in (start, stop]."""
    start, stop, status = values.T
    times, last = np.unique(stop, return_inverse=True)
    events = np.bincount(last, weights * status)
    leaving = np.bincount(last, weights)
    # Counted back from the end, a row joins at its stop, and goes at the last time before it enters.
    entering = np.bincount(np.searchsorted(times, start, side="right"), weights, len(times) + 1)[1:]
    at_risk = np.maximum(np.cumsum((leaving - entering)[::-1])[::-1], leaving)
    return times, at_risk, events, np.cumprod(1 - events / at_risk)


def _median(times: np.ndarray, survival: np.ndarray) -> float:
    """When the curve first falls to one half; the middle of the step if it rests there and falls again."""
    reached, passed = times[survival <= 0.5 + _AT_HALF], times[survival < 0.5 - _AT_HALF]
    if not len(reached):
        return np.nan
    return (reached[0] + passed[0]) / 2 if len(passed) else reached[0]
