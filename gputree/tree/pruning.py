"""Smaller trees: by cp, by hand, by Breiman's weakest links, and by a test set."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree import checks
from gputree.engine import cptable, forest
from gputree.methods import Classes
from gputree.tree.state import State
from gputree_kernels.rules.arithmetic import TOLERANCE

RULES = ("1se", "min")
_NOISE = 1e-13  # of a node's risk: a split that saves less saves nothing


def prune(state: State, cp: float | str) -> State:
    """The tree of the first row of the cp table whose CP is at most `cp`, or of the row that a rule picks."""
    table = state.cptable
    if isinstance(cp, str):
        row = choose_row(table, checks.choice("cp", cp, RULES))
        cp = float(table[row, 0])
    else:
        cp = checks.number("cp", cp)
        row = int(np.count_nonzero(cptable.first_pruning(table[:-1, 0], np.array([cp])) == 0))
    if row == len(table) - 1:
        return state
    table = table[: row + 1].copy()
    table[row, 0] = cp
    nodes = state.trees.nodes
    ranked = np.argsort(np.where(nodes["left"] >= 0, -nodes["complexity"], np.inf), kind="stable")
    inner = np.zeros(len(nodes), bool)
    inner[ranked[: int(table[row, 1])]] = True
    return replace(_keep(state, inner), cptable=table)


def choose_row(table: np.ndarray, rule: str) -> int:
    """The position of the first row whose xerror is the least, or for "1se" within its xstd of that."""
    if len(table) == 1:
        return 0
    if table.shape[1] < 5:
        raise ValueError(
            f"cp={rule!r} needs xerror, which this tree lacks: fit it with xval, or give a number"
        )
    errors = table[:, 3]
    best = _first_least(errors)
    spread = np.nan_to_num(table[best, 4]) if rule == "1se" else 0
    return _first_least(np.maximum(errors, errors[best] + spread))


def _first_least(values: np.ndarray) -> int:
    least = float(values.min())
    return int(np.argmax(values <= least + TOLERANCE * abs(least)))


def snip(state: State, positions: np.ndarray) -> State:
    """Make leaves of some nodes. The cp table is counted again, and loses the xerror of the old tree."""
    inner = state.trees.nodes["left"] >= 0
    if not inner[positions].any():
        return state
    inner[positions] = False
    kept = _keep(state, inner)
    nodes = kept.trees.nodes
    values, n_splits, risks = cptable.prunings(nodes, state.cptable[-1, 0] * nodes["risk"][0])
    return replace(kept, cptable=np.column_stack([values / risks[0], n_splits, risks / risks[0]]))


def _keep(state: State, inner: np.ndarray) -> State:
    """The state without what lies below a node that is not marked `inner`. Its cp table is stale."""
    kept = replace(state, trees=forest.select(state.trees, inner=inner), known_digits=None)
    if state.known_digits is None:
        return kept
    standing = np.isin(state.numbers, kept.numbers)
    baseline = state.known_baseline and state.known_baseline.pruned(state.trees.nodes["value"], standing)
    digits = state.known_digits[(standing & inner)[state.split_nodes]]
    return replace(kept, known_digits=digits, known_baseline=baseline)


class _Step(NamedTuple):
    node: int  # the position snipped to reach this tree
    alpha: float
    nsplit: int
    risk: float


def _weakest_steps(state: State) -> list[_Step]:
    nodes = state.trees.nodes
    left, right, parent = (nodes[name].tolist() for name in ("left", "right", "parent"))
    own, stay = nodes["risk"].tolist(), nodes["stay_risk"].tolist()
    risks, n_splits = own.copy(), [0] * len(nodes)  # of each node's subtree as it stands
    inner = np.flatnonzero(nodes["left"] >= 0)
    rank = np.cumsum(nodes["left"] >= 0).tolist()  # among inner nodes, from 1
    strengths = np.empty(len(inner))

    def update(node: int) -> None:
        risks[node] = risks[left[node]] + risks[right[node]] + stay[node]
        n_splits[node] = n_splits[left[node]] + n_splits[right[node]] + 1
        saved = own[node] - risks[node]
        strengths[rank[node] - 1] = saved / n_splits[node] if abs(saved) > _NOISE * own[node] else 0.0

    for node in reversed(inner.tolist()):
        update(node)
    steps = [_Step(-1, 0.0, n_splits[0], risks[0])]
    while n_splits[0]:
        at = _first_least(strengths)
        weakest, alpha = int(inner[at]), strengths[at] / nodes["weight"][0]
        strengths[at : rank[state.subtree_stops[weakest] - 1]] = np.inf
        risks[weakest], n_splits[weakest], node = own[weakest], 0, weakest
        while (node := parent[node]) >= 0:
            update(node)
        steps.append(_Step(weakest, alpha, n_splits[0], risks[0]))
    return steps


def weakest_links(state: State) -> pd.DataFrame:
    table = pd.DataFrame(_weakest_steps(state))
    return table.assign(node=pd.array([None, *state.numbers[table["node"][1:]].tolist()], "Int64"))


def prune_on(state: State, test: Any, y: Any) -> State:
    """The smallest tree of Breiman's sequence with the least mean loss plus standard error on `test`."""
    x, _ = state.encode(test)
    observed, rows = _read_test_response(state, test, y)
    snipped = np.array([step.node for step in _weakest_steps(state)[1:]], np.intp)
    # With each node's last step as its complexity, the sequence is a list of prunings, root first.
    nodes = state.trees.nodes.copy()
    nodes["complexity"] = len(snipped)
    for step, node in reversed(list(enumerate(snipped.tolist(), start=1))):
        nodes["complexity"][node : state.subtree_stops[node]] = step
    trees, cuts = state.trees._replace(nodes=nodes), np.arange(len(snipped), -1, -1) + 0.5

    def moments(visitors: np.ndarray, visited: np.ndarray) -> list[np.ndarray]:
        losses = state.criterion.loss(observed, visitors, state.criterion.predicted(trees)[visited])
        return [losses, losses * losses]

    by_node = cptable.sum_by_node(trees, rows, forest.find_ends(trees, x, rows)[0], moments)
    sums = cptable.SumsByPruning(cuts, 2)
    sums.add(sums.place(trees, by_node, np.ones(1)))
    means, squares = sums.totals().T / len(rows)
    with np.errstate(invalid="ignore"):  # an infinite error has no spread
        scores = means + np.sqrt(np.fmax(squares - means * means, 0)) / math.sqrt(len(rows))
    return snip(state, snipped[: len(snipped) - _first_least(scores)])


def _read_test_response(state: State, test: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The response as the criterion takes it, and the rows that have one."""
    response, criterion = state.schema.encode_response(test, y), state.criterion
    observed = criterion.observe(response)
    gaps = np.isnan(response.values).any(axis=1)
    rows = np.flatnonzero(~(gaps if response.offset is None else gaps | np.isnan(response.offset)))
    if not len(rows):
        raise ValueError(f"the test data has no row with the response {state.schema.response_name!r}")
    if isinstance(criterion, Classes):
        # An unknown class is an error for every tree alike, unless errors have prices.
        unknown = observed[0][rows] < 0
        priced = criterion.losses is not None or (criterion.ratios != 1).any()
        if unknown.all() or (priced and unknown.any()):
            raise ValueError(
                f"the test data's {state.schema.response_name!r} has a class that the tree has never seen, "
                f"at position {rows[unknown.argmax()]}"
            )
    return observed, rows
