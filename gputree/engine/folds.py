"""The one reader of `xval`, and the drawing of folds: repeated, stratified or grouped."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design
from gputree.engine import splitters
from gputree_kernels.repeatable import fill_random

_NEVER_HELD_OUT = -1


@dataclass(frozen=True, eq=False)
class Folds:
    """For each repeat, every row's fold numbered from 1, and the label that each number stands for.

    0 marks a row that takes no part, and -1 one that the repeat never holds out. A fold is named by its
    position among those of all repeats. It trains on all other rows, unless it has `own_marks`.
    """

    numbers: list[np.ndarray]
    labels: Sequence[pd.Index | range]
    own_marks: dict[int, np.ndarray] = field(default_factory=dict)

    @cached_property
    def places(self) -> list[tuple[int, int]]:
        """Each fold's repeat and number."""
        return [(at, number + 1) for at, own in enumerate(self.labels) for number in range(len(own))]

    @cached_property
    def are_labels(self) -> bool:
        """Whether each repeat holds every row out once, and trains on it in all its other folds."""
        return not self.own_marks and not any(np.count_nonzero(own < 0) for own in self.numbers)

    def __len__(self) -> int:
        return len(self.places)

    def marks(self, fold: int) -> tuple[np.ndarray, int]:
        """The `marks` and `holdout` of the plan that leaves a fold out."""
        repeat, number = self.places[fold]
        return self.own_marks.get(fold, self.numbers[repeat]), number

    def held_out(self, fold: int) -> np.ndarray:
        """A mask of the rows that a fold scores. Its opposite is not always `training`."""
        return np.equal(*self.marks(fold))

    def training(self, fold: int) -> np.ndarray:
        """A mask of the rows that a fold's model is fitted to."""
        marks, holdout = self.marks(fold)
        return (marks != 0) & (marks != holdout)

    def held_out_rows(self, folds: range) -> tuple[np.ndarray, np.ndarray]:
        """The rows that some consecutive folds hold out, and the position of each one's fold among those."""
        rows, places = [], []
        first = 0  # of a repeat's folds
        for numbers, labels in zip(self.numbers, self.labels, strict=True):
            low, high = max(folds.start - first, 0), min(folds.stop - first, len(labels))
            if low < high:
                rows.append(((numbers > low) & (numbers <= high)).nonzero()[0])
                places.append(numbers[rows[-1]] + (first - folds.start - 1))
            first += len(labels)
        return np.concatenate(rows), np.concatenate(places)

    def shares(self, weights: np.ndarray | None) -> np.ndarray:
        """The share of the weight that each fold trains on."""
        if len(self.numbers) == 1 and self.are_labels:
            held_out = np.bincount(self.numbers[0], weights)[1:].tolist()
            # The folds before and after are added up, since subtracting one from the total could cancel.
            before = list(accumulate(held_out, initial=0))
            after = list(accumulate(held_out[:0:-1], initial=0))[::-1]
            return np.add(before[:-1], after) / before[-1]
        weights = np.ones(len(self.numbers[0])) if weights is None else weights
        trained = np.array([weights[self.training(fold)].sum() for fold in range(len(self))])
        return trained / weights[self.numbers[0] != 0].sum()

    def coverage(self, weights: np.ndarray | None) -> tuple[float, float]:
        """How often the weight is held out, and the share of the rows that ever is. Both are 1 for labels."""
        if len(self.numbers) == 1 and self.are_labels:
            return 1.0, 1.0
        members = self.numbers[0] != 0
        times = np.sum([numbers[members] > 0 for numbers in self.numbers], axis=0)
        mean = np.average(times, weights=None if weights is None else weights[members])
        return float(mean), float(np.mean(times > 0))

    def names(self) -> pd.MultiIndex:
        pairs = [(repeat + 1, label) for repeat, own in enumerate(self.labels) for label in own]
        return pd.MultiIndex.from_tuples(pairs, names=["repeat", "fold"])

    def describe(self, fold: int) -> str:
        repeat, number = self.places[fold]
        return f"fold {self.labels[repeat][number - 1]} of repeat {repeat + 1}"

    def as_xval(self, design: Design) -> pd.DataFrame | list[tuple[np.ndarray, np.ndarray]]:
        """Labels, rows x repeats; or, where labels cannot say it, (train, test) positions in the input."""
        if not self.are_labels:
            rows = design.rows
            return [(rows[self.training(fold)], rows[self.held_out(fold)]) for fold in range(len(self))]
        columns = {at + 1: pd.Index(self.labels[at]).array[own - 1] for at, own in enumerate(self.numbers)}
        return pd.DataFrame(columns, design.index).rename_axis(columns="repeat")


