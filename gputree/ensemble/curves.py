"""Survival curves of an ensemble, whatever its learner."""

from typing import Any

import pandas as pd

from gputree.ensemble.state import EnsembleState, Training
from gputree.methods.hazard import Baseline
from gputree.tree import curves


def predict(state: EnsembleState, data: Any, rates: pd.Series, size: int, times: Any) -> pd.DataFrame:
    """`rates` are those of the first `size` rounds for `data`, or for the training rows."""
    offset = state.design().response.offset if data is None else state.schema.encode_offset(data)
    return curves.predict(_baseline(state, size), rates, offset, times)


def _baseline(state: EnsembleState, size: int) -> Baseline:
    if size != state.size() and isinstance(state.origin, Training):
        return state.estimate_baseline(size)
    if state.baseline is None:
        raise ValueError(
            "type='survival' needs the baseline hazard, which a model from a file of format version 1 "
            f"lacks: fit it again, or extend it to mfinal={state.model.size} on its training table"
        )
    if size != state.size():
        raise ValueError(
            f"a saved or pickled ensemble has the baseline hazard only for mfinal={state.size()}: "
            f"leave mfinal out, or fit one with mfinal={size}"
        )
    return state.baseline
