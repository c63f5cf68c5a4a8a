"""`rpart` and `rpart_batch`: from a table and options to fitted trees."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design, check_subset, check_weights, prepare
from gputree.engine.control import TREE_OPTIONS, read_options
from gputree.engine.devices import Resources
from gputree.engine.folds import check_seed, read_tree_folds
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.engine.validation import Request, fit_all
from gputree.methods import Classes, Method, fit_criterion, method_name
from gputree.notices import warn
from gputree.options import BatchOptions, TreeOptions
from gputree.tree.model import Tree
from gputree.tree.state import State, Training
from gputree_kernels.inputs import Trees

_OWN_OPTIONS = TREE_OPTIONS | {"weights", "subset", "xval", "seed"}


def rpart(
    formula: Any,
    data: Any,
    *,
    method: str | Method | None = None,
    weights: Any = None,
    subset: Any = None,
    xval: Any = 10,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    memory: float | None = None,
    progress: bool | str = "auto",
    **options: Unpack[TreeOptions],
) -> Tree:
    """Fit and cross-validate one tree: `rpart("y ~ .", table)` or `rpart(X, y)`.

    method: "anova", "class", "poisson", "exp" or a `Method`; by default the response decides.
    weights, subset: an array or a column name; `subset` is a boolean mask.
    xval: a number of folds, drawn from `seed`, a label per row, a splitter, or (train, test) pairs.
    device, threads, memory: where to run, and a budget in bytes. They never change the result.

    The other options are rpart's: minsplit, minbucket, cp, maxdepth, maxcompete, maxsurrogate,
    usesurrogate, surrogatestyle and cost; split, prior and loss for classes; shrink and xval_loss
    for rates; and also factor_surrogates and max_exact_levels. See docs/options.md.
    """
    checks.known_options(options, _OWN_OPTIONS | {"method", "device", "threads", "memory", "progress"})
    resources = Resources(device, threads, memory, progress)
    design = prepare(
        formula, data, method=method_name(method), weights=weights, subset=subset, exclude=named(xval)
    )
    return fit_tree(design, method, dict(options, xval=xval, seed=seed), resources)


def fit_tree(design: Design, method: Any, options: dict[str, Any], resources: Resources) -> Tree:
    """`rpart` on a table that has been read. The options include `xval` and `seed`."""
    (state,) = _fit(design, method, [options], resources)
    if len(state.trees.nodes) == 1:
        warn(f"the tree is only a root: {why_unsplit(state)}")
    return Tree(state)


def rpart_batch(
    formula: Any,
    data: Any,
    trees: Sequence[Mapping[str, Any]],
    *,
    method: str | Method | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: float | None = None,
    progress: bool | str = "auto",
    **options: Unpack[BatchOptions],
) -> list[Tree]:
    """Fit many trees to one table at once. Each is what `rpart` gives for its options.

    Each entry of `trees` holds one tree's options, `weights`, `subset`, `xval` and `seed` among them.
    They override those given as keywords. All trees share the table's classes and factor levels.
    """
    resources = Resources(device, threads, memory, progress)
    listed = list(trees) if isinstance(trees, Iterable) else None
    if (
        listed is None
        or isinstance(trees, Mapping | str)
        or not all(isinstance(own, Mapping) for own in listed)
    ):
        raise TypeError("trees must be a list with a dict of options for each tree")
    entries = [{"xval": 10, "seed": 0, **options, **own} for own in listed]
    for entry in entries:
        checks.known_options(entry, _OWN_OPTIONS)
    columns = named(*(entry.get(name) for entry in entries for name in ("weights", "subset", "xval")))
    design = prepare(formula, data, method=method_name(method), exclude=columns)
    states = _fit(design, method, entries, resources) if entries else []
    if roots := [index for index, state in enumerate(states) if len(state.trees.nodes) == 1]:
        warn(
            f"{len(roots)} of the trees are only a root; for tree {roots[0]}, {why_unsplit(states[roots[0]])}"
        )
    return [Tree(state) for state in states]


def named(*options: Any) -> list[str]:
    """Those of some options that name columns, which are then not predictors."""
    return list(dict.fromkeys(option for option in options if isinstance(option, str)))


def _fit(design: Design, method: Any, entries: list[dict[str, Any]], resources: Resources) -> list[State]:
    requests = _read_requests(design, method, entries)
    n_trees = sum(1 + len(request.shares) for request in requests)
    engine = Engine(design, resources, requests[0].control, requests[0].criterion, n_trees)
    with Progress(resources.progress, n_trees, "tree") as progress:
        fits = fit_all(engine, requests, progress)
    warn_if_inexact([fit.trees for fit in fits], design)
    return [
        State(
            fit.trees, design.schema, request.criterion, request.control, fit.table(), engine.backend.name,
            design.n_dropped, Training(design, request, resources, entry["seed"]),
        )
        for fit, request, entry in zip(fits, requests, entries, strict=True)
    ]  # fmt: skip


def _read_requests(design: Design, method: Any, entries: list[dict[str, Any]]) -> list[Request]:
    made: dict[tuple[Any, ...], Any] = {}

    def once(make: Any, *arguments: Any) -> Any:
        """Trees that are given the same objects share what is made of them, here and on the device."""
        key = (make, *map(id, arguments))
        if key not in made:
            made[key] = make(*arguments), arguments
        return made[key][0]

    def read_weights(given: Any, members: np.ndarray | None) -> np.ndarray | None:
        if given is None:
            return design.weights
        values = once(design.per_row, given, "weights")
        if members is not None and (unused := pd.isna(values) & ~members).any():
            values = np.where(unused, 1, values)
        return once(check_weights, values)

    def read_subset(given: Any) -> np.ndarray | None:
        return None if given is None else check_subset(design.per_row(given, "subset"))

    def read_criterion(weights: Any, members: Any, *pairs: Any) -> Any:
        if weights is not None and members is not None and not weights[members].any():
            raise ValueError("weights are all zero in the rows of a subset")
        return fit_criterion(
            method, design, dict(zip(pairs[::2], pairs[1::2], strict=True)), weights, members
        )

    def read(entry: dict[str, Any]) -> Request:
        options = {name: entry[name] for name in entry.keys() & TREE_OPTIONS}
        control, parameters = read_options(options, design.schema.variables)
        members = once(read_subset, entry.get("subset"))
        weights = once(read_weights, entry.get("weights"), members)
        criterion = once(read_criterion, weights, members, *chain.from_iterable(parameters.items()))
        xval = once(list, entry["xval"]) if isinstance(entry["xval"], Iterator) else entry["xval"]
        folds = once(read_tree_folds, design, xval, once(check_seed, entry["seed"]), members)
        return Request(control, criterion, weights, members, folds if criterion.can_score else None)

    requests: list[Request] = []
    try:
        requests.extend(map(read, entries))
    except (TypeError, ValueError) as error:
        if len(entries) > 1:
            error.args = (f"trees[{len(requests)}]: {error}",)
        raise
    finally:
        made.clear()  # its keys refer back to it, which would hold the table until a garbage collection
    return requests


def warn_if_inexact(forests: Sequence[Trees], design: Design) -> None:
    """Say once which factors had too many levels for an exhaustive search."""
    found = {
        code for trees in forests for code in trees.splits["variable"][trees.splits["exact"] == 0].tolist()
    }
    if found:
        names = ", ".join(repr(design.schema.variables[code].name) for code in sorted(found))
        warn(
            f"some splits on {names} come from a heuristic, as more than max_exact_levels "
            "levels were present; they have exact=False in splits"
        )


def why_unsplit(state: State) -> str:
    """The reason that a tree has no split, and what would help."""
    root, control = state.trees.nodes[0], state.control
    is_class = isinstance(state.criterion, Classes)
    if is_class and np.count_nonzero(state.trees.totals[0]) == 1:
        return f"every row has the class {state.schema.classes[int(root.value)]!r}"
    if root.risk == 0:
        return "the response does not vary"
    if root.n < max(control.minsplit, 2 * control.minbucket):
        return f"{root.n} rows are too few for minsplit={control.minsplit} and minbucket={control.minbucket}"
    if control.cp >= 1:
        return f"no split can gain more than cp={control.cp:g} of the root's error"
    if root.complexity == control.cp * root.risk and control.cp != 0:
        return f"no predictor improves on it with at least minbucket={control.minbucket} rows on each side"
    if is_class and root.complexity <= 1e-13 * root.risk:
        return "no split changes the predicted class; a prior, a loss matrix or a negative cp would help"
    return f"no split gains more than cp={control.cp:g} of the root's error; a smaller cp may help"
