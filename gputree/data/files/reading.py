"""Reading a table file into a data frame."""

import gzip
import io
import os
import sys
import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.files.columns import KINDS, Column, Conventions
from gputree.data.files.delimited import read_delimited
from gputree.data.files.labels import match_levels
from gputree.data.files.layout import Grid, drop_repeated_headers, drop_totals, name_resolver, named_columns
from gputree.data.files.options import Note, ReadOptions, ignore
from gputree.data.files.workbook import read_workbook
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
    wanted: set[str] | None
    unwanted: Collection[str] | None
    aligned: bool

    def matters(self, name: str) -> bool:
        if self.wanted is None or name in self.wanted:
            return True
        return self.unwanted is not None and name not in self.unwanted


def read_table(
    path: str | os.PathLike[str],
    *,
    kinds: Mapping[str, str] | None = None,
    options: ReadOptions = _DEFAULTS,
    note: Note = ignore,
    wanted: Collection[str] | None = None,
    unwanted: Collection[str] | None = None,
    levels: Mapping[str, Collection[Any]] | None = None,
    aligned: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or xlsx file, gzipped or not; "-" is standard input.

    `kinds` fixes the types of the columns it names, and `note` hears of each guess. A column outside
    `wanted` is still returned, but raises nothing and makes no notes: it stays text if it is unclear.
    With `unwanted`, all columns but those are wanted too. Text that is another spelling of one of its
    column's `levels` becomes that level. `aligned` keeps rows of empty cells between other rows, so that
    results line up with the file.
    """
    kinds = dict.fromkeys(options.text, "text") | dict.fromkeys(options.number, "number") | dict(kinds or {})
    if unknown := set(kinds.values()).difference(KINDS):
        raise ValueError(f"unknown column kind {min(unknown)!r}: the kinds are {', '.join(KINDS)}")
    names = None if wanted is None else set(wanted)
    request = _Request(kinds, levels or {}, options, note, names, unwanted, aligned)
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
    expected = {*kinds, *(request.wanted or ()), *(request.unwanted or ())}

    def needs_cells(header: list[str]) -> list[bool]:
        return [
            kinds.get(name, "number") != "number" for name in map(name_resolver(header, expected), header)
        ]

    if raw.startswith(b"PAR1") and b"\0" in raw[:1024]:
        return _read_parquet(raw, request)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old .xls workbook, or one with a password: save it as plain xlsx or CSV")
    if raw.startswith(b"PK\x03\x04"):
        grid = read_workbook(raw, options, note, request.aligned)
    else:
        grid = read_delimited(raw, needs_cells, options, note, request.aligned)
    drop_repeated_headers(grid, note)
    drop_totals(grid, options, note)
    named = named_columns(grid, note)
    header = [name for name, _ in named]
    _refuse_duplicates(header, request)
    resolve = name_resolver(header, expected)
    columns: dict[str, Any] = {}
    for written, cells in named:
        name = resolve(written)
        if name != written:
            note(f"took column {written!r} for {name!r}")
        columns.setdefault(name, _typed(name, cells, grid, request))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(grid.rows)), copy=False)


def _typed(name: str, cells: np.ndarray, grid: Grid, request: _Request) -> Any:
    if cells.dtype != object:
        return cells
    kind, matters = request.kinds.get(name), request.matters(name)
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


def _refuse_duplicates(names: list[str], request: _Request) -> None:
    for name, count in Counter(names).items():
        if count > 1 and request.matters(name):
            raise ValueError(f"{count} columns are named {name!r}: rename them, or check --header-row")


def _read_parquet(raw: bytes, request: _Request) -> pd.DataFrame:
    """Parquet states its types, so only a column of another kind than the one asked for is converted."""
    arrow = require("pyarrow", "parquet", "reading a Parquet file")
    parquet = require("pyarrow.parquet", "parquet", "reading a Parquet file")
    try:
        table = parquet.ParquetFile(io.BytesIO(raw)).read()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"the file is not readable as Parquet ({error})") from error
    _refuse_duplicates(table.column_names, request)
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
            cells = values.astype(str).to_numpy(dtype=object, copy=True)
            cells[values.isna().to_numpy()] = ""
            if values.dtype.kind == "f":
                cells = values.to_numpy(dtype=object)
            values = _typed(name, cells, grid, request)
        elif kind == "text" and request.levels.get(name) and not arrow.types.is_nested(stored.type):
            codes, labels = pd.factorize(values)
            known = match_levels(list(map(str, labels)), request.levels[name], name, request.note)
            values = np.array([*(known.get(label, label) for label in labels), None], object)[codes]
        columns[name] = values
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
