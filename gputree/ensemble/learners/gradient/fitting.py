"""The public function of gradient boosting, which decides what is to choose the number of rounds."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

import numpy as np

from gputree import checks
from gputree.ensemble.fitting import read_call
from gputree.ensemble.learners.gradient import defaults
from gputree.ensemble.learners.gradient.learner import GradientBoosting
from gputree.ensemble.learners.gradient.model import GradientEnsemble
from gputree.ensemble.learners.gradient.sizing import Tuning
from gputree.ensemble.model import grow_ensemble
from gputree.metrics import read_metric
from gputree.notices import warn
from gputree.options import GradientOptions


def gradient_boosting(
    formula: Any,
    data: Any,
    *,
    mfinal: int | None = None,
    learning_rate: float | None = None,
    xval: Any = None,
    validation: Any = None,
    patience: int | None = None,
    metric: Any = None,
    maximize: bool | None = None,
    **options: Unpack[GradientOptions],
) -> GradientEnsemble:
    """Boost trees on a loss: `gradient_boosting("y ~ .", table)` or `gradient_boosting(X, y)`.

    mfinal: the number of rounds. By default cross-validation chooses it.
    learning_rate: multiplies each tree's values.
    mindepth: trees take turns at four depths from this to `maxdepth`. Given alone, `maxdepth` holds for all.
    l2: the penalty on a leaf's value, which is -G / (H + l2).
    min_hessian, min_gain: the least H on each side of a split, and the gain that it must exceed.
    subsample: the share of the rows that each round draws.
    mtry: how many predictors each node draws; or as a float, what share of them.
    smoothing: the H with which each level of a factor is drawn toward its node, when levels are ordered.
    level_cost: a factor's gains are divided by 1 + level_cost x (its levels - 4), as chance inflates them.
    xval: the folds that choose the size: a number, a label per row, or a splitter.
    validation: a table, `(X, y)` or `(X, y, weights)` that chooses it in their place.
    patience: stop once so many rounds in a row have not improved the held-out score.
    metric, maximize: that score, as in `grid_search`. By default it is the loss.

    The other options are those of `rpart`. Defaults follow the table's size: see docs/gradient-boosting.md.
    Ctrl-C raises `Interrupted`, which holds the rounds so far.
    """
    given = dict(options, mfinal=mfinal, learning_rate=learning_rate, xval=xval)
    training, learner = read_call(GradientBoosting, formula, data, given)
    design = training.design
    columns = {name: own for name in ("weights", "subset", "xval") if isinstance(own := given.get(name), str)}
    if patience is None and mfinal is None:
        patience = defaults.patience(learner.settled(design).learning_rate)
    stopping = {"validation": validation, "patience": patience, "metric": metric, "maximize": maximize}

    if _wants_folds(mfinal, xval, stopping):
        measure = None
        if metric is not None or maximize is not None:
            measure = read_metric(metric, design, learner.run(design).criterion, maximize=maximize)
        wait = math.inf if patience is None else checks.whole("patience", patience, 1)
        tuning = Tuning(defaults.N_FOLDS if xval is None else xval, wait, measure, trims=mfinal is None)
        model = grow_ensemble(replace(learner, tuning=tuning), training, columns)
    else:
        model = grow_ensemble(learner.resized(learner.mfinal), training, columns, **stopping)
    if mfinal is None and patience is not None and model.best_mfinal + min(patience, 100) > learner.mfinal:
        warn(
            f"the held-out score was still improving after {learner.mfinal:,} rounds; "
            "give a higher learning_rate, or a larger mfinal with xval or validation"
        )
    return model


def _wants_folds(mfinal: int | None, xval: Any, stopping: dict[str, Any]) -> bool:
    """Also refuse what would have no effect, or leave the size open."""
    refuses_folds = isinstance(xval, Real | np.bool_) and xval == 0
    gives_folds = xval is not None and not refuses_folds
    if stopping["validation"] is not None:
        if gives_folds:
            raise ValueError("xval and validation each choose the number of rounds: give only one")
        return False
    if mfinal is None and refuses_folds:
        raise ValueError("with xval=0 nothing chooses the number of rounds: give mfinal or validation")
    if mfinal is None or gives_folds:
        return True
    for name, value in stopping.items():
        if value is not None:
            raise ValueError(f"with mfinal, {name} needs xval or a validation table")
    return False
