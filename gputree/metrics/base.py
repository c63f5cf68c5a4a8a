"""What a metric compares, and what it offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Response
from gputree.data.schema import Schema
from gputree.methods.criterion import Criterion, Rows

_ALL = slice(None)


class Truth(NamedTuple):
    """The `rows` of a response that are to be scored. Leave out those that are missing or have weight 0.

    `observed` is `criterion.observe(response)`. It and `weights` cover the whole response.
    A class that training never saw has the code -1.
    """

    criterion: Criterion
    response: Response
    observed: np.ndarray
    rows: Rows = _ALL
    weights: np.ndarray | None = None

    @property
    def y(self) -> np.ndarray:
        """Each scored row's number, class code or count."""
        return self.observed[0][self.rows]

    @property
    def row_weights(self) -> np.ndarray | None:
        return None if self.weights is None else self.weights[self.rows]


class Predictions(NamedTuple):
    """Values or class codes, and perhaps class probabilities, for each scored row.

    Where many rows share a prediction, give each once, and in `picks` the position of every row's.
    """

    values: np.ndarray
    probabilities: np.ndarray | None = None
    picks: Rows = _ALL


@dataclass(frozen=True, eq=False)
class Metric(ABC):
    """`on_probabilities` says that it needs them, and `function` is the caller's own, if it is one."""

    name: str
    maximize: bool = False
    on_probabilities: bool = False
    function: Any = None

    @property
    def is_risk(self) -> bool:
        return self.function is None and self.name == "risk"

    @abstractmethod
    def evaluate(self, truth: Truth, predictions: Predictions) -> float:
        """The score of some predictions."""


def as_labels(schema: Schema, values: np.ndarray) -> np.ndarray:
    """Class codes as labels. Other values stay as they are."""
    return pd.Index(schema.classes).to_numpy()[values.astype(np.intp)] if schema.classes else values


def wants_probabilities(name: str, kind: Any, schema: Schema) -> bool:
    """Check a type of prediction."""
    kinds = ("class", "prob") if schema.classes else ("vector",)
    return kind is not None and checks.choice(name, kind, kinds) == "prob"
