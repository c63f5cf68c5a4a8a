"""The steps of growth by bins, in place of those in cpu/steps.py.

Only the numbers of the rows move: a node's window of `rows` lists them, and the rows that the tree does not
hold come after the root's. `stats` are by row, and are written once for a tree. `targets` has the `tag` of
each row's node. A larger child keeps its parent's, so that only the smaller one's rows need a new one.
"""

import math

from ...blocks import Array, stack_words
from ...compiling import host, inline_host
from ...records import (
    AMOUNT,
    LEFT,
    LEFT_SIZE,
    LEFT_WEIGHT,
    MASS,
    MAX_DEPTH,
    N_SEARCHED,
    N_SLABS,
    NOWHERE,
    PEAK_FIRST,
    PEAK_SECOND,
    PEAK_WEIGHT,
    RIGHT_SIZE,
    RIGHT_WEIGHT,
    SLOT,
    WEIGHT,
    N,
)
from ...rules.arithmetic import fixed_weight, to_ordered
from ...rules.cuts import bar_for, report_gain
from ...rules.dividing import is_held, row_weight
from ...rules.factors import divide_levels
from ...rules.gradients import gradient_peaks, gradient_scales, write_gradient
from ...rules.lanes import claim
from ...rules.nodes import children_of, conclude, is_divided, is_open, make_children, make_node, share_window
from ...rules.ranking import choose_majority, choose_splits, cut_between
from ...rules.routing import side_of
from ...rules.subsets import Piece
from ...rules.variables import is_drawn
from ...rules.windows import (
    first_slot,
    root_of,
    rows_of,
    stats_of,
    sums_at,
    sums_of,
    tree_of,
    value_at,
    window_of,
)
from ...work import Work, open_work
from ..pointers import call
from ..schedule import LEVELS
from .layout import BIN_WORDS, ROWS_PER_BLOCK
from .search import fill_buckets, raise_bar, search_cuts
from .sums import subtract, sum_by_bin, terms_of

_BY_VALUE = 2
_WAITING_WORDS = 3 * (MAX_DEPTH + 1)


@inline_host
def _weight_of(work: Work, node: int, row: int) -> float:
    return row_weight(work, tree_of(work, node), row, 1)


def plant(address: int, stem: int, _first: int, _stop: int, _worker: int) -> None:
    work = open_work(address)
    make_node(work, stem, stem, -1, 0)
    make_children(work, stem)
    root, tree = root_of(work, stem), tree_of(work, stem)
    rows, owners = rows_of(work, root), work.targets[first_slot(work, root) :]
    marks, holdout, n_held = work.marks[tree.marks :], tree.holdout, 0
    for row in range(work.n_rows):
        held = is_held(marks[row], holdout)
        rows[n_held] = rows[work.n_rows - 1 - (row - n_held)] = row
        owners[row], n_held = root if held else -1, n_held + held
    work.fronts[root].n_slots, work.fronts[root].tag = n_held, root

    gradients, hessians = work.responses[tree.response :], work.responses[tree.response + work.n_rows :]
    heaviest = first = second = 0
    for slot in range(n_held):
        row = rows[slot]
        weight = _weight_of(work, root, row)
        peaks = gradient_peaks(work, weight, gradients, hessians, row)
        heaviest, first, second = (
            max(heaviest, to_ordered(weight)),
            max(first, peaks[0]),
            max(second, peaks[1]),
        )
    sums = sums_of(work, root)
    sums[PEAK_WEIGHT], sums[PEAK_FIRST], sums[PEAK_SECOND] = heaviest, first, second

    stats, (weight_scale, mass_scale, amount_scale) = stats_of(work, root), gradient_scales(work, root)
    weights = masses = amounts = 0
    for slot in range(n_held):
        row = rows[slot]
        weight = _weight_of(work, root, row)
        mass, amount = write_gradient(work, weight, gradients, hessians, row, mass_scale, amount_scale, stats)
        weights, masses, amounts = (
            weights + fixed_weight(weight, weight_scale),
            masses + mass,
            amounts + amount,
        )
    sums[N] = sums[N_SEARCHED] = n_held
    sums[WEIGHT], sums[MASS], sums[AMOUNT] = weights, masses, amounts
    _give_slab(work, root)


def measure(address: int, node: int, _first: int, _stop: int, _worker: int) -> None:
    conclude(open_work(address), node)


@inline_host
def _subtracts(work: Work, node: int) -> bool:
    return tree_of(work, node).mtry >= work.least_subtracting


@inline_host
def _give_slab(work: Work, node: int) -> None:
    """Only a node whose children can be searched needs to keep its sums."""
    keeps = _subtracts(work, node) and work.nodes[node].depth + 1 < tree_of(work, node).maxdepth
    work.fronts[node].slab = claim(work.counters, N_SLABS, 1) if keeps else -1


