"""Gradient boosting as its definition reads: every cut of every node, in plain floats."""

import numpy as np


def divisions(x):
    """Each set of rows that a split on numbers may send to one side."""
    for cut in np.unique(x[~np.isnan(x)]):
        yield x < cut
        yield (x < cut) | np.isnan(x)


def steps(x, g, h, depth, minbucket, l2, min_hessian, min_gain):
    """Each row's leaf value in one tree."""

    def worth(rows):
        return g[rows].sum() ** 2 / (h[rows].sum() + l2)

    best, best_side = min_gain + 1e-9, None
    for side in (side for column in x.T for side in divisions(column)) if depth else ():
        if all(rows.sum() >= minbucket and h[rows].sum() >= min_hessian for rows in (side, ~side)):
            gain = worth(side) + worth(~side) - worth(slice(None))
            if gain > best * (1 + 1e-9):
                best, best_side = gain, side
    values = np.full(len(g), -g.sum() / (h.sum() + l2))
    for rows in () if best_side is None else (best_side, ~best_side):
        values[rows] = steps(x[rows], g[rows], h[rows], depth - 1, minbucket, l2, min_hessian, min_gain)
    return values


def boost(x, y, weights, method, exposure, mfinal, learning_rate, maxdepth, **options):
    """The training rows' scores, row x column. Classes are numbered from 0."""
    width = int(y.max()) + 1 if method == "class" and y.max() > 1 else 1
    targets = np.eye(width)[y.astype(int)] if width > 1 else y[:, None]
    mean = weights @ targets / (weights @ exposure)
    is_logistic = method == "class" and width == 1
    start = mean if method == "anova" else np.log(mean / (1 - mean) if is_logistic else mean)
    scores = np.tile(start, (len(y), 1))
    for _ in range(mfinal):
        if method == "anova":
            fitted, h = scores.copy(), np.ones_like(scores)
        elif is_logistic:
            fitted = 1 / (1 + np.exp(-scores))
            h = fitted * (1 - fitted)
        elif method == "class":
            fitted = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
            h = 2 * fitted * (1 - fitted)
        else:
            fitted = h = exposure[:, None] * np.exp(scores)
        for column in range(width):
            g = weights * (fitted - targets)[:, column]
            scores[:, column] += learning_rate * steps(x, g, weights * h[:, column], maxdepth, **options)
    return scores
