"""What a tree says of rows: predictions, residuals and held-out predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.engine import cptable
from gputree.engine.folds import read_tree_folds
from gputree.engine.growing import Engine
from gputree.engine.validation import predict_held_out
from gputree.methods import Classes, Poisson
from gputree.methods.rates import deviance
from gputree.tree import tables
from gputree.tree.state import State

TYPES = ("class", "prob", "vector", "matrix", "node")
RESIDUALS = ("usual", "pearson", "deviance")
RATE_NAMES = {"poisson": "rate", "exp": "relative_rate"}
_DEFAULT_FOLDS = 10


def predict(state: State, data: Any, kind: str | None) -> pd.Series | pd.DataFrame:
    criterion = state.criterion
    is_class = isinstance(criterion, Classes)
    kind = ("class" if is_class else "vector") if kind is None else checks.choice("type", kind, TYPES)
    if kind in ("class", "prob") and not is_class:
        raise ValueError(f"type={kind!r} needs a classification tree, but the method is {criterion.name!r}")
    ends, index = state.find_ends(data)
    name = RATE_NAMES.get(criterion.name, state.schema.response_name)
    if kind == "node":
        return pd.Series(state.numbers[ends], index, name="node", copy=False)
    if kind == "class":
        return state.schema.class_series(state.class_numbers[ends] - 1, index, name)
    if kind == "prob":
        return state.schema.class_frame(state.probabilities.take(ends, axis=0), index)
    values = state.class_numbers if is_class else state.trees.nodes["value"]
    if kind == "vector":
        return pd.Series(values[ends], index, name=name, copy=False)
    columns = {RATE_NAMES.get(criterion.name, "yval"): values} | tables.own_columns(state)
    return pd.DataFrame({title: column[ends] for title, column in columns.items()}, index, copy=False)


def residuals(state: State, kind: str) -> pd.Series:
    kind, criterion = checks.choice("type", kind, RESIDUALS), state.criterion
    training = state.require_training("residuals")
    ends, index = state.find_ends()
    observed = criterion.observe(training.design.response)[:, training.selection]
    fitted = state.trees.nodes["value"][ends]
    with np.errstate(divide="ignore", invalid="ignore"):  # what was given no chance may still occur
        if isinstance(criterion, Classes):
            truth = observed[0].astype(np.intp)
            if kind == "usual":
                losses = criterion.losses
                found = truth != fitted if losses is None else losses[truth, fitted.astype(np.intp)]
            else:
                chance = criterion.probabilities(state.trees.totals)[ends, truth]
                found = (1 - chance) / chance if kind == "pearson" else 0 - 2 * np.log(chance)
        elif isinstance(criterion, Poisson):
            counts, expected = observed[0], fitted * observed[1]
            found = counts - expected
            if kind == "pearson":
                found = np.where(found == 0, 0, found / np.sqrt(expected))
            elif kind == "deviance":
                found = np.sign(found) * np.sqrt(deviance(counts, expected))
        else:
            found = observed[0] - fitted
    return pd.Series(found, index, float, "residual")


def held_out(state: State, cp: Any, xval: Any) -> pd.DataFrame:
    """Each training row's prediction by the tree grown without its fold, pruned at each threshold."""
    training = state.require_training("xpred")
    design, request, root_risk = training.design, training.request, state.trees.nodes["risk"][0]
    if cp is None:
        cuts = np.append(_thresholds(state), (1 + np.nan_to_num(state.cptable[0, 0])) / 2)
    else:
        cuts = np.array([checks.number("cp", each) for each in (cp if np.ndim(cp) else [cp])])
    if xval is not None or request.folds is None:
        folds = read_tree_folds(
            design, _DEFAULT_FOLDS if xval is None else xval, training.seed, request.members
        )
        if folds is None:
            raise ValueError("xpred needs at least two rows, and an xval of at least two folds")
        request = replace(request, folds=folds)
    if request.folds is not None and len(request.folds.numbers) > 1:
        raise ValueError("xpred needs folds that hold out no row twice: give it another xval")
    engine = Engine(design, training.resources, request.control, request.criterion, len(request.shares))
    values = predict_held_out(engine, request, root_risk, cuts * (root_risk or 1))[training.selection]
    if cp is None:  # R's xpred has a first threshold of its own, which names the column if it fits
        if np.array_equal(values[:, 0], values[:, -1], equal_nan=True):
            cuts[0] = cuts[-1]
        cuts, values = cuts[:-1], values[:, :-1]
    columns: Any = values.T
    if isinstance(state.criterion, Classes):
        columns = map(pd.Index(state.schema.classes).take, np.nan_to_num(values.T).astype(np.intp))
    table = pd.DataFrame(dict(enumerate(columns)), training.index).mask(np.isnan(values))
    return table.set_axis(pd.Index(cuts, name="cp"), axis=1)


def _thresholds(state: State) -> np.ndarray:
    """The values of cp at which the table's xerror was measured."""
    values, leaves = state.cptable[:, 0].copy(), state.trees.nodes["left"] < 0
    # Pruning writes its own cp in the last row. The fit's is still the complexity of a snipped node.
    snipped = state.complexity[leaves].max()
    if state.cptable.shape[1] > 3 and snipped > state.control.cp + 1e-12 * abs(state.control.cp) + 1e-13:
        values[-1] = snipped
        return cptable.thresholds(np.append(values, 0))[:-1]
    return cptable.thresholds(values)
