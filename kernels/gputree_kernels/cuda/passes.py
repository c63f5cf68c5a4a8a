"""The kernels outside the level loop: flagging sorted columns, prediction, and passes over rows."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..blocks import Block, array, integer, opener
from ..records import MISSING, SAME
from ..rules.descent import open_descent, walk
from ..rules.lanes import add, lane, lane_sum, n_lanes
from .warp import device, kernel, thread_index, warp_index


class Sorting(Block):
    """Some columns of a table, and the arrays of `Table` for them."""

    n_rows = integer()
    n_variables = integer()
    x = array(np.float64)
    ranked = array(np.int64)  # the rows in order, NaN last
    order = array(np.int32)
    n_gaps = array(np.int64)
    n_values = array(np.int64)


open_sorting = opener(Sorting)


@device
def _find_stretch(n_rows: int, size: int) -> tuple[int, int, int]:
    """This warp's line of a line x row array, and its range of rows."""
    line, stretch = divmod(warp_index(), (n_rows + size - 1) // size)
    return line, stretch * size, min((stretch + 1) * size, n_rows)


@kernel
def flag_entries(address: int, size: int) -> None:
    sorting = open_sorting(address)
    variable, start, stop = _find_stretch(sorting.n_rows, size)
    if variable >= sorting.n_variables:
        return
    first = variable * sorting.n_rows
    x, ranked, n_gaps, n_values = sorting.x[first:], sorting.ranked[first:], 0, 0
    for position in range(start + lane(), stop, n_lanes()):
        value, previous = x[ranked[position]], x[ranked[max(position - 1, 0)]]
        missing = math.isnan(value)
        same = position > 0 and (value == previous or math.isnan(previous))
        sorting.order[first + position] = ranked[position] | SAME * same | MISSING * missing
        n_gaps, n_values = n_gaps + missing, n_values + (not same and not missing)
    n_gaps, n_values = lane_sum(n_gaps), lane_sum(n_values)
    if lane() == 0:
        add(sorting.n_gaps, variable, n_gaps)
        add(sorting.n_values, variable, n_values)


@kernel
def descend_rows(address: int, first_row: int, stop_row: int, first_tree: int, stop_tree: int) -> None:
    """A thread to a row."""
    index = first_row + thread_index()
    if index < stop_row:
        walk(open_descent(address), index, first_tree, stop_tree)


@cache
def kernel_for(rule: Callable[[int, int, int, int], None]) -> Any:
    """The kernel that runs a pass over rows, a warp to a stretch."""

    def for_rows(address: int, n_lines: int, n_rows: int, size: int) -> None:
        line, start, stop = _find_stretch(n_rows, size)
        if line < n_lines:
            rule(address, line, start, stop)

    return kernel(for_rows, f"_{rule.__name__}", rule)
