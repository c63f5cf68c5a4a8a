"""Dates and durations that new data gives as text, as JSON does."""

import datetime
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.columns import LABELLED, Column, Label, read_column, to_label
from gputree.data.levels import drop_unused

_EXAMPLES = {"date": "2024-01-31 or 2024-01-31T09:30:00Z", "duration": "P3DT4H, 3 days or 09:30:00"}
_is_date = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d.*)?)?").fullmatch
_has_zone = re.compile(r"[T ]\d.*[-+Z]").search
# A bare number has no unit, and pandas would take the months of "P1M" for minutes.
_ISO_DURATION = r"P(?=.*\d)(\d+W)?(-?\d+D)?(T(\d+H)?(\d+M)?([\d.]+S)?)?"
_is_duration = re.compile(rf"-?({_ISO_DURATION}|\d+ days?.*|\d+:\d\d:[\d.]+)").fullmatch


def parse_times(column: Column, kind: str, name: str) -> Column:
    """A column of ISO 8601 texts as dates or durations. Only its distinct values are parsed."""
    column = drop_unused(column)
    if not column.levels or not all(isinstance(label, str) for label in column.levels):
        return column
    texts = [str(label).replace(" UTC", "Z") for label in column.levels]
    times = _parse(texts, kind)
    if times.hasnans:
        raise TypeError(
            f"column {name!r} held {kind}s in training, but now holds the text "
            f"{texts[times.isna().argmax()][:40]!r}; write a {kind} as {_EXAMPLES[kind]}"
        )
    if kind == "date":
        zoned = {bool(_has_zone(text)) for text in texts}
        if len(zoned) > 1:
            raise ValueError(f"cannot read column {name!r}: only some of its dates have a time zone")
        times = times if zoned.pop() else times.tz_localize(None)
    parsed = read_column(times, name)
    return Column(kind, np.append(parsed.values, np.nan)[column.values], zoned=parsed.zoned)


def _parse(texts: list[str], kind: str) -> pd.Index:
    """Dates in UTC, or durations; NaT for any other text."""
    fits = _is_date if kind == "date" else _is_duration
    plausible = [text if fits(text) else None for text in texts]
    if kind == "date":
        return pd.to_datetime(plausible, format="ISO8601", utc=True, errors="coerce")
    return pd.to_timedelta(plausible, errors="coerce")


def relabel_times(column: Column, levels: tuple[Label, ...], originals: Mapping[Label, Any]) -> Column:
    """Where a factor's levels are dates or durations, spell the texts that stand for them as its labels."""
    if column.kind not in LABELLED or not originals:
        return column
    example = next(iter(originals.values()))
    if not isinstance(example, datetime.date | datetime.timedelta):
        return column
    texts, known = list(map(str, column.levels)), set(levels)
    times = _parse(texts, "date" if isinstance(example, datetime.date) else "duration")
    labels = []
    for label, text, time in zip(column.levels, texts, times, strict=True):
        if label in known or time is pd.NaT:
            labels.append(label)
        else:
            is_naive = isinstance(time, pd.Timestamp) and not _has_zone(text)
            labels.append(to_label(time.tz_localize(None) if is_naive else time))
    return column._replace(levels=tuple(labels))
