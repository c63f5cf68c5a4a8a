"""Methods that users write. The engine does everything but evaluate nodes and score cuts."""

from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from gputree import checks
from gputree.data.design import Design, Response
from gputree.methods.criterion import Criterion, Rows
from gputree_kernels.inputs import Trees
from gputree_kernels.records import CUSTOM


@runtime_checkable
class Method(Protocol):
    """A user-defined method. `y` has a row per observation, and is 1-D for a single column.

    Two more members are optional. `loss(y, label)` gives each row's loss under the label in the
    same position, and turns on cross-validation. `prepare(y, offset)` returns the `y` to use; it
    must treat each row on its own, and without it an offset is an error.
    """

    def evaluate(self, y: np.ndarray, weights: np.ndarray) -> tuple[Any, float]:
        """A node's label (a number, or a vector that starts with the prediction) and its deviance."""

    def split(self, y: np.ndarray, weights: np.ndarray, x: np.ndarray, continuous: bool) -> tuple[Any, Any]:
        """The goodness of each way to cut, and its direction.

        A continuous `x` comes sorted: return n - 1 of each, -1 sending the low side left and +1 right.
        A factor comes as codes: return the m codes present, in some order, as the direction, and the
        goodness of sending each of the m - 1 prefixes left.
        """


class Custom(Criterion):
    """`method` is None in a tree that was loaded from a file."""

    name = "user"
    code = CUSTOM

    def __init__(self, n_labels: int, method: Any = None) -> None:
        self.n_totals = checks.whole("the length of a label", n_labels, 1, 10_000)
        self.method = method
        self.can_score = hasattr(method, "loss")

    @classmethod
    def fit(
        cls, design: Design, rows: Rows, weights: np.ndarray | None, method: Any = None, **_: Any
    ) -> Self:
        y = as_given(cls(1, method).observe(design.response), rows)
        label, _ = method.evaluate(y, np.ones(len(y)) if weights is None else weights)
        return cls(np.size(label), method)

    def observe(self, response: Response) -> np.ndarray:
        values = response.values
        if hasattr(self.method, "prepare"):
            prepared = np.asarray(
                self.method.prepare(as_given(values.T, slice(None)), response.offset), np.float64
            )
            if prepared.shape[:1] != values.shape[:1]:
                raise ValueError(f"the method's prepare() must return {len(values)} rows")
            return prepared.reshape(len(values), -1).T
        if response.offset is not None:
            raise ValueError("an offset needs a method with prepare(y, offset)")
        return values.T

    def evaluate(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
        label, risk = self.method.evaluate(y, weights)
        if np.size(label) != self.n_totals:
            raise ValueError(
                f"the method's evaluate() gave labels of {self.n_totals} and {np.size(label)} numbers"
            )
        # Cancellation in the user's formula can leave a pure node slightly below zero.
        return np.ravel(label), max(
            checks.number("the deviance from the method's evaluate()", float(risk)), 0.0
        )

    def loss(self, observed: np.ndarray, rows: Rows, predicted: np.ndarray) -> np.ndarray:
        return self.label_loss(as_given(observed, rows), predicted)

    def predicted(self, trees: Trees) -> np.ndarray:
        return trees.totals[:, 0] if self.n_totals == 1 else trees.totals

    def label_loss(self, y: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if not self.can_score:
            raise ValueError("scoring rows needs the user-defined method, with a loss(y, label)")
        losses = np.asarray(self.method.loss(y, labels), np.float64)
        if losses.shape != (len(y),):
            raise ValueError(f"the method's loss() must return one number for each of {len(y)} rows")
        return losses

    def state(self) -> dict[str, Any]:
        return {"n_labels": self.n_totals}


def as_given(columns: np.ndarray, rows: Rows) -> np.ndarray:
    """A copy of some rows of a column x row array, in the shape that a user's method takes."""
    return np.array(columns[0][rows] if len(columns) == 1 else columns.T[rows])
