"""How the nodes of a depth are dealt out on a GPU, and the sums kept for each piece.

A *large* node is cut into tiles, and a warp takes one tile of its rows or of one of its segments. A
*small* node has `small_size` slots or fewer, and a single thread takes it, or one of its segments.
The children of a large node get tiles, to be measured in, even if they are small.

Each tile of a segment has a row of `tile_sums`. The last warp to finish a segment turns its rows into
running totals, so that a later kernel finds there the sums before any tile, and those of the whole.
"""

from typing import NamedTuple

from ..blocks import Array
from ..records import N_LARGE, N_SMALL, N_TILES, PER_DEPTH
from ..rules.lanes import claim, from_first_lane, lane, lane_scan, n_lanes, sync_lanes
from ..rules.nodes import is_open
from ..work import Work
from .warp import WARP, arrives_last, device, expect_lanes, warp_index

# Columns of a row of sums. The amounts of the channels follow, and then as many words to carry them in.
# A segment's first row counts its ARRIVED tiles, and has the BAR that the cuts between its tiles set.
ARRIVED, BAR, BEST_GAIN, BEST_CUT, RISE, VALUES, COUNTS, MASSES, AMOUNTS = range(9)


def row_width(channels: int) -> int:
    return AMOUNTS + (1 if channels == 1 else 2 * channels)


class Tile(NamedTuple):
    """Positions of a node's segments, or slots counted from the start of its window."""

    node: int  # -1 if the depth has no such tile
    number: int
    start: int
    stop: int


@device
def is_small(work: Work, node: int) -> bool:
    return work.fronts[node].n_slots <= work.small_size and work.nodes[node].depth >= 0


@device
def tiles_in(work: Work, node: int) -> int:
    return max((work.fronts[node].n_slots + work.tile_size - 1) // work.tile_size, 1)


@device
def lay_tiles(work: Work, node: int, first: int) -> None:
    """Give a new node the tiles from `first` on. All lanes must enter."""
    work.fronts[node].first_tile = first
    for tile in range(first + lane(), first + tiles_in(work, node), n_lanes()):
        work.tile_nodes[2 * tile + (work.nodes[node].depth & 1)] = node


@device
def claim_tiles(work: Work, node: int) -> int:
    """The first of the tiles that a new node takes. All lanes must enter."""
    counter = N_TILES + PER_DEPTH * work.nodes[node].depth
    return from_first_lane(claim(work.counters, counter, tiles_in(work, node)) if lane() == 0 else 0)


@device
def find_tile(work: Work, depth: int, index: int) -> Tile:
    expect_lanes(WARP)
    if index >= work.counters[N_TILES + PER_DEPTH * depth]:
        return Tile(-1, 0, 0, 0)
    node = work.tile_nodes[2 * index + (depth & 1)] + 0
    number = index - work.fronts[node].first_tile
    start = number * work.tile_size
    return Tile(node, number, start, min(start + work.tile_size, work.fronts[node].n_slots))


@device
def find_segment_tile(work: Work, depth: int) -> tuple[Tile, int]:
    """This warp's tile of a large node, and its variable."""
    index = warp_index() // work.n_variables
    tile = find_tile(work, depth, index)
    if tile.node >= 0 and is_small(work, tile.node):
        tile = Tile(-1, 0, 0, 0)
    return tile, warp_index() - index * work.n_variables


@device
def list_if_open(work: Work, node: int) -> None:
    """Enter a concluded node among the large or the small ones of its depth. For one lane."""
    if is_open(work, node):
        small, depth = int(is_small(work, node)), work.nodes[node].depth
        index = claim(work.counters, N_LARGE + small + PER_DEPTH * depth, 1)
        work.open_nodes[4 * index + 2 * small + (depth & 1)] = node


@device
def listed_node(work: Work, depth: int, small: int, index: int) -> int:
    """One of the large or small open nodes of a depth, or -1."""
    if index >= work.counters[N_LARGE + small + PER_DEPTH * depth]:
        return -1
    return work.open_nodes[4 * index + 2 * small + (depth & 1)] + 0


@device
def any_listed_node(work: Work, depth: int, index: int) -> int:
    """The large nodes, then the small ones."""
    n_large = work.counters[N_LARGE + PER_DEPTH * depth]
    if index >= n_large + work.counters[N_SMALL + PER_DEPTH * depth]:
        return -1
    return (
        listed_node(work, depth, 0, index)
        if index < n_large
        else listed_node(work, depth, 1, index - n_large)
    )


@device
def rows_of_segment(work: Work, node: int, variable: int) -> Array:
    first = work.fronts[node].first_tile * work.n_variables + variable * tiles_in(work, node)
    return work.tile_sums[(1 + first) * work.tile_width :]


@device
def row_before(work: Work, rows: Array, number: int) -> Array:
    """The running totals before a tile. The first row of `tile_sums` stays zero."""
    return rows[(number - 1) * work.tile_width :] if number else work.tile_sums[0:]


@device
def total_if_last(work: Work, node: int, rows: Array, first_column: int, stop_column: int) -> bool:
    """Count this warp's tile as written. If it is the segment's last, total some columns, and say so."""
    n_tiles = tiles_in(work, node)
    if not arrives_last(rows, ARRIVED, n_tiles):
        return False
    for column in range(first_column, stop_column if n_tiles > 1 else 0):
        carried = 0
        for first in range(0, n_tiles, n_lanes()):
            index = (first + lane()) * work.tile_width + column
            own = rows[index] if first + lane() < n_tiles else 0
            before, total = lane_scan(own)
            if first + lane() < n_tiles:
                rows[index] = carried + before + own
            carried += total
    sync_lanes()
    return True
