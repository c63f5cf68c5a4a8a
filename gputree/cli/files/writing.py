"""Writing a data frame as a table file that is safe to open in a spreadsheet."""

import gzip
import io
import os
import re
import sys
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from gputree.atomic import replacing
from gputree.cli.files.numerals import PLAIN
from gputree.notices import require

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
# A spreadsheet set to another separator starts a new cell there, whatever the quotes say.
_INNER_FORMULA = re.compile(r'([;,\t\r\n][ "]*)(?=[=@]|[-+](?![\d.]*(?:Inf|inf)?(?:[\])\s,;]|$)))')
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}


def table_format(path: str | os.PathLike[str]) -> str:
    """The extension that decides a file's format. Raises if that format cannot be written."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if name.endswith((".parquet", ".pq")):
        require("pyarrow", "parquet", "writing a Parquet file")
    elif name.endswith(".xlsx"):
        require("openpyxl", "excel", "writing an xlsx file")
    elif suffix not in _SEPARATORS:
        raise ValueError(f"cannot write {path}: use .csv, .tsv, .parquet or .xlsx")
    return suffix


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> None:
    """Write the columns, not the index, in the format of the extension. None or "-" is CSV on stdout."""
    if path is None or os.fspath(path) == "-":
        if hasattr(sys.stdout, "buffer"):  # UTF-8 whatever the locale
            sys.stdout.flush()
            _write_delimited(frame, sys.stdout.buffer, ",")
            sys.stdout.buffer.flush()
        else:
            _write_delimited(frame, sys.stdout, ",")
        return
    suffix = table_format(path)
    with replacing(path) as file:
        if Path(path).name.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as zipped:
                _write_delimited(frame, zipped, _SEPARATORS[suffix])
        elif suffix in _SEPARATORS:
            _write_delimited(frame, file, _SEPARATORS[suffix])
        elif suffix == ".xlsx":
            _write_workbook(frame, file)
        else:
            _write_parquet(frame, file)


def _defused(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run."""
    text = str(value)
    if PLAIN.fullmatch(text) and (text[-1].isdigit() or not isinstance(value, str)):
        return value
    text = _INNER_FORMULA.sub(r"\1'", text.replace("\r\n", "\n").replace("\r", "\n"))
    return "'" + text if _FORMULA.match(text) else text


def _write_delimited(frame: pd.DataFrame, file: Any, sep: str) -> None:
    columns = {}
    for at, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "OSU":
            codes, levels = pd.factorize(column.astype(str).where(column.notna()))
            columns[at] = np.array([*map(_defused, levels), None], dtype=object)[codes]
        elif column.dtype == np.float64:  # spelling a float is slow, and predictions have few values
            codes, values = pd.factorize(column.to_numpy())
            columns[at] = pd.Categorical.from_codes(codes, list(map(repr, values.tolist())))
        else:
            columns[at] = column.array
    header = [_defused(name) for name in frame.columns]
    pd.DataFrame(columns, copy=False).to_csv(
        file, sep=sep, header=header, index=False, lineterminator="\n", encoding="utf-8"
    )


def _write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    arrow = require("pyarrow", "parquet", "writing a Parquet file")
    arrays = []
    for _, column in frame.items():
        try:
            arrays.append(arrow.array(column))
        except (arrow.ArrowInvalid, arrow.ArrowTypeError):  # mixed values, as in a grid's options
            arrays.append(arrow.array(column.astype(str).where(column.notna())))
    table = arrow.table(arrays, names=[str(name) for name in frame.columns])
    require("pyarrow.parquet", "parquet", "writing a Parquet file").write_table(table, file)


def _write_workbook(frame: pd.DataFrame, file: BinaryIO) -> None:
    openpyxl = require("openpyxl", "excel", "writing an xlsx file")
    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise ValueError(
            f"an xlsx sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns: use .csv or .parquet"
        )
    columns = [
        [_storable(value, name) for value in (name, *column.astype(object).where(column.notna(), None))]
        for name, column in frame.items()
    ]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        made = openpyxl.cell.WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            made.data_type = "s"  # openpyxl would store "=..." as a formula
        elif isinstance(value, float):
            made.value, made.data_type = repr(value), "n"  # openpyxl would round to 16 digits
        return made

    for row in zip(*columns, strict=True):
        sheet.append([cell(value) for value in row])
    buffer = io.BytesIO()  # a zip file needs to seek, which a pipe cannot
    book.save(buffer)
    file.write(buffer.getbuffer())


def _storable(value: Any, column: object) -> Any:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, int) and abs(value) >= 10**15:  # a spreadsheet keeps 15 digits of a number
        return str(value)
    if isinstance(value, pd.Timestamp):
        return value.isoformat() if value.tz else value
    if (
        value is None
        or isinstance(value, int | pd.Timedelta)
        or (isinstance(value, float) and np.isfinite(value))
    ):
        return value
    text = str(value)
    if len(text) > _CELL_LENGTH or _NOT_XML.search(text):
        raise ValueError(
            f"column {column!r}: xlsx cannot hold {text[:40]!r}, which has a control character or is over "
            f"{_CELL_LENGTH:,} characters long: use .csv or .parquet"
        )
    return text
