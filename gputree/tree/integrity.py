"""What must hold of a model that was read from a file.

Compiled code has no bounds checks, so every index is checked here first. Each check works on the
whole flat forest at once, and relies on those before it.
"""

from typing import Any

import numpy as np

from gputree.data.schema import Schema
from gputree.limits import MAX_ROWS
from gputree.methods import Classes, Criterion, Custom, Poisson, Survival
from gputree.tree.archive import DamageError
from gputree_kernels.inputs import Trees
from gputree_kernels.records import LEFT, MAX_DEPTH, NOWHERE, RIGHT

_LARGEST = np.finfo(float).max
_RESPONSES = {
    "anova": ("numeric",),
    "class": ("factor",),
    "poisson": ("numeric", "counts"),
    "exp": ("survival",),
}


def require(what: str, *conditions: Any) -> None:
    if not all(np.all(condition) for condition in conditions):
        raise DamageError(f"invalid {what}")


def _within(values: np.ndarray, low: Any = -_LARGEST, high: Any = _LARGEST) -> np.ndarray:
    return (low <= values) & (values <= high)


def check_criterion(criterion: Criterion, schema: Schema) -> None:
    if not isinstance(criterion, Custom):
        require(
            "response for the method",
            schema.response_kind in _RESPONSES[criterion.name],
            schema.response_kind != "numeric" or schema.response_width == 1,
        )
    if isinstance(criterion, Classes):
        require("number of classes", criterion.n_totals == len(schema.classes))
        require("priors or losses", _within(criterion.numbers, 0), criterion.ratios.any())
    if isinstance(criterion, Survival):
        times = criterion.times
        require(
            "baseline hazard",
            len(times),
            _within(times),
            times[:-1] <= times[1:],
            _within(criterion.rates, 0),
        )


def check_trees(trees: Trees, schema: Schema, criterion: Criterion) -> None:
    _check_links(trees.nodes, trees.roots)
    _check_split_ranges(trees.nodes, len(trees.splits))
    _check_splits(trees, schema)
    _check_figures(trees, criterion)


def check_slim_trees(trees: Trees, schema: Schema, criterion: Criterion) -> None:
    """Their positions were worked out, or checked, as they were read. Only class trees have totals."""
    nodes, splits, n_totals = trees.nodes, trees.splits, trees.totals.shape[1]
    require("majority sides", _within(nodes["majority"], RIGHT, LEFT))
    require("node sizes", _within(nodes["weight"], 0), nodes["weight"][trees.roots] > 0)
    require("node values", _within(nodes["value"]))
    require("figures of splits", _within(splits["gain"]))
    on_values = (splits["first_side"] < 0) & (splits["cut"] != -np.inf)  # not missing against present
    _check_cuts(splits["cut"][on_values], splits["variable"][on_values], schema)
    if n_totals:
        require("node totals", isinstance(criterion, Classes), n_totals == criterion.n_totals)
        require("node totals", _within(trees.totals, 0))
        _check_classes(nodes["value"], n_totals)


def _check_links(nodes: np.ndarray, roots: np.ndarray) -> None:
    """Each tree is binary, in preorder, and starts where the one before it ends."""
    left, right, parent, depth = (nodes[name].copy() for name in ("left", "right", "parent", "depth"))
    inner, n_nodes = np.flatnonzero(left != -1), len(nodes)
    require("number of nodes", len(roots), n_nodes == len(roots) + 2 * len(inner))
    require("children", left[inner] == inner + 1, _within(right[inner], inner + 2, n_nodes - 1))
    require("children", right[left == -1] == -1)
    require("roots", np.array_equal(roots, np.flatnonzero(parent == -1)))
    require("depths", depth[roots] == 0, _within(depth, 0, MAX_DEPTH))
    for children in (left[inner], right[inner]):
        require("parents", parent[children] == inner)
        require("depths", depth[children] == depth[inner] + 1)
    last = np.where(left == -1, np.arange(n_nodes), right)
    for _ in range(MAX_DEPTH.bit_length()):  # each pass doubles the reach, down to a subtree's last node
        last = last[last]
    require("order of nodes", right[inner] == last[inner + 1] + 1)
    require("order of trees", np.append(roots, n_nodes) == np.append(0, last[roots] + 1))


