"""A tree's leaves as rules, in the language of `DataFrame.query`."""

import keyword
from typing import Any

import numpy as np
import pandas as pd

from gputree.data.formula import Expression
from gputree.tree import tables
from gputree.tree.state import State
from gputree_kernels.records import LEFT, RIGHT

_WRAPPERS = ("(", "I", "factor", "as.factor", "ordered", "as.ordered")
_FUNCTIONS = ("abs", "exp", "log", "log10", "log1p", "sqrt")
_OPERATORS = {"+": "+", "-": "-", "*": "*", "/": "/", "^": "**", "%%": "%", "%/%": "//"}


def table(state: State, missing: bool | None) -> pd.DataFrame:
    nodes, splits = state.trees.nodes, state.trees.splits
    # A node's conditions are keyed so that a tighter one on a variable replaces the one above it.
    conditions: dict[int, dict[Any, str]] = {0: {}}
    for node in np.flatnonzero(nodes["left"] >= 0).tolist():
        record, above = nodes[node], conditions.pop(node)
        primary = splits[record["first_split"]]
        fallbacks, majority = _fallbacks(state, record, missing)
        for child, side in ((record["left"], LEFT), (record["right"], RIGHT)):
            rule = "" if side == majority else None
            for split in reversed([primary, *fallbacks]):
                sent, undecided = _tests(state, split, side)
                rule = sent if rule is None else f"({sent} or {undecided}{rule and ' and ' + rule})"
            bound = primary["variable"], primary["first_side"] >= 0 or side == primary["low_side"]
            conditions[child] = above | {bound if rule == sent else node: str(rule)}
    leaves = np.flatnonzero(nodes["left"] < 0)
    columns = {
        "node": state.numbers[leaves],
        "prediction": tables.values(state)[leaves],
        "n": nodes["n"][leaves],
        "rule": [" and ".join(conditions[leaf].values()) or "True" for leaf in leaves.tolist()],
    }
    return pd.DataFrame(columns)


def _fallbacks(state: State, record: Any, missing: bool | None) -> tuple[np.ndarray, int | None]:
    """The surrogates and the majority that a rule mentions: all, none, or those that training rows used."""
    nodes, splits = state.trees.nodes, state.trees.splits
    surrogates = splits[record["first_split"] + 1 + record["n_compete"] :][: record["n_fallback"]]
    if missing is False:
        return surrogates[:0], None
    decided = splits["count"][record["first_split"]] + surrogates["count"].sum()
    if missing or decided < nodes["n"][record["left"]] + nodes["n"][record["right"]]:
        return surrogates, record["majority"]
    return surrogates[surrogates["count"] > 0], None


def _tests(state: State, split: Any, side: int) -> tuple[str, str]:
    """That a split sends a row to one side; and that it sends it to neither."""
    variable, term = state.schema.variables[split["variable"]], state.schema.terms[split["variable"]]
    name, low = _translate(term) or _quoted(variable.name), side == split["low_side"]
    gap = f"{name} != {name}" if name.endswith(")") else f"{name}.isna()"
    if variable.levels:
        sent, other = (list(tables.levels_sent(state, split, each)) for each in (side, -side))
        return f"{name} in {sent}", gap if variable.kind == "ordered" else f"{name} not in {sent + other}"
    if variable.kind == "boolean":
        return f"{name} == {not low}", gap
    cut = float(split["cut"])
    return f"{name} {'<' if low else '>='} {variable.format_cut(cut) or cut!r}", gap


def _translate(term: Expression) -> str | None:
    """An expression as pandas writes it, or None if pandas would compute something else."""
    if term.operation == "column":
        return _quoted(term.name)
    if term.operation == "constant":
        return repr(term.value) if type(term.value) in (int, float) else None
    parts = [part for part in map(_translate, term.arguments) if part]
    if len(parts) < len(term.arguments):
        return None
    if term.operation in _OPERATORS:
        symbol = _OPERATORS[term.operation]
        return f"({symbol}{parts[0]})" if len(parts) == 1 else f"({parts[0]} {symbol} {parts[1]})"
    if term.operation in _FUNCTIONS and len(parts) == 1:
        return f"{term.operation}({parts[0]})"
    return parts[0] if term.operation in _WRAPPERS else None


def _quoted(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name.replace('`', '``')}`"
