"""Scoring the predictions for a fold's rows. docs/grids.md defines each metric."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design
from gputree.engine.folds import Folds
from gputree.methods import Criterion
from gputree.methods.criterion import Rows
from gputree.methods.rates import deviance

# By method, with its default first. "risk" is a tree's own loss, which its criterion computes.
_METRICS = {
    "anova": ("mse", "mae", "risk"),
    "class": ("error", "logloss", "auc", "risk"),
    "poisson": ("deviance", "mse", "mae", "risk"),
    "exp": ("deviance", "risk"),
    "user": ("risk", "mse", "mae"),
}
_LEAST_PROBABILITY = np.finfo(float).eps


class Guesses(NamedTuple):
    """What each of some nodes or rows predicts: a value or a class code, and perhaps class probabilities."""

    values: np.ndarray
    probabilities: np.ndarray | None = None


@dataclass(frozen=True)
class Metric:
    name: str
    maximize: bool = False
    on_probabilities: bool = False
    function: Callable[..., Any] | None = None

    @property
    def is_sum(self) -> bool:
        """Whether it is a weighted mean of a loss per row."""
        return self.function is None and self.name != "auc"

    @property
    def is_risk(self) -> bool:
        return self.function is None and self.name == "risk"

    def losses(self, observed: np.ndarray, rows: Rows, guesses: Guesses, picks: Rows) -> np.ndarray:
        """The loss of each row under the guess that `picks` matches with it."""
        truth = observed[0][rows]
        if guesses.probabilities is not None:
            chances = guesses.probabilities[picks, truth.astype(np.intp)]
            return -np.log(np.maximum(chances, _LEAST_PROBABILITY))
        values = guesses.values[picks]
        if self.name == "error":
            return (truth != values).astype(np.float64)
        if len(observed) > 1:  # a rate, times the exposure
            values = values * observed[1][rows]
        if self.name == "deviance":
            return deviance(truth, values)
        return np.square(truth - values) if self.name == "mse" else np.abs(truth - values)

    def score(
        self, design: Design, observed: np.ndarray, rows: np.ndarray, guesses: Guesses, picks: np.ndarray
    ) -> float:
        weights = None if design.weights is None else design.weights[rows]
        if self.is_sum:
            return float(np.average(self.losses(observed, rows, guesses, picks), weights=weights))
        if self.function is None:
            assert guesses.probabilities is not None
            return _area(observed[0][rows], guesses.probabilities, picks, weights)
        values = design.response.values
        truth = as_labels(design, observed[0][rows]) if values.shape[1] == 1 else values[rows]
        if guesses.probabilities is None:
            predicted = as_labels(design, guesses.values[picks])
        else:
            predicted = guesses.probabilities[picks]
        score = self.function(truth, predicted, **({} if weights is None else {"sample_weight": weights}))
        if isinstance(score, np.generic | np.ndarray) and not score.ndim:
            score = score.item()
        if not isinstance(score, Real):
            raise TypeError(f"the metric must return one number, not {type(score).__name__}")
        return float(score)


def as_labels(design: Design, values: np.ndarray) -> np.ndarray:
    """Class codes as labels. Other values stay as they are."""
    classes = design.schema.classes
    return pd.Index(classes).to_numpy()[values.astype(np.intp)] if classes else values


def wants_probabilities(name: str, kind: Any, design: Design) -> bool:
    """Check a type of prediction."""
    kinds = ("class", "prob") if design.schema.classes else ("vector",)
    return kind is not None and checks.choice(name, kind, kinds) == "prob"


def read_metric(
    metric: Any, maximize: Any, predict_type: Any, design: Design, criterion: Criterion
) -> Metric:
    if callable(metric):
        if design.weights is not None:
            _check_takes_weights(metric)
        return Metric(
            getattr(metric, "__name__", type(metric).__name__),
            maximize is not None and checks.flag("maximize", maximize),
            wants_probabilities("predict_type", predict_type, design),
            metric,
        )
    if maximize is not None or predict_type is not None:
        raise ValueError("maximize and predict_type apply only to a metric that is a function")
    names = _METRICS[criterion.name]
    name = (
        names[0] if metric is None else checks.choice(f"metric for method {criterion.name!r}", metric, names)
    )
    if name == "risk" and not criterion.can_score:
        raise ValueError("the method has no loss(y, label): add one, or give another metric")
    if name != "risk" and criterion.name == "user" and len(criterion.observe(design.response)) > 1:
        raise ValueError(f"metric {name!r} needs a response of one column")
    return Metric(name, name == "auc", name in ("logloss", "auc"))


def _check_takes_weights(function: Callable[..., Any]) -> None:
    try:
        with suppress(ValueError):  # a compiled function may have no signature
            inspect.signature(function).bind_partial(sample_weight=None)
    except TypeError:
        raise TypeError("there are weights, so metric must take (truth, predicted, sample_weight)") from None


def scored_rows(design: Design, folds: Folds, fold: int) -> np.ndarray:
    """A fold's rows of positive weight. 0 times an infinite loss would not be a number."""
    rows = folds.held_out(fold).nonzero()[0]
    return rows if design.weights is None else rows[design.weights[rows] > 0]


def check_scorable(metric: Metric, design: Design, folds: Folds) -> None:
    """Refuse folds on which the metric has no value, before any tree is grown."""
    is_area = metric.function is None and metric.name == "auc"
    for fold in range(len(folds) if is_area or design.weights is not None else 0):
        rows = scored_rows(design, folds, fold)
        if not len(rows):
            raise ValueError(f"the weights are all zero in {folds.describe(fold)}; give fewer or other folds")
        if (
            not folds.are_labels
            and design.weights is not None
            and not design.weights[folds.training(fold)].any()
        ):
            raise ValueError(f"the weights are all zero in the training rows of {folds.describe(fold)}")
        if is_area and not np.ptp(design.response.values[rows]):
            raise ValueError(
                f"auc needs two classes in every fold, but {folds.describe(fold)} has one; "
                "give fewer or other folds"
            )


def _area(
    truth: np.ndarray, probabilities: np.ndarray, picks: np.ndarray, weights: np.ndarray | None
) -> float:
    """The area under the ROC curve; with more than two classes, the mean of each against the rest."""
    weights = np.ones(len(truth)) if weights is None else weights
    areas = []
    for code in [1] if probabilities.shape[1] == 2 else np.unique(truth).astype(int).tolist():
        ranks = np.unique(probabilities[:, code], return_inverse=True)[1][picks]
        own, rest = (
            np.bincount(ranks, weights * (truth == code)),
            np.bincount(ranks, weights * (truth != code)),
        )
        areas.append((own / own.sum() * (rest.cumsum() - rest / 2)).sum() / rest.sum())
    return sum(areas) / len(areas)
