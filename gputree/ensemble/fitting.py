"""From the arguments of a public function to training rows and a learner; and `autoprune`."""

from collections.abc import Mapping
from copy import deepcopy
from numbers import Real
from typing import Any, Unpack

import numpy as np

from gputree import checks
from gputree.data.design import prepare
from gputree.data.schema import Schema
from gputree.engine.control import TREE_OPTIONS
from gputree.engine.devices import Resources
from gputree.ensemble.learner import Learner
from gputree.ensemble.model import one_device
from gputree.ensemble.state import Training
from gputree.limits import MAX_ROWS
from gputree.methods import method_name
from gputree.notices import warn
from gputree.options import FitOptions
from gputree.tree.fitting import fit_tree, named
from gputree.tree.model import Tree

_MOST_NUMBERED_CLASSES = 20
_RESOURCES = tuple(vars(Resources()))
_SHARED = frozenset({"method", "weights", "subset", "xval", *_RESOURCES})


def autoprune(formula: Any, data: Any, *, xval: Any = None, **options: Unpack[FitOptions]) -> Tree:
    """Grow a full classification tree, and prune it by leave-one-out error and the 1-SE rule.

    The options are those of `rpart`. On a large table give `xval=10`: the default grows a tree per row.
    """
    checks.known_options(options, TREE_OPTIONS | _SHARED | {"seed"})
    given: dict[str, Any] = {
        name: value for name, value in dict(options, xval=xval).items() if value is not None
    }
    resources = Resources(**{name: given.pop(name) for name in _RESOURCES if name in given})
    choice = {name: given.pop(name, None) for name in ("weights", "subset")}
    method = given.pop("method", "class")
    design = prepare(formula, data, method=method_name(method), exclude=named(given.get("xval")), **choice)
    if options.get("method") is None:
        check_classes(design.schema, "autoprune", "method='anova'")
    defaults = {"cp": -1, "xval": MAX_ROWS, "seed": 0} | ({} if "minbucket" in given else {"minsplit": 1})
    return fit_tree(design, method, defaults | given, resources).prune("1se")


def read_call[L: Learner](
    kind: type[L], formula: Any, data: Any, options: Mapping[str, Any], client: Any = None
) -> tuple[Training, L]:
    """Check a learner's options and the keywords that all ensembles take, and read the table."""
    checks.known_options(options, kind.options() | _SHARED | set(kind.keywords))
    resources = one_device(
        client, **{name: options.get(name, getattr(Resources, name)) for name in _RESOURCES}
    )
    choice = {name: options.get(name) for name in ("weights", "subset")}
    method = options.get("method")
    design = prepare(
        formula, data, method=kind.method_name(method), exclude=named(options.get("xval")),
        keep_empty_rows=kind.keeps_empty_rows, **choice,
    )  # fmt: skip
    if method is None:
        kind.check_response(design.schema)
    rest = {name: value for name, value in options.items() if name not in _SHARED}
    return Training(design, resources, deepcopy(choice)), kind.read(rest, design.schema, method)


def named_columns(learner: Learner, options: Mapping[str, Any]) -> dict[str, str]:
    """The options of a plain fit that name columns. `xval` is accepted there, as `rpart` takes it."""
    xval = options.get("xval")
    if not (xval is None or (isinstance(xval, Real | np.bool_) and xval == 0)):
        has_own = learner.name in ("boosting", "bagging")
        instead = f"{learner.name}_cv" if has_own else f"grid_search with model={learner.name!r}"
        warn(f"xval has no effect on the trees of an ensemble; {instead} cross-validates one")
    return {
        name: options[name] for name in ("weights", "subset", "xval") if isinstance(options.get(name), str)
    }


def check_classes(schema: Schema, caller: str, for_regression: str) -> None:
    """For those who read any response as classes, which is seldom meant for a measurement."""
    if schema.declared or schema.response_name.removeprefix("as.").startswith(("factor(", "ordered(")):
        return
    numbers = [label for label in schema.classes if isinstance(label, int | float)]
    has_fractions = any(number % 1 for number in numbers)
    if has_fractions or len(numbers) > _MOST_NUMBERED_CLASSES:
        holds = "fractions" if has_fractions else f"{len(numbers):,} different numbers"
        raise ValueError(
            f"{caller} predicts classes, but the response {schema.response_name!r} holds {holds}: use "
            f"{for_regression} for regression, or method='class' if each value is a class"
        )
