"""The public face of a fitted tree."""

from functools import cached_property
from typing import Any

import pandas as pd

from gputree.tree import tables
from gputree.tree.state import State


class Tree:
    """A fitted tree. It never changes: pruning returns a new one."""

    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def method(self) -> str:
        return self._state.criterion.name

    @property
    def device(self) -> str:
        """Where it was fitted."""
        return self._state.device

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per node, in preorder."""
        return tables.frame(self._state)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """Each inner node's primary split, competitors and surrogates."""
        return tables.splits(self._state)

    @cached_property
    def cptable(self) -> pd.DataFrame:
        """The nested prunings, with errors relative to the root's."""
        return tables.cptable(self._state)

    @cached_property
    def variable_importance(self) -> pd.Series:
        return tables.importance(self._state)

    @cached_property
    def where(self) -> pd.Series:
        """The node in which each training row ends."""
        return self.predict(type="node")

    def predict(self, data: Any = None, type: str | None = None) -> Any:
        ends, index = self._state.find_ends(data)
        return pd.Series((self._state.numbers if type == "node" else tables.values(self._state))[ends], index)
