"""What a model remembers of its training table, and the encoding of new tables to match."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gputree.data import matrix, originals
from gputree.data.columns import (
    DESCRIPTIONS,
    LABELLED,
    STORAGES,
    Column,
    Label,
    format_date,
    format_duration,
    is_vector,
)
from gputree.data.expressions import evaluate
from gputree.data.formula import Expression, parse_expression
from gputree.data.levels import encode_levels, match_levels
from gputree.data.one_row import RowEncoder
from gputree.data.response import Part, Response, formula_parts, given_parts, response_values, total_offset
from gputree.data.tables import Table, as_table
from gputree.data.times import parse_times, relabel_times
from gputree.limits import MAX_CLASSES, MAX_COLUMNS, MAX_LEVELS

_FIRST_ROW = pd.RangeIndex(1)
_VARIABLE_KINDS = ("numeric", "boolean", "date", "duration", *LABELLED)
_COLUMN_KINDS = ("number", "text", "boolean", "date", "duration")
_RESPONSE_WIDTHS = {"numeric": range(1, MAX_COLUMNS + 1), "factor": (1,), "counts": (2,), "survival": (2, 3)}


@dataclass(frozen=True)
class Variable:
    """One predictor, under the name that rpart gives it."""

    name: str
    kind: str
    levels: tuple[Label, ...] = ()
    zoned: bool = False  # dates that had a time zone
    originals: Mapping[Label, Any] = field(default_factory=dict, compare=False)  # as in a Column

    def format_cut(self, cut: float) -> str | None:
        """A cut on a date or a duration as text; None for a plain number."""
        if self.kind not in ("date", "duration"):
            return None
        return format_date(cut, self.zoned) if self.kind == "date" else format_duration(cut)

    def encode(self, column: Column) -> np.ndarray:
        """New values of this variable as numbers, in any real dtype."""
        if self.kind in LABELLED:
            return encode_levels(relabel_times(column, self.levels, self.originals), self.levels, self.name)
        if column.kind == self.kind and column.zoned == self.zoned:
            return column.values
        if (column.kind, self.kind) == ("boolean", "numeric"):
            return column.values
        present = column.values[~column.gaps()]
        flags = (column.kind, self.kind) == ("numeric", "boolean") and np.isin(present, (0, 1)).all()
        if flags or not len(present):
            return column.floats()
        now, then = DESCRIPTIONS[column.kind], DESCRIPTIONS[self.kind]
        if column.kind == self.kind:
            now, then = (
                f"dates with{'out' * (not zoned)} a time zone" for zoned in (column.zoned, self.zoned)
            )
        raise TypeError(f"column {self.name!r} holds {now}, but held {then} in training")


@dataclass(frozen=True)
class Schema:
    variables: tuple[Variable, ...]
    formula: str
    response_name: str
    response_kind: str
    class_labels: tuple[Label, ...]
    column_kinds: dict[str, str]
    terms: tuple[Expression, ...]  # one per variable
    response_term: Expression | None  # None for a model fitted as (X, y)
    offsets: tuple[Expression, ...] = ()
    response_width: int = 1  # the columns that it came in
    censored: int = 0  # the status that means censored; one more means an event
    rates: bool = False  # the response counts events
    declared: bool = False
    positional: bool = False  # fitted on an array without column names
    class_originals: Mapping[Label, Any] = field(default_factory=dict)
    storage: Mapping[str, str] = field(default_factory=dict, compare=False)  # by column, as in a Column
    left_out: Mapping[str, int] = field(default_factory=dict)  # each identifier's place in input_columns

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # without the caches

    @cached_property
    def classes(self) -> tuple[Any, ...]:
        """The classes as the response held them."""
        return tuple(self.class_originals.get(label, label) for label in self.class_labels)

    @cached_property
    def _class_index(self) -> pd.Index:
        return pd.Index(self.classes)

    @cached_property
    def _single_classes(self) -> list[Any]:
        return [self._class_index.array[code : code + 1] for code in range(len(self.classes))]

    def class_series(self, codes: np.ndarray, index: pd.Index, name: str) -> pd.Series:
        """Codes as their classes. For one row, pandas would take longer to pick it than the model has."""
        labels = self._single_classes[codes[0]].copy() if len(codes) == 1 else self._class_index.take(codes)
        is_object = self._class_index.dtype == object  # which pandas would try to narrow
        return pd.Series(labels, index, object if is_object else None, name, copy=False)

    def class_frame(self, table: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """Row x class, with a column for each."""
        return pd.DataFrame(table, index, self._class_index.view(), copy=False)

    @cached_property
    def input_columns(self) -> list[str]:
        """The predictors' columns, with the identifiers that `.` left out back in their places."""
        names = list(self.predictor_columns)
        for name in sorted(self.left_out, key=self.left_out.__getitem__):
            names.insert(self.left_out[name], name)
        return names

    @cached_property
    def predictor_columns(self) -> list[str]:
        """The columns that the predictors read, in the order that a bare array must have them."""
        return list(dict.fromkeys(name for term in self.terms for name in term.columns))

    def encode(self, data: Any, needed: np.ndarray | None = None) -> tuple[np.ndarray, pd.Index]:
        """A float64 matrix of variables by rows, which may be a read-only view of `data`, and the row labels.

        A variable that is not `needed` may hold anything, and its columns need not exist. The matrix is on
        a GPU if `data` is.
        """
        if (x := self._row_encoder.encode(data, needed)) is not None:
            return x, _FIRST_ROW.view()
        table = self._table(data)
        if (x := self._view(table)) is not None:
            return x, table.index
        x = matrix.empty(len(self.variables), table.n_rows, table.gpu)
        wanted = range(len(x)) if needed is None else np.flatnonzero(needed).tolist()
        matrix.fill(x, ((at, self._encode_variable(table, at)) for at in wanted))
        return x, table.index

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self)

    def _encode_variable(self, table: Table, at: int) -> np.ndarray:
        variable, term = self.variables[at], self.terms[at]
        if table.gpu is not None and term.operation == "column":
            column = table.column(term.columns[0], stay=True)
            if column.kind == variable.kind and matrix.on_gpu(column.values):
                return column.values
        return variable.encode(evaluate(term, partial(self.read, table)))

    def encode_response(self, data: Any, y: Any = None) -> Response:
        """The response of a new table. Missing values stay NaN, and an unknown class has code -1."""
        table = self._table(data)
        read, index = partial(self.read, table), table.index
        if y is not None:
            parts = given_parts(y, table)
        elif self.response_term is not None:
            parts = formula_parts(self.response_term, read)
        else:
            raise ValueError("this model was fitted as (X, y), so scoring it needs the response as y")
        if len(parts) != self.response_width:
            raise ValueError(f"y has {len(parts)} column(s), but had {self.response_width} in training")
        if self.response_kind == "factor":
            given = relabel_times(parts[0].column, self.class_labels, self.class_originals)
            values = match_levels(given, self.class_labels, parts[0].name)[0][:, None]
        else:
            values = response_values(self.response_kind, parts, index, self.censored, self.rates)
        return Response(self.response_kind, values, self._offset(table), self.declared)

    def encode_offset(self, data: Any) -> np.ndarray | None:
        """The sum of a new table's offsets, or None if the formula has none."""
        return self._offset(self._table(data)) if self.offsets else None

    def _offset(self, table: Table) -> np.ndarray | None:
        parts = [Part(term.name, evaluate(term, partial(self.read, table))) for term in self.offsets]
        return total_offset(parts, table.index, self.rates)

    def read(self, table: Table, name: str) -> Column:
        """A new table's column. Where training had dates or durations, text may stand for them."""
        column, kind = table.column(name), self.column_kinds[name]
        if kind in ("date", "duration") and column.kind in LABELLED:
            return parse_times(column, kind, name)
        return column

    def _table(self, data: Any) -> Table:
        names = self.predictor_columns
        if isinstance(data, pd.Series):
            is_column = len(names) == 1 and names[0] not in data.index
            data = data if is_column else data.to_frame().T
        table = as_table(data)
        widths = len(names), len(self.input_columns)
        is_one_vector = table.bare and len(table.names) == 1 < len(names)
        if is_one_vector and table.n_rows in widths and not is_vector(data[0]):
            table = as_table([list(table.fetch(0))])  # a vector with a value per predictor is one row
        if table.bare or (self.positional and not any(name in table.positions for name in names)):
            if table.n_rows == 0 and len(table.names) == 1:
                table = as_table(np.empty((0, len(names))))
            if len(table.names) not in widths:
                raise ValueError(
                    f"the data has {len(table.names)} column(s) to match by position, but the model reads "
                    f"{len(names)}: {', '.join(names[:10])}{', ...' * (len(names) > 10)}"
                )
            table.rename(names if len(table.names) == len(names) else self.input_columns)
        return table

    def _view(self, table: Table) -> np.ndarray | None:
        columns = []
        for variable, term in zip(self.variables, self.terms, strict=True):
            if variable.kind != "numeric" or term.operation != "column" or variable.name in table.repeated:
                return None
            column = table.raw(variable.name) if variable.name in table.positions else None
            if type(column) is not np.ndarray or column.ndim != 1:
                return None
            columns.append(column)
        return matrix.view(columns)

    def to_json(self) -> dict[str, Any]:
        return {
            "variables": [
                {
                    "term": term.text,
                    "kind": each.kind,
                    "levels": list(each.levels),
                    "zoned": each.zoned,
                    "originals": _save_originals(each.levels, each.originals),
                }
                for each, term in zip(self.variables, self.terms, strict=True)
            ],
            "response_term": None if self.response_term is None else self.response_term.text,
            "offsets": [term.text for term in self.offsets],
            "classes": list(self.class_labels),
            "class_originals": _save_originals(self.class_labels, self.class_originals),
            "storage": dict(self.storage),
            "left_out": dict(self.left_out),
            "column_kinds": dict(self.column_kinds),
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
        }

    @classmethod
    def from_json(cls, saved: Any) -> "Schema":
        """The inverse of `to_json`, for untrusted input: any damage is a ValueError."""
        saved = _from_version_1(saved)
        _check_fields(saved, _FIELDS, "schema")
        _check(0 < len(saved["variables"]) <= MAX_COLUMNS, "variables")
        variables, terms = zip(*map(_load_variable, saved["variables"]), strict=True)
        _check(len({variable.name for variable in variables}) == len(variables), "variables")
        _check(all(type(text) is str for text in saved["offsets"]), "offsets")
        text = saved["response_term"]
        labels = _load_labels(saved["classes"], MAX_CLASSES, "classes")
        schema = cls(
            variables=variables,
            terms=terms,
            response_term=None if text is None else parse_expression(text, response=True),
            offsets=tuple(map(parse_expression, saved["offsets"])),
            class_labels=labels,
            class_originals=_load_originals(saved["class_originals"], labels),
            storage=dict(saved["storage"]),
            left_out=dict(saved["left_out"]),
            column_kinds=dict(saved["column_kinds"]),
            **{name: saved[name] for name in _PLAIN_FIELDS},
        )
        schema._check_consistent()
        return schema

    def _check_consistent(self) -> None:
        kind, response = self.response_kind, self.response_term
        _check(self.response_width in _RESPONSE_WIDTHS.get(kind, ()), "response_kind")
        _check(bool(self.classes) == (kind == "factor"), "classes")
        _check(self.censored in (0, int(kind == "survival")), "censored")
        _check(kind == "numeric" or self.rates == (kind != "factor"), "rates")
        _check(not (self.offsets and kind == "factor"), "offsets")
        terms = [*self.terms, *self.offsets]
        if response is not None:
            width = len(response.arguments) if response.operation in ("cbind", "Surv") else 1
            _check(width == self.response_width, "response_term")
            terms.append(response)
        _check({name for term in terms for name in term.columns} == set(self.column_kinds), "column_kinds")
        _check(all(each in _COLUMN_KINDS for each in self.column_kinds.values()), "column_kinds")
        _check(len(set(self.classes)) == len(self.classes), "class_originals")
        _check(all(each in STORAGES for each in self.storage.values()), "storage")
        width = len(self.predictor_columns) + len(self.left_out)
        _check(width <= MAX_COLUMNS and not self.left_out.keys() & self.column_kinds.keys(), "left_out")
        _check(all(type(at) is int and 0 <= at < width for at in self.left_out.values()), "left_out")


