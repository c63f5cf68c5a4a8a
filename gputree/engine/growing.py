"""The engine: one sorted table on one device, on which any number of batches grow."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gputree.data.design import Design
from gputree.engine import budget
from gputree.engine.control import Control
from gputree.engine.custom_search import CustomSearch
from gputree.engine.devices import DeviceError, Resources, choose_backend
from gputree.engine.plans import Plan, pack
from gputree.engine.progress import Progress
from gputree.methods import Criterion, Custom
from gputree_kernels.backend import Backend, Result
from gputree_kernels.cpu.backend import CpuBackend
from gputree_kernels.inputs import Batch, Table, Trees
from gputree_kernels.records import VARIABLE
from gputree_kernels.workspace import Shape

_SHARE_OF_FREE = 0.8
_ALWAYS_AVAILABLE = 2**27  # bytes that a job may take without asking how many are free
_BYTES_PER_VALUE = 12  # of the table: the value, and its entry in the sorted order


class MemoryBudgetError(MemoryError, ValueError):
    """Not even one tree fits in the memory that the call may use."""


def typical_depth(control: Control, n_rows: int) -> float:
    """A guess at the levels that a tree will have, for choosing a device."""
    by_cp = math.log2(1 / control.cp) if control.cp > 0 else math.inf
    return max(min(control.maxdepth, by_cp, math.log2(n_rows / control.minbucket + 1)), 1)


class Engine:
    """Sorts the table once, when first needed.

    `control` and `criterion` are typical of the trees to come. With the number of trees, and of the
    rounds that must grow one after another, they decide what device="auto" means.
    """

    def __init__(
        self,
        design: Design,
        resources: Resources,
        control: Control,
        criterion: Criterion,
        n_trees: int,
        n_rounds: int = 1,
    ) -> None:
        self.design, self.resources = design, resources
        self.backend: Backend
        self._n_levels = [
            len(variable.levels) if variable.kind == "factor" else 0 for variable in design.schema.variables
        ]
        if isinstance(criterion, Custom):
            if resources.device.startswith("cuda"):
                raise DeviceError("a user-defined method runs on the CPU: use device='cpu'")
            # One thread, since the user's code need not be safe for more.
            self.backend = CpuBackend(1, CustomSearch(criterion, criterion.observe(design.response)))
        else:
            depth = typical_depth(control, design.x.shape[1])
            self.backend = choose_backend(resources, design.x.size * depth * n_trees, depth * n_rounds)

    @cached_property
    def table(self) -> Table:
        """Call inside `backend.active()`."""
        records, n_factors, n_levels = [], 0, 0
        for variable, own_levels in zip(self.design.schema.variables, self._n_levels, strict=True):
            records.append((own_levels, variable.kind == "ordered", n_factors, n_levels))
            n_factors, n_levels = n_factors + (own_levels > 0), n_levels + own_levels
        return self.backend.presort(self.design.x, np.array(records, VARIABLE))

    def grow(
        self,
        plans: Sequence[Plan],
        finish: Callable[[Trees, range], Result],
        progress: Progress | None = None,
    ) -> list[Result]:
        """Grow trees in parts that fit the budget, and return what `finish` makes of each, in order.

        `finish` gets unpruned trees and the positions of their plans. It may run on any thread, and
        must copy what it keeps.
        """
        results: list[Result] = []
        with self.backend.active():
            for some in budget.split(len(plans), self._pool_bytes(plans), self.resources.memory):

                def finish_part(trees: Trees, part: range, first: int = some.start) -> Result:
                    result = finish(trees, range(first + part.start, first + part.stop))
                    if progress:
                        progress.advance(len(part))
                    return result

                batch = self.pack(plans[some.start : some.stop])
                shape, most_trees = self.measure(batch)
                results += self.backend.grow(
                    self.table, self.backend.load(batch), shape, most_trees, finish_part
                )
        return results

    def pack(self, plans: Sequence[Plan]) -> Batch:
        return pack(plans, self.design.response, len(self._n_levels))

    def most_trees(self, typical: Sequence[Plan], n_trees: int, extra_per_row: int = 0) -> int:
        """How many of `n_trees` such trees the budget holds at once, if the caller keeps more for each."""
        batch = self.pack(typical)
        batch = replace(batch, trees=np.resize(batch.trees, n_trees))
        with self.backend.active():
            return self.measure(batch, extra_per_row * len(self.design.rows))[1]

    def measure(self, batch: Batch, extra_per_tree: int = 0) -> tuple[Shape, int]:
        """The shape of a batch's workspace, and how many of its trees the budget holds at once."""
        x, memory = self.design.x, self.resources.memory
        shape = Shape(x.shape, self._n_levels, batch)
        shared, least, most = self.backend.needs(shape)
        shared += _BYTES_PER_VALUE * x.size + batch.pool_bytes
        least, most = least + extra_per_tree, most + extra_per_tree
        if memory is not None:
            room, needed = memory, shared + most
        elif shared + most * len(batch.trees) <= _ALWAYS_AVAILABLE:
            return shape, len(batch.trees)
        else:  # few trees come near the most, so only a hopeless job is refused
            held = _BYTES_PER_VALUE * x.size if "table" in vars(self) else 0
            room, needed = _SHARE_OF_FREE * self.backend.free_bytes() + held, shared + least
        if room < needed:
            limit = (
                f"only {room:,.0f} are free on {self.backend.name}"
                if memory is None
                else f"memory is {room:,.0f}"
            )
            raise MemoryBudgetError(f"one tree on this table needs {needed:,} bytes, but {limit}")
        return shape, max(int(room - shared) // most, 1)

    def _pool_bytes(self, plans: Sequence[Plan]) -> np.ndarray:
        """For each plan, the size of the weights, marks and responses that the one before it lacks."""
        owners = np.array([(id(plan.weights), id(plan.marks), id(plan.criterion)) for plan in plans])
        per_row = np.array([8, 4, 24 * plans[0].criterion.own_response])
        return (np.diff(owners, axis=0, prepend=owners[:1]) != 0) @ per_row * len(self.design.rows)
