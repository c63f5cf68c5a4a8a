"""Choosing an ensemble's size on a validation table."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gputree import checks
from gputree.data.design import Design, check_weights
from gputree.engine.forest import Rows
from gputree.ensemble import scoring
from gputree.ensemble.additive import Additive, Tally
from gputree.ensemble.learner import Run
from gputree.metrics import Metric, Predictions, Truth, read_metric
from gputree_kernels.cpu.backend import CpuBackend

_LARGEST_FACTOR = 100.0  # where no row is wrong, a larger factor is always better


class Curve(NamedTuple):
    """The error and the score on a validation table at each size, and the first size with the best score."""

    errors: np.ndarray
    scores: np.ndarray
    metric: str
    best: int


class Validation:
    """Follows a run's score on a validation table, and ends the rounds when it has stopped improving."""

    def __init__(
        self,
        run: Run,
        design: Design,
        threads: int,
        validation: Any = None,
        patience: Any = None,
        metric: Any = None,
        maximize: Any = None,
    ) -> None:
        self._patience = math.inf if patience is None else checks.whole("patience", patience, 1)
        if validation is None:
            raise ValueError(f"{'metric' if patience is None else 'patience'} needs a validation table")
        x, table = _read_table(design, validation)
        scored = np.flatnonzero(table.weights)
        _, response, weights = table.take(scored)
        own_weights = None if (weights == 1).all() else weights
        self._truth = Truth(run.criterion, response, run.criterion.observe(response), weights=own_weights)
        self._rows = Rows(x, CpuBackend(threads), scored)
        if metric is None and maximize is None:
            metric = run.learner.smooth_metric()
        if not isinstance(metric, Metric):
            metric = read_metric(metric, design, run.criterion, maximize=maximize)
        self._metric = metric
        self._results: list[tuple[float, float]] = []  # the error and the score, by size
        self._bests: list[int] = []  # by size, the best size up to it

    def should_stop(self, newest: Additive, size: int) -> bool:
        if size > len(self._bests):  # or else the rounds have started again, on another device
            self._score(newest, size)
        return size - self._bests[size - 1] >= self._patience

    def _score(self, newest: Additive, size: int) -> None:
        metric, truth, results = self._metric, self._truth, self._results
        if not results:
            self._tally = Tally(newest, self._rows)
        sums = self._tally.add(newest)
        values = newest.decide(sums, size)
        error = np.average(scoring.losses(newest, truth.observed, values), weights=truth.weights)
        probabilities = newest.linked(sums, size) if metric.on_probabilities else None
        score = metric.evaluate(truth, Predictions(values, probabilities))
        results.append((float(error), score))
        best = self._bests[-1] if self._bests else 1
        to_beat = results[best - 1][1]
        improves = math.isnan(to_beat) or (score > to_beat if metric.maximize else score < to_beat)
        self._bests.append(size if improves else best)

    def status(self) -> str:
        """For a progress bar."""
        return describe_search(self._metric.name, self._results[-1][1], self._bests[-1])

    def curve(self, size: int) -> Curve:
        """Up to `size`, or as far as rounds were scored."""
        bests = self._bests[:size]
        errors, scores = np.array(self._results[: len(bests)]).reshape(-1, 2).T
        return Curve(errors, scores, self._metric.name, bests[-1] if bests else 1)


def describe_search(metric: str, latest: float, best: int) -> str:
    return f"{metric} {latest:.5g}, best at {best:,}"


def _read_table(design: Design, validation: Any) -> tuple[np.ndarray, scoring.Labelled]:
    """From a table, `(X, y)` or `(X, y, weights)`."""
    is_weighted = isinstance(validation, tuple) and len(validation) == 3
    data, y = validation[:2] if is_weighted else scoring.as_pair(validation)
    if y is None and design.schema.response_term is None:
        raise ValueError("validation must be a pair (X, y), as the training data is")
    x, table = scoring.read_labelled(design.schema, data, y)
    if is_weighted:
        weights = check_weights(validation[2])
        if len(weights) != len(table.weights) or not (weights * table.weights).any():
            raise ValueError(
                "validation needs a weight for each row, and a positive one for a row with a response"
            )
        table = table._replace(weights=weights * table.weights)
    return x, table


@dataclass(frozen=True, eq=False)
class ScaledLogLoss(Metric):
    """The log loss of softmax(factor x shares of the vote), at the factor that makes it least.

    Shares drift toward even as trees are added, and raw votes toward certainty, so the log loss of either
    turns upward while the ensemble is still improving. Fitting the factor takes that drift out.
    """

    name: str = "scaled_logloss"
    on_probabilities: bool = True
    factors: list[float] = field(default_factory=lambda: [1.0])  # the last one found, to start from

    def evaluate(self, truth: Truth, predictions: Predictions) -> float:
        assert predictions.probabilities is not None
        shares, codes = np.ascontiguousarray(predictions.probabilities.T), truth.y.astype(np.intp)
        weights = np.ones(len(codes)) if truth.weights is None else truth.weights
        weights, top = weights / weights.sum(), shares.max(axis=0)
        lags = shares - top
        own_lag = (weights * (shares[codes, np.arange(len(codes))] * (codes >= 0) - top)).sum()
        factor, low, high = self.factors[0], 0.0, _LARGEST_FACTOR
        for _ in range(40):  # Newton's steps on a convex loss, kept within a bracket
            masses = np.exp(factor * lags)
            totals, moments = masses.sum(axis=0), masses * lags
            means = moments.sum(axis=0) / totals
            slope = (weights * means).sum() - own_lag
            bend = (weights * ((moments * lags).sum(axis=0) / totals - means * means)).sum()
            low, high = (low, factor) if slope > 0 else (factor, high)
            following = min(max(factor - slope / max(bend, 1e-300), 0), _LARGEST_FACTOR) if own_lag else high
            if abs((following - factor) * slope) < 1e-10:
                break
            factor = following if low <= following <= high else (low + high) / 2
        self.factors[0] = factor
        return float((weights * np.log(totals)).sum() - factor * own_lag)
