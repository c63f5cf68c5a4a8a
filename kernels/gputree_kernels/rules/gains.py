"""The gain of dividing a set of rows in two, and bounds on it.

In every function the low side has the base `low` out of `base`, and in one channel the amount
`amount` out of `total`. All four are exact integer sums. The formulas are symmetric in the two
sides, so that a partition has one gain however it is reached.
"""

from ..blocks import Array
from ..compiling import inline_rule, rule
from ..records import AGREEMENT, ENTROPY, LEFT, RIGHT, SQUARES, TWO_CLASS_ENTROPY
from .arithmetic import TOLERANCE, log, rounded
from .lanes import product

# A bound is compared with this share of the best gain, so that rounding never hides a tie.
MARGIN = 1 - 1e-9


@inline_rule
def _cross(amount: int, total: int, low: int, base: int) -> float:
    """The difference of the two sides' means, times both their bases."""
    return product(float(amount), float(base - low)) - product(float(total - amount), float(low))


@inline_rule
def _entropy_term(amount: int, total: int, side: int, base: int) -> float:
    if amount == 0:
        return 0.0
    return product(
        float(amount), log(product(float(amount), float(base)) / product(float(total), float(side)))
    )


@rule
def _entropy(amount: int, total: int, low: int, base: int) -> float:
    return _entropy_term(amount, total, low, base) + _entropy_term(total - amount, total, base - low, base)


@inline_rule
def add_channel(
    family: int, channel: int, amount: int, total: int, low: int, base: int, gain: float, lean: float
) -> tuple[float, float]:
    """Add one class to a running gain, and to the lean: the low side's mean class less the other's."""
    cross = _cross(amount, total, low, base)
    gain += product(cross, cross) if family == SQUARES else _entropy(amount, total, low, base)
    return gain, lean + product(float(channel), cross + product(TOLERANCE, abs(cross)))


@inline_rule
def sum_channels(family: int, gain: float, lean: float, low: int, base: int) -> tuple[float, int]:
    """Finish what `add_channel` began: the gain, and the side to which the low rows go."""
    if family == SQUARES:
        gain /= float(low) * float(base - low) * float(base)
    return max(gain, 0.0), LEFT if lean < 0 else RIGHT


@inline_rule
def channel_bound(
    family: int, is_class: bool, least: int, most: int, total: int, first: int, last: int, base: int
) -> float:
    """No cut of a run gains more than this from one channel. The result may be infinite or NaN.

    Over the run the low side's amount stays in [least, most], and its base in [first, last].
    """
    if family == AGREEMENT:
        return 0.5 * float(base + max(2 * most - total, total - 2 * least))
    mean = total / base
    # How far the amount can be above and below its expectation. A class's amount is part of the base.
    inside = most - least if is_class else 0
    above = most - mean * (first + inside if mean >= 0 else last)
    below = mean * (last - inside if mean >= 0 else first) - least
    excess = max(above, below) + 1e-15 * (abs(most) + abs(least) + abs(total))
    if family == SQUARES:
        spread = min(float(first) * float(base - first), float(last) * float(base - last))
        return excess * excess * base / spread
    if total == 0:
        return 0.0
    # d ln(d / e) - (d - e) <= (d - e)^2 / (e + min(d, e))
    low, high = mean * first, mean * (base - last)
    return excess * excess * (1 / (low + min(least, low)) + 1 / (high + min(total - most, high)))


@inline_rule
def single_bound(
    family: int, is_class: bool, least: int, most: int, total: int, first: int, last: int, base: int
) -> float:
    """`channel_bound` for all of a one-channel gain."""
    bound = channel_bound(family, is_class, least, most, total, first, last, base)
    if family == TWO_CLASS_ENTROPY:
        bound += channel_bound(family, True, first - least, last - most, base - total, first, last, base)
    return bound


@inline_rule
def single_gain(family: int, amount: int, total: int, low: int, base: int, best: float) -> tuple[float, int]:
    """The gain in one channel, and the side of the low rows. A gain well under `best` may come as 0."""
    if family == AGREEMENT:  # amounts are weights, signed by the primary split's direction
        lead = 2 * amount - total
        return float((base + abs(lead)) >> 1), LEFT if lead >= 0 else RIGHT
    if low == 0 or low == base:
        return 0.0, RIGHT
    cross = _cross(amount, total, low, base)
    if family == SQUARES:
        gain = product(cross, cross)
        if gain < best * MARGIN * float(low) * float(base - low) * float(base):
            return 0.0, RIGHT
    else:
        if single_bound(family, False, amount, amount, total, low, low, base) < best * MARGIN:
            return 0.0, RIGHT
        gain = _entropy(amount, total, low, base)
        if family == TWO_CLASS_ENTROPY:
            gain += _entropy(low - amount, base - total, low, base)
    return sum_channels(family, gain, cross, low, base)


@rule
def gain_of(
    family: int, channels: int, amounts: Array, totals: Array, low: int, base: int, best: float
) -> tuple[float, int]:
    """`single_gain` for any number of channels."""
    if channels == 1:
        return single_gain(family, amounts[0], totals[0], low, base, best)
    if low == 0 or low == base:
        return 0.0, RIGHT
    bound = 0.0
    if family == ENTROPY:
        for channel in range(channels):
            amount = amounts[channel]
            bound += channel_bound(ENTROPY, False, amount, amount, totals[channel], low, low, base)
    else:
        for channel in range(channels):
            bound += _cross(amounts[channel], totals[channel], low, base) ** 2
        bound /= float(low) * float(base - low) * float(base)
    if bound < best * MARGIN:
        return 0.0, RIGHT
    gain = lean = 0.0
    for channel in range(channels):
        gain, lean = add_channel(family, channel, amounts[channel], totals[channel], low, base, gain, lean)
    return sum_channels(family, gain, lean, low, base)


@inline_rule
def beats(gain: float, place: int, best: float, best_place: int) -> bool:
    """The total order on candidates: by rounded gain, then the lowest place."""
    key, best_key = rounded(gain), rounded(best)
    return key > best_key or (key == best_key and place < best_place)
