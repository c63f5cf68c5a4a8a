"""Metrics that the caller brings. They get what scikit-learn would give them."""

import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design
from gputree.data.schema import Schema
from gputree.metrics.base import Metric, Predictions, Truth, as_labels, wants_probabilities
from gputree.metrics.named import NAMED


class Arguments(NamedTuple):
    """Classes are labels here, and the columns of `probabilities` are those of the sorted `classes`."""

    truth: np.ndarray
    predicted: np.ndarray
    probabilities: Any
    classes: np.ndarray
    keywords: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Function(Metric):
    """`call` hands the arguments to the caller's function. `columns` are from `sorted_classes`."""

    call: Callable[[Arguments], Any] = field(kw_only=True)
    schema: Schema = field(kw_only=True)
    columns: np.ndarray = field(kw_only=True)

    def evaluate(self, truth: Truth, predictions: Predictions) -> float:
        schema, values, weights = self.schema, truth.response.values, truth.row_weights
        known = truth.y >= 0 if schema.classes else slice(None)  # an unseen class has no label
        probabilities = predictions.probabilities
        if probabilities is not None:
            probabilities = probabilities[:, self.columns][predictions.picks][known]
        arguments = Arguments(
            truth=np.array(as_labels(schema, truth.y[known]) if values.shape[1] == 1 else values[truth.rows]),
            predicted=np.array(as_labels(schema, predictions.values[predictions.picks][known])),
            probabilities=probabilities,
            classes=as_labels(schema, self.columns),
            keywords={} if weights is None else {"sample_weight": np.array(weights[known])},
        )
        score = self.call(arguments)
        if isinstance(score, np.generic | np.ndarray) and not score.ndim:
            score = score.item()
        if not isinstance(score, Real):
            raise TypeError(f"the metric must return one number, not {type(score).__name__}")
        return float(score)


def sorted_classes(design: Design) -> np.ndarray:
    """The codes of the classes that occur, in the sorted order of their labels."""
    if not design.schema.classes:
        return np.empty(0, np.intp)
    codes = np.flatnonzero(np.bincount(design.response.values[:, 0].astype(np.intp)))
    return codes[pd.factorize(as_labels(design.schema, codes), sort=True)[0].argsort()]


def is_from_sklearn(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("sklearn.")


def read_function(function: Any, maximize: Any, predict_type: Any, design: Design) -> Function:
    """A metric from a function (truth, predicted)."""
    inner = function
    while isinstance(inner, partial):
        inner = inner.func
    name = getattr(inner, "__name__", type(inner).__name__)
    parameters = _read_parameters(function, design.weights is not None)
    if predict_type is None and design.schema.classes:
        second = list(parameters)[1:2]
        on_probabilities = "log_loss" in name or second in (["y_score"], ["y_proba"], ["y_prob"])
    else:
        on_probabilities = wants_probabilities("predict_type", predict_type, design.schema)
    maximize = _direction(name, inner) if maximize is None else checks.flag("maximize", maximize)

    columns = sorted_classes(design)
    call: Callable[[Arguments], Any] = partial(_call_on_values, function)
    if on_probabilities:
        classes = as_labels(design.schema, columns)
        given = function
        if is_from_sklearn(inner) and "labels" in parameters and parameters["labels"] is None:
            given = partial(function, labels=classes)  # a fold may lack a class
        wanted: int | slice = slice(None)
        if len(classes) == 2 and (is_from_sklearn(inner) or _wants_one_column(given, classes, design)):
            wanted = 0 if parameters.get("pos_label") == classes[0] else 1
        call = partial(_call_on_probabilities, given, wanted)
    return Function(
        name, maximize, on_probabilities, function, call=call, schema=design.schema, columns=columns
    )


def _call_on_values(function: Any, arguments: Arguments) -> Any:
    return function(arguments.truth, arguments.predicted, **arguments.keywords)


def _call_on_probabilities(function: Any, wanted: int | slice, arguments: Arguments) -> Any:
    return function(arguments.truth, arguments.probabilities[:, wanted], **arguments.keywords)


def _read_parameters(function: Any, weighted: bool) -> Mapping[str, Any]:
    """The defaults of a function's parameters, once it is known to take what it will be given."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a compiled function may have none
        return {}
    try:
        signature.bind(None, None, **({"sample_weight": None} if weighted else {}))
    except TypeError:
        if weighted:
            raise TypeError(
                "there are weights, so metric must take (truth, predicted, sample_weight)"
            ) from None
        raise TypeError("metric must take (truth, predicted), or come from make_scorer") from None
    return {name: parameter.default for name, parameter in signature.parameters.items()}


def _direction(name: str, function: Any) -> bool:
    """Whether higher is better, by scikit-learn's naming. A `brier_score` or a `neg_log_loss` defies it."""
    if name in NAMED:
        return NAMED[name].maximize
    if name.endswith("_score") and (is_from_sklearn(function) or not re.search("loss|error|brier", name)):
        return True
    if name.endswith(("_loss", "_error")) and not re.search("(^|_)(neg|negative|negated|minus)_", name):
        return False
    raise ValueError(
        f"the name {name!r} does not say whether higher is better: give maximize=True or maximize=False"
    )


def _wants_one_column(function: Any, classes: np.ndarray, design: Design) -> bool:
    """Whether a function fails on a sample of two classes' probabilities, but takes those of the second."""
    codes = np.arange(11) % 2
    chances = np.linspace(0.1, 0.9, len(codes))
    keywords = {} if design.weights is None else {"sample_weight": np.ones(len(codes))}

    def takes(probabilities: np.ndarray) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                return np.ndim(function(classes[codes], probabilities, **keywords)) == 0
        except Exception:  # any other fault shows again on the first real rows
            return False

    return not takes(np.column_stack([1 - chances, chances])) and takes(chances)
