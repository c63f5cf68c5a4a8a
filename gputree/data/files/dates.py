"""Dates and durations as people and spreadsheets spell them."""

import re
from collections.abc import Iterable

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)?"
    r"\s?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_EITHER, *_FIXED = (
    re.compile(date + _CLOCK, re.IGNORECASE)
    for date in (
        # The lookahead leaves version numbers such as 1.2.10 alone.
        r"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d$)(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)" + _YEAR,
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        _WEEKDAY + _DAY + r"[- /]?(?P<month>[a-z]{3,9})\.?,?[- /]?" + _YEAR,
        _WEEKDAY + r"(?P<month>[a-z]{3,9})\.?[- ]" + _DAY + r",?[- ]" + _YEAR,
    )
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?)?")
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,7}) days?,? ?\+?|(?P<minus>-))?"
    r"(?:(?P<hour>\d{1,8}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?\s?(?P<half>[AP]M)?)?",
    re.IGNORECASE,
)


def _hour(found: re.Match[str]) -> int:
    hour = int(found["hour"] or 0)
    return hour % 12 + 12 * (found["half"].upper() == "PM") if found["half"] else hour


def iso_date(cell: str, order: str) -> str | None:
    """Respell a date in ISO 8601, or return None. `order` says how to read 01/02/2024."""
    if _ISO.fullmatch(cell):
        return cell
    found = next(filter(None, (pattern.fullmatch(cell) for pattern in (_EITHER, *_FIXED))), None)
    if not found:
        return None
    day, month, year = found.group("day", "month", "year")
    if found.re is _EITHER and order == "mdy":
        day, month = month, day
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    number = int(month) if month.isdigit() else _MONTHS.get(month.lower())
    if number is None:
        return None
    second = (found["second"] or ":00").replace(",", ".")[:10]
    zone = "Z" if (found["zone"] or "").isalpha() else found["zone"] or ""
    return f"{year}-{number:02}-{int(day):02}T{_hour(found):02}:{found['minute'] or '00'}{second}{zone}"


def depends_on_order(cell: str) -> bool:
    found = _EITHER.fullmatch(cell)
    return found is not None and int(found["day"]) != int(found["month"])


def proven_orders(cells: Iterable[str]) -> set[str]:
    """The orders that some cell needs. Dates with dots are day first unless that cannot be."""
    dates = [date for date in map(_EITHER.fullmatch, cells) if date]
    pairs = {(int(date["day"]) > 12, int(date["month"]) > 12) for date in dates}
    orders = {"dmy" if first else "mdy" for first, second in pairs if first != second}
    return orders or {"dmy" for date in dates if date["mark"] == "."}


def microseconds(cell: str) -> int | None:
    """The length of a duration such as 1:30, 01:30:15 or 2 days 03:00:00; None for anything else."""
    found = _DURATION.fullmatch(cell)
    if not found or not (found["hour"] or found["days"]):
        return None
    minutes = (int(found["days"] or 0) * 24 + _hour(found)) * 60 + int(found["minute"] or 0)
    length = minutes * 60_000_000 + round(float(found["second"] or 0) * 1e6)
    return -length if found["minus"] else length
