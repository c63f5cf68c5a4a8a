"""The public face of a finished grid search."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.engine.devices import Resources
from gputree.metrics.base import as_labels, wants_probabilities
from gputree.search.family import Family
from gputree_kernels.rules.arithmetic import TOLERANCE

_RULES = ("1se", "min")
_ROWS_SHOWN = 5


class Search:
    """The cross-validated scores of a grid's cells. It keeps its own copy of the rows."""

    def __init__(self, family: Family, resources: Resources, scores: np.ndarray, leaves: np.ndarray) -> None:
        self._family, self._resources, self._scores, self._leaves = family, resources, scores, leaves
        with np.errstate(invalid="ignore", over="ignore"):  # an infinite score has no spread
            self._means = scores.mean(axis=1)
            self._errors = scores.std(axis=1) / np.sqrt(scores.shape[1] - 1)  # 0 / 0 for one fold

    @property
    def metric(self) -> str:
        return self._family.metric.name

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per cell: its options, its mean score over folds with the SE, and its mean leaves."""
        figures = {"mean": self._means, "se": self._errors, "leaves": self._leaves}
        return pd.DataFrame(self._family.cells.columns() | figures).rename_axis("cell")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per cell, and a column per fold: repeat by repeat, in sorted label order."""
        return pd.DataFrame(self._scores, columns=self._family.folds.names()).rename_axis("cell")

    @cached_property
    def folds(self) -> Any:
        """Each row's fold in each repeat, or (train, test) pairs where labels cannot describe the folds.

        Either can be passed back as `xval`.
        """
        return self._family.folds.as_xval(self._family.design)

    def best_cell(self, rule: str = "1se") -> int:
        """The row of `table` with the fewest leaves within one SE of the best mean; or, by "min", at it."""
        rule = checks.choice("rule", rule, _RULES)
        losses = self._losses()
        cells = (~np.isnan(losses)).nonzero()[0]
        if not len(cells):
            raise ValueError(f"no cell has a mean {self.metric}: each scored NaN on some fold")

        def simplest(limit: float) -> int:
            near = cells[losses[cells] <= (limit + TOLERANCE * abs(limit) if np.isfinite(limit) else limit)]
            return int(near[np.lexsort((losses[near], self._leaves[near]))[0]])

        best = simplest(losses[cells].min())
        return best if rule == "min" else simplest(losses[best] + np.nan_to_num(self._errors[best]))

    def best(self, rule: str = "1se") -> dict[str, Any]:
        """The options of `best_cell`, without the fixed ones."""
        return deepcopy(self._family.cells.own_options(self.best_cell(rule)))

    def refit(self, rule: str = "1se") -> Any:
        """The `Tree` or `Ensemble` of `best_cell`, fitted to all rows."""
        return self._family.refit(self.best_cell(rule), self._resources)

    def predictions(
        self, cell: int | str | Mapping[str, Any] = "1se", type: str | None = None
    ) -> pd.DataFrame:
        """Out-of-fold predictions, rows x repeats, for a row of `table`, its options, or a rule.

        With `type="prob"` each repeat has a column per class. The cell's folds are grown again.
        A row that a repeat never holds out has a missing value.
        """
        family, design = self._family, self._family.design
        on_probabilities = wants_probabilities("type", type, design.schema)
        if isinstance(cell, str):
            cell = self.best_cell(cell)
        elif isinstance(cell, Mapping):
            cell = family.cells.find(cell)
        cell = checks.whole("cell", cell, 0, family.cells.count - 1)
        repeats = pd.RangeIndex(1, len(family.folds.numbers) + 1, name="repeat")
        classes = design.schema.classes
        values = np.full((len(design.rows), len(repeats), len(classes) if on_probabilities else 1), np.nan)
        for fold, predictions in enumerate(family.predict(cell, on_probabilities, self._resources)):
            own: Any = predictions.probabilities if on_probabilities else predictions.values[:, None]
            values[family.folds.held_out(fold), family.folds.places[fold][0]] = own[predictions.picks]
        if not on_probabilities:
            gaps = np.isnan(values[:, :, 0])
            labels = as_labels(design.schema, np.where(gaps, 0, values[:, :, 0]))
            return pd.DataFrame(labels, design.index, repeats).mask(gaps)
        columns = pd.MultiIndex.from_product([repeats, classes], names=["repeat", "class"])
        return pd.DataFrame(values.reshape(len(values), -1), design.index, columns)

    def plot(self, x: str | None = None, by: str | None = None, ax: Any = None) -> Any:
        """The mean score against the option `x`, with a line for each value of the option `by`.

        Each point is the best cell over the other options. Returns Matplotlib axes.
        """
        from gputree.search.plot import plot_scores

        chosen = {rule: self.best_cell(rule) for rule in _RULES}
        return plot_scores(self._family, self._means, self._errors, chosen, x, by, ax)

    def _losses(self) -> np.ndarray:
        return -self._means if self._family.metric.maximize else self._means

    def __repr__(self) -> str:
        n_cells, n_folds = self._scores.shape
        leading = self.table.iloc[np.lexsort((self._leaves, self._losses()))[:_ROWS_SHOWN]]
        title = f"{self._family.name} grid of {n_cells:,} cells on {n_folds:,} folds"
        if n_dropped := self._family.design.n_dropped:
            title += f"; {n_dropped:,} row(s) dropped for missing values"
        return f"{title}; the best by {self.metric}:\n{leading}"
