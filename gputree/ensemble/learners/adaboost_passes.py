"""The passes over rows that come between two rounds of AdaBoost, on either device.

A *run* is one ensemble; the folds of a cross-validation are runs that advance together. Each pass
takes one run's rows from `start` to `stop`.
"""

import numpy as np

from gputree_kernels.blocks import Block, array, integer, opener
from gputree_kernels.compiling import inline_rule, rule
from gputree_kernels.records import NODE
from gputree_kernels.rules.arithmetic import fixed_weight
from gputree_kernels.rules.draws import below, subkey
from gputree_kernels.rules.lanes import add, claim, lane, lane_sum, n_lanes

SCALE = 2.0**61  # a run's weights sum to 1
_LIGHTEST = 1e-80  # a row that is always right would otherwise underflow, and leave the search


class Boost(Block):
    n_rows = integer()
    resamples = integer()
    seed = integer()
    classes = array(np.float64)  # by row
    nodes = array(NODE)

    # By run x row. Running totals go on from one run to the next, and may wrap around.
    leaves = array(np.int32)
    first_weights = array(np.float64)
    weights = array(np.float64)
    wrong = array(np.int8)
    fixed = array(np.int64)  # the weights in fixed point
    running = array(np.int64)  # their running total
    guide = array(np.int64)  # by stretch of a run's total weight: the rows that end before it
    marks = array(np.int32)  # the times that each row was drawn

    # By run.
    n_draws = array(np.int64)
    # Three each: the factors for a right and a wrong row (0 starts afresh), and the round to draw for.
    orders = array(np.float64)
    tallies = array(np.int64)  # two each: the weight that is right, and wrong


open_boost = opener(Boost)


@rule
def scale_weights(address: int, run: int, start: int, stop: int) -> None:
    boost = open_boost(address)
    orders, first = boost.orders[3 * run :], run * boost.n_rows
    for index in range(first + start + lane(), first + stop, n_lanes()):
        weight = boost.first_weights[index]
        if orders[0] > 0 and weight > 0:
            weight = max(boost.weights[index] * orders[boost.wrong[index]], _LIGHTEST)
        boost.weights[index], boost.fixed[index] = weight, fixed_weight(weight, SCALE)
        if boost.resamples:
            boost.marks[index] = boost.guide[index] = 0
    if start == 0 and lane() == 0:
        boost.tallies[2 * run] = boost.tallies[2 * run + 1] = 0


@inline_rule
def _measure_run(boost: Boost, run: int) -> tuple[int, int, int]:
    """The running total before a run, its own total, and the bits in a stretch of that."""
    first = run * boost.n_rows
    origin = boost.running[first] - boost.fixed[first]
    total, shift = boost.running[first + boost.n_rows - 1] - origin, 0
    while total >> shift >= boost.n_rows:
        shift += 1
    return origin, total, shift


@rule
def count_row_ends(address: int, run: int, start: int, stop: int) -> None:
    """Count the rows that end just before each stretch. The running total of that is the guide."""
    boost = open_boost(address)
    origin, _, shift = _measure_run(boost, run)
    running, guide = boost.running[run * boost.n_rows :], boost.guide[run * boost.n_rows :]
    for row in range(start + lane(), stop, n_lanes()):
        stretch = (running[row] - origin >> shift) + 1
        if stretch < boost.n_rows:
            add(guide, stretch, 1)


@rule
def draw_rows(address: int, run: int, start: int, stop: int) -> None:
    """A draw takes the first row at which the running total of weight exceeds a random target."""
    boost = open_boost(address)
    origin, total, shift = _measure_run(boost, run)
    first, key = run * boost.n_rows, subkey(boost.seed, int(boost.orders[3 * run + 2]))
    running, guide, marks = boost.running[first:], boost.guide[first:], boost.marks[first:]
    for draw in range(start + lane(), min(stop, boost.n_draws[run]), n_lanes()):
        target = below(key, draw, total)
        row = guide[target >> shift] - guide[0]
        for _ in range(3):  # nearly always far enough, and with no branch to mispredict
            row += running[row] - origin <= target
        while running[row] - origin <= target:
            row += 1
        add(marks, row, 1)


@rule
def tally_errors(address: int, run: int, start: int, stop: int) -> None:
    boost = open_boost(address)
    first, weight, wrong_weight = run * boost.n_rows, 0, 0
    for row in range(start + lane(), stop, n_lanes()):
        wrong = boost.nodes[boost.leaves[first + row]].value != boost.classes[row]
        boost.wrong[first + row] = wrong
        weight += boost.fixed[first + row]
        wrong_weight += wrong * boost.fixed[first + row]
    weight, wrong_weight = lane_sum(weight), lane_sum(wrong_weight)
    if lane() == 0:
        claim(boost.tallies, 2 * run, weight - wrong_weight)
        claim(boost.tallies, 2 * run + 1, wrong_weight)
