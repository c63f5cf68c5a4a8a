"""A tree's leaves as rules, in the language of `DataFrame.query`."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gputree.tree import tables
from gputree.tree.queries import Subject
from gputree.tree.state import State
from gputree_kernels.records import LEFT, RIGHT


class Bounds(NamedTuple):
    """The values of one variable that pass: `low` <= value < `high`, or a mask of its levels."""

    variable: int
    low: float | None = None
    high: float | None = None
    levels: np.ndarray | None = None
    missing: bool = False  # a missing value passes too

    def within(self, outer: "Bounds") -> "Bounds":
        """What passes both these bounds and those of a split further up."""
        missing = self.missing and outer.missing
        if self.levels is not None:
            return Bounds(self.variable, levels=self.levels & outer.levels, missing=missing)
        lows = [cut for cut in (self.low, outer.low) if cut is not None]
        highs = [cut for cut in (self.high, outer.high) if cut is not None]
        return Bounds(self.variable, max(lows, default=None), min(highs, default=None), missing=missing)

    def text(self, subject: Subject) -> str:
        if self.levels is not None:
            return subject.among(~self.levels, negated=True) if self.missing else subject.among(self.levels)
        passes = subject.between(self.low, self.high)
        return f"({passes} or {subject.is_missing()})" if self.missing else passes


class Condition(NamedTuple):
    text: str
    bounds: Bounds
    has_surrogates: bool = False  # then the text says more than the bounds do


def table(state: State, missing: bool | None) -> pd.DataFrame:
    nodes = state.trees.nodes
    subject = cache(partial(Subject, state.schema))
    paths: dict[int, list[Condition]] = {0: []}
    for node in np.flatnonzero(nodes["left"] >= 0).tolist():
        record, above = nodes[node], paths.pop(node)
        for child, side in ((record["left"], LEFT), (record["right"], RIGHT)):
            condition = _condition(state, subject, record, side, missing)
            paths[child] = _merge(above, condition, subject(condition.bounds.variable))
    leaves = np.flatnonzero(nodes["left"] < 0)
    columns = {
        "node": state.numbers[leaves],
        "prediction": tables.values(state)[leaves],
        "n": nodes["n"][leaves],
        "rule": [" and ".join(each.text for each in paths[leaf]) or "True" for leaf in leaves.tolist()],
    }
    shares = {
        name: own[leaves] for name, own in tables.own_columns(state).items() if name.startswith("prob_")
    }
    return pd.DataFrame(columns | shares)


def _merge(path: list[Condition], new: Condition, subject: Subject) -> list[Condition]:
    """A path with one more condition, and with those on its variable made into one where that is exact."""
    same = [each for each in (*path, new) if each.bounds.variable == new.bounds.variable]
    # Surrogates play no part once a value is sure to be there, unless it is a level that a split never saw.
    is_present = any(not each.has_surrogates and not each.bounds.missing for each in same)
    if not is_present or subject.variable.kind == "factor":
        same = [each for each in same if not each.has_surrogates]
    if len(same) < 2 or same[-1] is not new:
        return [*path, new]
    bounds = new.bounds
    for each in same[:-1]:
        bounds = bounds.within(each.bounds)
    merged = Condition(bounds.text(subject), bounds)
    later = [id(each) for each in same[1:]]
    return [merged if each is same[0] else each for each in path if id(each) not in later]


def _condition(
    state: State, subject: Callable[[int], Subject], record: Any, side: int, missing: bool | None
) -> Condition:
    """That a node sends a row to one side."""
    primary = state.trees.splits[record["first_split"]]
    surrogates, majority = _fallbacks(state, record, missing)
    *earlier, last = primary, *surrogates
    bounds = _bounds(state, last, side, side == majority)
    text = bounds.text(subject(bounds.variable))
    for split in reversed(earlier):
        bounds = _bounds(state, split, side, False)
        own = subject(bounds.variable)
        if bounds.levels is None:
            undecided = own.is_missing()
        else:
            undecided = own.among(tables.level_sides(state, split) != 0, negated=True)
        text = f"({bounds.text(own)} or {undecided} and {text})"
    return Condition(text, bounds, has_surrogates=bool(earlier))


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


def _bounds(state: State, split: Any, side: int, is_majority: bool) -> Bounds:
    """What a split sends to one side. The majority's side also takes what it sends to neither."""
    variable, cut = int(split["variable"]), float(split["cut"])
    if state.schema.variables[variable].levels:
        sides = tables.level_sides(state, split)
        return Bounds(variable, levels=sides != -side if is_majority else sides == side, missing=is_majority)
    if side == split["low_side"]:
        return Bounds(variable, high=cut, missing=is_majority)
    return Bounds(variable, low=cut, missing=is_majority)
