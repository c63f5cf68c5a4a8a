"""Kernels that find the best split, or surrogate, of every segment of a level.

A warp takes one tile of one variable. `sum_tiles` adds up each tile. After the running total,
`search_tiles` scans each tile from the sums before it, and keeps only its best cut, or for a factor
fills the buckets. `choose_from_tiles` then takes each segment's best, and ranks each node's.
"""

from ..blocks import Array
from ..records import (
    AGREEMENT,
    ARRIVALS,
    LEFT,
    LEVEL_AMOUNTS,
    LEVEL_MASS,
    LEVEL_COUNT,
    LEVEL_POSITION,
    MISSING,
    RIGHT,
    SAME,
)
from ..rules.arithmetic import best_of_lanes, from_bits, to_bits
from ..rules.factors import divide_levels
from ..rules.gains import MARGIN, add_channel, beats, single_gain, sum_channels
from ..rules.lanes import add, lane, lane_bits, lane_max, lane_rank, lane_scan, lane_sum, n_lanes, sync_lanes
from ..rules.ranking import choose_splits, choose_surrogates, least_agreement
from ..rules.windows import COUNT, Segment, buckets_of, segment_of, sums_at, sums_of
from ..work import Work, open_work
from .tiles import column_start, find_tile, sum_over, tiles_in
from .warp import arrives_last, device, kernel, n_warps, warp_index

# Columns of `tile_sums`. The amounts of the channels follow.
_VALUES, _COUNTS, _MASSES, AMOUNTS = range(4)


@device
def _is_searched(work: Work, node: int, for_surrogate: int) -> bool:
    if node < 0:
        return False
    return work.fronts[node].needs_surrogates > 0 if for_surrogate else work.fronts[node].candidates >= 0


@device
def _is_primary(work: Work, node: int, variable: int, for_surrogate: int) -> bool:
    return for_surrogate != 0 and work.splits[work.nodes[node].first_split].variable == variable


@device
def _read(segment: Segment, position: int, stop: int) -> tuple[bool, int, int, int]:
    """Whether an entry starts a new value, and its sums. A missing or absent one adds nothing."""
    entry = segment.entries[position] if position < stop else MISSING
    if entry & MISSING:
        return False, 0, 0, 0
    count, mass, amount = sums_at(segment, entry)
    return not entry & SAME, count, mass, amount


@kernel
def sum_tiles(address: int, depth: int, for_surrogate: int) -> None:
    work = open_work(address)
    tile, variable = divmod(warp_index(), work.n_variables)
    node, start, stop = find_tile(work, depth, tile)
    if not _is_searched(work, node, for_surrogate) or _is_primary(work, node, variable, for_surrogate):
        return
    segment = segment_of(work, node, variable, for_surrogate != 0)
    sums = work.tile_sums[column_start(work, depth, 0, variable) + tile :]
    stride = column_start(work, depth, 1, 0) - 1
    for channel in range(lane(), segment.channels, n_lanes()):
        sums[(AMOUNTS + channel) * stride] = 0
    sync_lanes()
    values = counts = masses = amounts = 0
    for position in range(start + lane(), stop, n_lanes()):
        is_new, count, mass, amount = _read(segment, position, stop)
        values, counts, masses, amounts = values + is_new, counts + count, masses + mass, amounts + amount
        if segment.channels > 1 and mass:
            add(sums, (AMOUNTS + amount) * stride, mass)
    values, counts, masses, amounts = lane_sum(values), lane_sum(counts), lane_sum(masses), lane_sum(amounts)
    if lane() == 0:
        sums[_VALUES * stride], sums[_COUNTS * stride], sums[_MASSES * stride] = values, counts, masses
        if segment.channels == 1:
            sums[AMOUNTS * stride] = amounts


@device
def _sums_until(work: Work, node: int, variable: int, column: int, tile: int) -> int:
    """The sum of a column over the segment's tiles before one; with the tile -1, over all of them."""
    first = work.fronts[node].first_tile
    stop = tile if tile >= 0 else first + tiles_in(work, node)
    return sum_over(work, column_start(work, work.nodes[node].depth + 0, column, variable), first, stop)


@device
def _scan(value: int, unit: int) -> tuple[int, int]:
    """`lane_scan`. A `unit` other than 0 says that each value is that or 0, so a ballot will do."""
    if unit:
        before, total = lane_rank(value != 0)
        return before * unit, total * unit
    return lane_scan(value)


