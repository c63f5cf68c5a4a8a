"""The steps of growth on the CPU. Any thread may take any node, or any range of a node's variables.

Each step is a function of the work's address, a node, that range, and the number of the thread.
"""

import numpy as np

from ..compiling import host, inline_host
from ..records import CUSTOM, MISSING, NOWHERE, SLOT
from ..rules.dividing import direct_rows, enlist_rows
from ..rules.nodes import children_of, is_divided, is_open, make_children, make_node, needs_partition
from ..rules.ranking import choose_splits
from ..rules.steps import divide_node, measure_node, weigh_sides
from ..rules.variables import draw_until, draw_variables, is_drawn, needs_more_variables, variable_in_turn
from ..rules.windows import entries_of, first_slot, tree_of, value_at, window_of
from ..work import Work, open_work
from ..workspace import Shape
from .entries import total_window
from .partition import partition
from .pointers import call, compiled
from .search import search_class_cuts, search_levels, search_single_cuts
from .vectors import AHEAD

# Places in `work.steps`.
PLANT, MEASURE, DRAW, SEARCH, CHOOSE, IMITATE, DIVIDE, _SINGLE_CUTS, _CLASS_CUTS, _LEVELS = range(10)


def list_steps(shape: Shape) -> np.ndarray:
    """The address of each function that a batch can need, and 0 for the others."""
    fields = shape.fields
    functions = {
        PLANT: _plant,
        MEASURE: _measure,
        DRAW: _draw if fields["draws_variables"] else None,
        SEARCH: _partition_and_search,
        CHOOSE: _choose,
        IMITATE: _imitate,
        DIVIDE: _divide,
        _SINGLE_CUTS: search_single_cuts,
        _CLASS_CUTS: search_class_cuts if shape.channels > 1 else None,
        _LEVELS: search_levels if fields["n_factors"] else None,
    }
    addresses = np.zeros(len(functions), np.int64)
    for place, function in functions.items():
        addresses[place] = compiled(function).address if function else 0
    return addresses


@inline_host
def _search(address: int, node: int, variable: int, for_surrogate: int, worker: int) -> None:
    work = open_work(address)
    place = _SINGLE_CUTS if for_surrogate or tree_of(work, node).channels == 1 else _CLASS_CUTS
    if work.variables[variable].n_levels:
        place = _LEVELS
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


def _partition_and_search(address: int, parent: int, first: int, stop: int, worker: int) -> None:
    """The children are searched at once, while their segments are in the cache."""
    work = open_work(address)
    if work.nodes[parent].left < 0:
        return
    spare, partitions = work.spare_lists[worker * (work.n_rows + 2 * AHEAD) :], needs_partition(work, parent)
    first_child, stop_child = children_of(work, parent)
    for variable in range(first, stop):
        if partitions:
            partition(work, parent, variable, spare)
        for child in range(first_child, stop_child):
            if work.method != CUSTOM and is_open(work, child) and is_drawn(work, child, variable):
                _search(address, child, variable, 0, worker)


def _choose(address: int, node: int, _first: int, _stop: int, worker: int) -> None:
    work = open_work(address)
    if not is_open(work, node):
        return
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
    low_side = split.low_side
    for position in range(front.n_slots):
        side = low_side if position < n_low else -low_side
        directions[entries[position] & SLOT] = NOWHERE if entries[position] & MISSING else side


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
