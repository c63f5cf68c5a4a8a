"""Sending one row down trees, where setting up a descent would take longer than making it."""

from typing import Any

import numpy as np

from gputree.data.matrix import Matrix
from gputree.engine.forest import tree_fields
from gputree_kernels.blocks import Array, stack_int32
from gputree_kernels.compiling import inline_host
from gputree_kernels.cpu.pointers import compiled
from gputree_kernels.inputs import Trees
from gputree_kernels.rules.descent import Descent, arrive, open_descent
from gputree_kernels.rules.routing import step_down

_GROUP = 64  # the row goes down so many trees at a time, a level per turn, so that their loads overlap


def is_one_row(x: Matrix, device: Any = None, threads: Any = None) -> bool:
    """Whether variable x row is one row on the host, and the caller asks for no more than one CPU thread."""
    on_host = type(x) is np.ndarray and device in (None, "auto", "cpu")
    return on_host and x.shape[1] == 1 and (threads is None or (type(threads) is int and threads == 1))


class OneRow:
    """Descents that stay bound to some trees and `fields`. Each serves one caller at a time."""

    def __init__(self, trees: Trees, **fields: Any) -> None:
        self._trees = trees
        self._fields = fields
        self._idle: list[Descent] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}  # a descent holds addresses

    def end(self, x: np.ndarray) -> np.ndarray:
        """The node in which the row ends in the first tree, as an array of one."""
        descent = self._take()
        self._send(descent, x, 1)
        end = descent.leaves.copy()
        self._idle.append(descent)
        return end

    def sums(self, x: np.ndarray, n_trees: int, base: np.ndarray | float) -> np.ndarray:
        """1 x column: the base, plus the terms of the first trees."""
        descent = self._take()
        descent.sums[...] = base
        self._send(descent, x, n_trees)
        sums = descent.sums.copy()
        self._idle.append(descent)
        return sums

    def _take(self) -> Descent:
        try:
            return self._idle.pop()
        except IndexError:
            return Descent(
                **tree_fields(self._trees),
                **{
                    name: value.ravel() if isinstance(value, np.ndarray) else value
                    for name, value in self._fields.items()
                },
                roots=self._trees.roots,
                x=np.empty((len(self._trees.n_levels), 1)),
                n_rows=1,
                leaves=np.empty(1, np.int32),
                sums=np.empty((1, self._fields.get("width", 0))),
            )

    @staticmethod
    def _send(descent: Descent, x: np.ndarray, n_trees: int) -> None:
        descent.x[...] = x
        compiled(_descend).ctypes(descent.address, n_trees)


def _descend(address: int, n_trees: int) -> None:
    descent = open_descent(address)
    if descent.slim:
        _descend_together(descent, descent.slim_nodes, descent.slim_splits, n_trees)
    else:
        _descend_together(descent, descent.nodes, descent.splits, n_trees)


@inline_host
def _descend_together(descent: Descent, nodes: Array, splits: Array, n_trees: int) -> None:
    places, moving = stack_int32(_GROUP), stack_int32(_GROUP)
    for first in range(0, n_trees, _GROUP):
        size, n_moving = min(_GROUP, n_trees - first), 0
        for member in range(size):
            places[member] = descent.roots[first + member]
            moving[n_moving] = member
            n_moving += nodes[places[member]].left >= 0
        while n_moving:
            for turn in range(n_moving):
                member = moving[turn]
                node = places[member]
                places[member] = step_down(nodes, splits, descent.sides, node, descent.x, 0, 1)
                if places[member] == node:
                    moving[turn] = ~member  # the row stays in this inner node
            n_moved, n_moving = n_moving, 0
            for turn in range(n_moved):
                member = moving[turn]
                if member >= 0:
                    moving[n_moving] = member
                    n_moving += nodes[places[member]].left >= 0
        for member in range(size):
            arrive(descent, nodes, first + member, 0, places[member])
