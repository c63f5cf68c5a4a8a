"""The best division of a factor's levels, found from their sums.

A back end fills one bucket for each level in the segment with the sums of the entries *before* that
level, and one more with the totals. These rules turn those into each level's own sums, and leave
each level's side in its bucket.
"""

from ..blocks import Array, Record
from ..compiling import inline_rule, rule
from ..records import (
    AGREEMENT,
    ANOVA,
    LEFT,
    LEVEL_AMOUNTS,
    LEVEL_BASE,
    LEVEL_COUNT,
    LEVEL_ORDER,
    LEVEL_POSITION,
    LEVEL_SIDE,
    RIGHT,
    SQUARES,
)
from ..work import Work
from .arithmetic import TOLERANCE, best_of_lanes, from_bits, rounded, sort_strided, to_bits
from .gains import MARGIN, beats, gain_of
from .lanes import from_first_lane, lane, n_lanes, product, sync_lanes
from .windows import COUNT, Segment, buckets_of, tree_of

# A set of levels has the layout of a bucket. Scratch holds SHARED_SETS of them, then each lane's.
SHARED_SETS, SETS_PER_LANE = 3, 2
_LEVELS = 2**17  # a sort key ends in the number of its bucket
_OUTSIDE, _INSIDE = -1, 1
_POWER_STEPS = 40
_MOST_SWEEPS = 50


@inline_rule
def _move(members: Array, bucket: Array, sign: int, channels: int) -> None:
    """Add a level to a set, or with the sign -1 take it out."""
    for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + channels):
        members[column] += sign * bucket[column]


@inline_rule
def _clear(members: Array, channels: int) -> None:
    for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + channels):
        members[column] = 0


@inline_rule
def _gain_of_set(segment: Segment, members: Array, totals: Array, best: float) -> tuple[float, int]:
    if min(members[LEVEL_COUNT], totals[LEVEL_COUNT] - members[LEVEL_COUNT]) < segment.minbucket:
        return 0.0, RIGHT
    amounts, base = members[LEVEL_AMOUNTS:], totals[LEVEL_BASE]
    return gain_of(
        segment.family, segment.channels, amounts, totals[LEVEL_AMOUNTS:], members[LEVEL_BASE], base, best
    )


@rule
def _separate(buckets: Array, width: int, n_runs: int, channels: int, totals: Array) -> int:
    """Turn running sums into the sums of each level that has a searched row. Return their number."""
    for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + channels):
        totals[column] = buckets[n_runs * width + column]
    n_levels = 0
    for run in range(n_runs):
        before, bucket = buckets[run * width :], buckets[n_levels * width :]
        if before[width + LEVEL_COUNT] != before[LEVEL_COUNT]:
            bucket[LEVEL_POSITION], bucket[LEVEL_SIDE] = before[LEVEL_POSITION], _OUTSIDE
            for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + channels):
                bucket[column] = before[width + column] - before[column]
            n_levels += 1
    return n_levels


@inline_rule
def _share(bucket: Array, channel: int) -> float:
    return bucket[LEVEL_AMOUNTS + channel] / max(bucket[LEVEL_BASE], 1)


@rule
def _project(bucket: Array, totals: Array, axis: Array, channels: int) -> float:
    """How far a level's class shares lie from the whole's, along an axis kept as float bits."""
    along = 0.0
    for channel in range(channels):
        along += product(_share(bucket, channel) - _share(totals, channel), from_bits(axis[channel]))
    return along


@rule
def _find_principal_axis(buckets: Array, width: int, n_levels: int, channels: int, scratch: Array) -> None:
    """Leave the first principal component of the levels' class shares in the second set."""
    totals, axis, next_axis = scratch, scratch[width:], scratch[2 * width :]
    for channel in range(channels):
        axis[channel] = to_bits(1 / (channel + 1.618))  # any direction without a symmetry will do
    for _ in range(_POWER_STEPS):
        for channel in range(channels):
            next_axis[channel] = 0
        for level in range(n_levels):
            bucket = buckets[level * width :]
            pull = _project(bucket, totals, axis, channels) * bucket[LEVEL_BASE]
            for channel in range(channels):
                term = product(pull, _share(bucket, channel) - _share(totals, channel))
                next_axis[channel] = to_bits(from_bits(next_axis[channel]) + term)
        longest = 1e-300
        for channel in range(channels):
            longest = max(longest, abs(from_bits(next_axis[channel])))
        for channel in range(channels):
            axis[channel] = to_bits(from_bits(next_axis[channel]) / longest)


