"""Reading a table file into a data frame."""

import gzip
import io
import os
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gputree.cli.files.columns import Column, Conventions, tidy
from gputree.cli.files.dates import iso_dates
from gputree.cli.files.delimited import read_delimited
from gputree.cli.files.labels import match_levels
from gputree.cli.files.layout import Grid, drop_repeated_headers, named_columns, refuse_totals, resolve_names
from gputree.cli.files.options import Note, ReadOptions, ignore
from gputree.cli.files.workbook import read_workbook
from gputree.notices import require

_DEFAULTS = ReadOptions()
_DTYPE_KINDS = {"number": "iuf", "boolean": "b", "date": "M", "duration": "m", "text": ""}


@dataclass(frozen=True)
class _Request:
    """The arguments of `read_table`."""

    kinds: dict[str, str]
    levels: Mapping[str, Collection[Any]]
    options: ReadOptions
    note: Note
    expected: set[str]
    used: Callable[[list[str]], Collection[str]]
    aligned: bool


def read_table(
    path: str | os.PathLike[str],
    *,
    kinds: Mapping[str, str] | None = None,
    options: ReadOptions = _DEFAULTS,
    note: Note = ignore,
    expected: Collection[str] = (),
    used: Callable[[list[str]], Collection[str]] = set,
    levels: Mapping[str, Collection[Any]] | None = None,
    aligned: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or xlsx file, gzipped or not; "-" is standard input.

    `kinds` fixes the types of the columns it names, and `note` hears of each guess. A column takes an
    `expected` name from which its own differs in case. `used` picks, from the file's names, those in use.
    Any other column raises nothing and makes no notes: it stays text if it is unclear. Text that is another
    spelling of one of its column's `levels` becomes that level. `aligned` keeps rows of empty cells between
    other rows, so that results line up with the file.
    """
    kinds = dict.fromkeys(options.text, "text") | dict.fromkeys(options.number, "number") | dict(kinds or {})
    request = _Request(kinds, levels or {}, options, note, {*kinds, *expected}, used, aligned)
    piped = os.fspath(path) == "-"
    raw = sys.stdin.buffer.read() if piped else Path(path).expanduser().read_bytes()
    try:
        frame = _read(_unzipped(raw), request)
        for flag, flagged in (("--text", options.text), ("--number", options.number)):
            if absent := [name for name in flagged if name not in frame.columns]:
                raise ValueError(f"{flag} {absent[0]}: there is no such column")
    except ValueError as error:
        raise ValueError(f"{'standard input' if piped else path}: {error}") from error
    return frame


def _unzipped(raw: bytes) -> bytes:
    try:
        return gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"the gzip file is damaged ({error})") from error


def _read(raw: bytes, request: _Request) -> pd.DataFrame:
    kinds, options, note = request.kinds, request.options, request.note

    def may_be_numbers(header: list[str]) -> list[bool]:
        return [kinds.get(name, "number") == "number" for name in resolve_names(header, request.expected)]

    if raw.startswith(b"PAR1") and b"\0" in raw[:1024]:
        return _read_parquet(raw, request)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old .xls workbook, or one with a password: save it as plain xlsx or CSV")
    if raw.startswith(b"PK\x03\x04"):
        grid = read_workbook(raw, options, note, request.aligned)
    else:
        grid = read_delimited(raw, may_be_numbers, options, note, request.aligned)
    drop_repeated_headers(grid, note)
    named = named_columns(grid, note)
    names = resolve_names([written for written, _ in named], request.expected)
    used = _used_names(names, request)
    for name, (written, cells) in zip(names, named, strict=True):
        if name != written:
            note(f"took column {written!r} for {name!r}")
        if cells.dtype == object and len(cells) and tidy(cells[-1]) not in request.levels.get(name, ()):
            refuse_totals(name, cells, grid, options, note)
    columns: dict[str, Any] = {}
    for name, (_, cells) in zip(names, named, strict=True):
        columns.setdefault(name, _typed(name, cells, grid, request, name in used))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(grid.rows)), copy=False)


def _typed(name: str, cells: np.ndarray, grid: Grid, request: _Request, matters: bool) -> Any:
    if cells.dtype != object:
        return cells
    kind = request.kinds.get(name)
    if kind in (None, "date") and not request.options.na and (dates := iso_dates(cells)) is not None:
        return dates
    note = request.note if matters else ignore
    column = Column(name, cells, grid.place, grid.conventions, request.options, note)
    if kind == "text":
        return column.text(match_levels(column.words, request.levels.get(name, ()), name, note))
    try:
        return column.read(kind)
    except ValueError:
        if matters:
            raise
        return column.text()


def _used_names(names: list[str], request: _Request) -> set[str]:
    used = set(request.used(names))
    for name, count in Counter(names).items():
        if count > 1 and name in used:
            raise ValueError(f"{count} columns are named {name!r}: rename them, or check --header-row")
    return used


def _read_parquet(raw: bytes, request: _Request) -> pd.DataFrame:
    """Parquet states its types, so only a column of another kind than the one asked for is converted."""
    arrow = require("pyarrow", "parquet", "reading a Parquet file")
    parquet = require("pyarrow.parquet", "parquet", "reading a Parquet file")
    try:
        table = parquet.ParquetFile(io.BytesIO(raw)).read()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"the file is not readable as Parquet ({error})") from error
    used = _used_names(table.column_names, request)
    grid = Grid([], [], np.arange(1, len(table) + 1), "row", Conventions(set(), set()))
    columns = {}
    for name, stored in zip(table.column_names, table.columns, strict=True):
        if name.startswith("__index_level_"):
            continue
        kind, options = request.kinds.get(name), request.options
        if kind == "text" and arrow.types.is_integer(stored.type):
            stored = stored.cast(arrow.string())
        values = stored.to_pandas(date_as_object=False)
        if arrow.types.is_decimal(stored.type):
            values = values.astype("float64")
        elif arrow.types.is_integer(stored.type) and stored.null_count and values.abs().max() >= 2**53:
            values = pd.Series(pd.array(stored.to_pandas(integer_object_nulls=True).to_numpy()))
        elif arrow.types.is_boolean(stored.type) and stored.null_count:
            values = values.astype("boolean")
        if options.na:
            values = values.mask(values.astype(str).str.removesuffix(".0").isin(options.na))
        converts = kind and values.dtype.kind not in (_DTYPE_KINDS[kind] or "O")
        if converts and not arrow.types.is_nested(stored.type):
            cells = (values if values.dtype.kind == "f" else values.astype(str)).to_numpy(object, copy=True)
            cells[values.isna().to_numpy()] = ""
            values = _typed(name, cells, grid, request, name in used)
        elif kind == "text" and request.levels.get(name) and not arrow.types.is_nested(stored.type):
            codes, labels = pd.factorize(values)
            known = match_levels(list(map(str, labels)), request.levels[name], name, request.note)
            values = np.array([*(known.get(label, label) for label in labels), None], object)[codes]
        columns[name] = values
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
