"""Variables, cuts and levels as `DataFrame.query` writes them, for each way that a column can be held."""

import bisect
import datetime
import keyword
import math
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.columns import format_date, format_duration
from gputree.data.formula import Expression
from gputree.data.schema import Schema
from gputree.notices import warn

_WRAPPERS = ("(", "I", "factor", "as.factor", "ordered", "as.ordered")
_FUNCTIONS = ("abs", "exp", "log", "log10", "log1p", "sqrt")
_OPERATORS = {"+": "+", "-": "-", "*": "*", "/": "/", "^": "**", "%%": "%", "%/%": "//"}
_CONSTANTS = ("inf", "Inf")  # which `query` prefers to a column of that name
_AS_TEXT = ".astype('object').astype('string')"
# Raises unless the queried frame has the index of `table`. pandas would pair other rows by their labels.
_ON_THE_SAME_ROWS = ".repeat(index.index.equals(@table.index)).set_axis(index.index)"
_NANOSECONDS = 10**9
_MAX_SECONDS = 9e9  # about what int64 nanoseconds can hold


class Subject:
    """One variable, as the subject of conditions."""

    def __init__(self, schema: Schema, position: int) -> None:
        self.variable = schema.variables[position]
        self._schema = schema
        term = schema.terms[position]
        while term.operation in _WRAPPERS:
            term = term.arguments[0]
        self._storage = schema.storage.get(term.name, "") if term.operation == "column" else ""
        self._kind = schema.column_kinds[term.name] if term.operation == "column" else None
        computed = None if term.operation == "column" else self._translate(term)
        self._is_computed = computed is not None
        if term.operation == "column":
            self.name = self._column(term.name)
        else:
            self.name = computed or _quoted(self.variable.name)
        self._literals: list[list[Any]] = []
        if self.variable.levels:
            self._choose_literals(term)

    def is_missing(self) -> str:
        return f"{self.name} != {self.name}" if self._is_computed else f"{self.name}.isna()"

    def among(self, chosen: np.ndarray, negated: bool = False) -> str:
        """That the level is one of a mask's, or that it is not, as a missing value is not."""
        values = [value for code in np.flatnonzero(chosen) for value in self._literals[code]]
        return f"{self.name} {'not in' if negated else 'in'} [{', '.join(map(_literal, values))}]"

    def between(self, low: float | None, high: float | None) -> str:
        """That the value is at least `low` and below `high`. One of them may be absent."""
        if self.variable.kind == "boolean":
            return f"{self.name} == {high is None}"
        if high is None:
            assert low is not None
            return f"{self.name} >= {self._cut(low)}"
        below = f"{self.name} < {self._cut(high)}"
        return below if low is None else f"{self._cut(low)} <= {below}"

    def _cut(self, cut: float) -> str:
        if self.variable.kind in ("date", "duration"):
            return repr(_time(cut, self.variable.kind, self.variable.zoned))
        if self._storage in ("float16", "float32"):
            # pandas rounds a cut to the column's type, so it is rounded up here, past no value of that type.
            with np.errstate(over="ignore"):
                rounded = np.dtype(self._storage).type(cut)
                cut = float(rounded if float(rounded) >= cut else np.nextafter(rounded, np.inf))
        return repr(cut)

    def _column(self, name: str) -> str:
        """A column, converted if pandas would not compare it with a number or with the text of a time."""
        storage, kind = self._schema.storage.get(name), self._schema.column_kinds[name]
        conversion = ""
        if storage == "period":
            conversion = ".dt.start_time"
        elif storage == "time":
            conversion = ".astype('string').astype('timedelta64[ns]')"
        elif storage == "object" and kind == "duration":
            conversion = ".astype('timedelta64[ns]')"
        elif storage in ("object", "nanosecond object") and kind == "date":
            unit = "us" if storage == "object" else "ns"  # nanoseconds do not reach the year 9999
            conversion = f".astype('datetime64[{unit}{', UTC' * self.variable.zoned}]')"
        return _quoted(name) + conversion

    def _translate(self, term: Expression) -> str | None:
        """An expression as pandas writes it, or None if pandas would compute something else."""
        if term.operation == "column":
            storage, kind = self._schema.storage.get(term.name), self._schema.column_kinds[term.name]
            if kind == "boolean" or (kind == "number" and storage == "object"):
                return f"{_quoted(term.name)}.astype('Float64').astype('float64')"
            return self._column(term.name) + ".astype('float64')" * bool(kind == "number" and storage)
        if term.operation == "constant":
            return repr(term.value) if type(term.value) in (int, float) else None
        parts = [part for part in map(self._translate, term.arguments) if part]
        if len(parts) < len(term.arguments):
            return None
        if term.operation == "^" and parts[1].isdigit():
            parts[1] += ".0"  # a power of integers would overflow
        if term.operation in _OPERATORS:
            symbol = _OPERATORS[term.operation]
            return f"({symbol}{parts[0]})" if len(parts) == 1 else f"({parts[0]} {symbol} {parts[1]})"
        if term.operation in _FUNCTIONS and len(parts) == 1:
            return f"{term.operation}({parts[0]})"
        return parts[0] if term.operation in _WRAPPERS else None

    def _choose_literals(self, term: Expression) -> None:
        """Settle what stands for each level in a list, and convert the column to match."""
        labels, originals = self.variable.levels, self.variable.originals
        values = [originals.get(label, label) for label in labels]
        all_text = all(isinstance(label, str) for label in labels)
        if all(isinstance(value, bool | int | float | bytes) for value in originals.values()):
            # In a column of mixed types, 1 and "1" are one level.
            self._literals = [
                [value, label] if all_text and isinstance(value, int | float) else [value]
                for label, value in zip(labels, values, strict=True)
            ]
        elif all(isinstance(value, int | float | Decimal) for value in values):
            self.name += ".astype('object').astype('Float64')"
            self._literals = [[float(value)] for value in values]
        elif self._kind == "date" and all(type(value) is datetime.date for value in values):
            self.name = f"{_quoted(term.name)}.astype('datetime64[us]').dt.date.astype('string')"
            self._literals = [[str(value)] for value in values]
        else:  # `query` has no way to write these values, so their texts are compared
            if self._kind == "date" or self._storage == "time":
                self.name = _quoted(term.name)
            self.name += _AS_TEXT
            self._literals = [[str(value)] for value in values]


