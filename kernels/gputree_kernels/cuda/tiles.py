"""Tiles: the stretches of a node's window that one warp takes, and the sums kept for each.

A level's tiles are numbered so that each node's are consecutive. Kernels over segments write each
tile's sums to `tile_sums`, laid out column x variable x tile after one spare word. One running total
over that whole array then gives, by a subtraction, the sums of any run of a segment's tiles.
"""

from ..records import N_TILES, PER_DEPTH
from ..rules.lanes import claim, from_first_lane, lane, n_lanes
from ..work import Work
from .warp import device


@device
def tiles_in(work: Work, node: int) -> int:
    return max((work.fronts[node].n_slots + work.tile_size - 1) // work.tile_size, 1)


@device
def lay_tiles(work: Work, node: int) -> None:
    """Give a new node its tiles. All lanes must enter."""
    depth, n_tiles, first = work.nodes[node].depth, tiles_in(work, node), 0
    if lane() == 0:
        first = work.fronts[node].first_tile = claim(work.counters, N_TILES + PER_DEPTH * depth, n_tiles)
    first = from_first_lane(first)
    for tile in range(first + lane(), first + n_tiles, n_lanes()):
        work.tile_nodes[2 * tile + (depth & 1)] = node


@device
def find_tile(work: Work, depth: int, tile: int) -> tuple[int, int, int]:
    """A tile's node and its range of positions. The node is -1 if the level has no such tile."""
    if tile >= work.counters[N_TILES + PER_DEPTH * depth]:
        return -1, 0, 0
    node = work.tile_nodes[2 * tile + (depth & 1)]
    front = work.fronts[node]
    start = (tile - front.first_tile) * work.tile_size
    return node, start, min(start + work.tile_size, front.n_slots)


@device
def column_start(work: Work, depth: int, column: int, variable: int) -> int:
    """Where tile 0 of a column and variable is in `tile_sums`."""
    return 1 + (column * work.n_variables + variable) * work.counters[N_TILES + PER_DEPTH * depth]


@device
def sum_over(work: Work, start: int, first_tile: int, stop_tile: int) -> int:
    """The sum of some tiles of the column at `start`."""
    return work.tile_prefixes[start + stop_tile - 1] - work.tile_prefixes[start + first_tile - 1]
