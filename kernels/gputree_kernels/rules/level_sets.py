"""Sets of a factor's levels: their sums, and their gain."""

from ..blocks import Array
from ..compiling import inline_rule
from ..records import LEVEL_AMOUNTS, LEVEL_COUNT, LEVEL_MASS, LEVEL_ORDER, RIGHT
from .cuts import Sums, is_allowed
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
    mass_low, mass = members[LEVEL_MASS] + segment.padding, totals[LEVEL_MASS] + 2 * segment.padding
    if not is_allowed(segment, members[LEVEL_COUNT], mass_low, Sums(totals[LEVEL_COUNT], mass, 0)):
        return 0.0, RIGHT
    amounts_low, amounts = members[LEVEL_AMOUNTS:], totals[LEVEL_AMOUNTS:]
    return gain_of(segment.family, segment.channels, amounts_low, amounts, mass_low, mass, best)


@inline_rule
def level_at(buckets: Array, width: int, rank: int) -> int:
    return buckets[rank * width + LEVEL_ORDER] & (KEY_STEP - 1)
