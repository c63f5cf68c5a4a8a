"""`boosting`, `bagging` and `autoprune`: from a table and options to a fitted model."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gputree import checks
from gputree.data.design import prepare
from gputree.engine.control import TREE_OPTIONS
from gputree.engine.devices import Resources
from gputree.ensemble.growing import Job
from gputree.ensemble.model import Ensemble, one_device, run
from gputree.ensemble.samples import read_samples
from gputree.ensemble.settings import OPTIONS, Settings, check_classes, ensemble_method, read_settings
from gputree.ensemble.state import Training
from gputree.limits import MAX_ROWS
from gputree.methods import method_name
from gputree.notices import warn
from gputree.tree.fitting import fit_tree, named
from gputree.tree.model import Tree

_RESOURCES = tuple(vars(Resources()))
_SHARED = frozenset({"method", "weights", "subset", "xval", *_RESOURCES})


def boosting(
    formula: Any,
    data: Any,
    *,
    mfinal: int = 100,
    coeflearn: str = "breiman",
    boos: bool = True,
    learning_rate: float = 1.0,
    validation: Any = None,
    patience: int | None = None,
    **options: Any,
) -> Ensemble:
    """Boost classification trees: `boosting("y ~ .", table)` or `boosting(X, y)`.

    mfinal: the number of trees.
    coeflearn: "breiman" or "freund" for AdaBoost.M1, or "zhu" for SAMME.
    boos: grow each tree on a weighted resample; if False, on all rows with weights.
    learning_rate: multiplies each tree's say, and so the strength of the reweighting.
    validation: a table, or `(X, y)`. The size with the least error on it becomes the default.
    patience: stop once so many trees in a row have not lowered that error.

    The other options are those of `rpart`. Ctrl-C raises `Interrupted`, which holds the trees so far.
    """
    options |= {"mfinal": mfinal, "coeflearn": coeflearn, "boos": boos, "learning_rate": learning_rate}
    training, settings = read_call("boosting", formula, data, options, ("validation", "patience"))
    return run(Job(training, settings, _columns(options)), validation, patience)


def bagging(
    formula: Any,
    data: Any,
    *,
    mfinal: int | None = None,
    samples: Any = None,
    client: Any = None,
    **options: Any,
) -> Ensemble:
    """Bag class, regression or rate trees: `bagging("y ~ .", table)` or `bagging(X, y)`.

    mfinal: the number of trees; by default 100, or one for each of `samples`.
    samples: for each tree, the positions of its rows in the table, in place of random draws.
    client: a Dask client, over whose workers the trees are spread.

    The other options are those of `rpart`. Ctrl-C raises `Interrupted`, which holds the trees so far.
    """
    options["mfinal"] = mfinal
    training, settings = read_call("bagging", formula, data, options, ("samples", "client"), client)
    given = None if samples is None else read_samples(samples, training.design)
    if given is not None and mfinal is None:
        settings = replace(settings, mfinal=len(given))
    return run(Job(training, settings, _columns(options), given=given, client=client))


def autoprune(formula: Any, data: Any, **options: Any) -> Tree:
    """Grow a full classification tree, and prune it by leave-one-out error and the 1-SE rule.

    The options are those of `rpart`. On a large table give `xval=10`: the default grows a tree per row.
    """
    checks.known_options(options, TREE_OPTIONS | _SHARED | {"seed"})
    given = {name: value for name, value in options.items() if value is not None}
    resources = Resources(**{name: given.pop(name) for name in _RESOURCES if name in given})
    choice = {name: given.pop(name, None) for name in ("weights", "subset")}
    method = given.pop("method", "class")
    design = prepare(formula, data, method=method_name(method), exclude=named(given.get("xval")), **choice)
    if options.get("method") is None:
        check_classes(design.schema, "autoprune")
    defaults = {"cp": -1, "xval": MAX_ROWS, "seed": 0} | ({} if "minbucket" in given else {"minsplit": 1})
    return fit_tree(design, method, defaults | given, resources).prune("1se")


def read_call(
    model: str,
    formula: Any,
    data: Any,
    options: dict[str, Any],
    own: Collection[str] = (),
    client: Any = None,
) -> tuple[Training, Settings]:
    """Check the keywords that all ensembles take, and read the table. `own` names the caller's others."""
    checks.known_options(options, OPTIONS[model] | _SHARED | set(own))
    resources = one_device(
        client, **{name: options.get(name, getattr(Resources, name)) for name in _RESOURCES}
    )
    choice = {name: options.get(name) for name in ("weights", "subset")}
    method = options.get("method")
    design = prepare(
        formula, data, method=ensemble_method(model, method), exclude=named(options.get("xval")), **choice
    )
    if model == "boosting" and method is None:
        check_classes(design.schema)
    rest = {name: value for name, value in options.items() if name not in _SHARED}
    settings = read_settings(model, rest, design.schema.variables, method)
    return Training(design, resources, deepcopy(choice)), settings


def _columns(options: dict[str, Any]) -> dict[str, str]:
    """The options of a plain fit that name columns. `xval` is accepted there, as `rpart` takes it."""
    xval = options.get("xval")
    if not (xval is None or (isinstance(xval, Real | np.bool_) and xval == 0)):
        warn("xval has no effect on the trees of an ensemble; boosting_cv and bagging_cv cross-validate one")
    return {
        name: options[name] for name in ("weights", "subset", "xval") if isinstance(options.get(name), str)
    }
