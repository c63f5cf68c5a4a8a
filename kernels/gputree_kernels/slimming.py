"""Copying grown trees into slim records, and moving slim trees about. Host code."""

import numpy as np

from .blocks import stack_words
from .compiling import entry
from .records import MAX_DEPTH, MOST_FALLBACKS

_STACK_WORDS = 2 * (MAX_DEPTH + 2)


@entry
def copy_slim(
    source: tuple[np.ndarray, ...], target: tuple[np.ndarray, ...], relative: bool
) -> tuple[int, int, int]:
    """Copy the trees at the source's roots in preorder. Return the nodes, splits and sides that they take.

    Both tuples are laid out as `Trees`, and the target has as much room as the source. With `relative`,
    a split's `improve` is a share of its node's risk.
    """
    nodes, totals, splits, sides, roots, n_levels = source
    new_nodes, new_totals, new_splits, new_sides, new_roots, _ = target
    waiting = stack_words(_STACK_WORDS)  # pairs: a right child, and the copy of its parent
    n_nodes = n_splits = n_sides = 0
    for tree in range(len(roots)):
        new_roots[tree] = n_nodes
        node, n_waiting = roots[tree], 0
        while True:
            record, copy = nodes[node], new_nodes[n_nodes]
            copy.weight, copy.value, copy.first_split = record.weight, record.value, n_splits
            for column in range(new_totals.shape[1]):
                new_totals[n_nodes, column] = totals[node, column]
            n_nodes += 1
            if record.left < 0:
                copy.left = copy.right = -1
                if n_waiting == 0:
                    break
                n_waiting -= 2
                node = waiting[n_waiting]
                new_nodes[waiting[n_waiting + 1]].right = n_nodes
                continue
            copy.left, copy.majority = n_nodes, record.majority
            copy.n_fallback = min(record.n_fallback, MOST_FALLBACKS)
            for rank in range(1 + copy.n_fallback):
                split = splits[record.first_split + (record.n_compete + rank if rank else 0)]
                kept = new_splits[n_splits]
                kept.variable, kept.cut, kept.low_side = split.variable, split.cut, split.low_side
                kept.first_side = n_sides if split.first_side >= 0 else -1
                if rank == 0:
                    kept.gain = split.improve * (record.risk if relative else 1.0)
                for level in range(n_levels[split.variable]):
                    new_sides[n_sides + level] = sides[split.first_side + level]
                n_splits, n_sides = n_splits + 1, n_sides + n_levels[split.variable]
            waiting[n_waiting], waiting[n_waiting + 1] = record.right, n_nodes - 1
            node, n_waiting = record.left + 0, n_waiting + 2
    return n_nodes, n_splits, n_sides


@entry
def copy_moved(
    source: tuple[np.ndarray, np.ndarray],
    target: tuple[np.ndarray, np.ndarray],
    shifts: tuple[int, int, int],
) -> None:
    """Copy slim nodes and splits, and add `shifts` to their positions of nodes, splits and sides."""
    (nodes, splits), (new_nodes, new_splits) = source, target
    for node in range(len(nodes)):
        new_nodes[node] = nodes[node]
        copy = new_nodes[node]
        copy.first_split += shifts[1]
        if copy.left >= 0:
            copy.left, copy.right = copy.left + shifts[0], copy.right + shifts[0]
    for split in range(len(splits)):
        new_splits[split] = splits[split]
        if splits[split].first_side >= 0:
            new_splits[split].first_side += shifts[2]


@entry
def link_nodes(inner: np.ndarray, nodes: np.ndarray) -> bool:
    """Set the children of trees in preorder, from whether each node has any.

    Return whether they are whole trees of an allowed depth.
    """
    parents, depths = stack_words(_STACK_WORDS), stack_words(_STACK_WORDS)  # of those with no right child yet
    n_waiting = depth = 0
    for node in range(len(nodes)):
        nodes[node].left = node + 1 if inner[node] else -1
        nodes[node].right = -1
        if inner[node]:
            if depth == MAX_DEPTH:
                return False
            parents[n_waiting], depths[n_waiting] = node, depth
            n_waiting, depth = n_waiting + 1, depth + 1
        elif n_waiting:
            n_waiting -= 1
            nodes[parents[n_waiting]].right = node + 1
            depth = depths[n_waiting] + 1
        else:
            depth = 0
    return depth == 0
