"""The decisions that rows really take in one tree."""

from typing import Any

import numpy as np
import pandas as pd

from gputree.engine import forest
from gputree.explanation.subjects import decode, read_rows
from gputree.tree import numbers, tables
from gputree.tree.state import State
from gputree_kernels.compiling import entry
from gputree_kernels.records import LEFT, NOWHERE
from gputree_kernels.rules.routing import fall_back, side_of

_PRIMARY, _SURROGATE, _MAJORITY = range(3)
# `split` is the one that decided; for the majority, the primary.
_DECISION = np.dtype([(name, np.int64) for name in ("row", "node", "split", "by", "side")])


@entry
def _follow(
    nodes: np.ndarray,
    splits: np.ndarray,
    sides: np.ndarray,
    x: np.ndarray,
    ends: np.ndarray,
    found: np.ndarray,
) -> None:
    """List the decisions that take each row from the root to its end."""
    n_found = 0
    for row in range(len(ends)):
        node = 0
        while node != ends[row]:
            record, decision = nodes[node], found[n_found]
            split, by = record.first_split + 0, _PRIMARY
            side = side_of(splits[split], sides, x[row + splits[split].variable * len(ends)])
            if side == NOWHERE:
                side, surrogate = fall_back(record, splits, sides, x, row, len(ends))
                by = _MAJORITY if surrogate < 0 else _SURROGATE
                split = split if surrogate < 0 else surrogate
            decision.row = row
            decision.node = node
            decision.split = split
            decision.by = by
            decision.side = side
            n_found += 1
            node = record.left if side == LEFT else record.right


def table(state: State, data: Any) -> pd.DataFrame:
    trees, variables = state.trees, state.schema.variables
    x, index = read_rows(state, data)
    ends = forest.find_ends(trees, x)[0]
    depths = np.frexp(state.numbers[ends])[1] - 1  # a node's number has a bit for each decision above it
    found = np.empty(depths.sum(dtype=np.int64), _DECISION)
    _follow(trees.nodes, trees.splits, trees.sides, x.flatten(), ends, found)

    deciders = trees.splits["variable"][found["split"]]
    encoded, values = x[deciders, found["row"]], np.empty(len(found), object)
    for at, own in pd.Series(deciders).groupby(deciders).indices.items():
        values[own] = decode(variables[at], encoded[own])
    columns = {
        "row": index.to_flat_index()[found["row"]],
        "node": state.numbers[found["node"]],
        "var": pd.Index([variable.name for variable in variables])[deciders],
        "value": pd.Series(values, dtype=object),
        "by": pd.Index(["primary", "surrogate", "majority"])[found["by"]],
        "side": pd.Index(["right", "left"])[(found["side"] == LEFT).astype(np.intp)],
        "condition": _conditions(state, found, encoded),
    }
    return pd.DataFrame(columns)


def _conditions(state: State, found: np.ndarray, encoded: np.ndarray) -> pd.Index:
    """What held of each decision's value. A cut is rounded unless that would put the value across it."""
    cuts = state.trees.splits["cut"]
    rounded = np.array([float(f"{cut:.{numbers.DIGITS}g}") for cut in cuts.tolist()])
    is_close = (encoded < cuts[found["split"]]) != (encoded < rounded[found["split"]])
    sides = np.where(found["by"] == _MAJORITY, NOWHERE, found["side"])
    cases = pd.DataFrame(
        {"split": found["split"], "side": sides, "gap": np.isnan(encoded), "exact": is_close}
    )
    codes = cases.groupby(list(cases), sort=False).ngroup().to_numpy()
    texts = [_condition(state, *case) for case in cases.drop_duplicates().itertuples(index=False)]
    return pd.Index(texts, dtype=str)[codes]


def _condition(state: State, position: int, side: int, is_missing: bool, exact: bool) -> str:
    split = state.trees.splits[position]
    variable, cut = state.schema.variables[split["variable"]], float(split["cut"])
    if is_missing:
        return f"{variable.name} is missing"
    if side == NOWHERE:
        return f"{variable.name} has a level that this node never saw"
    if variable.levels:
        return f"{variable.name} in {list(tables.levels_sent(state, split, side))}"
    if cut == -np.inf:
        return f"{variable.name} is not missing"
    is_low = side == split["low_side"]
    if variable.kind == "boolean":
        return f"{variable.name} is {not is_low}"
    shown = variable.format_cut(cut) or (repr(cut) if exact else numbers.general(cut))
    return f"{variable.name} {'<' if is_low else '>='} {shown}"
