"""A node's sums by bin, for some of its variables. They are left as running totals over each one's bins."""

from ...blocks import Array
from ...compiling import host, inline_host
from ...records import SQUARES
from ...rules.windows import Segment, rows_of, segment_as, sums_at, window_of
from ...work import Work
from ..vector_memory import load_four, store
from .layout import BIN_AMOUNT, BIN_COUNT, BIN_MASS, BIN_RISE, BIN_WORDS, ROWS_PER_BLOCK


@inline_host
def terms_of(work: Work, node: int) -> Segment:
    """The terms of a node's search. Its stats are by row, and it has no entries of its own."""
    return segment_as(work, node, 0, SQUARES, 1, True)


@inline_host
def bins_of(work: Work, slab: Array, variable: int) -> tuple[Array, int]:
    """A variable's part of a slab of sums, and its number of bins."""
    first = work.first_bins[variable]
    return slab[BIN_WORDS * first :], work.first_bins[variable + 1] - first - 2


@inline_host
def _column(work: Work, slab: Array, variable: int) -> tuple[Array, Array]:
    return bins_of(work, slab, variable)[0], work.codes[variable * work.n_rows :]


@inline_host
def _add_row(column: tuple[Array, Array], row: int, sums: Array) -> None:
    bins, codes = column
    own = bins[BIN_WORDS * codes[row] :]
    store(own, load_four(own) + sums)


@host
def sum_by_bin(work: Work, node: int, variables: Array, n_variables: int, slab: Array, block: Array) -> None:
    """Four variables share a pass, so that adding to one bin again and again holds nothing up."""
    for turn in range(n_variables):
        bins, n_bins = bins_of(work, slab, variables[turn])
        for word in range(BIN_WORDS * (n_bins + 2)):
            bins[word] = 0
    segment, (start, stop) = terms_of(work, node), window_of(work, node)
    for first in range(start, stop, ROWS_PER_BLOCK):
        rows, n_rows = rows_of(work, node)[first:], min(stop - first, ROWS_PER_BLOCK)
        for index in range(n_rows):
            _, mass, amount = sums_at(segment, rows[index])
            own = block[BIN_WORDS * index :]
            own[BIN_COUNT], own[BIN_MASS], own[BIN_AMOUNT], own[BIN_RISE] = 1, mass, amount, max(amount, 0)
        for turn in range(0, n_variables, 4):
            last = n_variables - 1
            a = _column(work, slab, variables[turn])
            b = _column(work, slab, variables[min(turn + 1, last)])
            c = _column(work, slab, variables[min(turn + 2, last)])
            d = _column(work, slab, variables[min(turn + 3, last)])
            for index in range(n_rows):
                row, sums = rows[index], load_four(block[BIN_WORDS * index :])
                _add_row(a, row, sums)
                if turn + 1 <= last:
                    _add_row(b, row, sums)
                if turn + 2 <= last:
                    _add_row(c, row, sums)
                if turn + 3 <= last:
                    _add_row(d, row, sums)
    for turn in range(n_variables):
        bins, n_bins = bins_of(work, slab, variables[turn])
        total = load_four(bins)
        for code in range(1, n_bins + 1):
            total = total + load_four(bins[BIN_WORDS * code :])
            store(bins[BIN_WORDS * code :], total)


@inline_host
def subtract(work: Work, slab: Array, other: Array, first_variable: int, stop_variable: int) -> None:
    for word in range(
        BIN_WORDS * work.first_bins[first_variable], BIN_WORDS * work.first_bins[stop_variable]
    ):
        slab[word] -= other[word]
