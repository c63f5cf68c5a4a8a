"""The variables, splits and nodes of the naive reference."""

from dataclasses import dataclass, field

import numpy as np

from naive_methods import exceeds

LEFT, NOWHERE, RIGHT = -1, 0, 1
ROUNDING = 1e-13


@dataclass
class Variable:
    name: str
    levels: list | None
    ordered: bool

    def read(self, table):
        """The column as numbers or level codes, with NaN for a gap or an unknown level."""
        column = table[self.name]
        if self.levels is None:
            return column.to_numpy(float, na_value=np.nan)
        codes = {level: code for code, level in enumerate(self.levels)}
        return np.array([codes.get(value, np.nan) for value in column], float)


@dataclass
class Split:
    variable: Variable
    improve: float
    cut: float = np.nan
    low_side: int = NOWHERE
    sides: dict | None = None  # by level code, for an unordered factor
    adj: float = 0.0
    count: int = 0

    def direct(self, x):
        if self.sides is not None:
            return np.array([self.sides.get(code, NOWHERE) for code in x], int)
        low = x < self.cut if self.variable.levels is None else x <= np.floor(self.cut)
        return np.where(np.isnan(x), NOWHERE, np.where(low, self.low_side, -self.low_side))

    def describe(self):
        """The `threshold` and `left` columns."""
        levels = self.variable.levels
        if levels is None:
            return self.cut, "<" if self.low_side == LEFT else ">="
        sides = self.direct(np.arange(len(levels), dtype=float))
        return np.nan, tuple(level for level, side in zip(levels, sides, strict=True) if side == LEFT)


@dataclass
class Node:
    number: int
    rows: np.ndarray
    value: float
    risk: float
    notes: set
    complexity: float
    claim: tuple  # the risk and the number of splits that the subtree claims
    splits: list = field(default_factory=list)
    surrogates: list = field(default_factory=list)
    majority: int = NOWHERE
    children: tuple = ()
    staying_risk: float = 0.0

    def preorder(self):
        return [self, *(node for child in self.children for node in child.preorder())]

    def pruned(self, level):
        """The risk and the number of splits left after pruning at a complexity."""
        if not self.children or not exceeds(self.complexity, level):
            return self.risk, 0
        (left, n_left), (right, n_right) = (child.pruned(level) for child in self.children)
        return left + right + self.staying_risk, n_left + n_right + 1


def heavier(left, right):
    return LEFT if exceeds(left, right) else RIGHT if exceeds(right, left) else NOWHERE


def settle(node):
    """Give a split node its complexity and claim, collapsing children that would be pruned before it."""

    def total():
        risk = node.staying_risk + sum(risk for risk, _ in claims)
        size = 1 + sum(size for _, size in claims)
        saving = node.risk - risk
        node.claim, node.complexity = (
            (risk, size),
            saving / size if abs(saving) > ROUNDING * node.risk else 0.0,
        )

    left, right = node.children
    weakest_first = (left, right) if exceeds(right.complexity, left.complexity) else (right, left)
    claims = [child.claim for child in weakest_first]
    total()
    for position, child in enumerate(weakest_first):
        if not exceeds(node.complexity, child.complexity):
            if not exceeds(child.complexity, node.complexity):
                node.notes.add("complexity tie")
            break
        claims[position] = child.risk, 0
        total()
