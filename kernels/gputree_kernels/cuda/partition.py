"""Kernels that divide each segment of a level between the children, in order.

A warp takes one tile of one variable. The first kernel counts what the tile sends each way; after
the running total, the second knows where those entries go.

An entry keeps its SAME flag only if no new value began since the last entry of its side. So each
count also carries, in its upper half, whether one began after the tile's last entry of that side.
"""

from ..blocks import Array
from ..records import DROPPED, LEFT_SIZE, MISSING, SAME, SLOT
from ..rules.lanes import lane, lane_bits, lane_rank, n_lanes
from ..rules.nodes import has_open_child
from ..rules.windows import COUNT, entries_of, first_slot, new_values_among, sums_of
from ..work import Work, open_work
from .tiles import column_start, find_tile, sum_over
from .warp import WARP, device, kernel, warp_index

COLUMNS = 2  # left and right


@device
def _find_entries(work: Work, node: int, variable: int) -> tuple[Array, Array, int]:
    """A segment, the new slot of each old one, and the first new slot that is not the left child's."""
    middle = work.fronts[node].start + sums_of(work, node)[LEFT_SIZE]
    return entries_of(work, node, variable), work.targets[first_slot(work, node) :], middle


@device
def _read(
    entries: Array, targets: Array, middle: int, position: int, stop: int
) -> tuple[int, int, bool, bool]:
    """An entry, its new slot, and whether it goes left or right."""
    entry, target = SAME, DROPPED
    if position < stop:
        entry = entries[position]
        target = targets[entry & SLOT]
    return entry, target, target < middle, (target >= middle) & (target != DROPPED)


@kernel
def count_sides(address: int, depth: int) -> None:
    work = open_work(address)
    tile, variable = divmod(warp_index(), work.n_variables)
    node, start, stop = find_tile(work, depth, tile)
    if node < 0 or not has_open_child(work, node):
        return
    n_left = n_right = 0
    left_pending = right_pending = 0
    (entries, targets, middle), has_flags = (
        _find_entries(work, node, variable),
        work.n_values[variable] < work.n_rows,
    )
    for first in range(start, stop, n_lanes()):
        entry, _, goes_left, goes_right = _read(entries, targets, middle, first + lane(), stop)
        n_left, n_right = n_left + lane_rank(goes_left)[1], n_right + lane_rank(goes_right)[1]
        if has_flags:
            new_values = lane_bits(entry >= 0)
            _, left_pending = new_values_among(lane_bits(goes_left), new_values, left_pending, WARP)
            _, right_pending = new_values_among(lane_bits(goes_right), new_values, right_pending, WARP)
    if lane() == 0:
        work.tile_sums[column_start(work, depth, 0, variable) + tile] = n_left + left_pending * (COUNT + 1)
        work.tile_sums[column_start(work, depth, 1, variable) + tile] = n_right + right_pending * (COUNT + 1)


@device
def _resume(work: Work, column: int, first_tile: int, tile: int) -> tuple[int, int]:
    """How many entries a side got before a tile, and 1 if a value began since the last of them."""
    count = sum_over(work, column, first_tile, tile) & COUNT
    if count == 0:
        return 0, 1
    low, high = first_tile, tile - 1  # bisect for the last tile that sent any; nearly always `high`
    if work.tile_sums[column + high] & COUNT:
        low = high
    while low < high:
        middle = (low + high + 1) >> 1
        if sum_over(work, column, middle, tile) & COUNT:
            low = middle
        else:
            high = middle - 1
    return count, min(sum_over(work, column, low, tile) >> 32, 1)


@kernel
def move_entries(address: int, depth: int) -> None:
    work = open_work(address)
    tile, variable = divmod(warp_index(), work.n_variables)
    node, start, stop = find_tile(work, depth, tile)
    if node < 0 or not has_open_child(work, node):
        return
    record, first_tile = work.nodes[node], work.fronts[node].first_tile
    left, left_pending = _resume(work, column_start(work, depth, 0, variable), first_tile, tile)
    right, right_pending = _resume(work, column_start(work, depth, 1, variable), first_tile, tile)
    if record.right >= 0:
        right += work.fronts[record.right].start - work.fronts[node].start
    moved = entries_of(work, record.left + 0, variable)
    (entries, targets, middle), has_flags = (
        _find_entries(work, node, variable),
        work.n_values[variable] < work.n_rows,
    )
    for first in range(start, stop, n_lanes()):
        entry, target, goes_left, goes_right = _read(entries, targets, middle, first + lane(), stop)
        (left_before, n_left), (right_before, n_right) = lane_rank(goes_left), lane_rank(goes_right)
        if has_flags:
            new_values = lane_bits(entry >= 0)
            new_left, left_pending = new_values_among(lane_bits(goes_left), new_values, left_pending, WARP)
            new_right, right_pending = new_values_among(
                lane_bits(goes_right), new_values, right_pending, WARP
            )
            target |= (entry & MISSING) | (0 if (new_left | new_right) >> lane() & 1 else SAME)
        if goes_left or goes_right:
            moved[left + left_before if goes_left else right + right_before] = target
        left, right = left + n_left, right + n_right
