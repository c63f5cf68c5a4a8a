"""Sending rows down finished trees on the CPU, and the passes between rounds of boosting."""

import numpy as np

from ..blocks import Array, stack_words
from ..compiling import entry, host
from ..rules.boosting import Boost, draw_target, open_boost, scale_weights, tally_errors
from ..rules.descent import Descent, arrive, open_descent, root_for, row_start
from ..rules.draws import subkey
from ..rules.routing import step_down

# Rows go down a tree this many at a time, a level per turn, so that their loads overlap.
GROUP = 256
_SCRATCH = 3 * GROUP


@host
def _descend(descent: Descent, start: int, stop: int, scratch: Array) -> None:
    nodes, splits, sides, x, stride = (
        descent.nodes,
        descent.splits,
        descent.sides,
        descent.x,
        descent.variable_stride,
    )
    starts, places, moving = scratch, scratch[GROUP:], scratch[2 * GROUP :]
    for first in range(start, stop, GROUP):
        size = min(GROUP, stop - first)
        for member in range(size):
            starts[member] = row_start(descent, first + member)
        for tree in range(descent.n_trees):
            n_moving = 0
            for member in range(size):
                root = root_for(descent, tree, first + member)
                places[member], moving[n_moving] = root, member
                n_moving += nodes[root].left >= 0
            while n_moving:
                n_left_moving = 0
                for turn in range(n_moving):
                    member = moving[turn]
                    node = places[member]
                    child = step_down(nodes, splits, sides, node, x, starts[member], stride)
                    places[member], moving[n_left_moving] = child, member
                    n_left_moving += (child != node) & (nodes[child].left >= 0)
                n_moving = n_left_moving
            for member in range(size):
                arrive(descent, tree, first + member, places[member])


@entry
def descend(address: int, start: int, stop: int) -> None:
    _descend(open_descent(address), start, stop, stack_words(_SCRATCH))


@host
def _draw_rows(boost: Boost, run: int) -> None:
    """Find each draw's row from a guide: for every stretch of total weight, the row in which it begins."""
    n_rows, guide, running = boost.n_rows, boost.guide, boost.running
    fixed, marks = boost.fixed[run * n_rows :], boost.marks[run * n_rows :]
    total = shift = 0
    for row in range(n_rows):
        total += fixed[row]
        running[row], guide[row] = total, 0
    while total >> shift >= n_rows:
        shift += 1
    for row in range(n_rows):  # count the rows that end before each stretch, then total those counts
        stretch = (running[row] >> shift) + 1
        if stretch < n_rows:
            guide[stretch] += 1
    for stretch in range(1, n_rows):
        guide[stretch] += guide[stretch - 1]
    for draw in range(boost.n_draws[run]):
        target = draw_target(boost, run, draw, total)
        row = guide[target >> shift]
        for _ in range(3):  # nearly always far enough, and with no branch to mispredict
            row += running[row] <= target
        while running[row] <= target:
            row += 1
        marks[row] += 1


@entry
def reweigh(address: int) -> None:
    boost = open_boost(address)
    for run in range(boost.n_runs):
        scale_weights(boost, run, 0, boost.n_rows)
        if boost.resamples:
            _draw_rows(boost, run)


@entry
def tally(boost_address: int, descent_address: int) -> None:
    boost = open_boost(boost_address)
    for run in range(boost.n_runs):
        tally_errors(boost, open_descent(descent_address), run, 0, boost.n_rows)


@entry
def fill_random(seed: int, stream: int, words: np.ndarray) -> None:
    """Fill int64 `words` with 63 random bits each."""
    key = subkey(seed, stream)
    for draw in range(len(words)):
        words[draw] = subkey(key, draw)
