"""rpart's text for a tree: branch labels, the listing and the cp table."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gputree.methods import Classes
from gputree.tree import numbers, tables
from gputree.tree.state import FEWEST_DIGITS, State
from gputree_kernels.records import LEFT, RIGHT

_TITLES = {
    "anova": "Regression tree:",
    "class": "Classification tree:",
    "poisson": "Rates regression tree:",
    "exp": "Survival regression tree:",
}


class Text(str):
    """A string that shows itself, without quotes, at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def cut_text(state: State, split: int, digits: int = numbers.DIGITS) -> str:
    """The cut of the split at a position, with more than `digits` where those would misplace a row."""
    record = state.trees.splits[split]
    cut = float(record["cut"])
    dated = state.schema.variables[record["variable"]].format_cut(cut)
    return dated or numbers.general(cut, max(digits, int(state.cut_digits[split])))


def branch_labels(state: State, digits: int = numbers.DIGITS) -> list[str]:
    """For each node in preorder, the condition that leads to it: `root`, `x< 2.5`, `x>=2.5` or `g=a,b`."""
    nodes = state.trees.nodes
    labels = ["root"] * len(nodes)
    for left, right, split in nodes[["left", "right", "first_split"]][nodes["left"] >= 0].tolist():
        record = state.trees.splits[split]
        variable = state.schema.variables[record["variable"]]
        for child, side in ((left, LEFT), (right, RIGHT)):
            if variable.levels:
                condition = "=" + ",".join(map(str, tables.levels_sent(state, record, side)))
            else:
                condition = ("< " if side == record["low_side"] else ">=") + cut_text(state, split, digits)
            labels[child] = variable.name + condition
    return labels


def paths(state: State, nodes: Any, labels: list[str] | None = None) -> dict[int, list[str]]:
    """The labels from the root down to each of some nodes."""
    labels, parents = labels or branch_labels(state, FEWEST_DIGITS), state.trees.nodes["parent"]

    def down_to(node: int) -> list[str]:
        return [] if node < 0 else [*down_to(parents[node]), labels[node]]

    return {int(state.numbers[node]): down_to(node) for node in state.locate(nodes)}


def count_line(state: State) -> str:
    n, dropped = state.trees.nodes["n"][0], state.n_dropped
    return f"n={n} ({observations(dropped)} deleted due to missingness)" if dropped else f"n= {n} "


def observations(count: int) -> str:
    return f"{count} observation{'s' * (count != 1)}"


def call_line(state: State) -> str:
    return f"rpart(formula = {state.schema.formula})"


def cp_lines(state: State, digits: int) -> list[str]:
    names = (name.replace("_", " ") for name in tables.CP_COLUMNS)
    return numbers.table_lines(dict(zip(names, state.cptable.T, strict=False)), digits)


def _value_texts(state: State) -> Iterable[str]:
    if not isinstance(state.criterion, Classes):
        return numbers.rounded(state.trees.nodes["value"])
    shares = state.criterion.probabilities(state.trees.totals)
    width, flat = shares.shape[1], shares.ravel().tolist()
    if width < 5:
        texts = numbers.aligned(flat, least_decimals=numbers.DIGITS)
    else:
        texts = [numbers.general(share, 2) for share in flat]
    return (
        f"{label} ({' '.join(texts[node * width : (node + 1) * width])})"
        for node, label in enumerate(tables.values(state))
    )


def listing(state: State) -> str:
    """A line for each node, indented by depth."""
    nodes = state.trees.nodes
    legend = "loss, yval, (yprob)" if isinstance(state.criterion, Classes) else "deviance, yval"
    lines = [count_line(state), "", f"node), split, n, {legend}", "      * denotes terminal node", ""]
    width = len(str(state.numbers.max()))
    for number, (depth, n, left), label, risk, value in zip(
        state.numbers.tolist(),
        nodes[["depth", "n", "left"]].tolist(),
        branch_labels(state),
        numbers.rounded(nodes["risk"]),
        _value_texts(state),
        strict=True,
    ):
        lines.append(f"{'  ' * depth}{number:>{width}}) {label} {n} {risk} {value} {' *'[left < 0]}")
    return "\n".join(lines)


def cp_report(state: State) -> Text:
    """What rpart's printcp shows."""
    root, digits = state.trees.nodes[0], 5
    used = np.unique(state.trees.splits["variable"][state.split_roles == 0])
    risk, mean = (numbers.aligned([value], digits)[0] for value in (root["risk"], root["risk"] / root["n"]))
    lines = [
        "",
        _TITLES.get(state.criterion.name, "User-defined tree:"),
        call_line(state),
        "",
        "Variables actually used in tree construction:",
        *numbers.vector_lines(sorted(state.schema.variables[code].name for code in used)),
        "",
        f"Root node error: {risk}/{root['n']} = {mean}",
        "",
        count_line(state),
        "",
        *cp_lines(state, digits),
    ]
    return Text("\n".join(lines))
