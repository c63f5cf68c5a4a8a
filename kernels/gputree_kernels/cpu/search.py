"""The best split or surrogate of a segment.

Entries are taken a group at a time, one to a lane, to bound the gain of every cut. Groups in which
some cut may be the best are put on a shortlist with the sums before them. Only those cuts get their
exact gain, and the most promising group goes first, which rules out most of the others.
"""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from ..blocks import Array, Record, stack_words
from ..compiling import host, inline_host
from ..records import (
    AGREEMENT,
    BASE,
    LEFT_WEIGHT,
    LEVEL_AMOUNTS,
    LEVEL_BASE,
    LEVEL_COUNT,
    LEVEL_POSITION,
    MISSING,
    N_SEARCHED,
    RIGHT_WEIGHT,
    SLOT,
    SQUARES,
)
from ..rules.arithmetic import from_bits, to_bits
from ..rules.factors import SETS_PER_LANE, SHARED_SETS, divide_levels
from ..rules.gains import MARGIN, beats, cross_of, entropy_bound, gain_of, single_bound
from ..rules.ranking import least_agreement
from ..rules.windows import (
    COUNT,
    Segment,
    buckets_of,
    copies_decided,
    segment_of,
    sums_at,
    sums_of,
    tree_of,
)
from ..work import Work
from .vectors import (
    AHEAD,
    WIDTH,
    floats,
    gather,
    largest,
    last,
    load,
    load_first,
    multiples,
    running,
    store,
    total,
    where,
)

_SHORTLIST_WORDS = 2**15  # a list that fills these is worked off early

_AHEAD_WORDS = 2 * AHEAD

# Columns of a shortlisted group. Its sums are a base, then the amount of each channel.
_BOUND, _START, _CUTS, _SUMS = range(4)


