"""Encoding one row of plain values, without the columns that are built to read a table.

Only what is beyond doubt is decided here. Any other value is read as a table of one cell, and anything that
is not plainly one row is left to the schema, so results, warnings and errors are a table's.
"""

import datetime
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gputree.data.columns import LABELLED, Column, read_column
from gputree.data.expressions import evaluate
from gputree.data.tables import as_table

if TYPE_CHECKING:
    from gputree.data.schema import Schema

_NUMBERS = frozenset((float, int, bool, np.float64, np.int64, np.bool_))
_LABELS = _NUMBERS | {str}
_SINGLE = _LABELS | {
    type(None), type(pd.NA), type(pd.NaT), np.float32, np.int32, np.datetime64, np.timedelta64,
    datetime.date, datetime.datetime, datetime.time, datetime.timedelta, pd.Timestamp, pd.Timedelta,
}  # fmt: skip
_PLAIN_NUMBERS = {("numeric", "column")}
_FACTORS = ("factor", "as.factor", "ordered", "as.ordered")
_is_plain_date = re.compile(r"\d{4}-\d\d-\d\d([T ][01]\d:\d\d:\d\d(\.\d{1,6})?(Z|\+00:00)?)?").fullmatch

# A variable's number from its column's value, or None if that takes the general way.
Shortcut = Callable[[Any], float | None]


class RowEncoder:
    def __init__(self, schema: "Schema") -> None:
        self._schema = schema
        self._names = schema.predictor_columns
        kinds = {
            (each.kind, term.operation) for each, term in zip(schema.variables, schema.terms, strict=True)
        }
        self._float_shapes = (
            {(1, len(self._names)), (len(self._names),)} if kinds == _PLAIN_NUMBERS else set()
        )
        self._shortcuts = [
            (at, term.columns[0], _shortcut(schema, at)) for at, term in enumerate(schema.terms)
        ]

    def encode(self, data: Any, needed: np.ndarray | None) -> np.ndarray | None:
        """Variable x 1, or None if `data` is not plainly one row with all the columns that are `needed`."""
        if type(data) is np.ndarray and data.shape in self._float_shapes and data.dtype.kind == "f":
            return data.astype(np.float64).reshape(-1, 1)
        row = self._as_row(data)
        if row is None:
            return None
        wanted = self._shortcuts if needed is None else list(compress(self._shortcuts, needed.tolist()))
        if not wanted or not all(name in row for _, name, _ in wanted):
            return None
        numbers = [math.nan] * len(self._shortcuts)
        for at, name, shortcut in wanted:
            number = shortcut(row[name])
            if number is None:
                column = evaluate(self._schema.terms[at], partial(self._read, row))
                number = self._schema.variables[at].encode(column)[0]
            numbers[at] = number
        return np.array(numbers, np.float64)[:, None]

    def _as_row(self, data: Any) -> dict[str, Any] | None:
        if type(data) is np.ndarray and data.size == len(self._names) and data.dtype.kind in "fiO":
            data = data.tolist()
        if type(data) is list and len(data) == 1 and type(data[0]) in (list, dict):
            data = data[0]
        if type(data) is list and len(data) == len(self._names):
            data = dict(zip(self._names, data, strict=True))
        is_row = type(data) is dict and _SINGLE.issuperset(map(type, data.values()))
        return data if is_row and set(map(type, data)) == {str} else None

    def _read(self, row: dict[str, Any], name: str) -> Column:
        if name not in row:
            return self._schema.read(as_table(row), name)  # for its error
        if type(row[name]) is float and not math.isnan(row[name]):
            return Column("numeric", np.array([row[name]]))
        return self._schema.read(as_table({name: row[name]}), name)


def _shortcut(schema: "Schema", at: int) -> Shortcut:
    variable, term = schema.variables[at], schema.terms[at]
    if term.operation in _FACTORS:
        term = term.arguments[0]
    if term.operation != "column":
        return _none
    if variable.kind in LABELLED and schema.column_kinds[term.name] not in ("date", "duration"):
        return partial(_level, {level: float(code) for code, level in enumerate(variable.levels)})
    if variable.kind == "date":
        return partial(_date, variable.zoned)
    return {"numeric": _number, "boolean": _flag}.get(variable.kind, _none)


def _none(value: Any) -> None:
    return None


def _missing(value: Any) -> float | None:
    return math.nan if value is None or (type(value) is float and math.isnan(value)) else None


def _number(value: Any) -> float | None:
    if type(value) is float or (type(value) in _NUMBERS and -1e300 < value < 1e300):
        return value
    return _missing(value)


def _flag(value: Any) -> float | None:
    return value if type(value) in _NUMBERS and value in (0, 1) else _missing(value)


def _level(codes: dict[Any, float], value: Any) -> float | None:
    return codes[value] if type(value) in _LABELS and value in codes else _missing(value)


def _date(zoned: bool, value: Any) -> float | None:
    if type(value) is str and _is_plain_date(value):
        with suppress(ValueError):
            value = datetime.datetime.fromisoformat(value)
    if type(value) in (datetime.date, datetime.datetime, pd.Timestamp):
        moment = pd.Timestamp(value)
        if (moment.tzinfo is not None) == zoned:
            return read_column(np.array([moment.to_datetime64()]), "").values[0]
    return _missing(value)
