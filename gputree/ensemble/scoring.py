"""Comparing an ensemble's predictions with a known response."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree.data.design import Design, Response
from gputree.data.schema import Schema
from gputree.ensemble.votes import Poll, Voters, predict_at_sizes
from gputree.notices import warn
from gputree.tree.prediction import RATE_NAMES
from gputree_kernels.threads import stretches

_VOTES_PER_PIECE = 2**22


class Labelled(NamedTuple):
    """Rows to score. `weights` is 0 where the response is missing."""

    x: np.ndarray
    index: pd.Index
    response: Response
    weights: np.ndarray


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
    return Labelled(design.x, design.index, design.response, weights)


def as_pair(data: Any, y: Any = None) -> tuple[Any, Any]:
    """A table and its response, which may come as the pair `(X, y)`. It is None if the table holds it."""
    return (data[0], data[1]) if y is None and isinstance(data, tuple) and len(data) == 2 else (data, y)


def read_labelled(schema: Schema, data: Any, y: Any = None, needed: np.ndarray | None = None) -> Labelled:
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
    return Labelled(x, index, response, known.astype(np.float64))


def take(response: Response, rows: np.ndarray) -> Response:
    offset = None if response.offset is None else response.offset[rows]
    return replace(response, values=response.values[rows], offset=offset)


def true_classes(response: Response) -> np.ndarray:
    """Codes, with -1 for a missing or unknown class."""
    return np.nan_to_num(response.values[:, 0], nan=-1).astype(np.int64)


def losses(voters: Voters, response: Response, values: np.ndarray) -> np.ndarray:
    if len(voters.counts):
        return values != response.values[:, 0]
    return _method_losses(voters, voters.criterion.observe(response), values)


def _method_losses(voters: Voters, observed: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The method's own loss, with each row's prediction standing in for a node."""
    nodes = voters.trees._replace(nodes=values.view([("value", np.float64)]))
    return voters.criterion.loss(observed, slice(None), nodes, np.arange(len(values)))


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


def follow_losses(
    voters: Voters, table: Labelled, rows: np.ndarray, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted loss of some rows at each ensemble size, and their predictions by all the trees."""
    n_trees, by_class = len(voters.says), len(voters.counts) > 0
    totals, values = np.zeros(n_trees), np.empty(len(rows), np.int64 if by_class else np.float64)
    for piece in stretches(len(rows), _VOTES_PER_PIECE // max(len(voters.counts), 1)):
        some = rows[piece.start : piece.stop]
        response, weights = take(table.response, some), table.weights[some]
        if by_class:
            poll = Poll(voters.counts, true_classes(response), weights)
            for part, ends in voters.ends(table.x, some, range(n_trees), threads):
                totals[part] += poll.add(voters.trees, ends, voters.says[part])
            last = poll.leaders
        else:
            observed, counted = voters.criterion.observe(response), weights > 0
            for tree, (last, _) in enumerate(
                predict_at_sizes(voters, table.x, some, range(1, n_trees + 1), threads)
            ):
                totals[tree] += (_method_losses(voters, observed, last)[counted] * weights[counted]).sum()
        values[piece.start : piece.stop] = last
    return totals, values


def by_size(errors: np.ndarray) -> pd.Series:
    return pd.Series(errors, pd.RangeIndex(1, len(errors) + 1, name="mfinal"), name="error", copy=True)


def error_curve(voters: Voters, table: Labelled, threads: int | None) -> np.ndarray:
    return follow_losses(voters, table, np.flatnonzero(table.weights), threads)[0] / table.weights.sum()