def read_folds(
    design: Design,
    xval: Any,
    seed: int,
    *,
    members: np.ndarray | None = None,
    repeats: Any = None,
    stratify: Any = None,
    groups: Any = None,
    check_size: Callable[[int, int], None] = lambda n_arrays, n_folds: None,
) -> Folds:
    """The folds that `xval` asks for, among the rows in the mask `members`.

    `xval` is a number, labels, a splitter or (train, test) pairs.
    Classes are stratified unless `stratify` says otherwise. Without `repeats`, labels must be one column.
    `check_size` sees how many arrays of marks, and how many folds, are about to be kept.
    """
    repeats = None if repeats is None else checks.whole("repeats", repeats, 1)
    rows = slice(None) if members is None else members
    groups = None if groups is None else design.per_row(groups, "groups")[rows]
    owners = None if groups is None else _owners(groups)
    if splitters.gives_pairs(xval):
        if repeats not in (None, 1):
            raise ValueError(f"repeats is {repeats}, but xval gives its own folds: use a repeated splitter")
        members = np.ones(len(design.rows), bool) if members is None else members
        pairs = splitters.read_pairs(design, xval, members, groups)
        return _from_pairs(pairs, members, owners, check_size)
    if _is_count(xval):
        n_folds = checks.whole("xval", xval, 2)
        n_units = len(design.rows[rows]) if owners is None else int(owners.max()) + 1
        if n_folds > n_units and (owners is not None or n_units < 2):
            units = "row" if owners is None else "groups"
            raise ValueError(f"xval asks for {n_folds:,} folds, but the data has only {n_units:,} {units}")
        n_folds, repeats = min(n_folds, n_units), repeats or 1  # at most, leave one row out at a time
        check_size(repeats, repeats * n_folds)
        strata = _strata(design, rows, stratify, n_folds)
        if owners is not None:
            strata = _group_strata(owners, strata)
        drawn = [_draw_folds(n_units, n_folds, seed, repeat, strata) for repeat in range(repeats)]
        numbers = drawn if owners is None else [own[owners] for own in drawn]
        labels: list[pd.Index | range] = [range(1, n_folds + 1)] * repeats
    else:
        columns = [design.per_row(column, "xval")[rows] for column in _label_columns(xval, repeats)]
        numbers = [_number_folds(column) for column in columns]
        labels = [pd.Index(column[_firsts(own)]) for column, own in zip(columns, numbers, strict=True)]
        if owners is not None and any((own != own[_firsts(owners)][owners]).any() for own in numbers):
            raise ValueError("xval puts rows of one of the groups in different folds")
        check_size(len(numbers), sum(map(len, labels)))
    return Folds([_among(members, own) for own in numbers], labels)


def read_tree_folds(design: Design, xval: Any, seed: int, members: np.ndarray | None) -> Folds | None:
    """The folds behind `xerror`, which are not stratified; or None where fewer than two are asked for."""
    n_rows = len(design.rows) if members is None else np.count_nonzero(members)
    if xval is None or (_is_count(xval) and min(checks.whole("xval", xval, 0), n_rows) < 2):
        return None
    return read_folds(design, xval, seed, members=members, stratify=False)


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


