"""What the engine asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from .blocks import Array, Block
from .inputs import Batch, Table, Trees
from .rules.descent import Descent
from .workspace import Shape, Workspace

# A rule of (the address of a block, a line, the first row, the row to stop at). All lanes enter it.
RowPass = Callable[[int, int, int, int], None]


class Backend(ABC):
    """A device. Use it, and all that it returns, inside `with backend.active():`."""

    name: str
    n_lists: int  # copies of the sorted lists that a tree needs
    threads: int  # for work on the host

    @abstractmethod
    def active(self) -> AbstractContextManager[Any]:
        """Make this the calling thread's device."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    def release(self) -> None:  # noqa: B027
        """Give the memory of arrays that are gone back to other programs."""

    @abstractmethod
    def empty(self, length: int, dtype: Any) -> Array:
        """A flat array. On a GPU, records are kept as bytes."""

    @abstractmethod
    def upload(self, array: Array) -> Array:
        """The array, flat, on the device. It may share the argument's memory."""

    @abstractmethod
    def write(self, target: Array, array: np.ndarray) -> None:
        """Overwrite the start of a device array with the bytes of a contiguous one of the same type."""

    @abstractmethod
    def download(self, array: Array, length: int, dtype: Any) -> np.ndarray:
        """The start of a device array, on the host. It may share the argument's memory."""

    @abstractmethod
    def publish(self, block: Block) -> Any:
        """The address at which compiled code finds the block as it is now."""

    @abstractmethod
    def presort(self, x: np.ndarray, variables: np.ndarray) -> Table:
        """Sort each row of `x`, which is variable x row and C-contiguous."""

    @abstractmethod
    def needs(self, shape: Shape) -> tuple[int, int, int]:
        """The bytes that growing takes besides the table and pools: in any case, then for each tree
        at least and at most."""

    @abstractmethod
    def workspace(self, table: Table, batch: Batch, shape: Shape) -> AbstractContextManager[Workspace]:
        """Room to grow all of a loaded batch at once, again and again."""

    @abstractmethod
    def grow[Result](
        self,
        table: Table,
        batch: Batch,
        shape: Shape,
        most_trees: int,
        finish: Callable[[Trees, range], Result],
    ) -> Sequence[Result]:
        """Grow a loaded batch in parts, holding no more than `most_trees` at once.

        Each part goes to `finish` with the numbers of its trees, perhaps on another thread, and is
        valid only during that call. The results come back in order.
        """

    @abstractmethod
    def descend(self, descent: Descent) -> None:
        """Fill the block's `leaves`, or add to its `votes`."""

    @abstractmethod
    def for_rows(
        self, rule: RowPass, block: Block, n_lines: int, n_rows: int, scatters: bool = False
    ) -> None:
        """Run a pass over every row of every line, in pieces and in any order.

        Pieces combine their sums with `claim`. One that `scatters` may `add` anywhere in its line.
        """

    @abstractmethod
    def running_total(self, words: Array, totals: Array) -> None:
        """Of int64 words, wrapping around. The two arrays may be the same."""

    def load(self, batch: Batch) -> Batch:
        """The batch with its pools on the device."""
        pools = {
            name: self.upload(getattr(batch, name)) for name in ("marks", "weights", "responses", "numbers")
        }
        return replace(batch, **pools)
