"""Everything that a fitted tree knows. The other modules here are views of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gputree.data.design import Design
from gputree.data.schema import Schema
from gputree.engine import forest
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.engine.validation import Request
from gputree.methods import Criterion
from gputree_kernels.inputs import Trees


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


@dataclass(frozen=True, eq=False)
class State:
    """`trees` holds one tree in preorder, with unscaled complexities.

    `cptable` has the columns CP, nsplit and rel_error, then xerror and xstd if there were folds.
    """

    trees: Trees
    schema: Schema
    criterion: Criterion
    control: Control
    cptable: np.ndarray
    device: str
    n_dropped: int
    training: Training | None = None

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

    def require_training(self, purpose: str) -> Training:
        if self.training is None:
            raise ValueError(
                f"{purpose} needs the training rows, which a saved tree or a tree of an ensemble does not keep"
            )
        return self.training

    def find_ends(self, data: object = None) -> tuple[np.ndarray, object]:
        """The node, as a position, in which each row of `data` or of the training data ends; and their index."""
        if data is None:
            training = self.require_training("predicting without data")
            rows, index = training.rows, training.design.index
            return forest.find_ends(self.trees, training.design.x, rows)[0], index if rows is None else index[
                rows
            ]
        x, index = self.schema.encode(data, needed_variables(self.trees))
        return forest.find_ends(self.trees, x)[0], index


def needed_variables(trees: Trees) -> np.ndarray:
    """A mask of the variables that routing can ask for: those of primaries and of surrogates in use."""
    inner = trees.nodes[["first_split", "n_compete", "n_fallback"]][trees.nodes["left"] >= 0]
    variables, needed = trees.splits["variable"], np.zeros(len(trees.n_levels), bool)
    needed[variables[inner["first_split"]]] = True
    for rank in range(1, inner["n_fallback"].max(initial=0) + 1):
        needed[variables[(inner["first_split"] + inner["n_compete"] + rank)[inner["n_fallback"] >= rank]]] = (
            True
        )
    return needed
