"""Lay columns out as one matrix of variables by rows, at the speed of a copy or with no copy at all.

The matrix of a table that is on a GPU stays there.
"""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from gputree.data.columns import library, to_host

# Columns that interleave in memory are copied some rows at a time, so that each cache line is fetched once.
_ROWS_AT_ONCE = 4096
_SPARE_COLUMNS = 4  # on a GPU, for the temporary arrays of filling a matrix

Matrix = Any  # of float64, NumPy's or CuPy's


def on_gpu(array: Any) -> bool:
    return type(array) is not np.ndarray and library(array) == "cupy"


def empty(n_variables: int, n_rows: int, gpu: Any = None) -> Matrix:
    """On a CuPy device if one is given and has room; otherwise on the host."""
    if gpu is not None:
        import cupy

        with suppress(MemoryError), gpu:
            _spare = cupy.empty((_SPARE_COLUMNS, n_rows))
            return cupy.empty((n_variables, n_rows))
    return np.empty((n_variables, n_rows))


def fill(x: Matrix, columns: Iterable[tuple[int, Any]], rows: np.ndarray | None = None) -> None:
    """Set `x[j]` to each column `j`, or to its entries at `rows` if it is longer than that."""
    if on_gpu(x):
        _fill_on_gpu(x, columns, rows)
        return
    interleaved = []
    for at, given in columns:
        column = to_host(given)
        if x.shape[1] > _ROWS_AT_ONCE and not column.flags.c_contiguous:
            interleaved.append((at, column))
        else:
            x[at] = column if rows is None or len(column) == len(rows) else column[rows]
    for start in range(0, x.shape[1] if interleaved else 0, _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        chosen = part if rows is None else rows[part]
        for at, column in interleaved:
            x[at, part] = column[chosen]


def _fill_on_gpu(x: Matrix, columns: Iterable[tuple[int, Any]], rows: np.ndarray | None) -> None:
    import cupy

    with x.device:
        rows_there = None if rows is None else cupy.asarray(rows)
        for at, column in columns:
            whole = rows is None or len(column) == len(rows)
            if on_gpu(column):
                x[at] = cupy.asarray(column) if whole else cupy.asarray(column)[rows_there]
            else:
                x[at].set(np.full(x.shape[1], column if whole else column[rows], np.float64))
        cupy.cuda.get_current_stream().synchronize()  # the kernels will read it on another stream


def view(columns: list[np.ndarray]) -> np.ndarray | None:
    """A read-only matrix over float64 columns that lie evenly spaced in one buffer, if they do."""
    first = columns[0]
    owner = first.base
    if owner is None and len(columns) > 1:
        return None
    for column in columns:
        alike = column.dtype == np.float64 and column.strides == first.strides and column.flags.aligned
        if not alike or column.base is not owner:
            return None
    starts = [column.__array_interface__["data"][0] for column in columns]
    step = starts[1] - starts[0] if len(starts) > 1 else first.nbytes
    if any(start != starts[0] + at * step for at, start in enumerate(starts)):
        return None
    shape, strides = (len(columns), len(first)), (step, first.strides[0])
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)


def shrink(x: Matrix, n_variables: int, n_rows: int) -> Matrix:
    """The first values, as a smaller matrix. `x` must own its memory and have no views."""
    if on_gpu(x):
        return x.reshape(-1)[: n_variables * n_rows].reshape(n_variables, n_rows)
    x.resize((n_variables, n_rows), refcheck=False)
    return x


def drop_empty_rows(x: Matrix) -> tuple[Matrix, np.ndarray | None]:
    """Remove, in place, the rows that miss every variable. Also returns those kept, unless all are."""
    with x.device if on_gpu(x) else nullcontext():
        blank = np.isnan(x[0]).nonzero()[0]
        for at in range(1, len(x)):
            if not len(blank):
                break
            blank = blank[np.isnan(x[at][blank])]
        if not len(blank):
            return x, None
        keep = np.ones_like(x[0], bool)
        keep[blank] = False
        kept = keep.nonzero()[0]
        for at in range(len(x)):
            x.reshape(-1)[at * len(kept) : (at + 1) * len(kept)] = x[at][kept]
        return shrink(x, len(x), len(kept)), to_host(kept)