@rule
def _choose_prefix(work: Work, segment: Segment, buckets: Array, n_levels: int, scratch: Array) -> None:
    """Order the levels by mean, or along the principal axis, and mark the first best prefix."""
    width, channels, totals = work.bucket_width, segment.channels, scratch
    if channels > 1:
        _find_principal_axis(buckets, width, n_levels, channels, scratch)
    largest = 1e-280
    for level in range(n_levels):
        bucket = buckets[level * width :]
        if channels > 1:
            key = _project(bucket, totals, scratch[width:], channels)
        else:
            key = _share(bucket, 0) if work.method == ANOVA else -_share(bucket, 0)
        bucket[LEVEL_ORDER], largest = to_bits(key), max(largest, abs(key))
    order = buckets[LEVEL_ORDER:]
    for level in range(n_levels):  # keys that agree to 36 bits keep level order
        steps = int(product(from_bits(order[level * width]) / largest, 2.0**36) + (2.0**36 + 0.5))
        order[level * width] = steps * _LEVELS + level
    sort_strided(order, n_levels, width)
    members, best, best_size = scratch[SHARED_SETS * width :], 0.0, 0
    _clear(members, channels)
    for rank in range(n_levels - 1):
        _move(members, buckets[_level_at(buckets, width, rank) * width :], _INSIDE, channels)
        gain, _ = _gain_of_set(segment, members, totals, best)
        if rounded(gain) > rounded(best):
            best, best_size = gain, rank + 1
    for rank in range(best_size):
        buckets[_level_at(buckets, width, rank) * width + LEVEL_SIDE] = _INSIDE


@inline_rule
def _departure(segment: Segment, members: Array, totals: Array) -> float:
    """At least what a set adds to the gain of any partition in which it is one of the parts."""
    if members[LEVEL_BASE] == 0:
        return 0.0
    share, departure = members[LEVEL_BASE] / totals[LEVEL_BASE], 0.0
    for column in range(LEVEL_AMOUNTS, LEVEL_AMOUNTS + segment.channels):
        expected = share * totals[column]
        excess = members[column] - expected
        if segment.family == SQUARES:
            departure += excess * excess
        elif expected > 0:  # by the inequality of `entropy_bound`
            departure += excess * excess * (3 * expected + excess) / (expected * (6 * expected + 4 * excess))
    return departure / members[LEVEL_BASE] if segment.family == SQUARES else departure


@inline_rule
def _level_at(buckets: Array, width: int, rank: int) -> int:
    return buckets[rank * width + LEVEL_ORDER] & (_LEVELS - 1)


@rule
def _rank_by_departure(segment: Segment, buckets: Array, width: int, n_levels: int, totals: Array) -> None:
    """Order the levels, the most telling first. Leave at each rank the departures of it and all after."""
    for level in range(n_levels):
        key = -to_bits(_departure(segment, buckets[level * width :], totals))
        buckets[level * width + LEVEL_ORDER] = key & ~(_LEVELS - 1) | level
    sort_strided(buckets[LEVEL_ORDER:], n_levels, width)
    remaining = 1e-14 * totals[LEVEL_BASE]  # for rounding
    for rank in range(n_levels - 1, -1, -1):
        remaining += _departure(segment, buckets[_level_at(buckets, width, rank) * width :], totals)
        buckets[rank * width + LEVEL_SIDE] = to_bits(remaining)


@rule
def _gray_step(buckets: Array, width: int, n_levels: int, choices: int) -> int:
    """The step at which rpart, going through subsets in Gray order, meets a partition. That settles ties."""
    subset = 0
    for rank in range(n_levels):
        subset |= (choices >> rank & 1) << _level_at(buckets, width, rank)
    if subset >> (n_levels - 1):
        subset ^= (1 << n_levels) - 1
    for power in range(5):
        subset ^= subset >> (1 << power)
    return subset


@rule
def _choose_subset(
    segment: Segment, buckets: Array, width: int, n_levels: int, bar: float, scratch: Array
) -> None:
    """Mark the best of all subsets, by branch and bound.

    Levels are dealt to two sets, one after another. No way of dealing the rest gains more than leaving
    each in a part of its own, so the search turns back once even that falls short of the best so far.
    Bit r of `choices` is the set of the level of rank r. A lane's number fixes the bits after the first.
    """
    totals, sets, channels = (
        scratch,
        scratch[(SHARED_SETS + SETS_PER_LANE * lane()) * width :],
        segment.channels,
    )
    if lane() == 0:
        _rank_by_departure(segment, buckets, width, n_levels, totals)
    sync_lanes()
    _clear(sets, channels)
    _clear(sets[width:], channels)
    best, best_step, choices, rank = 0.0, 0, 2 * lane(), 0
    while 2 * lane() >> n_levels == 0:
        _move(
            sets[(choices >> rank & 1) * width :],
            buckets[_level_at(buckets, width, rank) * width :],
            1,
            channels,
        )
        rank += 1
        if rank == n_levels:
            gain, _ = _gain_of_set(segment, sets, totals, bar)
            if gain > 0:
                step = _gray_step(buckets, width, n_levels, choices)
                if beats(gain, step, best, best_step):
                    best, best_step, bar = gain, step, max(bar, gain)
        else:
            dealt = _departure(segment, sets, totals) + _departure(segment, sets[width:], totals)
            if dealt + from_bits(buckets[rank * width + LEVEL_SIDE]) > bar * MARGIN:
                continue
        turned = False
        while 1 << (rank - 1) >= 2 * n_lanes() and not turned:  # back to a level that has a set left to try
            rank -= 1
            _move(
                sets[(choices >> rank & 1) * width :],
                buckets[_level_at(buckets, width, rank) * width :],
                -1,
                channels,
            )
            choices ^= 1 << rank
            turned = choices >> rank & 1 == 1
        if not turned:
            break
    _, best_step = best_of_lanes(best, best_step)
    sync_lanes()
    if lane() == 0:
        for level in range(n_levels):
            buckets[level * width + LEVEL_SIDE] = 2 * ((best_step ^ (best_step >> 1)) >> level & 1) - 1