def _draw_folds(
    n_rows: int, n_folds: int, seed: int, repeat: int = 0, strata: np.ndarray | None = None
) -> np.ndarray:
    """Folds whose sizes differ by at most one, in each stratum too."""
    order = shuffled(n_rows, seed, repeat)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    labels = np.empty(n_rows, np.int32)
    labels[order] = np.arange(n_rows, dtype=np.int32) % n_folds + 1
    return labels


def _number_folds(labels: np.ndarray) -> np.ndarray:
    """Any labels as folds, numbered in their sorted order."""
    codes, distinct = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise ValueError(f"xval has a missing label, at position {np.argmax(codes < 0)} of the rows used")
    if len(distinct) < 2:
        raise ValueError("xval must have at least two different labels")
    return codes.astype(np.int32) + 1


def _is_count(xval: Any) -> bool:
    return xval is None or isinstance(xval, Real | np.bool_)


def _among(members: np.ndarray | None, numbers: np.ndarray) -> np.ndarray:
    if members is None:
        return numbers
    spread = np.zeros(len(members), np.int32)
    spread[members] = numbers
    return spread


def _owners(groups: np.ndarray) -> np.ndarray:
    codes, _ = pd.factorize(groups)
    if (codes < 0).any():
        raise ValueError(f"groups has a missing value, at position {np.argmax(codes < 0)} of the rows used")
    return codes


def _from_pairs(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]],
    members: np.ndarray,
    owners: np.ndarray | None,
    check_size: Callable[[int, int], None],
) -> Folds:
    """From masks (train, test). A fold that holds a row out again begins the next repeat."""
    numbers: list[np.ndarray] = []
    sizes: list[int] = []
    own_marks: dict[int, np.ndarray] = {}
    for fold, (train, test) in enumerate(pairs):
        if owners is not None and np.isin(owners[test[members]], owners[train[members]], kind="table").any():
            raise ValueError(f"fold {fold + 1} of xval has rows of one of the groups in both train and test")
        if not numbers or (numbers[-1][test] > 0).any():
            numbers.append(members * np.int32(_NEVER_HELD_OUT))
            sizes.append(0)
        sizes[-1] += 1
        numbers[-1][test] = sizes[-1]
        if not np.array_equal(train | test, members):
            own_marks[fold] = test * np.int32(sizes[-1]) + train * np.int32(_NEVER_HELD_OUT)
        check_size(len(numbers) + len(own_marks), fold + 1)
    return Folds(numbers, [range(1, size + 1) for size in sizes], own_marks)


def _label_columns(xval: Any, repeats: int | None) -> list[Any]:
    if isinstance(xval, pd.DataFrame):
        columns = [column for _, column in xval.items()]
    elif isinstance(xval, list | tuple) and np.ndim(xval[:1]) == 2:
        if len(xval) == 2 and (len(xval[0]) > 2 or len(xval[0]) != len(xval[1])):
            raise ValueError("xval looks like one (train, test) pair: put it in a list")
        columns = [list(column) for column in zip(*xval, strict=True)]
    else:
        columns = list(np.asarray(xval).T) if len(getattr(xval, "shape", ())) == 2 else [xval]
    if repeats is None and len(columns) != 1:
        raise ValueError(f"xval has {len(columns)} columns of fold labels: give one, or use grid_search")
    if not columns or repeats not in (None, 1, len(columns)):
        raise ValueError(f"repeats is {repeats}, but xval has {len(columns)} column(s) of fold labels")
    return columns


def _firsts(codes: np.ndarray) -> np.ndarray:
    """Where each of some consecutive codes first occurs."""
    firsts = np.full(codes.max() + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return firsts[codes.min() :]


def _strata(design: Design, rows: np.ndarray | slice, stratify: Any, n_folds: int) -> np.ndarray | None:
    if stratify is not None and not isinstance(stratify, bool | np.bool_):
        return pd.factorize(design.per_row(stratify, "stratify")[rows], use_na_sentinel=False)[0]
    is_class, y = design.response.kind == "factor", design.response.values[rows, -1]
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
