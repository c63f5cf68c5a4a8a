"""rpart's long description of a tree, node by node."""

from collections.abc import Iterator

import numpy as np

from gputree.methods import Classes
from gputree.tree import numbers, tables, text
from gputree.tree.numbers import general
from gputree.tree.state import State
from gputree_kernels.records import ANOVA, LEFT, RATE

_SIDE_LETTERS = np.array(["R", "-", "L"])  # by side + 1
_LONGEST_PADDED = 24


def summary(state: State, cp: float) -> text.Text:
    """Describe the root, and every node whose parent's complexity exceeds `cp`."""
    nodes, complexity = state.trees.nodes, state.complexity
    lines = ["Call:", text.call_line(state), "  " + text.count_line(state), ""]
    lines += text.cp_lines(state, numbers.DIGITS) + _importance_lines(state)
    listed = np.flatnonzero((nodes["parent"] < 0) | (complexity[nodes["parent"]] > cp))
    listed = listed[np.argsort(state.numbers[listed])]
    rules = _rule_texts(state)
    for node, description in zip(listed.tolist(), _descriptions(state, listed), strict=True):
        inner = nodes["left"][node] >= 0
        heading = f"Node number {state.numbers[node]}: {nodes['n'][node]} observations"
        if inner and complexity[node] >= cp:
            heading += f",    complexity param={numbers.rounded([complexity[node]])[0]}"
        lines += ["", heading, description]
        if inner and complexity[node] > cp:
            lines += _split_lines(state, node, rules)
    return text.Text("\n".join([*lines, ""]))


def _importance_lines(state: State) -> list[str]:
    importance = tables.importance(state)
    percents = (100 * importance / importance.sum()).round()
    if (percents := percents[percents > 0]).empty:
        return []
    return ["", "Variable importance", *numbers.named_lines(list(percents.index), numbers.aligned(percents))]


def _descriptions(state: State, listed: np.ndarray) -> Iterator[str]:
    nodes, totals, criterion = state.trees.nodes[listed], state.trees.totals[listed], state.criterion
    if isinstance(criterion, Classes):
        names = numbers.padded([str(label) for label in tables.values(state)[listed]])
        reach = tables.own_columns(state)["nodeprob"][listed]
        with np.errstate(invalid="ignore"):  # a prior of 0 can leave a node no probability
            losses = nodes["risk"] / (state.trees.nodes["weight"][0] * reach)
        for name, loss, share, counts, shares in zip(
            names, losses, reach, totals, criterion.probabilities(totals), strict=True
        ):
            yield (
                f"  predicted class={name}  expected loss={general(loss)}  P(node) ={general(share)}\n"
                f"    class counts: {' '.join(f'{count:5g}' for count in counts)}\n"
                f"   probabilities: {' '.join(f'{each:5.3f}' for each in shares)} "
            )
        return
    means = map(general, nodes["risk"] / nodes["weight"])
    for value, mean, own in zip(map(general, nodes["value"]), means, totals, strict=True):
        if criterion.code == ANOVA:
            yield f"  mean={value}, MSE={mean} "
        elif criterion.code == RATE:
            yield f"  events={general(own[0])},  estimated rate={value} , mean deviance={mean} "
        else:
            yield f"  label={' '.join(map(general, own))}, mean deviance={mean} "


def _rule_texts(state: State) -> list[str]:
    """Where each split sends rows."""
    records, variables = state.trees.splits, state.schema.variables
    cuts = {
        split: _cut(state, split)
        for split, code in enumerate(records["variable"].tolist())
        if not variables[code].levels
    }
    width = max(map(len, cuts.values()), default=0)
    return [
        f"< {cuts[split]:<{width}} to the {'left, ' if record['low_side'] == LEFT else 'right,'}"
        if split in cuts
        else f"splits as  {''.join(_SIDE_LETTERS[tables.level_sides(state, record) + 1])},"
        for split, record in enumerate(records)
    ]


def _cut(state: State, split: int) -> str:
    record = state.trees.splits[split]
    dated = state.schema.variables[record["variable"]].kind in ("date", "duration")
    if dated or state.cut_digits[split] > numbers.DIGITS:
        return text.cut_text(state, split)
    return numbers.rounded([record["cut"]])[0]


def _split_lines(state: State, node: int, rules: list[str]) -> list[str]:
    nodes, number = state.trees.nodes, state.numbers[node]
    record = nodes[node]
    n_left, n_right = nodes["n"][record["left"]], nodes["n"][record["right"]]
    sons = f"  left son={2 * number} ({n_left} obs) right son={2 * number + 1} ({n_right} obs)"
    if staying := int(record["n"] - n_left - n_right):
        sons += f", {text.observations(staying)} remain{'s' * (staying == 1)}"

    def block(first: int, count: int) -> tuple[np.ndarray, list[str]]:
        splits, own = state.trees.splits[first : first + count], rules[first : first + count]
        names = numbers.padded([state.schema.variables[code].name for code in splits["variable"]])
        own = numbers.padded(own) if max(map(len, own)) <= _LONGEST_PADDED else own
        return splits, [f"      {name} {rule}" for name, rule in zip(names, own, strict=True)]

    splits, starts = block(record["first_split"], 1 + record["n_compete"])
    lines = [sons, "  Primary splits:"]
    for start, gain, count in zip(starts, numbers.rounded(splits["improve"]), splits["count"], strict=True):
        lines.append(f"{start} improve={gain}, ({record['n'] - count} missing)")
    if record["n_surrogate"]:
        splits, starts = block(record["first_split"] + len(splits), record["n_surrogate"])
        agrees, adjs = (numbers.aligned(splits[name].round(3)) for name in ("improve", "adj"))
        lines.append("  Surrogate splits:")
        for start, agree, adj, count in zip(starts, agrees, adjs, splits["count"], strict=True):
            lines.append(f"{start} agree={agree}, adj={adj}, ({count} split)")
    return lines
