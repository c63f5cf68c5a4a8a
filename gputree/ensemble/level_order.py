"""Factors of many levels, put in order once by their response, so that trees can cut them like numbers.

A search of such levels at every node fits noise, and its splits would take a byte for each level. So each
level gets a *score*: its mean excess of the response, drawn toward 0 where it has few rows. Scores are
grouped into a few *ranks*. A training row is ranked by the score that its level has in the other folds, or
the trees would find the row's own response in it. Only sums in a fixed order are used, so that every
machine finds the same ranks.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gputree.data.design import Design
from gputree.methods import Classes, Criterion, Poisson
from gputree_kernels.inputs import Trees
from gputree_kernels.records import LEFT, NOWHERE, RIGHT
from gputree_kernels.repeatable import fill_random

_MOST_RANKS = 64
_N_FOLDS = 10
_FOLD_STREAM = 2**40  # of random words; those of samples are the trees' numbers
_POWER_STEPS = 20
_SMOOTHING_ROWS = 0.1, 100.0  # the least and the most


class Ranks(NamedTuple):
    """Of one factor. Both are NaN for a level that training lacks."""

    by_level: np.ndarray
    by_row: np.ndarray


@dataclass(frozen=True, eq=False)
class LevelOrder:
    design: Design
    ranks: dict[int, Ranks]  # by variable

    def ranked_design(self) -> Design:
        """The table to grow on, in which those factors are numbers."""
        if not self.ranks:
            return self.design
        x, variables = self.design.x.copy(), list(self.design.schema.variables)
        for variable, ranks in self.ranks.items():
            x[variable] = ranks.by_row
            variables[variable] = replace(variables[variable], kind="numeric", levels=(), originals={})
        return replace(self.design, matrix=x, schema=replace(self.design.schema, variables=tuple(variables)))

    def disguised(self) -> np.ndarray:
        """The table for finished trees, with each row under some level of the rank that it was trained at."""
        x = self.design.x.copy()
        for variable, ranks in self.ranks.items():
            known = ~np.isnan(ranks.by_row)
            _, examples = np.unique(ranks.by_level, return_index=True)
            x[variable, known] = examples[ranks.by_row[known].astype(np.intp)]
        return x

    def as_factor_splits(self, trees: Trees) -> Trees:
        """Turn slim trees' cuts on ranks into splits of levels, in place. Equal ones share their sides."""
        splits, n_levels, pools = trees.splits, trees.n_levels.copy(), [trees.sides]
        for variable, (by_level, _) in self.ranks.items():
            cuts = np.flatnonzero((splits["variable"] == variable) & (splits["first_side"] < 0))
            signed = np.ceil(splits["cut"][cuts]) * splits["low_side"][cuts]  # no cut is under 0.5
            distinct, which = np.unique(signed, return_inverse=True)
            sides = np.where(by_level < np.abs(distinct)[:, None], np.int8(LEFT), np.int8(RIGHT))
            sides *= np.sign(distinct).astype(np.int8)[:, None]
            sides[:, np.isnan(by_level)] = NOWHERE
            splits["first_side"][cuts] = sum(map(len, pools)) + which * len(by_level)
            splits["cut"][cuts], splits["low_side"][cuts] = np.nan, LEFT
            n_levels[variable] = len(by_level)
            pools.append(sides.ravel())
        return trees._replace(sides=np.concatenate(pools), n_levels=n_levels)


def order_levels(
    design: Design, criterion: Criterion, pool: np.ndarray, most_levels: int, seed: int
) -> LevelOrder:
    """Rank the unordered factors that have more than `most_levels` levels among the rows in `pool`."""
    ranks = {}
    for index, variable in enumerate(design.schema.variables):
        if variable.kind != "factor" or len(variable.levels) <= most_levels:
            continue
        column = design.x[index]
        rows = pool[~np.isnan(column[pool])]
        codes = column[rows].astype(np.intp)
        if np.count_nonzero(np.bincount(codes)) > most_levels:
            folds = np.empty(len(rows), np.int64)
            fill_random(seed, _FOLD_STREAM, folds)
            amounts, masses = _excesses(design, criterion, rows, codes)
            by_level, held_out = _rank(codes, amounts, masses, folds % _N_FOLDS, len(variable.levels))
            by_row = np.append(by_level, np.nan)[np.nan_to_num(column, nan=-1).astype(np.intp)]
            by_row[rows] = held_out
            ranks[index] = Ranks(by_level, by_row)
    return LevelOrder(design, ranks)


