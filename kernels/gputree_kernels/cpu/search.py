"""The best cut of a segment, for a split or a surrogate.

A first pass sums the entries in runs, and bounds the gain of every cut inside each run. Only runs
whose bound reaches the best gain so far are then looked into, the most promising one first.
"""

from ..blocks import Array, Record
from ..compiling import host, inline_host
from ..records import (
    AGREEMENT,
    LEFT_WEIGHT,
    LEVEL_AMOUNTS,
    LEVEL_BASE,
    LEVEL_CODE,
    LEVEL_COUNT,
    MISSING,
    N_SEARCHED,
    RIGHT_WEIGHT,
    SAME,
    SLOT,
)
from ..rules.arithmetic import from_bits, to_bits
from ..rules.factors import divide_levels
from ..rules.gains import MARGIN, beats, channel_bound, gain_of, single_bound, single_gain
from ..rules.ranking import least_agreement
from ..rules.windows import COUNT, Segment, buckets_of, segment_of, sums_at, sums_of, tree_of, value_at
from ..work import Work

RUN = 16  # entries; with many classes a run is longer, as it keeps a sum for each

# Columns of a run. Its base and amounts are the sums of the entries before it.
_BOUND, _FLAGS, _LEAST, _MOST, _BASE, _AMOUNTS = range(6)


