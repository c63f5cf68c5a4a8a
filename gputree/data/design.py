"""Turn a formula and a table, or X and y, into the arrays that trees are grown from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.columns import DESCRIPTIONS, LABELLED, Column, Label, library, read_column, to_host
from gputree.data.expressions import evaluate
from gputree.data.formula import Term, named_terms, parse_formula
from gputree.data.levels import training_levels
from gputree.data.matrix import Matrix, drop_empty_rows
from gputree.data.predictors import (
    as_before,
    choose_terms,
    identifier_places,
    read_predictors,
    report_identifiers,
)
from gputree.data.response import (
    METHODS,
    Part,
    Response,
    censored_code,
    choose_kind,
    formula_parts,
    given_parts,
    require,
    response_values,
    total_offset,
)
from gputree.data.schema import Schema
from gputree.data.screening import is_plain_text, refuse_stray_words
from gputree.data.tables import Table, as_table, check_order, check_vector, row_name
from gputree.limits import MAX_CLASSES, MAX_MAGNITUDE

__all__ = ["Design", "Response", "check_subset", "check_weights", "choose_terms", "prepare"]


@dataclass(frozen=True, eq=False)
class Design:
    """The kept rows of a training table.

    `matrix` is variables by rows, with NaN for missing. It is a copy, which the caller cannot change, and is
    on a GPU if the caller's table was.
    """

    schema: Schema
    matrix: Matrix
    response: Response
    weights: np.ndarray | None
    rows: np.ndarray  # positions in the input
    n_input: int
    n_dropped: int  # for missing values, not by `subset`
    index: pd.Index
    _table: Table | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "matrix": self.x, "_table": None}

    def without_table(self) -> "Design":
        """A copy that lets go of the caller's table."""
        return replace(self, _table=None)

    @cached_property
    def x(self) -> np.ndarray:
        """The matrix on the host, which may mean downloading it."""
        return to_host(self.matrix)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def per_row(self, value: Any, name: str) -> np.ndarray:
        """One entry per kept row, from a column name or an array as long as the input or the kept rows."""
        table, n_kept = self._table, len(self.rows)
        if isinstance(value, str):
            if table is None:
                raise ValueError(f"{name} names the column {value!r} of a table that is gone: pass an array")
            return _to_numpy(table.raw(value))[self.rows]
        check_vector(value, name)
        if len(value) not in (self.n_input, n_kept):
            kept = f", of which {n_kept:,} are used" if n_kept < self.n_input else ""
            raise ValueError(
                f"{name} has {len(value):,} values, but the data has {self.n_input:,} rows{kept}"
            )
        index = getattr(value, "index", None)
        if len(value) == n_kept:
            if table is None or table.own_index is not None:
                check_order(index, self.index, name)
            return _to_numpy(value).copy()
        if table is not None:
            check_order(index, table.own_index, name)
        elif isinstance(index, pd.Index) and not index[self.rows].equals(self.index):
            raise ValueError(f"{name} has other row labels than the data: pass an array")
        return _to_numpy(value)[self.rows]


def _to_numpy(vector: Any) -> np.ndarray:
    if library(vector) == "pyarrow":
        return vector.to_numpy(zero_copy_only=False)
    if isinstance(vector, np.ma.MaskedArray) and np.ma.is_masked(vector):
        vector = vector.tolist()
    array = np.asarray(to_host(vector))
    # NumPy would turn ["a", nan] into ["a", "nan"].
    return np.array(vector, object) if isinstance(vector, list | tuple) and array.dtype.kind == "U" else array


def check_weights(values: Any) -> np.ndarray:
    """Row weights as a new float64 array. A bad one is named by its position."""
    check_vector(values, "weights")
    return _weights(read_column(values, "weights"), pd.RangeIndex(len(values)))


def _weights(given: Column, index: pd.Index) -> np.ndarray:
    if given.kind not in ("numeric", "boolean", "missing"):
        raise TypeError(f"weights must be numbers, not {DESCRIPTIONS[given.kind]}")
    weights = given.values.astype(np.float64)
    if (gaps := np.isnan(weights)).any():
        raise ValueError(f"weights has a missing value in {row_name(index, int(gaps.argmax()))}")
    rule = f"finite, not negative and at most {MAX_MAGNITUDE:g}"
    require((weights >= 0) & (weights <= MAX_MAGNITUDE), weights, "weights", rule, index)
    if not weights.any():
        raise ValueError("weights are all zero")
    return weights


def check_subset(values: Any) -> np.ndarray:
    """A row mask as a new boolean array. A missing entry leaves its row out."""
    check_vector(values, "subset")
    mask = read_column(values, "subset")
    if mask.kind not in ("boolean", "missing"):
        raise TypeError(f"subset must be a boolean mask with an entry per row, not {DESCRIPTIONS[mask.kind]}")
    chosen = mask.values == 1
    if not chosen.any():
        raise ValueError("subset selects no rows")
    return chosen


