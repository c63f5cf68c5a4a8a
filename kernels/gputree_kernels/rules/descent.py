"""The argument block for sending rows down finished trees, and what a tree adds to a row's sums."""

import numpy as np

from ..blocks import Array, Block, array, integer, opener
from ..compiling import inline_rule
from ..records import NODE, SLIM_NODE, SLIM_SPLIT, SPLIT
from .lanes import product
from .routing import step_down

# What a tree adds, times its scale: 1 to its leaf's class, its leaf's value to one column, or its leaf's
# probability to each class.
VOTE, VALUE, PROBABILITIES = range(3)


class Descent(Block):
    nodes = array(NODE)
    splits = array(SPLIT)
    slim = integer()  # whether the next two stand in for those
    slim_nodes = array(SLIM_NODE)
    slim_splits = array(SLIM_SPLIT)
    sides = array(np.int8)
    hops = array(np.int64)  # CPU only: the nodes again, laid out for speed
    trees_at_once = integer()  # CPU only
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
    # Or, if width > 0, sums over the trees in order: row x width.
    width = integer()
    sums = array(np.float64)
    term = integer()  # VOTE, VALUE or PROBABILITIES; with VALUE, the trees take the columns in turn
    scale = array(np.float64)  # by tree
    probabilities = array(np.float64)  # node x width
    has_skips = integer()
    skips = array(np.int8)  # tree x row: whether the tree adds nothing to the row


open_descent = opener(Descent)


@inline_rule
def row_start(descent: Descent, index: int) -> int:
    return (descent.rows[index] if descent.chosen else index) * descent.row_stride


@inline_rule
def root_for(descent: Descent, tree: int, index: int) -> int:
    return descent.roots[index if descent.paired else tree]


@inline_rule
def is_skipped(descent: Descent, tree: int, index: int) -> bool:
    return descent.has_skips != 0 and descent.skips[tree * descent.n_rows + index] != 0


@inline_rule
def arrive(descent: Descent, nodes: Array, tree: int, index: int, node: int) -> None:
    """Record that a row ends in a node."""
    width = descent.width
    if width == 0:
        descent.leaves[tree * descent.n_rows + index] = node
    elif not is_skipped(descent, tree, index):
        first, scale = index * width, descent.scale[tree]
        if descent.term == VOTE:
            descent.sums[first + int(nodes[node].value)] += scale
        elif descent.term == VALUE:
            column = tree % width if width > 1 else 0
            descent.sums[first + column] += product(scale, nodes[node].value)
        else:
            for column in range(width):
                descent.sums[first + column] += product(scale, descent.probabilities[node * width + column])


@inline_rule
def _walk(descent: Descent, nodes: Array, splits: Array, index: int, first_tree: int, stop_tree: int) -> None:
    start = row_start(descent, index)
    for tree in range(first_tree, stop_tree):
        node, above = root_for(descent, tree, index), -1
        while node != above and nodes[node].left >= 0:
            above = node
            node = step_down(nodes, splits, descent.sides, node, descent.x, start, descent.variable_stride)
        arrive(descent, nodes, tree, index, node)


@inline_rule
def walk(descent: Descent, index: int, first_tree: int, stop_tree: int) -> None:
    """Take a row through some trees in turn, so that its votes add up in their order."""
    if descent.slim:
        _walk(descent, descent.slim_nodes, descent.slim_splits, index, first_tree, stop_tree)
    else:
        _walk(descent, descent.nodes, descent.splits, index, first_tree, stop_tree)
