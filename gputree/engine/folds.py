"""Dividing rows into folds. Folds are labelled from 1, and 0 marks a row that takes no part."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design
from gputree_kernels.repeatable import fill_random


def check_seed(seed: Any) -> int:
    return checks.whole("seed", seed, 0, 2**63 - 1)


def shuffled(n_items: int, seed: int, stream: int = 0) -> np.ndarray:
    """A permutation that depends on these numbers alone, and not on NumPy's version."""
    keys = np.empty(n_items, np.int64)
    fill_random(seed, -1 - stream, keys)  # negative, as bootstrap samples count upward
    item_bits = n_items.bit_length()
    keys = keys >> item_bits << item_bits | np.arange(n_items)
    keys.sort()
    return keys & (2**item_bits - 1)


def draw_folds(
    n_rows: int, n_folds: int, seed: int, repeat: int = 0, strata: np.ndarray | None = None
) -> np.ndarray:
    """Folds whose sizes differ by at most one, in each stratum too."""
    order = shuffled(n_rows, seed, repeat)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    labels = np.empty(n_rows, np.int32)
    labels[order] = np.arange(n_rows, dtype=np.int32) % n_folds + 1
    return labels


def number_folds(labels: np.ndarray, name: str = "xval") -> np.ndarray:
    """Any labels as folds, numbered in their sorted order."""
    codes, distinct = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise ValueError(f"{name} has a missing label, at position {np.argmax(codes < 0)} of the rows used")
    if len(distinct) < 2:
        raise ValueError(f"{name} must have at least two different labels")
    return codes.astype(np.int32) + 1


def given_labels(design: Design, xval: Any) -> np.ndarray:
    """A fold label for each row, also from a table of one column, such as a search's `folds`."""
    if getattr(xval, "ndim", 1) == 2:
        if (width := xval.shape[1]) != 1:
            raise ValueError(f"xval has {width} columns of fold labels: give one, or use grid_search")
        xval = xval.iloc[:, 0] if isinstance(xval, pd.DataFrame) else np.asarray(xval)[:, 0]
    return design.per_row(xval, "xval")


def read_folds(design: Design, xval: Any, seed: int, members: np.ndarray | None = None) -> np.ndarray | None:
    """The folds that `xval` asks for among the rows in a mask, or None for no cross-validation."""
    rows = slice(None) if members is None else members
    n_rows = len(design.rows) if members is None else int(members.sum())
    if xval is None or isinstance(xval, Real | np.bool_):
        n_folds = min(checks.whole("xval", 0 if xval is None else xval, 0), n_rows)
        if n_folds < 2:
            return None
        labels = draw_folds(n_rows, n_folds, seed)
    else:
        labels = number_folds(given_labels(design, xval)[rows])
    folds = np.zeros(len(design.rows), np.int32)
    folds[rows] = labels
    return folds
