"""Reading a table file into a data frame."""

import gzip
import io
import os
import sys
import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.files.columns import KINDS, Column, Conventions
from gputree.data.files.delimited import read_delimited
from gputree.data.files.layout import Grid, drop_totals, name_resolver, named_columns
from gputree.data.files.options import Note, ReadOptions, ignore
from gputree.data.files.workbook import read_workbook
from gputree.notices import require

_DEFAULTS = ReadOptions()
_DTYPE_KINDS = {"number": "iuf", "boolean": "b", "date": "M", "duration": "m", "text": ""}


def read_table(
    path: str | os.PathLike[str],
    *,
    kinds: Mapping[str, str] | None = None,
    options: ReadOptions = _DEFAULTS,
    note: Note = ignore,
    wanted: Collection[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or xlsx file, gzipped or not; "-" is standard input.

    `kinds` fixes the types of the columns it names, and `note` hears of each guess. A column outside
    `wanted` is still returned, but raises nothing and makes no notes: it stays text if it is unclear.
    """
    kinds = dict.fromkeys(options.text, "text") | dict.fromkeys(options.number, "number") | dict(kinds or {})
    if unknown := set(kinds.values()).difference(KINDS):
        raise ValueError(f"unknown column kind {min(unknown)!r}: the kinds are {', '.join(KINDS)}")
    piped = os.fspath(path) == "-"
    raw = sys.stdin.buffer.read() if piped else Path(path).expanduser().read_bytes()
    try:
        frame = _read(_unzipped(raw), kinds, options, note, None if wanted is None else set(wanted))
        for flag, names in (("--text", options.text), ("--number", options.number)):
            if absent := [name for name in names if name not in frame.columns]:
                raise ValueError(f"{flag} {absent[0]}: there is no such column")
    except ValueError as error:
        raise ValueError(f"{'standard input' if piped else path}: {error}") from error
    return frame


def _unzipped(raw: bytes) -> bytes:
    try:
        return gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"the gzip file is damaged ({error})") from error


def _read(
    raw: bytes, kinds: dict[str, str], options: ReadOptions, note: Note, wanted: set[str] | None
) -> pd.DataFrame:
    expected = {*kinds, *(wanted or ())}

    def needs_cells(header: list[str]) -> list[bool]:
        return [
            kinds.get(name, "number") != "number" for name in map(name_resolver(header, expected), header)
        ]

    if raw.startswith(b"PAR1") and b"\0" in raw[:1024]:
        return _read_parquet(raw, kinds, options, note, wanted)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old .xls workbook, or one with a password: save it as plain xlsx or CSV")
    if raw.startswith(b"PK\x03\x04"):
        grid = read_workbook(raw, options, note)
    else:
        grid = read_delimited(raw, needs_cells, options, note)
    drop_totals(grid, options, note)
    named = named_columns(grid, note)
    header = [name for name, _ in named]
    _refuse_duplicates(header, wanted)
    resolve = name_resolver(header, expected)
    columns: dict[str, Any] = {}
    for written, cells in named:
        name = resolve(written)
        if name != written:
            note(f"took column {written!r} for {name!r}")
        matters = wanted is None or name in wanted
        columns.setdefault(name, _typed(name, cells, kinds.get(name), grid, options, note, matters))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(grid.rows)), copy=False)


def _typed(
    name: str,
    cells: np.ndarray,
    kind: str | None,
    grid: Grid,
    options: ReadOptions,
    note: Note,
    matters: bool,
) -> Any:
    if cells.dtype != object:
        return cells
    column = Column(name, cells, grid.place, grid.conventions, options, note if matters else ignore)
    try:
        return column.read(kind)
    except ValueError:
        if matters:
            raise
        return column.text()


def _refuse_duplicates(names: list[str], wanted: set[str] | None) -> None:
    for name, count in Counter(names).items():
        if count > 1 and (wanted is None or name in wanted):
            raise ValueError(f"{count} columns are named {name!r}: rename them, or check --header-row")


def _read_parquet(
    raw: bytes, kinds: dict[str, str], options: ReadOptions, note: Note, wanted: set[str] | None
) -> pd.DataFrame:
    """Parquet states its types, so only a column of another kind than the one asked for is converted."""
    arrow = require("pyarrow", "parquet", "reading a Parquet file")
    parquet = require("pyarrow.parquet", "parquet", "reading a Parquet file")
    try:
        table = parquet.ParquetFile(io.BytesIO(raw)).read()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"the file is not readable as Parquet ({error})") from error
    _refuse_duplicates(table.column_names, wanted)
    grid = Grid([], [], np.arange(1, len(table) + 1), "row", Conventions(set(), set()))
    columns = {}
    for name, stored in zip(table.column_names, table.columns, strict=True):
        if name.startswith("__index_level_"):
            continue
        kind = kinds.get(name)
        if kind == "text" and arrow.types.is_integer(stored.type):
            stored = stored.cast(arrow.string())
        values = stored.to_pandas(date_as_object=False)
        if arrow.types.is_decimal(stored.type):
            values = values.astype("float64")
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
            values = _typed(name, cells, kind, grid, options, note, wanted is None or name in wanted)
        columns[name] = values
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
