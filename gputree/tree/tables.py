"""A tree's pandas tables, in rpart's layout."""

from typing import Any

import numpy as np
import pandas as pd

from gputree.methods import Classes
from gputree.tree.state import State
from gputree_kernels.records import ANOVA, LEFT, RATE

ROLES = np.array(["primary", "competitor", "surrogate"], object)
CP_COLUMNS = ("CP", "nsplit", "rel_error", "xerror", "xstd")


def values(state: State) -> np.ndarray:
    """What each node predicts: a number, or a class's label."""
    value = state.trees.nodes["value"]
    if isinstance(state.criterion, Classes):
        return pd.Index(state.schema.classes).to_numpy()[value.astype(np.intp)]
    return value


def own_columns(state: State) -> dict[str, np.ndarray]:
    """The columns of `frame` that the method adds."""
    criterion, totals = state.criterion, state.trees.totals
    if isinstance(criterion, Classes):
        labels, shares = state.schema.classes, criterion.probabilities(totals)
        return (
            {f"count_{label}": column for label, column in zip(labels, totals.T, strict=True)}
            | {f"prob_{label}": column for label, column in zip(labels, shares.T, strict=True)}
            | {"nodeprob": (totals * criterion.ratios).sum(axis=1) / state.trees.nodes["weight"][0]}
        )
    if criterion.code == RATE:
        return {"events": totals[:, 0], "exposure": totals[:, 1]}
    return {f"label_{index}": totals[:, index] for index in range(1, totals.shape[1])}


def frame(state: State) -> pd.DataFrame:
    nodes, inner = state.trees.nodes, state.trees.nodes["left"] >= 0
    variables = np.full(len(nodes), -1)
    variables[inner] = state.trees.splits["variable"][nodes["first_split"][inner]]
    columns = {
        "var": np.array([*_names(state), "<leaf>"], object)[variables],
        "n": nodes["n"],
        "wt": nodes["weight"],
        "dev": nodes["risk"],
        "yval": values(state),
        "complexity": state.complexity,
        "ncompete": nodes["n_compete"].astype(np.int64),
        "nsurrogate": nodes["n_surrogate"].astype(np.int64),
    }
    return pd.DataFrame(columns | own_columns(state), index=pd.Index(state.numbers, name="node"))


def level_sides(state: State, split: Any) -> np.ndarray:
    """The side to which a split on an ordered or unordered factor sends each level."""
    n_levels = len(state.schema.variables[split["variable"]].levels)
    if split["first_side"] >= 0:
        return state.trees.sides[split["first_side"] :][:n_levels]
    return np.where(np.arange(n_levels) < split["cut"], split["low_side"], -split["low_side"])


def levels_sent(state: State, split: Any, side: int) -> tuple[Any, ...]:
    """The labels of the levels that a split sends to one side, in level order."""
    levels = state.schema.variables[split["variable"]].levels
    return tuple(levels[code] for code in np.flatnonzero(level_sides(state, split) == side))


def split_names(state: State) -> np.ndarray:
    """The name of each split's variable."""
    return np.array(_names(state), object)[state.trees.splits["variable"]]


def splits(state: State) -> pd.DataFrame:
    records, on_factor = state.trees.splits, state.on_factor
    left = np.array([">=", "<"], object)[(records["low_side"] == LEFT).astype(np.intp)]
    for index in on_factor.nonzero()[0]:
        left[index] = levels_sent(state, records[index], LEFT)
    columns = {
        "node": state.numbers[state.split_nodes],
        "role": ROLES[state.split_roles],
        "var": split_names(state),
        "threshold": np.where(on_factor, np.nan, records["cut"]),
        "left": pd.Series(left, dtype=object),
        "improve": records["improve"],
        "adj": records["adj"],
        "count": records["count"],
        "exact": records["exact"] != 0,
    }
    return pd.DataFrame(columns)


def cptable(state: State) -> pd.DataFrame:
    columns = dict(zip(CP_COLUMNS, state.cptable.T, strict=False))
    columns["nsplit"] = columns["nsplit"].astype(np.int64)
    return pd.DataFrame(columns, index=pd.RangeIndex(1, len(state.cptable) + 1))


def importance(state: State) -> pd.Series:
    """Each primary split's improvement, and for each surrogate that times its adjusted agreement."""
    nodes, records, owners = state.trees.nodes, state.trees.splits, state.split_nodes
    earned = records["improve"][nodes["first_split"][owners]] * np.where(
        state.split_roles == 0, 1, records["adj"]
    )
    if state.criterion.code == ANOVA:
        earned *= nodes["risk"][owners]
    totals = np.bincount(records["variable"], earned, len(state.schema.variables))
    series = pd.Series(totals, index=_names(state), name="importance", dtype=float)
    return series[totals > 0].sort_index().sort_values(ascending=False, kind="stable")


def _names(state: State) -> list[str]:
    return [variable.name for variable in state.schema.variables]
