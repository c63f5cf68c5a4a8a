"""The steps of growth on the CPU. Any thread may take any node, or any range of a node's variables.

Each step is a function of the work's address, a node, that range, and the number of the thread.
"""

import math
from collections.abc import Callable

import numpy as np

from ..compiling import host, inline_host
from ..records import CUSTOM, LEADER, MISSING, N_OPEN, NOWHERE, PER_DEPTH
from ..rules.arithmetic import from_bits, to_bits
from ..rules.cuts import score_of
from ..rules.dividing import direct_rows, enlist_rows
from ..rules.lanes import raise_to, slot_mask
from ..rules.nodes import children_of, is_divided, is_open, make_children, make_node, needs_partition
from ..rules.ranking import choose_splits
from ..rules.steps import divide_node, measure_node, weigh_sides
from ..rules.variables import draw_until, draw_variables, is_drawn, needs_more_variables, variable_in_turn
from ..rules.windows import (
    entries_of,
    first_slot,
    reads_table,
    sums_of,
    tree_of,
    value_at,
    window_of,
)
from ..work import Work, open_work
from .binned import steps as binned
from .entries import total_window
from .guides import follow_guide
from .node_sorting import prefetch_cut, prefetch_node, sort_segment, sorts_itself
from .partition import partition
from .pointers import call, compiled
from .schedule import (
    CHOOSE,
    CLASS_CUTS,
    DIVIDE,
    DRAW,
    FIND_LEAVES,
    GUIDE,
    IMITATE,
    LEVELS,
    MEASURE,
    N_PLACES,
    PLANT,
    SCREEN,
    SEARCH,
    SINGLE_CUTS,
    SKETCH,
    SORT,
)
from .screen import screen_cuts
from .search import search_class_cuts, search_levels, search_single_cuts
from .sketches import sketch_children
from .team import n_members

_NODES_AHEAD = 4  # what a small node needs of the table is fetched so many nodes before its turn


def list_steps(work: Work, channels: int) -> np.ndarray:
    """The address of each function that a batch can need, and 0 for the others."""
    functions = dict(_BY_BINS if work.by_bins else _BY_LISTS)
    if work.sorts_below:
        functions[SORT] = sort_segment
    if work.draws_variables:
        functions[DRAW] = _draw
    if work.has_guides:
        functions[GUIDE] = follow_guide
    if work.sketch_bits:
        functions |= {SKETCH: sketch_children, SCREEN: screen_cuts}
    if channels > 1:
        functions[CLASS_CUTS] = search_class_cuts
    if work.n_factors:
        functions[LEVELS] = binned.search_levels if work.by_bins else search_levels
    addresses = np.zeros(N_PLACES, np.int64)
    for place, function in functions.items():
        addresses[place] = compiled(function).address
    return addresses


@inline_host
def _search(address: int, node: int, variable: int, for_surrogate: int, worker: int) -> None:
    work = open_work(address)
    if work.sorts_below and sorts_itself(work, node) and not reads_table(work, node):
        call(work.steps[SORT], (address, node, variable, worker))
    place = SINGLE_CUTS if for_surrogate or tree_of(work, node).channels == 1 else CLASS_CUTS
    if work.variables[variable].n_levels:
        place = LEVELS
    call(work.steps[place], (address, node, variable, for_surrogate, worker))


def _plant(address: int, stem: int, _first: int, _stop: int, _worker: int) -> None:
    work = open_work(address)
    make_node(work, stem, stem, -1, 0)
    make_children(work, stem)
    enlist_rows(work, stem, 0, work.n_rows)


def _measure(address: int, node: int, _first: int, _stop: int, _worker: int) -> None:
    work = open_work(address)
    measure_node(work, node)
    if is_open(work, node):
        total_window(work, node)


def _draw(address: int, node: int, _first: int, _stop: int, _worker: int) -> None:
    work = open_work(address)
    if is_open(work, node):
        draw_variables(work, node)


