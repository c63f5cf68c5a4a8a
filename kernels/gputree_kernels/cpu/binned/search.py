"""The best cut of a variable, from a node's running totals by bin. Positions are in the table's order."""

from typing import NamedTuple

from ...blocks import Array, Record, stack_words
from ...compiling import host, inline_host
from ...records import (
    LEFT,
    LEVEL_AMOUNTS,
    LEVEL_COUNT,
    LEVEL_MASS,
    LEVEL_POSITION,
    NOWHERE,
    RIGHT,
    SLOT,
    SQUARES,
)
from ...rules.cuts import (
    Stretch,
    Sums,
    bar_for,
    both_sides,
    is_allowed,
    keep_if_best,
    low_side_at_start,
    may_be_a_side,
    may_win,
    missing_sums,
    plus,
    report_gain,
)
from ...rules.gains import single_gain
from ...rules.windows import Segment, buckets_of, first_slot, sums_at, value_at
from ...work import Work
from ..vector_memory import AHEAD
from ..vector_type import WIDTH
from .layout import BIN_AMOUNT, BIN_COUNT, BIN_MASS, BIN_RISE, BIN_WORDS
from .sums import bins_of, terms_of

_BRANCHING_BITS = 2  # a stretch of bins that cannot be ruled out is cut into four


class _Scan(NamedTuple):
    """One pass over a variable's bins, with the missing values on one side."""

    segment: Segment
    bins: Array
    start: Sums  # the low side before any bin
    whole: Sums
    missing_low: int


@inline_host
def _before(bins: Array, number: int) -> Sums:
    totals = bins[BIN_WORDS * number :]
    return Sums(totals[BIN_COUNT], totals[BIN_MASS], totals[BIN_AMOUNT])


@inline_host
def _count_in(bins: Array, first: int, stop: int) -> int:
    return bins[BIN_WORDS * stop + BIN_COUNT] - bins[BIN_WORDS * first + BIN_COUNT]


@inline_host
def _scan_of(work: Work, node: int, bins: Array, n_bins: int, missing_low: int) -> _Scan:
    segment, present = terms_of(work, node), _before(bins, n_bins)
    missing = missing_sums(work, node, segment, present)
    start = low_side_at_start(segment, missing, missing_low)
    return _Scan(segment, bins, start, both_sides(segment, present, missing), missing_low)


@inline_host
def _gain(scan: _Scan, low: Sums, bar: float) -> tuple[float, int]:
    if not is_allowed(scan.segment, low.n_rows, low.mass, scan.whole):
        return 0.0, RIGHT
    return single_gain(SQUARES, low.amount, scan.whole.amount, low.mass, scan.whole.mass, bar)


@inline_host
def _may_hold_best(scan: _Scan, first: int, stop: int, bar: float) -> bool:
    """Whether a cut before some row of these bins can be allowed, and reach the bar."""
    low, through = plus(scan.start, _before(scan.bins, first)), plus(scan.start, _before(scan.bins, stop))
    rise = scan.bins[BIN_WORDS * stop + BIN_RISE] - scan.bins[BIN_WORDS * first + BIN_RISE]
    stretch = Stretch(low.mass, low.amount, through.mass - low.mass, rise, through.amount - low.amount - rise)
    return (
        through.n_rows > low.n_rows
        and may_be_a_side(scan.segment, through.n_rows - 1, through.mass)
        and may_be_a_side(scan.segment, scan.whole.n_rows - low.n_rows, scan.whole.mass - low.mass)
        and may_win(scan.segment, stretch, scan.whole, bar)
    )


@inline_host
def _first_stride(work: Work, node: int, n_bins: int) -> int:
    """How many bins to bound at once. That seldom works for far more than the root of the node's rows."""
    stride = 1 << _BRANCHING_BITS
    while stride * stride * work.fronts[node].n_slots < n_bins * n_bins // 2:
        stride <<= _BRANCHING_BITS
    return stride


@host
def raise_bar(work: Work, node: int, variable: int, slab: Array) -> None:
    """Try a few cuts between bins, so that the variables that are searched first meet a high bar too."""
    bins, n_bins = bins_of(work, slab, variable)
    scan, bar = _scan_of(work, node, bins, n_bins, 0), bar_for(work, node, variable)
    best, stride = 0.0, _first_stride(work, node, n_bins)
    for number in range(stride, n_bins, stride):
        best = max(best, _gain(scan, plus(scan.start, _before(bins, number)), max(bar, best))[0])
    report_gain(work, node, variable, best)


