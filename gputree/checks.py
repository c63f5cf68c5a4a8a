"""Checking the value of an option, with an error that names it."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from gputree.data.columns import to_label
from gputree.hints import hint


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number in a closed range."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (-math.inf < value and low <= value <= high and value < math.inf):  # type: ignore[operator]
        limits = f"from {low:,.15g} to {high:,.15g}" if high < math.inf else f"at least {low:,.15g}"
        finite = low == -math.inf or value == high
        raise ValueError(f"{name} must be {'finite' if finite else limits}, not {value}")
    return float(value)


def whole(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """A whole number in a closed range."""
    if number(name, value, low, high) % 1:
        raise ValueError(f"{name} must be a whole number, not {value}")
    return int(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of some words, in any case."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value.lower()


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def known_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            advice = hint(str(name), known)
            raise TypeError(f"unknown option {name!r}" + f"; {advice}" * bool(advice))


def in_order(name: str, value: Any, keys: Sequence[Any], what: str, default: Any = None) -> list[Any]:
    """An entry per key, from a sequence in that order or from a mapping or Series keyed by them."""
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        given = dict(value.iterrows() if getattr(value, "ndim", 1) == 2 else value.items())
        # Keys typed on a command line are text, whatever the labels are.
        places = {spell(key): place for spell in (to_label, str) for place, key in enumerate(keys)}
        places |= {key: place for place, key in enumerate(keys)}
        entries = [default] * len(keys)
        for key, entry in given.items():
            if key not in places:
                raise ValueError(f"{name} has an entry for {key!r}, which is not a {what}")
            entries[places[key]] = entry
        for key, entry in zip(keys, entries, strict=True):
            if entry is None:
                raise ValueError(f"{name} has no entry for the {what} {key!r}")
        return entries
    if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        raise TypeError(f"{name} must have an entry per {what}, not be {value!r}")
    if len(value) != len(keys):
        raise ValueError(f"{name} must have {len(keys)} entries, one per {what}, not {len(value)}")
    return list(value)
