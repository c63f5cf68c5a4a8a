"""What every method tells the engine and the fitted tree."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gputree.data.design import Response
from gputree_kernels.inputs import Trees
from gputree_kernels.records import SQUARES

Rows = np.ndarray | slice


class Search(NamedTuple):
    """A method's fields of a TREE record, in that order."""

    family: int = SQUARES
    channels: int = 1
    low_class: int = 0
    high_class: int = 0
    class_mask: int = 0
    has_loss: bool = False
    shrink: float = 0.0
    max_altered: float = 1.0
    max_loss: float = 1.0


class Criterion(ABC):
    """A method with its parameters settled. It holds no training rows."""

    name: ClassVar[str]
    code: ClassVar[int]
    parameters: ClassVar[tuple[str, ...]] = ()
    own_response: ClassVar[bool] = False  # whether `observe` depends on the rows that it was fitted to

    search = Search()
    n_totals = 0
    even = True  # whether rows of equal weight add equal bases to the search
    can_score = True  # whether `loss` works
    numbers = np.empty(0)  # those that follow the costs

    @classmethod
    @abstractmethod
    def fit(cls, design: Any, rows: Rows, weights: np.ndarray | None, **parameters: Any) -> Self:
        """Settle the parameters on some rows of a Design, which have the given weights."""

    @abstractmethod
    def observe(self, response: Response) -> np.ndarray:
        """The response as the engine and `loss` take it: column x row."""

    @abstractmethod
    def loss(self, observed: np.ndarray, rows: Rows, predicted: np.ndarray) -> np.ndarray:
        """The cross-validation loss of each row, at weight 1, under the matching prediction."""

    def predicted(self, trees: Trees) -> np.ndarray:
        """What each node predicts, as `loss` takes it."""
        return trees.nodes["value"]

    def state(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON values. The constructor checks them."""
        return {}
