"""The best cut of a numeric segment, for a split or a surrogate.

A long *stretch* of entries is passed over if its sums show that it cannot hold the best cut. The others are
taken a *group* at a time, an entry to a lane, to bound the gain of every cut. Groups in which some cut
may be the best are put on a shortlist with the sums before them. Only those cuts get their exact gain,
and the most promising group goes first, which rules out most of the others.
"""

import math
from collections.abc import Callable
from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from ..blocks import Array, Record, stack_words
from ..compiling import host, inline_host
from ..records import (
    AGREEMENT,
    ENTROPY,
    LEFT,
    LEFT_WEIGHT,
    LEVEL_AMOUNTS,
    MASS,
    N_SEARCHED,
    NOWHERE,
    RIGHT,
    RIGHT_WEIGHT,
    SQUARES,
)
from ..rules.arithmetic import from_bits, to_bits
from ..rules.cuts import (
    Stretch,
    Sums,
    both_sides,
    classes_may_win,
    keep_if_best,
    least_agreement,
    low_side_at_start,
    may_be_a_side,
    may_win,
    missing_sums,
)
from ..rules.gains import LOG_ROUNDING, MARGIN, cross_of, entropy_bound, gain_of, single_bound
from ..rules.level_sets import SETS_PER_LANE, SHARED_SETS
from ..rules.windows import COUNT, Segment, sums_at, sums_of
from ..work import Work
from .entries import AHEAD_WORDS, add_entries, count_present, find_group, read_group
from .vector_memory import AHEAD
from .vector_type import WIDTH
from .vectors import floats, largest, last, magnitudes, multiples, running, total, where

_SHORTLIST_WORDS = 2**15  # a list that fills these is worked off early
_FEW_CHANNELS = 6
_FEW_CUTS = 4  # the exact gains of so many cost less than their bounds
_NO_STRETCHES = 2**40  # a length that no stretch reaches

# Columns of a shortlisted group. Its sums are a mass, then the amount of each channel.
_BOUND, _START, _CUTS, _SUMS = range(4)


