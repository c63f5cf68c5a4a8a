"""The one rule that sends a row down a tree, in fitting, cross-validation and prediction alike."""

import math

from ..blocks import Array, Record
from ..compiling import inline_rule, rule
from ..records import NOWHERE


@inline_rule
def side_of(split: Record, sides: Array, value: float) -> int:
    """Where a split sends a value."""
    if math.isnan(value):
        return NOWHERE
    if split.first_side >= 0:
        return sides[split.first_side + int(value)]
    return split.low_side * (2 * (value < split.cut) - 1)


@rule
def fall_back(
    node: Record, splits: Array, sides: Array, x: Array, start: int, stride: int
) -> tuple[int, int]:
    """The side for a row that the primary split leaves undecided, and the surrogate that chose it, or -1.

    The row's value of a variable is x[start + variable * stride].
    """
    first = node.first_split + 1 + node.n_compete
    for index in range(first, first + node.n_fallback):
        side = side_of(splits[index], sides, x[start + splits[index].variable * stride])
        if side != NOWHERE:
            return side, index
    return node.majority + 0, -1


@inline_rule
def step_down(nodes: Array, splits: Array, sides: Array, node: int, x: Array, start: int, stride: int) -> int:
    """The child of an inner node to which a row goes, or the node itself if the row stays."""
    record = nodes[node]
    primary = splits[record.first_split]
    side = side_of(primary, sides, x[start + primary.variable * stride])
    if side == NOWHERE:
        side, _ = fall_back(record, splits, sides, x, start, stride)
        if side == NOWHERE:
            return node
    return record.left + ((record.right - record.left) & (side >> 1))  # RIGHT >> 1 has every bit set
