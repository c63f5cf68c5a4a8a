"""The gain of dividing a set of rows in two, and cheap bounds on it.

In one channel the low side has the sum `amount` and the base `low`, and the other side has `rest`
and `high`. All four come from exact integer sums. The formulas are symmetric in the two sides, so a
partition has one gain however it is reached. The bounds also take the CPU's vectors of floats.
"""

from typing import Any

from ..blocks import Array
from ..compiling import inline_rule, rule
from ..records import AGREEMENT, LEFT, RIGHT, SQUARES, TWO_CLASS_ENTROPY
from .arithmetic import TOLERANCE, log, rounded
from .lanes import product

# A bound is compared with this share of the best gain, so that rounding never hides a tie.
MARGIN = 1 - 1e-9
# An entropy can be out by this share of its total amount, so its bounds allow for that.
LOG_ROUNDING = 1e-15


@inline_rule
def cross_of(amount: Any, rest: Any, low: Any, high: Any) -> Any:
    """The difference of the two sides' means, times both their bases."""
    return product(amount, high) - product(rest, low)


@inline_rule
def _entropy_term(amount: float, total: float, side: float, base: float) -> float:
    return product(amount, log(product(amount, base) / product(total, side))) if amount else 0.0


@rule
def _entropy(amount: float, rest: float, low: float, high: float) -> float:
    total, base = amount + rest, low + high
    return _entropy_term(amount, total, low, base) + _entropy_term(rest, total, high, base)


@inline_rule
def _entropy_fraction(amount: Any, rest: Any, low: Any, high: Any) -> tuple[Any, Any]:
    cross, total = cross_of(amount, rest, low, high), amount + rest
    left, right = total * low, total * high
    left_divisor, right_divisor = left * (6 * left + 4 * cross), right * (6 * right - 4 * cross)
    dividend = (3 * left + cross) * right_divisor + (3 * right - cross) * left_divisor
    divisor = left_divisor * right_divisor * (low + high)
    return cross * cross * dividend + LOG_ROUNDING * total * divisor, divisor


@inline_rule
def entropy_bound(amount: Any, rest: Any, low: Any, high: Any) -> Any:
    """At least `_entropy`, and close to it, by ln(1 + x) <= x (6 + x) / (6 + 4x). NaN if the total is 0."""
    dividend, divisor = _entropy_fraction(amount, rest, low, high)
    return dividend / divisor


@inline_rule
def single_bound(family: int, amount: Any, rest: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """At least the gain in one channel, and for SQUARES the gain itself.

    It comes as a dividend and a divisor, since most cuts are ruled out without dividing.
    """
    if family == SQUARES:
        cross = cross_of(amount, rest, low, high)
        return cross * cross, low * high * (low + high)
    dividend, divisor = _entropy_fraction(amount, rest, low, high)
    if family == TWO_CLASS_ENTROPY:
        return dividend + divisor * entropy_bound(low - amount, high - rest, low, high), divisor
    return dividend, divisor


@inline_rule
def add_channel(
    family: int, channel: int, amount: int, total: int, low: int, base: int, gain: float, lean: float
) -> tuple[float, float]:
    """Add one class to a running gain, and to the lean: the low side's mean class less the other's."""
    sums = float(amount), float(total - amount), float(low), float(base - low)
    cross = cross_of(*sums)
    gain += product(cross, cross) if family == SQUARES else _entropy(*sums)
    return gain, lean + product(float(channel), cross + product(TOLERANCE, abs(cross)))


@inline_rule
def sum_channels(family: int, gain: float, lean: float, low: int, base: int) -> tuple[float, int]:
    """Finish what `add_channel` began: the gain, and the side to which the low rows go."""
    if family == SQUARES:
        gain /= float(low) * float(base - low) * float(base)
    return max(gain, 0.0), LEFT if lean < 0 else RIGHT


@inline_rule
def single_gain(family: int, amount: int, total: int, low: int, base: int, best: float) -> tuple[float, int]:
    """The gain in one channel, and the side of the low rows. A gain well under `best` may come as 0."""
    if family == AGREEMENT:  # amounts are weights, signed by the primary split's direction
        lead = 2 * amount - total
        return float((base + abs(lead)) >> 1), LEFT if lead >= 0 else RIGHT
    sums = float(amount), float(total - amount), float(low), float(base - low)
    dividend, divisor = single_bound(family, *sums)
    if not dividend > best * MARGIN * divisor:
        return 0.0, RIGHT
    cross = cross_of(*sums)
    gain = product(cross, cross) if family == SQUARES else _entropy(*sums)
    if family == TWO_CLASS_ENTROPY:
        gain += _entropy(float(low - amount), float(base - low - total + amount), sums[2], sums[3])
    return sum_channels(family, gain, cross, low, base)


@rule
def gain_of(
    family: int, channels: int, amounts: Array, totals: Array, low: int, base: int, best: float
) -> tuple[float, int]:
    """`single_gain` for any number of channels."""
    if channels == 1:
        return single_gain(family, amounts[0], totals[0], low, base, best)
    bound, bases = 0.0, (float(low), float(base - low))
    for channel in range(channels):
        amount, rest = float(amounts[channel]), float(totals[channel] - amounts[channel])
        if family == SQUARES:
            bound += cross_of(amount, rest, *bases) ** 2
        elif totals[channel]:
            bound += entropy_bound(amount, rest, *bases)
    if not bound > best * MARGIN * (bases[0] * bases[1] * float(base) if family == SQUARES else 1.0):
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
