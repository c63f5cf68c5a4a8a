"""The words in a diagram: what each box says, and what each split asks."""

import math
from collections.abc import Sequence
from typing import Any

from gputree.methods import Classes, Poisson
from gputree.tree import tables, text
from gputree.tree.plots.style import figure, plain
from gputree.tree.state import State
from gputree_kernels.records import LEFT, RIGHT

_NAME, _LEVEL = 36, 24  # characters
_MOST_LINES = 3
_MOST_DECIMALS = 6
_RARE = 0.05  # a class with less than this share makes small differences matter
_MOST_CLASSES = 5  # a box of a tree with more describes only the class that it predicts


def box_lines(state: State, node: int, counts: bool, digits: int, narrow: bool) -> list[str]:
    """The prediction, then the figures behind it."""
    nodes, criterion = state.trees.nodes, state.criterion
    record, totals = nodes[node], state.trees.totals[node]
    if isinstance(criterion, Classes):
        code = int(record["value"])
        shares = criterion.probabilities(totals[None])[0]
        shown = range(len(totals)) if _shows_all_classes(state, counts, narrow) else [code]
        overall = criterion.probabilities(state.trees.totals[:1])
        detail = 0.1 if overall[overall > 0].min(initial=1) < _RARE else 0.01
        cells = [weight_text(totals[k]) if counts else _probability(shares[k], detail) for k in shown]
        lines = [plain(state.schema.classes[code], _LEVEL), (" / " if counts else "  ").join(cells)]
    else:
        lines = [figure(record["value"], digits)]
        if counts and isinstance(criterion, Poisson):
            lines.append(f"{weight_text(totals[0])} event{'s' * int(totals[0] != 1)}")
    share = record["weight"] / nodes["weight"][0]
    percent = "<1%" if share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
    size = [f"n = {record['n']:,}", percent]
    return lines + (size if narrow else [" · ".join(size)])


def _probability(share: float, detail: float) -> str:
    """Two decimals, or within `detail` of 0 or 1 as many as show two digits of the difference."""
    rare = min(share, 1 - share)
    if not 0 < rare < 0.995 * detail:
        return f"{share:.2f}".removeprefix("0")
    least = 10.0**-_MOST_DECIMALS
    if rare < least:
        return f"<{least:f}".replace("0.", ".") if share < 0.5 else f">{1 - least:f}".replace("0.", ".")
    decimals = min(1 - math.floor(math.log10(rare / 0.995)), _MOST_DECIMALS)
    return f"{share:.{decimals}f}".removeprefix("0")


def weight_text(weight: float) -> str:
    return f"{weight:,.0f}" if weight % 1 == 0 and weight < 1e15 else figure(weight, 3)


def _shows_all_classes(state: State, counts: bool, narrow: bool) -> bool:
    return len(state.schema.classes) <= (2 if narrow and not counts else _MOST_CLASSES)


def key(state: State, counts: bool, narrow: bool) -> str:
    """A line that says how to read a box."""
    name, criterion = plain(state.schema.response_name, _NAME), state.criterion
    if isinstance(criterion, Classes):
        every = "class counts" if counts else "class probabilities"
        own = "its count" if counts else "its probability"
        parts = [f"predicted {name}", every if _shows_all_classes(state, counts, narrow) else own]
    elif isinstance(criterion, Poisson):
        parts = ["relative event rate" if criterion.name == "exp" else "event rate", *["events"] * counts]
    else:
        parts = [f"{'mean' if criterion.name == 'anova' else 'predicted'} {name}"]
    return f"Boxes: {', '.join(parts)}, rows and share"


def question_lines(state: State, node: int, digits: int, narrow: bool, side: int = LEFT) -> list[str]:
    """The condition under which a row goes to one side."""
    position = state.trees.nodes["first_split"][node]
    split = state.trees.splits[position]
    variable, low = state.schema.variables[split["variable"]], split["low_side"] == side
    name, width = plain(variable.name, _NAME), 20 if narrow else 30
    if variable.kind == "factor":
        sent, rest = (tables.levels_sent(state, split, each) for each in (side, -side))
        lines, complete = _list_levels(f"{name} =", sent, width)
        others, others_complete = _list_levels(f"{name} ≠", rest, width)
        return others if others_complete and not complete else lines
    if variable.kind == "ordered":
        level = variable.levels[int(split["cut"]) + (not low)]
        condition = f"{'≤' if low else '≥'} {plain(level, _LEVEL)}"
    elif variable.kind == "boolean":
        condition = f"= {not low}"
    else:
        # As in the printed tree, a cut has the digits that it needs to divide the rows.
        whole = len(f"{abs(split['cut']):.0f}") if abs(split["cut"]) < 1e9 else 0
        (cut,) = text.cut_texts(state, [position], max(digits, whole))
        condition = f"{'<' if low else '≥'} {cut}"
    return [f"{name} {condition}"] if len(name) + len(condition) < width else [name, condition]


def conditions(state: State, node: int, digits: int) -> list[str]:
    """The answers on the way from the root to a node, without bounds that a later one tightens."""
    nodes, answers, bounded = state.trees.nodes, [], set()
    while (parent := nodes["parent"][node]) >= 0:
        side = LEFT if nodes["left"][parent] == node else RIGHT
        split = state.trees.splits[nodes["first_split"][parent]]
        answer = " ".join(question_lines(state, parent, digits, False, side))
        is_factor = state.schema.variables[split["variable"]].kind == "factor"
        bound = split["variable"], is_factor or split["low_side"] == side
        if bound not in bounded:
            answers.append(answer)
        if " ≠ " not in answer:  # the levels that it leaves out are only those that reached the node
            bounded.add(bound)
        node = parent
    return answers[::-1]


def _list_levels(start: str, levels: Sequence[Any], width: int) -> tuple[list[str], bool]:
    """Levels wrapped over a few lines, and whether all of them fitted."""
    lines = [start]
    for index, level in enumerate(levels):
        word = (plain(level, _LEVEL).strip() or '""') + "," * (index < len(levels) - 1)
        if len(lines[-1]) + len(word) < width:
            lines[-1] += f" {word}"
        elif len(lines) < _MOST_LINES or index == len(levels) - 1:
            lines.append(word)
        else:
            return [*lines, f"and {len(levels) - index:,} more"], False
    return lines, True
