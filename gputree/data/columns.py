"""Read one column, from any library, as numbers or as codes with labels."""

import datetime
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree.data.originals import standard

Label = str | bool | int | float

LABELLED = ("factor", "ordered")
DESCRIPTIONS = {
    "numeric": "numbers", "boolean": "booleans", "date": "dates", "duration": "durations",
    "factor": "text or categories", "ordered": "ordered categories", "missing": "no values",
}  # fmt: skip
# How a column was held, where a rule must allow for it. "number" is any numeric type that is not listed, nor
# NumPy's int64 or float64. An "object" is a number, date or duration that pandas does not compare as one.
STORAGES = ("float16", "float32", "number", "object", "nanosecond object", "period", "time", "category")
# About what int64 microseconds can hold.
_MAX_SECONDS = 9e12
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NUMBERS = (Real, Decimal, np.bool_)
_DATES = (datetime.date, np.datetime64)
_DURATIONS = (datetime.timedelta, np.timedelta64)
_NESTED = (tuple, frozenset, complex, np.complexfloating, np.void)


class Column(NamedTuple):
    """`values` may be the caller's own memory, and is never written to.

    A factor or an ordered factor holds integer codes into `levels`, with -1 for missing. Every other kind
    holds numbers of any real dtype, with NaN for missing; dates are seconds since 1970, and durations are
    seconds. The kind "missing" has no value to tell its type by.
    """

    kind: str
    values: np.ndarray
    levels: tuple[Label, ...] = ()
    declared: bool = False  # the levels, used or not, and their order are the caller's
    presorted: bool = False  # the levels were numbers or dates, and are in their order
    zoned: bool = False  # dates that had a time zone, now in UTC
    integers: Any = None  # the exact values, where gaps forced integers into floats
    source: Any = None  # the caller's dates, durations or objects, which `values` only stands for
    originals: Mapping[Label, Any] = {}  # by label, the levels that are not their own label
    storage: str = ""  # one of STORAGES, or none

    def gaps(self) -> np.ndarray:
        return self.values < 0 if self.kind in LABELLED else self.values != self.values

    def floats(self) -> np.ndarray:
        """The values or codes as float64, with NaN for missing."""
        if self.kind in LABELLED:
            floats = self.values.astype(np.float64)
            floats[self.values < 0] = np.nan
            return floats
        return self.values.astype(np.float64, copy=False)

    def take(self, rows: np.ndarray | None) -> "Column":
        if rows is None:
            return self
        integers = None if self.integers is None else self.integers[rows]
        source = None if self.source is None else self.source[rows]
        return self._replace(values=self.values[rows], integers=integers, source=source)


def library(value: Any) -> str:
    """The package that defines a value's type, so that optional ones need no import."""
    return type(value).__module__.partition(".")[0]


def to_host(value: Any) -> Any:
    return value.get() if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get") else value


def is_vector(value: Any) -> bool:
    if isinstance(value, str | bytes | dict | set | frozenset | np.generic):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def read_column(raw: Any, name: str) -> Column:
    """Classify and convert a one-dimensional array, Series or list. `name` is for messages."""
    if type(raw) is np.ndarray:
        return _from_numpy(raw, name)
    if isinstance(raw, pd.Categorical):
        categories = raw.categories.tolist()
        levels = tuple(map(to_label, categories))
        if len(set(levels)) < len(levels):
            raise ValueError(f"column {name!r} has different categories that are written alike")
        kind = "ordered" if raw.ordered else "factor"
        return Column(kind, raw.codes, levels, declared=True, originals=find_originals(levels, categories))
    if isinstance(raw, pd.Series | pd.Index):
        return read_column(raw.to_numpy() if isinstance(raw.dtype, np.dtype) else raw.array, name)
    if isinstance(raw, pd.api.extensions.ExtensionArray):
        return _from_pandas(raw, name)
    if isinstance(raw, np.ma.MaskedArray):
        return _from_masked(raw, name)
    if library(raw) == "polars":
        return _from_polars(raw, name)
    if library(raw) == "pyarrow":
        return _from_arrow(raw, name)
    raw = to_host(raw)
    if not is_vector(raw):
        raise TypeError(f"{name} must have one value per row, but is a {type(raw).__name__}")
    # A list goes through objects, because NumPy would turn ["a", nan] into ["a", "nan"].
    return _from_numpy(np.asarray(raw) if hasattr(raw, "__array__") else np.fromiter(raw, object), name)


