"""rpart's text for a tree: branch labels, the listing and the cp table."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gputree.methods import Classes
from gputree.tree import numbers, tables
from gputree.tree.cut_digits import FEWEST_DIGITS
from gputree.tree.state import State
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


def cut_texts(state: State, splits: np.ndarray | list[int], digits: int = numbers.DIGITS) -> list[str]:
    """The cuts of the splits at some positions, with more than `digits` where those would misplace a row."""
    records, variables = state.trees.splits[splits], state.schema.variables
    counts = state.cut_digits[splits].tolist()
    return [
        variables[code].format_cut(cut) or numbers.general(cut, max(digits, count))
        for (code, cut), count in zip(records[["variable", "cut"]].tolist(), counts, strict=True)
    ]


def branch_labels(state: State, digits: int = numbers.DIGITS) -> list[str]:
    """For each node in preorder, the condition that leads to it: `root`, `x< 2.5`, `x>=2.5` or `g=a,b`."""
    nodes, splits, names = state.trees.nodes, state.trees.splits, tables.split_names(state)
    inner = nodes[nodes["left"] >= 0]
    on_factor = state.on_factor[inner["first_split"]]
    labels = np.full(len(nodes), "root", object)
    for left, right, split in inner[on_factor][["left", "right", "first_split"]].tolist():
        for child, side in ((left, LEFT), (right, RIGHT)):
            levels = tables.levels_sent(state, splits[split], side)
            labels[child] = f"{names[split]}={','.join(map(str, levels))}"
    cutting = inner[~on_factor]
    primaries = cutting["first_split"]
    cuts = np.array(cut_texts(state, primaries, digits), object)
    for children, side in ((cutting["left"], LEFT), (cutting["right"], RIGHT)):
        labels[children] = (
            names[primaries] + np.where(splits["low_side"][primaries] == side, "< ", ">=") + cuts
        )
    return labels.tolist()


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
    width, flat = shares.shape[1], shares.ravel()
    if width < 5:
        texts = numbers.aligned(flat, least_decimals=numbers.DIGITS)
    else:
        texts = [numbers.general(share, 2) for share in flat.tolist()]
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
