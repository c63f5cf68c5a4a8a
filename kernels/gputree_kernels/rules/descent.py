"""The argument block for sending rows down finished trees, and what a row adds to a vote."""

import numpy as np

from ..blocks import Block, array, integer, opener
from ..compiling import inline_rule
from ..records import NODE, SPLIT
from .lanes import product


class Descent(Block):
    nodes = array(NODE)
    splits = array(SPLIT)
    sides = array(np.int8)
    hops = array(np.int64)  # CPU only: the nodes again, laid out for speed
    roots = array(np.int64)
    n_trees = integer()
    paired = integer()  # whether each row has a root of its own instead; then n_trees is 1

    x = array(np.float64)  # a value is at variable * variable_stride + row * row_stride
    variable_stride = integer()
    row_stride = integer()
    n_rows = integer()
    chosen = integer()  # whether `rows` lists the rows, rather than all being taken in order
    rows = array(np.int64)

    # Either the node in which each row ends: tree x row.
    leaves = array(np.int32)
    # Or, if n_votes > 0, sums over the trees in order: row x n_votes.
    n_votes = integer()
    by_class = integer()  # a tree gives its say to one class; otherwise it adds its say times its value
    says = array(np.float64)
    votes = array(np.float64)


open_descent = opener(Descent)


@inline_rule
def row_start(descent: Descent, index: int) -> int:
    return (descent.rows[index] if descent.chosen else index) * descent.row_stride


@inline_rule
def root_for(descent: Descent, tree: int, index: int) -> int:
    return descent.roots[index if descent.paired else tree]


@inline_rule
def arrive(descent: Descent, tree: int, index: int, node: int) -> None:
    """Record that a row ends in a node."""
    if descent.n_votes == 0:
        descent.leaves[tree * descent.n_rows + index] = node
    elif descent.by_class:
        descent.votes[index * descent.n_votes + int(descent.nodes[node].value)] += descent.says[tree]
    else:
        descent.votes[index] += product(descent.says[tree], descent.nodes[node].value)
