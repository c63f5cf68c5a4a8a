"""The cells of a grid: each is a choice of one value per option."""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.limits import MAX_GRID_CELLS

_PLAIN = (int, float, str, bool, type(None))
_COUNT_OR_SHARE = "mtry"  # the option whose 1 is one predictor, and whose 1.0 is all


@dataclass(frozen=True, eq=False)
class Cells:
    """For each option that varies, its `values`, and in `codes` each cell's position among them.

    A value of None stands for the option's default.
    """

    values: dict[str, list[Any]]
    codes: dict[str, np.ndarray]
    fixed: dict[str, Any]
    count: int

    @property
    def varied(self) -> set[str]:
        """The options in which cells differ."""
        return {name for name, values in self.values.items() if len(values) > 1}

    @property
    def common(self) -> dict[str, Any]:
        """The options that are the same for all cells, as keywords or in the grid."""
        varied = self.varied
        return {name: value for name, value in self.options(0).items() if name not in varied}

    def own_options(self, cell: int) -> dict[str, Any]:
        chosen = {name: values[self.codes[name][cell]] for name, values in self.values.items()}
        return {name: value for name, value in chosen.items() if value is not None}

    def options(self, cell: int) -> dict[str, Any]:
        return self.fixed | self.own_options(cell)

    def read(self, name: str, read_value: Callable[[Any], Any]) -> np.ndarray:
        """What `read_value` makes of each cell's value of an option. It sees each value once."""
        if name not in self.values:
            return np.array([read_value(self.fixed.get(name))]).repeat(self.count, axis=0)
        return np.array([read_value(value) for value in self.values[name]])[self.codes[name]]

    def group(self, ignored: Collection[str], *keys: np.ndarray) -> list[np.ndarray]:
        """The sets of cells that agree in `keys`, and in all options but those `ignored`."""
        columns = [*keys, *(codes for name, codes in self.codes.items() if name not in ignored)]
        if not columns:
            return [np.arange(self.count)]
        order = np.lexsort(columns[::-1])
        differs = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
        return np.split(order, differs.nonzero()[0] + 1)

    def find(self, options: Mapping[str, Any]) -> int:
        """The first cell with these options."""
        checks.known_options(options, self.values)
        matches = np.ones(self.count, bool)
        for name, values in self.values.items():
            wanted = _meaning(name, options.get(name))
            matches &= np.array([_meaning(name, value) == wanted for value in values])[self.codes[name]]
        if not matches.any():
            raise ValueError(f"no cell has the options {dict(options)!r}")
        return int(matches.argmax())

    def mixes_counts_and_shares(self, name: str) -> bool:
        """Whether an option's values are numbers that do not lie on one scale."""
        return name == _COUNT_OR_SHARE and {int, float} <= set(map(type, self.values[name]))

    def columns(self) -> dict[str, Any]:
        columns = {}
        for name, values in self.values.items():
            column = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
            if not self.mixes_counts_and_shares(name) and not any(value is None for value in values):
                column = column.infer_objects()
            columns[name] = column.take(self.codes[name]).reset_index(drop=True)
        return columns


def read_cells(grid: Any, fixed: Mapping[str, Any], known: Collection[str]) -> Cells:
    """Expand a dict of values by option, the last varying fastest; or each of a list of them in turn."""
    blocks = [grid] if isinstance(grid, Mapping) else grid
    if not isinstance(blocks, Sequence) or not blocks or not all(isinstance(b, Mapping) for b in blocks):
        raise TypeError("grid must be a dict with a list of values for each option, or a list of such dicts")
    fixed = {name: value for name, value in fixed.items() if value is not None}
    names = list(dict.fromkeys(name for block in blocks for name in block))
    checks.known_options([*names, *fixed], known)
    for name in fixed.keys() & names:
        raise ValueError(f"{name} is both in the grid and a fixed option")
    blocks = [[_choices(name, block.get(name)) for name in names] for block in blocks]
    sizes = [math.prod(map(len, block)) for block in blocks]
    if sum(sizes) > MAX_GRID_CELLS:
        raise ValueError(f"the grid has {sum(sizes):,} cells; the limit is {MAX_GRID_CELLS:,}")

    values, codes = {}, {}
    lengths = np.array([list(map(len, block)) for block in blocks], np.int64)
    owners = np.repeat(np.arange(len(blocks)), sizes)
    within = np.arange(sum(sizes)) - (np.cumsum(sizes) - sizes)[owners]
    for at, name in reversed(list(enumerate(names))):
        values[name], places = _distinct(value for block in blocks for value in block[at])
        within, own = np.divmod(within, lengths[owners, at])
        codes[name] = places[(np.cumsum(lengths[:, at]) - lengths[:, at])[owners] + own]
    return Cells({name: values[name] for name in names}, codes, copy.deepcopy(fixed), sum(sizes))


def _choices(name: str, given: Any) -> Any:
    if isinstance(given, (*_PLAIN, Mapping, pd.DataFrame)) or getattr(given, "ndim", 1) == 0:
        return [given]
    if isinstance(given, Set) or not isinstance(given, Sized):
        raise TypeError(f"the grid's values of {name} must be a list, not {type(given).__name__}")
    if not len(given):
        raise ValueError(f"the grid has no values of {name}")
    return given


def _distinct(given: Iterable[Any]) -> tuple[list[Any], np.ndarray]:
    """Copies of the different values, and the position of each given one among them."""
    seen: dict[Any, int] = {}
    values: list[Any] = []
    places = []
    for value in given:
        value = value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
        plain = isinstance(value, _PLAIN)
        key = (type(value), value) if plain else repr(canonical(value))
        if key not in seen:
            seen[key] = len(values)
            values.append(value if plain else copy.deepcopy(value))
        places.append(seen[key])
    return values, np.array(places, np.int32)


def _meaning(name: str, value: Any) -> tuple[Any, bool]:
    """Equal for two values of an option that give the same model."""
    return canonical(value), name == _COUNT_OR_SHARE and isinstance(value, float | np.floating)


def canonical(value: Any) -> Any:
    """An option's value as JSON values, the same whichever containers and number types hold it."""
    if isinstance(value, Mapping | pd.Series | pd.DataFrame):
        pairs = value.iterrows() if isinstance(value, pd.DataFrame) else value.items()
        return dict(sorted(((str(key), canonical(entry)) for key, entry in pairs), key=lambda pair: pair[0]))
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | range):
        return [canonical(entry) for entry in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, _PLAIN) else str(value)