def to_label(value: Any) -> Label:
    """A level as a plain value that a model file can hold."""
    if type(value) in (str, bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, _DATES):
        moment = pd.Timestamp(value)
        return format_date(moment.timestamp(), moment.tz is not None)
    if isinstance(value, _DURATIONS):
        return format_duration(pd.Timedelta(value).total_seconds())
    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if isinstance(value, _NUMBERS) and math.isfinite(number := float(value)):
        return number
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def find_originals(labels: Iterable[Label], values: Iterable[Any]) -> dict[Label, Any]:
    """By label, those of the values that differ from their label."""
    originals = {}
    for label, value in zip(labels, values, strict=True):
        if label is value or isinstance(value, str):
            continue
        original = standard(value)
        # An object that a file cannot hold is kept as its text, which marks its level as no plain string.
        if isinstance(original, str) or original != label:
            originals[label] = original
    return originals


def format_date(seconds: float, zoned: bool) -> str:
    if not abs(seconds) < _MAX_SECONDS:
        return f"{seconds} seconds"
    text = str(np.datetime64(round(seconds * 1e6), "us")).replace("T", " ").removesuffix(".000000")
    return f"{text} UTC" if zoned else text.removesuffix(" 00:00:00")


def format_duration(seconds: float) -> str:
    if not abs(seconds) < _MAX_SECONDS:
        return f"{seconds} seconds"
    fine = abs(seconds) < 1e6  # where a float still resolves nanoseconds
    span = np.timedelta64(round(seconds * 1e9), "ns") if fine else np.timedelta64(round(seconds * 1e6), "us")
    return "-" * (seconds < 0) + str(pd.Timedelta(abs(span))).removesuffix(" 00:00:00")


def _unsupported(name: str, what: str) -> TypeError:
    return TypeError(
        f"column {name!r} holds {what}; each cell of the argument must be a single string, real number, "
        "boolean, date or duration"
    )


def _from_numpy(array: np.ndarray, name: str) -> Column:
    kind = array.dtype.kind
    if array.ndim != 1 or kind in "cV":
        raise _unsupported(name, "complex numbers" if kind == "c" else "nested values")
    if kind in "fiu":
        return Column("numeric", array, storage=_number_storage(array.dtype))
    if kind == "b":
        return Column("boolean", array)
    if kind in "Mm":
        return Column("date" if kind == "M" else "duration", _seconds(array), source=array)
    return _from_objects(array.astype(object, copy=False), name)


def _number_storage(dtype: np.dtype) -> str:
    if dtype.itemsize >= 8 and dtype.kind != "u":
        return ""
    return f"float{8 * dtype.itemsize}" if dtype.kind == "f" else "number"


def _seconds(times: np.ndarray) -> np.ndarray:
    """Whole seconds and the fraction are converted apart, so an instant is one float in every unit."""
    unit = np.datetime_data(times.dtype)[0]
    if unit not in _TICKS_PER_SECOND:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    whole, part = np.divmod(ticks, _TICKS_PER_SECOND[unit])
    return np.where(np.isnat(times), np.nan, whole + part / _TICKS_PER_SECOND[unit])


def _from_masked(array: np.ma.MaskedArray, name: str) -> Column:
    data, mask = np.asarray(array), np.ma.getmaskarray(array)
    if data.dtype.kind in "OSUT":
        return _from_numpy(np.where(mask, np.array(None), data.astype(object)), name)
    column = _from_numpy(data, name)
    integers = pd.arrays.IntegerArray(data, mask) if data.dtype.kind in "iu" else None
    return column._replace(values=np.where(mask, np.nan, column.floats()), integers=integers)


def _from_pandas(array: Any, name: str) -> Column:
    dtype = array.dtype
    if isinstance(dtype, pd.StringDtype):
        codes, uniques = array.factorize()
        return Column("factor", codes, tuple(uniques.tolist()))
    if isinstance(dtype, pd.SparseDtype) or isinstance(array, pd.arrays.NumpyExtensionArray):
        return _from_numpy(np.asarray(array), name)
    if dtype.kind in "fiub":
        values = array.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind == "b":
            return Column("boolean", values)
        integers = array if dtype.kind in "iu" else None
        return Column("numeric", values, integers=integers, storage=_number_storage(dtype) or "number")
    if isinstance(dtype, pd.ArrowDtype):
        column = _from_arrow(array.__arrow_array__(), name)
        if column.storage or column.kind not in ("date", "duration"):
            return column
        is_fine = column.kind == "date" and dtype.pyarrow_dtype.unit == "ns"
        return column._replace(storage="nanosecond object" if is_fine else "object")
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(array.to_timestamp(), name)._replace(source=array, storage="period")
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _from_numpy(np.asarray(array.tz_convert(None)), name)._replace(zoned=True, source=array)
    return _from_numpy(np.asarray(array), name)


