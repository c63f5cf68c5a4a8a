"""A column of every type that a fit accepts, made from whole numbers of which -1 means missing."""

import datetime
import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

START = datetime.datetime(2024, 3, 30, 22)
WORDS = ["a", "it's", 'say "b"', "c\\", "two\nlines", "`x` & @y", "é", ""]
Colour = enum.Enum("Colour", "RED ORANGE YELLOW GREEN BLUE INDIGO VIOLET GREY")
N_VALUES = len(WORDS)

# Each makes a value from a number below N_VALUES.
VALUES = {
    "float": lambda k: (k - 3) / 10,
    "infinite": lambda k: {0: -np.inf, 7: np.inf}.get(k, k / 3),
    "float32": lambda k: float(np.float32(40.75) + k * np.spacing(np.float32(40.75))),
    "float16": lambda k: 1 + k / 1024,
    "int": lambda k: 15 * k,
    "big": lambda k: 2**62 + 1024 * k,
    "bool": lambda k: k % 3 == 0,
    "decimal": lambda k: Decimal(k * 5) / 100 + Decimal("0.00"),
    "text": WORDS.__getitem__,
    "bytes": lambda k: bytes([65 + k, 200]),
    "mixed": [1, 2.5, "a", "b", -3, "c", 7, np.inf].__getitem__,
    "mixed dates": lambda k: START.date() + datetime.timedelta(k) if k % 2 else WORDS[k],
    "uuid": lambda k: uuid.UUID(int=k),
    "date": lambda k: START.date() + datetime.timedelta(k),
    "datetime": lambda k: START + datetime.timedelta(hours=k),
    "microseconds": lambda k: START + datetime.timedelta(microseconds=k),
    "nanoseconds": lambda k: pd.Timestamp(START) + pd.Timedelta(1100 * k + 7),
    "zoned": lambda k: pd.Timestamp(START + datetime.timedelta(hours=k), tz="UTC").tz_convert("Europe/Oslo"),
    "duration": lambda k: datetime.timedelta(hours=13 * (k - 5), milliseconds=k),
    "time": lambda k: datetime.time(3 * k, 30, 0, 250_000 * (k % 3)),
    "period": lambda k: pd.Period("2020-11", "M") + k,
    "interval": lambda k: pd.Interval(k / 4, (k + 1) / 4),
    "date interval": lambda k: pd.Interval(VALUES["zoned"](k), VALUES["zoned"](k + 1), "left"),
    "enum member": lambda k: Colour(k + 1),
}


def _numpy(dtype):
    def hold(values):
        gaps = [value is None for value in values]
        some = next(value for value in values if value is not None)
        array = np.array([some if value is None else value for value in values], dtype)
        return np.ma.array(array, mask=gaps) if any(gaps) else array

    return hold


def _pandas(dtype):
    return lambda values: pd.Series(values, dtype=dtype)


def _category(ordered):
    def hold(values):
        codes, categories = pd.factorize(pd.Series(values, dtype=object))
        return pd.Series(pd.Categorical.from_codes(codes, list(categories), ordered))

    return hold


def _polars(dtype):
    return lambda values: pl.Series(values, dtype=dtype)


def _arrow(dtype):
    return lambda values: pa.chunked_array([pa.array(values[:50], dtype), pa.array(values[50:], dtype)])


_NUMPY = {
    "float": ["f8"], "infinite": ["f8"], "float32": ["f4"], "float16": ["f2"], "int": ["i1", "u1", "i8"],
    "big": ["u8"], "bool": ["?"], "text": ["U"], "bytes": ["S"], "date": ["M8[D]"],
    "datetime": ["M8[s]", "M8[ns]"], "microseconds": ["M8[us]"], "duration": ["m8[ms]"],
}  # fmt: skip
_PANDAS = {
    "float": ["Float64", "Sparse[float]"], "float32": ["Float32"], "int": ["Int8", "UInt64", "Int64"],
    "big": ["Int64"], "bool": ["boolean"], "text": ["string[python]", "string[pyarrow]"],
    "nanoseconds": ["datetime64[ns]"], "zoned": ["datetime64[us, Europe/Oslo]"],
    "duration": ["timedelta64[ns]"], "period": ["period[M]"], "interval": ["interval"],
}  # fmt: skip
_POLARS = {
    "float": [pl.Float64], "float32": [pl.Float32], "int": [pl.Int8, pl.UInt32], "big": [pl.Int64],
    "bool": [pl.Boolean], "decimal": [pl.Decimal(9, 2)], "text": [pl.String, pl.Categorical, pl.Enum(WORDS)],
    "bytes": [pl.Binary], "date": [pl.Date], "datetime": [pl.Datetime("ms")], "time": [pl.Time],
    "zoned": [pl.Datetime("us", "Europe/Oslo")], "duration": [pl.Duration("us")],
}  # fmt: skip
_ARROW = {
    "float": [pa.float64()], "float32": [pa.float32()], "int": [pa.int8(), pa.uint64()], "bool": [pa.bool_()],
    "decimal": [pa.decimal128(9, 2)], "bytes": [pa.binary()], "date": [pa.date32(), pa.date64()],
    "text": [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())],
    "datetime": [pa.timestamp("s")], "nanoseconds": [pa.timestamp("ns")], "time": [pa.time64("us")],
    "zoned": [pa.timestamp("us", "Europe/Oslo")], "duration": [pa.duration("ms")],
}  # fmt: skip

# By name: the kind of value, and how a list of such values is held.
TYPES = {}
for kind in VALUES:
    TYPES[f"object {kind}"] = kind, _pandas(object)
    TYPES[f"category {kind}"] = kind, _category(False)
for kind in "text", "interval", "date":
    TYPES[f"ordered {kind}"] = kind, _category(True)
for library, dtypes, holder in (
    ("numpy", _NUMPY, _numpy),
    ("pandas", _PANDAS, _pandas),
    ("polars", _POLARS, _polars),
    ("arrow", _ARROW, _arrow),
    ("pandas-arrow", _ARROW, lambda dtype: _pandas(pd.ArrowDtype(dtype))),
):
    for kind, listed in dtypes.items():
        for dtype in listed:
            TYPES[f"{library} {kind} {str(dtype)[:24]}"] = kind, holder(dtype)


def values_of(name, numbers):
    make = VALUES[TYPES[name][0]]
    return [None if number < 0 else make(number) for number in numbers.tolist()]


def table_of(name, numbers, **others):
    """A table of the type's own library, whose column `v` has that type; and the same table in pandas."""
    column = TYPES[name][1](values_of(name, numbers))
    if isinstance(column, pl.Series):
        table = pl.DataFrame({"v": column, **others})
        return table, table.to_pandas()
    if isinstance(column, pa.ChunkedArray):
        table = pa.table({"v": column, **others})
        return table, table.to_pandas()
    table = {"v": column, **others}
    if isinstance(column, np.ndarray):
        unmasked = np.asarray(column)
        column = pd.Series(unmasked.astype(object) if unmasked.dtype.kind == "S" else unmasked)
        column = column.where(numbers >= 0) if (numbers < 0).any() else column
    return table, pd.DataFrame({"v": column, **others})