@host
def _look_inside(work: Work, node: int, variable: int, scan: _Scan, number: int, bar: float) -> float:
    """Try the cuts among the node's rows in one bin. Return the bar."""
    place, starts = work.fronts[node].candidates + variable, work.bin_starts[work.first_bins[variable] :]
    entries, owners = work.order[variable * work.n_rows :], work.targets[first_slot(work, node) :]
    positions, masses, amounts = stack_words(AHEAD), stack_words(AHEAD), stack_words(AHEAD)
    low, previous, tag = plus(scan.start, _before(scan.bins, number)), -1, work.fronts[node].tag
    for start in range(starts[number], starts[number + 1], AHEAD):
        n_found = 0
        for position in range(start, min(start + AHEAD, starts[number + 1])):
            positions[n_found] = position
            n_found += owners[entries[position] & SLOT] == tag
        for index in range(n_found):
            _, masses[index], amounts[index] = sums_at(scan.segment, entries[positions[index]])
        for first in range(0, n_found, WIDTH):
            stop = min(first + WIDTH, n_found)
            mass = rise = net = 0
            for index in range(first, stop):
                mass, rise, net = mass + masses[index], rise + max(amounts[index], 0), net + amounts[index]
            if not may_win(
                scan.segment, Stretch(low.mass, low.amount, mass, rise, net - rise), scan.whole, bar
            ):
                low, previous = plus(low, Sums(stop - first, mass, net)), positions[stop - 1]
                continue
            for index in range(first, stop):
                (gain, side), own = _gain(scan, low, bar), positions[index]
                is_cut = gain > 0 and previous >= 0 and _differ(work, node, variable, previous, own)
                if is_cut and keep_if_best(work.candidates[place], gain, own, side, scan.missing_low, bar):
                    bar, work.lower_ends[place] = max(bar, gain), own
                low, previous = plus(low, Sums(1, masses[index], amounts[index])), own
    return bar


@inline_host
def _differ(work: Work, node: int, variable: int, position: int, other: int) -> bool:
    return value_at(work, node, variable, position) != value_at(work, node, variable, other)


@host
def search_cuts(work: Work, node: int, variable: int, slab: Array) -> None:
    """Also leave in `lower_ends` the end of the positions that the best cut has on its low side."""
    place, first = work.fronts[node].candidates + variable, work.first_bins[variable]
    best, (bins, n_bins) = work.candidates[place], bins_of(work, slab, variable)
    starts, mixed, bar = work.bin_starts[first:], work.mixed_bins[first:], bar_for(work, node, variable)
    best.gain, best.position, best.low_side, best.missing_side, best.exact = 0.0, 0, LEFT, RIGHT, True
    best.count = _before(bins, n_bins).n_rows
    has_missing = best.count < work.fronts[node].n_slots
    for missing_low in range(2 if has_missing else 1):
        scan = _scan_of(work, node, bins, n_bins, missing_low)
        number, most = 0, _first_stride(work, node, n_bins)
        while number < n_bins:
            stride = most
            while number & stride - 1:
                stride >>= _BRANCHING_BITS
            while stride > 1 and _may_hold_best(scan, number, min(number + stride, n_bins), bar):
                stride >>= _BRANCHING_BITS
            count = _count_in(bins, number, number + 1) if stride == 1 else 0
            if count:
                gain, side = _gain(scan, plus(scan.start, _before(bins, number)), bar)
                position = starts[number] if _count_in(bins, 0, number) else 0
                if gain > 0 and keep_if_best(best, gain, position, side, missing_low, bar):
                    bar, work.lower_ends[place] = max(bar, gain), starts[_after_last_used(bins, number)]
            if count > 1 and mixed[number] and _may_hold_best(scan, number, number + 1, bar):
                bar = _look_inside(work, node, variable, scan, number, bar)
            number += stride
    if not has_missing:
        best.missing_side = NOWHERE
    report_gain(work, node, variable, best.gain)


@inline_host
def _after_last_used(bins: Array, number: int) -> int:
    while number and _count_in(bins, number - 1, number) == 0:
        number -= 1
    return number


@inline_host
def _write_bucket(bucket: Array, before: Sums, position: int) -> None:
    bucket[LEVEL_COUNT], bucket[LEVEL_MASS], bucket[LEVEL_AMOUNTS] = before
    bucket[LEVEL_POSITION] = position


@host
def fill_buckets(work: Work, node: int, variable: int, slab: Array, best: Record) -> None:
    """A factor's bins are its levels."""
    buckets, (bins, n_bins) = buckets_of(work, node, variable), bins_of(work, slab, variable)
    starts, n_filled = work.bin_starts[work.first_bins[variable] :], 0
    for number in range(n_bins):
        _write_bucket(buckets[n_filled * work.bucket_width :], _before(bins, number), starts[number])
        n_filled += _count_in(bins, number, number + 1) > 0
    _write_bucket(buckets[n_filled * work.bucket_width :], _before(bins, n_bins), 0)
    best.position = n_filled