def scratch_width(n_rows: int, channels: int) -> int:
    """The words that one thread needs to search a segment."""
    return (n_rows // max(RUN, channels) + 5) * (_AMOUNTS + channels)


@inline_host
def _n_present(segment: Segment) -> int:
    low, high = 0, segment.size
    if not segment.entries[high - 1] & MISSING:
        return high
    while low < high:
        middle = (low + high) >> 1
        if segment.entries[middle] & MISSING:
            high = middle
        else:
            low = middle + 1
    return low


@host
def _add_entries(segment: Segment, start: int, stop: int, sums: Array) -> int:
    """Add entries to a base and the amounts that follow it. Return their count."""
    counts = bases = amounts = 0
    for position in range(start, stop):
        count, base, amount = sums_at(segment, segment.entries[position])
        counts, bases = counts + count, bases + base
        if segment.channels == 1:
            amounts += amount
        else:
            sums[1 + amount] += base
    sums[0] += bases
    sums[1] += amounts
    return counts


@inline_host
def _passing(segment: Segment, position: int, step: int, n_present: int) -> int:
    """How many entries, from one end, it takes to reach `minbucket`."""
    if segment.single and segment.family != AGREEMENT:
        return segment.minbucket
    count = n_entries = 0
    while count < segment.minbucket and n_entries < n_present:
        count += sums_at(segment, segment.entries[position + step * n_entries])[0] & COUNT
        n_entries += 1
    return n_entries


@inline_host
def _sum_run(segment: Segment, start: int, stop: int, run: Array, width: int) -> None:
    """Describe a run, and start the one after it."""
    entries, stats, flags = segment.entries, segment.stats, SAME
    base, least = run[_BASE], run[_AMOUNTS]
    amount = most = least
    if segment.channels > 1:
        amounts = run[width + _AMOUNTS :]
        for channel in range(segment.channels):
            amounts[channel] = run[_AMOUNTS + channel]
        for position in range(start, stop):
            _, weight, channel = sums_at(segment, entries[position])
            flags, base = flags & entries[position], base + weight
            amounts[channel] += weight
        amount = amounts[0]
    elif segment.unit or segment.family == AGREEMENT:
        for position in range(start, stop):
            amount += stats[entries[position] & SLOT]
            flags, least, most = flags & entries[position], min(least, amount), max(most, amount)
        base += segment.unit * (stop - start)
    else:
        for position in range(start, stop):
            slot = entries[position] & SLOT
            amount, base = amount + stats[2 * slot], base + stats[2 * slot + 1]
            flags, least, most = flags & entries[position], min(least, amount), max(most, amount)
    run[_FLAGS], run[_LEAST], run[_MOST] = flags, least, most
    run[width + _BASE], run[width + _AMOUNTS] = base, amount


@inline_host
def _bound_run(segment: Segment, run: Array, width: int, totals: Array) -> float:
    first, last, base, family = run[_BASE], run[width + _BASE], totals[_BASE], segment.family
    if run[_FLAGS]:  # all one value
        return 0.0
    if segment.channels == 1:
        return single_bound(
            family, segment.is_class, run[_LEAST], run[_MOST], totals[_AMOUNTS], first, last, base
        )
    bound = 0.0
    for column in range(_AMOUNTS, _AMOUNTS + segment.channels):
        bound += channel_bound(
            family, True, run[column], run[width + column], totals[column], first, last, base
        )
    return bound


@host
def _look_into(
    segment: Segment, start: int, stop: int, run: Array, totals: Array, bar: float, best: Record
) -> float:
    """Try every cut of a run, using up its sums. Return the new bar: the gain that a cut must reach."""
    low, amount, amounts = run[_BASE], run[_AMOUNTS], run[_AMOUNTS:]
    base, total, family, channels = totals[_BASE], totals[_AMOUNTS], segment.family, segment.channels
    for position in range(start, stop):
        entry = segment.entries[position]
        if not entry & SAME:
            if channels == 1:
                gain, side = single_gain(family, amount, total, low, base, bar)
            else:
                gain, side = gain_of(family, channels, amounts, totals[_AMOUNTS:], low, base, bar)
            if gain >= bar * MARGIN and beats(gain, position, best.gain, best.position):
                best.gain, best.position, best.low_side = gain, position, side
                bar = max(bar, gain)
        _, weight, value = sums_at(segment, entry)
        low += weight
        if channels == 1:
            amount += value
        else:
            amounts[value] += weight
    return bar


@host
def _search_numeric(
    work: Work, node: int, segment: Segment, bar: float, best: Record, scratch: Array
) -> None:
    n_present, width = _n_present(segment), _AMOUNTS + segment.channels
    first = _passing(segment, 0, 1, n_present)
    stop = n_present + 1 - _passing(segment, n_present - 1, -1, n_present)  # past the last cut
    if first >= stop or n_present == 0:
        return
    length = max(RUN, segment.channels)
    n_runs = (stop - first + length - 1) // length
    gaps, runs = scratch, scratch[width:]
    for column in range(2 * width):
        scratch[column] = 0
    n_missing = (
        _add_entries(segment, n_present, segment.size, gaps[_BASE:]) if n_present < segment.size else 0
    )
    _add_entries(segment, 0, first, runs[_BASE:])
    for index in range(n_runs):
        start = first + index * length
        _sum_run(segment, start, min(start + length, stop), runs[index * width :], width)
    totals = runs[(n_runs + 1) * width :]
    for column in range(_BASE, width):
        totals[column] = runs[n_runs * width + column]
    _add_entries(segment, stop, n_present, totals[_BASE:])
    sums = sums_of(work, node)
    if segment.family == AGREEMENT:
        totals[_BASE] = sums[LEFT_WEIGHT] + sums[RIGHT_WEIGHT] - gaps[_BASE]
        bar = least_agreement(totals[_BASE], totals[_AMOUNTS])
    best.count, best.total_base, best.total_amount = (
        sums[N_SEARCHED] - n_missing,
        totals[_BASE],
        totals[_AMOUNTS],
    )

    promising, promise = 0, 0.0
    for index in range(n_runs):
        bound = _bound_run(segment, runs[index * width :], width, totals)
        runs[index * width + _BOUND] = to_bits(bound)
        if bound > promise and 0 < index < n_runs - 1:  # the bounds of the two ends are loose
            promising, promise = index, bound
    for turn in range(-1, n_runs):
        index = promising if turn < 0 else turn
        run = runs[index * width :]
        if turn != promising and not from_bits(run[_BOUND]) <= bar * MARGIN:
            start = first + index * length
            bar = _look_into(segment, start, min(start + length, stop), run, totals, bar, best)


@host
def _fill_buckets(work: Work, node: int, variable: int, segment: Segment) -> int:
    """Write the running sums at the start of each level, and at the end. Return the number of levels."""
    bucket, width, n_present = buckets_of(work, node, variable), work.bucket_width, _n_present(segment)
    for column in range(width):
        bucket[column] = 0
    start = n_levels = 0
    while start < n_present:
        stop = start + 1
        while stop < n_present and segment.entries[stop] & SAME:
            stop += 1
        bucket[LEVEL_CODE] = int(value_at(work, node, variable, start))
        for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + segment.channels):
            bucket[width + column] = bucket[column]
        bucket = bucket[width:]
        bucket[LEVEL_COUNT] += _add_entries(segment, start, stop, bucket[LEVEL_BASE:])
        start, n_levels = stop, n_levels + 1
    return n_levels


@host
def search(work: Work, node: int, variable: int, for_surrogate: bool, scratch: Array) -> None:
    """Set the candidate of one node and variable."""
    front, tree = work.fronts[node], tree_of(work, node)
    segment, best = (
        segment_of(work, node, variable, for_surrogate),
        work.candidates[front.candidates + variable],
    )
    cost = work.numbers[tree.costs + variable]
    if work.variables[variable].n_levels:
        divide_levels(work, node, variable, segment, _fill_buckets(work, node, variable, segment), scratch)
    else:
        best.gain, best.position, best.exact = 0.0, 0, True
        _search_numeric(work, node, segment, max(front.floor, front.leader * cost), best, scratch)
    # With no competitors to report, a variable matters only if it leads. Threads may overwrite each
    # other's leader, which is harmless: every value written is a gain that some variable has.
    if tree.maxcompete == 0 and not for_surrogate and best.gain > max(front.floor, front.leader * cost):
        front.leader = best.gain / cost
