"""What all explanations read: a tree or an ensemble in one form, its rows, and their values."""

from typing import Any

import numpy as np
import pandas as pd

from gputree.data.columns import to_host
from gputree.data.schema import Variable
from gputree.ensemble.additive import Additive
from gputree.ensemble.state import EnsembleState
from gputree.methods import Classes
from gputree.tree.state import State
from gputree_kernels.rules.descent import PROBABILITIES, VALUE

Fitted = State | EnsembleState


class _LoneTree(EnsembleState):
    """It has no learner to ask for its size."""

    def size(self, mfinal: Any = None) -> int:
        if mfinal is not None:
            raise ValueError("mfinal applies to an ensemble, but this is one tree; a response goes in y=")
        return 1

    def added_offset(self, data: Any) -> None:
        return None


def as_ensemble(state: Fitted) -> EnsembleState:
    """A tree as an ensemble of one, without training rows. Its vote is the class that the tree predicts."""
    if isinstance(state, EnsembleState):
        return state
    counts = np.ones(state.criterion.n_totals if isinstance(state.criterion, Classes) else 0)
    term = PROBABILITIES if len(counts) else VALUE
    model = Additive(state.trees, np.ones(1), state.criterion, counts, term, "mean", by_vote=len(counts) > 0)
    return _LoneTree(model, None, state.schema, state.device, state.n_dropped, origin=0, columns={})


def read_rows(state: Fitted, data: Any) -> tuple[np.ndarray, pd.Index]:
    """The rows of a table, or the training rows, as variable x row on the host; and their index."""
    if data is None and isinstance(state, State):
        training = state.require_training("explaining without data")
        return training.design.x[:, training.selection], training.index.copy()
    x, index = state.encode(data)
    return to_host(x), index.copy()


def decode(variable: Variable, numbers: np.ndarray) -> np.ndarray:
    """A variable's values as objects of the kind that its column held, with NaN for missing."""
    values = np.full(len(numbers), np.nan, object)
    present = ~np.isnan(numbers)
    numbers = numbers[present]
    if variable.levels:
        labels = (variable.originals.get(level, level) for level in variable.levels)
        values[present] = np.fromiter(labels, object)[numbers.astype(np.intp)]
    elif variable.kind in ("date", "duration"):
        times = pd.TimedeltaIndex(np.rint(numbers * 1e6).astype(np.int64).view("m8[us]"))
        if variable.kind == "date":
            times += pd.Timestamp("1970-01-01", tz="UTC" if variable.zoned else None)
        values[present] = times.astype(object)
    else:
        values[present] = numbers.astype(bool) if variable.kind == "boolean" else numbers
    return values
