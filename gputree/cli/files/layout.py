"""Finding the table in a grid of cells: its header, its column names, footnotes and a row of totals."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from gputree.cli.files.columns import Conventions, spells_missing, tidy
from gputree.cli.files.numerals import is_number
from gputree.cli.files.options import Note, ReadOptions

SAMPLE_ROWS, FOOT_ROWS = 100, 30
_REMARK = re.compile(r"[*†©]|[^:]*:(?: |$)|(?:\S+ ){3}.*[^\W\d]{3}")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|(sum|summe|gesamt|totale|totaal|somme):?", re.IGNORECASE)


@dataclass
class Grid:
    """The cells below a header. A column has dtype object unless it is known to be plain numbers."""

    header: list[str]
    columns: list[np.ndarray]
    rows: np.ndarray  # where each row stands in the file, from 1
    unit: str  # what the file calls a row
    conventions: Conventions

    def place(self, row: int) -> str:
        return f"{self.unit} {self.rows[row]}"


def find_header(sample: Mapping[int, Sequence[Any]], unit: str, options: ReadOptions, note: Note) -> int:
    """The number of the header among the first non-empty rows, or 0 for none."""
    if options.header_row and options.header_row not in sample:
        raise ValueError(f"--header-row {options.header_row}: that {unit} is empty")
    if not sample:
        raise ValueError("the file is empty")
    if options.header_row is not None:
        return options.header_row
    numbers = list(sample)
    rows = [{at: word for at, word in enumerate(map(tidy, row)) if word} for row in sample.values()]
    typical = median(map(len, rows[len(rows) // 2 :]))

    def is_title(index: int) -> bool:
        row, below = rows[index], rows[index + 1]
        if row.keys() == {1} and below.keys() == {0, 1}:  # row names and one column
            return False
        if len(row) <= typical / 2 or (len(row) == 1 and len(below) > 1 and not _has_number(below)):
            return len(below) > len(row) or not _has_number(below) or len(row) <= 2
        first = next(iter(row.values()))
        remark = first.startswith("# ") and (":" in first or len(row) != len(below))
        if (remark or (first.endswith(":") and len(row) <= 2 < typical)) and not _has_number(below):
            return True
        unnamed = below.keys() - row.keys() - {0}
        apart = bool(unnamed) or first.endswith(":") or numbers[index + 1] > numbers[index] + 1
        names_follow = not _has_number(below) and index + 2 < len(rows) and _labels(below, rows[index + 2])
        return apart and names_follow and not _labels(row, below) and (len(below) > 1 or " " in first)

    index = next((index for index in range(len(rows) - 1) if not is_title(index)), 0)
    if index + 1 < len(rows) and _is_data(rows[index], rows[index + 1]):
        raise ValueError(
            f"{unit} {numbers[index]} holds numbers where column names should be: pass --header-row with "
            f"the {unit} of the names, or --header-row 0 if there are none"
        )
    if index:
        note(f"took {unit} {numbers[index]} as the header and skipped what is above it (--header-row)")
    return numbers[index]


def find_footnotes(last_rows: Mapping[int, Sequence[Any]], unit: str, note: Note) -> list[int]:
    """The closing rows that follow an empty one and hold only a remark, in their first cell."""
    remarks: list[int] = []
    found: list[int] = []
    for number, cells in reversed(list(last_rows.items())):
        first, *others = [*map(tidy, cells), ""]
        if any(others) or (first and not _REMARK.match(first)):
            break
        if first:
            remarks.append(number)
        else:
            found = remarks.copy()
    if found:
        note(f"left out the footnotes from {unit} {found[-1]} on")
    return found


def note_empty_rows(count: int, note: Note) -> None:
    if count:
        note(f"left out {count} empty row{'s' * (count > 1)}")


def _has_number(row: dict[int, str]) -> bool:
    return any(map(is_number, row.values()))


def _labels(row: dict[int, str], below: dict[int, str]) -> bool:
    """Whether a word stands above a number."""
    return any(
        is_number(below.get(at)) and not (is_number(word) or spells_missing(word)) for at, word in row.items()
    )


def _is_data(row: dict[int, str], below: dict[int, str]) -> bool:
    numbers = [word for word in row.values() if is_number(word)]
    if not numbers or _labels(row, below):
        return False
    if len(numbers) < 2 or not all(map(str.isdecimal, numbers)):
        return True
    return {int(right) - int(left) for left, right in pairwise(numbers)} != {1}  # years, or 0, 1, 2


def resolve_names(header: Sequence[str], expected: Collection[str]) -> list[str]:
    """Give a column the one expected name that differs from its own in case or padding alone."""
    present = set(header)
    absent = [name for name in expected if name not in present]
    spellings = {tidy(name).casefold(): name for name in absent}
    counts = Counter(tidy(name).casefold() for name in (*absent, *present))
    unique = {key: name for key, name in spellings.items() if counts[key] == 2}
    return [name if name in expected else unique.get(name.casefold(), name) for name in header]


def named_columns(grid: Grid, note: Note) -> list[tuple[str, np.ndarray]]:
    """Pair names with columns, leaving out margins and row names."""
    named: list[tuple[str, np.ndarray]] = []
    for at, (name, cells) in enumerate(zip(grid.header, grid.columns, strict=True)):
        if not name:
            distinct = pd.unique(cells)
            if not any(map(tidy, distinct)):
                continue
            if at == 0 and len(distinct) == len(cells):
                note("left out the first column, which has no name and holds row names")
                continue
            name = f"V{at + 1}"
            note(f"column {at + 1} has no name; called it {name}")
        named.append((name, cells))
    return named


def drop_repeated_headers(grid: Grid, note: Note) -> None:
    """Remove the rows that repeat the header, as files that were joined end to end do."""
    named = [(name, cells) for name, cells in zip(grid.header, grid.columns, strict=True) if name]
    if len(named) < 2 or any(cells.dtype != object for _, cells in named):
        return
    last_name, last_cells = named[-1]
    repeats = [
        row
        for row in np.flatnonzero(last_cells == last_name).tolist()
        if all(tidy(cells[row]).lstrip("\ufeff") == name for name, cells in named)
    ]
    if repeats:
        more = f" and {len(repeats) - 1:,} more" * (len(repeats) > 1)
        note(f"left out a repeat of the header at {grid.place(repeats[0])}{more}")
        grid.columns = [np.delete(cells, repeats) for cells in grid.columns]
        grid.rows = np.delete(grid.rows, repeats)


def refuse_totals(name: str, cells: np.ndarray, grid: Grid, options: ReadOptions, note: Note) -> None:
    """Stop at a last row that alone is labelled as a total. It would ruin a tree, but it may be data."""
    if len(cells) < 3 or not _TOTAL.fullmatch(tidy(cells[-1])) or cells[-1] in cells[:-1]:
        return
    problem = (
        f"{grid.place(-1)} is labelled {cells[-1]!r}: pass --skip-row {grid.rows[-1]} if it holds totals"
    )
    if name not in options.text:
        raise ValueError(f"{problem}, or --text {name} if it is data")
    note(problem)
