"""What every search of a segment shares: which cuts are allowed, the sums on each side, and what to skip."""

import math
from typing import Any, NamedTuple

from ..blocks import Array, Record
from ..compiling import inline_rule
from ..records import AGREEMENT, AMOUNT, LEADER, MASS, N_SEARCHED
from ..work import Work
from .arithmetic import TOLERANCE, from_bits, to_bits
from .gains import MARGIN, beats, single_bound
from .lanes import product, raise_to
from .windows import Segment, sums_of, tree_of


class Sums(NamedTuple):
    """Of some rows. With several channels, `amount` is that of any one."""

    n_rows: int
    mass: int
    amount: int


@inline_rule
def plus(a: Sums, b: Sums) -> Sums:
    return Sums(a.n_rows + b.n_rows, a.mass + b.mass, a.amount + b.amount)


@inline_rule
def may_be_a_side(segment: Segment, count: int, mass: int) -> bool:
    """Whether rows with this count and padded mass are enough. A cut is allowed if both its sides are."""
    return (count >= segment.minbucket) & (not segment.on_gradients or mass >= segment.least_mass)


@inline_rule
def is_allowed(segment: Segment, count_low: Any, mass_low: int, whole: Sums) -> bool:
    low = may_be_a_side(segment, count_low, mass_low)
    return low & may_be_a_side(segment, whole.n_rows - count_low, whole.mass - mass_low)


@inline_rule
def missing_sums(work: Work, node: int, segment: Segment, present: Sums) -> Sums:
    """Of the rows without the variable, if the search is to find them a side; otherwise zeros."""
    if not segment.on_gradients:
        return Sums(0, 0, 0)
    sums = sums_of(work, node)
    return Sums(sums[N_SEARCHED] - present.n_rows, sums[MASS] - present.mass, sums[AMOUNT] - present.amount)


@inline_rule
def both_sides(segment: Segment, present: Sums, missing: Sums) -> Sums:
    mass = present.mass + missing.mass + 2 * segment.padding
    return Sums(present.n_rows + missing.n_rows, mass, present.amount + missing.amount)


@inline_rule
def low_side_at_start(segment: Segment, missing: Sums, missing_low: int) -> Sums:
    """What the low side holds before any entry. `missing_low` is 1 to try the missing rows there."""
    mass = missing_low * missing.mass + segment.padding
    return Sums(missing_low * missing.n_rows, mass, missing_low * missing.amount)


@inline_rule
def place_of(position: int, missing_low: int) -> int:
    """Of cuts with equal gains, the one with the lowest place wins."""
    return 2 * position + missing_low


@inline_rule
def keep_if_best(best: Record, gain: float, position: int, side: int, missing_low: int, bar: float) -> bool:
    """Make a cut the candidate if it reaches the bar and beats the one so far, and say so."""
    best_place = place_of(best.position + 0, best.missing_side == best.low_side)
    if gain < bar * MARGIN or not beats(gain, place_of(position, missing_low), best.gain, best_place):
        return False
    best.gain, best.position, best.low_side = gain, position, side
    best.missing_side = side if missing_low else -side
    return True


@inline_rule
def least_agreement(mass: int, amount: int) -> float:
    """A numeric surrogate must do better than sending all its rows one way."""
    return float((mass + abs(amount)) >> 1) * (1 + TOLERANCE)


@inline_rule
def score_of(work: Work, node: int, variable: int, gain: float) -> float:
    """What ranks the variables: the true gain over the cost, or 0 if the gain is too small."""
    front, cost = work.fronts[node], work.numbers[tree_of(work, node).costs + variable]
    return (gain - front.padding_gain) / cost if gain > front.floor else 0.0


@inline_rule
def bar_for(work: Work, node: int, variable: int) -> float:
    """The gain that a variable must reach to matter."""
    front, cost = work.fronts[node], work.numbers[tree_of(work, node).costs + variable]
    return max(front.floor, product(from_bits(sums_of(work, node)[LEADER]), cost) + front.padding_gain)


@inline_rule
def report_gain(work: Work, node: int, variable: int, gain: float) -> None:
    """Raise the other variables' bars, if only the best will be kept. For one lane.

    CPU threads may overwrite each other's leader, which is harmless: each is some variable's score.
    """
    if tree_of(work, node).maxcompete == 0 and work.fronts[node].first_drawn == 0:
        bits, sums = to_bits(score_of(work, node, variable, gain)), sums_of(work, node)
        if bits > sums[LEADER]:
            raise_to(sums, LEADER, bits)


class Stretch(NamedTuple):
    """Consecutive entries: the sums of the low side before them, and their own."""

    mass_before: int
    amount_before: int
    mass: int
    rise: int  # the sum of their positive amounts
    fall: int  # and of the negative ones


@inline_rule
def corner_bound(segment: Segment, stretch: Stretch, whole: Sums, corner: int) -> tuple[float, float]:
    """`single_bound` at one of four corners, the greatest of which bounds every cut in a stretch.

    The sums before each cut lie in a box, and gains are convex. A class's amount is part of the
    mass, which shears the box.
    """
    shear = stretch.rise if segment.class_mask else 0
    amount = stretch.amount_before + (stretch.rise if corner & 1 else stretch.fall)
    mass = stretch.mass_before + shear * (corner & 1) + (stretch.mass - shear) * (corner >> 1)
    return single_bound(
        segment.family, float(amount), float(whole.amount - amount), float(mass), float(whole.mass - mass)
    )


@inline_rule
def may_win(segment: Segment, stretch: Stretch, whole: Sums, bar: float) -> bool:
    """Whether a stretch can hold a cut that reaches the bar, in one channel."""
    if segment.family == AGREEMENT:
        most = 2 * (stretch.amount_before + stretch.rise) - whole.amount
        least = 2 * (stretch.amount_before + stretch.fall) - whole.amount
        return whole.mass + max(most, -least) > 2 * bar * MARGIN
    reaches = False
    for corner in range(4):
        dividend, divisor = corner_bound(segment, stretch, whole, corner)
        reaches |= not dividend < bar * MARGIN * divisor
    return reaches


@inline_rule
def classes_may_win(
    segment: Segment,
    mass_before: int,
    mass: int,
    whole_mass: int,
    amounts: tuple[Array, Array, Array],
    bar: float,
) -> bool:
    """`may_win` for several channels, given their amounts before the stretch, through it, and in all.

    No cut gains more than each class does at its best corner.
    """
    before, through, totals = amounts
    bound = 0.0
    for channel in range(segment.channels):
        stretch = Stretch(mass_before, before[channel], mass, through[channel] - before[channel], 0)
        greatest = 0.0
        for corner in range(4 if totals[channel] else 0):
            dividend, divisor = corner_bound(segment, stretch, Sums(0, whole_mass, totals[channel]), corner)
            greatest = max(greatest, dividend / divisor) if divisor > 0 else math.inf
        bound += greatest
    return not bound < bar * MARGIN
