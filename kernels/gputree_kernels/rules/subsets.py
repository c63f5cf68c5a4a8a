"""The exact search through all subsets of a factor's levels, for three or more classes."""

from typing import NamedTuple

from ..blocks import Array
from ..compiling import inline_rule, rule
from ..records import CANCELLED, LEVEL_AMOUNTS, LEVEL_MASS, LEVEL_ORDER, LEVEL_SIDE, SQUARES
from ..work import Work
from .arithmetic import best_of_lanes, from_bits, sort_strided, to_bits
from .gains import MARGIN, beats
from .lanes import lane, n_lanes, sync_lanes
from .level_sets import KEY_STEP, SETS_PER_LANE, SHARED_SETS, clear_set, gain_of_set, level_at, move_level
from .windows import Segment


class Piece(NamedTuple):
    """A share of a search, so that no launch on a GPU runs for long. `of` is a power of two."""

    number: int
    of: int


@inline_rule
def _departure(segment: Segment, members: Array, totals: Array) -> float:
    """At least what a set adds to the gain of any partition in which it is one of the parts."""
    if members[LEVEL_MASS] == 0:
        return 0.0
    share, departure = members[LEVEL_MASS] / totals[LEVEL_MASS], 0.0
    for column in range(LEVEL_AMOUNTS, LEVEL_AMOUNTS + segment.channels):
        expected = share * totals[column]
        excess = members[column] - expected
        if segment.family == SQUARES:
            departure += excess * excess
        elif expected > 0:  # by the inequality of `entropy_bound`
            departure += excess * excess * (3 * expected + excess) / (expected * (6 * expected + 4 * excess))
    return departure / members[LEVEL_MASS] if segment.family == SQUARES else departure


@rule
def _rank_by_departure(segment: Segment, buckets: Array, width: int, n_levels: int, totals: Array) -> None:
    """Order the levels, the most telling first. Leave at each rank the departures of it and all after."""
    for level in range(n_levels):
        key = -to_bits(_departure(segment, buckets[level * width :], totals))
        buckets[level * width + LEVEL_ORDER] = key & ~(KEY_STEP - 1) | level
    sort_strided(buckets[LEVEL_ORDER:], n_levels, width)
    remaining = 1e-14 * totals[LEVEL_MASS]  # for rounding
    for rank in range(n_levels - 1, -1, -1):
        remaining += _departure(segment, buckets[level_at(buckets, width, rank) * width :], totals)
        buckets[rank * width + LEVEL_SIDE] = to_bits(remaining)


@rule
def _gray_step(buckets: Array, width: int, n_levels: int, choices: int) -> int:
    """The step at which rpart, going through subsets in Gray order, meets a partition. That settles ties."""
    subset = 0
    for rank in range(n_levels):
        subset |= (choices >> rank & 1) << level_at(buckets, width, rank)
    if subset >> (n_levels - 1):
        subset ^= (1 << n_levels) - 1
    for power in range(5):
        subset ^= subset >> (1 << power)
    return subset


@rule
def choose_subset(
    work: Work, segment: Segment, buckets: Array, n_levels: int, bar: float, scratch: Array, piece: Piece
) -> None:
    """Mark the best of all subsets, by branch and bound.

    Levels are dealt to two sets, one after another. No way of dealing the rest gains more than leaving
    each in a part of its own, so the search turns back once even that falls short of the best so far.
    Bit r of `choices` is the set of the level of rank r. The piece and the lane fix the bits after the
    first. The scratch carries the best subset from one piece to the next.
    """
    width, channels = work.bucket_width, segment.channels
    totals, carried = scratch, scratch[width:]
    sets = scratch[(SHARED_SETS + SETS_PER_LANE * lane()) * width :]
    if lane() == 0 and piece.number == 0:
        _rank_by_departure(segment, buckets, width, n_levels, totals)
        carried[0] = carried[1] = 0
    sync_lanes()
    clear_set(sets, channels)
    clear_set(sets[width:], channels)
    best, best_step = from_bits(carried[0]), carried[1]
    bar, fixed_choices = max(bar, best), 2 * (piece.number * n_lanes() + lane())
    choices, rank = fixed_choices, 0
    while fixed_choices >> n_levels == 0 and not work.counters[CANCELLED]:
        move_level(
            sets[(choices >> rank & 1) * width :],
            buckets[level_at(buckets, width, rank) * width :],
            1,
            channels,
        )
        rank += 1
        if rank == n_levels:
            gain, _ = gain_of_set(segment, sets, totals, bar)
            if gain > 0:
                step = _gray_step(buckets, width, n_levels, choices)
                if beats(gain, step, best, best_step):
                    best, best_step, bar = gain, step, max(bar, gain)
        else:
            dealt = _departure(segment, sets, totals) + _departure(segment, sets[width:], totals)
            if dealt + from_bits(buckets[rank * width + LEVEL_SIDE]) > bar * MARGIN:
                continue
        turned = False
        # Back to a level that has a set left to try.
        while 1 << (rank - 1) >= 2 * n_lanes() * piece.of and not turned:
            rank -= 1
            move_level(
                sets[(choices >> rank & 1) * width :],
                buckets[level_at(buckets, width, rank) * width :],
                -1,
                channels,
            )
            choices ^= 1 << rank
            turned = choices >> rank & 1 == 1
        if not turned:
            break
    best, best_step = best_of_lanes(best, best_step)
    sync_lanes()
    if lane() == 0:
        carried[0], carried[1] = to_bits(best), best_step
    if lane() == 0 and piece.number + 1 == piece.of:
        for level in range(n_levels):
            buckets[level * width + LEVEL_SIDE] = 2 * ((best_step ^ (best_step >> 1)) >> level & 1) - 1
