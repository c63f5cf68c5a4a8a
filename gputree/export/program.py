"""The steps that an export is made of. Each target writes them in its own language."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gputree.data.columns import Label
from gputree_kernels.inputs import Trees

# The name of a result that has an entry per row, or a constant as the target writes it.
Value = str


class Program(ABC):
    """Numbers are float64, and an undefined one is missing. True is 1 and false is 0."""

    target: str  # for messages

    def refusal(self, what: str, reason: str) -> ValueError:
        return ValueError(f"cannot export {what} to {self.target}: {reason}")

    @abstractmethod
    def number(self, value: float) -> Value:
        """A constant, exact to the bit."""

    @abstractmethod
    def column(self, name: str, kind: str) -> Value:
        """An input of one of the schema's column kinds: text as it is, and anything else as a number."""

    @abstractmethod
    def apply(self, operation: str, *arguments: Value) -> Value:
        """NumPy's result of + - * / ^ fmod, abs floor exp log sqrt, or a comparison, which may be missing."""

    @abstractmethod
    def choose(self, condition: Value, then: Value, otherwise: Value) -> Value:
        """`then` where the condition is true, and `otherwise` where it is false or missing."""

    @abstractmethod
    def is_missing(self, value: Value, is_text: bool = False) -> Value: ...

    @abstractmethod
    def same_text(self, first: Value, second: Value) -> Value:
        """Whether two texts are equal; missing if either is."""

    @abstractmethod
    def look_up(self, value: Value, codes: dict[str, int] | dict[float, int], what: str) -> Value:
        """The code of a text or a number; missing if it has none. `what` names the value in a refusal."""

    @abstractmethod
    def total(self, values: Sequence[Value], weights: Sequence[float] | None = None) -> Value:
        """The weighted sum, from left to right."""

    @abstractmethod
    def largest(self, values: Sequence[Value]) -> Value: ...

    @abstractmethod
    def first_largest(self, values: Sequence[Value]) -> Value:
        """The position of the first value that no other exceeds."""

    @abstractmethod
    def label(self, position: Value, labels: Sequence[Label]) -> Value:
        """The label at a position. The labels are all of one type."""

    @abstractmethod
    def add_up(
        self, trees: Trees, variables: dict[int, Value], terms: np.ndarray, per_round: int
    ) -> list[Value]:
        """The sums, over the trees in order, of the `terms` (node x column) of the nodes in which a row ends.

        If a round has several trees, there is one column of terms, and a sum for each place in the round.
        """
