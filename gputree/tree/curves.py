"""Survival curves for new rows, from the rates and the baseline hazard of any `exp` model."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.limits import MAX_KNOTS
from gputree.methods import Criterion, Survival
from gputree.methods.hazard import Baseline
from gputree.tree.integrity import require
from gputree.tree.state import State

_ARRAYS = "baseline/times", "baseline/hazards"


def wants_curves(kind: Any, times: Any, criterion: Criterion) -> bool:
    """Whether `predict` is asked for survival curves, in a way that it can give them."""
    if not (isinstance(kind, str) and kind.lower() == "survival"):
        if times is not None:
            raise ValueError("times applies only to type='survival'")
        return False
    if not isinstance(criterion, Survival):
        raise ValueError(f"type='survival' needs method 'exp', but the method is {criterion.name!r}")
    if times is None:
        raise ValueError("type='survival' needs times, at which to give the chance of no event yet")
    return True


def read_times(times: Any) -> tuple[pd.Index, np.ndarray]:
    """One time or several: as labels, and as numbers. A duration counts in days, as in a response."""
    if isinstance(times, Mapping | set) or np.ndim(times) > 1:
        raise TypeError("times must be a number or a list of numbers")
    given = list(times) if np.ndim(times) else [times]
    if not given:
        raise ValueError("times is empty")
    days = [
        pd.Timedelta(time) / pd.Timedelta(days=1) if isinstance(time, timedelta | np.timedelta64) else time
        for time in given
    ]
    return pd.Index(given, name="time"), np.array([checks.number("each of times", time, 0) for time in days])


def predict(baseline: Baseline, rates: pd.Series, offset: np.ndarray | None, times: Any) -> pd.DataFrame:
    """Row x time of exp(-rate x exp(offset) x the cumulative hazard)."""
    labels, numbers = read_times(times)
    risks = rates.to_numpy() if offset is None else rates.to_numpy() * np.exp(offset)
    chances = np.outer(-risks, baseline.at(numbers))
    return pd.DataFrame(np.exp(chances, out=chances), rates.index, labels, copy=False)


def predict_tree(state: State, data: Any, rates: pd.Series, times: Any) -> pd.DataFrame:
    """`rates` are the tree's for `data`, or for the training rows."""
    if state.baseline is None:
        raise ValueError(
            "type='survival' needs the baseline hazard, which a tree from a file of format version 1 and "
            "a tree of an ensemble lack: fit the tree again, or ask the ensemble"
        )
    if data is not None:
        return predict(state.baseline.curve, rates, state.schema.encode_offset(data), times)
    training = state.require_training("predicting without data")
    offset = training.design.response.offset
    return predict(state.baseline.curve, rates, None if offset is None else offset[training.selection], times)


def to_arrays(baseline: Baseline | None) -> dict[str, np.ndarray]:
    """What a model file keeps."""
    return {} if baseline is None else dict(zip(_ARRAYS, baseline, strict=True))


def take_baseline(arrays: dict[str, np.ndarray], criterion: Criterion) -> Baseline | None:
    """Remove the baseline from a file's arrays, and check it. A model from format version 1 has none."""
    if not isinstance(criterion, Survival) or not all(name in arrays for name in _ARRAYS):
        return None
    times, hazards = map(arrays.pop, _ARRAYS)
    for values in (times, hazards):
        require("baseline hazard", values.dtype == np.float64, values.shape == (len(times),))
        require("baseline hazard", len(values) <= MAX_KNOTS, np.isfinite(values))
    require("baseline hazard", np.diff(times, prepend=0) > 0, np.diff(hazards, prepend=0) >= 0)
    return Baseline(times, hazards)
