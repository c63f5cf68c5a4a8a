"""Kernels that divide each segment of a level between the children, in order.

A warp takes one tile of one variable. The first kernel counts what the tile sends each way; after
the running total, the second knows where those entries go.

An entry keeps its SAME flag only if no new value began since the last entry of its side. So each
count also carries, in its upper half, whether one began after the tile's last entry of that side.
"""

from ..records import DROPPED, LEFT_SIZE, MISSING, SAME, SLOT
from ..rules.lanes import lane, lane_bits, lane_rank, n_lanes
from ..rules.nodes import has_open_child
from ..rules.windows import COUNT, entries_of, first_slot, sums_of
from ..work import Work, open_work
from .tiles import column_start, find_tile, sum_over
from .warp import device, kernel, warp_index

COLUMNS = 2  # left and right


@device
def _read(work: Work, node: int, variable: int, position: int, stop: int) -> tuple[int, int, bool, bool]:
    """An entry, its new slot, and whether it goes left or right."""
    if position >= stop:
        return SAME, DROPPED, False, False
    entry = entries_of(work, node, variable)[position]
    target = work.targets[first_slot(work, node) + (entry & SLOT)]
    goes_left = target < work.fronts[node].start + sums_of(work, node)[LEFT_SIZE]
    return entry, target, goes_left, not goes_left and target != DROPPED


@device
def _began(new_values: int, members: int, earlier: bool) -> bool:
    """From two masks of lanes: did a value begin after the last member? `earlier` tells for none."""
    return (new_values & ~members) > members or (members == 0 and earlier)


@kernel
def count_sides(address: int, depth: int) -> None:
    work = open_work(address)
    tile, variable = divmod(warp_index(), work.n_variables)
    node, start, stop = find_tile(work, depth, tile)
    if node < 0 or not has_open_child(work, node):
        return
    n_left = n_right = 0
    left_began = right_began = False
    for first in range(start, stop, n_lanes()):
        entry, _, goes_left, goes_right = _read(work, node, variable, first + lane(), stop)
        n_left, n_right = n_left + lane_rank(goes_left)[1], n_right + lane_rank(goes_right)[1]
        if work.n_values[variable] < work.n_rows:
            new_values = lane_bits(entry >= 0)
            left_began = _began(new_values, lane_bits(goes_left), left_began)
            right_began = _began(new_values, lane_bits(goes_right), right_began)
    if lane() == 0:
        work.tile_sums[column_start(work, depth, 0, variable) + tile] = n_left + left_began * (COUNT + 1)
        work.tile_sums[column_start(work, depth, 1, variable) + tile] = n_right + right_began * (COUNT + 1)


@device
def _resume(work: Work, column: int, first_tile: int, tile: int) -> tuple[int, bool]:
    """How many entries a side got before a tile, and whether a value began since the last of them."""
    count = sum_over(work, column, first_tile, tile) & COUNT
    if count == 0:
        return 0, True
    low, high = first_tile, tile - 1  # bisect for the last tile that sent any; nearly always `high`
    if work.tile_sums[column + high] & COUNT:
        low = high
    while low < high:
        middle = (low + high + 1) >> 1
        if sum_over(work, column, middle, tile) & COUNT:
            low = middle
        else:
            high = middle - 1
    return count, sum_over(work, column, low, tile) > COUNT


@kernel
def move_entries(address: int, depth: int) -> None:
    work = open_work(address)
    tile, variable = divmod(warp_index(), work.n_variables)
    node, start, stop = find_tile(work, depth, tile)
    if node < 0 or not has_open_child(work, node):
        return
    record, first_tile = work.nodes[node], work.fronts[node].first_tile
    left, left_began = _resume(work, column_start(work, depth, 0, variable), first_tile, tile)
    right, right_began = _resume(work, column_start(work, depth, 1, variable), first_tile, tile)
    if record.right >= 0:
        right += work.fronts[record.right].start - work.fronts[node].start
    moved, before = entries_of(work, record.left + 0, variable), (1 << lane()) - 1
    for first in range(start, stop, n_lanes()):
        entry, target, goes_left, goes_right = _read(work, node, variable, first + lane(), stop)
        (left_before, n_left), (right_before, n_right) = lane_rank(goes_left), lane_rank(goes_right)
        if work.n_values[variable] < work.n_rows:
            new_values, lefts, rights = lane_bits(entry >= 0), lane_bits(goes_left), lane_bits(goes_right)
            members, earlier = (lefts, left_began) if goes_left else (rights, right_began)
            began = _began(new_values & (2 * before + 1), members & before, earlier)
            target |= (entry & MISSING) | (0 if began else SAME)
            left_began = _began(new_values, lefts, left_began)
            right_began = _began(new_values, rights, right_began)
        if goes_left or goes_right:
            moved[left + left_before if goes_left else right + right_before] = target
        left, right = left + n_left, right + n_right