@inline_host
def _slab_of(work: Work, node: int, scratch: Array) -> Array:
    number = work.fronts[node].slab
    return work.slabs[number * work.slab_width :] if number >= 0 else scratch


@inline_host
def _by_size(work: Work, parent: int) -> tuple[int, int]:
    """The smaller child and the larger. A root is both."""
    first, stop = children_of(work, parent)
    return (
        (first, stop - 1)
        if work.fronts[first].n_slots <= work.fronts[stop - 1].n_slots
        else (stop - 1, first)
    )


def search(address: int, parent: int, first_group: int, stop_group: int, worker: int) -> None:
    """The variables are shared out in a few groups, since each call gathers the rows' stats afresh."""
    work = open_work(address)
    if work.nodes[parent].left < 0:
        return
    first, stop = (
        first_group * work.n_variables // work.n_groups,
        stop_group * work.n_variables // work.n_groups,
    )
    scratch = work.bin_scratch[worker * work.bin_scratch_width :]
    block = scratch[work.slab_width :]
    variables = block[BIN_WORDS * ROWS_PER_BLOCK :]
    smaller, larger = _by_size(work, parent)
    subtracts = _subtracts(work, parent) and larger != smaller and is_open(work, larger)
    for turn in range(1 + (larger != smaller)):
        node = larger if turn else smaller
        slab, n_listed = _slab_of(work, node, scratch), 0
        if turn and subtracts:
            subtract(work, slab, _slab_of(work, smaller, scratch), first, stop)
        elif is_open(work, node) or (subtracts and not turn):
            for variable in range(first, stop):
                variables[n_listed] = variable
                n_listed += _subtracts(work, node) or is_drawn(work, node, variable)
            sum_by_bin(work, node, variables, n_listed, slab, block)
        if is_open(work, node):
            _search_variables(address, node, first, stop, slab, worker)


@inline_host
def _search_variables(address: int, node: int, first: int, stop: int, slab: Array, worker: int) -> None:
    work = open_work(address)
    for variable in range(first, stop):
        if is_drawn(work, node, variable):
            if work.variables[variable].n_levels:
                fill_buckets(
                    work, node, variable, slab, work.candidates[work.fronts[node].candidates + variable]
                )
                call(work.steps[LEVELS], (address, node, variable, 0, worker))
            else:
                raise_bar(work, node, variable, slab)
    for variable in range(first, stop):
        if is_drawn(work, node, variable) and not work.variables[variable].n_levels:
            search_cuts(work, node, variable, slab)


def search_levels(address: int, node: int, variable: int, _for_surrogate: int, worker: int) -> None:
    work = open_work(address)
    scratch, bar = work.scratch[worker * work.scratch_width :], bar_for(work, node, variable)
    divide_levels(work, node, variable, terms_of(work, node), bar, scratch, Piece(0, 1))
    report_gain(work, node, variable, work.candidates[work.fronts[node].candidates + variable].gain)


@host
def _nearest_value(work: Work, node: int, variable: int, position: int, step: int) -> float:
    """The first value from a position on that the node has. Its bin is known to hold one."""
    entries, owners = work.order[variable * work.n_rows :], work.targets[first_slot(work, node) :]
    code = work.codes[variable * work.n_rows + (entries[position] & SLOT)]
    is_mixed, tag = work.mixed_bins[work.first_bins[variable] + code - 1], work.fronts[node].tag
    while is_mixed and owners[entries[position] & SLOT] != tag:
        position += step
    return value_at(work, node, variable, position)


def choose(address: int, node: int, _first: int, _stop: int, _worker: int) -> None:
    """The cut is first put between the table's neighbouring values, and then moved between the node's."""
    work = open_work(address)
    if not is_open(work, node):
        return
    choose_splits(work, node)
    front = work.fronts[node]
    if front.position > 0 and work.splits[work.nodes[node].first_split].first_side < 0:
        split = work.splits[work.nodes[node].first_split]
        variable = split.variable + 0
        low = _nearest_value(work, node, variable, work.lower_ends[front.candidates + variable] - 1, -1)
        split.cut = cut_between(work, variable, low, _nearest_value(work, node, variable, front.position, 1))


@inline_host
def _goes_left(work: Work, node: int, value: float) -> bool:
    record = work.nodes[node]
    side = side_of(work.splits[record.first_split], work.sides, value)
    return (record.majority if side == NOWHERE else side) == LEFT


