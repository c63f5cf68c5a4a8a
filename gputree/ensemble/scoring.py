"""Comparing an ensemble's predictions with a known response."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gputree.engine.forest import Rows
from gputree.ensemble.additive import Additive
from gputree.tree.scoring import (
    Evaluation,
    Labelled,
    as_pair,
    as_series,
    average,
    evaluate,
    read_labelled,
    training_rows,
    true_classes,
)
from gputree_kernels.rules.descent import VOTE

# What ensembles share with a single tree.
__all__ = [
    "Evaluation", "Labelled", "as_pair", "as_series", "average", "evaluate", "read_labelled", "training_rows",
]  # fmt: skip


def losses(model: Additive, observed: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each row is misclassified; without classes, the method's own loss."""
    return values != observed[0] if len(model.counts) else model.criterion.loss(observed, slice(None), values)


def margins(shares: np.ndarray, rows: Labelled) -> pd.Series:
    """The true class's share of the vote, less the largest other share."""
    others, truth = shares.copy(), true_classes(rows.response)
    known, own = np.flatnonzero(truth >= 0), np.zeros(len(truth))
    own[known], others[known, truth[known]] = others[known, truth[known]], 0
    own[np.isnan(rows.response.values[:, 0])] = np.nan
    return pd.Series(own - others.max(axis=1), rows.index, name="margin")


def follow_losses(model: Additive, table: Labelled, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The weighted loss of some rows at each size, and their predictions by all the trees."""
    model = model.decider
    totals, values = np.zeros(model.size), np.empty(len(rows), np.int64 if len(model.counts) else np.float64)
    for part, some in rows.split(8 * model.width):
        _, response, weights = table.take(part)
        if model.term == VOTE:
            missed, values[part] = model.follow_vote(some, true_classes(response), np.array(weights))
            totals += missed
            continue
        observed, counted = model.criterion.observe(response), weights > 0
        for size, sums in enumerate(model.staged(some, range(1, model.size + 1)), start=1):
            values[part] = model.decide(sums, size)
            row_losses = losses(model, observed, values[part])
            totals[size - 1] += (row_losses[counted] * weights[counted]).sum()
    return totals, values


def by_size(errors: np.ndarray) -> pd.Series:
    return pd.Series(errors, pd.RangeIndex(1, len(errors) + 1, name="mfinal"), name="error", copy=True)


def error_curve(model: Additive, table: Labelled, rows: Rows) -> np.ndarray:
    scored = np.flatnonzero(table.weights)
    return follow_losses(model, table.take(scored), replace(rows, picks=scored))[0] / table.weights.sum()
