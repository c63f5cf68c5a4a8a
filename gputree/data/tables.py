"""One view of every kind of table: named columns, read on demand and never copied or changed."""

import difflib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.columns import Column, is_vector, library, read_column, to_host
from gputree.data.matrix import on_gpu
from gputree.limits import MAX_COLUMNS, MAX_ROWS


class Table:
    """`names` is None for a bare array, whose columns are then called x0, x1, ...

    `gpu` is the CuPy device that holds some of the columns, if any does.
    """

    gpu: Any = None

    def __init__(
        self,
        names: Sequence[Any] | None,
        shape: tuple[int, ...],
        fetch: Callable[[int], Any],
        index: Any = None,
    ) -> None:
        self.n_rows, n_columns = shape
        for count, limit, noun in (self.n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns"):
            if count > limit:
                raise ValueError(f"the data has {count:,} {noun}; the limit is {limit:,}")
        self.bare = names is None
        self.own_index: pd.Index | None = index
        self.fetch = fetch
        self.rename([f"x{at}" for at in range(n_columns)] if names is None else list(map(str, names)))

    def rename(self, names: list[str]) -> None:
        self.names = names
        self.positions = {name: at for at, name in enumerate(names)}
        self.repeated: list[str] = []
        if len(self.positions) < len(names):
            self.repeated = [name for name, count in Counter(names).items() if count > 1]

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.n_rows) if self.own_index is None else self.own_index

    def locate(self, name: str) -> int:
        if name in self.repeated:
            raise ValueError(f"the data has more than one column named {name!r}")
        if name not in self.positions:
            folded = {each.casefold(): each for each in self.names}
            near = difflib.get_close_matches(name[:200].casefold(), folded, n=1)
            listed = ", ".join(map(repr, self.names[:10])) + ", ..." * (len(self.names) > 10)
            hint = f"did you mean {folded[near[0]]!r}?" if near else f"its columns are: {listed or 'none'}"
            raise ValueError(f"the data has no column {name!r}; {hint}")
        return self.positions[name]

    def raw(self, name: str) -> Any:
        return self.fetch(self.locate(name))

    def column(self, name: str, stay: bool = False) -> Column:
        """With `stay`, the values of a column on a GPU are left there, fit only for `matrix.fill`."""
        raw = self.raw(name)
        if stay and on_gpu(raw) and raw.ndim == 1:
            return read_column(np.empty(0, raw.dtype), name)._replace(values=raw)
        return read_column(raw, name)

    def per_row(self, value: Any, name: str) -> Any:
        """A column given by its name, or as a vector that must fit this table."""
        if isinstance(value, str):
            return self.raw(value)
        check_vector(value, name)
        self.check_fit(len(value), getattr(value, "index", None), name)
        return value

    def check_fit(self, length: int, index: Any, name: str) -> None:
        if length != self.n_rows:
            raise ValueError(f"{name} has {length:,} values, but the data has {self.n_rows:,} rows")
        check_order(index, self.own_index, name)


def check_vector(value: Any, name: str) -> None:
    if not is_vector(value) or len(getattr(value, "shape", (0,))) != 1:
        raise TypeError(f"{name} must be a column name or a one-dimensional array with a value per row")


def check_order(index: Any, expected: pd.Index | None, name: str) -> None:
    """Refuse the same row labels in another order: either matching, by label or by position, may be meant."""
    if expected is None or not isinstance(index, pd.Index) or index.equals(expected):
        return
    if index.nlevels == expected.nlevels and index.isin(expected).all() and expected.isin(index).all():
        raise ValueError(
            f"{name} has the data's row labels in another order: use .reindex(data.index) to match rows by "
            "label, or .to_numpy() to match them by position"
        )


def row_name(index: pd.Index, position: int) -> str:
    return f"row {index[position : position + 1].tolist()[0]!r}"


def as_table(data: Any, what: str = "the data") -> Table:
    """View a frame, mapping, list or array as a table. A vector is one column."""
    if isinstance(data, pd.DataFrame):
        # Building a Series for each column would be most of the cost of preparing a small table.
        fetch = getattr(data, "_get_column_array", None) or (lambda at: data.iloc[:, at])
        return Table(data.columns.tolist(), data.shape, fetch, data.index)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if library(data) == "polars" and hasattr(data, "to_series"):
        return Table(data.columns, data.shape, data.to_series)
    if library(data) == "pyarrow" and hasattr(data, "column_names"):
        return Table(data.column_names, data.shape, data.column)
    if hasattr(data, "nnz"):
        raise TypeError(f"{what} is a sparse matrix, which is not supported: convert it with .toarray()")
    if on_gpu(data) and data.ndim:
        return _from_array(data, what)
    data = to_host(data)
    if not is_vector(data):
        raise TypeError(f"{what} must be a data frame, an array, a dict or a list, not {type(data).__name__}")
    if isinstance(data, pd.Series):
        return Table(None if data.name is None else [data.name], (len(data), 1), lambda _: data, data.index)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _from_records(data)
    if isinstance(data, list | tuple) and data and is_vector(data[0]):
        if not all(is_vector(row) and len(row) == len(data[0]) for row in data):
            raise ValueError(f"the rows of {what} differ in length")
        return _from_array(np.array(data, dtype=object), what)
    if isinstance(data, np.ndarray) or len(getattr(data, "shape", ())) > 1:
        return _from_array(data if isinstance(data, np.ma.MaskedArray) else np.asarray(data), what)
    return Table(None, (len(data), 1), lambda _: data)


def _from_array(array: np.ndarray, what: str) -> Table:
    fields = array.dtype.names
    if fields and array.ndim == 1:
        return Table(fields, (len(array), len(fields)), lambda at: array[fields[at]])
    if array.ndim > 2:
        raise ValueError(f"{what} has {array.ndim} dimensions, but must have rows and columns only")
    matrix = array[:, None] if array.ndim == 1 else array
    table = Table(None, matrix.shape, lambda at: matrix[:, at])
    table.gpu = array.device if on_gpu(array) else None
    return table


def _from_records(records: Sequence[Any]) -> Table:
    if not all(isinstance(record, Mapping) for record in records):
        raise TypeError("a list of rows must hold only dicts, or none")
    keys = list(dict.fromkeys(key for record in records for key in record))
    return Table(keys, (len(records), len(keys)), lambda at: [record.get(keys[at]) for record in records])


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    """Columns, or one row if no value is a vector. Single values beside vectors are repeated."""
    values = list(data.values())
    vectors = {key: value for key, value in data.items() if is_vector(value)}
    n_rows = len(next(iter(vectors.values()))) if vectors else 1
    index = next((value.index for value in values if isinstance(value, pd.Series)), None)
    table = Table(
        list(data),
        (n_rows, len(values)),
        lambda at: values[at] if is_vector(values[at]) else [values[at]] * n_rows,
        index,
    )
    table.gpu = next((vector.device for vector in vectors.values() if on_gpu(vector)), None)
    for key, vector in vectors.items():
        table.check_fit(len(vector), getattr(vector, "index", None), f"column {key!r}")
    return table
