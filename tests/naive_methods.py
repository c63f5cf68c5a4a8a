"""The four methods of the naive reference, straight from their definitions.

A method values a set of rows, gives each row's loss under a value, and rates divisions of a set from the
sums of per-row terms on the two sides (one row of `a` and `b` per candidate).
"""

import itertools

import numpy as np

TIE = 1e-11


def exceeds(a, b):
    """a > b by more than rounding."""
    return a - b > TIE * np.maximum(abs(a), abs(b))


def tied_best(values):
    """The positions of the greatest value, rounding aside."""
    return np.flatnonzero(~exceeds(np.max(values), np.asarray(values)))


def x_log_ratio(x, p, q):
    """x ln(p / q), and 0 where x is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(x > 0, x * np.log(p / q), 0.0)


class Anova:
    sorts_levels = True

    def __init__(self, y, w):
        self.y, self.w = y, w

    def value(self, rows, training, notes):
        start = self.y[rows][0]  # so that a constant response has no risk at all
        return start + np.average(self.y[rows] - start, weights=self.w[rows])

    def loss(self, rows, value):
        return (self.y[rows] - value) ** 2

    held_out_loss = loss

    def terms(self, rows):
        return self.w[rows, None] * np.column_stack([np.ones(len(rows)), self.y[rows] - self.y[rows][0]])

    def score(self, sums):
        return sums[..., 1] / sums[..., 0]

    key = score

    def gain(self, a, b):
        return sum(side[:, 0] * (self.score(side) - self.score(a + b)) ** 2 for side in (a, b))

    def floor(self, sums, risk):
        return TIE * risk


class Classes:
    def __init__(self, y, w, n_classes, split, prior, loss):
        self.y, self.w, self.split = y, w, split
        self.sorts_levels = n_classes == 2
        self.matrix = 1 - np.eye(n_classes) if loss is None else np.array(loss, float)
        share = np.bincount(y, w, n_classes) / w.sum()
        prior = share if prior is None else np.array(prior, float)
        self.q = np.divide(prior, share, out=np.zeros(n_classes), where=share > 0)
        stakes = self.matrix.sum(axis=1)
        self.altered = self.q * stakes / (prior @ stakes)

    def masses(self, rows):
        return self.q * np.bincount(self.y[rows], self.w[rows], len(self.q))

    def value(self, rows, training, notes):
        best = tied_best(-self.masses(rows) @ self.matrix)
        if len(best) > 1:
            notes.add("class tie")
        return best[0]

    def loss(self, rows, value):
        return self.q[self.y[rows]] * self.matrix[self.y[rows], value]

    held_out_loss = loss

    def terms(self, rows):
        return self.w[rows, None] * self.altered * (self.y[rows, None] == np.arange(len(self.q)))

    def shares(self, sums):
        return sums / sums.sum(axis=-1, keepdims=True)

    def score(self, sums):
        return self.shares(sums) @ np.arange(1, len(self.q) + 1)

    def key(self, sums):
        return self.shares(sums)[..., 0]

    def gain(self, a, b):
        """I(S) - I(A) - I(B), rearranged so that no large terms cancel."""
        whole = self.shares(a + b)
        if self.split == "gini":
            return sum(side.sum(axis=1) * ((self.shares(side) - whole) ** 2).sum(axis=1) for side in (a, b))
        return sum(x_log_ratio(side, self.shares(side), whole).sum(axis=1) for side in (a, b))

    def floor(self, sums, risk):
        p = self.shares(sums)
        impurity = p * (1 - p) if self.split == "gini" else x_log_ratio(p, 1, p)
        return TIE * sums.sum() * impurity.sum()


class Rates:
    sorts_levels = True

    def __init__(self, time, events, w, shrink, xval_loss):
        self.time, self.events, self.w, self.xval_loss = time, events, w, xval_loss
        self.shrink = float(xval_loss == "deviance") if shrink is None else shrink

    def value(self, rows, training, notes):
        sums = self.terms(rows).sum(axis=0)
        if self.shrink:
            overall = self.score(self.terms(training).sum(axis=0))
            sums += np.array([1 / overall, 1]) / self.shrink**2
        return self.score(sums)

    def loss(self, rows, value):
        seen, expected = self.events[rows], value * self.time[rows]
        return 2 * (x_log_ratio(seen, seen, expected) - (seen - expected))

    def held_out_loss(self, rows, value):
        if self.xval_loss == "deviance":
            return self.loss(rows, value)
        return (np.sqrt(self.events[rows]) - np.sqrt(value * self.time[rows])) ** 2

    def terms(self, rows):
        return self.w[rows, None] * np.column_stack([self.time[rows], self.events[rows]])

    def score(self, sums):
        return sums[..., 1] / sums[..., 0]

    def key(self, sums):
        return -self.score(sums)

    def gain(self, a, b):
        return 2 * sum(x_log_ratio(side[:, 1], self.score(side), self.score(a + b)) for side in (a, b))

    def floor(self, sums, risk):
        return TIE * sums[1]


def rescaled_time(start, stop, events):
    """Each row's expected events under one rate per interval between event times.

    For up to 1,000 distinct event times, none within rounding of another.
    """
    edges = [0, *np.unique(stop[events > 0])[:-1], stop.max()]
    expected = np.zeros(len(stop))
    for low, high in itertools.pairwise(edges):
        at_risk = np.clip(stop, low, high) - np.clip(start, low, high)
        expected += at_risk * events[(low < stop) & (stop <= high)].sum() / at_risk.sum()
    return expected
