"""The best division of a factor's levels, found from their sums.

A back end fills one bucket for each level in the segment with the sums of the entries *before* that
level, and one more with the totals. These rules turn those into each level's own sums, and leave
each level's side in its bucket. Missing values that take part in the search get the bucket after the levels'.
"""

from ..blocks import Array, Record
from ..compiling import inline_rule, rule
from ..records import (
    AGREEMENT,
    ANOVA,
    GRADIENT,
    LEFT,
    LEVEL_AMOUNTS,
    LEVEL_COUNT,
    LEVEL_MASS,
    LEVEL_ORDER,
    LEVEL_POSITION,
    LEVEL_SIDE,
    NOWHERE,
    RIGHT,
)
from ..work import Work
from .arithmetic import TOLERANCE, from_bits, rounded, sort_strided, to_bits
from .cuts import Sums, missing_sums
from .lanes import lane, product, sync_lanes
from .level_sets import KEY_STEP, SHARED_SETS, clear_set, gain_of_set, level_at, move_level
from .subsets import Piece, choose_subset
from .windows import COUNT, Segment, buckets_of, tree_of

_OUTSIDE, _INSIDE = -1, 1
_POWER_STEPS = 40
_MOST_SWEEPS = 50


@rule
def _separate(buckets: Array, width: int, n_filled: int, channels: int, totals: Array) -> int:
    """Turn running sums into the sums of each level that has a searched row. Return their number."""
    for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + channels):
        totals[column] = buckets[n_filled * width + column]
    n_levels = 0
    for filled in range(n_filled):
        before, bucket = buckets[filled * width :], buckets[n_levels * width :]
        if before[width + LEVEL_COUNT] != before[LEVEL_COUNT]:
            bucket[LEVEL_POSITION], bucket[LEVEL_SIDE] = before[LEVEL_POSITION], _OUTSIDE
            for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + channels):
                bucket[column] = before[width + column] - before[column]
            n_levels += 1
    return n_levels


@inline_rule
def _set_missing_aside(work: Work, node: int, segment: Segment, bucket: Array, totals: Array) -> int:
    """If missing values take part, fill their bucket, add them to the totals and return 1."""
    present = Sums(totals[LEVEL_COUNT], totals[LEVEL_MASS], totals[LEVEL_AMOUNTS])
    missing = missing_sums(work, node, segment, present)
    if missing.n_rows == 0:
        return 0
    bucket[LEVEL_COUNT], bucket[LEVEL_MASS], bucket[LEVEL_AMOUNTS] = (
        missing.n_rows,
        missing.mass,
        missing.amount,
    )
    bucket[LEVEL_SIDE] = _OUTSIDE
    move_level(totals, bucket, _INSIDE, 1)
    return 1


@inline_rule
def _share(bucket: Array, channel: int) -> float:
    return bucket[LEVEL_AMOUNTS + channel] / max(bucket[LEVEL_MASS], 1)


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
            pull = _project(bucket, totals, axis, channels) * bucket[LEVEL_MASS]
            for channel in range(channels):
                term = product(pull, _share(bucket, channel) - _share(totals, channel))
                next_axis[channel] = to_bits(from_bits(next_axis[channel]) + term)
        longest = 1e-300
        for channel in range(channels):
            longest = max(longest, abs(from_bits(next_axis[channel])))
        for channel in range(channels):
            axis[channel] = to_bits(from_bits(next_axis[channel]) / longest)


@inline_rule
def _smoothed_excess(work: Work, node: int, bucket: Array, totals: Array) -> float:
    """How far a level's step lies from the node's. Smoothing leaves rare levels near the middle."""
    smoothing = product(tree_of(work, node).smoothing, work.fronts[node].mass_scale)
    expected = product(_share(totals, 0), float(bucket[LEVEL_MASS]))
    return (bucket[LEVEL_AMOUNTS] - expected) / (bucket[LEVEL_MASS] + smoothing)


@rule
def _order_levels(
    work: Work, node: int, channels: int, buckets: Array, n_levels: int, scratch: Array
) -> None:
    """Order the levels by mean, by smoothed step, or along the principal axis."""
    width, totals = work.bucket_width, scratch
    if channels > 1:
        _find_principal_axis(buckets, width, n_levels, channels, scratch)
    largest = 1e-280
    for level in range(n_levels):
        bucket = buckets[level * width :]
        if channels > 1:
            key = _project(bucket, totals, scratch[width:], channels)
        elif work.method == GRADIENT:
            key = _smoothed_excess(work, node, bucket, totals)
        else:
            key = _share(bucket, 0) if work.method == ANOVA else -_share(bucket, 0)
        bucket[LEVEL_ORDER], largest = to_bits(key), max(largest, abs(key))
    order = buckets[LEVEL_ORDER:]
    for level in range(n_levels):  # keys that agree to 36 bits keep level order
        steps = int(product(from_bits(order[level * width]) / largest, 2.0**36) + (2.0**36 + 0.5))
        order[level * width] = steps * KEY_STEP + level
    sort_strided(order, n_levels, width)


