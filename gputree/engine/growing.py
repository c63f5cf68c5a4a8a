"""The engine: one sorted table on one device, on which any number of batches grow."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from gputree.data.design import Design
from gputree.engine import budget, forest
from gputree.engine.control import Control
from gputree.engine.custom_search import CustomSearch
from gputree.engine.devices import (
    DeviceError,
    MemoryBudgetError,
    Resources,
    choose_backend,
    is_on,
    release,
    trying,
)
from gputree.engine.plans import Plan, pack
from gputree.engine.progress import Progress
from gputree.methods import Criterion, Custom
from gputree_kernels.backend import Backend
from gputree_kernels.cpu.backend import CpuBackend
from gputree_kernels.inputs import Batch, Table, Trees
from gputree_kernels.records import VARIABLE
from gputree_kernels.workspace import Shape

_SHARE_OF_FREE = 0.8
_ALWAYS_AVAILABLE = 2**27  # bytes that a job on the CPU may take without asking how many are free
_BYTES_PER_VALUE = 12  # of the table: the value, and its entry in the sorted order


def typical_depth(control: Control, n_rows: int) -> float:
    """A guess at the depth that a tree will have, for choosing a device."""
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
        self.most_levels = max(self._n_levels)
        if isinstance(criterion, Custom):
            if resources.device.startswith("cuda"):
                raise DeviceError("a user-defined method runs on the CPU: use device='cpu'")
            # One thread, since the user's code need not be safe for more.
            self.backend = CpuBackend(1, CustomSearch(criterion, criterion.observe(design.response)))
        else:
            depth = typical_depth(control, design.n_rows)
            visits = design.matrix.size * depth * n_trees
            self.backend = choose_backend(resources, visits, depth * n_rounds, design.matrix)

    def __del__(self) -> None:
        if "backend" in vars(self):
            self._leave_device()

    def _leave_device(self) -> None:
        vars(self).pop("table", None)
        release(self.backend)

    def attempt[Result](self, work: Callable[[], Result]) -> Result:
        """`work()`, with the device active.

        If "auto" chose a GPU and it fails, the engine moves to the CPU for good, and calls `work` again.
        """
        with trying(self.backend, self.resources):
            return work()
        if self.backend.name != "cpu":  # another call may have moved it
            self._leave_device()
            self.backend = CpuBackend(self.backend.threads)
        return work()

    @cached_property
    def table(self) -> Table:
        """Call inside `backend.active()`."""
        records, n_factors, n_levels = [], 0, 0
        for variable, own_levels in zip(self.design.schema.variables, self._n_levels, strict=True):
            records.append((own_levels, variable.kind == "ordered", n_factors, n_levels))
            n_factors, n_levels = n_factors + (own_levels > 0), n_levels + own_levels
        x = self.design.x if self.backend.name == "cpu" else self.design.matrix
        return self.backend.presort(x, np.array(records, VARIABLE))

    def grow[Result](
        self,
        plans: Sequence[Plan],
        finish: Callable[[Trees, range], Result],
        progress: Progress | None = None,
    ) -> list[Result]:
        """Grow trees in parts that fit the budget, and return what `finish` makes of each, in order.

        `finish` gets unpruned trees and the positions of their plans. It may run on any thread, and
        must copy what it keeps.
        """
        finished: dict[range, Result] = {}

        def grow_rest(some: range) -> None:
            # A GPU finishes parts in order, so the CPU can go on from where it failed.
            rest = range(max(some.start, next(reversed(finished), some[:0]).stop), some.stop)

            def finish_part(trees: Trees, part: range) -> None:
                positions = rest[part.start : part.stop]
                finished[positions] = finish(trees, positions)
                if progress:
                    progress.advance(len(part))

            batch = self.pack(plans[rest.start : rest.stop])
            shape, most_trees = self.measure(batch)
            self.backend.grow(self.table, self.backend.load(batch), shape, most_trees, finish_part)

        for some in budget.split(len(plans), self._pool_bytes(plans), self.resources.memory):
            self.attempt(partial(grow_rest, some))
        return [finished[part] for part in sorted(finished, key=lambda part: part.start)]

    def with_rows[Result](
        self, picks: np.ndarray, work: Callable[[forest.Rows], Result], threads: int = 0
    ) -> Result:
        """`work` on some rows of the table, on its device if that can do it. Any thread may call this."""
        if self.backend.name != "cpu":
            with trying(self.backend, self.resources):
                return work(forest.Rows(self.table.x.reshape(self.design.matrix.shape), self.backend, picks))
        return work(forest.Rows(self.design.x, CpuBackend(threads or self.backend.threads), picks))

    def find_ends(self, trees: Trees, rows: np.ndarray, roots: np.ndarray, threads: int = 1) -> np.ndarray:
        """The node in which each of some rows of the table ends, below its own root."""
        return self.with_rows(rows, lambda some: some.ends(trees, roots)[0], threads)

    def pack(self, plans: Sequence[Plan]) -> Batch:
        return pack(plans, self.design.response, len(self._n_levels))

    def most_trees(self, typical: Sequence[Plan], n_trees: int, extra_per_row: int = 0) -> int:
        """How many of `n_trees` such trees the budget holds at once, if the caller keeps more for each."""
        batch = self.pack(typical)
        batch = replace(batch, trees=batch.trees.take(np.arange(n_trees) % len(typical)))
        return self.attempt(lambda: self.measure(batch, extra_per_row * self.design.n_rows)[1])

    def measure(self, batch: Batch, extra_per_tree: int = 0) -> tuple[Shape, int]:
        """The shape of a batch's workspace, and how many of its trees the budget holds at once."""
        x, memory = self.design.matrix, self.resources.memory
        shape = Shape(x.shape, self._n_levels, batch)
        shared, least, most = self.backend.needs(shape)
        shared += _BYTES_PER_VALUE * x.size + batch.pool_bytes
        least, most = least + extra_per_tree, most + extra_per_tree
        refusal = "one tree on this table needs {:,} bytes, but {}"
        if memory is not None and memory < shared + most:
            raise MemoryBudgetError(refusal.format(shared + most, f"memory is {memory:,.0f}"))
        room = memory or shared + most * len(batch.trees)
        if self.backend.name != "cpu" or (memory is None and room > _ALWAYS_AVAILABLE):
            free = _SHARE_OF_FREE * self.backend.free_bytes() + self._held_bytes()
            if free < shared + least:  # few trees come near the most, so only a hopeless job is refused
                limit = f"only {free:,.0f} are free on {self.backend.name}"
                raise MemoryBudgetError(refusal.format(shared + least, limit))
            room = min(room, free)
        return shape, max(int(room - shared) // most, 1)

    def _held_bytes(self) -> int:
        """How much of the table is on the device already."""
        x = self.design.matrix
        if "table" in vars(self):
            return _BYTES_PER_VALUE * x.size
        return x.nbytes if is_on(x, self.backend) else 0

    def _pool_bytes(self, plans: Sequence[Plan]) -> list[int]:
        """For each plan, the size of the weights, marks and responses that the one before it lacks."""
        n_rows, sizes = self.design.n_rows, [0]
        for before, plan in pairwise(plans):
            per_row = 8 * (plan.weights is not before.weights) + 4 * (plan.marks is not before.marks)
            per_row += 24 * (plan.criterion is not before.criterion and plan.criterion.own_response)
            sizes.append(per_row * n_rows)
        return sizes