def prepare(
    formula_or_x: Any,
    data_or_y: Any,
    *,
    method: str | None = None,
    weights: Any = None,
    subset: Any = None,
    exclude: Sequence[str] = (),
    like: Schema | None = None,
    keep_empty_rows: bool = False,
) -> Design:
    """Read and check the training data. `.` leaves out the columns that weights, subset and exclude name.

    `like` is the schema of a model whose own table is being read again, and settles the predictors.
    A row that misses every predictor is dropped, unless `keep_empty_rows` is set.
    """
    if method is not None and method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    formula = parse_formula(formula_or_x) if isinstance(formula_or_x, str) else None
    table = as_table(data_or_y) if formula else as_table(formula_or_x, "X")
    for name in table.repeated:
        table.locate(name)
    if not table.n_rows:
        raise ValueError("the data has no rows")
    column_kinds: dict[str, str] = {}
    storage: dict[str, str] = {}

    def read(name: str, stay: bool = False) -> Column:
        found = table.column(name, stay)
        column_kinds[name] = _column_kind(found)
        if found.storage:
            storage[name] = found.storage
        return found

    target = formula.response if formula else None
    parts = formula_parts(target, read) if target else given_parts(data_or_y, table)
    response_name = target.name if target else ", ".join(part.name for part in parts)
    kind = choose_kind(parts, method, target is not None and target.operation == "Surv", response_name)
    censored = censored_code(parts[-1].column) if kind == "survival" else 0
    rates = kind in ("counts", "survival") or method == "poisson"

    reserved = [name for name in (weights, subset, *exclude) if isinstance(name, str)]
    if not formula and not table.bare:  # y may have been taken from X
        reserved += [part.name for part in parts if _is_column(part, table)]
    written = formula.terms if formula else [Term(True, None)]
    terms, offset_terms = choose_terms(written, target, table, reserved)
    if offset_terms and kind == "factor":
        raise ValueError(f"offset({offset_terms[0].text}) is not allowed with a class response")
    offsets = [Part(term.name, evaluate(term, read)) for term in offset_terms]

    rows, n_chosen = _choose_rows(table, subset, parts + offsets)
    if like is None:
        named = {term.text for term in named_terms(written)}
        x, variables, identifiers = read_predictors(terms, read, rows, table, named)
        report_identifiers(list(identifiers.values()), any_left=bool(variables))
    else:
        terms = tuple(term for term in terms if term.name not in like.left_out)
        x, variables, identifiers = read_predictors(terms, read, rows, table, None)
        variables = tuple(map(as_before, variables, like.variables)) + variables[len(like.variables) :]
    left_out = identifier_places(identifiers, terms, offset_terms) if like is None else like.left_out
    terms = tuple(term for term in terms if term.name not in identifiers)
    for name in left_out:
        column_kinds.pop(name, None)
    x, kept = (x, None) if keep_empty_rows else drop_empty_rows(x)
    if kept is not None:
        rows = kept if rows is None else rows[kept]
        if not len(rows):
            raise ValueError("no rows are left: every predictor is missing in every row that has a response")
    index = table.index if rows is None else table.index[rows]
    if rows is not None:
        parts, offsets = ([Part(name, each.take(rows)) for name, each in some] for some in (parts, offsets))

    originals: Mapping[Label, Any] = {}
    if kind == "factor":
        if (
            like is None
            and method is None
            and is_plain_text(parts[0].column)
            and (not target or target.operation == "column")
        ):
            refuse_stray_words(parts[0].column, response_name, 'give method="class"')
        given = parts[0].column.values
        require(np.isfinite(given), given, f"the response {response_name!r}", "finite", index)
        classes = training_levels(parts[0].column, response_name, MAX_CLASSES, "classes")
        response, labels = Response(kind, classes.floats()[:, None], None, classes.declared), classes.levels
        originals = classes.originals if like is None else like.class_originals
    else:
        values = response_values(kind, parts, index, censored, rates)
        if rates and not values[:, -1].any():
            raise ValueError(f"the response {response_name!r} has no events")
        response, labels = Response(kind, values, total_offset(offsets, index, rates)), ()
    if weights is not None:
        weights = _weights(read_column(table.per_row(weights, "weights"), "weights").take(rows), index)

    text = formula_or_x.strip() if formula else f"{response_name} ~ ."
    schema = Schema(
        variables, text, response_name, kind, labels, column_kinds, terms, target, offset_terms,
        len(parts), censored, rates, response.declared, table.bare, originals, storage, left_out,
    )  # fmt: skip
    rows = np.arange(table.n_rows) if rows is None else rows
    return Design(schema, x, response, weights, rows, table.n_rows, n_chosen - len(rows), index, table)


def _is_column(part: Part, table: Table) -> bool:
    if part.name not in table.positions:
        return False
    own, given = table.column(part.name), part.column
    return own.levels == given.levels and np.array_equal(own.floats(), given.floats(), equal_nan=True)


def _column_kind(found: Column) -> str:
    """The type to read a file's column as, so that it matches this one."""
    if found.kind not in LABELLED:
        return "number" if found.kind in ("numeric", "missing") else found.kind
    types = set(map(type, found.levels)) if found.declared else {str}
    return "boolean" if types == {bool} else "number" if types and types <= {int, float} else "text"


def _choose_rows(table: Table, subset: Any, required: list[Part]) -> tuple[np.ndarray | None, int]:
    """The rows of the subset that have all `required` values (None for every row), and the subset's size."""
    chosen = np.ones(table.n_rows, bool) if subset is None else check_subset(table.per_row(subset, "subset"))
    n_chosen = n_left = int(np.count_nonzero(chosen))
    for name, part in required:
        chosen[part.gaps()] = False
        n_left = int(np.count_nonzero(chosen))
        if not n_left:
            raise ValueError(f"no rows are left after dropping those where {name!r} is missing")
    return None if n_left == table.n_rows else chosen.nonzero()[0], n_chosen
