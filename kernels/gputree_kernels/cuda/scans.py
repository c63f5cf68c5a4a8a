"""The loops over some of a segment's entries: a warp's over a tile, or one thread's over a small segment.

`row` has the sums through those entries, `before` the sums before them, and `totals` the segment's.
A *cut* is twice its place, plus 1 if the low side goes left.
"""

from ..blocks import Array
from ..records import (
    AGREEMENT,
    LEFT,
    LEVEL_AMOUNTS,
    LEVEL_COUNT,
    LEVEL_MASS,
    LEVEL_POSITION,
    MISSING,
    NOWHERE,
    RIGHT,
    SAME,
)
from ..rules.arithmetic import best_of_lanes, from_bits, to_bits
from ..rules.cuts import (
    Stretch,
    Sums,
    bar_for,
    both_sides,
    classes_may_win,
    is_allowed,
    least_agreement,
    low_side_at_start,
    may_win,
    missing_sums,
    place_of,
    plus,
)
from ..rules.gains import MARGIN, add_channel, beats, single_gain, sum_channels
from ..rules.lanes import add, lane, lane_bits, lane_max, lane_rank, lane_scan, lane_sum, n_lanes, sync_lanes
from ..rules.windows import COUNT, Segment, buckets_of, sums_at
from ..work import Work
from .tiles import AMOUNTS, COUNTS, MASSES, RISE, VALUES
from .warp import device


@device
def _read(segment: Segment, position: int, stop: int) -> tuple[bool, int, int, int]:
    """Whether an entry starts a new value, and its sums. A missing or absent one adds nothing."""
    entry = segment.entries[position] if position < stop else MISSING
    if entry & MISSING:
        return False, 0, 0, 0
    count, mass, amount = sums_at(segment, entry)
    return not entry & SAME, count, mass, amount


@device
def sums_in(row: Array) -> Sums:
    return Sums(row[COUNTS] & COUNT, row[MASSES], row[AMOUNTS])


@device
def sum_entries(segment: Segment, start: int, stop: int, row: Array) -> None:
    """Write the entries' own sums."""
    if segment.channels > 1:
        for channel in range(lane(), segment.channels, n_lanes()):
            row[AMOUNTS + channel] = 0
        sync_lanes()
    values = counts = masses = amounts = rise = 0
    position = start + lane()
    while position < stop and not segment.entries[position] & MISSING:  # missing values come last
        entry, position = segment.entries[position], position + n_lanes()
        count, mass, amount = sums_at(segment, entry)
        values, counts, masses = values + (entry >= 0), counts + count, masses + mass
        amounts, rise = amounts + amount, rise + max(amount, 0)
        if segment.channels > 1 and mass:
            add(row, AMOUNTS + amount, mass)
    values, counts, masses = lane_sum(values), lane_sum(counts), lane_sum(masses)
    if segment.channels == 1:
        amounts, rise = lane_sum(amounts), lane_sum(rise)
    if lane() == 0:
        row[VALUES], row[COUNTS], row[MASSES] = values, counts, masses
        if segment.channels == 1:
            row[AMOUNTS], row[RISE] = amounts, rise
    sync_lanes()


@device
def _scan(value: int, unit: int) -> tuple[int, int]:
    """`lane_scan`. A `unit` other than 0 says that each value is that or 0, so a ballot will do."""
    if unit and n_lanes() > 1:
        before, total = lane_rank(value != 0)
        return before * unit, total * unit
    return lane_scan(value)


@device
def _start_carries(segment: Segment, before: Array, row: Array) -> Array:
    """The running amount of each channel."""
    carries = row[AMOUNTS + segment.channels :] if segment.channels > 1 else row[RISE:]
    for channel in range(lane(), segment.channels, n_lanes()):
        carries[channel] = before[AMOUNTS + channel]
    return carries


@device
def _scan_channel(carry: Array, value: int, unit: int) -> int:
    """The amount before each lane's entry. `carry[0]` holds that before the warp's, and moves on."""
    before, total = _scan(value, unit)
    sync_lanes()
    carried = carry[0]
    sync_lanes()
    if lane() == 0:
        carry[0] = carried + total
    return carried + before


@device
def fill_buckets(
    work: Work, node: int, variable: int, segment: Segment, start: int, stop: int, before: Array, row: Array
) -> None:
    """Where a level starts, write the sums before it; and at the segment's end, its totals."""
    buckets, width = buckets_of(work, node, variable), work.bucket_width
    if stop == segment.size and lane() == 0:
        work.candidates[work.fronts[node].candidates + variable].position = row[VALUES]
        for column in range(2 + segment.channels):
            buckets[row[VALUES] * width + LEVEL_COUNT + column] = row[COUNTS + column]
    n_values, counts, masses = before[VALUES], before[COUNTS], before[MASSES]
    carries = _start_carries(segment, before, row)
    for first in range(start, stop if row[VALUES] > n_values else 0, n_lanes()):
        is_new, count, mass, amount = _read(segment, first + lane(), stop)
        (values_before, new_values), (count_before, new_counts) = lane_rank(is_new), lane_scan(count)
        mass_before, new_masses = lane_scan(mass)
        bucket = buckets[(n_values + values_before) * width :]
        if is_new:
            bucket[LEVEL_POSITION] = first + lane()
            bucket[LEVEL_COUNT], bucket[LEVEL_MASS] = counts + count_before, masses + mass_before
        for channel in range(segment.channels):
            own = amount if segment.channels == 1 else mass * (amount == channel)
            below = _scan_channel(carries[channel:], own, 0)
            if is_new:
                bucket[LEVEL_AMOUNTS + channel] = below
        n_values, counts, masses = n_values + new_values, counts + new_counts, masses + new_masses


