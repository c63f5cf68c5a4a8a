"""Slim trees: compact `Trees` whose records keep only what prediction and explanation need.

A node has at most its primary split and the surrogates in use. Only class trees keep `totals`, in the
narrowest type that holds them exactly. Splits may share their sides.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gputree.methods import Classes, Criterion
from gputree_kernels.blocks import copy_bytes
from gputree_kernels.inputs import Trees
from gputree_kernels.records import ANOVA, SLIM_NODE, SLIM_SPLIT
from gputree_kernels.slimming import copy_moved, copy_slim

MOST_RECORDS = 2**31 - 1  # positions are int32


def is_slim(trees: Trees) -> bool:
    return trees.nodes.itemsize == SLIM_NODE.itemsize


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """As the narrowest unsigned integers if they are counts; otherwise as they are."""
    if numbers.min(initial=0) >= 0 and (largest := numbers.max(initial=0)) < 2**32:
        counts = numbers.astype(np.min_scalar_type(int(largest)))
        if np.array_equal(counts, numbers):
            return counts
    return numbers


def slimmed(grown: Trees, criterion: Criterion | None = None, roots: np.ndarray | None = None) -> Trees:
    """A slim copy of the trees at some distinct `roots` (all). Trees of gradients have no `criterion`.

    The nodes of all of some compact trees keep their positions.
    """
    grown = grown if roots is None else grown._replace(roots=np.ascontiguousarray(roots, np.int64))
    n_totals = grown.totals.shape[1] if isinstance(criterion, Classes) else 0
    room = Trees(
        np.zeros(len(grown.nodes), SLIM_NODE),
        np.empty((len(grown.nodes), n_totals)),
        np.zeros(len(grown.splits), SLIM_SPLIT),
        np.empty(len(grown.sides), np.int8),
        np.empty(len(grown.roots), np.int64),
        grown.n_levels,
    )
    relative = criterion is not None and criterion.code == ANOVA
    n_nodes, n_splits, n_sides = copy_slim(tuple(grown), tuple(room), relative)
    totals = _first(room.totals, n_nodes)
    return room._replace(
        nodes=_first(room.nodes, n_nodes),
        totals=narrowed(totals) if n_totals else totals,
        splits=_first(room.splits, n_splits),
        sides=_first(room.sides, n_sides),
    )


def _first(array: np.ndarray, length: int) -> np.ndarray:
    """The first items, without holding on to many more."""
    if 8 * length >= 7 * len(array):
        return array[:length]
    first = np.empty_like(array[:length])
    copy_bytes(first, array[:length])
    return first


def select(source: Trees, positions: Sequence[int] | np.ndarray) -> Trees:
    """A copy of the trees at some positions among the roots, at the cost of their own nodes."""
    positions = np.asarray(positions)
    breaks = np.flatnonzero(np.diff(positions, prepend=-2) != 1).tolist()
    bounds = pairwise([*breaks, len(positions)])
    return _gather([(source, int(positions[start]), int(positions[stop - 1]) + 1) for start, stop in bounds])


def join(parts: Sequence[Trees]) -> Trees:
    return _gather([(part, 0, len(part.roots)) for part in parts])


def _spans(trees: Trees, start: int, stop: int) -> tuple[slice, slice]:
    """The nodes and the splits of consecutive trees."""
    first, firsts = int(trees.roots[start]), trees.nodes["first_split"]
    if stop == len(trees.roots):
        return slice(first, len(trees.nodes)), slice(int(firsts[first]), len(trees.splits))
    last = int(trees.roots[stop])
    return slice(first, last), slice(int(firsts[first]), int(firsts[last]))


def _gather(stretches: list[tuple[Trees, int, int]]) -> Trees:
    """Stretches of consecutive trees, one after another. A source's sides are taken once, and whole."""
    spans = [_spans(*stretch) for stretch in stretches]
    n_nodes, n_splits = (sum(span.stop - span.start for span in own) for own in zip(*spans, strict=True))
    if max(n_nodes, n_splits) > MOST_RECORDS:
        raise ValueError(f"the trees have {n_nodes:,} nodes and {n_splits:,} splits: over {MOST_RECORDS:,}")
    nodes, splits = np.zeros(n_nodes, SLIM_NODE), np.zeros(n_splits, SLIM_SPLIT)
    totals, roots, pools, pool_starts = [], [], [], {}
    node = split = side = 0
    for (trees, start, stop), (own_nodes, own_splits) in zip(stretches, spans, strict=True):
        if id(trees.sides) not in pool_starts:
            pool_starts[id(trees.sides)] = side
            pools.append(trees.sides)
            side += len(trees.sides)
        source = trees.nodes[own_nodes], trees.splits[own_splits]
        shifts = node - own_nodes.start, split - own_splits.start, pool_starts[id(trees.sides)]
        copy_moved(source, (nodes[node:], splits[split:]), shifts)
        totals.append(trees.totals[own_nodes])
        roots.append(trees.roots[start:stop] + shifts[0])
        node, split = node + len(source[0]), split + len(source[1])
    sides = pools[0] if len(pools) == 1 else np.concatenate(pools)
    return Trees(nodes, np.concatenate(totals), splits, sides, np.concatenate(roots), trees.n_levels)


def without_spare_sides(trees: Trees) -> Trees:
    """Drop the sides before the first and after the last that a fresh copy uses. Its splits are changed."""
    starts = trees.splits["first_side"]
    if not len(trees.sides) or not len(used := np.flatnonzero(starts >= 0)):
        return trees._replace(sides=np.empty(0, np.int8))
    low, high = starts[used].min(), (starts[used] + trees.n_levels[trees.splits["variable"][used]]).max()
    starts[used] -= low
    return trees._replace(sides=trees.sides[low:high])