def scratch_words(n_rows: int, channels: int) -> int:
    """What a thread needs: a shortlist, and a few more sets of sums."""
    width = LEVEL_AMOUNTS + channels
    return min(n_rows // WIDTH * width, _SHORTLIST_WORDS) + (SHARED_SETS + SETS_PER_LANE) * width


@inline_host
def _add_entry(segment: Segment, entry: int, sums: Array, base: int, amount: int) -> tuple[int, int, int]:
    """Add an entry to a base and an amount, or with several channels to `sums`. Also return its count."""
    count, own_base, own_amount = sums_at(segment, entry)
    if segment.channels == 1:
        return count, base + own_base, amount + own_amount
    sums[1 + own_amount] += own_base
    return count, base + own_base, 0


@inline_host
def _add_entries(segment: Segment, start: int, stop: int, sums: Array) -> None:
    """Add entries to a base and the amounts that follow it."""
    base = amount = 0
    for position in range(start, stop):
        _, base, amount = _add_entry(segment, segment.entries[position], sums, base, amount)
    sums[0], sums[1] = sums[0] + base, sums[1] + amount


@inline_host
def _add_missing(segment: Segment, sums: Array) -> tuple[int, int]:
    """`_add_entries` for those with no value. Return where they start, and their count."""
    position, counts, base, amount = segment.size, 0, 0, 0
    while position and segment.entries[position - 1] & MISSING:
        position -= 1
        count, base, amount = _add_entry(segment, segment.entries[position], sums, base, amount)
        counts += count
    sums[0], sums[1] = sums[0] + base, sums[1] + amount
    return position, counts


@host
def total_window(work: Work, node: int) -> None:
    """Leave the sums of all of an open node's rows where its own sums were, from BASE on."""
    segment, start, sums = (
        segment_of(work, node, 0, False),
        work.fronts[node].start,
        sums_of(work, node)[BASE:],
    )
    for column in range(1 + segment.channels):
        sums[column] = 0
    base = amount = 0
    for slot in range(start, start + segment.size):
        _, base, amount = _add_entry(segment, slot, sums, base, amount)
    sums[0], sums[1] = base, sums[1] + amount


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


@host
def _read_ahead(segment: Segment, start: int, stop: int, ahead: Array) -> None:
    """`sums_at` for some entries: their amounts or channels, then from AHEAD on their bases if they vary."""
    stats, mask = segment.stats, segment.class_mask
    for index in range(0, min(stop - start, AHEAD), WIDTH):
        slots = load_first(segment.entries[start + index :], stop - start - index)[0] & SLOT
        if segment.family == AGREEMENT or (segment.unit and not mask):
            store(ahead[index:], gather(stats, slots))
        elif mask:
            packed = gather(stats, slots)
            bases, classes = packed & ~mask, packed & mask
            store(ahead[index:], classes if segment.channels > 1 else bases & (0 - classes))
            store(ahead[AHEAD + index :], bases)
        else:
            store(ahead[index:], gather(stats, slots + slots))
            store(ahead[AHEAD + index :], gather(stats[1:], slots + slots))


@inline_host
def _read_group(segment: Segment, first: int, start: int, stop: int, ahead: Array) -> tuple[int, Any, Any]:
    """The mask of the cuts, the bases and the amounts of a group, in a scan that began at `first`."""
    index = (start - first) & (AHEAD - 1)
    if index == 0:
        _read_ahead(segment, start, stop, ahead)
    entries, live = load_first(segment.entries[start:], stop - start)
    return live & ~(entries < 0), load(ahead[AHEAD + index :]), load(ahead[index:])


@inline_host
def _bases_before(segment: Segment, bases: Any, before: int) -> tuple[Any, int]:
    """The base before each lane, and after the last."""
    if segment.unit or segment.family == AGREEMENT:
        return multiples(segment.unit) + before, before + WIDTH * segment.unit
    through = running(bases) + before
    return through - bases, last(through)


@host
def _shortlist_single(
    segment: Segment, start: int, stop: int, totals: Array, sums: Array, bar: float, shortlist: Array
) -> tuple[int, int]:
    """Go on from `start` and its `sums` until the end or a full list. Return how far, and the list's size."""
    family, all_bases, all_amounts, low, amount, size = (
        segment.family,
        totals[0],
        totals[1],
        sums[0],
        sums[1],
        0,
    )
    first, ahead = start, stack_words(_AHEAD_WORDS)
    while start < stop and size < _SHORTLIST_WORDS:
        cuts, bases, amounts = _read_group(segment, first, start, stop, ahead)
        (lows, next_low), through = _bases_before(segment, bases, low), running(amounts) + amount
        if cuts:
            below = through - amounts
            if family == AGREEMENT:
                lead = below + below - all_amounts
                bounds = floats(where(lead < 0, all_bases - lead, all_bases + lead)) * 0.5
            else:
                bounds = single_bound(
                    family, floats(below), floats(all_amounts - below), floats(lows), floats(all_bases - lows)
                )
            cuts &= bar * MARGIN < bounds
            if cuts:
                bar, group = (
                    _enter(family, bounds, cuts, start, bar, shortlist[size:]),
                    shortlist[size + _SUMS :],
                )
                group[0], group[1], size = low, amount, size + _SUMS + 2
        start, low, amount = start + WIDTH, next_low, last(through)
    sums[0], sums[1] = low, amount
    return start, size


@host
def _shortlist_classes(
    segment: Segment, start: int, stop: int, totals: Array, sums: Array, bar: float, shortlist: Array
) -> tuple[int, int]:
    """`_shortlist_single` for several channels."""
    family, size = segment.family, 0
    first, ahead = start, stack_words(_AHEAD_WORDS)
    while start < stop and size < _SHORTLIST_WORDS:
        cuts, bases, classes = _read_group(segment, first, start, stop, ahead)
        group = shortlist[size + _SUMS :]
        group[0] = sums[0]
        lows, sums[0] = _bases_before(segment, bases, sums[0])
        low, high = floats(lows), floats(totals[0] - lows)
        bounds = low * 0.0
        for column in range(1, 1 + segment.channels):
            group[column] = sums[column]
            if totals[column] == 0:
                continue
            amounts = where(classes == column - 1, bases, 0)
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
def _enter(family: int, bounds: Any, cuts: int, start: int, bar: float, group: Array) -> float:
    """Describe a group on the shortlist. Return the bar, which rises at once where bounds are exact."""
    bound = largest(where(cuts, bounds, 0.0))
    if family in (SQUARES, AGREEMENT):
        bar = max(bar, bound)
    group[_BOUND], group[_START], group[_CUTS] = to_bits(bound), start, cuts & (bar * MARGIN < bounds)
    return bar


@host
def _work_off(
    segment: Segment, shortlist: Array, size: int, totals: Array, bar: float, best: Record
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
            _add_entries(segment, position, position + skipped, sums)
            position, cuts = position + skipped, cuts >> skipped & ~1
            gain, side = gain_of(
                segment.family, segment.channels, sums[1:], totals[1:], sums[0], totals[0], bar
            )
            if gain >= bar * MARGIN and beats(gain, position, best.gain, best.position):
                best.gain, best.position, best.low_side = gain, position, side
                bar = max(bar, gain)
    return bar


@host
def _search_numeric(
    work: Work, node: int, segment: Segment, bar: float, best: Record, scratch: Array
) -> None:
    width, node_sums = 1 + segment.channels, sums_of(work, node)
    totals, sums, shortlist = scratch, scratch[width:], scratch[2 * width :]
    for column in range(2 * width):
        scratch[column] = 0
    n_present, n_missing = _add_missing(segment, totals)
    start = _passing(segment, 0, 1, n_present)
    stop = n_present + 1 - _passing(segment, n_present - 1, -1, n_present)  # past the last cut
    if start >= stop or n_present == 0:
        return
    best.count = node_sums[N_SEARCHED] - n_missing
    if segment.family == AGREEMENT:
        left, right = node_sums[LEFT_WEIGHT], node_sums[RIGHT_WEIGHT]
        totals[0], totals[1] = left + right - totals[0], left - right - totals[1]
        bar = least_agreement(totals[0], totals[1])
    else:
        for column in range(width):
            totals[column] = node_sums[BASE + column] - totals[column]
    best.total_base, best.total_amount = totals[0], totals[1]
    _add_entries(segment, 0, start, sums)
    while start < stop:
        if segment.channels == 1:
            start, size = _shortlist_single(segment, start, stop, totals, sums, bar, shortlist)
        else:
            start, size = _shortlist_classes(segment, start, stop, totals, sums, bar, shortlist)
        if size:
            bar = _work_off(segment, shortlist, size, totals, bar, best)


@host
def _fill_buckets(work: Work, node: int, variable: int, segment: Segment, by_class: Array) -> int:
    """Write the running sums at the start of each level, and at the end. Return the number of levels."""
    bucket, width, ahead = buckets_of(work, node, variable), work.bucket_width, stack_words(_AHEAD_WORDS)
    for channel in range(segment.channels):
        by_class[channel] = 0
    position = n_levels = count = base = amount = 0
    while True:
        entry = segment.entries[position] if position < segment.size else MISSING
        if entry >= 0:  # a new level, or the end
            bucket[LEVEL_POSITION], bucket[LEVEL_COUNT], bucket[LEVEL_BASE] = position, count, base
            bucket[LEVEL_AMOUNTS] = amount
            for channel in range(segment.channels if segment.channels > 1 else 0):
                bucket[LEVEL_AMOUNTS + channel] = by_class[channel]
            if entry & MISSING:
                return n_levels
            bucket, n_levels = bucket[width:], n_levels + 1
        index = position & (AHEAD - 1)
        if index == 0:
            _read_ahead(segment, position, segment.size, ahead)
        copies = 1 if segment.single else max(segment.copies[entry & SLOT], 0)
        own_base, own_amount = segment.unit or ahead[AHEAD + index], ahead[index]
        if segment.family == AGREEMENT:
            copies, own_base = copies * copies_decided(own_amount), abs(own_amount)
        if segment.channels > 1:
            by_class[own_amount] += own_base
        position, count, base, amount = position + 1, count + copies, base + own_base, amount + own_amount


@host
def search(work: Work, node: int, variable: int, for_surrogate: bool, scratch: Array) -> None:
    """Set the candidate of one node and variable."""
    front, tree = work.fronts[node], tree_of(work, node)
    segment = segment_of(work, node, variable, for_surrogate)
    best, cost = work.candidates[front.candidates + variable], work.numbers[tree.costs + variable]
    bar = max(front.floor, front.leader * cost)
    if work.variables[variable].n_levels:
        n_levels = _fill_buckets(work, node, variable, segment, scratch)
        divide_levels(work, node, variable, segment, n_levels, bar, scratch)
    else:
        best.gain, best.position, best.exact = 0.0, 0, True
        _search_numeric(work, node, segment, bar, best, scratch)
    # With no competitors to report, a variable matters only if it leads. Threads may overwrite each
    # other's leader, which is harmless: every value written is a gain that some variable has.
    if tree.maxcompete == 0 and not for_surrogate and best.gain > max(front.floor, front.leader * cost):
        front.leader = best.gain / cost
