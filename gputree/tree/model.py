"""The public face of a fitted tree."""

import os
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any, Self

import pandas as pd

from gputree import checks
from gputree.explanation.members import Explainable
from gputree.tree import (
    curves,
    notebook,
    prediction,
    pruning,
    rules,
    scoring,
    summary,
    survival,
    tables,
    text,
)
from gputree.tree.state import State


class Tree(Explainable):
    """A fitted tree. It never changes: pruning returns a new one, and every table is the caller's copy.

    It keeps its training rows until it is saved or pickled. `where`, `residuals`, `xpred`, the Kaplan-Meier
    curves and `predict()` without data need them.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._tables: dict[Callable[[State], Any], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._state,)

    def __deepcopy__(self, memo: Any) -> Self:
        return type(self)(self._state)  # a copy keeps the training rows, which pickling would drop

    def _table(self, make: Callable[[State], Any]) -> Any:
        if make not in self._tables:
            self._tables[make] = make(self._state)
        return self._tables[make].copy()

    @property
    def method(self) -> str:
        """One of "anova", "class", "poisson", "exp" and "user"."""
        return self._state.criterion.name

    @property
    def device(self) -> str:
        """Where it was fitted."""
        return self._state.device

    @property
    def classes(self) -> list[Any]:
        """The labels of the classes, in level order; empty for other methods."""
        return list(self._state.schema.classes)

    @property
    def frame(self) -> pd.DataFrame:
        """A row per node, in preorder, indexed by node number."""
        return self._table(tables.frame)

    @property
    def splits(self) -> pd.DataFrame:
        """Each inner node's primary split, competitors and surrogates."""
        return self._table(tables.splits)

    @property
    def cptable(self) -> pd.DataFrame:
        """The nested prunings, with errors relative to the root's."""
        return self._table(tables.cptable)

    @property
    def variable_importance(self) -> pd.Series:
        """The improvement that each variable earned as a primary split or a surrogate, largest first."""
        return self._table(tables.importance)

    @property
    def where(self) -> pd.Series:
        """The node in which each training row ends."""
        self._state.require_training("where")
        return self.predict(type="node")

    def predict(self, data: Any = None, type: str | None = None, *, times: Any = None) -> Any:
        """A prediction for each row of `data`, or of the training rows, with their index.

        type: "class" (labels; the default for classes), "prob" (a column per class), "vector" (values,
        rates, or class numbers from 1; the default otherwise), "matrix" (the value and the method's own
        columns of `frame`) or "node". Columns are matched by name, and levels by label.

        For method "exp", "survival" gives the chance of no event up to each of `times`, a column each.
        """
        if curves.wants_curves(type, times, self._state.criterion):
            return curves.predict_tree(self._state, data, self.predict(data), times)
        return prediction.predict(self._state, data, type)

    def evaluate(self, data: Any = None, *, y: Any = None) -> scoring.Evaluation:
        """The `error`, and the `confusion` table or the `concordance`, on rows with a known response.

        Without `data` they are the training rows. After a fit to `(X, y)`, give such a pair, or `y=`.
        """
        return scoring.evaluate_tree(self._state, data, y)

    def residuals(self, type: str = "usual") -> pd.Series:
        """Of the training rows: "usual", "pearson" or "deviance"."""
        return prediction.residuals(self._state, type)

    def xpred(self, cp: Any = None, xval: Any = None) -> pd.DataFrame:
        """Cross-validated predictions: a row per training row, and a column per value of `cp`.

        By default the folds are the fit's own, and the columns are those behind `cptable`'s xerror.
        """
        return prediction.held_out(self._state, cp, xval)

    def prune(self, cp: float | str) -> "Tree":
        """Without the splits whose complexity is at most `cp`.

        "min" takes the tree with the least xerror, and "1se" the smallest within one xstd of that.
        """
        return Tree(pruning.prune(self._state, cp))

    def snip(self, nodes: int | Iterable[int]) -> "Tree":
        """With these nodes as leaves. Its cp table has no xerror."""
        return Tree(pruning.snip(self._state, self._state.locate(nodes)))

    def weakest_links(self) -> pd.DataFrame:
        """Breiman's sequence, from this tree to its root.

        Each row has the `node` snipped to reach it, the risk `alpha` that this added per split and
        unit of weight, and the tree's `nsplit` and `risk`.
        """
        return self._table(pruning.weakest_links)

    def prune_on(self, test: Any, y: Any = None) -> "Tree":
        """The tree of `weakest_links` with the least error plus standard error on a test table.

        `y` is the test response, for a tree that was fitted as (X, y).
        """
        return Tree(pruning.prune_on(self._state, test, y))

    def path(self, nodes: int | Iterable[int]) -> dict[int, list[str]]:
        """For each node, the branch labels from "root" down to it."""
        return text.paths(self._state, nodes)

    def explain(self, data: Any = None) -> pd.DataFrame:
        """A line for each decision that each row of `data`, or training row, really takes.

        It has the `row`, the `node`, the `var` that decided and its `value`, `by` ("primary", "surrogate"
        or "majority"), the `side` taken, and the `condition` that held.
        """
        from gputree.explanation import decisions

        return decisions.table(self._state, data)

    def rules(self, missing: bool | None = None) -> pd.DataFrame:
        """A row per leaf: `node`, `prediction`, `n`, and a `rule` that `DataFrame.query` can evaluate.

        A classification tree adds a `prob_` column for each class.

        A rule spells out what happens to missing values where the training rows had some. With
        missing=True it does so at every split, and with missing=False at none.
        """
        return rules.table(self._state, None if missing is None else checks.flag("missing", missing))

    def survival(self, confidence: float | None = None) -> pd.DataFrame:
        """Each leaf's Kaplan-Meier curve: `node`, `time`, `at_risk`, `events` and `survival`.

        With a `confidence` such as 0.95, also the pointwise limits `lower` and `upper`.
        """
        return survival.curves(self._state, confidence)

    def median_survival(self) -> pd.Series:
        """The time at which each leaf's curve falls to one half; NaN if it never does."""
        return self._table(survival.medians)

    def __repr__(self) -> str:
        return text.listing(self._state)

    def _repr_html_(self) -> str:
        return notebook.html(self._state)

    def printcp(self) -> str:
        """The cp table as rpart prints it."""
        return text.cp_report(self._state)

    def summary(self, cp: float = 0) -> str:
        """rpart's description of every node, down to the splits whose complexity exceeds `cp`."""
        return summary.summary(self._state, checks.number("cp", cp))

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the tree. Like the other plots, it returns Matplotlib axes."""
        return _plots().plot_tree(self._state, ax, **options)

    def plotcp(self, ax: Any = None) -> Any:
        """Cross-validated error against cp, with the 1-SE line."""
        return _plots().plot_cp(self._state, ax)

    def plot_rsq(self, ax: Any = None) -> Any:
        """Apparent and cross-validated R-squared against the number of splits."""
        return _plots().plot_rsq(self._state, ax)

    def plot_meanvar(self, ax: Any = None) -> Any:
        """Each leaf's variance against its mean."""
        return _plots().plot_meanvar(self._state, ax)

    def plot_importance(self, ax: Any = None, **options: Any) -> Any:
        """A bar for each entry of `variable_importance`."""
        return _plots().plot_importance(self.variable_importance, ax, **options)

    def plot_survival(self, ax: Any = None, **options: Any) -> Any:
        """Each leaf's Kaplan-Meier curve, with its confidence band, censoring marks and numbers at risk."""
        return _plots().plot_survival(self._state, ax, **options)

    def to_sql(self, table: str | Sequence[str], dialect: str = "duckdb", *, keep: Sequence[str] = ()) -> str:
        """A query that gives `prediction`, and `prob_<class>` for each class, for the rows of a table.

        `table` is a name, or (schema, name). `dialect` is "duckdb", "sqlite" or "postgres". The columns in
        `keep`, such as a key, come first.
        """
        from gputree.export import outputs, sql

        return sql.to_sql(outputs.OneTree(self._state), table, dialect, keep)

    def to_onnx(self) -> Any:
        """An ONNX `ModelProto` with an input per column, and the outputs `prediction` and `prob`."""
        from gputree.export import onnx, outputs

        return onnx.to_onnx(outputs.OneTree(self._state))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tree, without its training rows, for `gputree.load`."""
        from gputree.tree.files import save_tree

        save_tree(self._state, path)


def _plots() -> Any:
    return import_module("gputree.tree.plots")
