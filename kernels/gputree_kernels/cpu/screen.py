"""A bound on the best gain of a numeric segment, from the sketches in its entries alone.

Give each side of a cut the amount E that its mass M would have at the node's own rate, and let D be how far
its real amount lies from that. No gain exceeds the sum, over the sides and the channels, of

    D^2 / M                    for squares
    D^2 / max(2 E - D, E)      for entropy

Both rise with D and fall with M. So masses that were rounded down keep them bounds, and so does a D to
which each row has added all that rounding can have taken from it.

A first pass cuts the segment into stretches, and lists the least and the most that each sum can be at a
cut in each. A second bounds 16 stretches at once. Near the ends, where a few rows make the most difference,
a stretch is a single cut.
"""

import math
from typing import Any, NamedTuple

from ..blocks import Array, stack_int32
from ..compiling import inline_host
from ..records import CLASS, MASS, SQUARES, TWO_CLASS_ENTROPY
from ..rules.windows import list_of, sums_of, tree_of
from ..work import Work, open_work
from .entries import count_present
from .sketches import MOST_CHANNELS, MOST_ROWS, amounts_in, masses_in
from .vector_memory import load, load_first, store
from .vector_type import WIDTH
from .vectors import greater, lane_numbers, largest, last, magnitudes, running, singles, total, where

_ROUNDING = 1.0001  # covers that of 32-bit floats
_GROWTH = 64  # a stretch gains WIDTH entries for every _GROWTH * WIDTH from the nearer end
_SHORT = 5 * WIDTH  # a segment of up to so many entries has only single cuts
_MOST_STRETCHES = _SHORT + int(2 * _GROWTH * (2 + math.log(MOST_ROWS / (2 * _GROWTH * WIDTH))))

# The list has a column for each sum. A column holds each stretch's least, and then each one's most.
_COUNT, _MASS, _AMOUNTS = range(3)
_N_COLUMNS = _AMOUNTS + MOST_CHANNELS
_LIST_LENGTH = 2 * _MOST_STRETCHES * _N_COLUMNS


class _Case(NamedTuple):
    """Code that gives constants for these is compiled for that case alone."""

    is_class: bool
    has_masses: bool
    channels: int
    family: int


def screen_cuts(address: int, node: int, variable: int) -> None:
    """Leave the bound as the candidate's score, and no gain."""
    work = open_work(address)
    front, tree = work.fronts[node], tree_of(work, node)
    has_masses, listed = work.mass_bits > 0, stack_int32(_LIST_LENGTH)
    if work.method != CLASS and not has_masses:
        bound = _bound(work, node, variable, listed, _Case(False, False, 1, SQUARES))
    elif work.method != CLASS:
        bound = _bound(work, node, variable, listed, _Case(False, True, 1, tree.family))
    elif not has_masses:
        bound = _bound(work, node, variable, listed, _Case(True, False, tree.channels, tree.family))
    else:
        bound = _bound(work, node, variable, listed, _Case(True, True, tree.channels, tree.family))
    candidate = work.candidates[front.candidates + variable]
    candidate.gain = 0.0
    candidate.score = bound * _ROUNDING * front.sketch_gain / work.numbers[tree.costs + variable]


@inline_host
def _bound(work: Work, node: int, variable: int, listed: Array, case: _Case) -> float:
    entries, size = list_of(work, node, variable), work.fronts[node].n_slots
    size = count_present(entries, size) if work.n_gaps[variable] else size
    totals = stack_int32(_N_COLUMNS)
    n_listed = _list_stretches(work, entries, size, listed, totals, case)
    # Of the single cuts at the two ends, some leave too few rows on a side.
    least = min(max(tree_of(work, node).minbucket, 1), WIDTH) if work.single else 1
    greatest, stop = singles(lane_numbers()) * 0.0, n_listed - least + 1
    for first in range(least, stop, WIDTH):
        bounds = magnitudes(_bound_stretches(work, node, listed[first:], totals, case))
        greatest = greater(greatest, where(lane_numbers() < stop - first, bounds, 0.0))
    bound = float(largest(greatest))
    return math.inf if math.isnan(bound) else bound


@inline_host
def _terms(work: Work, group: Any, column: int, case: _Case) -> Any:
    """What each of 16 entries adds to the mass or to an amount."""
    masses = masses_in(work, group) if case.has_masses else lane_numbers() * 0 + 1
    if column == _MASS:
        return masses
    return amounts_in(work, group, masses, case.is_class, 1 if case.channels == 1 else column - _AMOUNTS)


