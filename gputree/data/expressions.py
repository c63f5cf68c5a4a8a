"""Compute a formula's expressions on a table, with R's rules for missing values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.columns import DESCRIPTIONS, LABELLED, Column, read_column
from gputree.data.formula import Expression
from gputree.data.levels import as_factor, drop_unused, find_labels
from gputree.notices import warn

_COMPARISONS: dict[str, Any] = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal,
}  # fmt: skip
_ARITHMETIC: dict[tuple[str, int], Any] = {
    ("+", 2): np.add, ("-", 2): np.subtract, ("*", 2): np.multiply, ("/", 2): np.divide, ("^", 2): np.power,
    ("%%", 2): np.mod, ("%/%", 2): np.floor_divide, ("+", 1): np.positive, ("-", 1): np.negative,
    ("abs", 1): np.abs, ("exp", 1): np.exp, ("sqrt", 1): np.sqrt, ("log", 1): np.log, ("log2", 1): np.log2,
    ("log10", 1): np.log10, ("log1p", 1): np.log1p, ("log", 2): lambda x, base: np.log(x) / np.log(base),
}  # fmt: skip
# The kind of the result, by the operation and the kinds of its arguments.
_TIME_ARITHMETIC = {
    ("-", "date", "date"): "duration",
    ("+", "date", "duration"): "date",
    ("+", "duration", "date"): "date",
    ("-", "date", "duration"): "date",
    ("+", "duration", "duration"): "duration",
    ("-", "duration", "duration"): "duration",
    ("*", "duration", "numeric"): "duration",
    ("*", "numeric", "duration"): "duration",
    ("/", "duration", "numeric"): "duration",
    ("/", "duration", "duration"): "numeric",
    ("-", "duration"): "duration",
    ("abs", "duration"): "duration",
}
_NUMBERS = {"numeric", "boolean", "missing"}


def evaluate(expression: Expression, read: Callable[[str], Column], quiet: bool = False) -> Column:
    """`read` gives a column by name. A constant is a column of one row, which broadcasts.

    Unless `quiet`, an undefined result brings a warning.
    """
    operation = expression.operation
    if operation == "column":
        return read(expression.columns[0])
    if operation == "constant":
        return read_column([expression.value], expression.text)
    arguments = [evaluate(argument, read, quiet) for argument in expression.arguments]
    first = arguments[0]
    if operation in ("(", "I", "offset"):
        return first
    if operation == "is.na":
        return Column("boolean", first.gaps())
    if operation in ("factor", "as.factor", "ordered", "as.ordered"):
        factor = as_factor(first) if operation.startswith("as.") else drop_unused(as_factor(first))
        return factor._replace(kind="ordered") if operation.endswith("ordered") else factor
    if operation in _COMPARISONS:
        return _compare(expression, *arguments)
    if operation in ("!", "&", "|"):
        return _logic(expression, arguments)
    return _calculate(expression, arguments, quiet)


def _mismatch(expression: Expression, arguments: list[Column], hint: str = "") -> TypeError:
    held = " and ".join(
        f"{part.name!r} holds {DESCRIPTIONS[column.kind]}"
        for part, column in zip(expression.arguments, arguments, strict=True)
    )
    return TypeError(f"cannot compute {expression.text}: {held}{hint}")


def _check_zones(expression: Expression, arguments: list[Column]) -> None:
    if len({column.zoned for column in arguments if column.kind == "date"}) > 1:
        raise _mismatch(expression, arguments, ", but only one has a time zone")


def _all_missing(arguments: list[Column]) -> Column:
    return Column("missing", np.full(np.broadcast(*(column.values for column in arguments)).shape, np.nan))


def _calculate(expression: Expression, arguments: list[Column], quiet: bool) -> Column:
    kinds = [column.kind for column in arguments]
    kind = "numeric" if _NUMBERS.issuperset(kinds) else _TIME_ARITHMETIC.get((expression.operation, *kinds))
    if kind is None:
        if any(column.gaps().all() for column in arguments):
            return _all_missing(arguments)
        raise _mismatch(expression, arguments)
    _check_zones(expression, arguments)
    with np.errstate(all="ignore"):
        values = _ARITHMETIC[expression.operation, len(arguments)](*(each.floats() for each in arguments))
    undefined = np.isnan(values)
    for column in arguments:
        undefined &= ~column.gaps()
    if not quiet and (count := int(np.count_nonzero(undefined))):
        warn(f"{expression.text} is undefined in {count:,} row{'s' * (count > 1)}, and is missing there")
    return Column(kind, values, zoned=kind == "date" and any(column.zoned for column in arguments))


def _logic(expression: Expression, arguments: list[Column]) -> Column:
    if not _NUMBERS.issuperset(column.kind for column in arguments):
        raise _mismatch(expression, arguments)
    truths = [np.abs(np.sign(column.floats())) for column in arguments]
    if expression.operation == "!":
        return Column("boolean", 1 - truths[0])
    # One FALSE settles `&`, and one TRUE settles `|`, even if the other side is missing.
    settled = float(expression.operation == "|")
    left, right = truths
    return Column("boolean", np.where((left == settled) | (right == settled), settled, left * right))


def _compare(expression: Expression, *arguments: Column) -> Column:
    left, right = sides = [
        as_time(part, column, other.kind)
        for part, column, other in zip(expression.arguments, arguments, arguments[::-1], strict=True)
    ]
    gaps = left.gaps() | right.gaps()
    if gaps.all():
        return Column("boolean", np.full(gaps.shape, np.nan))
    if left.kind in LABELLED or right.kind in LABELLED:
        left, right = _shared_codes(expression, sides)
    elif left.kind != right.kind and not _NUMBERS.issuperset((left.kind, right.kind)):
        raise _mismatch(expression, sides)
    _check_zones(expression, sides)
    holds = _COMPARISONS[expression.operation](left.floats(), right.floats())
    return Column("boolean", np.where(gaps, np.nan, holds))


def as_time(part: Expression, column: Column, kind: str) -> Column:
    """Read quoted text as a date or a duration, when it is compared with one."""
    if kind not in ("date", "duration") or not isinstance(part.value, str):
        return column
    try:
        if kind == "date":
            return read_column([pd.Timestamp.fromisoformat(part.value)], part.text)
        if not any(map(str.isalpha, part.value)) and ":" not in part.value:
            raise ValueError  # pandas would take a bare number as nanoseconds
        return read_column([pd.Timedelta(part.value)], part.text)
    except (ValueError, OverflowError):
        example = "2024-01-31" if kind == "date" else "3 days"
        raise ValueError(f'{part.text} in the formula is not a {kind} such as "{example}"') from None


def _shared_codes(expression: Expression, sides: list[Column]) -> list[Column]:
    """Both sides as codes into the levels of one."""
    at = int(sides[0].kind not in LABELLED or not expression.arguments[0].columns)
    if sides[at].kind not in LABELLED:
        raise _mismatch(expression, sides)
    base, other = sides[at], as_factor(sides[1 - at])
    codes = find_labels(other.levels, base.levels)
    if expression.operation not in ("==", "!=") and (
        base.kind != "ordered" or not base.declared or -1 in codes
    ):
        raise _mismatch(expression, sides, "; only the levels of an ordered category have an order")
    shared = [Column("numeric", base.values), Column("numeric", np.array([*codes, -1])[other.values])]
    return shared[::-1] if at else shared
