"""Each predictor's share in each prediction. shapley.py has the method."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import leggauss

from gputree.data.columns import to_label
from gputree.engine import budget
from gputree.engine.progress import Progress
from gputree.ensemble.additive import Additive
from gputree.ensemble.state import EnsembleState
from gputree.explanation import shapley
from gputree.explanation.subjects import Fitted, as_ensemble, read_rows
from gputree.methods import Classes
from gputree.tree.plots import plain
from gputree_kernels.records import MAX_DEPTH
from gputree_kernels.rules.descent import PROBABILITIES, VALUE
from gputree_kernels.threads import map_threads, stretches

BASE = "(base)"
_VISITS_PER_CALL = 2**24  # of a row to a node, for one column: short enough for Ctrl-C to be prompt
_MOST_ROWS_PER_CALL = 16 * shapley.BLOCK


def table(fitted: Fitted, data: Any, mfinal: Any, threads: Any) -> pd.DataFrame:
    state = as_ensemble(fitted)
    names = [variable.name for variable in state.schema.variables]
    if BASE in names:
        raise ValueError(
            f"a predictor is called {BASE!r}, which contributions need for a column of their own"
        )
    columns = pd.Index([*names, BASE])
    if state.model.width > 1 or state.model.term != VALUE:
        columns = pd.MultiIndex.from_product(
            [pd.Index(state.schema.classes), columns], names=["class", "var"]
        )
    x, index = read_rows(fitted, data)
    values = compute(state, x, mfinal, threads)
    if (offset := state.added_offset(data)) is not None:
        values[:, -1] += offset
    return pd.DataFrame(values.reshape(len(columns), len(index)).T, index, columns, copy=False)


def compute(state: EnsembleState, x: np.ndarray, mfinal: Any = None, threads: Any = None) -> np.ndarray:
    """Column x variable x row, with the base as one more variable."""
    model, size = state.model, state.size(mfinal)
    n_threads = (state.resources if threads is None else replace(state.resources, threads=threads)).n_threads
    compiled = _compiled(model, size)
    own_width = 1 if model.term == VALUE else model.width  # the columns that one tree adds to

    base, n_points = np.full(model.width, model.base, float), np.empty(len(compiled.scale), np.int64)
    shapley.survey(compiled, shapley.new_walk(own_width, 0, 0), base, n_points)
    result = np.zeros((model.width, len(x) + 1, x.shape[1]))
    result[:, -1] = base[:, None]

    def add(trees: np.ndarray, rule: np.ndarray, rows: range) -> None:
        row_bytes = 8 * MAX_DEPTH * own_width * rule.shape[1]
        block = len(budget.split(len(rows), row_bytes * n_threads, most=shapley.BLOCK)[0])
        walk = shapley.new_walk(own_width, rule.shape[1], block)
        own_x = x[:, rows.start : rows.stop].flatten()
        shapley.add_tree_values(compiled, trees, rule, walk, own_x, result, rows.start, rows.stop)

    # Every row meets the trees in the same order, so no result depends on the threads or the other rows.
    visits_per_tree = own_width * len(model.trees.nodes) // len(model.trees.roots)
    trees_per_call = max(_VISITS_PER_CALL // (shapley.BLOCK * visits_per_tree), 1)
    with Progress(state.resources.progress, int(np.count_nonzero(n_points)), "tree") as progress:
        for count in np.unique(n_points[n_points > 0]).tolist():
            alike, rule = np.flatnonzero(n_points == count), _quadrature(count)
            for part in stretches(len(alike), trees_per_call):
                pieces = _row_pieces(x.shape[1], len(part) * visits_per_tree, n_threads)
                map_threads(partial(add, alike[part.start : part.stop], rule), pieces, n_threads)
                progress.advance(len(part))
    return result


def class_position(state: EnsembleState, label: Any) -> int:
    """From a class, or its spelling."""
    schema, criterion = state.schema, state.model.criterion
    if not isinstance(criterion, Classes):
        raise ValueError(f"label picks a class, but the method is {criterion.name!r}")
    for spellings in (schema.class_labels, tuple(map(str, schema.classes))):
        if to_label(label) in spellings:
            return spellings.index(to_label(label))
    raise ValueError(f"label must be one of the classes {plain(list(schema.classes))}, not {label!r}")


def of_class(state: EnsembleState, by_column: Any, position: int) -> Any:
    """The contributions to one class. A logistic link has only those to the log odds of the second."""
    if state.model.link == "logistic":
        return by_column[0] if position else 0 - by_column[0]
    return by_column[position]


def _compiled(model: Additive, size: int) -> shapley.Model:
    """The first rounds. A link that only divides goes into the scale, so that values add up to its result."""
    trees, scale = model.trees, model.scale[: size * model.per_round]
    divisor = {"mean": size, "share": scale.sum() or 1}.get(model.link, 1)
    probabilities = model.node_probabilities if model.term == PROBABILITIES else np.empty((0, 0))
    arrays = trees.nodes, trees.splits, trees.sides, trees.roots, scale / divisor
    return shapley.Model(*arrays, model.term, model.width, probabilities)


@cache
def _quadrature(n_points: int) -> np.ndarray:
    """Gauss and Legendre's points from 0 to 1, and their weights."""
    points, weights = leggauss(n_points)
    return np.array([(points + 1) / 2, weights / 2])


def _row_pieces(n_rows: int, visits_per_row: int, n_threads: int) -> list[range]:
    n_blocks = max(_VISITS_PER_CALL // (shapley.BLOCK * visits_per_row), 1)
    per_thread = max(-(-n_rows // n_threads), shapley.BLOCK // 8)
    return stretches(n_rows, min(n_blocks * shapley.BLOCK, per_thread, _MOST_ROWS_PER_CALL))
