"""Everything that a fitted tree knows. The other modules here are views of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design
from gputree.data.schema import Schema
from gputree.engine import forest
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.engine.one_row import OneRow, is_one_row
from gputree.engine.validation import Request
from gputree.methods import Classes, Criterion, Survival
from gputree.methods.hazard import follow_up
from gputree.tree.baseline import TreeBaseline, estimate_baseline
from gputree.tree.cut_digits import FEWEST_DIGITS, fewest_digits, measure_room
from gputree_kernels.inputs import Trees
from gputree_kernels.records import NODE, SPLIT


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that a tree was fitted to. They are never saved."""

    design: Design
    request: Request
    resources: Resources
    seed: int

    @property
    def rows(self) -> np.ndarray | None:
        """The tree's rows among the design's, or None for all."""
        return None if self.request.members is None else self.request.members.nonzero()[0]

    @property
    def selection(self) -> np.ndarray | slice:
        """The same rows, as an index for arrays."""
        return slice(None) if self.request.members is None else self.request.members

    @property
    def index(self) -> pd.Index:
        return self.design.index[self.selection]


@dataclass(frozen=True, eq=False)
class State:
    """`trees` holds one tree in preorder, with unscaled complexities.

    `cptable` has the columns CP, nsplit and rel_error, then xerror and xstd if there were folds.
    `known_digits` and `known_baseline` stand in for the rows in a pickle or a file: they are what
    `cut_digits` and `baseline` were.
    """

    trees: Trees
    schema: Schema
    criterion: Criterion
    control: Control
    cptable: np.ndarray
    device: str
    n_dropped: int
    training: Training | None = None
    known_digits: np.ndarray | None = None
    known_baseline: TreeBaseline | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        rest = self.schema, self.criterion, self.control, self.cptable, self.device, self.n_dropped
        return State, (PickledTrees(self.trees), *rest, None, self.cut_digits, self.baseline)

    @cached_property
    def numbers(self) -> np.ndarray:
        """rpart's number of each node: 1 for the root, 2t and 2t + 1 for the children of t."""
        nodes = self.trees.nodes
        numbers = np.ones(len(nodes), np.int64)
        for depth in range(nodes["depth"].max()):
            parents = np.flatnonzero((nodes["depth"] == depth) & (nodes["left"] >= 0))
            numbers[nodes["left"][parents]] = 2 * numbers[parents]
            numbers[nodes["right"][parents]] = 2 * numbers[parents] + 1
        return numbers

    @cached_property
    def complexity(self) -> np.ndarray:
        """Each node's, relative to the root's risk."""
        nodes = self.trees.nodes
        return nodes["complexity"] / (nodes["risk"][0] or np.nan)

    @cached_property
    def split_nodes(self) -> np.ndarray:
        """The node, as a position, that each split belongs to."""
        nodes = self.trees.nodes
        return np.repeat(
            np.arange(len(nodes)), (nodes["left"] >= 0) + nodes["n_compete"] + nodes["n_surrogate"]
        )

    @cached_property
    def split_roles(self) -> np.ndarray:
        """0 for a primary split, 1 for a competitor, 2 for a surrogate."""
        owners = self.trees.nodes[["first_split", "n_compete"]][self.split_nodes]
        ranks = np.arange(len(owners)) - owners["first_split"]
        return (ranks > 0).astype(np.intp) + (ranks > owners["n_compete"])

    @cached_property
    def on_factor(self) -> np.ndarray:
        """Whether each split is on a factor, ordered or not."""
        has_levels = np.array([bool(variable.levels) for variable in self.schema.variables], bool)
        return has_levels[self.trees.splits["variable"]]

    @cached_property
    def subtree_stops(self) -> np.ndarray:
        """For each node, the position after its last descendant."""
        right = self.trees.nodes["right"]
        last = np.arange(len(right))
        while (inner := right[last] >= 0).any():
            last[inner] = right[last[inner]]
        return last + 1

    @cached_property
    def cut_digits(self) -> np.ndarray:
        """For each split, as int8, the significant digits at which its cut still divides its node's rows.

        With neither the rows nor `known_digits`, they are those that give the cut exactly.
        """
        if self.known_digits is not None:
            return self.known_digits
        on_numbers = ~self.on_factor
        splits = self.trees.splits[on_numbers]
        room = np.zeros(len(splits))
        if self.training is not None and len(splits):
            rows, starts, stops = self.rows_by_node()
            owners = self.split_nodes[on_numbers]
            measure_room(self.training.design.x, rows, starts[owners], stops[owners], splits, room)
        digits = np.full(len(on_numbers), FEWEST_DIGITS, np.int8)
        digits[on_numbers] = fewest_digits(splits["cut"], room)
        return digits

    @cached_property
    def baseline(self) -> TreeBaseline | None:
        """What turns an `exp` tree's rates into survival curves."""
        if self.training is None or not isinstance(self.criterion, Survival):
            return self.known_baseline
        rows = follow_up(self.training.design.response, self.training.request.weights)
        rates, ends = self.trees.nodes["value"], self.find_ends()[0]
        return estimate_baseline(rows.take(self.training.selection), rates, ends)

    @cached_property
    def needed(self) -> np.ndarray:
        return needed_variables(self.trees)

    @cached_property
    def class_numbers(self) -> np.ndarray:
        """Each node's class, counted from 1."""
        return self.trees.nodes["value"].astype(np.int64) + 1

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Node x class."""
        assert isinstance(self.criterion, Classes)
        return self.criterion.probabilities(self.trees.totals)

    @cached_property
    def _one_row(self) -> OneRow:
        return OneRow(self.trees)

    def locate(self, nodes: int | Iterable[int]) -> np.ndarray:
        """The positions of nodes that are given by number."""
        given = nodes if isinstance(nodes, Iterable) and not isinstance(nodes, str) else [nodes]
        numbers = [checks.whole("a node", number, 1, 2**62) for number in given]
        positions = pd.Index(self.numbers).get_indexer(numbers)
        if (positions < 0).any():
            raise ValueError(f"the tree has no node {numbers[positions.argmin()]}")
        return positions

    def require_training(self, purpose: str) -> Training:
        if self.training is None:
            raise ValueError(
                f"{purpose} needs the training rows, which a saved or pickled tree "
                "and a tree of an ensemble do not keep"
            )
        return self.training

    def encode(self, data: Any) -> tuple[np.ndarray, pd.Index]:
        """A new table as variable x row, and its index. Only the columns that routing uses must exist."""
        return self.schema.encode(data, self.needed)

    def find_ends(self, data: Any = None) -> tuple[np.ndarray, pd.Index]:
        """The position of the node in which each row of `data`, or training row, ends; and their index."""
        if data is None:
            training = self.require_training("predicting without data")
            x, rows, index = training.design.matrix, training.rows, training.index
        else:
            (x, index), rows = self.encode(data), None
            if is_one_row(x):
                return self._one_row.end(x), index.view()
        return forest.find_ends(self.trees, x, rows)[0], index.copy()

    def rows_by_node(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tree's rows of the training design, and where those that reach each node start and stop."""
        ends, members = self.find_ends()[0], self.require_training("listing rows").rows
        order = np.argsort(ends, kind="stable")
        starts = np.searchsorted(ends[order], np.arange(len(self.trees.nodes) + 1))
        return order if members is None else members[order], starts[:-1], starts[self.subtree_stops]


class PickledTrees:
    """Pickle this in place of `Trees`, and `Trees` come back that compiled code takes at full speed.

    An unpickled record array has a dtype object of its own, which Numba would analyse on every call.
    """

    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_trees, tuple(self.trees)


def _restore_trees(*arrays: np.ndarray) -> Trees:
    trees = Trees(*(np.require(array, requirements=["C", "A", "W"]) for array in arrays))
    return trees._replace(nodes=trees.nodes.view(NODE), splits=trees.splits.view(SPLIT))


def needed_variables(trees: Trees) -> np.ndarray:
    """A mask of the variables that routing can ask for: those of primaries and of surrogates in use."""
    inner = trees.nodes[["first_split", "n_compete", "n_fallback"]][trees.nodes["left"] >= 0]
    variables, needed = trees.splits["variable"], np.zeros(len(trees.n_levels), bool)
    needed[variables[inner["first_split"]]] = True
    for rank in range(1, inner["n_fallback"].max(initial=0) + 1):
        fallbacks = inner["first_split"] + inner["n_compete"] + rank
        needed[variables[fallbacks[inner["n_fallback"] >= rank]]] = True
    return needed
