"""The one pass over rows that comes between two rounds of gradient boosting, on either device.

A *booster* is one sequence of rounds, such as a fold's. It has `width` *lines*, each with a score per row
and a tree per round. A lane meets the same rows in each loop here, so the loops need not wait for each other.
"""

import math

import numpy as np

from gputree_kernels.blocks import Array, Block, Record, array, integer, opener
from gputree_kernels.compiling import inline_rule, rule
from gputree_kernels.records import NODE
from gputree_kernels.rules.arithmetic import from_bits, log, widen
from gputree_kernels.rules.draws import below, subkey
from gputree_kernels.rules.lanes import claim, lane, lane_sum, n_lanes, product

SQUARED, LOGISTIC, SOFTMAX, POISSON = range(4)
# The place of a row that a booster does not train on. Those that it trains on are numbered from 0.
UNUSED, HELD_OUT = -1, -2

_LN2_HIGH = 0.693147180369123816490  # its last 21 bits are zero, so multiples of it are exact
_LN2_LOW = 1.90821492927058770002e-10
_LOG2_E = 1 / math.log(2)
_LEAST_EXPONENT, _MOST_EXPONENT = -700.0, 250.0
_LEAST_PROBABILITY = 2.0**-52  # as in the metric "logloss"
_TINY = 1e-300

_INTEGERS = "key", "first_round", "n_training", "n_drawn", "low_bits", "n_held_out", "observed", "weights"
_FLOATS = "learning_rate", "most_loss", "loss_scale"
# `observed` and `weights` say where a booster's own start; the latter is -1 for ones.
BOOSTER = np.dtype((np.record, [(name, "i8") for name in _INTEGERS] + [(name, "f8") for name in _FLOATS]))


class Step(Block):
    loss = integer()
    n_rows = integer()
    width = integer()
    n_rounds = integer()  # those played since the block was made; after 0 there are no leaves to add
    boosters = array(BOOSTER)
    observed = array(np.float64)  # responses, each followed by its exposures if it has any
    weights = array(np.float64)
    nodes = array(NODE)
    curvatures = array(np.float64)  # by line: the factor of p(1 - p), or 0 if the score never moves
    tallies = array(np.int64)  # by booster, two words: the held-out loss of all rounds, wrapping around

    # By booster x row.
    places = array(np.int32)
    marks = array(np.int32)

    # By line x row.
    leaves = array(np.int32)
    scores = array(np.float64)
    slopes = array(np.float64)  # twice as long: a line's gradients, then its Hessians


open_step = opener(Step)


@inline_rule
def exp(value: float) -> float:
    """Within two units in the last place, and the same on every device. It is 0 below -700, and bounded."""
    bounded = min(max(value, _LEAST_EXPONENT), _MOST_EXPONENT)
    doublings = int(product(bounded, _LOG2_E) + 1024.5) - 1024
    rest = bounded - product(float(doublings), _LN2_HIGH) - product(float(doublings), _LN2_LOW)
    square = product(rest, rest)
    # The Pade approximant of degree 6 is (even + odd) / (even - odd).
    even = product(product(product(square, 1 / 665280) + 1 / 792, square) + 5 / 44, square) + 1.0
    odd = product(product(product(square, 1 / 15840) + 1 / 66, square) + 0.5, rest)
    result = product(1.0 + (odd + odd) / (even - odd), from_bits((doublings + 1023) << 52))
    return result if value > _LEAST_EXPONENT else 0.0


@inline_rule
def _logistic(score: float) -> float:
    """To the bit, the softmax of (0, score)."""
    lesser = exp(-abs(score))
    return (1.0 if score > 0 else lesser) / (1.0 + lesser)


@inline_rule
def _peak(scores: Array, width: int, n_rows: int) -> float:
    peak = scores[0]
    for column in range(1, width):
        peak = max(peak, scores[column * n_rows])
    return peak


@inline_rule
def _add_leaves(step: Step, line: int, learning_rate: float, start: int, stop: int) -> None:
    scores, leaves, nodes = step.scores[line * step.n_rows :], step.leaves[line * step.n_rows :], step.nodes
    for row in range(start + lane(), stop, n_lanes()):
        scores[row] += product(learning_rate, nodes[leaves[row]].value)


@inline_rule
def _find_slopes(step: Step, line: int, y: Array, start: int, stop: int) -> None:
    n_rows = step.n_rows
    scores, gradients = step.scores[line * n_rows :], step.slopes[2 * line * n_rows :]
    hessians, exposures = gradients[n_rows:], y[n_rows:]
    if step.loss == SQUARED:
        for row in range(start + lane(), stop, n_lanes()):
            gradients[row] = scores[row] - y[row]
    elif step.loss == LOGISTIC:
        for row in range(start + lane(), stop, n_lanes()):
            chance = _logistic(scores[row])
            gradients[row], hessians[row] = chance - y[row], product(chance, 1.0 - chance)
    else:
        for row in range(start + lane(), stop, n_lanes()):
            expected = product(exposures[row], exp(scores[row]))
            gradients[row], hessians[row] = expected - y[row], expected


