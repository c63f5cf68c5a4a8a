"""Rounds: a batch that stays on its device, and is regrown after its weights or responses have changed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gputree.engine.forest import ForestBuilder
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree_kernels.backend import RowPass
from gputree_kernels.blocks import Array, Block
from gputree_kernels.inputs import Batch, Trees
from gputree_kernels.rules.descent import Descent
from gputree_kernels.threads import stretches
from gputree_kernels.workspace import Workspace

_BYTES_PER_LEAF = 4


class Rounds:
    """The buffers are flat arrays on the device, which a learner's passes read and write.

    `marks`, `weights` and `responses` hold the plans' distinct arrays one after another, so they are
    tree x row if each plan has its own. After `route`, `leaves` (tree x row) has the position in `nodes`
    at which each row ends.
    """

    def __init__(self, engine: Engine, batch: Batch, workspace: Workspace) -> None:
        self.backend, self._workspace, self._trees = engine.backend, workspace, batch.trees
        self.n_trees, self.n_rows = len(batch.trees), engine.table.n_rows
        self.marks, self.weights, self.responses = batch.marks, batch.weights, batch.responses
        self._parts = stretches(self.n_trees, workspace.work.n_trees)
        self.leaves = self.backend.empty(self.n_trees * self.n_rows, np.int32)
        self._descent = Descent(
            n_trees=self.n_trees,
            x=engine.table.x,
            variable_stride=self.n_rows,
            row_stride=1,
            n_rows=self.n_rows,
            leaves=self.leaves,
        )

    @property
    def nodes(self) -> Array:
        return self._descent.nodes

    def grow(self, keys: np.ndarray | None = None, depths: np.ndarray | None = None) -> Trees:
        """A tree for each plan, unpruned, on the host. The next call may overwrite them.

        `keys` replace those of the plans' draws of variables, and `depths` stand in for their maxdepth,
        which they must not exceed.
        """
        if keys is not None:
            self._trees["key"] = keys
        if depths is not None:
            self._trees["maxdepth"] = depths
        if len(self._parts) > 1:
            return self._grow_in_parts()
        grown = self._workspace.grow(self._trees)
        grown.nodes["left"][: self.n_trees] = -1  # the stems, which have a child but no split to route by
        return grown

    def _grow_in_parts(self) -> Trees:
        parts = (self._workspace.grow(self._trees[part.start : part.stop]) for part in self._parts)
        first = next(parts)
        builder = ForestBuilder(first)
        builder.add(first)
        for grown in parts:
            builder.add(grown)
        return builder.trees()

    def route(self, trees: Trees) -> None:
        """Send every row of the table down the tree at each of `n_trees` roots."""
        self._workspace.route(trees, self._descent)

    def for_rows(self, rule: RowPass, block: Block, n_lines: int, scatters: bool = False) -> None:
        """`Backend.for_rows` over the table's rows."""
        self._workspace.for_rows(rule, block, n_lines, self.n_rows, scatters)


@contextmanager
def open_rounds(engine: Engine, plans: Sequence[Plan], most_trees: int | None = None) -> Iterator[Rounds]:
    """With `most_trees`, the trees of a round take turns in a workspace for so many."""
    backend = engine.backend
    with backend.active():
        batch = engine.pack(plans)
        shape, _ = engine.measure(batch)
        table, batch = engine.table, backend.load(batch)
        with backend.workspace(table, replace(batch, trees=batch.trees[:most_trees]), shape) as workspace:
            yield Rounds(engine, batch, workspace)


def most_at_once(engine: Engine, typical: Plan, n_trees: int, bytes_per_row: int) -> int:
    """How many of `n_trees` such trees fit in one `Rounds`, if a learner keeps so much for each."""
    return engine.most_trees([typical], n_trees, _BYTES_PER_LEAF + bytes_per_row)
