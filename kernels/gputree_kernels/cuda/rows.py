"""Kernels that run the shared passes over a level's rows, a warp to a tile."""

from ..records import ARRIVALS
from ..rules.dividing import direct_rows, enlist_rows, renumber_rows, route_undecided, sign_weights
from ..rules.lanes import from_first_lane, lane, sync_lanes
from ..rules.measuring import add_up, encode_rows, find_deviations, find_peaks
from ..rules.nodes import conclude, is_divided, make_children, make_node
from ..rules.windows import sums_of
from ..work import Work, open_work
from .tiles import find_tile, lay_tiles, tiles_in
from .warp import arrives_last, device, kernel, warp_index


@device
def _find_slots(work: Work, depth: int) -> tuple[int, int, int]:
    node, start, stop = find_tile(work, depth, warp_index())
    first = work.fronts[node].start if node >= 0 else 0
    return node, first + start, first + stop


@kernel
def plant_stems(address: int) -> None:
    work, stem = open_work(address), warp_index()
    if stem < work.n_trees:
        if lane() == 0:
            make_node(work, stem, stem, -1, 0, work.n_rows)
        sync_lanes()
        lay_tiles(work, stem)


@kernel
def direct_tiles(address: int, depth: int) -> None:
    work = open_work(address)
    node, start, stop = _find_slots(work, depth)
    if node >= 0 and is_divided(work, node):
        direct_rows(work, node, start, stop)
        if work.fronts[node].needs_surrogates:
            sign_weights(work, node, start, stop)


@kernel
def divide_tiles(address: int, depth: int) -> None:
    work = open_work(address)
    node, start, stop = _find_slots(work, depth)
    if node < 0 or not is_divided(work, node):
        return
    if depth < 0:
        enlist_rows(work, node, start, stop)
    else:
        route_undecided(work, node, start, stop)
    renumber_rows(work, node, start, stop)
    if arrives_last(sums_of(work, node), ARRIVALS, tiles_in(work, node)):
        first, last = make_children(work, node) if lane() == 0 else (0, 0)
        sync_lanes()
        for child in range(from_first_lane(first), from_first_lane(last)):
            lay_tiles(work, child)


@kernel
def find_tile_peaks(address: int, depth: int) -> None:
    work = open_work(address)
    node, start, stop = _find_slots(work, depth)
    if node >= 0:
        find_peaks(work, node, start, stop)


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
        if arrives_last(sums_of(work, node), ARRIVALS, tiles_in(work, node)) and lane() == 0:
            conclude(work, node)
