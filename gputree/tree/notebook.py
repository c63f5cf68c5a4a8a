"""A tree as an HTML table, for notebooks."""

from html import escape

import numpy as np

from gputree.methods import Classes
from gputree.tree import numbers, tables, text
from gputree.tree.state import State

_MOST_NODES = 127
_MOST_CHARACTERS = 120  # of a label, which may list thousands of levels
_VALUE_TITLES = {"anova": "mean", "class": "class", "poisson": "rate", "exp": "relative rate"}


def html(state: State) -> str:
    """A row per node, down to the depth that keeps the table short."""
    nodes, criterion = state.trees.nodes, state.criterion
    depth = np.count_nonzero(np.cumsum(np.bincount(nodes["depth"])) <= _MOST_NODES) - 1
    shown = np.flatnonzero(nodes["depth"] <= depth)
    labels, values = text.branch_labels(state), tables.values(state)
    columns = {"n": [f"{n:,}" for n in nodes["n"][shown]]}
    risks, title = _figures(nodes["risk"][shown]), _VALUE_TITLES.get(criterion.name, "value")
    if isinstance(criterion, Classes):
        shares = criterion.probabilities(state.trees.totals)[shown, nodes["value"][shown].astype(np.intp)]
        columns |= {"loss": risks, title: list(map(str, values[shown]))}
        columns["probability"] = [f"{share:.3f}" for share in shares]
    else:
        columns |= {"deviance": risks, title: _figures(values[shown])}
    rows = []
    for node, *cells in zip(shown, *columns.values(), strict=True):
        own_depth, is_leaf = nodes["depth"][node], nodes["left"][node] < 0
        mark = " *" if is_leaf else " &hellip;" * int(own_depth == depth)
        rows.append(
            f'<tr style="font-weight:{"bold" if is_leaf else "normal"}"><td>{state.numbers[node]}</td>'
            f'<td style="text-align:left;padding-left:{own_depth + 0.5}em">{_plain(labels[node])}{mark}</td>'
            f"{''.join(f'<td>{_plain(cell)}</td>' for cell in cells)}</tr>"
        )
    n_leaves = np.count_nonzero(nodes["left"] < 0)
    caption = f"{_plain(state.schema.formula)}: {n_leaves:,} {'leaves' if n_leaves > 1 else 'leaf'} (*)"
    if len(shown) < len(nodes):
        caption += f"; {len(nodes) - len(shown):,} nodes below depth {depth} are not shown"
    head = "".join(f"<th>{name}</th>" for name in columns)
    # The classes keep MathJax from reading "$5-$10" as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>'
        f'<thead><tr><th>node</th><th style="text-align:left">split</th>{head}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table>"
    )


def _figures(values: np.ndarray) -> list[str]:
    return [numbers.general(value, 6) for value in values]


def _plain(label: str) -> str:
    return escape(label[:_MOST_CHARACTERS]) + "&hellip;" * (len(label) > _MOST_CHARACTERS)
