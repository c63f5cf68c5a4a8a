"""Measuring the nodes of a tree that is grown on gradients and Hessians.

A row's amount is its weighted gradient, and its mass its weighted Hessian. The penalty `l2` leaves no
freedom to centre a node, so all nodes of a tree keep its root's scales.

With G and H for the sums of each side, the gain is

    G_L^2 / (H_L + l2) + G_R^2 / (H_R + l2) - G^2 / (H + l2)

That is the gain of SQUARES when each side's mass is *padded* by l2, less a constant of the node.
"""

from ..blocks import Array
from ..compiling import inline_rule, rule
from ..records import (
    AMOUNT,
    HESSIAN,
    MASS,
    OBSERVED,
    PEAK_FIRST,
    PEAK_SECOND,
    PEAK_WEIGHT,
    ROW_WEIGHT,
)
from ..work import Work
from .arithmetic import TOLERANCE, from_ordered, scale_for, to_ordered
from .gains import MARGIN
from .lanes import add, lane, lane_sum, n_lanes, product
from .windows import root_of, stats_of, sums_of, tree_of, values_of, weight_at

_MOST_MASS = 2.0**62


@inline_rule
def gradient_scales(work: Work, node: int) -> tuple[float, float, float]:
    """The scales of weights, masses and amounts."""
    root = root_of(work, node)
    sums, size = sums_of(work, root), float(work.fronts[root].n_slots)
    most_mass = product(max(from_ordered(sums[PEAK_SECOND]), 0.0), size) + product(
        2.0, tree_of(work, node).l2
    )
    return (
        scale_for(from_ordered(sums[PEAK_WEIGHT]) * size),
        scale_for(most_mass),
        scale_for(max(from_ordered(sums[PEAK_FIRST]), 0.0) * size),
    )


@inline_rule
def gradient_peaks(
    work: Work, weight: float, gradients: Array, hessians: Array, index: int
) -> tuple[int, int]:
    """What a row offers for PEAK_FIRST and PEAK_SECOND."""
    return to_ordered(weight * abs(gradients[index])), to_ordered(
        1.0 if work.even else weight * hessians[index]
    )


@inline_rule
def write_gradient(
    work: Work,
    weight: float,
    gradients: Array,
    hessians: Array,
    index: int,
    mass_scale: float,
    amount_scale: float,
    stats: Array,
) -> tuple[int, int]:
    """Write a row's mass and amount, and return them. However sure its prediction, a row has some mass."""
    amount = int(weight * gradients[index] * amount_scale)
    if work.even:
        stats[index] = amount
        return int(mass_scale), amount
    mass = max(int(weight * hessians[index] * mass_scale), 1) if weight > 0 else 0
    stats[2 * index], stats[2 * index + 1] = amount, mass
    return mass, amount


@rule
def encode_gradients(work: Work, node: int, start: int, stop: int) -> None:
    """Write what each row adds to the search, and sum it."""
    stats, weights = stats_of(work, node), values_of(work, node, ROW_WEIGHT)
    gradients, hessians = values_of(work, node, OBSERVED), values_of(work, node, HESSIAN)
    _, mass_scale, amount_scale = gradient_scales(work, node)
    masses = amounts = 0
    for slot in range(start + lane(), stop, n_lanes()):
        weight = weight_at(work, weights, slot)
        mass, amount = write_gradient(
            work, weight, gradients, hessians, slot, mass_scale, amount_scale, stats
        )
        masses, amounts = masses + mass, amounts + amount
    masses, amounts = lane_sum(masses), lane_sum(amounts)
    if lane() == 0:
        add(sums_of(work, node), MASS, masses)
        add(sums_of(work, node), AMOUNT, amounts)


@rule
def conclude_gradients(work: Work, node: int) -> bool:
    """Set the node's Newton step, and the terms of its search. Say whether any split could gain."""
    record, front, tree, sums = work.nodes[node], work.fronts[node], tree_of(work, node), sums_of(work, node)
    _, mass_scale, amount_scale = gradient_scales(work, node)
    front.padding = int(tree.l2 * mass_scale)
    front.least_mass = front.padding + int(min(tree.min_hessian * mass_scale * MARGIN, _MOST_MASS))
    front.gain_unit = mass_scale / amount_scale / amount_scale
    amount, mass = float(sums[AMOUNT]), float(max(sums[MASS] + front.padding, 1))
    step = -amount / amount_scale / (mass / mass_scale)
    record.value, record.risk = min(max(step, -tree.max_step), tree.max_step), 0.0
    explained = amount * amount / mass
    front.padding_gain = explained * float(front.padding) / (mass + float(front.padding))
    least_gain = tree.min_gain / front.gain_unit if tree.min_gain > 0 else 0.0
    front.floor = front.padding_gain + least_gain + product(TOLERANCE, explained)
    return sums[MASS] >> 1 >= front.least_mass - front.padding