@inline_host
def _sort_and_search(address: int, parent: int, first: int, stop: int, worker: int) -> None:
    """For children that sort themselves. The range stands for a share of the variables that they drew."""
    work = open_work(address)
    for child in range(*children_of(work, parent)):
        prefetch_node(work, child + _NODES_AHEAD)
        n_drawn = work.fronts[child].stop_drawn if is_open(work, child) else 0
        for turn in range(first * n_drawn // work.n_variables, stop * n_drawn // work.n_variables):
            _search(address, child, variable_in_turn(work, child, turn), 0, worker)
            prefetch_cut(work, child, variable_in_turn(work, child, turn))
    if stop - first == work.n_variables:  # then they can choose now, while all that they need is in the cache
        for child in range(*children_of(work, parent)):
            call(work.steps[CHOOSE], (address, child, 0, 0, worker))


def _partition_and_search(address: int, parent: int, first: int, stop: int, worker: int) -> None:
    """The children are searched at once, while their segments are in the cache."""
    work = open_work(address)
    if work.nodes[parent].left < 0:
        return
    spare, partitions = work.spare_lists[worker * work.spare_width :], needs_partition(work, parent)
    first_child, stop_child = children_of(work, parent)
    if sorts_itself(work, first_child):
        _sort_and_search(address, parent, first, stop, worker)
        return
    # What is left after a screen takes one thread for each node, so there must be nodes enough.
    n_open = work.counters[N_OPEN + PER_DEPTH * work.nodes[first_child].depth]
    screens = work.sketch_bits > 0 and partitions and n_open >= n_members(work.board)
    for variable in range(first, stop):
        if partitions:
            partition(work, parent, variable, spare)
        for child in range(first_child, stop_child):
            if work.method == CUSTOM or not is_open(work, child) or not is_drawn(work, child, variable):
                continue
            if screens and not work.variables[variable].n_levels:
                call(work.steps[SCREEN], (address, child, variable))
            else:
                _search(address, child, variable, 0, worker)
                work.candidates[work.fronts[child].candidates + variable].score = 0.0


@host
def _search_screened(address: int, node: int, worker: int) -> None:
    """Search the screened variables whose bounds reach the bar. The likeliest go first, and set it."""
    work = open_work(address)
    front, sums = work.fronts[node], sums_of(work, node)
    candidates, least_kept = work.candidates[front.candidates :], math.inf
    for _ in range(1 + tree_of(work, node).maxcompete):
        likeliest, bound = -1, from_bits(sums[LEADER])
        for turn in range(front.stop_drawn):
            variable = variable_in_turn(work, node, turn)
            if candidates[variable].score > bound:
                likeliest, bound = variable, candidates[variable].score
        if likeliest < 0:
            return
        _search(address, node, likeliest, 0, worker)
        candidates[likeliest].score = 0.0
        least_kept = min(least_kept, score_of(work, node, likeliest, candidates[likeliest].gain))
    raise_to(sums, LEADER, to_bits(least_kept))
    for turn in range(front.stop_drawn):
        variable = variable_in_turn(work, node, turn)
        if candidates[variable].score > from_bits(sums[LEADER]):
            _search(address, node, variable, 0, worker)


def _choose(address: int, node: int, _first: int, _stop: int, worker: int) -> None:
    work = open_work(address)
    if not is_open(work, node) or is_divided(work, node):
        return
    if work.sketch_bits and not sorts_itself(work, node):
        _search_screened(address, node, worker)
    choose_splits(work, node)
    while needs_more_variables(work, node):
        turn = work.fronts[node].stop_drawn
        draw_until(work, node, turn + 1)
        _search(address, node, variable_in_turn(work, node, turn), 0, worker)
        choose_splits(work, node)
    if is_divided(work, node):
        if work.splits[work.nodes[node].first_split].first_side < 0:
            _direct_by_position(work, node)
        else:
            direct_rows(work, node, *window_of(work, node))
        weigh_sides(work, node)


@host
def _direct_by_position(work: Work, node: int) -> None:
    """What `direct_rows` gives for a numeric split, read off its segment rather than the table."""
    front, split = work.fronts[node], work.splits[work.nodes[node].first_split]
    variable, n_low = split.variable + 0, front.position
    while not work.single and value_at(work, node, variable, n_low) < split.cut:  # rows of weight 0
        n_low += 1
    entries, directions = entries_of(work, node, variable), work.directions[first_slot(work, node) :]
    low_side, mask = split.low_side, slot_mask(work.sketch_bits)
    for position in range(front.n_slots):
        side = low_side if position < n_low else -low_side
        directions[entries[position] & mask] = NOWHERE if entries[position] & MISSING else side


def _imitate(address: int, node: int, first: int, stop: int, worker: int) -> None:
    work = open_work(address)
    if work.fronts[node].needs_surrogates:
        for variable in range(first, stop):
            if variable != work.splits[work.nodes[node].first_split].variable:
                _search(address, node, variable, 1, worker)


def _divide(address: int, node: int, _first: int, _stop: int, _worker: int) -> None:
    work = open_work(address)
    if is_divided(work, node):
        divide_node(work, node)


_BY_LISTS: dict[int, Callable[..., None]] = {
    PLANT: _plant,
    MEASURE: _measure,
    SEARCH: _partition_and_search,
    SINGLE_CUTS: search_single_cuts,
    CHOOSE: _choose,
    IMITATE: _imitate,
    DIVIDE: _divide,
}
_BY_BINS: dict[int, Callable[..., None]] = {
    PLANT: binned.plant,
    MEASURE: binned.measure,
    SEARCH: binned.search,
    CHOOSE: binned.choose,
    DIVIDE: binned.divide,
    FIND_LEAVES: binned.find_leaves,
}
