"""The gain of dividing a set of rows in two, and cheap bounds on it.

Each side has a mass, and in each channel an amount; `mass` and `amount` are those of both sides. All
come from exact integer sums. The formulas are symmetric in the two sides, so a partition has one gain
however it is reached. The bounds also take the CPU's vectors of floats.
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
def cross_of(amount_low: Any, amount_high: Any, mass_low: Any, mass_high: Any) -> Any:
    """The difference of the two sides' means, times both their masses."""
    return product(amount_low, mass_high) - product(amount_high, mass_low)


@inline_rule
def _entropy_term(own_amount: float, amount: float, own_mass: float, mass: float) -> float:
    if not own_amount:
        return 0.0
    return product(own_amount, log(product(own_amount, mass) / product(amount, own_mass)))


@rule
def _entropy(amount_low: float, amount_high: float, mass_low: float, mass_high: float) -> float:
    amount, mass = amount_low + amount_high, mass_low + mass_high
    return _entropy_term(amount_low, amount, mass_low, mass) + _entropy_term(
        amount_high, amount, mass_high, mass
    )


@inline_rule
def _entropy_fraction(amount_low: Any, amount_high: Any, mass_low: Any, mass_high: Any) -> tuple[Any, Any]:
    cross, amount = cross_of(amount_low, amount_high, mass_low, mass_high), amount_low + amount_high
    expected_low, expected_high = amount * mass_low, amount * mass_high
    divisor_low, divisor_high = (
        expected_low * (6 * expected_low + 4 * cross),
        expected_high * (6 * expected_high - 4 * cross),
    )
    dividend = (3 * expected_low + cross) * divisor_high + (3 * expected_high - cross) * divisor_low
    divisor = divisor_low * divisor_high * (mass_low + mass_high)
    return cross * cross * dividend + LOG_ROUNDING * amount * divisor, divisor


@inline_rule
def entropy_bound(amount_low: Any, amount_high: Any, mass_low: Any, mass_high: Any) -> Any:
    """At least `_entropy`, and close to it, by ln(1 + x) <= x (6 + x) / (6 + 4x). NaN if the total is 0."""
    dividend, divisor = _entropy_fraction(amount_low, amount_high, mass_low, mass_high)
    return dividend / divisor


@inline_rule
def single_bound(
    family: int, amount_low: Any, amount_high: Any, mass_low: Any, mass_high: Any
) -> tuple[Any, Any]:
    """At least the gain in one channel, and for SQUARES the gain itself.

    It comes as a dividend and a divisor, since most cuts are ruled out without dividing.
    """
    if family == SQUARES:
        cross = cross_of(amount_low, amount_high, mass_low, mass_high)
        return cross * cross, mass_low * mass_high * (mass_low + mass_high)
    dividend, divisor = _entropy_fraction(amount_low, amount_high, mass_low, mass_high)
    if family == TWO_CLASS_ENTROPY:
        return dividend + divisor * entropy_bound(
            mass_low - amount_low, mass_high - amount_high, mass_low, mass_high
        ), divisor
    return dividend, divisor


@inline_rule
def add_channel(
    family: int,
    channel: int,
    amount_low: int,
    amount: int,
    mass_low: int,
    mass: int,
    gain: float,
    lean: float,
) -> tuple[float, float]:
    """Add one class to a running gain, and to the lean: the low side's mean class less the other's."""
    sums = float(amount_low), float(amount - amount_low), float(mass_low), float(mass - mass_low)
    cross = cross_of(*sums)
    gain += product(cross, cross) if family == SQUARES else _entropy(*sums)
    return gain, lean + product(float(channel), cross + product(TOLERANCE, abs(cross)))


@inline_rule
def sum_channels(family: int, gain: float, lean: float, mass_low: int, mass: int) -> tuple[float, int]:
    """Finish what `add_channel` began: the gain, and the side to which the low rows go."""
    if family == SQUARES:
        gain /= float(mass_low) * float(mass - mass_low) * float(mass)
    return max(gain, 0.0), LEFT if lean < 0 else RIGHT


@inline_rule
def single_gain(
    family: int, amount_low: int, amount: int, mass_low: int, mass: int, best: float
) -> tuple[float, int]:
    """The gain in one channel, and the side of the low rows. A gain well under `best` may come as 0."""
    if family == AGREEMENT:  # amounts are weights, signed by the primary split's direction
        lead = 2 * amount_low - amount
        return float((mass + abs(lead)) >> 1), LEFT if lead >= 0 else RIGHT
    sums = float(amount_low), float(amount - amount_low), float(mass_low), float(mass - mass_low)
    dividend, divisor = single_bound(family, *sums)
    if not dividend > best * MARGIN * divisor:
        return 0.0, RIGHT
    cross = cross_of(*sums)
    gain = product(cross, cross) if family == SQUARES else _entropy(*sums)
    if family == TWO_CLASS_ENTROPY:
        gain += _entropy(
            float(mass_low - amount_low), float(mass - mass_low - amount + amount_low), sums[2], sums[3]
        )
    return sum_channels(family, gain, cross, mass_low, mass)


@rule
def gain_of(
    family: int, channels: int, amounts_low: Array, amounts: Array, mass_low: int, mass: int, best: float
) -> tuple[float, int]:
    """`single_gain` for any number of channels."""
    if channels == 1:
        return single_gain(family, amounts_low[0], amounts[0], mass_low, mass, best)
    bound, masses = 0.0, (float(mass_low), float(mass - mass_low))
    for channel in range(channels):
        amount_low, amount_high = float(amounts_low[channel]), float(amounts[channel] - amounts_low[channel])
        if family == SQUARES:
            bound += cross_of(amount_low, amount_high, *masses) ** 2
        elif amounts[channel]:
            bound += entropy_bound(amount_low, amount_high, *masses)
    if not bound > best * MARGIN * (masses[0] * masses[1] * float(mass) if family == SQUARES else 1.0):
        return 0.0, RIGHT
    gain = lean = 0.0
    for channel in range(channels):
        gain, lean = add_channel(
            family, channel, amounts_low[channel], amounts[channel], mass_low, mass, gain, lean
        )
    return sum_channels(family, gain, lean, mass_low, mass)


@inline_rule
def beats(gain: float, place: int, best: float, best_place: int) -> bool:
    """The total order on candidates: by rounded gain, then the lowest place."""
    key, best_key = rounded(gain), rounded(best)
    return key > best_key or (key == best_key and place < best_place)