def _check_split_ranges(nodes: np.ndarray, n_splits: int) -> None:
    """The nodes' splits follow one another, and a leaf has none."""
    inner = nodes["left"] >= 0
    competitors, surrogates = (nodes[name].astype(np.int64) for name in ("n_compete", "n_surrogate"))
    counts = inner + competitors + surrogates
    require("numbers of splits", competitors >= 0, _within(nodes["n_fallback"], 0, surrogates))
    require("numbers of splits", counts[~inner] == 0, counts.sum() == n_splits)
    require("positions of splits", nodes["first_split"] == counts.cumsum() - counts)
    require("majority sides", _within(nodes["majority"], RIGHT, LEFT))


def _check_splits(trees: Trees, schema: Schema) -> None:
    splits, variables = trees.splits, trees.splits["variable"].copy()
    require("split variables", _within(variables, 0, len(schema.variables) - 1))
    counts = trees.n_levels[variables]
    require("positions of sides", splits["first_side"] == np.where(counts, counts.cumsum() - counts, -1))
    require("sides", counts.sum() == len(trees.sides), _within(trees.sides, RIGHT, LEFT))
    require("sides", _within(splits["low_side"], RIGHT, LEFT), (splits["low_side"] != NOWHERE) | (counts > 0))
    _check_cuts(splits["cut"][counts == 0], variables[counts == 0], schema)
    require("figures of splits", _within(splits["count"], 0, MAX_ROWS), _within(splits["exact"], 0, 1))
    require("figures of splits", _within(splits["improve"]), _within(splits["adj"]))


def _check_cuts(cuts: np.ndarray, variables: np.ndarray, schema: Schema) -> None:
    bounds = np.array(
        [
            (0.5, len(variable.levels) - 1.5) if variable.kind in ("factor", "ordered") else (-np.inf, np.inf)
            for variable in schema.variables
        ]
    )
    require("cuts", _within(cuts, *bounds[variables].T))


def _check_figures(trees: Trees, criterion: Criterion) -> None:
    nodes, totals, values = trees.nodes, trees.totals, trees.nodes["value"]
    roots = nodes[trees.roots]
    require("node totals", totals.shape == (len(nodes), criterion.n_totals))
    require("node sizes", _within(nodes["n"], 1, MAX_ROWS), _within(nodes["weight"], 0), roots["weight"] > 0)
    require("risks", _within(nodes["risk"], 0), _within(nodes["stay_risk"]), ~np.isnan(nodes["complexity"]))
    require("risks", (roots["risk"] > 0) | (roots["left"] < 0))
    if not isinstance(criterion, Custom):  # a user's labels may be any floats
        require("node totals", _within(totals, 0))
        require("node values", _within(values, 0 if isinstance(criterion, Poisson) else -_LARGEST))
    if isinstance(criterion, Classes):
        _check_classes(values, criterion.n_totals)


def _check_classes(values: np.ndarray, n_classes: int) -> None:
    require("node classes", _within(values, 0, n_classes - 1), values == np.floor(values))


def check_cptable(table: np.ndarray, n_splits: int) -> None:
    """A root without risk has NaN for its relative figures, and a held-out loss may be infinite."""
    require("cp table", table.dtype == np.float64, table.shape[1:] in ((3,), (5,)), len(table))
    sizes = table[:, 1]
    require("cp table", sizes[0] == 0, sizes[:-1] < sizes[1:], sizes <= n_splits, sizes == np.floor(sizes))
    require("cp table", n_splits == 0 or (table[:-1, 0] >= table[1:, 0]), ~(table[:, 3:] < 0))
    require("cp table", n_splits == 0 or _within(table[:, 2]))
