"""How much the held-out loss rises when a predictor's values are shuffled among the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.columns import to_host
from gputree.engine import budget
from gputree.engine.folds import check_seed
from gputree.engine.forest import Rows
from gputree.engine.progress import Progress
from gputree.ensemble.additive import Additive
from gputree.ensemble.state import EnsembleState
from gputree.methods import Criterion
from gputree.metrics import Predictions, Truth
from gputree.metrics.named import BY_METHOD, NAMED, MeanLoss
from gputree_kernels.repeatable import fill_random

_MOST_REPEATS = 1000
_FIRST_STREAM = 2**42  # of random words: past those of a fit, which may have the same seed

# From a model and rows: their sums, and the number of rounds in those.
Summing = Callable[[Additive, Rows], tuple[np.ndarray, Any]]


def table(
    state: EnsembleState,
    data: Any,
    y: Any,
    metric: Any,
    repeats: Any,
    seed: Any,
    mfinal: Any,
    **resources: Any,
) -> pd.DataFrame:
    model, size = state.model, state.size(mfinal)
    repeats, seed = checks.whole("repeats", repeats, 1, _MOST_REPEATS), check_seed(seed)
    loss = _read_loss(metric, model.criterion)
    if data is None and not hasattr(state.learner, "in_bag"):
        raise ValueError(
            "permutation_importance needs a table of held-out rows, as only bagging and forests have "
            "out-of-bag ones"
        )
    x, labelled = state.labelled(data, y)
    scored = labelled.weights > 0
    model = model.take(slice(size)) if size < model.size else model
    model = model if loss.on_probabilities else model.decider
    summing: Summing = _with_all_trees
    if data is None:
        x = state.learner.out_of_bag_x(state.design(), model.criterion)
        in_bag = _packed(state.learner.in_bag(state.design(), size), size, len(scored))
        scored &= ~np.unpackbits(np.bitwise_and.reduce(in_bag), count=len(scored)).view(bool)
        if not scored.any():
            raise ValueError("no row is out of bag for any tree, so permutation_importance needs a table")
        summing = partial(_out_of_bag, in_bag, scored)
    x, (_, response, weights) = to_host(x).compress(scored, axis=1), labelled.take(scored)
    truth = Truth(model.criterion, response, model.criterion.observe(response))
    if model.criterion.name == "user" and max(model.criterion.n_totals, len(truth.observed)) > 1:
        raise ValueError("permutation_importance needs a user's method to have one response and one label")

    def row_losses() -> np.ndarray:
        sums, sizes = state.with_rows(x, size, partial(summing, model), **resources)
        probabilities = model.linked(sums, sizes) if loss.on_probabilities else None
        return loss.losses(truth, Predictions(model.decide(sums, sizes), probabilities))

    figures, before = np.zeros((len(x), 2)), row_losses()
    orders = [_shuffle(seed, repeat, len(weights)) for repeat in range(repeats)]
    progress = Progress(state.resources.progress, int(state.needed.sum()), "predictor")
    with progress, np.errstate(invalid="ignore"):  # a deviance can be infinite
        for variable in np.flatnonzero(state.needed):
            original, rises = x[variable].copy(), np.zeros(len(weights))
            for order in orders:
                x[variable] = original[order]
                after = row_losses()
                rises += np.where(after == before, 0, after - before)
            x[variable] = original
            figures[variable] = _mean_and_error(rises / repeats, weights)
            progress.advance()
    names = [variable.name for variable in state.schema.variables]
    return pd.DataFrame(figures, names, ["mean", "se"]).sort_values("mean", ascending=False, kind="stable")


def _read_loss(metric: Any, criterion: Criterion) -> MeanLoss:
    """A standard error over the rows needs a metric that is a mean over them."""
    losses = {name: own for name in BY_METHOD[criterion.name] if isinstance(own := NAMED[name], MeanLoss)}
    name = next(iter(losses)) if metric is None else checks.choice("metric", metric, losses)
    if name == "risk" and not criterion.can_score:
        raise ValueError("the method has no loss(y, label): add one, or give another metric")
    return losses[name]


def _with_all_trees(model: Additive, rows: Rows) -> tuple[np.ndarray, int]:
    return model.sums(rows, model.size), model.size


def _packed(in_bag: Callable[[range], np.ndarray], size: int, n_rows: int) -> np.ndarray:
    """A bit for each tree and row, so that the samples are drawn once and not for every shuffle."""
    return np.concatenate([np.packbits(in_bag(part), axis=1) for part in budget.split(size, n_rows)])


def _out_of_bag(
    in_bag: np.ndarray, scored: np.ndarray, model: Additive, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    def unpack(part: range) -> np.ndarray:
        masks = np.unpackbits(in_bag[part.start : part.stop], axis=1, count=len(scored)).view(bool)
        return masks if scored.all() else masks.compress(scored, axis=1)

    sums, sizes = model.out_of_bag(rows, unpack)
    return sums, sizes[:, None]


def _shuffle(seed: int, repeat: int, n_rows: int) -> np.ndarray:
    words = np.empty(n_rows, np.int64)
    fill_random(seed, _FIRST_STREAM + repeat, words)
    return np.argsort(words, kind="stable")


def _mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    shares = weights / weights.sum()
    mean = (shares * values).sum()
    if len(values) == 1:
        return mean, np.nan
    return mean, np.sqrt(np.square(shares * (values - mean)).sum() * len(values) / (len(values) - 1))
