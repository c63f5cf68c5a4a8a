"""Trees as CASE expressions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.export.dialects import Dialect
from gputree.export.program import Value
from gputree_kernels.inputs import Trees
from gputree_kernels.records import LEFT, NOWHERE, RIGHT

_MOST_ARGUMENTS = 100  # of a function in SQLite
_MOST_NESTING = 10  # of CASE in CASE; before 3.46, SQLite's parser has room for few more
_LETTERS = np.frombuffer(b"?LR", np.uint8)  # by side


class _Case(NamedTuple):
    whens: list[str]
    otherwise: str
    nesting: int = 0

    def __str__(self) -> str:
        return f"CASE {' '.join(self.whens)} ELSE {self.otherwise} END" if self.whens else self.otherwise


def call_on_all(function: str, arguments: list[str]) -> str:
    """An associative function of any number of arguments."""
    if len(arguments) == 1:
        return arguments[0]
    parts = [arguments[at : at + _MOST_ARGUMENTS] for at in range(0, len(arguments), _MOST_ARGUMENTS)]
    if len(parts) > 1:
        return call_on_all(function, [call_on_all(function, part) for part in parts])
    return f"{function}({', '.join(arguments)})"


class TreeWriter:
    """`variables` has a number for each variable, or for a factor its level as an integer from 1.

    `set_aside` names an expression that an earlier step is to compute.
    """

    def __init__(
        self,
        trees: Trees,
        variables: dict[int, Value],
        dialect: Dialect,
        set_aside: Callable[[str], Value],
    ) -> None:
        self._trees = trees
        self._variables = variables
        self._dialect = dialect
        self._set_aside = set_aside
        self._nodes = trees.nodes[["left", "right", "majority"]].tolist()
        self._tries = trees.nodes[["first_split", "n_compete", "n_fallback"]].tolist()
        self._splits = trees.splits[["variable", "cut", "first_side", "low_side"]].tolist()

    def expression(self, root: int, terms: list[float]) -> str:
        """The term of the node in which a row ends."""
        return str(self._case(root, terms))

    def _case(self, node: int, terms: list[float]) -> _Case:
        """The more nested child goes on in its parent's CASE, so n leaves nest at most log2(n) deep."""
        left, right, majority = self._nodes[node]
        if left < 0:
            return _Case([], self._dialect.number(terms[node]))
        side, inside, onward = LEFT, self._case(left, terms), self._case(right, terms)
        if inside.nesting > onward.nesting:
            side, inside, onward = RIGHT, onward, inside
        staying = self._dialect.number(terms[node]) if majority == NOWHERE else None
        if not onward.whens and inside == onward and staying in (None, onward.otherwise):
            return onward
        if inside.nesting >= _MOST_NESTING:
            inside = _Case([], self._set_aside(str(inside)))
        goes = call_on_all("COALESCE", self._decisions(node, side) + ["TRUE"] * (majority == side))
        whens = [f"WHEN {goes} THEN {inside}"]
        if staying is not None:
            whens.append(f"WHEN ({goes}) IS NULL THEN {staying}")
        return _Case(whens + onward.whens, onward.otherwise, max(inside.nesting + 1, onward.nesting))

    def _decisions(self, node: int, side: int) -> list[str]:
        """For the primary split and each surrogate: whether a row goes to that side, or NULL."""
        primary, n_compete, n_fallback = self._tries[node]
        first = primary + 1 + n_compete
        return [self._decision(split, side) for split in (primary, *range(first, first + n_fallback))]

    def _decision(self, split: int, side: int) -> str:
        variable, cut, first_side, low_side = self._splits[split]
        value = self._variables[variable]
        if first_side < 0:
            return f"{value} {'<' if low_side == side else '>='} {self._dialect.cut(cut)}"
        # A letter for each level. Long IN lists would become joins or temporary tables.
        sides = self._trees.sides[first_side : first_side + self._trees.n_levels[variable]]
        letter = f"substr('{_LETTERS[sides].tobytes().decode()}', {value}, 1)"
        if NOWHERE in sides:
            letter = f"NULLIF({letter}, '?')"
        return f"{letter} = '{chr(_LETTERS[side])}'"
