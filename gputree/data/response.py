"""Turn the columns of a response into checked numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree.data.columns import DESCRIPTIONS, LABELLED, Column, read_column
from gputree.data.expressions import evaluate
from gputree.data.formula import Expression
from gputree.data.tables import Table, as_table, row_name
from gputree.limits import MAX_MAGNITUDE

METHODS = ("anova", "class", "poisson", "exp", "user")
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Response:
    """`values` has a row per observation. Its columns, by `kind`:

    numeric: y (or several, for a user's method); factor: the 0-based class; counts: exposure, count;
    survival: start, stop, status as 0 or 1.
    """

    kind: str
    values: np.ndarray
    offset: np.ndarray | None = None
    declared: bool = False  # the classes came from a categorical, so unused ones are kept


class Part(NamedTuple):
    """One column of a response, or one offset."""

    name: str
    column: Column


def formula_parts(response: Expression, read: Callable[[str], Column]) -> list[Part]:
    parts = response.arguments if response.operation in ("cbind", "Surv") else (response,)
    for part in parts:
        if not part.columns:
            raise ValueError(f"{part.text} in the response {response.text} names no column")
    return [Part(part.name, evaluate(part, read)) for part in parts]


def given_parts(y: Any, table: Table) -> list[Part]:
    """The columns of a response that came apart from its table."""
    if isinstance(y, str):
        raise TypeError(f"y must hold the response, not be the text {y!r}; a formula goes before its table")
    given = as_table(y, "y")
    table.check_fit(given.n_rows, given.own_index, "y")
    names = given.names
    if not names:
        raise ValueError("y has no columns")
    if given.bare:
        names = ["y"] if len(names) == 1 else [f"y[:, {at}]" for at in range(len(names))]
    return [Part(name, read_column(given.fetch(at), name)) for at, name in enumerate(names)]


def choose_kind(parts: list[Part], method: str | None, is_surv: bool, name: str) -> str:
    width = len(parts)
    if width == 1 and method != "exp":
        kind = parts[0].column.kind
        labelled = kind in LABELLED or (kind == "boolean" and method is None)
        return "factor" if method == "class" or (labelled and method in (None, "user")) else "numeric"
    if width in (2, 3) and (method == "exp" or (is_surv and method in (None, "user"))):
        return "survival"
    if method == "user":
        return "numeric"
    if width == 2 and method in (None, "poisson"):
        return "counts"
    needs = {
        None: "a response has one, or two (exposure, count); survival times need method 'exp'",
        "poisson": "method 'poisson' needs counts, or cbind(exposure, count)",
        "exp": "method 'exp' needs Surv(time, status) or Surv(start, stop, status)",
    }.get(method, f"method {method!r} needs one")
    raise ValueError(f"the response {name!r} has {width} column{'s' * (width > 1)}, but {needs}")


def censored_code(status: Column) -> int:
    """1 if a status is coded as 1 (censored) and 2 (event), else 0."""
    return int(status.kind == "numeric" and (status.values == 2).any() and not (status.values == 0).any())


def require(holds: np.ndarray, values: np.ndarray, name: str, rule: str, index: pd.Index) -> None:
    """Raise for the first row that has a value and breaks a rule."""
    if np.count_nonzero(holds) < len(holds) and (broken := ~holds & ~np.isnan(values)).any():
        at = int(broken.argmax())
        raise ValueError(f"{name} must be {rule}, but is {values[at]:g} in {row_name(index, at)}")


def _numbers(part: Part, role: str, index: pd.Index, limit: float = MAX_MAGNITUDE) -> np.ndarray:
    name, column = part
    if column.kind in (*LABELLED, "date") and not column.gaps().all():
        raise TypeError(f"{role} {name!r} must hold numbers, but holds {DESCRIPTIONS[column.kind]}")
    values = column.floats() / _SECONDS_PER_DAY if column.kind == "duration" else column.floats()
    require(np.abs(values) <= limit, values, f"{role} {name!r}", f"finite and within ±{limit:.3g}", index)
    return values


def response_values(kind: str, parts: list[Part], index: pd.Index, censored: int, rates: bool) -> np.ndarray:
    """The values of any response but a factor. `rates` says that a single column holds counts."""
    columns = [_numbers(part, "the response", index) for part in parts]

    def check(at: int, holds: np.ndarray, role: str, rule: str) -> None:
        require(holds, columns[at], f"the {role} {parts[at].name!r}", rule, index)

    if kind == "survival":
        check(-2, columns[-2] > 0, "time", "positive")
        if len(parts) == 3:
            check(0, columns[0] >= 0, "start time", "at least 0")
            check(1, ~(columns[1] <= columns[0]), "stop time", f"later than {parts[0].name!r}")
        low = 0 if parts[-1].column.kind == "boolean" else censored
        status = columns[-1] - low
        check(-1, (status == 0) | (status == 1), "status", f"{low} (censored) or {low + 1} (event)")
        columns = [columns[0] if len(parts) == 3 else np.zeros(len(index)), columns[-2], status]
    elif rates:
        if kind == "counts":
            check(0, columns[0] > 0, "exposure", "positive")
        check(-1, columns[-1] >= 0, "count", "at least 0")
    return np.concatenate([column[:, None] for column in columns], axis=1)


def total_offset(parts: list[Part], index: pd.Index, rates: bool) -> np.ndarray | None:
    if not parts:
        return None
    # The offset of a rate is a logarithm.
    limit = math.log(MAX_MAGNITUDE) if rates else MAX_MAGNITUDE
    return np.sum([_numbers(part, "the offset", index, limit) for part in parts], axis=0)
