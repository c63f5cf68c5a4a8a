"""Cutting the table's columns into bins, and the memory that a workspace then needs."""

import math
from typing import Any

import numpy as np

from ...compiling import entry, inline_host
from ...inputs import Table
from ...records import GRADIENT, SLOT
from ...workspace import Shape

# The sums of a bin, or running totals of them.
BIN_COUNT, BIN_MASS, BIN_AMOUNT, BIN_RISE, BIN_WORDS = range(5)
ROWS_PER_BLOCK = 1024

_MOST_DEPTH = 8  # deeper nodes have fewer rows than bins
_MOST_BINS = 2048
_MOST_LEVELS = 2**16 - 2  # so that a code fits 16 bits
_MOST_BYTES_PER_TREE = 2**27
_SHARE_THAT_SUBTRACTS = 0.6  # of the variables. A node that draws fewer sums its own rows.
_LINE_WORDS = 8


def _usual_bins(n_rows: int) -> int:
    """More bins make every node dearer, and fewer make each look inside one dearer."""
    return min(int(n_rows**0.6) + 1, _MOST_BINS)


def _n_slabs(shape: Shape) -> int:
    """The sets of sums that a tree keeps for its next depth, for its larger children to subtract from."""
    subtracts = shape.most("mtry") > _SHARE_THAT_SUBTRACTS * shape.n_variables
    return 2 ** shape.most("maxdepth") // 4 * subtracts


def bytes_for_bins(shape: Shape) -> tuple[int, int]:
    """For the table, and for each tree or thread; or zeros if bins do not suit the batch."""
    fields = shape.fields
    if fields["method"] != GRADIENT or not fields["single"] or fields["n_levels"] > _MOST_LEVELS:
        return 0, 0
    if shape.most("maxdepth") > _MOST_DEPTH or shape.most("maxsurrogate") or shape.most("maxcompete"):
        return 0, 0
    if shape.most("draws_more") or shape.least("imitated") < 0:
        return 0, 0
    n_bins = shape.n_variables * (2 * _usual_bins(shape.n_rows) + 4) + fields["n_levels"]
    per_tree = 8 * BIN_WORDS * (n_bins * (1 + _n_slabs(shape)) + ROWS_PER_BLOCK)
    return (2 * shape.n_rows * shape.n_variables, per_tree) if per_tree < _MOST_BYTES_PER_TREE else (0, 0)


def lay_out(table: Table, shape: Shape, capacity: int, n_threads: int) -> dict[str, Any]:
    """The fields of `Work` for bins."""
    n_variables, usual = shape.n_variables, _usual_bins(table.n_rows)
    by_value = (table.variables["n_levels"] > 0) | (table.n_values <= 2 * usual)
    n_wanted = np.where(by_value, 0, usual)
    most_bins = int(np.where(by_value, table.n_values, 2 * usual + 2).sum()) + 2 * n_variables
    codes, first_bins = np.empty(table.order.size, np.uint16), np.empty(n_variables + 1, np.int64)
    starts, mixed = np.empty(most_bins, np.int32), np.zeros(most_bins, np.int8)
    order, values = table.order.reshape(n_variables, -1), np.empty(most_bins)
    _cut_columns(table.x, order, table.n_gaps, n_wanted, codes, first_bins, starts, values, mixed)
    slab_width = _whole_lines(BIN_WORDS * int(first_bins[-1]))
    width = slab_width + BIN_WORDS * ROWS_PER_BLOCK + _whole_lines(n_variables)
    return {
        "by_bins": True,
        "codes": codes,
        "first_bins": first_bins,
        "bin_starts": starts,
        "bin_values": values,
        "mixed_bins": mixed,
        "has_mixed_bins": bool(mixed.any()),
        "least_subtracting": int(_SHARE_THAT_SUBTRACTS * n_variables) + 1,
        "slabs": _aligned(capacity * _n_slabs(shape) * slab_width),
        "slab_width": slab_width,
        "bin_scratch": _aligned(n_threads * width),
        "bin_scratch_width": width,
        "lower_ends": np.empty(capacity * n_variables << shape.most("maxdepth") - 1, np.int32),
        "n_groups": min(n_threads, n_variables) if capacity < 2 * n_threads else 1,
    }


def _whole_lines(n_words: int) -> int:
    return -(-n_words // _LINE_WORDS) * _LINE_WORDS


def _aligned(n_words: int) -> np.ndarray:
    """So that no bin straddles two cache lines."""
    words = np.empty(n_words + _LINE_WORDS, np.int64)
    return words[-words.ctypes.data // 8 % _LINE_WORDS :][:n_words]


@inline_host
def _end_of_grade(position: int, n_present: int, n_grades: int) -> int:
    """Grades are narrowest at the two ends, where a few rows make the most difference to a gain."""
    if n_grades == 0:
        return position
    step = math.pi / 2 / n_grades
    angle = min((int(math.asin(math.sqrt(position / n_present)) / step) + 1) * step, math.pi / 2)
    return int(math.sin(angle) ** 2 * n_present) + 1


@entry
def _cut_columns(
    x: np.ndarray,
    order: np.ndarray,
    n_gaps: np.ndarray,
    n_grades: np.ndarray,
    codes: np.ndarray,
    first_bins: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    mixed: np.ndarray,
) -> None:
    """Values share a bin if they lie in one grade. With no grades, each has its own.

    A variable has a place for each bin, then one where its missing values start, and one more. A row's
    code is 1 + its bin, and missing values have the next, so that running totals can start from a 0.
    """
    n_variables, n_rows = order.shape
    first = 0
    for variable in range(n_variables):
        entries, n_present, start = order[variable], n_rows - n_gaps[variable], variable * n_rows
        n_bins = position = grade_end = 0
        while position < n_present:
            stop = position + 1
            while stop < n_present and entries[stop] < 0:
                stop += 1
            if stop > grade_end:
                starts[first + n_bins], values[first + n_bins] = (
                    position,
                    x[start + (entries[position] & SLOT)],
                )
                n_bins += 1
                if position >= grade_end:
                    grade_end = _end_of_grade(position, n_present, n_grades[variable])
            else:
                mixed[first + n_bins - 1] = True
            for own in range(position, stop):
                codes[start + (entries[own] & SLOT)] = n_bins
            position = stop
        starts[first + n_bins] = n_present
        for own in range(n_present, n_rows):
            codes[start + (entries[own] & SLOT)] = n_bins + 1
        first_bins[variable], first = first, first + n_bins + 2
    first_bins[n_variables] = first
