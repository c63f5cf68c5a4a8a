"""What a grid search asks of a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gputree.data.columns import to_host
from gputree.data.design import Design
from gputree.engine.cluster import EngineFor
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.engine.folds import Folds
from gputree.engine.plans import most_exact_levels
from gputree.engine.progress import Progress
from gputree.methods import PARAMETERS, Classes, Criterion, fit_criterion, method_name
from gputree.methods.hazard import follow_up
from gputree.metrics import Metric, Predictions, Truth
from gputree.metrics.concordance import has_pairs
from gputree.metrics.named import Area, Concordance
from gputree.notices import warn
from gputree.search.cells import Cells

# A group of cells and a fold: one tree, or one ensemble, to grow.
Trial = tuple[int, int]
# The options that say what a wrong class costs.
STAKES = frozenset({"prior", "loss"})


class Scored(NamedTuple):
    results: np.ndarray  # a row (score, leaves) for each cell of each trial, in order
    n_clamped: list[int]  # rounds whose tree was no better than chance, by trial


@dataclass(eq=False)
class Family(ABC):
    """A search's inputs. The cells of each of `groups` are all scored from one trial per fold."""

    design: Design
    method: Any
    criterion: Criterion  # the method with its default parameters, on all rows
    cells: Cells
    folds: Folds
    metric: Metric
    seed: int
    given: dict[str, Any]  # `weights` and `subset` as they came, and the columns of `xval` and `groups`
    groups: list[np.ndarray] = field(init=False)
    n_trees: np.ndarray = field(init=False)  # in a trial of each group

    name: ClassVar[str]
    options: ClassVar[Collection[str]]
    shares_folds: ClassVar[bool] = False  # whether the trials on one fold save each other work
    keeps_empty_rows: ClassVar[bool] = False  # as in `Learner`

    @classmethod
    def method_name(cls, method: Any) -> str | None:
        """The method to read the table for, or None if the response is to decide."""
        return method_name(method)

    @property
    def own_code(self) -> list[Any]:
        """The caller's metric function and method, where there are any."""
        method = self.method if self.criterion.name == "user" else None
        return [code for code in (self.metric.function, method) if code is not None]

    @property
    def shares_rounds(self) -> bool:
        """Whether all the trials of a part advance together, so that parts had better be large."""
        return False

    def read_parameters(self) -> tuple[list[dict[str, Any]], np.ndarray]:
        """The different sets of the method's parameters, checked; and each cell's position among them."""
        sets, kinds = [], np.empty(self.cells.count, np.int64)
        for kind, alike in enumerate(self.cells.group(self.cells.values.keys() - PARAMETERS)):
            kinds[alike] = kind
            sets.append(
                {name: own for name, own in self.cells.options(alike[0]).items() if name in PARAMETERS}
            )
            fit_criterion(self.method, self.design, sets[-1], self.design.weights)
        return sets, kinds

    def scored_rows(self, fold: int) -> np.ndarray:
        """A fold's rows of positive weight. 0 times an infinite loss would not be a number."""
        rows, weights = self.folds.held_out(fold).nonzero()[0], self.design.weights
        return rows if weights is None else rows[weights[rows] > 0]

    def truth(self, fold: int, criterion: Criterion, observed: np.ndarray | None = None) -> Truth:
        """What a fold's predictions are scored against, given the criterion of the model that made them."""
        design = self.design
        if self.metric.is_risk and self.cells.varied & STAKES:  # one scale for all cells
            stakes = {name: value for name, value in self.cells.common.items() if name in STAKES}
            criterion = fit_criterion(self.method, design, stakes, design.weights, self.folds.training(fold))
        observed = criterion.observe(design.response) if observed is None else observed
        return Truth(criterion, design.response, observed, self.scored_rows(fold), design.weights)

    def check_scorable(self) -> None:
        """Refuse cells that the metric cannot compare, and folds on which it has no value."""
        design, folds, is_area = self.design, self.folds, isinstance(self.metric, Area)
        if self.metric.is_risk and not self.cells.common.keys() & STAKES:
            for name in sorted(self.cells.varied & {*STAKES, "xval_loss"}):
                raise ValueError(
                    f"metric 'risk' depends on {name}, so it cannot compare the values of {name}"
                )
        times = follow_up(design.response, design.weights) if isinstance(self.metric, Concordance) else None
        for fold in range(len(folds) if is_area or times is not None or design.weights is not None else 0):
            rows, name = self.scored_rows(fold), folds.describe(fold)
            if not len(rows):
                raise ValueError(f"the weights are all zero in {name}; give fewer or other folds")
            if is_area and not np.ptp(design.response.values[rows]):
                raise ValueError(
                    f"auc needs two classes in every fold, but {name} has one; give fewer or other folds"
                )
            if times is not None and not has_pairs(times.take(rows)):
                raise ValueError(
                    f"concordance needs an event that another row outlasts in every fold, but {name} has "
                    "none; give fewer or other folds"
                )
        if design.weights is not None and not folds.are_labels:
            for fold in range(len(folds)):
                if not design.weights[folds.training(fold)].any():
                    raise ValueError(
                        f"the weights are all zero in the training rows of {folds.describe(fold)}"
                    )

    def _count_levels(self, variable: int) -> int:
        codes = to_host(self.design.matrix[variable])
        return len(np.unique(codes[~np.isnan(codes)]))

    def warn_if_inexact(self) -> None:
        """Told from the levels, before anything is grown, so that a resumed search says it too."""
        if not isinstance(self.criterion, Classes) or len(self.criterion.searched) < 3:
            return
        least = self.cells.read("max_exact_levels", lambda value: value or Control.max_exact_levels).min()
        least = most_exact_levels(int(least), self.criterion.search.channels)
        names = [
            repr(variable.name)
            for at, variable in enumerate(self.design.schema.variables)
            if variable.kind == "factor" and len(variable.levels) > least and self._count_levels(at) > least
        ]
        if names:
            warn(
                f"splits on {', '.join(names)} come from a heuristic in nodes where more than "
                f"{least} levels are present (see max_exact_levels); a refit marks them exact=False in splits"
            )

    def warn_if_clamped(self, n_clamped: np.ndarray, n_trees: np.ndarray) -> None:  # noqa: B027
        """From each group's clamped rounds, and all its trees."""

    @abstractmethod
    def __post_init__(self) -> None:
        """Check every cell's options, and form the groups."""

    @abstractmethod
    def score(self, progress: Progress | None, engine_for: EngineFor, trials: Sequence[Trial]) -> Scored:
        """Grow and score some trials. Progress counts trees."""

    @abstractmethod
    def predict(self, cell: int, on_probabilities: bool, resources: Resources) -> list[Predictions]:
        """For each fold, a cell's predictions for all of its rows."""

    @abstractmethod
    def refit(self, cell: int, resources: Resources) -> Any:
        """A cell's model on all rows."""
