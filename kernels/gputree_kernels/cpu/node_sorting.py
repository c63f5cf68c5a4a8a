"""Sorting one node's rows by one variable.

A partition keeps every variable's segment, drawn or not. Where a node is small, or draws few of many
variables, it costs less to sort just those that it searches. Values are compared by their *ranks*.
"""

from typing import Any

import numpy as np

from ..blocks import Array, stack_int32, stack_words
from ..compiling import entry, host, inline_host
from ..inputs import Batch, Table
from ..records import LEADER, MISSING, SAME, SLOT, STOP_NODE
from ..rules.arithmetic import from_bits
from ..rules.cuts import score_of
from ..rules.nodes import is_open
from ..rules.variables import variable_in_turn
from ..rules.windows import entries_of, list_of, rows_of, sums_of, window_of
from ..work import Work, open_work
from ..workspace import Shape
from .vector_memory import load, prefetch
from .vector_type import WIDTH
from .vectors import count_lanes

_FEW_BITS = 5
_FEW = 2**_FEW_BITS  # so many rows are placed by counting those below each
_MOST_ROWS = 2 ** (31 - _FEW_BITS) - 1
_MOST_DIGIT_BITS = 11
_MOST_VARIABLES_BY_ROW = 32  # up to here a row's ranks are kept together, in about two cache lines
# What sorting a row costs, and starting a partition, in rows partitioned.
_SORT_COST, _START_COST = 8, 80


def may_sort(shape: Shape) -> bool:
    return bool(shape.fields["draws_variables"]) and shape.n_rows <= _MOST_ROWS


def fields_for_sorting(table: Table, batch: Batch, shape: Shape, n_threads: int) -> dict[str, Any]:
    """`sorts_below` is the size of a parent up to which its children sort for themselves."""
    n_variables, trees = shape.n_variables, batch.trees
    starts = np.unique(trees["imitated"][trees["maxsurrogate"] > 0]).tolist()
    n_imitated = max(
        (n_variables if at < 0 else batch.numbers[at:][:n_variables].sum() for at in starts), default=0
    )
    ratio = n_variables / (shape.most("mtry") + n_imitated)
    size = table.n_rows if ratio >= _SORT_COST else int(_START_COST * (ratio - 1) / (_SORT_COST - ratio))
    if size < 2:
        return {}
    by_row = n_variables <= _MOST_VARIABLES_BY_ROW
    variable_stride, row_stride = (1, n_variables) if by_row else (table.n_rows, 1)
    if "ranks" not in table.derived:
        table.derived["ranks"] = np.empty(table.order.size, np.int32)
        _find_ranks(table.order.reshape(n_variables, -1), table.derived["ranks"], variable_stride, row_stride)
    size = min(size, table.n_rows)
    return {
        "sorts_below": size,
        "ranks": table.derived["ranks"],
        "rank_variable_stride": variable_stride,
        "rank_row_stride": row_stride,
        "sort_scratch": np.empty(2 * size * n_threads, np.int64),
    }


@entry
def _find_ranks(order: np.ndarray, ranks: np.ndarray, variable_stride: int, row_stride: int) -> None:
    """The number of distinct values below each row's. Missing values are above all."""
    for variable in range(len(order)):
        rank = -1
        for own in order[variable]:
            rank += own >= 0
            ranks[variable * variable_stride + (own & SLOT) * row_stride] = rank


@inline_host
def sorts_itself(work: Work, node: int) -> bool:
    return work.fronts[work.nodes[node].parent].n_slots <= work.sorts_below


@inline_host
def prefetch_node(work: Work, node: int) -> None:
    """What a node will soon need in order to sort and search, which lies scattered over memory.

    Another thread may be drawing for that node. Then the wrong lines are fetched, which does no harm.
    """
    if node >= work.counters[STOP_NODE] or not is_open(work, node) or work.rank_row_stride == 1:
        return
    front, rows, stride = work.fronts[node], rows_of(work, node), work.rank_row_stride
    for slot in range(front.start, front.start + min(front.n_slots, _FEW)):
        prefetch(work.ranks[rows[slot] * stride :])
        prefetch(work.ranks[(rows[slot] + 1) * stride - 1 :])
    for turn in range(front.stop_drawn):
        variable = variable_in_turn(work, node, turn)
        prefetch(list_of(work, node, variable))
        prefetch(work.candidates[front.candidates + variable :])


@inline_host
def prefetch_cut(work: Work, node: int, variable: int) -> None:
    """The values on each side of a candidate, if it is the node's best so far."""
    candidate = work.candidates[work.fronts[node].candidates + variable]
    is_leader = score_of(work, node, variable, candidate.gain) >= from_bits(sums_of(work, node)[LEADER])
    if work.variables[variable].n_levels or not is_leader:
        return
    entries, rows = entries_of(work, node, variable), rows_of(work, node)
    for position in range(max(candidate.position - 1, 0), candidate.position + 1):
        prefetch(work.x[variable * work.n_rows + rows[entries[position] & SLOT] :])


@inline_host
def _sort_few(ranks: Array, stride: int, rows: Array, size: int, keys: Array) -> None:
    short = stack_int32(32)
    for index in range(_FEW):
        short[index] = 2**31 - 1
    for index in range(size):
        short[index] = ranks[rows[index] * stride] << _FEW_BITS | index
    low, high = load(short), load(short[WIDTH:])
    for index in range(size):
        own = short[index]
        keys[count_lanes(low < own) + count_lanes(high < own)] = own >> _FEW_BITS << 32 | index


@host
def _sort_by_digits(keys: Array, spare: Array, size: int, n_bits: int) -> Array:
    """By the bits of the rank, the lowest first. Return whichever array then holds the keys."""
    most_bits, counts = 1, stack_words(2048)
    while 1 << most_bits < 2 * size and most_bits < _MOST_DIGIT_BITS:
        most_bits += 1
    n_passes = (n_bits + most_bits - 1) // most_bits
    digit_bits = (n_bits + n_passes - 1) // n_passes
    mask = (1 << digit_bits) - 1
    for shift in range(32, 32 + n_bits, digit_bits):
        for digit in range(mask + 1):
            counts[digit] = 0
        for index in range(size):
            counts[keys[index] >> shift & mask] += 1
        total = 0
        for digit in range(mask + 1):
            counts[digit], total = total, total + counts[digit]
        for index in range(size):
            key = keys[index]
            digit = key >> shift & mask
            spare[counts[digit]] = key
            counts[digit] += 1
        keys, spare = spare, keys
    return keys


def sort_segment(address: int, node: int, variable: int, worker: int) -> None:
    """A key is a rank, and below it a slot counted from the start of the window."""
    work = open_work(address)
    start, stop = window_of(work, node)
    size, rows = stop - start, rows_of(work, node)[start:]
    ranks, stride = work.ranks[variable * work.rank_variable_stride :], work.rank_row_stride
    keys, n_values = work.sort_scratch[2 * worker * work.sorts_below :], work.n_values[variable]
    if size <= _FEW:
        _sort_few(ranks, stride, rows, size, keys)
    else:
        for index in range(size):
            keys[index] = ranks[rows[index] * stride] << 32 | index
        n_bits = 1
        while n_values >> n_bits:
            n_bits += 1
        keys = _sort_by_digits(keys, keys[work.sorts_below :], size, n_bits)
    entries, previous = list_of(work, node, variable), -1
    for position in range(size):
        rank = keys[position] >> 32
        entries[position] = (
            start + (keys[position] & SLOT) | SAME * (rank == previous) | MISSING * (rank == n_values)
        )
        previous = rank
