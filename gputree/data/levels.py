"""The levels of factors: choose them in training, and match new labels to them."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.columns import (
    LABELLED,
    Column,
    Label,
    find_originals,
    format_date,
    format_duration,
    spelling,
    to_label,
)
from gputree.notices import warn

looks_numeric = re.compile(r"\s*[-+]?(?:\d[\d,]*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*").fullmatch


def as_factor(column: Column, name: str = "", limit: int | None = None, noun: str = "levels") -> Column:
    """A column's distinct values as levels, in no fixed order. `limit` is checked before any is labelled."""
    if column.kind in LABELLED:
        return column
    values = column.values if column.integers is None else column.integers
    if column.kind in ("date", "duration"):
        values = values.round(6)  # as fine as their labels are
    elif isinstance(values, np.ndarray) and values.dtype.kind == "f":
        values = column.floats()  # pandas hashes neither half nor long floats
    elif isinstance(values, np.ndarray):
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    codes, uniques = pd.factorize(values)
    _check_count(len(uniques), name, limit, noun)
    # Sorted here, because the text of a date or a duration need not sort as its value does.
    uniques = np.asarray(uniques)
    order = np.argsort(uniques)
    labellers: dict[str, Callable[[Any], Label]] = {
        "date": partial(format_date, zoned=column.zoned),
        "duration": format_duration,
        "boolean": bool,
    }
    levels = tuple(map(labellers.get(column.kind, to_label), uniques[order].tolist()))
    factor = Column("factor", np.append(np.argsort(order), -1)[codes], levels, presorted=True)
    if column.source is None:
        return factor._replace(originals=find_originals(levels, uniques[order].tolist()))
    examples = np.empty(len(levels) + 1, np.intp)  # a row at each level, and last a missing one
    examples[factor.values] = np.arange(len(codes))
    return factor._replace(originals=find_originals(levels, column.source[examples[:-1]]))


def drop_unused(column: Column) -> Column:
    used = np.bincount(column.values.astype(np.intp) + 1, minlength=1)[1:].nonzero()[0]
    return column if len(used) == len(column.levels) else _select(column, used.tolist())


def training_levels(column: Column, name: str, limit: int, noun: str = "levels") -> Column:
    """Declared levels as they are; otherwise those that occur, sorted."""
    column = as_factor(column, name, limit, noun)
    if not column.declared:
        column = drop_unused(column)
    levels = column.levels
    _check_count(len(levels), name, limit, noun)
    if column.declared or column.presorted:
        return column
    return _select(column, sorted(range(len(levels)), key=levels.__getitem__))


def _check_count(count: int, name: str, limit: int | None, noun: str) -> None:
    if limit is not None and count > limit:
        hint = "; for a measurement, use rpart, bagging or gradient_boosting" if noun == "classes" else ""
        raise ValueError(f"{name!r} has {count:,} distinct values, and the limit is {limit:,} {noun}{hint}")


def _select(column: Column, order: list[int]) -> Column:
    recode = np.full(len(column.levels) + 1, -1)
    recode[order] = np.arange(len(order))
    levels = tuple(column.levels[code] for code in order)
    originals = {label: column.originals[label] for label in levels if label in column.originals}
    return column._replace(values=recode[column.values], levels=levels, originals=originals)


def find_labels(labels: tuple[Label, ...], levels: tuple[Label, ...]) -> list[int]:
    """The position of each label among `levels`, or -1. Without an equal level, one spelt alike will do."""
    positions = {level: code for code, level in enumerate(levels)}
    codes = [positions.get(label, -1) for label in labels]
    if -1 in codes:
        spelt = {spelling(level): code for code, level in enumerate(levels)}
        codes = [
            spelt.get(spelling(label), -1) if code < 0 else code
            for label, code in zip(labels, codes, strict=True)
        ]
    return codes


def match_levels(column: Column, levels: tuple[Label, ...], name: str) -> tuple[np.ndarray, Column]:
    """Each row's float code among `levels`, NaN if missing and -1 if unseen; and the column as a factor."""
    column = as_factor(column)
    codes = find_labels(column.levels, levels)
    if levels and codes and max(codes) < 0 and not column.gaps().all():
        given, known = _is_words(column.levels), _is_words(levels)
        if given != known and not all(isinstance(label, str) for label in column.levels + levels):
            raise TypeError(
                f"{name!r} held labels such as {levels[0]!r} in training, but now holds "
                f"values of another type, such as {column.levels[0]!r}"
            )
    return np.array([*codes, np.nan])[column.values], column


def _is_words(labels: tuple[Label, ...]) -> bool:
    return all(isinstance(label, str) and not looks_numeric(label) for label in labels)


def encode_levels(column: Column, levels: tuple[Label, ...], name: str) -> np.ndarray:
    """Float codes among `levels`. An unseen level is missing, with a warning."""
    codes, column = match_levels(column, levels, name)
    unseen = codes < 0
    if unseen.any():
        new = np.unique(column.values[unseen])
        shown = ", ".join(repr(column.levels[code]) for code in new[:5])
        more = f" and {len(new) - 5:,} more" if len(new) > 5 else ""
        count = int(unseen.sum())
        warn(
            f"column {name!r} has {'levels' if len(new) > 1 else 'a level'} not seen in training, treated "
            f"as missing in {count:,} row{'s' * (count > 1)}: {shown}{more}"
        )
        codes[unseen] = np.nan
    return codes
