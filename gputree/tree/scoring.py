"""Comparing the predictions of a tree or an ensemble with a known response."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree.data.design import Design, Response
from gputree.data.schema import Schema
from gputree.engine import forest
from gputree.methods import Custom
from gputree.methods.hazard import follow_up
from gputree.metrics.concordance import concordance
from gputree.notices import warn
from gputree.tree.prediction import RATE_NAMES
from gputree.tree.state import State, needed_variables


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
    `concordance` is Harrell's C for survival times, and NaN if no row outlasts an event; otherwise None.
    """

    error: float
    confusion: pd.DataFrame | None
    predicted: pd.Series
    concordance: float | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        lines = [f"error: {self.error:.6g}"]
        if self.concordance is not None:
            lines.append(f"concordance: {self.concordance:.4f}")
        if self.confusion is not None:
            lines.append(str(self.confusion))
        return "\n".join(lines)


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


def average(row_losses: np.ndarray, weights: np.ndarray) -> float:
    """A row of weight 0 takes no part, whatever its loss."""
    counted = weights > 0
    return float(np.average(row_losses[counted], weights=weights[counted])) if counted.any() else np.nan


def as_series(schema: Schema, values: np.ndarray, index: pd.Index) -> pd.Series:
    """Class codes as their labels; other values as they are."""
    if schema.classes:
        return schema.class_series(values, index, schema.response_name)
    method = "exp" if schema.response_kind == "survival" else "poisson" if schema.rates else ""
    return pd.Series(values, index, name=RATE_NAMES.get(method, schema.response_name), copy=False)


def evaluate(schema: Schema, rows: Labelled, values: np.ndarray, row_losses: np.ndarray) -> Evaluation:
    confusion = None
    if n_classes := len(schema.classes):
        truth = true_classes(rows.response)
        cells = np.bincount((values * n_classes + truth)[truth >= 0], minlength=n_classes**2)
        predicted, observed = (pd.Index(schema.classes, name=name) for name in ("predicted", "observed"))
        confusion = pd.DataFrame(cells.reshape(n_classes, n_classes), predicted, observed)
    agreement = None
    if schema.response_kind == "survival":
        counted = rows.weights > 0
        agreement = concordance(follow_up(rows.response, rows.weights).take(counted), values[counted])
    error, predictions = average(row_losses, rows.weights), as_series(schema, values, rows.index)
    return Evaluation(error, confusion, predictions, concordance=agreement)


def evaluate_tree(state: State, data: Any, y: Any) -> Evaluation:
    """On a table, or on the training rows."""
    schema, criterion = state.schema, state.criterion
    if isinstance(criterion, Custom):
        raise ValueError("evaluate needs a built-in method, but the tree has a user's own")
    if data is not None:
        x, table = read_labelled(schema, data, y, needed_variables(state.trees))
        ends = forest.find_ends(state.trees, x)[0]
    elif y is not None:
        raise ValueError("y needs the table that it belongs to, as data")
    else:
        training = state.require_training("evaluating without data")
        table = training_rows(replace(training.design, weights=training.request.weights))
        table, ends = table.take(training.selection), state.find_ends()[0]
    values, observed = state.trees.nodes["value"][ends], criterion.observe(table.response)
    if schema.classes:
        return evaluate(schema, table, values.astype(np.int64), values != observed[0])
    return evaluate(schema, table, values, criterion.loss(observed, slice(None), values))