@rule
def _choose_prefix(
    segment: Segment, buckets: Array, width: int, n_levels: int, n_missing: int, scratch: Array
) -> None:
    """Mark the first best prefix of the order, without the missing values and then with them."""
    totals, members, missing = scratch, scratch[SHARED_SETS * width :], buckets[n_levels * width :]
    best, best_size, best_takes_missing = 0.0, 0, 0
    for takes_missing in range(1 + n_missing):
        clear_set(members, segment.channels)
        if takes_missing:
            move_level(members, missing, _INSIDE, 1)
        for size in range(n_levels):
            gain, _ = gain_of_set(segment, members, totals, best)
            if rounded(gain) > rounded(best):
                best, best_size, best_takes_missing = gain, size, takes_missing
            move_level(members, buckets[level_at(buckets, width, size) * width :], _INSIDE, segment.channels)
    for rank in range(best_size):
        buckets[level_at(buckets, width, rank) * width + LEVEL_SIDE] = _INSIDE
    if best_takes_missing:
        missing[LEVEL_SIDE] = _INSIDE


@rule
def _settle(
    segment: Segment, buckets: Array, width: int, n_levels: int, scratch: Array, sweeps: int
) -> float:
    """Move single levels while that gains, turn the marks into sides, and return the gain."""
    totals, members, channels = scratch, scratch[SHARED_SETS * width :], segment.channels
    clear_set(members, channels)
    for level in range(n_levels):
        if buckets[level * width + LEVEL_SIDE] == _INSIDE:
            move_level(members, buckets[level * width :], _INSIDE, channels)
    best, best_side = gain_of_set(segment, members, totals, 0.0)
    for _ in range(sweeps):
        before = best
        for level in range(n_levels):
            bucket = buckets[level * width :]
            move_level(members, bucket, -bucket[LEVEL_SIDE], channels)
            gain, side = gain_of_set(segment, members, totals, best)
            if rounded(gain) > rounded(best):
                best, best_side, bucket[LEVEL_SIDE] = gain, side, -bucket[LEVEL_SIDE]
            else:
                move_level(members, bucket, bucket[LEVEL_SIDE], channels)
        if best == before:
            break
    for level in range(n_levels):
        buckets[level * width + LEVEL_SIDE] *= best_side
    return best


@rule
def _follow_primary(tree: Record, buckets: Array, width: int, n_levels: int, totals: Array) -> float:
    """Send each level the way most of its weight goes. Return the weight that agrees, or 0."""
    usual_side = LEFT if totals[LEVEL_AMOUNTS] > TOLERANCE * totals[LEVEL_MASS] else RIGHT
    agreement = n_sent_left = n_agreeing = 0
    for level in range(n_levels):
        bucket = buckets[level * width :]
        lead, count, n_left = bucket[LEVEL_AMOUNTS], bucket[LEVEL_COUNT] & COUNT, bucket[LEVEL_COUNT] >> 32
        side = usual_side if abs(lead) <= TOLERANCE * bucket[LEVEL_MASS] else LEFT if lead > 0 else RIGHT
        bucket[LEVEL_SIDE] = side
        agreement += (bucket[LEVEL_MASS] + side * lead) >> 1
        n_sent_left += count if side == LEFT else 0
        n_agreeing += n_left if side == LEFT else count - n_left
    part = n_agreeing if tree.rpart_surrogates else n_sent_left
    return float(agreement) if min(part, (totals[LEVEL_COUNT] & COUNT) - part) >= 2 else 0.0


@rule
def divide_levels(
    work: Work, node: int, variable: int, segment: Segment, bar: float, scratch: Array, piece: Piece
) -> None:
    """Set the candidate of a factor, whose `position` says how many buckets are filled.

    All lanes must enter, for each piece in turn, with the same scratch.
    A gain well under `bar` may come as 0.
    """
    tree, buckets, width = tree_of(work, node), buckets_of(work, node, variable), work.bucket_width
    candidate, totals = work.candidates[work.fronts[node].candidates + variable], scratch
    if lane() == 0 and piece.number == 0:
        candidate.position = _separate(buckets, width, candidate.position + 0, segment.channels, totals)
    sync_lanes()
    n_levels = candidate.position + 0
    exhaustive = segment.channels > 1 and n_levels <= tree.max_exact_levels
    if n_levels > 1 and exhaustive:
        choose_subset(work, segment, buckets, n_levels, bar, scratch, piece)
    if lane() != 0 or piece.number + 1 < piece.of:
        return
    candidate.gain, candidate.low_side, candidate.missing_side = 0.0, LEFT, NOWHERE
    candidate.exact, candidate.count = exhaustive or segment.channels == 1, totals[LEVEL_COUNT] & COUNT
    candidate.total_mass, candidate.total_amount = totals[LEVEL_MASS], totals[LEVEL_AMOUNTS]
    n_missing = _set_missing_aside(work, node, segment, buckets[n_levels * width :], totals)
    if segment.family == AGREEMENT:
        candidate.gain = _follow_primary(tree, buckets, width, n_levels, totals)
    elif n_levels + n_missing > 1:
        if not exhaustive:
            _order_levels(work, node, segment.channels, buckets, n_levels, scratch)
            _choose_prefix(segment, buckets, width, n_levels, n_missing, scratch)
        sweeps = 0 if candidate.exact else _MOST_SWEEPS
        candidate.gain = _settle(segment, buckets, width, n_levels + n_missing, scratch, sweeps)
        if n_missing:
            candidate.missing_side = buckets[n_levels * width + LEVEL_SIDE]
