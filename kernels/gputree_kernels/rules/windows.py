"""Where a node's rows, sums and segments are kept, and what each row adds to them."""

from typing import NamedTuple

from ..blocks import Array, Record
from ..compiling import inline_rule, rule
from ..records import AGREEMENT, CLASS_WEIGHTS, GRADIENT, SLOT
from ..work import Work
from .lanes import slot_mask

# A surrogate's count also carries, in its upper half, the count of the rows that go left.
COUNT = 2**32 - 1


@inline_rule
def tree_of(work: Work, node: int) -> Record:
    return work.trees[work.fronts[node].tree]


@inline_rule
def root_of(work: Work, node: int) -> int:
    return work.n_trees + work.fronts[node].tree


@inline_rule
def sums_of(work: Work, node: int) -> Array:
    return work.sums[node * (CLASS_WEIGHTS + work.n_totals) :]


@inline_rule
def window_of(work: Work, node: int) -> tuple[int, int]:
    front = work.fronts[node]
    return front.start, front.start + front.n_slots


@inline_rule
def first_slot(work: Work, node: int) -> int:
    """Where the slots of the node's tree start in the arrays by tree x slot."""
    return work.fronts[node].tree * (work.n_rows + 1)


@inline_rule
def stats_of(work: Work, node: int) -> Array:
    return work.stats[first_slot(work, node) * work.stats_width :]


@inline_rule
def signed_weights_of(work: Work, node: int) -> Array:
    """By slot, for the search for surrogates. They take the place of the node's own stats, and no other's."""
    return stats_of(work, node)[work.fronts[node].start * (work.stats_width - 1) :]


@inline_rule
def layer_of(work: Work, node: int, below: int) -> int:
    """`first_slot` in the arrays that move with the rows, for the node's own depth or one `below` it."""
    return ((work.nodes[node].depth + below) & 1) * work.n_trees * (work.n_rows + 1) + first_slot(work, node)


@inline_rule
def rows_of(work: Work, node: int) -> Array:
    return work.rows[layer_of(work, node, 0) :]


@inline_rule
def copies_of(work: Work, node: int) -> Array:
    return work.copies[layer_of(work, node, 0) :]


@inline_rule
def column_of(work: Work, column: int) -> Array:
    return work.values[column * 2 * work.n_trees * (work.n_rows + 1) :]


@inline_rule
def values_of(work: Work, node: int, column: int) -> Array:
    return column_of(work, column)[layer_of(work, node, 0) :]


@inline_rule
def weight_at(work: Work, weights: Array, slot: int) -> float:
    """The weight of all copies of a row, given the node's ROW_WEIGHT values."""
    return 1.0 if work.even else weights[slot]


@inline_rule
def reads_table(work: Work, node: int) -> bool:
    """Whether a node holds every row, each in the slot of its number, so that it needs no lists."""
    depth = work.nodes[node].depth
    return depth < 0 or (depth == 0 and tree_of(work, node).whole != 0)


@inline_rule
def list_of(work: Work, node: int, variable: int) -> Array:
    """The room that a node has for a segment."""
    front, depth = work.fronts[node], work.nodes[node].depth
    first = (front.tree * work.n_variables + variable) * work.n_rows + front.start
    return work.lists[(depth & 1) * work.odd_lists + first :]


@inline_rule
def entries_of(work: Work, node: int, variable: int) -> Array:
    return work.order[variable * work.n_rows :] if reads_table(work, node) else list_of(work, node, variable)


@rule
def value_at(work: Work, node: int, variable: int, position: int) -> float:
    if work.by_bins:
        return work.x[variable * work.n_rows + (work.order[variable * work.n_rows + position] & SLOT)]
    slot = entries_of(work, node, variable)[position] & slot_mask(work.sketch_bits)
    return work.x[variable * work.n_rows + rows_of(work, node)[slot]]


@inline_rule
def buckets_of(work: Work, node: int, variable: int) -> Array:
    """A factor has a bucket for each level that the node can hold, and one more."""
    front, factor = work.fronts[node], work.variables[variable]
    before = min(front.n_slots * factor.factors_before, factor.levels_before) + factor.factors_before
    return work.buckets[(front.buckets + before) * work.bucket_width :]


class Segment(NamedTuple):
    """What a scan needs to know about one node and one variable."""

    entries: Array
    slot_mask: int
    size: int
    spacing: int  # from these entries to the next variable's
    stats: Array
    copies: Array
    single: bool
    unit: int  # the mass of every row, or 0 if `stats` holds masses
    family: int
    channels: int
    class_mask: int
    minbucket: int
    on_gradients: bool
    padding: int
    least_mass: int


@inline_rule
def segment_as(
    work: Work, node: int, variable: int, family: int, channels: int, on_gradients: bool
) -> Segment:
    """Code that gives constants for the last three is compiled for that case alone."""
    front, tree = work.fronts[node], tree_of(work, node)
    return Segment(
        entries_of(work, node, variable),
        slot_mask(work.sketch_bits),
        front.n_slots,
        work.n_rows,
        signed_weights_of(work, node) if family == AGREEMENT else stats_of(work, node),
        copies_of(work, node),
        work.single != 0,
        int(front.mass_scale) if work.even else 0,
        family + 0,
        channels + 0,
        0 if on_gradients else tree.class_mask,
        2 if family == AGREEMENT else tree.minbucket,
        bool(on_gradients),
        front.padding if on_gradients else 0,
        front.least_mass if on_gradients else 0,
    )


@inline_rule
def segment_of(work: Work, node: int, variable: int, for_surrogate: int) -> Segment:
    tree = tree_of(work, node)
    family, channels = (AGREEMENT, 1) if for_surrogate else (tree.family, tree.channels)
    return segment_as(work, node, variable, family, channels, work.method == GRADIENT and not for_surrogate)


@inline_rule
def sums_at(segment: Segment, entry: int) -> tuple[int, int, int]:
    """The count, mass and amount of an entry. With several channels, its channel replaces the amount."""
    slot = entry & segment.slot_mask
    count = 1 if segment.single else max(int(segment.copies[slot]), 0)
    if segment.family == AGREEMENT:
        amount = segment.stats[slot]
        return count * ((amount != 0) + (amount > 0) * (COUNT + 1)), abs(amount), amount
    if segment.class_mask:
        mass, channel = segment.stats[slot] & ~segment.class_mask, segment.stats[slot] & segment.class_mask
        return count, mass, channel if segment.channels > 1 else mass * channel
    if segment.unit:
        return count, segment.unit, segment.stats[slot]
    return count, segment.stats[2 * slot + 1], segment.stats[2 * slot]


@inline_rule
def new_values_among(members: int, new_values: int, pending: int, width: int) -> tuple[int, int]:
    """Which entries of a group start a new value once only the members are left. Masks have a bit per entry.

    A member does if any entry since the member before it does, and `pending` is 1 if one before the
    group did. An addition carries each such bit up through the others to the next member:

        value     1 1 2 2 2 3
        new       0 0 1 0 0 1
        member    1 0 0 0 1 0
        result    0 0 0 0 1 0   and the next `pending` is 1
    """
    others = ~members & ((1 << width) - 1)
    carried = others + (new_values & others) + pending
    return (carried | new_values) & members, carried >> width
