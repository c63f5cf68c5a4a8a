"""Regression by least squares."""

from typing import Any, Self

import numpy as np

from gputree.data.design import Design, Response
from gputree.methods.criterion import Criterion, Rows
from gputree_kernels.records import ANOVA


class Anova(Criterion):
    name = "anova"
    code = ANOVA

    @classmethod
    def fit(cls, design: Design, rows: Rows, weights: np.ndarray | None, **_: Any) -> Self:
        return cls()

    def observe(self, response: Response) -> np.ndarray:
        return response.values.T if response.offset is None else response.values.T - response.offset

    def loss(self, observed: np.ndarray, rows: Rows, predicted: np.ndarray) -> np.ndarray:
        return np.square(observed[0][rows] - predicted)