@device
def _start_carries(work: Work, node: int, variable: int, tile: int, channels: int) -> tuple[Array, int]:
    """The tile's own amounts have served, so their words, a stride apart, now carry the running ones."""
    depth = work.nodes[node].depth + 0
    carries, stride = (
        work.tile_sums[column_start(work, depth, AMOUNTS, variable) + tile :],
        column_start(work, depth, 1, 0) - 1,
    )
    for channel in range(lane(), channels, n_lanes()):
        carries[channel * stride] = _sums_until(work, node, variable, AMOUNTS + channel, tile)
    return carries, stride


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
def _fill_buckets(
    work: Work, node: int, variable: int, segment: Segment, tile: int, start: int, stop: int
) -> None:
    """Where a level starts in the tile, write the sums before it."""
    buckets, n_values = buckets_of(work, node, variable), _sums_until(work, node, variable, _VALUES, tile)
    counts, masses = (
        _sums_until(work, node, variable, _COUNTS, tile),
        _sums_until(work, node, variable, _MASSES, tile),
    )
    if _sums_until(work, node, variable, _VALUES, tile + 1) == n_values:
        return
    carries, stride = _start_carries(work, node, variable, tile, segment.channels)
    for first in range(start, stop, n_lanes()):
        is_new, count, mass, amount = _read(segment, first + lane(), stop)
        (values_before, new_values), (count_before, new_counts) = lane_rank(is_new), lane_scan(count)
        mass_before, new_masses = lane_scan(mass)
        bucket = buckets[(n_values + values_before) * work.bucket_width :]
        if is_new:
            bucket[LEVEL_POSITION] = first + lane()
            bucket[LEVEL_COUNT], bucket[LEVEL_MASS] = counts + count_before, masses + mass_before
        for channel in range(segment.channels):
            own = amount if segment.channels == 1 else mass * (amount == channel)
            below = _scan_channel(carries[channel * stride :], own, 0)
            if is_new:
                bucket[LEVEL_AMOUNTS + channel] = below
        n_values, counts, masses = n_values + new_values, counts + new_counts, masses + new_masses


@device
def _search_cuts(
    work: Work, node: int, variable: int, segment: Segment, tile: int, start: int, stop: int, by_class: bool
) -> tuple[float, int]:
    """Each lane's best cut: its gain, and twice its position plus 1 if the low side goes left."""
    counts, masses = (
        _sums_until(work, node, variable, _COUNTS, tile) & COUNT,
        _sums_until(work, node, variable, _MASSES, tile),
    )
    amounts, total = (
        _sums_until(work, node, variable, AMOUNTS, tile),
        _sums_until(work, node, variable, AMOUNTS, -1),
    )
    all_masses = _sums_until(work, node, variable, _MASSES, -1)
    most_count = (_sums_until(work, node, variable, _COUNTS, -1) & COUNT) - segment.minbucket
    near_an_end = (
        counts < segment.minbucket
        or _sums_until(work, node, variable, _COUNTS, tile + 1) & COUNT > most_count
    )
    bar = least_agreement(all_masses, total) if segment.family == AGREEMENT else work.fronts[node].floor
    carries, stride = _start_carries(work, node, variable, tile, segment.channels if by_class else 0)
    best, best_place = 0.0, 0
    for first in range(start, stop, n_lanes()):
        is_cut, count, mass, amount = _read(segment, first + lane(), stop)
        if near_an_end:
            count_before, new_counts = _scan(count & COUNT, 1 if segment.single else 0)
            is_cut, counts = (
                is_cut and segment.minbucket <= counts + count_before <= most_count,
                counts + new_counts,
            )
        low = masses + lane() * segment.unit  # gaps come last, so no cut has one before it
        if segment.unit or segment.family == AGREEMENT:
            masses += n_lanes() * segment.unit
        else:
            mass_before, new_masses = lane_scan(mass)
            low, masses = masses + mass_before, masses + new_masses
        gain, side = 0.0, RIGHT
        if by_class:
            is_cut, lean = is_cut and 0 < low < all_masses, 0.0
            for channel in range(segment.channels):
                below = _scan_channel(carries[channel * stride :], mass * (amount == channel), segment.unit)
                if is_cut:
                    whole = _sums_until(work, node, variable, AMOUNTS + channel, -1)
                    gain, lean = add_channel(
                        segment.family, channel, below, whole, low, all_masses, gain, lean
                    )
            if is_cut:
                gain, side = sum_channels(segment.family, gain, lean, low, all_masses)
        else:
            amount_before, new_amounts = lane_scan(amount)
            if is_cut:
                gain, side = single_gain(segment.family, amounts + amount_before, total, low, all_masses, bar)
            amounts += new_amounts
        if lane_bits(gain >= bar * MARGIN):
            place = 2 * (first + lane()) + (side == LEFT)
            if gain >= bar * MARGIN and beats(gain, place, best, best_place):
                best, best_place = gain, place
            bar = max(bar, from_bits(lane_max(to_bits(best))))  # which spares all lanes the exact gains
    return best, best_place