def _from_arrow(array: Any, name: str) -> Column:
    if str(array.type).startswith("date"):  # days, which pandas would make into objects or timestamps
        days = array.cast("date32", safe=False).to_numpy(zero_copy_only=False)
        return _from_numpy(days, name)._replace(storage="object")
    return read_column(array.to_pandas(date_as_object=False, integer_object_nulls=True), name)


def _from_polars(series: Any, name: str) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise _unsupported(name, "nested values")
    if type(dtype).__name__ == "Enum":
        codes = series.to_physical().cast(int).fill_null(-1).to_numpy()
        # Polars compares an Enum by the order of its levels, and hands it to Arrow and pandas as ordered.
        return Column("ordered", codes, tuple(dtype.categories), declared=True)
    if dtype.is_integer() and series.null_count():
        return _from_masked(
            np.ma.array(series.fill_null(0).to_numpy(), mask=series.is_null().to_numpy()), name
        )
    column = _from_numpy(series.to_numpy(), name)
    if type(dtype).__name__ == "Categorical":
        return column._replace(storage="category")
    if (zone := getattr(dtype, "time_zone", None)) is not None:
        return column._replace(zoned=True, source=pd.array(column.source).tz_localize("UTC").tz_convert(zone))
    return column


def _from_objects(array: np.ndarray, name: str) -> Column:
    """Only the distinct values are inspected."""
    try:
        codes, uniques = pd.factorize(array)
    except TypeError:
        raise _unsupported(name, "nested values") from None
    types = set(map(type, uniques))
    if not types:
        return Column("missing", np.full(len(array), np.nan))
    if types == {str}:
        return Column("factor", codes, tuple(uniques))
    if any(issubclass(each, _NESTED) for each in types):
        raise _unsupported(name, "complex or nested values")

    def only(*bases: type) -> bool:
        return all(issubclass(each, bases) for each in types)

    def spread(kind: str, values: np.ndarray, storage: str = "object", **fields: Any) -> Column:
        return Column(kind, np.append(values, np.nan)[codes], source=array, storage=storage, **fields)

    try:
        if only(*_DURATIONS):  # before numbers, because np.timedelta64 is an integer type
            return spread("duration", _seconds(pd.to_timedelta(uniques).to_numpy()))
        if only(*_NUMBERS):
            kind = "boolean" if only(bool, np.bool_) else "numeric"
            integers = array if kind == "numeric" and only(int, np.integer) else None
            return spread(kind, uniques.astype(np.float64), integers=integers)
        if only(*_DATES):
            zoned = {getattr(value, "tzinfo", None) is not None for value in uniques}
            if len(zoned) > 1:
                raise ValueError("only some of its dates have a time zone")
            moments = pd.to_datetime(uniques, utc=True).tz_convert(None).to_numpy()
            is_fine = any(getattr(value, "nanosecond", 0) for value in uniques)
            storage = "nanosecond object" if is_fine else "object"
            return spread("date", _seconds(moments), storage, zoned=zoned.pop())
    except (ValueError, OverflowError) as error:
        raise ValueError(f"cannot read column {name!r}: {error}") from None
    if only(datetime.time):
        since_midnight = [datetime.datetime.combine(datetime.date.min, time, None) for time in uniques]
        seconds = [(moment - datetime.datetime.min).total_seconds() for moment in since_midnight]
        return spread("duration", np.array(seconds), "time")
    if any(each.__str__ is object.__str__ and each.__repr__ is object.__repr__ for each in types):
        raise _unsupported(name, "Python objects")
    labels = [spelling(to_label(value)) for value in uniques]
    merged, texts = pd.factorize(np.array(labels, object))
    return Column(
        "factor", np.append(merged, -1)[codes], tuple(texts), originals=find_originals(labels, uniques)
    )


def spelling(label: Label) -> str:
    """The text under which 1, 1.0 and "1" are one label."""
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)
