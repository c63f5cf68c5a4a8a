"""The methods: what a node predicts, and what a wrong prediction costs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gputree import checks
from gputree.data.design import Design
from gputree.methods.anova import Anova
from gputree.methods.classes import Classes
from gputree.methods.criterion import Criterion
from gputree.methods.custom import Custom, Method
from gputree.methods.rates import Poisson, Survival
from gputree.methods.resolution import check_resolution

CRITERIA: dict[str, type[Criterion]] = {
    kind.name: kind for kind in (Anova, Classes, Poisson, Survival, Custom)
}
PARAMETERS = frozenset(name for kind in CRITERIA.values() for name in kind.parameters)

_BY_RESPONSE = {"numeric": "anova", "factor": "class", "counts": "poisson", "survival": "exp"}


def method_name(method: str | Method | None) -> str | None:
    """The name of a method as the caller gave it, or None if the response is to decide."""
    if method is None or isinstance(method, str):
        return None if method is None else checks.choice("method", method, _BY_RESPONSE.values())
    if isinstance(method, Method) and not isinstance(method, type):
        return Custom.name
    raise TypeError(f"method must be a name, or an object with evaluate() and split(), not {method!r}")


def fit_criterion(
    method: str | Method | None,
    design: Design,
    parameters: Mapping[str, Any],
    weights: np.ndarray | None,
    members: np.ndarray | None = None,
) -> Criterion:
    """Check a method's parameters, and estimate what it needs from the rows in the mask `members`."""
    kind = CRITERIA[method_name(method) or _BY_RESPONSE[design.response.kind]]
    for name in parameters:
        if name not in kind.parameters:
            raise ValueError(f"{name} does not apply to method {kind.name!r}")
    rows = slice(None) if members is None else members
    given = {"method": method} if kind is Custom else parameters
    weights = None if weights is None else weights[rows]
    criterion = kind.fit(design, rows, weights, **given)
    check_resolution(criterion, design.response, rows, weights)
    return criterion
