"""The metrics that have a name. docs/grids.md defines each."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gputree.methods.hazard import follow_up
from gputree.methods.rates import deviance
from gputree.metrics.base import Metric, Predictions, Truth
from gputree.metrics.concordance import concordance

_LEAST_PROBABILITY = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class MeanLoss(Metric):
    """The weighted mean of `losses`, which gives one for each row."""

    losses: Callable[[Truth, Predictions], np.ndarray] = field(kw_only=True)

    def evaluate(self, truth: Truth, predictions: Predictions) -> float:
        return float(np.average(self.losses(truth, predictions), weights=truth.row_weights))


class Area(Metric):
    """The area under the ROC curve; with more than two classes, the mean of each against the rest."""

    def evaluate(self, truth: Truth, predictions: Predictions) -> float:
        codes, weights, probabilities = truth.y, truth.row_weights, predictions.probabilities
        assert probabilities is not None
        if not np.ptp(codes):
            raise ValueError("auc needs two classes among the rows that it scores")
        weights = np.ones(len(codes)) if weights is None else weights
        present = np.unique(codes[codes >= 0]).astype(int).tolist()
        areas = []
        for code in present[-1:] if probabilities.shape[1] == 2 else present:
            ranks = np.unique(probabilities[:, code], return_inverse=True)[1][predictions.picks]
            own = np.bincount(ranks, weights * (codes == code))
            rest = np.bincount(ranks, weights * (codes != code))
            areas.append((own / own.sum() * (rest.cumsum() - rest / 2)).sum() / rest.sum())
        return float(sum(areas) / len(areas))


class Concordance(Metric):
    """Harrell's C: how often the row with the earlier event has the higher rate."""

    def evaluate(self, truth: Truth, predictions: Predictions) -> float:
        rows = follow_up(truth.response, truth.weights).take(truth.rows)
        score = concordance(rows, predictions.values[predictions.picks])
        if np.isnan(score):
            raise ValueError("concordance needs an event that another row outlasts, among those it scores")
        return score


def _expected(truth: Truth, predictions: Predictions) -> np.ndarray:
    """The predicted values; for a rate, times the exposure."""
    values = predictions.values[predictions.picks]
    return values * truth.observed[1][truth.rows] if len(truth.observed) > 1 else values


def _chance_of_truth(truth: Truth, predictions: Predictions) -> np.ndarray:
    assert predictions.probabilities is not None
    codes, picks = truth.y.astype(np.intp), predictions.picks
    if isinstance(picks, slice):
        picks = np.arange(len(predictions.probabilities))[picks]
    return predictions.probabilities[picks, codes] * (codes >= 0)


def _error(truth: Truth, predictions: Predictions) -> np.ndarray:
    return (truth.y != predictions.values[predictions.picks]).astype(np.float64)


def _squared_error(truth: Truth, predictions: Predictions) -> np.ndarray:
    return np.square(truth.y - _expected(truth, predictions))


def _absolute_error(truth: Truth, predictions: Predictions) -> np.ndarray:
    return np.abs(truth.y - _expected(truth, predictions))


def _deviance(truth: Truth, predictions: Predictions) -> np.ndarray:
    return deviance(truth.y, _expected(truth, predictions))


def _log_loss(truth: Truth, predictions: Predictions) -> np.ndarray:
    return -np.log(np.maximum(_chance_of_truth(truth, predictions), _LEAST_PROBABILITY))


def _brier(truth: Truth, predictions: Predictions) -> np.ndarray:
    probabilities = predictions.probabilities
    assert probabilities is not None
    squares = np.square(probabilities).sum(axis=1)[predictions.picks]
    distances = np.maximum(squares - 2 * _chance_of_truth(truth, predictions) + 1, 0)
    return distances / 2 if probabilities.shape[1] == 2 else distances


def _risk(truth: Truth, predictions: Predictions) -> np.ndarray:
    return truth.criterion.loss(truth.observed, truth.rows, predictions.values[predictions.picks])


NAMED: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        MeanLoss("error", losses=_error),
        MeanLoss("mse", losses=_squared_error),
        MeanLoss("mae", losses=_absolute_error),
        MeanLoss("deviance", losses=_deviance),
        MeanLoss("logloss", on_probabilities=True, losses=_log_loss),
        MeanLoss("brier", on_probabilities=True, losses=_brier),
        MeanLoss("risk", losses=_risk),
        Area("auc", maximize=True, on_probabilities=True),
        Concordance("concordance", maximize=True),
    )
}
# Those that each method takes, with its default first.
BY_METHOD = {
    "anova": ("mse", "mae", "risk"),
    "class": ("error", "logloss", "brier", "auc", "risk"),
    "poisson": ("deviance", "mse", "mae", "risk"),
    "exp": ("deviance", "concordance", "risk"),
    "user": ("risk", "mse", "mae"),
}
