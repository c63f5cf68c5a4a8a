"""Scoring predictions against a known response, whatever made them.

metric = read_metric("auc", design, criterion)
truth = Truth(criterion, response, criterion.observe(response), rows, weights)
metric.evaluate(truth, Predictions(values, probabilities))  # an entry for each of `rows`
"""

from importlib.util import find_spec
from typing import Any

from gputree import checks
from gputree.data.design import Design
from gputree.methods import Criterion
from gputree.metrics.base import Metric, Predictions, Truth
from gputree.metrics.functions import is_from_sklearn, read_function
from gputree.metrics.named import BY_METHOD, NAMED

__all__ = ["Metric", "Predictions", "Truth", "read_metric"]


def read_metric(
    metric: Any, design: Design, criterion: Criterion, *, maximize: Any = None, predict_type: Any = None
) -> Metric:
    """From a name, a function (truth, predicted), a scorer or its name, or None for the method's own."""
    scorer = _find_scorer(metric)
    if scorer is None and callable(metric):
        return read_function(metric, maximize, predict_type, design)
    if predict_type is not None or (maximize is not None and not (scorer and maximize)):
        raise ValueError("maximize and predict_type apply only to a metric that is a function")
    if scorer is not None:
        from gputree.metrics.scorers import read_scorer

        return read_scorer(scorer, str(metric), design)
    names = BY_METHOD[criterion.name]
    name = (
        names[0] if metric is None else checks.choice(f"metric for method {criterion.name!r}", metric, names)
    )
    if name == "risk" and not criterion.can_score:
        raise ValueError("the method has no loss(y, label): add one, or give another metric")
    if name != "risk" and criterion.name == "user" and len(criterion.observe(design.response)) > 1:
        raise ValueError(f"metric {name!r} needs a response of one column")
    return NAMED[name]


def _find_scorer(metric: Any) -> Any:
    """scikit-learn's scorer, if `metric` is one or names one."""
    if isinstance(metric, str) and metric.lower() not in NAMED and find_spec("sklearn"):
        from sklearn.metrics import get_scorer, get_scorer_names

        return get_scorer(metric) if metric in get_scorer_names() else None
    return metric if callable(metric) and is_from_sklearn(type(metric)) else None
