"""The rows of a fold that are scored."""

import numpy as np

from gputree.data.design import Design
from gputree.engine.folds import Folds


def scored_rows(design: Design, folds: Folds, fold: int) -> np.ndarray:
    """A fold's rows of positive weight. 0 times an infinite loss would not be a number."""
    rows = folds.held_out(fold).nonzero()[0]
    return rows if design.weights is None else rows[design.weights[rows] > 0]
