"""Sending rows down finished trees on the CPU."""

import math
from collections.abc import Callable

import numpy as np

from ..blocks import Array, stack_int32, stack_words
from ..compiling import entry, host, inline_host
from ..records import LEFT
from ..rules.arithmetic import from_bits, to_bits
from ..rules.descent import Descent, arrive, is_skipped, open_descent, root_for, row_start, walk
from ..rules.routing import step_down
from .vector_memory import append, load, load_first
from .vector_type import WIDTH

# Rows go down a tree this many at a time, a depth per turn, so that their loads overlap.
GROUP = 256

# A hop is an inner node's numeric split in three words: the cut, where the variable starts in x, and
# the low and the high child in 32 bits each. A child that is a leaf is written as ~child.
HOP_WORDS = 3
# Listing so many hops takes as long as they save a row in a tree.
_NODES_PER_DESCENT = 16
_NODES_IN_CACHE = 2**15


@inline_host
def _marked(nodes: Array, node: int) -> int:
    return node if nodes[node].left >= 0 else ~node


def prepare(descent: Descent) -> Callable[[int, int, int, int], None]:
    """List the hops, unless the rows are too few to repay it. Return the pass over rows that descends."""
    n_nodes = len(descent.slim_nodes if descent.slim else descent.nodes)
    descent.bind(trees_at_once=max(_NODES_IN_CACHE * len(descent.roots) // max(n_nodes, 1), 1))
    if n_nodes > _NODES_PER_DESCENT * descent.n_rows * descent.n_trees:
        return _walk_rows
    if not isinstance(descent.hops, np.ndarray) or len(descent.hops) < HOP_WORDS * n_nodes:
        descent.bind(hops=np.empty(2 * HOP_WORDS * n_nodes, np.int64))
    (_list_slim_hops if descent.slim else _list_hops)(descent.address, n_nodes)
    return _hop_slim_rows if descent.slim else _hop_rows


@entry
def _list_hops(address: int, n_nodes: int) -> None:
    descent = open_descent(address)
    _list_hops_of(descent, descent.nodes, descent.splits, n_nodes)


@entry
def _list_slim_hops(address: int, n_nodes: int) -> None:
    descent = open_descent(address)
    _list_hops_of(descent, descent.slim_nodes, descent.slim_splits, n_nodes)


@inline_host
def _list_hops_of(descent: Descent, nodes: Array, splits: Array, n_nodes: int) -> None:
    for node in range(n_nodes):
        record, hop = nodes[node], descent.hops[HOP_WORDS * node :]
        if record.left >= 0:
            split = splits[record.first_split]
            left, right = _marked(nodes, record.left + 0), _marked(nodes, record.right + 0)
            low, high = (left, right) if split.low_side == LEFT else (right, left)
            hop[0] = to_bits(split.cut if split.first_side < 0 else math.nan)
            hop[1], hop[2] = split.variable * descent.variable_stride, low << 32 | high & (2**32 - 1)


def _walk_rows(address: int, _line: int, start: int, stop: int) -> None:
    descent = open_descent(address)
    for index in range(start, stop):
        walk(descent, index, 0, descent.n_trees)


def _hop_rows(address: int, _line: int, start: int, stop: int) -> None:
    descent = open_descent(address)
    _hop(descent, descent.nodes, descent.splits, start, stop)


def _hop_slim_rows(address: int, _line: int, start: int, stop: int) -> None:
    descent = open_descent(address)
    _hop(descent, descent.slim_nodes, descent.slim_splits, start, stop)


@host
def _hop(descent: Descent, nodes: Array, splits: Array, start: int, stop: int) -> None:
    """All rows go down a few trees before any goes down the next, so that those trees stay in the cache."""
    for first_tree in range(0, descent.n_trees, descent.trees_at_once):
        trees = first_tree, min(first_tree + descent.trees_at_once, descent.n_trees)
        _hop_down(descent, nodes, splits, start, stop, trees)


@inline_host
def _hop_down(
    descent: Descent, nodes: Array, splits: Array, start: int, stop: int, trees: tuple[int, int]
) -> None:
    hops, x, starts = descent.hops, descent.x, stack_words(GROUP)
    places, moving, latest = stack_int32(GROUP), stack_int32(GROUP), stack_int32(GROUP)
    for first in range(start, stop, GROUP):
        size = min(GROUP, stop - first)
        for member in range(size):
            starts[member] = row_start(descent, first + member)
        for tree in range(trees[0], trees[1]):
            root = _marked(nodes, root_for(descent, tree, first))
            for member in range(size):
                if descent.paired:
                    root = _marked(nodes, root_for(descent, tree, first + member))
                places[member] = latest[member] = root
                moving[member] = member
            if descent.has_skips:  # such rows need not set out
                for member in range(size):
                    latest[member] = -1 if is_skipped(descent, tree, first + member) else latest[member]
            n_moving = _drop_arrived(moving, latest, size)
            while n_moving:
                for turn in range(n_moving):
                    member = moving[turn]
                    node = places[member]
                    hop = hops[HOP_WORDS * node :]
                    value, cut = x[starts[member] + hop[1]], from_bits(hop[0])
                    place = hop[2] << 32 * (value >= cut) >> 32
                    if math.isnan(value) or math.isnan(cut):  # missing, or a factor: the whole rule
                        child = step_down(
                            nodes, splits, descent.sides, node, x, starts[member], descent.variable_stride
                        )
                        place = ~node if child == node else _marked(nodes, child)
                    places[member] = latest[turn] = place
                n_moving = _drop_arrived(moving, latest, n_moving)
            for member in range(size):
                arrive(descent, nodes, tree, first + member, ~places[member])


@inline_host
def _drop_arrived(moving: Array, latest: Array, n_moving: int) -> int:
    n_kept = 0
    for turn in range(0, n_moving, WIDTH):
        places, live = load_first(latest[turn:], n_moving - turn)
        n_kept += append(moving[n_kept:], WIDTH, load(moving[turn:]), live & ~(places < 0))
    return n_kept
