"""Lay columns out as one matrix of variables by rows, at the speed of a copy or with no copy at all."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gputree.data.columns import library

# Columns that interleave in memory are copied in runs of rows, so that each cache line is fetched once.
_RUN = 4096


def on_gpu(array: Any) -> bool:
    return library(array) == "cupy"


def fill(x: np.ndarray, columns: Iterable[tuple[int, np.ndarray]], rows: np.ndarray | None = None) -> None:
    """Set `x[j]` to each column `j`, or to its entries at `rows` if it is longer than that."""
    interleaved = []
    for at, column in columns:
        if x.shape[1] > _RUN and not column.flags.c_contiguous:
            interleaved.append((at, column))
        else:
            x[at] = column if rows is None or len(column) == len(rows) else column[rows]
    for start in range(0, x.shape[1] if interleaved else 0, _RUN):
        run = slice(start, start + _RUN)
        chosen = run if rows is None else rows[run]
        for at, column in interleaved:
            x[at, run] = column[chosen]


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


def drop_empty_rows(x: np.ndarray) -> np.ndarray | None:
    """Remove, in place, the rows that miss every variable. Returns a mask of those kept, unless all are.

    `x` must own its memory and have no views.
    """
    empty = np.isnan(x[0]).nonzero()[0]
    for at in range(1, len(x)):
        if not len(empty):
            break
        empty = empty[np.isnan(x[at, empty])]
    if not len(empty):
        return None
    kept = np.ones(x.shape[1], bool)
    kept[empty] = False
    n_kept = len(kept) - len(empty)
    for at in range(len(x)):
        x.reshape(-1)[at * n_kept : (at + 1) * n_kept] = x[at, kept]
    x.resize((len(x), n_kept), refcheck=False)
    return kept