def _time(cut: float, kind: str, zoned: bool) -> str:
    """The first instant or span that is not below a cut in seconds."""
    if not abs(cut) < _MAX_SECONDS:
        return format_date(cut, zoned) if kind == "date" else format_duration(cut)
    ticks = round(cut * 2) * _NANOSECONDS // 2
    if (cut * 2) % 1:
        whole = math.floor(cut)
        part = bisect.bisect_left(range(_NANOSECONDS), cut, key=lambda part: whole + part / _NANOSECONDS)
        ticks = whole * _NANOSECONDS + part
    if kind == "duration":
        return str(pd.Timedelta(ticks)).removesuffix(" 00:00:00")
    return f"{pd.Timestamp(ticks)} UTC" if zoned else str(pd.Timestamp(ticks)).removesuffix(" 00:00:00")


def _literal(value: Any) -> str:
    """`repr`, but for two things that `query` trips on: `[inf]`, and a backslash before a closing quote."""
    if isinstance(value, float):
        return repr(value).replace("inf", "1e999")
    return repr(value).replace("\\\\", "\\x5c")


def _quoted(name: str) -> str:
    is_renamed = name.isidentifier() and unicodedata.normalize("NFKC", name) != name  # by Python's parser
    has_control = any(unicodedata.category(letter) in ("Cc", "Zl", "Zp") for letter in name)
    if is_renamed or has_control or name in _CONSTANTS:
        warn(
            f"DataFrame.query has no name for the column {name!r}, so the rules read it from a variable "
            "called `table`, which must be the frame that you query"
        )
        return f"@table[{_literal(name)}]{_ON_THE_SAME_ROWS}"
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name.replace('`', '``')}`"