@inline_rule
def _find_softmax_slopes(step: Step, first_line: int, y: Array, start: int, stop: int) -> None:
    n_rows, width, curvatures = step.n_rows, step.width, step.curvatures[first_line:]
    for row in range(start + lane(), stop, n_lanes()):
        scores, slopes = (
            step.scores[first_line * n_rows + row :],
            step.slopes[2 * first_line * n_rows + row :],
        )
        peak, total = _peak(scores, width, n_rows), 0.0
        for column in range(width):
            mass = exp(scores[column * n_rows] - peak)
            slopes[2 * column * n_rows] = mass
            total += mass
        for column in range(width):
            chance, curvature = slopes[2 * column * n_rows] / total, curvatures[column]
            slopes[2 * column * n_rows] = chance - (1.0 if y[row] == column else 0.0) if curvature else 0.0
            slopes[(2 * column + 1) * n_rows] = product(curvature, product(chance, 1.0 - chance))


@inline_rule
def _loss_of(step: Step, scores: Array, y: Array) -> float:
    """The squared error, log loss or deviance of the row at which both arrays start."""
    n_rows = step.n_rows
    if step.loss == SQUARED:
        return product(scores[0] - y[0], scores[0] - y[0])
    if step.loss == POISSON:
        expected = max(product(y[n_rows], exp(scores[0])), _TINY)
        excess = product(y[0], log(max(y[0], _TINY)) - log(expected))
        return product(2.0, max(excess - (y[0] - expected), 0.0))
    if step.loss == LOGISTIC:
        chance = _logistic(scores[0] if y[0] else -scores[0])
    else:
        peak, total = _peak(scores, step.width, n_rows), 0.0
        for column in range(step.width):
            total += exp(scores[column * n_rows] - peak)
        chance = exp(scores[int(y[0]) * n_rows] - peak) / total
    return -log(max(chance, _LEAST_PROBABILITY))


@inline_rule
def _tally_losses(step: Step, number: int, start: int, stop: int) -> None:
    booster, places = step.boosters[number], step.places[number * step.n_rows :]
    scores, y = step.scores[number * step.width * step.n_rows :], step.observed[booster.observed :]
    coarse = fine = 0
    for row in range(start + lane(), stop, n_lanes()):
        if places[row] == HELD_OUT:
            loss = min(_loss_of(step, scores[row:], y[row:]), booster.most_loss)
            weight = step.weights[booster.weights + row] if booster.weights >= 0 else 1.0
            own_coarse, own_fine = widen(product(weight, loss), booster.loss_scale)
            coarse, fine = coarse + own_coarse, fine + own_fine
    coarse, fine = lane_sum(coarse), lane_sum(fine)
    if lane() == 0:
        claim(step.tallies, 2 * number, coarse)
        claim(step.tallies, 2 * number + 1, fine)


@inline_rule
def _mix(key: int, place: int, low_bits: int, n_high: int) -> int:
    """A random permutation of a grid of places, `n_high` by 2^low_bits: two rounds of a Feistel network."""
    high = place >> low_bits
    low = (place + subkey(key, ~high)) & ((1 << low_bits) - 1)
    high += (subkey(key, low) >> 31) * n_high >> 32
    return (high - n_high if high >= n_high else high) << low_bits | low


@inline_rule
def _draw_rows(booster: Record, key: int, places: Array, marks: Array, start: int, stop: int) -> None:
    """Mark the training rows that a random permutation puts first. Other rows have no part in it."""
    n_training, n_drawn, low_bits = booster.n_training, booster.n_drawn, booster.low_bits
    n_high, turn = ((n_training - 1) >> low_bits) + 1, below(key, n_training, n_training)
    for row in range(start + lane(), stop, n_lanes()):
        place = max(places[row] + 0, 0) + turn  # after which every row has exactly the same chance
        place = _mix(key, place - n_training if place >= n_training else place, low_bits, n_high)
        while place >= n_training:  # the grid is a little too large
            place = _mix(key, place, low_bits, n_high)
        marks[row] = (places[row] >= 0) & (place < n_drawn)


@rule
def take_step(address: int, number: int, start: int, stop: int) -> None:
    """Add a booster's newest trees to its scores, and set all that its next trees are grown on."""
    step = open_step(address)
    booster, first_line, first = step.boosters[number], number * step.width, number * step.n_rows
    if step.n_rounds:
        for line in range(first_line, first_line + step.width):
            _add_leaves(step, line, booster.learning_rate, start, stop)
        if booster.n_held_out:
            _tally_losses(step, number, start, stop)
    if step.loss == SOFTMAX:
        _find_softmax_slopes(step, first_line, step.observed[booster.observed :], start, stop)
    else:
        _find_slopes(step, first_line, step.observed[booster.observed :], start, stop)
    if booster.n_drawn < booster.n_training:
        key = subkey(booster.key, booster.first_round + step.n_rounds)
        _draw_rows(booster, key, step.places[first:], step.marks[first:], start, stop)