def _total(terms: np.ndarray) -> float:
    return float(terms.cumsum()[-1])


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def _excesses(
    design: Design, criterion: Criterion, rows: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What each row has of the response beyond its share, and its mass. Masses are 1 on average."""
    observed = criterion.observe(design.response)[:, rows]
    weights = np.ones(len(rows)) if design.weights is None else design.weights[rows]
    weights = weights / weights.max()
    values = observed[0]
    if isinstance(criterion, Classes):
        weights = weights * criterion.altered[values.astype(np.intp)]
        values = _class_values(np.unique(values, return_inverse=True)[1], weights, codes)
    masses = weights * observed[1] if isinstance(criterion, Poisson) else weights
    amounts, total = weights * values, _total(masses) or 1.0
    amounts = amounts - masses * (_total(amounts) / total)
    return amounts / (np.abs(amounts).max() or 1), masses / total * len(rows)


def _class_values(classes: np.ndarray, weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's class as a number, along the first principal component of the levels' class shares."""
    n_classes = classes.max() + 1
    axis: np.ndarray = 1 / (np.arange(n_classes) + 1.618)  # any direction without a symmetry will do
    level_weights, total = np.bincount(codes, weights), _total(weights) or 1.0
    for _ in range(_POWER_STEPS if n_classes > 2 else 0):
        terms = weights * axis[classes]
        along = _ratio(np.bincount(codes, terms), level_weights) - _total(terms) / total
        axis = np.bincount(classes, weights * along[codes])
        axis = axis / (np.abs(axis).max() or 1)
    return axis[classes]


def _smoothing(amounts: np.ndarray, masses: np.ndarray, codes: np.ndarray) -> float:
    """The mass that draws a score toward 0: the variance within the levels over that between them."""
    sums, n_levels = np.bincount(codes, amounts), np.count_nonzero(np.bincount(codes))
    explained = _total(sums * _ratio(sums, np.bincount(codes, masses)))
    within = (_total(amounts * _ratio(amounts, masses)) - explained) / max(len(codes) - int(n_levels), 1)
    between = (explained - n_levels * within) / len(codes)
    ratio = within / between if between > 0 else math.inf
    return float(np.clip(np.nan_to_num(ratio), *_SMOOTHING_ROWS))


def _rank(
    codes: np.ndarray, amounts: np.ndarray, masses: np.ndarray, folds: np.ndarray, n_levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rank of each level; and of each row, from the other folds. Every rank has a level."""
    smoothing = _smoothing(amounts, masses, codes)

    def scores_from(rows: np.ndarray | slice) -> np.ndarray:
        sums, sizes = (np.bincount(codes[rows], own[rows], n_levels) for own in (amounts, masses))
        return sums / (sizes + smoothing)

    scores, held_out = scores_from(slice(None)), np.empty(len(codes))
    for fold in range(_N_FOLDS):
        held_out[folds == fold] = scores_from(folds != fold)[codes[folds == fold]]
    distinct, counts = np.unique(scores[codes], return_counts=True)
    ends = np.arange(len(distinct) - 1)  # the scores after which a new rank starts
    if len(distinct) > _MOST_RANKS:
        ends = np.flatnonzero(np.diff((counts.cumsum() - counts) * _MOST_RANKS // len(codes)))
    edges = np.minimum((distinct[ends] + distinct[ends + 1]) / 2, np.nextafter(distinct[ends + 1], -np.inf))
    present = np.bincount(codes, minlength=n_levels) > 0
    return np.where(present, np.searchsorted(edges, scores), np.nan), np.searchsorted(edges, held_out)
