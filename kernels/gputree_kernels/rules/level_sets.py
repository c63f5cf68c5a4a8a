"""Sets of a factor's levels: their sums, and their gain."""

from ..blocks import Array
from ..compiling import inline_rule
from ..records import LEVEL_AMOUNTS, LEVEL_MASS, LEVEL_COUNT, LEVEL_ORDER, RIGHT
from .gains import gain_of
from .windows import Segment

# A set of levels has the layout of a bucket. Scratch holds SHARED_SETS of them, then each lane's.
SHARED_SETS, SETS_PER_LANE = 3, 2
KEY_STEP = 2**17  # a sort key ends in the number of its bucket


@inline_rule
def move_level(members: Array, bucket: Array, sign: int, channels: int) -> None:
    """Add a level to a set, or with the sign -1 take it out."""
    for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + channels):
        members[column] += sign * bucket[column]


@inline_rule
def clear_set(members: Array, channels: int) -> None:
    for column in range(LEVEL_COUNT, LEVEL_AMOUNTS + channels):
        members[column] = 0


@inline_rule
def gain_of_set(segment: Segment, members: Array, totals: Array, best: float) -> tuple[float, int]:
    if min(members[LEVEL_COUNT], totals[LEVEL_COUNT] - members[LEVEL_COUNT]) < segment.minbucket:
        return 0.0, RIGHT
    amounts, mass = members[LEVEL_AMOUNTS:], totals[LEVEL_MASS]
    return gain_of(
        segment.family, segment.channels, amounts, totals[LEVEL_AMOUNTS:], members[LEVEL_MASS], mass, best
    )


@inline_rule
def level_at(buckets: Array, width: int, rank: int) -> int:
    return buckets[rank * width + LEVEL_ORDER] & (KEY_STEP - 1)
