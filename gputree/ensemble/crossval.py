"""`boosting_cv` and `bagging_cv`: each fold is predicted by an ensemble fitted to the others."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design
from gputree.engine.folds import draw_folds, given_labels, number_folds
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.ensemble import scoring
from gputree.ensemble.bagging import bag
from gputree.ensemble.boosting import boost
from gputree.ensemble.fitting import read_call
from gputree.ensemble.growing import Faults
from gputree_kernels.threads import stretches

# Folds are scored and dropped in groups of so many rows or trees, to bound the memory of leave-one-out.
_ROWS_PER_GROUP = 2**24
_TREES_PER_GROUP = 2**15
_LEAST_GROUP = 10


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(scoring.Evaluation):
    """Out-of-fold results. `errorevol` is the error at each size, and `folds` can be passed as `xval`."""

    errorevol: pd.Series
    folds: pd.Series


def boosting_cv(formula: Any, data: Any, *, xval: Any = 10, **options: Any) -> CrossValidation:
    """Cross-validate `boosting`, whose options it takes, all but `validation` and `patience`.

    xval: a number of folds, shuffled by `seed` and stratified by class, or a label per row.
    """
    return _cross_validate("boosting", formula, data, xval, options)


def bagging_cv(formula: Any, data: Any, *, xval: Any = 10, **options: Any) -> CrossValidation:
    """Cross-validate `bagging`, whose options it takes, all but `samples` and `client`.

    xval: a number of folds, shuffled by `seed` and stratified by class, or a label per row.
    """
    return _cross_validate("bagging", formula, data, xval, options)


def _read_folds(design: Design, xval: Any, seed: int) -> np.ndarray:
    if not (xval is None or isinstance(xval, Real | np.bool_)):
        return number_folds(given_labels(design, xval))
    n_rows = len(design.rows)
    strata = design.response.values[:, 0] if design.schema.classes else None
    return draw_folds(n_rows, checks.whole("xval", xval, 2, n_rows), seed, strata=strata)


def _cross_validate(
    model: str, formula: Any, data: Any, xval: Any, options: dict[str, Any]
) -> CrossValidation:
    training, settings = read_call(model, formula, data, options | {"xval": xval})
    design, resources, size = training.design, training.resources, settings.mfinal
    folds, table = _read_folds(design, xval, settings.seed), scoring.training_rows(design)
    n_folds, n_rounds = int(folds.max()), size if model == "boosting" else 1
    engine = Engine(design, resources, settings.control, settings.criterion(design), n_folds * size, n_rounds)
    grow = boost if model == "boosting" else bag

    values = np.empty(len(folds), np.int64 if design.schema.classes else np.float64)
    losses, totals, faults = np.empty(len(folds)), np.zeros(size), Faults(design, settings)
    group_size = max(min(_ROWS_PER_GROUP // len(folds), _TREES_PER_GROUP // size), _LEAST_GROUP)
    with Progress(resources.progress, n_folds * size, "tree") as progress:
        for group in stretches(n_folds, group_size):
            masks = [folds != fold + 1 for fold in group]
            for mask, voters in zip(masks, grow(engine, settings, masks, progress, lazy=True), strict=True):
                rows = np.flatnonzero(~mask)
                curve, values[rows] = scoring.follow_losses(voters, table, rows, resources.threads)
                losses[rows] = scoring.losses(voters, scoring.take(design.response, rows), values[rows])
                totals += curve
                faults.add(voters)
    faults.warn()
    return CrossValidation(
        **vars(scoring.evaluate(design.schema, table, values, losses)),
        errorevol=scoring.by_size(totals / table.weights.sum()),
        folds=pd.Series(folds.astype(np.int64), design.index, name="fold"),
    )
