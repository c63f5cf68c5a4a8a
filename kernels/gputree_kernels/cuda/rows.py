"""Kernels for the shared passes over rows: a warp to a tile, or a thread to a small node."""

from ..records import ARRIVALS, N_COUNTERS, N_NODES, N_TILES, PER_DEPTH
from ..rules.dividing import direct_rows, enlist_rows, renumber_rows, route_undecided, sign_weights
from ..rules.lanes import lane, sync_lanes
from ..rules.measuring import add_up, encode_rows, find_deviations, find_peaks
from ..rules.nodes import children_of, conclude, is_divided, make_children, make_node, share_window
from ..rules.ranking import choose_majority
from ..rules.steps import divide_node, measure_node, weigh_sides
from ..rules.variables import draw_variables
from ..rules.windows import sums_of, window_of
from ..work import Work, open_work
from .search import choose_primary
from .tiles import (
    any_listed_node,
    claim_tiles,
    find_tile,
    is_small,
    lay_tiles,
    list_if_open,
    listed_node,
    tiles_in,
)
from .warp import arrives_last, device, expect_lanes, kernel, warp_index

# What a launch of `advance_small` does, as flags. Searches of other kernels may have to come between.
CHOOSE, DIRECT, DIVIDE = 1, 2, 4


@device
def _find_slots(work: Work, depth: int) -> tuple[int, int, int]:
    tile = find_tile(work, depth, warp_index())
    first = work.fronts[tile.node].start if tile.node >= 0 else 0
    return tile.node, first + tile.start, first + tile.stop


@device
def _is_divided_in_tiles(work: Work, node: int) -> bool:
    return node >= 0 and not is_small(work, node) and is_divided(work, node)


@device
def _arrives_last(work: Work, node: int) -> bool:
    return arrives_last(sums_of(work, node), ARRIVALS, tiles_in(work, node))


@kernel
def plant_stems(address: int) -> None:
    work, stem = open_work(address), warp_index()
    if stem >= work.n_trees:
        return
    if lane() == 0:
        make_node(work, stem, stem, -1, 0)
        make_children(work, stem)
    sync_lanes()
    lay_tiles(work, stem, stem * tiles_in(work, stem))
    if stem == 0 and lane() == 0:
        for counter in range(N_COUNTERS):
            work.counters[counter] = 0
        work.counters[N_NODES] = 2 * work.n_trees
        work.counters[N_TILES - PER_DEPTH] = work.n_trees * tiles_in(work, stem)


@kernel
def draw_for_nodes(address: int, depth: int) -> None:
    work = open_work(address)
    node = any_listed_node(work, depth, warp_index())
    if node >= 0:
        draw_variables(work, node)


@kernel
def direct_tiles(address: int, depth: int) -> None:
    work = open_work(address)
    node, start, stop = _find_slots(work, depth)
    if _is_divided_in_tiles(work, node):
        direct_rows(work, node, start, stop)
        if work.fronts[node].needs_majority:
            sign_weights(work, node, start, stop)
            if _arrives_last(work, node) and lane() == 0:
                choose_majority(work, node)


@kernel
def divide_tiles(address: int, depth: int, directed: int) -> None:
    """This also takes the first pass over the children's rows, while they are in the cache."""
    work = open_work(address)
    node, start, stop = _find_slots(work, depth)
    if not _is_divided_in_tiles(work, node):
        return
    if depth < 0:
        enlist_rows(work, node, start, stop)
    else:
        if not directed:
            direct_rows(work, node, start, stop)
        route_undecided(work, node, start, stop)
    moved = renumber_rows(work, node, start, stop)
    sync_lanes()
    first_child, stop_child = children_of(work, node)
    for child in range(first_child, stop_child):
        first_slot, stop_slot = moved[:2] if child == first_child else moved[2:]
        find_peaks(work, child, first_slot, stop_slot)
    if _arrives_last(work, node):
        if lane() == 0:
            share_window(work, node)
        sync_lanes()
        for child in range(first_child, stop_child):
            lay_tiles(work, child, claim_tiles(work, child))


@kernel
def add_up_tiles(address: int, depth: int) -> None:
    work = open_work(address)
    node, start, stop = _find_slots(work, depth)
    if node >= 0:
        add_up(work, node, start, stop)


@kernel
def find_tile_deviations(address: int, depth: int) -> None:
    work = open_work(address)
    node, start, stop = _find_slots(work, depth)
    if node >= 0:
        find_deviations(work, node, start, stop)


@kernel
def encode_tiles(address: int, depth: int) -> None:
    work = open_work(address)
    node, start, stop = _find_slots(work, depth)
    if node >= 0:
        encode_rows(work, node, start, stop)
        if _arrives_last(work, node) and lane() == 0:
            conclude(work, node)
            list_if_open(work, node)


@kernel
def advance_small(address: int, depth: int, steps: int) -> None:
    work = open_work(address)
    node = listed_node(work, depth, 1, warp_index())
    expect_lanes(1)
    if node < 0:
        return
    if steps & CHOOSE and not is_divided(work, node):
        choose_primary(work, node)
    if not is_divided(work, node):
        return
    if steps & DIRECT:
        start, stop = window_of(work, node)
        direct_rows(work, node, start, stop)
        weigh_sides(work, node)
    if steps & DIVIDE:
        divide_node(work, node)
        first_child, stop_child = children_of(work, node)
        for child in range(first_child, stop_child):
            measure_node(work, child)
            list_if_open(work, child)
