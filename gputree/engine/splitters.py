"""Folds that come as (train, test) pairs, or from a splitter such as scikit-learn's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.columns import to_host
from gputree.data.design import Design


def gives_pairs(xval: Any) -> bool:
    """Whether `xval` is a splitter or pairs. Labels, rows x repeats, are nested less deeply than pairs."""
    if isinstance(xval, list | tuple):
        first = xval[0] if xval else ()
        return isinstance(first, list | tuple | np.ndarray) and any(map(np.ndim, first))
    return _is_splitter(xval) or isinstance(xval, Iterator) or getattr(xval, "ndim", 1) == 3


def read_pairs(
    design: Design, xval: Any, members: np.ndarray, groups: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each fold's training rows and held-out rows, as masks of the design's rows.

    A splitter divides the rows in use. Pairs count the rows of the input, and lose those that are not in use.
    """
    if _is_splitter(xval):
        pairs, counted = _split(design, xval, members, groups), "rows in use"
        n_counted = int(members.sum())
        places = np.cumsum(members) - 1
    else:
        pairs, counted = xval, "rows of the data"
        n_counted = design.n_input
        places = design.rows
    number = 0
    for number, pair in enumerate(pairs, start=1):
        fold = f"fold {number} of xval"
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise TypeError(f"{fold} must be a pair (train, test) of row positions")
        train, test = (_mask(side, n_counted, fold, counted)[places] & members for side in pair)
        if (train & test).any():
            raise ValueError(f"{fold} has {np.count_nonzero(train & test):,} row(s) in both train and test")
        if not train.any() or not test.any():
            raise ValueError(f"{fold} has no row in use to {'test' if train.any() else 'train'} on")
        yield train, test
    if not number:
        raise ValueError("xval gave no folds; a generator serves only once, so keep its pairs in a list")


def _is_splitter(xval: Any) -> bool:
    return not isinstance(xval, str | bytes) and callable(getattr(xval, "split", None))


def _split(design: Design, splitter: Any, members: np.ndarray, groups: np.ndarray | None) -> Any:
    if isinstance(splitter, type):
        raise TypeError(f"xval is the class {splitter.__name__}: give a splitter, {splitter.__name__}(...)")
    names = [variable.name for variable in design.schema.variables]
    x = pd.DataFrame(design.x[:, members].T, design.index[members], names, copy=False)
    return splitter.split(x, design.response.values[members, -1], groups)


def _mask(side: Any, n_rows: int, fold: str, counted: str) -> np.ndarray:
    given = np.asarray(to_host(side))
    if given.dtype == bool and given.shape == (n_rows,):
        return given
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise TypeError(f"{fold} must hold whole row positions, or masks of the {n_rows:,} {counted}")
    if (outside := (given < 0) | (given >= n_rows)).any():
        raise ValueError(f"{fold} has position {given[outside][0]}, outside the {n_rows:,} {counted}")
    counts = np.bincount(given.astype(np.intp), minlength=n_rows)
    if counts.max() > 1:
        raise ValueError(f"{fold} lists position {counts.argmax()} more than once")
    return counts > 0