@device
def _may_hold_best(
    segment: Segment, low: Sums, whole: Sums, before: Array, row: Array, totals: Array, bar: float
) -> bool:
    mass = row[MASSES] - before[MASSES]
    if segment.channels == 1:
        fall = row[AMOUNTS] - before[AMOUNTS] - row[RISE]
        return may_win(segment, Stretch(low.mass, low.amount, mass, row[RISE], fall), whole, bar)
    amounts = before[AMOUNTS:], row[AMOUNTS:], totals[AMOUNTS:]
    return classes_may_win(segment, low.mass, mass, whole.mass, amounts, bar)


@device
def _scan_cuts(
    segment: Segment,
    start: int,
    stop: int,
    low: Sums,
    whole: Sums,
    rows: tuple[Array, Array, Array],
    bar: float,
) -> tuple[float, int]:
    """Each lane's best gain, and twice its position plus 1 if the low side goes left."""
    before, row, totals = rows
    counts, masses, amounts = low
    last_count, last_mass = (
        counts + (row[COUNTS] - before[COUNTS] & COUNT),
        masses + row[MASSES] - before[MASSES],
    )
    near_an_end = not (
        is_allowed(segment, counts, masses, whole) & is_allowed(segment, last_count, last_mass, whole)
    )
    carries = _start_carries(segment, before, row) if segment.channels > 1 else row
    best, best_cut = 0.0, 0
    first = start
    while first < stop:
        is_cut, count, mass, amount = _read(segment, first + lane(), stop)
        mass_low = masses + lane() * segment.unit  # missing values come last, so no cut has one before it
        if segment.family == AGREEMENT:
            mass_low = masses
        elif segment.unit:
            masses += n_lanes() * segment.unit
        else:
            mass_before, new_masses = lane_scan(mass)
            mass_low, masses = masses + mass_before, masses + new_masses
        if near_an_end:
            count_before, new_counts = _scan(count & COUNT, 1 if segment.single else 0)
            is_cut &= is_allowed(segment, counts + count_before, mass_low, whole)
            counts += new_counts
        gain, side = 0.0, RIGHT
        if segment.channels > 1:
            is_cut, lean = is_cut and 0 < mass_low < whole.mass, 0.0
            for channel in range(segment.channels):
                below = _scan_channel(carries[channel:], mass * (amount == channel), segment.unit)
                if is_cut:
                    gain, lean = add_channel(
                        segment.family,
                        channel,
                        below,
                        totals[AMOUNTS + channel],
                        mass_low,
                        whole.mass,
                        gain,
                        lean,
                    )
            if is_cut:
                gain, side = sum_channels(segment.family, gain, lean, mass_low, whole.mass)
        else:
            amount_before, new_amounts = lane_scan(amount)
            if is_cut:
                gain, side = single_gain(
                    segment.family, amounts + amount_before, whole.amount, mass_low, whole.mass, bar
                )
            amounts += new_amounts
        if lane_bits(gain >= bar * MARGIN):
            cut = 2 * (first + lane()) + (side == LEFT)
            if gain >= bar * MARGIN and beats(gain, cut, best, best_cut):
                best, best_cut = gain, cut
            bar = max(bar, from_bits(lane_max(to_bits(best))))  # which spares all lanes the exact gains
        first += n_lanes()
    return best, best_cut


@device
def search_cuts(
    work: Work,
    node: int,
    variable: int,
    segment: Segment,
    start: int,
    stop: int,
    rows: tuple[Array, Array, Array],
    bar: float,
) -> tuple[float, int]:
    """The best gain that reaches the bar, or 0, and its cut."""
    before, row, totals = rows
    best, best_cut = 0.0, 0
    if row[VALUES] == before[VALUES]:
        return best, best_cut
    present = sums_in(totals)
    missing = missing_sums(work, node, segment, present)
    whole = both_sides(segment, present, missing)
    if segment.family == AGREEMENT:
        bar = max(bar, least_agreement(whole.mass, whole.amount))
    else:
        bar = max(bar, bar_for(work, node, variable))
    for missing_low in range(2 if missing.n_rows else 1):
        low = plus(low_side_at_start(segment, missing, missing_low), sums_in(before))
        if (
            n_lanes() == 1
            or stop - start == segment.size
            or _may_hold_best(segment, low, whole, before, row, totals, bar)
        ):
            gain, cut = _scan_cuts(segment, start, stop, low, whole, rows, bar)
            cut = 2 * place_of(cut >> 1, missing_low) + (cut & 1)
            if beats(gain, cut, best, best_cut):
                best, best_cut = gain, cut
    return best_of_lanes(best, best_cut)


@device
def write_candidate(
    work: Work, node: int, variable: int, segment: Segment, totals: Array, gain: float, cut: int
) -> None:
    candidate, present = work.candidates[work.fronts[node].candidates + variable], sums_in(totals)
    side = LEFT if cut & 1 else RIGHT
    candidate.gain, candidate.position, candidate.low_side, candidate.exact = gain, cut >> 2, side, True
    candidate.count, candidate.total_mass, candidate.total_amount = present
    candidate.missing_side = NOWHERE
    if missing_sums(work, node, segment, present).n_rows:
        candidate.missing_side = side if cut & 2 else -side
