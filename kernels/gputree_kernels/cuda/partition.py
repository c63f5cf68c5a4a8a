"""Dividing the segments of a depth between the children, in order.

For a large node a warp takes one tile of one variable. The first kernel looks up each entry's new slot,
keeps it, and counts what the tile sends each way. The second then only streams.

An entry keeps its SAME flag only if no new value began since the last entry of its side. So each
count also carries, in its upper half, whether one began after the tile's last entry of that side.
"""

from ..blocks import Array
from ..records import DROPPED, LEFT_SIZE, MISSING, SAME, SLOT
from ..rules.lanes import lane, lane_bits, lane_max, lane_rank, lane_sum, n_lanes
from ..rules.nodes import needs_partition
from ..rules.windows import COUNT, entries_of, first_slot, list_of, new_values_among, sums_of, window_of
from ..work import Work, open_work
from .tiles import COUNTS, find_segment_tile, row_before, rows_of_segment, total_if_last
from .warp import WARP, device, kernel

_LEFTS, _RIGHTS = COUNTS, COUNTS + 1


@device
def _middle(work: Work, node: int) -> int:
    """The first new slot that is not the left child's."""
    return work.fronts[node].start + sums_of(work, node)[LEFT_SIZE]


@device
def _has_flags(work: Work, variable: int) -> bool:
    return work.n_values[variable] < work.n_rows


@kernel
def count_sides(address: int, depth: int) -> None:
    work = open_work(address)
    tile, variable = find_segment_tile(work, depth)
    node = tile.node
    if node < 0 or not needs_partition(work, node):
        return
    entries, kept = entries_of(work, node, variable), list_of(work, node, variable)
    targets, middle, has_flags = (
        work.targets[first_slot(work, node) :],
        _middle(work, node),
        _has_flags(work, variable),
    )
    counts = 0  # of the lefts, and in the upper half of the rights
    last_new = last_left = last_right = -1
    position = tile.start + lane()
    while position < tile.stop:
        entry = entries[position]
        target = targets[entry & SLOT]
        kept[position] = target | entry & ~SLOT
        goes_left, goes_right = target < middle, (target >= middle) & (target != DROPPED)
        counts += 1 if goes_left else COUNT + 1 if goes_right else 0
        if has_flags:
            last_new = position if entry >= 0 else last_new
            last_left = position if goes_left else last_left
            last_right = position if goes_right else last_right
        position += n_lanes()
    counts = lane_sum(counts)
    if has_flags:
        last_new, last_left, last_right = lane_max(last_new), lane_max(last_left), lane_max(last_right)
    rows = rows_of_segment(work, node, variable)
    if lane() == 0:
        row = rows[tile.number * work.tile_width :]
        row[_LEFTS] = (counts & COUNT) + (last_new > last_left) * (COUNT + 1)
        row[_RIGHTS] = (counts >> 32) + (last_new > last_right) * (COUNT + 1)
    total_if_last(work, node, rows, _LEFTS, _RIGHTS + 1)


@device
def _resume(work: Work, rows: Array, column: int, number: int) -> tuple[int, int]:
    """How many entries a side got before a tile, and 1 if a value began since the last of them."""
    before = row_before(work, rows, number)[column]
    if before & COUNT == 0:
        return 0, 1
    low, high = 0, number - 1  # bisect for the last tile that sent any; nearly always `high`
    if (before - row_before(work, rows, high)[column]) & COUNT:
        low = high
    while low < high:
        middle = (low + high + 1) >> 1
        if (before - row_before(work, rows, middle)[column]) & COUNT:
            low = middle
        else:
            high = middle - 1
    return before & COUNT, min(before - row_before(work, rows, low)[column] >> 32, 1)


@kernel
def move_entries(address: int, depth: int) -> None:
    work = open_work(address)
    tile, variable = find_segment_tile(work, depth)
    node = tile.node
    if node < 0 or not needs_partition(work, node):
        return
    record, rows = work.nodes[node], rows_of_segment(work, node, variable)
    left, left_pending = _resume(work, rows, _LEFTS, tile.number)
    right, right_pending = _resume(work, rows, _RIGHTS, tile.number)
    if record.right >= 0:
        right += work.fronts[record.right].start - work.fronts[node].start
    kept, moved = list_of(work, node, variable), list_of(work, record.left + 0, variable)
    middle, has_flags = _middle(work, node), _has_flags(work, variable)
    first = tile.start
    while first < tile.stop:
        entry = kept[first + lane()] if first + lane() < tile.stop else SAME | DROPPED
        target = entry & SLOT
        goes_left, goes_right = target < middle, (target >= middle) & (target != DROPPED)
        (left_before, n_left), (right_before, n_right) = lane_rank(goes_left), lane_rank(goes_right)
        if has_flags:
            new_values = lane_bits(entry >= 0)
            new_left, left_pending = new_values_among(lane_bits(goes_left), new_values, left_pending, WARP)
            new_right, right_pending = new_values_among(
                lane_bits(goes_right), new_values, right_pending, WARP
            )
            entry = target | (entry & MISSING) | (0 if (new_left | new_right) >> lane() & 1 else SAME)
        if goes_left | goes_right:
            moved[left + left_before if goes_left else right + right_before] = entry
        first, left, right = first + n_lanes(), left + n_left, right + n_right


@device
def take_segment(work: Work, node: int, variable: int) -> None:
    """One thread picks a node's entries out of the segment of its small parent."""
    parent = work.nodes[node].parent + 0
    entries, targets = entries_of(work, parent, variable), work.targets[first_slot(work, node) :]
    moved, (start, stop) = list_of(work, node, variable), window_of(work, node)
    n_moved, pending = 0, 1
    for position in range(work.fronts[parent].n_slots):
        entry = entries[position]
        target = targets[entry & SLOT]
        is_own = (start <= target) & (target < stop)
        is_new, pending = new_values_among(int(is_own), int(entry >= 0), pending, 1)
        if is_own:
            moved[n_moved] = target | (entry & MISSING) | (0 if is_new else SAME)
            n_moved += 1
