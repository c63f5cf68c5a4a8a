"""The passes over rows that come between two rounds of boosting.

A *run* is one ensemble; the folds of a cross-validation are runs that advance together. Each pass
takes one run's rows from `start` to `stop`.
"""

import numpy as np

from ..blocks import Block, array, integer, opener
from ..compiling import inline_rule, rule
from .arithmetic import fixed_weight
from .descent import Descent
from .draws import below, subkey
from .lanes import add, lane, lane_sum, n_lanes

SCALE = 2.0**61  # a run's weights sum to 1
_LIGHTEST = 1e-80  # a row that is always right would otherwise underflow, and leave the search


class Boost(Block):
    n_rows = integer()
    n_runs = integer()
    resamples = integer()
    seed = integer()
    classes = array(np.float64)  # by row

    # By run x row.
    first_weights = array(np.float64)
    weights = array(np.float64)
    wrong = array(np.int8)
    fixed = array(np.int64)  # the weights in fixed point
    running = array(np.int64)  # their running total over all runs, which may wrap around
    guide = array(np.int32)  # CPU only, by row: where the search for a draw starts
    marks = array(np.int32)  # the times that each row was drawn

    # By run.
    n_draws = array(np.int64)
    # Three each: the factors for a right and a wrong row (0 starts afresh), and the round to draw for.
    orders = array(np.float64)
    tallies = array(np.int64)  # two each: the weight that is right, and wrong


open_boost = opener(Boost)


@rule
def scale_weights(boost: Boost, run: int, start: int, stop: int) -> None:
    orders, first = boost.orders[3 * run :], run * boost.n_rows
    for index in range(first + start + lane(), first + stop, n_lanes()):
        weight = boost.first_weights[index]
        if orders[0] > 0 and weight > 0:
            weight = max(boost.weights[index] * orders[boost.wrong[index]], _LIGHTEST)
        boost.weights[index], boost.fixed[index] = weight, fixed_weight(weight, SCALE)
        if boost.resamples:
            boost.marks[index] = 0
    if start == 0 and lane() == 0:
        boost.tallies[2 * run] = boost.tallies[2 * run + 1] = 0


@inline_rule
def draw_target(boost: Boost, run: int, draw: int, total: int) -> int:
    """A draw takes the first row at which the run's running total of weight exceeds this."""
    return below(subkey(boost.seed, int(boost.orders[3 * run + 2])), draw, total)


@rule
def tally_errors(boost: Boost, descent: Descent, run: int, start: int, stop: int) -> None:
    first, weight, wrong_weight = run * boost.n_rows, 0, 0
    for row in range(start + lane(), stop, n_lanes()):
        wrong = descent.nodes[descent.leaves[first + row]].value != boost.classes[row]
        boost.wrong[first + row] = wrong
        weight, wrong_weight = (
            weight + boost.fixed[first + row],
            wrong_weight + wrong * boost.fixed[first + row],
        )
    weight, wrong_weight = lane_sum(weight), lane_sum(wrong_weight)
    if lane() == 0:
        add(boost.tallies, 2 * run, weight - wrong_weight)
        add(boost.tallies, 2 * run + 1, wrong_weight)
