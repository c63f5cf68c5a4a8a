"""The folds that all cells of a grid share: repeated, stratified, grouped or supplied."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design
from gputree.engine.folds import draw_folds, number_folds


@dataclass(frozen=True, eq=False)
class Folds:
    """For each repeat, every row's fold numbered from 1, and the label that each number stands for.

    A fold is named by its position among those of all repeats.
    """

    numbers: list[np.ndarray]
    labels: list[pd.Index]

    @cached_property
    def places(self) -> list[tuple[int, int]]:
        """Each fold's repeat and number."""
        return [(at, number + 1) for at, own in enumerate(self.labels) for number in range(len(own))]

    def __len__(self) -> int:
        return len(self.places)

    def marks(self, fold: int) -> tuple[np.ndarray, int]:
        """The `marks` and `holdout` of the plan that leaves a fold out."""
        repeat, number = self.places[fold]
        return self.numbers[repeat], number

    def held_out(self, fold: int) -> np.ndarray:
        return np.equal(*self.marks(fold))

    def names(self) -> pd.MultiIndex:
        pairs = [(repeat + 1, label) for repeat, own in enumerate(self.labels) for label in own]
        return pd.MultiIndex.from_tuples(pairs, names=["repeat", "fold"])

    def describe(self, fold: int) -> str:
        repeat, number = self.places[fold]
        return f"fold {self.labels[repeat][number - 1]} of repeat {repeat + 1}"

    def frame(self, index: pd.Index) -> pd.DataFrame:
        columns = {at + 1: self.labels[at].array[own - 1] for at, own in enumerate(self.numbers)}
        return pd.DataFrame(columns, index).rename_axis(columns="repeat")


def read_folds(
    design: Design,
    xval: Any,
    repeats: Any,
    stratify: Any,
    groups: Any,
    seed: int,
    check_size: Callable[[int, int], None],
) -> Folds:
    """`check_size` sees the numbers of repeats and of folds in all before they are drawn."""
    repeats = checks.whole("repeats", repeats, 1)
    owners = None if groups is None else _owners(design, groups)
    if xval is not None and not isinstance(xval, Real | np.bool_):
        folds = _supplied(design, xval, repeats, owners)
        check_size(len(folds.numbers), len(folds))
        return folds
    n_folds = checks.whole("xval", xval, 2)
    n_units, units = (len(design.rows), "rows") if owners is None else (int(owners.max()) + 1, "groups")
    if n_folds > n_units:
        raise ValueError(f"xval asks for {n_folds:,} folds, but there are only {n_units:,} {units}")
    check_size(repeats, repeats * n_folds)
    strata = _strata(design, stratify, n_folds)
    if owners is not None:
        strata = _group_strata(owners, strata)
    drawn = [draw_folds(n_units, n_folds, seed, repeat, strata) for repeat in range(repeats)]
    numbers = drawn if owners is None else [own[owners] for own in drawn]
    return Folds(numbers, [pd.RangeIndex(1, n_folds + 1)] * repeats)


def _owners(design: Design, groups: Any) -> np.ndarray:
    codes, _ = pd.factorize(design.per_row(groups, "groups"))
    if (codes < 0).any():
        raise ValueError(f"groups has a missing value, at position {np.argmax(codes < 0)} of the rows used")
    return codes


def _supplied(design: Design, xval: Any, repeats: int, owners: np.ndarray | None) -> Folds:
    if isinstance(xval, pd.DataFrame):
        columns = [column for _, column in xval.items()]
    elif isinstance(xval, list | tuple) and np.ndim(xval[:1]) == 2:
        columns = [list(column) for column in zip(*xval, strict=True)]
    else:
        columns = list(np.asarray(xval).T) if len(getattr(xval, "shape", ())) == 2 else [xval]
    if not columns or repeats not in (1, len(columns)):
        raise ValueError(f"repeats is {repeats}, but xval has {len(columns)} column(s) of fold labels")
    folds = Folds([], [])
    for column in columns:
        labels = design.per_row(column, "xval")
        numbers = number_folds(labels)
        if owners is not None and (numbers != numbers[_firsts(owners)][owners]).any():
            raise ValueError("xval puts rows of one of the groups in different folds")
        folds.numbers.append(numbers)
        folds.labels.append(pd.Index(labels[_firsts(numbers)]))
    return folds


def _firsts(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_index=True)[1]


def _strata(design: Design, stratify: Any, n_folds: int) -> np.ndarray | None:
    if stratify is not None and not isinstance(stratify, bool | np.bool_):
        return pd.factorize(design.per_row(stratify, "stratify"), use_na_sentinel=False)[0]
    is_class, y = design.response.kind == "factor", design.response.values[:, -1]
    if not (is_class if stratify is None else stratify):
        return None
    if is_class:
        return y.astype(np.int64)
    # Runs of neighbouring values, with equal values together, so that every repeat is drawn afresh.
    ranked = np.sort(y)
    return (np.searchsorted(ranked, y) + np.searchsorted(ranked, y, "right") - 1) // (2 * n_folds)


def _group_strata(owners: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """Groups are alike if their rows have the same median stratum, and their sizes the same power of two."""
    sizes = np.bincount(owners)
    scales = np.frexp(sizes)[1]
    if strata is None:
        return scales
    return 64 * strata[np.lexsort((strata, owners))][np.cumsum(sizes) - sizes + sizes // 2] + scales
