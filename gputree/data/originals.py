"""Levels whose label is not the value itself, such as intervals and dates, and how a file holds them."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd


class _Form(NamedTuple):
    """How the values of one type become a list of texts, and come back."""

    type: type
    write: Callable[[Any], list[Any]]
    read: Callable[..., Any]


def _write_timestamp(moment: pd.Timestamp) -> list[str]:
    """A time with a zone is written in UTC, followed by the zone's name."""
    if moment.tz is None:
        return [moment.isoformat()]
    name = getattr(moment.tz, "key", None) or getattr(moment.tz, "zone", None)
    return [moment.tz_convert("UTC").isoformat(), name] if name else [moment.isoformat()]


def _read_timestamp(text: str, zone: str | None = None) -> pd.Timestamp:
    from zoneinfo import ZoneInfo  # pandas would also take a zone that names a file

    moment = pd.Timestamp(text)
    return moment if zone is None else moment.tz_convert(ZoneInfo(zone))


def _text(value: Any) -> list[str]:
    return [str(value)]


# A subclass comes before its base.
_FORMS = {
    "boolean": _Form(bool, _text, {"True": True, "False": False}.__getitem__),
    "integer": _Form(int, _text, int),
    "float": _Form(float, _text, float),
    "decimal": _Form(Decimal, _text, Decimal),
    "bytes": _Form(bytes, lambda value: [value.hex()], bytes.fromhex),
    "uuid": _Form(UUID, _text, UUID),
    "timestamp": _Form(pd.Timestamp, _write_timestamp, _read_timestamp),
    "date": _Form(datetime.date, _text, datetime.date.fromisoformat),
    "time": _Form(datetime.time, _text, datetime.time.fromisoformat),
    "duration": _Form(pd.Timedelta, _text, pd.Timedelta),
    "period": _Form(
        pd.Period,
        lambda value: [str(value.ordinal), value.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=int(ordinal), freq=freq),
    ),
    "interval": _Form(
        pd.Interval,
        lambda value: [to_json(standard(value.left)), to_json(standard(value.right)), value.closed],
        lambda left, right, closed: pd.Interval(from_json(left), from_json(right), closed),
    ),
}


def standard(value: Any) -> Any:
    """An equal value of a type that a model file holds, or else the value's text."""
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] == "D":
        value = value.item()
    if isinstance(value, datetime.datetime | np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value)
    if isinstance(value, np.generic):
        value = value.item()
    for plain in bool, int, float:
        if isinstance(value, plain):
            return plain(value)
    return value if any(isinstance(value, form.type) for form in _FORMS.values()) else str(value)


def to_json(value: Any) -> list[Any]:
    """A standard value as the name of its form, followed by its parts."""
    for name, form in _FORMS.items():
        if isinstance(value, form.type):
            return [name, *form.write(value)]
    return ["text", value]


def from_json(saved: Any) -> Any:
    """The inverse of `to_json`, for untrusted input: any damage is a ValueError."""
    try:
        name, *parts = saved
        texts = parts[2:] if name == "interval" else parts
        if not all(type(text) is str for text in texts):
            raise ValueError
        value = "".join(parts) if name == "text" else _FORMS[name].read(*parts)
        if value != value:  # NaN and NaT are no levels
            raise ValueError
    except (ArithmeticError, LookupError, OSError, RecursionError, TypeError, ValueError):
        raise ValueError("the model's description of its data is damaged at 'originals'") from None
    return value