@kernel
def search_tiles(address: int, depth: int, for_surrogate: int) -> None:
    work = open_work(address)
    tile, variable = divmod(warp_index(), work.n_variables)
    node, start, stop = find_tile(work, depth, tile)
    if not _is_searched(work, node, for_surrogate) or _is_primary(work, node, variable, for_surrogate):
        return
    segment = segment_of(work, node, variable, for_surrogate != 0)
    if work.variables[variable].n_levels:
        _fill_buckets(work, node, variable, segment, tile, start, stop)
        return
    # Each call is compiled for its own constant, which keeps the common loop short.
    if _sums_until(work, node, variable, _VALUES, tile + 1) == _sums_until(
        work, node, variable, _VALUES, tile
    ):
        best, best_place = 0.0, 0
    elif segment.channels > 1:
        best, best_place = _search_cuts(work, node, variable, segment, tile, start, stop, True)
    else:
        best, best_place = _search_cuts(work, node, variable, segment, tile, start, stop, False)
    best, best_place = best_of_lanes(best, best_place)
    if lane() == 0:
        result = work.tile_best[2 * (column_start(work, depth, 0, variable) - 1 + tile) :]
        result[0], result[1] = to_bits(best), best_place


@device
def _choose_cut(work: Work, node: int, variable: int) -> None:
    front, best, best_place = work.fronts[node], 0.0, 0
    results = work.tile_best[
        2 * (column_start(work, work.nodes[node].depth + 0, 0, variable) - 1 + front.first_tile) :
    ]
    for tile in range(lane(), tiles_in(work, node), n_lanes()):
        if beats(from_bits(results[2 * tile]), results[2 * tile + 1], best, best_place):
            best, best_place = from_bits(results[2 * tile]), results[2 * tile + 1]
    best, best_place = best_of_lanes(best, best_place)
    if lane() == 0:
        candidate = work.candidates[front.candidates + variable]
        candidate.gain, candidate.position, candidate.exact = best, best_place >> 1, True
        candidate.low_side = LEFT if best_place & 1 else RIGHT
        candidate.count = _sums_until(work, node, variable, _COUNTS, -1) & COUNT
        candidate.total_mass = _sums_until(work, node, variable, _MASSES, -1)
        candidate.total_amount = _sums_until(work, node, variable, AMOUNTS, -1)


@device
def _choose_levels(work: Work, node: int, variable: int, for_surrogate: int) -> None:
    segment = segment_of(work, node, variable, for_surrogate != 0)
    n_values = _sums_until(work, node, variable, _VALUES, -1)
    totals = buckets_of(work, node, variable)[n_values * work.bucket_width + LEVEL_COUNT - _COUNTS :]
    for column in range(_COUNTS + lane(), AMOUNTS + segment.channels, n_lanes()):
        totals[column] = _sums_until(work, node, variable, column, -1)
    sync_lanes()
    scratch = work.scratch[warp_index() * work.scratch_width :]
    divide_levels(work, node, variable, segment, n_values, work.fronts[node].floor, scratch)


@kernel
def choose_from_tiles(address: int, first_node: int, stop_node: int, for_surrogate: int) -> None:
    """Each warp takes every so many segments, as it needs scratch of its own."""
    work = open_work(address)
    for item in range(first_node * work.n_variables + warp_index(), stop_node * work.n_variables, n_warps()):
        node, variable = divmod(item, work.n_variables)
        if not _is_searched(work, node, for_surrogate):
            continue
        if not _is_primary(work, node, variable, for_surrogate):
            if work.variables[variable].n_levels:
                _choose_levels(work, node, variable, for_surrogate)
            else:
                _choose_cut(work, node, variable)
        if arrives_last(sums_of(work, node), ARRIVALS, work.n_variables):
            if for_surrogate:
                choose_surrogates(work, node)
            else:
                choose_splits(work, node)
