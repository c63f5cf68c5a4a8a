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
    split_lines = _split_lines(state)
    counts, complexities = nodes["n"].tolist(), numbers.rounded_apart(complexity[listed])
    records = nodes[listed][["n", "left", "right", "first_split", "n_compete", "n_surrogate"]].tolist()
    for number, record, own, shown, description in zip(
        state.numbers[listed].tolist(),
        records,
        complexity[listed].tolist(),
        complexities,
        _descriptions(state, listed),
        strict=True,
    ):
        n, left, right, first, n_compete, n_surrogate = record
        heading = f"Node number {number}: {n} observations"
        if left >= 0 and own >= cp:
            heading += f",    complexity param={shown}"
        lines += ["", heading, description]
        if left >= 0 and own > cp:
            stop = first + 1 + n_compete
            lines += [_sons_line(number, n, counts[left], counts[right]), "  Primary splits:"]
            lines += split_lines[first:stop]
            if n_surrogate:
                lines += ["  Surrogate splits:", *split_lines[stop : stop + n_surrogate]]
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
            names,
            losses.tolist(),
            reach.tolist(),
            totals.tolist(),
            criterion.probabilities(totals).tolist(),
            strict=True,
        ):
            yield (
                f"  predicted class={name}  expected loss={general(loss)}  P(node) ={general(share)}\n"
                f"    class counts: {' '.join(f'{count:5g}' for count in counts)}\n"
                f"   probabilities: {' '.join(f'{each:5.3f}' for each in shares)} "
            )
        return
    means = map(general, (nodes["risk"] / nodes["weight"]).tolist())
    for value, mean, own in zip(map(general, nodes["value"].tolist()), means, totals.tolist(), strict=True):
        if criterion.code == ANOVA:
            yield f"  mean={value}, MSE={mean} "
        elif criterion.code == RATE:
            yield f"  events={general(own[0])},  estimated rate={value} , mean deviance={mean} "
        else:
            yield f"  label={' '.join(map(general, own))}, mean deviance={mean} "


def _sons_line(number: int, n: int, n_left: int, n_right: int) -> str:
    line = f"  left son={2 * number} ({n_left} obs) right son={2 * number + 1} ({n_right} obs)"
    if staying := n - n_left - n_right:
        line += f", {text.observations(staying)} remain{'s' * (staying == 1)}"
    return line


def _split_lines(state: State) -> list[str]:
    """A line for each split. A node's surrogates are aligned as one block, and its others as another."""
    is_surrogate = tables.ROLES[state.split_roles] == "surrogate"
    blocks = 2 * state.split_nodes + is_surrogate
    names, rules = tables.split_names(state).tolist(), _rule_texts(state)
    widths = numbers.widest(rules, blocks)
    merits = np.empty(len(blocks), object)
    merits[~is_surrogate] = _improvements(state, ~is_surrogate)
    merits[is_surrogate] = _agreements(state, is_surrogate)
    return [
        f"      {name} {rule} {merit}"
        for name, rule, merit in zip(
            map(str.ljust, names, numbers.widest(names, blocks).tolist()),
            map(str.ljust, rules, np.where(widths <= _LONGEST_PADDED, widths, 0).tolist()),
            merits,
            strict=True,
        )
    ]


def _rule_texts(state: State) -> list[str]:
    """Where each split sends rows."""
    records, on_numbers = state.trees.splits, np.flatnonzero(~state.on_factor)
    rules = np.empty(len(records), object)
    cuts = numbers.padded(_cuts(state, on_numbers))
    low_is_left = (records["low_side"][on_numbers] == LEFT).tolist()
    rules[on_numbers] = [
        f"< {cut} to the {'left, ' if left else 'right,'}"
        for cut, left in zip(cuts, low_is_left, strict=True)
    ]
    for split in np.flatnonzero(state.on_factor):
        sides = tables.level_sides(state, records[split])
        rules[split] = f"splits as  {''.join(_SIDE_LETTERS[sides + 1].tolist())},"
    return rules.tolist()


def _cuts(state: State, splits: np.ndarray) -> list[str]:
    """The cuts at some positions as R rounds them, unless they are dates or need more digits."""
    records = state.trees.splits[splits]
    dated = np.array([variable.kind in ("date", "duration") for variable in state.schema.variables], bool)
    special = dated[records["variable"]] | (state.cut_digits[splits] > numbers.DIGITS)
    cuts = np.empty(len(splits), object)
    cuts[special] = text.cut_texts(state, splits[special])
    cuts[~special] = numbers.rounded_apart(records["cut"][~special])
    return cuts.tolist()


def _improvements(state: State, chosen: np.ndarray) -> list[str]:
    splits, owners = state.trees.splits[chosen], state.split_nodes[chosen]
    gains = numbers.rounded(splits["improve"], owners)
    missing = (state.trees.nodes["n"][owners] - splits["count"]).tolist()
    return [f"improve={gain}, ({count} missing)" for gain, count in zip(gains, missing, strict=True)]


def _agreements(state: State, chosen: np.ndarray) -> list[str]:
    splits, owners = state.trees.splits[chosen], state.split_nodes[chosen]
    agrees, adjs = (numbers.aligned(splits[name].round(3), groups=owners) for name in ("improve", "adj"))
    return [
        f"agree={agree}, adj={adj}, ({count} split)"
        for agree, adj, count in zip(agrees, adjs, splits["count"].tolist(), strict=True)
    ]
