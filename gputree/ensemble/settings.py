"""The options of an ensemble.

    read_settings(model, options, variables, method=None) -> Settings

`model` is "boosting" or "bagging", and `OPTIONS[model]` names all that `options` may hold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputree import checks
from gputree.data.design import Design
from gputree.data.schema import Schema, Variable
from gputree.engine.control import TREE_OPTIONS, Control, read_options
from gputree.engine.folds import check_seed
from gputree.limits import MAX_TREES
from gputree.methods import Criterion, fit_criterion, method_name

COEFFICIENTS = ("breiman", "freund", "zhu")
OPTIONS = {
    "bagging": TREE_OPTIONS | {"mfinal", "seed"},
    "boosting": TREE_OPTIONS | {"mfinal", "seed", "coeflearn", "boos", "learning_rate"},
}


@dataclass(frozen=True)
class Settings:
    model: str
    control: Control
    method: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)  # the method's
    mfinal: int = 100
    seed: int = 0
    coeflearn: str = "breiman"
    boos: bool = True
    learning_rate: float = 1.0

    def criterion(self, design: Design, members: np.ndarray | None = None) -> Criterion:
        """The one criterion of all the trees of an ensemble on the rows in a mask."""
        if design.weights is not None and members is not None and not design.weights[members].any():
            raise ValueError("xval puts every row of positive weight in one fold; give other folds")
        return fit_criterion(self.method, design, self.parameters, design.weights, members)


def ensemble_method(model: str, method: Any) -> str | None:
    """The method to read the table for, or None if the response is to decide."""
    name = method_name(method)
    if model == "boosting" and name not in (None, "class"):
        raise ValueError(f"boosting predicts classes, so method must be 'class', not {name!r}")
    if name == "user":
        raise ValueError("method must be 'class', 'anova', 'poisson' or 'exp' for bagging, not a user's own")
    return "class" if model == "boosting" else name


def read_settings(
    model: str, options: Mapping[str, Any], variables: Sequence[Variable], method: Any = None
) -> Settings:
    """Check an ensemble's options. One that is None takes its default."""
    checks.known_options(options, OPTIONS[model])
    given = {name: value for name, value in options.items() if value is not None}
    control, parameters = read_options(
        {"maxcompete": 0} | {name: value for name, value in given.items() if name in TREE_OPTIONS}, variables
    )
    readers = {
        "mfinal": lambda value: checks.whole("mfinal", value, 1, MAX_TREES),
        "seed": check_seed,
        "coeflearn": lambda value: checks.choice("coeflearn", value, COEFFICIENTS),
        "boos": lambda value: checks.flag("boos", value),
        "learning_rate": lambda value: checks.number("learning_rate", value, 1e-6, 10),
    }
    own: dict[str, Any] = {name: read(given[name]) for name, read in readers.items() if name in given}
    return Settings(model, control, ensemble_method(model, method), parameters, **own)


def check_classes(schema: Schema, caller: str = "boosting") -> None:
    """Boosting and `autoprune` read any response as classes, which is seldom meant for fractions."""
    if not schema.declared and any(isinstance(label, float) and label % 1 for label in schema.classes):
        raise ValueError(
            f"{caller} predicts classes, but the response {schema.response_name!r} holds fractions: use "
            "rpart or bagging for regression, or method='class' if each value is a class"
        )
