"""Dates and durations. A pattern tells which cells look like one, and pandas' formats read the dates."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t?ember|t|ober)?"
DATE = re.compile(
    r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?:[a-z]{3,6}day,? )?"  # 1.2.10 is a version
    rf"(?P<date>\d{{4}}[-/.]{_DAY}[-/.]{_DAY}"
    rf"|(?:(?P<first>{_DAY})(?P<mark>[-/.])(?P<second>{_DAY})(?P=mark)"
    rf"|{_DAY}[-/. ]*{_MONTH}[-/., ]*|{_MONTH}[-. ]+{_DAY}[-, ]+){_YEAR})"
    r"(?:(?:T|,? +)(?P<time>\d\d?:\d\d[\d:.,]* ?(?:[AP]M|[-+][\d:]+)?) ?(?:Z|UTC|GMT)?)?",
    re.IGNORECASE,
)
_PARTS = re.compile(r"\d+|sep(?=t\b)|[a-z]{3,}", re.IGNORECASE)
_ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}
_NAMED = ("%d %b", "%d %B", "%b %d", "%B %d")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M%p", " %I:%M:%S%p", " %H:%M:%S.%f", " %H:%M%z", " %H:%M:%S%z")
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,7}) days?,? ?\+?|(?P<minus>-))?"
    r"(?:(?P<hour>\d{1,8}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?\s?(?P<half>[AP]M)?)?",
    re.IGNORECASE,
)


def timestamps(dates: Sequence[re.Match[str]], order: str) -> np.ndarray:
    """The dates in UTC, or NaT at the first that is none. `order` says how to read 01/02/2024."""
    days = ["%Y %m %d", *(f"{day} {year}" for day in (_ORDERS[order], *_NAMED) for year in ("%Y", "%y"))]
    formats = ["ISO8601", *(day + time for day in days for time in _TIMES)]
    spaced = {day: " ".join(_PARTS.findall(day)) for day in {date["date"] for date in dates}}
    times = [(date["time"] or "").replace(" ", "").replace(",", ".") for date in dates]
    text = np.array(
        [f"{spaced[d['date']]} {time}".strip() for d, time in zip(dates, times, strict=True)], object
    )
    values = np.full(len(dates), "NaT", "datetime64[us]")
    while len(unread := np.flatnonzero(np.isnat(values))):
        fitting = next((each for each in formats if not np.isnat(_parse(text[unread[:1]], each)[0])), None)
        if fitting is None:
            break
        values[unread] = _parse(text[unread], fitting)
    return values


def iso_dates(cells: np.ndarray) -> np.ndarray | None:
    """The quick way, for a column of nothing but ISO 8601 dates of one length and empty cells; else None."""
    first = next(filter(None, cells), "")
    if not re.match(r"\d{4}-\d\d-\d\d", str(first)) or not DATE.fullmatch(first):
        return None
    lengths = np.fromiter(map(len, map(str, cells)), np.int64, len(cells))
    values = _parse(cells, "ISO8601")
    return values if np.array_equal(lengths, np.where(np.isnat(values), 0, len(first))) else None


def _parse(text: np.ndarray, form: str) -> np.ndarray:
    return (
        pd.to_datetime(text, format=form, errors="coerce", utc=True)
        .tz_localize(None)
        .as_unit("us")
        .to_numpy()
    )


def proven_orders(dates: Iterable[re.Match[str] | None]) -> set[str]:
    """The orders that some date needs. Dates with dots are day first unless that cannot be."""
    parts = {date.group("first", "second", "mark") for date in dates if date and date["mark"]}
    pairs = {(int(first) > 12, int(second) > 12) for first, second, _ in parts}
    orders = {"dmy" if first else "mdy" for first, second in pairs if first != second}
    return orders or {"dmy" for _, _, mark in parts if mark == "."}


def microseconds(cell: str) -> int | None:
    """The length of a duration such as 1:30, 01:30:15 or 2 days 03:00:00; None for anything else."""
    found = _DURATION.fullmatch(cell)
    if not found or not (found["hour"] or found["days"]):
        return None
    hours = int(found["hour"] or 0)
    if found["half"]:
        hours = hours % 12 + 12 * (found["half"].upper() == "PM")
    minutes = (int(found["days"] or 0) * 24 + hours) * 60 + int(found["minute"] or 0)
    length = minutes * 60_000_000 + round(float(found["second"] or 0) * 1e6)
    return -length if found["minus"] else length
