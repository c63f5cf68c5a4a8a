"""Kernels that find the best split, or surrogate, of every segment of a depth.

For large nodes, `sum_tiles` adds up each tile. The cuts between tiles are real candidates, so they set a
bar, and `search_tiles` scans only those tiles whose sums allow a cut that reaches it. `choose_from_tiles`
takes each segment's best, and ranks each node's. For small nodes, `search_small` does all in one thread.

The kernels that scan cuts are compiled for each *kind* of gain, which keeps their loops short.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..blocks import Array
from ..inputs import Batch
from ..records import AGREEMENT, ARRIVALS, ENTROPY, GRADIENT, MISSING, SAME, SQUARES
from ..rules.arithmetic import best_of_lanes, from_bits, to_bits
from ..rules.cuts import bar_for, both_sides, is_allowed, missing_sums, report_gain, score_of
from ..rules.factors import divide_levels
from ..rules.gains import beats, gain_of, single_gain
from ..rules.lanes import lane, lane_max, n_lanes, sync_lanes
from ..rules.nodes import is_divided, is_open
from ..rules.ranking import choose_splits, choose_surrogates
from ..rules.subsets import Piece
from ..rules.variables import draw_until, is_drawn, needs_more_variables, variable_in_turn
from ..rules.windows import Segment, segment_as, segment_of, sums_of, tree_of
from ..work import Work, open_work
from .partition import take_segment
from .scans import fill_buckets, search_cuts, sum_entries, sums_in, write_candidate
from .tiles import (
    AMOUNTS,
    BAR,
    BEST_CUT,
    BEST_GAIN,
    VALUES,
    any_listed_node,
    find_segment_tile,
    is_small,
    listed_node,
    row_before,
    rows_of_segment,
    tiles_in,
    total_if_last,
)
from .warp import WARP, arrives_last, device, expect_lanes, kernel, warp_index

KINDS = ONE_SQUARE, ONE_ENTROPY, CLASS_SQUARES, CLASS_ENTROPY, GRADIENTS, SURROGATES = range(6)


def kinds_of(batch: Batch) -> list[int]:
    """`_kind_of`, for all the trees of a batch."""
    if batch.method == GRADIENT:
        return [GRADIENTS]
    trees = batch.trees
    return np.unique(2 * (trees["channels"] > 1) + (trees["family"] != SQUARES)).tolist()


@device
def _kind_of(work: Work, node: int) -> int:
    tree = tree_of(work, node)
    if work.method == GRADIENT:
        return GRADIENTS
    return 2 * (tree.channels > 1) + (tree.family != SQUARES)


@device
def _segment_of_kind(work: Work, node: int, variable: int, kind: int) -> Segment:
    tree = tree_of(work, node)
    family = tree.family if kind == ONE_ENTROPY else ENTROPY if kind == CLASS_ENTROPY else SQUARES
    family = AGREEMENT if kind == SURROGATES else family
    channels = max(tree.channels, 2) if kind in (CLASS_SQUARES, CLASS_ENTROPY) else 1
    return segment_as(work, node, variable, family, channels, kind == GRADIENTS)


@device
def _is_waiting(work: Work, node: int, for_surrogate: bool) -> bool:
    """Whether a node wants a search now."""
    if node < 0:
        return False
    if for_surrogate:
        return work.fronts[node].needs_surrogates > 0
    return is_open(work, node) and not is_divided(work, node)


@device
def _is_searched(work: Work, node: int, variable: int, for_surrogate: bool) -> bool:
    if not _is_waiting(work, node, for_surrogate):
        return False
    if for_surrogate:
        return work.splits[work.nodes[node].first_split].variable != variable
    return is_drawn(work, node, variable)


@device
def _is_searched_as(work: Work, node: int, variable: int, kind: int) -> bool:
    is_searched = _is_searched(work, node, variable, kind == SURROGATES)
    return is_searched and (kind == SURROGATES or _kind_of(work, node) == kind)


@device
def _best_between_tiles(work: Work, node: int, segment: Segment, rows: Array) -> float:
    """The best gain of the cuts at the edges of tiles, with missing values high if they take part."""
    n_tiles, best = tiles_in(work, node), 0.0
    totals = row_before(work, rows, n_tiles)
    whole = both_sides(segment, sums_in(totals), missing_sums(work, node, segment, sums_in(totals)))
    for number in range(1 + lane(), n_tiles, n_lanes()):
        before = row_before(work, rows, number)
        count, mass, amount = sums_in(before)
        mass += segment.padding
        if segment.entries[number * work.tile_size] & (SAME | MISSING):
            continue
        if not is_allowed(segment, count, mass, whole):
            continue
        if segment.channels == 1:
            gain, _ = single_gain(segment.family, amount, whole.amount, mass, whole.mass, best)
        else:
            gain, _ = gain_of(
                segment.family, segment.channels, before[AMOUNTS:], totals[AMOUNTS:], mass, whole.mass, best
            )
        best = max(best, gain)
    return from_bits(lane_max(to_bits(best)))


class Kernels(NamedTuple):
    sum_tiles: Any
    search_tiles: Any
    search_small: Any


@cache
def kernels_for(kind: int) -> Kernels:
    def sum_tiles(address: int, depth: int) -> None:
        work = open_work(address)
        tile, variable = find_segment_tile(work, depth)
        node = tile.node
        if not _is_searched_as(work, node, variable, kind):
            return
        segment, rows = _segment_of_kind(work, node, variable, kind), rows_of_segment(work, node, variable)
        sum_entries(segment, tile.start, tile.stop, rows[tile.number * work.tile_width :])
        if total_if_last(work, node, rows, VALUES, AMOUNTS + segment.channels):
            has_edges = tile.stop - tile.start < segment.size and work.variables[variable].n_levels == 0
            bar = _best_between_tiles(work, node, segment, rows) if has_edges else 0.0
            if lane() == 0:
                rows[BAR] = to_bits(bar)
                if has_edges and kind != SURROGATES:
                    report_gain(work, node, variable, bar)

    def search_tiles(address: int, depth: int) -> None:
        work = open_work(address)
        tile, variable = find_segment_tile(work, depth)
        node = tile.node
        if not _is_searched_as(work, node, variable, kind) or work.variables[variable].n_levels:
            return
        segment, rows = _segment_of_kind(work, node, variable, kind), rows_of_segment(work, node, variable)
        row = rows[tile.number * work.tile_width :]
        sums = row_before(work, rows, tile.number), row, row_before(work, rows, tiles_in(work, node))
        gain, cut = search_cuts(
            work, node, variable, segment, tile.start, tile.stop, sums, from_bits(rows[BAR])
        )
        if lane() == 0:
            row[BEST_GAIN], row[BEST_CUT] = to_bits(gain), cut

    def search_small(address: int, depth: int, partitions: int) -> None:
        work, index = open_work(address), warp_index()
        node, variable = listed_node(work, depth, 1, index // work.n_variables), index % work.n_variables
        expect_lanes(1)
        if node < 0:
            return
        if partitions and _kind_of(work, node) == kind and is_small(work, work.nodes[node].parent + 0):
            take_segment(work, node, variable)
        if not _is_searched_as(work, node, variable, kind) or work.variables[variable].n_levels:
            return
        segment, row = _segment_of_kind(work, node, variable, kind), _small_row(work, node, variable)
        sum_entries(segment, 0, segment.size, row)
        sums = row_before(work, row, 0), row, row
        gain, cut = search_cuts(work, node, variable, segment, 0, segment.size, sums, 0.0)
        write_candidate(work, node, variable, segment, row, gain, cut)

    return Kernels(*(kernel(function, f"_{kind}") for function in (sum_tiles, search_tiles, search_small)))


@device
def _small_row(work: Work, node: int, variable: int) -> Array:
    return work.small_sums[(work.fronts[node].candidates + variable) * work.tile_width :]


@kernel
def fill_tile_buckets(address: int, depth: int, for_surrogate: int) -> None:
    work = open_work(address)
    tile, variable = find_segment_tile(work, depth)
    node = tile.node
    if _is_searched(work, node, variable, for_surrogate != 0) and work.variables[variable].n_levels:
        segment, rows = segment_of(work, node, variable, for_surrogate), rows_of_segment(work, node, variable)
        before, row = row_before(work, rows, tile.number), rows[tile.number * work.tile_width :]
        fill_buckets(work, node, variable, segment, tile.start, tile.stop, before, row)


@kernel
def search_factors(
    address: int,
    depth: int,
    for_surrogate: int,
    first: int,
    stop: int,
    n_workers: int,
    piece: int,
    n_pieces: int,
) -> None:
    """A worker, a warp or a thread, takes every so many of these segments, as it needs scratch of its own."""
    work, worker = open_work(address), warp_index()
    for index in range(first + worker, stop if worker < n_workers else 0, n_workers):
        node, variable = any_listed_node(work, depth, index // work.n_variables), index % work.n_variables
        if not (work.variables[variable].n_levels and _is_searched(work, node, variable, for_surrogate != 0)):
            continue
        segment = segment_of(work, node, variable, for_surrogate)
        if piece == 0 and is_small(work, node):
            row = _small_row(work, node, variable)
            sum_entries(segment, 0, segment.size, row)
            fill_buckets(work, node, variable, segment, 0, segment.size, row_before(work, row, 0), row)
            sync_lanes()
        scratch, bar = work.scratch[worker * work.scratch_width :], bar_for(work, node, variable)
        divide_levels(work, node, variable, segment, bar, scratch, Piece(piece, n_pieces))
        sync_lanes()


@device
def choose_primary(work: Work, node: int) -> None:
    """`choose_splits`, or failing that, prepare a search of all the variables that are left.

    Of those only the first that splits the node counts, as if they had been drawn one at a time.
    """
    front = work.fronts[node]
    if front.first_drawn > 0:
        turn, stop = front.first_drawn, front.stop_drawn
        while turn + 1 < stop:
            variable = variable_in_turn(work, node, turn)
            if score_of(work, node, variable, work.candidates[front.candidates + variable].gain) > 0:
                break
            turn += 1
        sync_lanes()
        front.first_drawn, front.stop_drawn = turn, min(turn + 1, stop)
        sync_lanes()
    choose_splits(work, node)
    if lane() == 0 and not is_divided(work, node):
        goes_on = front.first_drawn == 0 and needs_more_variables(work, node)
        if goes_on:
            draw_until(work, node, work.n_variables)
        else:
            front.first_drawn = front.stop_drawn


@kernel
def choose_from_tiles(address: int, depth: int, for_surrogate: int) -> None:
    work, index = open_work(address), warp_index()
    node, variable = listed_node(work, depth, 0, index // work.n_variables), index % work.n_variables
    expect_lanes(WARP)
    if not _is_waiting(work, node, for_surrogate != 0):
        return
    if _is_searched(work, node, variable, for_surrogate != 0) and work.variables[variable].n_levels == 0:
        rows, n_tiles, best, best_cut = rows_of_segment(work, node, variable), tiles_in(work, node), 0.0, 0
        for number in range(lane(), n_tiles, n_lanes()):
            row = rows[number * work.tile_width :]
            if beats(from_bits(row[BEST_GAIN]), row[BEST_CUT], best, best_cut):
                best, best_cut = from_bits(row[BEST_GAIN]), row[BEST_CUT]
        if n_tiles > 1:
            best, best_cut = best_of_lanes(best, best_cut)
        if lane() == 0:
            segment, totals = segment_of(work, node, variable, for_surrogate), row_before(work, rows, n_tiles)
            write_candidate(work, node, variable, segment, totals, best, best_cut)
    if arrives_last(sums_of(work, node), ARRIVALS, work.n_variables):
        if for_surrogate:
            choose_surrogates(work, node)
        else:
            choose_primary(work, node)
