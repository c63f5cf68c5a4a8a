"""Taking the cells of one sheet from an xlsx workbook."""

import io
import re
import warnings
from datetime import date, time, timedelta
from itertools import islice
from typing import Any

import numpy as np

from gputree.cli.files.columns import Conventions, tidy
from gputree.cli.files.layout import (
    FOOT_ROWS,
    SAMPLE_ROWS,
    Grid,
    find_footnotes,
    find_header,
    note_empty_rows,
)
from gputree.cli.files.options import Note, ReadOptions
from gputree.notices import require


def read_workbook(raw: bytes, options: ReadOptions, note: Note, aligned: bool) -> Grid:
    openpyxl = require("openpyxl", "excel", "reading an xlsx file")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
            sheet = _choose_sheet(book.worksheets, options.sheet, note)
            rows = {number: list(map(_value, row)) for number, row in enumerate(sheet.iter_rows(), 1)}
            if len(set(map(len, rows.values()))) > 1 or any(None in row for row in rows.values()):
                _explain_empty_cells(rows, openpyxl.load_workbook(io.BytesIO(raw))[sheet.title])
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile and the XML parser raise
        raise ValueError(f"the file is not a readable xlsx workbook ({error})") from error
    stored = {number for number, row in rows.items() if row}  # these have cells, if only empty ones
    for row in rows.values():
        while row and not tidy(row[-1]):
            row.pop()
    rows = {number: ["" if cell is None else cell for cell in row] for number, row in rows.items() if row}
    for number in [*options.skip_row, *(number for number in rows if number < (options.header_row or 0))]:
        rows.pop(number, None)
    top = find_header(dict(islice(rows.items(), SAMPLE_ROWS)), "row", options, note)
    left = min(next(at for at, cell in enumerate(row) if cell != "") for n, row in rows.items() if n >= top)
    width = max(len(row) for number, row in rows.items() if number >= top)
    if width - left > 1:
        foot = range(max(top, max(rows) - FOOT_ROWS) + 1, max(rows) + 1)
        for number in find_footnotes({n: rows.get(n, [])[left:] for n in foot}, "row", note):
            del rows[number]
    numbers = [number for number in rows if number > top]
    if numbers and width - left == 1:  # in one column, an empty row is a missing value
        numbers = sorted(set(range(top + 1, numbers[-1] + 1)).difference(options.skip_row))
    elif numbers:
        empty = set(range(top + 1, numbers[-1])).difference(numbers, options.skip_row)
        kept = empty & stored if aligned else set()
        note_empty_rows(len(empty) - len(kept), note)
        numbers = sorted(kept.union(numbers))
    table = [(rows.get(number, []) + [""] * width)[left:width] for number in (top, *numbers)]
    header = [tidy(cell) if top else f"V{at + 1}" for at, cell in enumerate(table.pop(0))]
    cells = np.array(table, dtype=object).reshape(len(numbers), len(header))
    return Grid(header, list(cells.T), np.array(numbers), "row", Conventions.of(table[:SAMPLE_ROWS]))


def _choose_sheet(sheets: list[Any], asked: str | None, note: Note) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # the stated size is often wrong
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    if asked is not None:
        known = {str(at): sheet for at, sheet in enumerate(sheets, 1)} | {s.title: s for s in sheets}
        if asked not in known:
            raise ValueError(f"--sheet {asked}: the sheets are {titles}")
        return known[asked]
    if len(sheets) == 1:
        return sheets[0]

    def likeness(sheet: Any) -> tuple[bool, int, int]:
        filled = [len(row) - row.count(None) for row in islice(sheet.values, SAMPLE_ROWS)]
        wide = min(sum(count > 1 for count in filled), 5)
        return sheet.sheet_state == "visible", wide, 0 if wide else sum(filled)

    chosen = max(sheets, key=likeness)
    note(f"read the sheet {chosen.title!r} of {titles} (--sheet)")
    return chosen


def _explain_empty_cells(rows: dict[int, list[Any]], written: Any) -> None:
    """Fill merged cells, and refuse formulas without a value. Only a sheet loaded whole shows either."""
    for number, row in rows.items():
        for at, value in enumerate(row, 1):
            if value is None and (cell := written.cell(number, at)).data_type == "f":
                raise ValueError(
                    f"cell {cell.coordinate} holds a formula that was never calculated: "
                    "open the workbook in a spreadsheet and save it"
                )
    for area in written.merged_cells.ranges:  # a cell merged downwards belongs to each of its rows
        left, top, _, bottom = area.bounds
        for number in range(top + 1, min(bottom, len(rows)) + 1):
            if len(rows[top]) >= left and any(map(tidy, rows[number])):
                rows[number] += [None] * (left - len(rows[number]))
                rows[number][left - 1] = rows[top][left - 1]


def _value(cell: Any) -> str | float | None:
    """A number as it is stored, None for no value, and anything else as text that reads back the same."""
    value = cell.value
    if value is None:
        return None if cell.data_type == "n" else ""  # a formula may give empty text
    if isinstance(value, bool | date | time | timedelta):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):  # a code such as 01234
        return str(value).zfill(len(cell.number_format))
    return value
