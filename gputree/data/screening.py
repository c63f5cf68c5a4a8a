"""Two kinds of text that would ruin a tree: row identifiers, and numbers with stray words."""

import re

import numpy as np

from gputree.data.columns import Column
from gputree.data.levels import looks_numeric

_FEWEST_IDENTIFIERS = 20
# With fewer labels than this to a row, a tree can no longer fit most rows by their label alone.
_LABELS_PER_ROW = 2 / 3
_FEWEST_NUMBERS = 5  # 2, 3, 4 and "5more" are levels
_MANY_NUMBERS = 20
_FEW_WORDS = 3
_SAMPLE = 1000
_has_leading_zero = re.compile(r"\s*0\d+\s*").fullmatch


def is_plain_text(column: Column) -> bool:
    """Whether a column is a factor only for want of another reading. A category is the caller's choice."""
    return column.kind == "factor" and not column.declared and column.storage != "category"


def _counts(column: Column) -> np.ndarray:
    """The number of rows at each level."""
    return np.bincount(column.values.astype(np.intp) + 1, minlength=len(column.levels) + 1)[1:]


def describe_identifier(column: Column, name: str) -> str | None:
    """Words for a column of text with a label of its own in most rows; None for any other."""
    if len(column.levels) < _FEWEST_IDENTIFIERS:
        return None
    counts = _counts(column)
    n_labels, n_rows = np.count_nonzero(counts), counts.sum()
    if n_labels < _FEWEST_IDENTIFIERS or n_labels <= _LABELS_PER_ROW * n_rows:
        return None
    return f"{name!r} ({n_labels:,} different labels in {n_rows:,} rows)"


def stray_words(column: Column) -> list[str]:
    """The words of a text column that is numbers but for a few of them; nothing for any other."""
    if len(column.levels) <= _FEWEST_NUMBERS:
        return []
    counts = _counts(column)
    labels = np.array(column.levels, object)[counts > 0]
    counts = counts[counts > 0]
    if not any(map(looks_numeric, labels[:: len(labels) // _SAMPLE + 1])):
        return []
    is_number = np.fromiter(map(looks_numeric, labels), bool, len(labels))
    numbers, words = labels[is_number], labels[~is_number]
    if not len(words) or len(numbers) < _FEWEST_NUMBERS or any(map(_has_leading_zero, numbers)):
        return []  # leading zeros mark codes
    share = counts[~is_number].sum() / counts.sum()
    are_few = len(words) <= _FEW_WORDS and (share <= 0.25 or len(numbers) >= _MANY_NUMBERS)
    return words.tolist() if are_few or share <= 0.02 else []


def refuse_stray_words(column: Column, name: str, remedy: str) -> None:
    """`remedy` says how to get labels after all."""
    if words := stray_words(column):
        shown = ", ".join(repr(word[:40]) for word in words[:5]) + ", ..." * (len(words) > 5)
        raise ValueError(
            f"column {name!r} holds numbers, but also {shown}. Make it numeric, with those missing, as "
            f'pd.to_numeric(column, errors="coerce") does; or, if its values are labels, {remedy}'
        )
