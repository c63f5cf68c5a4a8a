"""Cross-validating an ensemble: each fold is predicted by one that was fitted to the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gputree.engine.folds import read_folds
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.ensemble import scoring
from gputree.ensemble.fitting import read_call
from gputree.ensemble.growing import Faults, grow_folds
from gputree.ensemble.learner import Learner


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(scoring.Evaluation):
    """Out-of-fold results. `errorevol` is the error at each size, and `folds` can be passed as `xval`.

    `predicted` has an entry for each time that a row was held out.
    """

    errorevol: pd.Series
    folds: Any


def cross_validate(
    kind: type[Learner], formula: Any, data: Any, xval: Any, options: Mapping[str, Any]
) -> CrossValidation:
    training, learner = read_call(kind, formula, data, {**options, "xval": xval})
    design, resources, size = training.design, training.resources, learner.mfinal
    folds, table = read_folds(design, xval, learner.seed), scoring.training_rows(design)
    n_trees, n_rounds = len(folds) * size, size if kind.sequential else 1
    engine = Engine(design, resources, learner.control, learner.run(design).criterion, n_trees, n_rounds)

    scored, totals, faults = [], np.zeros(size), Faults(design)
    with Progress(resources.progress, n_trees, "tree") as progress:
        jobs = [(learner, fold) for fold in range(len(folds))]
        for fold, (run, model) in enumerate(grow_folds(engine, folds, jobs, progress)):
            rows = np.flatnonzero(folds.held_out(fold))
            held_out = table.take(rows)
            curve, values = engine.with_rows(rows, partial(scoring.follow_losses, model, held_out))
            scored.append(
                (rows, values, scoring.losses(model, model.criterion.observe(held_out.response), values))
            )
            totals += curve
            faults.add(run, model)
    faults.warn()
    rows, values, losses = map(np.concatenate, zip(*scored, strict=True))
    order = np.argsort(rows, kind="stable")
    table, labels = table.take(rows[order]), folds.as_xval(design)
    if folds.are_labels and len(folds.numbers) == 1:
        labels = pd.Series(folds.numbers[0].astype(np.int64), design.index, name="fold")
    return CrossValidation(
        **vars(scoring.evaluate(design.schema, table, values[order], losses[order])),
        errorevol=scoring.by_size(totals / table.weights.sum()),
        folds=labels,
    )
