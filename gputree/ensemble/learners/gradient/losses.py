"""What each method means to gradient boosting: its loss, its weights and its starting scores."""

import numpy as np

from gputree.data.design import Design
from gputree.ensemble.learners.gradient.passes import LOGISTIC, POISSON, SOFTMAX, SQUARED
from gputree.methods import Classes, Criterion, Poisson
from gputree.metrics import Predictions, Truth
from gputree.metrics.named import NAMED, MeanLoss
from gputree_kernels.repeatable import logarithms

LINKS = {SQUARED: "identity", LOGISTIC: "logistic", SOFTMAX: "softmax", POISSON: "exp"}
METRICS = {SQUARED: "mse", LOGISTIC: "logloss", SOFTMAX: "logloss", POISSON: "deviance"}

_NEVER = -1000.0  # the score of what training never saw. Its exponential is 0.
_LOOSENESS = 2.0**20  # of the bound on a held-out loss, which the sums' two words can afford


def loss_of(criterion: Criterion) -> int:
    if isinstance(criterion, Classes):
        return LOGISTIC if criterion.n_totals == 2 else SOFTMAX
    return POISSON if isinstance(criterion, Poisson) else SQUARED


def width_of(criterion: Criterion) -> int:
    """The number of scores that a row has, and of trees in a round."""
    return criterion.n_totals if loss_of(criterion) == SOFTMAX else 1


class Target:
    """A response as boosting sees it. Offsets are part of `observed`, so the scores leave them out.

    `counted` marks the rows that have any weight. The others have 1 in `weights`, which keeps the engine on
    its quickest path.
    """

    def __init__(self, design: Design, criterion: Criterion) -> None:
        self.criterion, self.loss, self.width = criterion, loss_of(criterion), width_of(criterion)
        self.design = design
        self.observed = np.ascontiguousarray(criterion.observe(design.response)[:2])
        self._n_classes, weights = len(design.schema.classes), design.weights
        if isinstance(criterion, Classes) and (criterion.ratios != 1).any():
            ratios = criterion.ratios[self.observed[0].astype(np.intp)]
            weights = ratios if weights is None else ratios * weights
        self.counted = np.ones(design.n_rows, bool) if weights is None else weights > 0
        self.weights = None
        if weights is not None and (weights[self.counted] != 1).any():
            self.weights = np.where(self.counted, weights, 1.0)

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        """Of the rows in a mask."""
        return np.ones(np.count_nonzero(rows)) if self.weights is None else self.weights[rows]

    def start(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best constant scores for the rows in a mask, and the curvature of each.

        A class that none of them has is never predicted, and the others are fitted as if it did not exist.
        """
        y, weights = self.observed[0][rows], self.weights_of(rows)
        if self.loss == SQUARED:
            mean = (weights * y).sum() / weights.sum()
            return np.array([min(max(mean, y.min()), y.max())]), np.ones(1)
        if self.loss == POISSON:
            rate = (weights * y).sum() / (weights * self.observed[1][rows]).sum()
            return _logs(np.array([rate])), np.ones(1)
        totals = np.bincount(y.astype(np.intp), weights, self._n_classes)
        present = np.flatnonzero(totals)
        if len(present) > 2:
            return _logs(totals / totals[present].sum()), 2.0 * (totals > 0)
        scores, curvatures = _logs(totals / totals[present[0]]), np.zeros(len(totals))
        curvatures[present[1:]] = 1
        return (scores[1:] - scores[0], curvatures[1:]) if self.loss == LOGISTIC else (scores, curvatures)

    def most_loss(self, rows: np.ndarray) -> float:
        """A bound on the loss of a row in the mask, which no useful model comes near."""
        y = self.observed[0][rows]
        return _LOOSENESS * max(float(np.ptp(y) ** 2 if self.loss == SQUARED else y.max() + 1), 1e-200)


def _logs(values: np.ndarray) -> np.ndarray:
    results = np.empty(len(values))
    logarithms(values, results)
    return np.where(values > 0, results, _NEVER)


def _log_loss_under_prior(truth: Truth, predictions: Predictions) -> np.ndarray:
    plain, criterion, codes = NAMED["logloss"], truth.criterion, truth.y.astype(np.intp)
    assert isinstance(plain, MeanLoss) and isinstance(criterion, Classes)
    return plain.losses(truth, predictions) * np.where(codes < 0, 1.0, criterion.ratios[codes])


# What the rounds make least, where `prior` reweights the classes.
LOG_LOSS = MeanLoss("logloss", on_probabilities=True, losses=_log_loss_under_prior)