_PLAIN_FIELDS: dict[str, tuple[type, ...]] = {
    "formula": (str,), "response_name": (str,), "response_kind": (str,), "response_width": (int,),
    "censored": (int,), "rates": (bool,), "declared": (bool,), "positional": (bool,),
}  # fmt: skip
_FIELDS = _PLAIN_FIELDS | {
    "variables": (list,), "response_term": (str, type(None)), "offsets": (list,), "classes": (list,),
    "column_kinds": (dict,), "class_originals": (list,), "storage": (dict,), "left_out": (dict,),
}  # fmt: skip
_VARIABLE_FIELDS: dict[str, tuple[type, ...]] = {
    "term": (str,), "kind": (str,), "levels": (list,), "zoned": (bool,), "originals": (list,),
}  # fmt: skip


def _from_version_1(saved: Any) -> Any:
    """A schema of a version 1 file with the fields that came later, all empty. Any other as it is."""
    later: dict[str, Any] = {"class_originals": [], "storage": {}, "left_out": {}}
    if type(saved) is not dict or later.keys() & saved.keys() or type(saved.get("variables")) is not list:
        return saved
    variables: list[Any] = [
        {"originals": []} | each if type(each) is dict else each for each in saved["variables"]
    ]
    return saved | later | {"variables": variables}