@host
def _send_rows(work: Work, node: int, rows: Array, moved: Array, start: int, stop: int, ways: Array) -> int:
    """Fill a window of `moved` from its two ends, and return where the right child's rows start.

    A row's code tells its way, unless the cut lies in its bin.
    """
    variable = work.splits[work.nodes[node].first_split].variable + 0
    first, n_bins = work.first_bins[variable], work.first_bins[variable + 1] - work.first_bins[variable] - 2
    above = ways[n_bins + 1] = _goes_left(work, node, math.nan)
    for number in range(n_bins - 1, -1, -1):
        own = _goes_left(work, node, work.bin_values[first + number])
        is_cut = work.mixed_bins[first + number] and (number == n_bins - 1 or own != above)
        ways[number + 1], above = _BY_VALUE if is_cut else own, own
    codes, column = work.codes[variable * work.n_rows :], work.x[variable * work.n_rows :]
    # Clearing takes the memory out of other cores' caches faster than scattered writes do.
    for slot in range(start, stop):
        moved[slot] = 0
    left, right = start, stop - 1
    for slot in range(start, stop):
        row = rows[slot]
        way = ways[codes[row]]
        if way == _BY_VALUE:
            way = _goes_left(work, node, column[row])
        moved[left] = moved[right] = row  # both, so as not to branch
        left, right = left + way, right - 1 + way
    return left


@inline_host
def _divide_window(work: Work, node: int, ways: Array) -> None:
    start, stop = window_of(work, node)
    left = _send_rows(
        work, node, rows_of(work, node), rows_of(work, work.nodes[node].left + 0), start, stop, ways
    )
    sums_of(work, node)[LEFT_SIZE], sums_of(work, node)[RIGHT_SIZE] = left - start, stop - left
    share_window(work, node)


@inline_host
def _sum_rows(work: Work, node: int, parent: int) -> None:
    segment, rows, (start, stop) = terms_of(work, parent), rows_of(work, node), window_of(work, node)
    weight_scale, weights, masses, amounts = work.fronts[parent].weight_scale, 0, 0, 0
    for slot in range(start, stop):
        _, mass, amount = sums_at(segment, rows[slot])
        masses, amounts = masses + mass, amounts + amount
    if tree_of(work, node).weights < 0:
        weights = (stop - start) * fixed_weight(1.0, weight_scale)
    else:
        for slot in range(start, stop):
            weights += fixed_weight(_weight_of(work, node, rows[slot]), weight_scale)
    sums = sums_of(work, node)
    sums[N] = sums[N_SEARCHED] = stop - start
    sums[WEIGHT], sums[MASS], sums[AMOUNT] = weights, masses, amounts


def divide(address: int, node: int, _first: int, _stop: int, worker: int) -> None:
    """The larger child's sums are what the smaller leaves of this node's, and it takes over the slab."""
    work = open_work(address)
    record = work.nodes[node]
    if record.depth < 0 or not is_divided(work, node):
        return
    _divide_window(work, node, work.bin_scratch[worker * work.bin_scratch_width :])
    smaller, larger = _by_size(work, node)
    _sum_rows(work, smaller, node)
    sums = sums_of(work, node)
    for column in (N, N_SEARCHED, WEIGHT, MASS, AMOUNT):
        sums_of(work, larger)[column] = sums[column] - sums_of(work, smaller)[column]
    if work.fronts[node].needs_majority:
        sums[LEFT_WEIGHT] = sums_of(work, record.left + 0)[WEIGHT]
        sums[RIGHT_WEIGHT] = sums_of(work, record.right + 0)[WEIGHT]
        choose_majority(work, node)
    _give_slab(work, smaller)
    work.fronts[larger].slab = work.fronts[node].slab
    work.fronts[smaller].tag, work.fronts[larger].tag = smaller, work.fronts[node].tag
    if work.has_mixed_bins and record.depth + 1 < tree_of(work, node).maxdepth:
        start, stop = window_of(work, smaller)
        _mark(work.targets[first_slot(work, node) :], rows_of(work, smaller), start, stop, smaller)


@inline_host
def _mark(by_row: Array, rows: Array, start: int, stop: int, node: int) -> None:
    for slot in range(start, stop):
        by_row[rows[slot]] = node


def find_leaves(address: int, root: int, _first: int, _stop: int, worker: int) -> None:
    """The tree's own rows are in its leaves' windows already. The others are divided in the same way."""
    work = open_work(address)
    leaves, ways = (
        work.leaves[work.fronts[root].tree * work.n_rows :],
        work.bin_scratch[worker * work.bin_scratch_width :],
    )
    waiting, n_waiting = stack_words(_WAITING_WORDS), 1  # a node, and the window of the others in it
    waiting[0], waiting[1], waiting[2] = root, work.fronts[root].n_slots, work.n_rows
    while n_waiting:
        n_waiting -= 1
        top = waiting[3 * n_waiting :]
        node, start, stop = top[0], top[1], top[2]
        record, rows, middle = work.nodes[node], rows_of(work, node), start
        if record.left < 0:
            _mark(leaves, rows, start, stop, node)
            start, stop = window_of(work, node)
            _mark(leaves, rows, start, stop, node)
            continue
        if start < stop:
            middle = _send_rows(work, node, rows, rows_of(work, record.left + 0), start, stop, ways)
        top[0], top[2] = record.left, middle
        top[3], top[4], top[5] = record.right, middle, stop
        n_waiting += 2