def scratch_words(n_rows: int, channels: int) -> int:
    """What a thread needs: a shortlist, and a few more sets of sums."""
    width = LEVEL_AMOUNTS + channels
    return min(n_rows // WIDTH * width, _SHORTLIST_WORDS) + (SHARED_SETS + SETS_PER_LANE) * width


@inline_host
def _passing(segment: Segment, side: Sums, position: int, step: int, n_present: int) -> int:
    """How many entries, from one end, a side must take to be allowed. More than there are, if it never is."""
    count, mass, n_entries = side.n_rows, side.mass, 0
    if segment.single and segment.family != AGREEMENT and mass >= segment.least_mass:
        return max(segment.minbucket - count, 0)  # only the count is short, and each entry adds one
    while not may_be_a_side(segment, count, mass):
        if n_entries == n_present:
            return n_present + 1
        own_count, own_mass, _ = sums_at(segment, segment.entries[position + step * n_entries])
        count, mass, n_entries = count + (own_count & COUNT), mass + own_mass, n_entries + 1
    return n_entries


@inline_host
def _masses_before(segment: Segment, masses: Any, before: int) -> tuple[Any, int]:
    """The mass before each lane, and after the last."""
    if segment.unit or segment.family == AGREEMENT:
        return multiples(segment.unit) + before, before + WIDTH * segment.unit
    through = running(masses) + before
    return through - masses, last(through)


@inline_host
def _stretch_length(segment: Segment) -> int:
    """A box around a stretch is tight enough only if that is a small part of the segment."""
    return AHEAD if segment.size > 16 * AHEAD else AHEAD // 4 if segment.size > 2 * AHEAD else _NO_STRETCHES


@inline_host
def _sum_classes(segment: Segment, found: Array, length: int, sums: Array, through: Array) -> None:
    """Add a stretch to a mass and the amounts that follow it."""
    for column in range(1 + segment.channels):
        through[column] = sums[column]
    mass = 0
    if segment.channels > _FEW_CHANNELS:
        for index in range(length):
            through[1 + found[index]] += found[AHEAD + index]
    else:  # which compiles to vector instructions
        for channel in range(segment.channels):
            amount = 0
            for index in range(length):
                amount += found[AHEAD + index] * (found[index] == channel)
            through[1 + channel] += amount
    for column in range(1, 1 + segment.channels):
        mass += through[column] - sums[column]
    through[0] += mass


@inline_host
def _sum_stretch(segment: Segment, found: Array, length: int) -> tuple[int, int, int]:
    """The sums of a stretch's positive amounts, of its negative ones, and of its masses."""
    rise = net = 0
    for index in range(length):
        rise, net = rise + max(found[index], 0), net + found[index]
    span = segment.unit * length
    for index in range(0 if segment.unit or segment.family == AGREEMENT else length):
        span += found[AHEAD + index]
    return rise, net - rise, span


@inline_host
def _screen(
    family: int, cuts: int, amounts: Any, lows: Any, totals: tuple[int, int], bar: float
) -> tuple[int, Any]:
    """The cuts that may reach the bar, given the sums before each; and if there are any, their bounds."""
    mass, total, least = totals[0], totals[1], bar * MARGIN
    if family == AGREEMENT:
        twice = magnitudes(amounts + amounts - total) + mass
        return cuts & (twice > 2 * int(least)), floats(twice) * 0.5
    sides = floats(amounts), floats(total - amounts), floats(lows), floats(mass - lows)
    dividend, divisor = single_bound(SQUARES, *sides)
    if family != SQUARES:  # chi-squared is a looser bound on entropy, and far cheaper
        share = total / mass if family == ENTROPY else total / mass * (mass - total) / mass
        rounding = LOG_ROUNDING * (total if family == ENTROPY else mass)
        if not cuts & (dividend > (least - rounding) * share * divisor):
            return 0, dividend
        dividend, divisor = single_bound(family, *sides)
    cuts &= dividend > least * divisor
    return cuts, dividend / divisor if cuts else dividend


@host
def _shortlist_single(
    segment: Segment, start: int, stop: int, totals: Array, sums: Array, bar: float, shortlist: Array
) -> tuple[int, int]:
    """Go on from `start` and its `sums` until the end or a full list. Return how far, and the list's size."""
    all_sums, low, amount, size = (totals[0], totals[1]), sums[0], sums[1], 0
    first, ahead = start, stack_words(AHEAD_WORDS)
    length = _stretch_length(segment)
    while start < stop and size < _SHORTLIST_WORDS:
        found = find_group(segment, first, start, stop, ahead)
        if (start - first) & (length - 1) == 0 and stop - start >= length:
            rise, fall, span = _sum_stretch(segment, found, length)
            if not may_win(
                segment, Stretch(low, amount, span, rise, fall), Sums(0, totals[0], totals[1]), bar
            ):
                start, low, amount = start + length, low + span, amount + rise + fall
                continue
        cuts, masses, amounts = read_group(segment, start, stop, found)
        (lows, next_low), through = _masses_before(segment, masses, low), running(amounts) + amount
        if cuts:
            cuts, bounds = _screen(segment.family, cuts, through - amounts, lows, all_sums, bar)
            if cuts:
                bar = _enter(segment.family, bounds, cuts, start, bar, shortlist[size:])
                shortlist[size + _SUMS], shortlist[size + _SUMS + 1] = low, amount
                size += _SUMS + 2
        start, low, amount = start + WIDTH, next_low, last(through)
    sums[0], sums[1] = low, amount
    return start, size


@host
def _shortlist_classes(
    segment: Segment, start: int, stop: int, totals: Array, sums: Array, bar: float, shortlist: Array
) -> tuple[int, int]:
    """`_shortlist_single` for several channels."""
    family, size = segment.family, 0
    first, ahead = start, stack_words(AHEAD_WORDS)
    length = _stretch_length(segment)
    while start < stop and size < _SHORTLIST_WORDS:
        found, group = find_group(segment, first, start, stop, ahead), shortlist[size + _SUMS :]
        if (start - first) & (length - 1) == 0 and stop - start >= length:
            _sum_classes(segment, found, length, sums, group)
            by_class = sums[1:], group[1:], totals[1:]
            if not classes_may_win(segment, sums[0], group[0] - sums[0], totals[0], by_class, bar):
                for column in range(1 + segment.channels):
                    sums[column] = group[column]
                start += length
                continue
        cuts, masses, classes = read_group(segment, start, stop, found)
        group[0] = sums[0]
        lows, sums[0] = _masses_before(segment, masses, sums[0])
        low, high = floats(lows), floats(totals[0] - lows)
        bounds = low * 0.0
        for column in range(1, 1 + segment.channels):
            group[column] = sums[column]
            if totals[column] == 0:
                continue
            amounts = where(classes == column - 1, masses, 0)
            if not cuts:
                sums[column] += total(amounts)
                continue
            through = running(amounts) + sums[column]
            below, sums[column] = through - amounts, last(through)
            amount, rest = floats(below), floats(totals[column] - below)
            if family == SQUARES:
                cross = cross_of(amount, rest, low, high)
                bounds = bounds + cross * cross
            else:
                bounds = bounds + entropy_bound(amount, rest, low, high)
        if cuts:
            bounds = bounds / (low * high * float(totals[0])) if family == SQUARES else bounds
            cuts &= bar * MARGIN < bounds
            if cuts:
                bar = _enter(family, bounds, cuts, start, bar, shortlist[size:])
                size += _SUMS + 1 + segment.channels
        start += WIDTH
    return start, size


@inline_host
def _shortlist_all(segment: Segment, start: int, stop: int, sums: Array, shortlist: Array) -> int:
    """Put the cuts of one group on the list without bounding them. Return the list's size."""
    cuts = 0
    for position in range(start, stop):
        cuts |= (segment.entries[position] >= 0) << position - start
    shortlist[_BOUND], shortlist[_START], shortlist[_CUTS] = to_bits(math.inf), start, cuts
    for column in range(1 + segment.channels):
        shortlist[_SUMS + column] = sums[column]
    return _SUMS + 1 + segment.channels


@inline_host
def _enter(family: int, bounds: Any, cuts: int, start: int, bar: float, group: Array) -> float:
    """Describe a group on the shortlist. Return the bar, which rises at once where bounds are exact."""
    bound = largest(where(cuts, bounds, 0.0))
    if family in (SQUARES, AGREEMENT):
        bar = max(bar, bound)
    group[_BOUND], group[_START], group[_CUTS] = to_bits(bound), start, cuts & (bar * MARGIN < bounds)
    return bar


@host
def _work_off(
    segment: Segment, shortlist: Array, size: int, totals: Array, bar: float, best: Record, missing_low: int
) -> float:
    """Find the exact gains of the cuts that still may win. Return the bar: the gain that a cut must reach."""
    width, promising = _SUMS + 1 + segment.channels, 0
    for index in range(width, size, width):
        if shortlist[index + _BOUND] > shortlist[promising + _BOUND]:
            promising = index
    for turn in range(-width, size, width):
        group = shortlist[promising if turn < 0 else turn :]
        if turn == promising or from_bits(group[_BOUND]) < bar * MARGIN:
            continue
        position, cuts, sums = group[_START], group[_CUTS], group[_SUMS:]
        while cuts:
            skipped = trailing_zeros(cuts)
            add_entries(segment, position, position + skipped, sums)
            position, cuts = position + skipped, cuts >> skipped & ~1
            gain, side = gain_of(
                segment.family, segment.channels, sums[1:], totals[1:], sums[0], totals[0], bar
            )
            if keep_if_best(best, gain, position, side, missing_low, bar):
                bar = max(bar, gain)
    return bar


@inline_host
def _total_present(work: Work, node: int, segment: Segment, best: Record, totals: Array) -> int:
    """Sum the rows that have the variable, as the node's sums less the others'. Return their entries."""
    node_sums = sums_of(work, node)
    for column in range(1 + segment.channels):
        totals[column] = 0
    n_present = count_present(segment.entries, segment.size)
    n_missing = add_entries(segment, n_present, segment.size, totals) if n_present < segment.size else 0
    if segment.family == AGREEMENT:
        left, right = node_sums[LEFT_WEIGHT], node_sums[RIGHT_WEIGHT]
        totals[0], totals[1] = left + right - totals[0], left - right - totals[1]
    else:
        for column in range(1 + segment.channels):
            totals[column] = node_sums[MASS + column] - totals[column]
    best.count = node_sums[N_SEARCHED] - n_missing
    best.total_mass, best.total_amount = totals[0], totals[1]
    return n_present


def cut_search(make_shortlist: Callable[..., tuple[int, int]]) -> Callable[..., None]:
    """The search of a numeric segment, around one of the two ways to make a shortlist."""

    def search(work: Work, node: int, segment: Segment, bar: float, best: Record, scratch: Array) -> None:
        width = 1 + segment.channels
        totals, sums, shortlist = scratch, scratch[width:], scratch[2 * width :]
        best.gain, best.position, best.low_side, best.missing_side, best.exact = 0.0, 0, LEFT, RIGHT, True
        n_present = _total_present(work, node, segment, best, totals)
        present = Sums(best.count, totals[0], totals[1])
        missing = missing_sums(work, node, segment, present)
        _, totals[0], totals[1] = both_sides(segment, present, missing)
        if segment.family == AGREEMENT:
            bar = least_agreement(totals[0], totals[1])
        for missing_low in range(2 if missing.n_rows else 1):
            low = low_side_at_start(segment, missing, missing_low)
            high = low_side_at_start(segment, missing, 1 - missing_low)
            start = _passing(segment, low, 0, 1, n_present)
            stop = n_present + 1 - max(_passing(segment, high, n_present - 1, -1, n_present), 1)
            if start >= stop:
                continue
            for column in range(width):
                sums[column] = 0
            sums[0], sums[1] = low.mass, low.amount
            add_entries(segment, 0, start, sums)
            while start < stop:
                if stop - start <= _FEW_CUTS:
                    start, size = stop, _shortlist_all(segment, start, stop, sums, shortlist)
                else:
                    start, size = make_shortlist(segment, start, stop, totals, sums, bar, shortlist)
                if size:
                    bar = _work_off(segment, shortlist, size, totals, bar, best, missing_low)
        if not missing.n_rows:
            best.missing_side = NOWHERE

    return inline_host(search)


search_single, search_classes = cut_search(_shortlist_single), cut_search(_shortlist_classes)
