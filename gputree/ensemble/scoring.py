"""Comparing an ensemble's predictions with a known response."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree.data.design import Design, Response
from gputree.data.schema import Schema
from gputree.engine.forest import Rows
from gputree.ensemble.additive import Additive
from gputree.notices import warn
from gputree.tree.prediction import RATE_NAMES
from gputree_kernels.rules.descent import VOTE


class Labelled(NamedTuple):
    """The truth about some rows. `weights` is 0 where the response is missing."""

    index: pd.Index
    response: Response
    weights: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        offset = None if self.response.offset is None else self.response.offset[rows]
        response = replace(self.response, values=self.response.values[rows], offset=offset)
        return Labelled(self.index[rows], response, self.weights[rows])


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`error` is the share misclassified, or else the mean squared error or mean deviance.

    `confusion` counts rows, predicted class by observed class. It is None unless there are classes.
    """

    error: float
    confusion: pd.DataFrame | None
    predicted: pd.Series

    def __repr__(self) -> str:
        return f"error: {self.error:.6g}" + ("" if self.confusion is None else f"\n{self.confusion}")


def training_rows(design: Design) -> Labelled:
    weights = np.ones(len(design.rows)) if design.weights is None else design.weights
    return Labelled(design.index, design.response, weights)


def as_pair(data: Any, y: Any = None) -> tuple[Any, Any]:
    """A table and its response, which may come as the pair `(X, y)`. It is None if the table holds it."""
    return (data[0], data[1]) if y is None and isinstance(data, tuple) and len(data) == 2 else (data, y)


def read_labelled(
    schema: Schema, data: Any, y: Any = None, needed: np.ndarray | None = None
) -> tuple[np.ndarray, Labelled]:
    data, y = as_pair(data, y)
    x, index = schema.encode(data, needed)
    response = schema.encode_response(data, y)
    known = ~np.isnan(response.values).any(axis=1)
    if response.offset is not None:
        known &= ~np.isnan(response.offset)
    if not known.any():
        raise ValueError(f"there is no row with a value of {schema.response_name!r} to score")
    if schema.classes and (n_unseen := np.count_nonzero(response.values < 0)):
        warn(
            f"{schema.response_name!r} has a class that was never seen in training in {n_unseen:,} row(s); "
            "they count as errors, and are left out of a confusion table"
        )
    return x, Labelled(index, response, known.astype(np.float64))


def true_classes(response: Response) -> np.ndarray:
    """Codes, with -1 for a missing or unknown class."""
    return np.nan_to_num(response.values[:, 0], nan=-1).astype(np.int64)


def losses(model: Additive, observed: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each row is misclassified; without classes, the method's own loss."""
    return values != observed[0] if len(model.counts) else model.criterion.loss(observed, slice(None), values)


def average(row_losses: np.ndarray, weights: np.ndarray) -> float:
    """A row of weight 0 takes no part, whatever its loss."""
    counted = weights > 0
    return float(np.average(row_losses[counted], weights=weights[counted])) if counted.any() else np.nan


def as_series(schema: Schema, values: np.ndarray, index: pd.Index) -> pd.Series:
    """Class codes as their labels; other values as they are."""
    shown = pd.Index(schema.classes).take(values) if schema.classes else values
    method = "exp" if schema.response_kind == "survival" else "poisson" if schema.rates else ""
    return pd.Series(shown, index, shown.dtype, RATE_NAMES.get(method, schema.response_name), copy=False)


def evaluate(schema: Schema, rows: Labelled, values: np.ndarray, row_losses: np.ndarray) -> Evaluation:
    confusion = None
    if n_classes := len(schema.classes):
        truth = true_classes(rows.response)
        cells = np.bincount((values * n_classes + truth)[truth >= 0], minlength=n_classes**2)
        predicted, observed = (pd.Index(schema.classes, name=name) for name in ("predicted", "observed"))
        confusion = pd.DataFrame(cells.reshape(n_classes, n_classes), predicted, observed)
    return Evaluation(average(row_losses, rows.weights), confusion, as_series(schema, values, rows.index))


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