def _check(holds: bool, field: str) -> None:
    if not holds:
        raise ValueError(f"the model's description of its data is damaged at {field!r}")


def _check_fields(saved: Any, expected: dict[str, tuple[type, ...]], what: str) -> None:
    _check(type(saved) is dict and saved.keys() == expected.keys(), what)
    for name, types in expected.items():
        _check(type(saved[name]) in types, name)


def _load_labels(labels: list[Any], limit: int, field: str) -> tuple[Label, ...]:
    plain = (
        type(each) in (str, bool, int) or (type(each) is float and math.isfinite(each)) for each in labels
    )
    _check(len(labels) <= limit and all(plain) and len(set(labels)) == len(labels), field)
    return tuple(labels)


def _save_originals(labels: tuple[Label, ...], values: Mapping[Label, Any]) -> list[Any]:
    """An entry per label, or none at all if every label is its own value."""
    if not values:
        return []
    return [originals.to_json(values[label]) if label in values else None for label in labels]


def _load_originals(saved: list[Any], labels: tuple[Label, ...]) -> dict[Label, Any]:
    _check(len(saved) in (0, len(labels)), "originals")
    entries = zip(labels, saved, strict=False)
    return {label: originals.from_json(entry) for label, entry in entries if entry is not None}


def _load_variable(saved: Any) -> tuple[Variable, Expression]:
    _check_fields(saved, _VARIABLE_FIELDS, "variables")
    kind, term = saved["kind"], parse_expression(saved["term"])
    _check(kind in _VARIABLE_KINDS and (kind == "date" or not saved["zoned"]), "kind")
    levels = _load_labels(saved["levels"], MAX_LEVELS if kind in LABELLED else 0, "levels")
    return Variable(
        term.name, kind, levels, saved["zoned"], _load_originals(saved["originals"], levels)
    ), term
