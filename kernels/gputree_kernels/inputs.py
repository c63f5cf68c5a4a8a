"""What a back end is given and what it returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .blocks import Array


@dataclass(frozen=True)
class Table:
    """Predictors, sorted once, on the device that will use them. `Work` describes the fields."""

    n_rows: int
    variables: np.ndarray  # VARIABLE records, on the host
    x: Array
    order: Array
    n_gaps: Array
    n_values: Array
    has_gaps: bool
    derived: dict[str, Array] = field(default_factory=dict)  # what a back end has worked out, and keeps


@dataclass(frozen=True)
class Batch:
    """Trees to grow, and the flat pools that they point into. `Work` describes the fields.

    The records are on the host. A pool may be on the host or already on the device.
    """

    method: int
    n_totals: int
    single: bool
    even: bool
    trees: np.ndarray
    marks: Array
    weights: Array
    responses: Array
    numbers: Array
    guides: "Trees | None" = None

    @property
    def pool_bytes(self) -> int:
        return sum(pool.nbytes for pool in (self.marks, self.weights, self.responses, self.numbers))


class Trees(NamedTuple):
    """Any number of trees as flat host arrays. The records are NODE and SPLIT, or their slim forms."""

    nodes: np.ndarray
    totals: np.ndarray  # node x n_totals
    splits: np.ndarray
    sides: np.ndarray
    roots: np.ndarray  # int64
    n_levels: np.ndarray  # int64, by variable: the sides that a split on it has