@inline_host
def _list_stretches(work: Work, entries: Array, size: int, listed: Array, sums: Array, case: _Case) -> int:
    """Return their number, and leave the segment's totals in `sums`."""
    first_column, stop_column = _MASS if case.has_masses else _AMOUNTS, _AMOUNTS + case.channels
    for column in range(first_column, stop_column):
        sums[column] = 0
    start = n_listed = 0
    while start < size:
        own = listed[n_listed:]
        if start == 0 or size - start < 2 * WIDTH or size <= _SHORT:
            group, live = load_first(entries[start:], size - start)
            _store_both(own, _COUNT, lane_numbers() + start)
            for column in range(first_column, stop_column):
                terms = where(live, _terms(work, group, column, case), 0)
                through = running(terms) + sums[column]
                _store_both(own, column, through - terms)
                sums[column] = last(through)
            start, n_listed = start + WIDTH, n_listed + min(size - start, WIDTH)
            continue
        stop = start + WIDTH * (1 + min(start, size - start) // (_GROWTH * WIDTH))
        own[0], own[_MOST_STRETCHES] = start, stop
        for column in range(first_column, stop_column):
            is_signed = column == _AMOUNTS and not case.is_class
            nets = distances = lane_numbers() * 0
            for position in range(start, stop, WIDTH):
                terms = _terms(work, load(entries[position:]), column, case)
                nets, distances = nets + terms, distances + magnitudes(terms)
            net = total(nets)
            rise = (net + total(distances)) >> 1 if is_signed else net
            own[2 * column * _MOST_STRETCHES] = sums[column] + net - rise
            own[(2 * column + 1) * _MOST_STRETCHES] = sums[column] + rise
            sums[column] += net
        start, n_listed = stop, n_listed + 1
    sums[_COUNT] = size
    return n_listed


@inline_host
def _store_both(listed: Array, column: int, sums: Any) -> None:
    store(listed[2 * column * _MOST_STRETCHES :], sums)
    store(listed[(2 * column + 1) * _MOST_STRETCHES :], sums)


@inline_host
def _load_both(listed: Array, column: int) -> tuple[Any, Any]:
    return load(listed[2 * column * _MOST_STRETCHES :]), load(listed[(2 * column + 1) * _MOST_STRETCHES :])


@inline_host
def _bound_stretches(work: Work, node: int, listed: Array, totals: Array, case: _Case) -> Any:
    """The bounds of 16 stretches. One that divides 0 by 0 is NaN."""
    fewest, most = _load_both(listed, _COUNT)
    slack = 0.501 if not case.is_class else 1.01 if case.has_masses else 1e-5  # in each row's amount
    slack_low, slack_high = slack * singles(most), slack * singles(totals[_COUNT] - fewest)
    mass_column = _MASS if case.has_masses else _COUNT
    lightest, heaviest = _load_both(listed, mass_column)
    mass_low, mass_high = singles(lightest), singles(totals[mass_column] - heaviest)
    node_sums, bounds = sums_of(work, node)[MASS:], singles(lane_numbers() * 0)
    squares_low = squares_high = bounds
    for channel in range(case.channels):
        if case.is_class and node_sums[1 + channel] == 0:
            continue
        (lowest, highest), whole = _load_both(listed, _AMOUNTS + channel), totals[_AMOUNTS + channel]
        rate = node_sums[1 + channel] / node_sums[0] if case.is_class else work.fronts[node].sketch_rate
        below, above = singles(lowest), singles(highest)
        rest_below, rest_above = singles(whole - highest), singles(whole - lowest)
        if case.is_class:  # whose rows add to the mass too, so its amount is most when only they have come
            with_class, with_others = lightest + (highest - lowest), heaviest - (highest - lowest)
            below, above = below - rate * singles(with_others), above - rate * singles(with_class)
            rest_below = rest_below - rate * singles(totals[mass_column] - with_class)
            rest_above = rest_above - rate * singles(totals[mass_column] - with_others)
        low = greater(magnitudes(below), magnitudes(above)) + slack_low
        high = greater(magnitudes(rest_below), magnitudes(rest_above)) + slack_high
        if case.family == SQUARES:
            squares_low, squares_high = squares_low + low * low, squares_high + high * high
            continue
        for _ in range(2 if case.family == TWO_CLASS_ENTROPY else 1):
            bounds = bounds + _entropy_term(low, rate * mass_low) + _entropy_term(high, rate * mass_high)
            rate = max(1 - rate, 0.0)
    if case.family == SQUARES:
        return (squares_low * mass_high + squares_high * mass_low) / (mass_low * mass_high)
    return bounds


@inline_host
def _entropy_term(distance: Any, expected: Any) -> Any:
    return distance * distance / greater(expected + expected - distance, expected)