@rule
def _settle(
    segment: Segment, buckets: Array, width: int, n_levels: int, scratch: Array, sweeps: int
) -> float:
    """Move single levels while that gains, turn the marks into sides, and return the gain."""
    totals, members, channels = scratch, scratch[SHARED_SETS * width :], segment.channels
    _clear(members, channels)
    for level in range(n_levels):
        if buckets[level * width + LEVEL_SIDE] == _INSIDE:
            _move(members, buckets[level * width :], _INSIDE, channels)
    best, best_side = _gain_of_set(segment, members, totals, 0.0)
    for _ in range(sweeps):
        before = best
        for level in range(n_levels):
            bucket = buckets[level * width :]
            _move(members, bucket, -bucket[LEVEL_SIDE], channels)
            gain, side = _gain_of_set(segment, members, totals, best)
            if rounded(gain) > rounded(best):
                best, best_side, bucket[LEVEL_SIDE] = gain, side, -bucket[LEVEL_SIDE]
            else:
                _move(members, bucket, bucket[LEVEL_SIDE], channels)
        if best == before:
            break
    for level in range(n_levels):
        buckets[level * width + LEVEL_SIDE] *= best_side
    return best


@rule
def _follow_primary(tree: Record, buckets: Array, width: int, n_levels: int, totals: Array) -> float:
    """Send each level the way most of its weight goes. Return the weight that agrees, or 0."""
    usual_side = LEFT if totals[LEVEL_AMOUNTS] > TOLERANCE * totals[LEVEL_BASE] else RIGHT
    agreement = n_sent_left = n_agreeing = 0
    for level in range(n_levels):
        bucket = buckets[level * width :]
        lead, count, n_left = bucket[LEVEL_AMOUNTS], bucket[LEVEL_COUNT] & COUNT, bucket[LEVEL_COUNT] >> 32
        side = usual_side if abs(lead) <= TOLERANCE * bucket[LEVEL_BASE] else LEFT if lead > 0 else RIGHT
        bucket[LEVEL_SIDE] = side
        agreement += (bucket[LEVEL_BASE] + side * lead) >> 1
        n_sent_left += count if side == LEFT else 0
        n_agreeing += n_left if side == LEFT else count - n_left
    part = n_agreeing if tree.rpart_surrogates else n_sent_left
    return float(agreement) if min(part, (totals[LEVEL_COUNT] & COUNT) - part) >= 2 else 0.0


@rule
def divide_levels(
    work: Work, node: int, variable: int, segment: Segment, n_runs: int, bar: float, scratch: Array
) -> None:
    """Set the candidate of a factor from its filled buckets. All lanes must enter.

    A gain well under `bar` may come as 0.
    """
    tree, buckets, width = tree_of(work, node), buckets_of(work, node, variable), work.bucket_width
    totals, n_levels = scratch, 0
    if lane() == 0:
        n_levels = _separate(buckets, width, n_runs, segment.channels, totals)
    sync_lanes()
    n_levels = from_first_lane(n_levels)
    exact = segment.channels == 1 or n_levels <= tree.max_exact_levels
    if n_levels > 1 and segment.channels > 1 and exact:
        _choose_subset(segment, buckets, width, n_levels, bar, scratch)
    if lane() == 0:
        candidate = work.candidates[work.fronts[node].candidates + variable]
        candidate.gain = 0.0
        if segment.family == AGREEMENT:
            candidate.gain = _follow_primary(tree, buckets, width, n_levels, totals)
        elif n_levels > 1:
            if segment.channels == 1 or not exact:
                _choose_prefix(work, segment, buckets, n_levels, scratch)
            candidate.gain = _settle(segment, buckets, width, n_levels, scratch, 0 if exact else _MOST_SWEEPS)
        candidate.position, candidate.exact, candidate.low_side = n_levels, exact, LEFT
        candidate.count = totals[LEVEL_COUNT] & COUNT
        candidate.total_base, candidate.total_amount = totals[LEVEL_BASE], totals[LEVEL_AMOUNTS]
    sync_lanes()
