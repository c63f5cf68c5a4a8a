"""One tree of a forest or of a gradient boosting model, seen alone."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.schema import Schema
from gputree.engine import slim
from gputree.engine.control import Control
from gputree.ensemble.additive import Additive
from gputree.methods import Anova, Classes
from gputree.tree import prediction, tables, text
from gputree.tree.model import Tree
from gputree.tree.state import State
from gputree_kernels.inputs import Trees
from gputree_kernels.records import LEFT, MAX_DEPTH, NODE, NOWHERE, SPLIT

_MOST_LINES = 64  # of the listing at a prompt


class SlimTree:
    """It has the members of `Tree` that need no row counts, risks or competitors, which are not kept.

    The values of a gradient boosting tree are its steps on the link scale, before its weight.
    """

    def __init__(self, model: Additive, position: int, schema: Schema) -> None:
        trees, criterion = _widened(slim.select(model.trees, [position])), model.criterion
        if not (isinstance(criterion, Classes) and trees.totals.shape[1]):
            criterion, schema = Anova(), replace(schema, class_labels=())
        self._state = State(trees, schema, criterion, Control(), np.empty((0, 3)), "", 0)
        self._searched_missing = model.link != "mean"  # as gradient boosting does, and a forest does not

    @property
    def frame(self) -> pd.DataFrame:
        """A row per node, in preorder: `var`, `wt`, `yval`, `nsurrogate` and the columns of classes."""
        return tables.frame(self._state).drop(columns=["n", "dev", "complexity", "ncompete"])

    @property
    def splits(self) -> pd.DataFrame:
        """Each inner node's primary split with its `gain`, and its surrogates."""
        splits = tables.splits(self._state)
        gains = splits["improve"].where(splits["role"] == "primary")
        return splits.drop(columns=["improve", "adj", "count", "exact"]).assign(gain=gains)

    def predict(self, data: Any, type: str | None = None) -> Any:
        """As `Tree.predict`."""
        return prediction.predict(self._state, data, type)

    def explain(self, data: Any) -> pd.DataFrame:
        """As `Tree.explain`."""
        from gputree.explanation import decisions

        return decisions.table(self._state, data)

    def path(self, nodes: Any) -> dict[int, list[str]]:
        """For each node, the branch labels from "root" down to it."""
        return text.paths(self._state, nodes, self._labels())

    def listing(self, maxdepth: int = MAX_DEPTH) -> str:
        """A line for each node down to a depth."""
        state, nodes = self._state, self._state.trees.nodes
        shown = np.flatnonzero(nodes["depth"] <= checks.whole("maxdepth", maxdepth, 0, MAX_DEPTH))
        labels, values = self._labels(), tables.values(state)
        lines = ["node), split, wt, yval", "      * denotes terminal node", ""]
        for node in shown.tolist():
            record, value = nodes[node], values[node] if state.schema.classes else f"{values[node]:.7g}"
            head = f"{'  ' * record['depth']}{state.numbers[node]}) {labels[node]}"
            lines.append(f"{head} {record['weight']:.7g} {value}{' *' * int(record['left'] < 0)}")
        if hidden := len(nodes) - len(shown):
            lines.append(f"... and {hidden:,} deeper nodes")
        return text.Text("\n".join(lines))

    def _labels(self) -> list[str]:
        """The condition that leads to each node. In gradient boosting it says where missing values go."""
        state, labels = self._state, text.branch_labels(self._state)
        if not self._searched_missing:
            return labels
        for node in state.trees.nodes[state.trees.nodes["left"] >= 0]:
            split = state.trees.splits[node["first_split"]]
            variable = state.schema.variables[split["variable"]]
            children = node["left"], node["right"]
            with_missing, other = children if node["majority"] == LEFT else children[::-1]
            if node["n_fallback"] or node["majority"] == NOWHERE:
                continue
            if variable.levels:
                only_missing = not tables.levels_sent(state, split, node["majority"])
            else:
                only_missing = split["cut"] == -np.inf
            if not only_missing:
                labels[with_missing] += " or missing"
                continue
            labels[with_missing] = f"{variable.name} is missing"
            if not variable.levels:  # a factor's label lists the levels that the node met
                labels[other] = f"{variable.name} is not missing"
        return labels

    def __repr__(self) -> str:
        lines_by_depth = np.bincount(self._state.trees.nodes["depth"]).cumsum()
        return str(self.listing(int(np.count_nonzero(lines_by_depth <= _MOST_LINES)) - 1))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tree, name):
            raise AttributeError(f"'SlimTree' object has no attribute {name!r}")
        raise AttributeError(
            f"{name} is not kept for the trees of a forest or of gradient boosting, which have only "
            "frame, splits, predict, explain, path and listing"
        )


def _widened(trees: Trees) -> Trees:
    """One slim tree in full records, with zeros for what was not kept."""
    nodes, splits = np.zeros(len(trees.nodes), NODE), np.zeros(len(trees.splits), SPLIT)
    for name in trees.nodes.dtype.names or ():
        nodes[name] = trees.nodes[name]
    for name in trees.splits.dtype.names or ():
        splits["improve" if name == "gain" else name] = trees.splits[name]
    nodes["n_surrogate"], nodes["parent"] = nodes["n_fallback"], -1
    level = np.zeros(1, np.intp)
    while len(parents := level[nodes["left"][level] >= 0]):
        level = np.concatenate([nodes["left"][parents], nodes["right"][parents]])
        nodes["parent"][level], nodes["depth"][level] = np.tile(parents, 2), nodes["depth"][parents[0]] + 1
    return trees._replace(nodes=nodes, splits=splits, totals=trees.totals.astype(np.float64))
