"""How each database spells numbers, columns and arithmetic, so that they mean what they mean in NumPy."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

# In a template, {0} and {1} are the arguments. Databases raise an error, or give NULL, where NumPy gives an
# infinity or NaN. The arc tangent has the sign of a zero.
_OPERATIONS = {
    "+": "{0} + {1}",
    "-": "{0} - {1}",
    "*": "{0} * {1}",
    "/": "CASE WHEN {1} = 0 THEN {0} * {inf} * atan2({1}, -1) ELSE {0} / {1} END",
    "^": (
        "CASE WHEN {1} = 0 OR {0} = 1 THEN 1"
        " WHEN {0} = 0 AND {1} < 0 THEN CASE WHEN floor({1}) = {1} THEN power({inf} * atan2({0}, -1), -{1})"
        " ELSE {inf} END"
        " WHEN {0} < 0 AND floor({1}) <> {1} THEN CASE WHEN {0} = -{inf} THEN power({inf}, {1}) END"
        " ELSE power({0}, {1}) END"
    ),
    "abs": "abs({0})",
    "floor": "floor({0})",
    "exp": "CASE WHEN {0} > 709.782712893384 THEN {inf} WHEN {0} < -745.13 THEN 0 ELSE exp({0}) END",
    "log": "CASE WHEN {0} > 0 THEN ln({0}) WHEN {0} = 0 THEN -{inf} END",
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
}


class Dialect(ABC):
    """`columns` has, by kind of column, a template for its value. A time is whole seconds plus a fraction."""

    title: str
    sqlglot_name: str
    double: str
    infinity: str
    greatest = "GREATEST"
    fence: str  # ends a step, so that the planner does not copy its expressions to each of their uses
    columns: ClassVar[dict[str, str]]
    operations: ClassVar[dict[str, str]] = _OPERATIONS

    @abstractmethod
    def finite(self, value: float) -> str:
        """A number that is not negative."""

    def number(self, value: float) -> str:
        if math.isnan(value):
            return f"CAST(NULL AS {self.double})"
        size = self.infinity if math.isinf(value) else self.finite(abs(value))
        return f"(-{size})" if value < 0 else size

    def cut(self, value: float) -> str:
        return self.number(value)

    def nan_as_null(self, number: str) -> str:
        return f"NULLIF({number}, CAST('NaN' AS {self.double}))"

    def folded(self, name: str) -> bytes:
        """What the database tells a name from others by."""
        return name.encode().lower()


class DuckDb(Dialect):
    title = "DuckDB"
    sqlglot_name = "duckdb"
    double = "DOUBLE"
    infinity = "'inf'::DOUBLE"
    fence = ""
    _SECONDS = "round(epoch({0}) - FRACTION) + FRACTION"
    columns: ClassVar = {
        "number": "CAST({0} AS DOUBLE)",
        "boolean": "CAST({0} AS DOUBLE)",
        "text": 'CAST({0} AS TEXT) COLLATE "binary"',
        "date": _SECONDS.replace("FRACTION", "nanosecond({0}) % 1000000000 / 1e9"),
        "duration": _SECONDS.replace("FRACTION", "(microsecond({0}) % 1000000 + 1000000) % 1000000 / 1e6"),
    }
    operations: ClassVar = _OPERATIONS | {"fmod": "CASE WHEN {1} <> 0 THEN {0} % {1} END"}

    def finite(self, value: float) -> str:
        text = repr(value)
        return text if "e" in text else f"{text}e0"  # without an exponent it would be a DECIMAL


class PostgreSql(Dialect):
    title = "PostgreSQL"
    sqlglot_name = "postgres"
    double = "float8"
    infinity = "'Infinity'::float8"
    fence = " OFFSET 0"
    _SECONDS = "floor(EPOCH)::float8 + (EPOCH - floor(EPOCH))::float8".replace(
        "EPOCH", "extract(epoch FROM {0})"
    )
    columns: ClassVar = {
        "number": "CAST({0} AS float8)",
        "boolean": "CAST(CAST({0} AS integer) AS float8)",
        "text": 'CAST({0} AS text) COLLATE "C"',
        "date": _SECONDS,
        "duration": _SECONDS,
    }

    def finite(self, value: float) -> str:
        return f"{value!r}::float8"

    def folded(self, name: str) -> bytes:
        return name.encode()[:63]


class Sqlite(Dialect):
    title = "SQLite"
    sqlglot_name = "sqlite"
    double = "REAL"
    infinity = "9e999"
    greatest = "max"
    fence = " LIMIT -1 OFFSET 0"
    _NUMBER = "CAST(NULLIF({0}, '') AS REAL)"  # an imported CSV file has '' for a missing number
    columns: ClassVar = {
        "number": _NUMBER,
        "boolean": _NUMBER,
        "text": "CAST({0} AS TEXT) COLLATE BINARY",
        # The fraction is cut out of the text, since SQLite's own functions round it to milliseconds.
        "date": (
            "CASE WHEN typeof({0}) <> 'text' THEN CAST({0} AS REAL)"
            " WHEN substr({0}, 20, 1) <> '.' THEN CAST(strftime('%s', {0}) AS REAL)"
            " ELSE strftime('%s', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))"
            " + round(CAST(substr({0}, 20) AS REAL) * 1e9) / 1e9 END"
        ),
    }
    operations: ClassVar = _OPERATIONS | {"fmod": "mod({0}, {1})"}

    def finite(self, value: float) -> str:
        """SQLite can misread the shortest digits of a number by a bit, and any digits of a tiny one."""
        if 0 < value < 1e-250:
            return f"({self.finite(value * 2.0**500)} * {self.finite(2.0**-500)})"
        text = f"{value:.19g}"
        return f"{text}.0" if text.isdigit() else text

    def cut(self, value: float) -> str:
        """SQLite checks each bare constant against all before it, which takes minutes for a forest."""
        return f"{'-' * (value < 0)}abs({self.number(abs(value))})"

    def nan_as_null(self, number: str) -> str:
        return number  # SQLite does so itself


DIALECTS = {"duckdb": DuckDb(), "sqlite": Sqlite(), "postgres": PostgreSql(), "postgresql": PostgreSql()}
