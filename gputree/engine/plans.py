"""Describing trees to grow, and packing those descriptions into a batch."""

import math
import struct
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from gputree.data.design import Response
from gputree.engine import forest
from gputree.engine.control import Control
from gputree.methods.criterion import Criterion, Search
from gputree_kernels.inputs import Batch, Trees
from gputree_kernels.records import GRADIENT, TREE

NO_FOLD = 2**31 - 1  # a holdout that no row has

# The exhaustive search of a factor may take as long as one for this many classes on this many levels.
_USUAL_CLASSES, _USUAL_LEVELS = 8, 24
# Beside a greater l2, a Hessian of 1 can round to no mass, which the kernels read as "masses are stored".
_MOST_EVEN_L2 = 2.0**58

_BLANK: dict[str, Any] = dict.fromkeys(TREE.names or (), 0) | {"imitated": -1, "guide": -1}
_in_order = itemgetter(*_BLANK)
_to_bytes = struct.Struct("".join(TREE[name].char for name in _BLANK)).pack  # quicker than NumPy's way


class Gradients(NamedTuple):
    """Makes a tree take Newton steps, whatever its criterion. rules/gradients.py has the gain.

    Such a tree needs no complexity pass. It tries missing values on each side of every cut.
    """

    values: np.ndarray  # 2 x row: each row's gradient and Hessian, before its weight
    unit_hessian: bool = False  # whether every Hessian is 1, now and in later rounds
    l2: float = 0.0
    min_hessian: float = 0.0
    min_gain: float = 0.0
    max_step: float = math.inf  # of a node's value
    smoothing: float = 0.0


class Draw(NamedTuple):
    """The variables that each node searches are drawn at random."""

    mtry: int
    key: int
    draws_more: bool = False  # if none of them can split a node, it takes the first further one that can


class Plan(NamedTuple):
    """One tree to grow. Plans that share an array or a criterion should share the object.

    `marks` has an int32 per row, or is None for all rows. With `holdout` 0 it holds multiplicities.
    Otherwise it holds fold labels, and the tree takes the rows labelled neither 0 nor `holdout`.
    A `lazy` tree keeps no competitors, and only the surrogates that the table's own rows can need.
    With `imitated`, a flag for each variable, only splits on those get surrogates; and no row stays in
    an inner node, as whatever is still undecided takes the heavier side.
    A `guide` only saves work; engine/guides.py says which trees can be one.
    """

    control: Control
    criterion: Criterion
    weights: np.ndarray | None = None
    marks: np.ndarray | None = None
    holdout: int = NO_FOLD
    lazy: bool = False
    cp_factor: float = 1.0  # of the control's cp
    draw: Draw | None = None
    imitated: np.ndarray | None = None
    gradients: Gradients | None = None
    guide: Trees | None = None


def most_exact_levels(max_exact_levels: int, n_classes: int) -> int:
    """The most levels whose subsets are all searched. Each doubling of many classes takes one away."""
    doublings = max((n_classes - 1) // _USUAL_CLASSES, 0).bit_length()
    return min(max_exact_levels, max(max_exact_levels, _USUAL_LEVELS) - doublings)


class _Pool:
    def __init__(self, dtype: type) -> None:
        self.dtype = dtype
        self.starts: dict[Hashable, int] = {}
        self.pieces: list[np.ndarray] = []
        self.length = 0

    def start_of(self, key: Hashable, make: Callable[[], Any]) -> int:
        """Where a piece starts. It is made and added if its key is new."""
        if key not in self.starts:
            piece = make().ravel()
            self.starts[key] = self.length
            self.pieces.append(piece)
            self.length += piece.size
        return self.starts[key]

    def array(self) -> np.ndarray:
        if len(self.pieces) == 1:
            return np.asarray(self.pieces[0], self.dtype)
        return np.concatenate(self.pieces, dtype=self.dtype) if self.pieces else np.ones(1, self.dtype)


class _Packer:
    """A tree's record has fields of its own, and others that it shares with many."""

    def __init__(self, response: Response, n_variables: int) -> None:
        self.response, self.n_variables = response, n_variables
        self._no_draw = Draw(n_variables, 0)
        self.marks, self.weights = _Pool(np.int32), _Pool(np.float64)
        self.responses, self.numbers = _Pool(np.float64), _Pool(np.float64)
        self._templates: dict[Hashable, dict[str, Any]] = {}

    def record(self, plan: Plan) -> bytes:
        control, n_variables = plan.control, self.n_variables
        key = id(control), id(plan.criterion), id(plan.imitated), id(plan.gradients)
        if key not in self._templates:
            self._templates[key] = self._shared_fields(plan)
        fields = self._templates[key]  # the last tree's own fields are overwritten
        fields["marks"], fields["weights"] = self._place_marks(plan.marks), self._place_weights(plan.weights)
        fields["holdout"], fields["whole"] = plan.holdout, plan.marks is None
        fields["lazy"] = plan.lazy
        fields["maxcompete"] = 0 if plan.lazy else min(control.maxcompete, n_variables - 1)
        fields["cp"] = control.cp * plan.cp_factor
        mtry, fields["key"], fields["draws_more"] = plan.draw or self._no_draw
        fields["mtry"] = min(mtry, n_variables)
        return _to_bytes(*_in_order(fields))

    def _shared_fields(self, plan: Plan) -> dict[str, Any]:
        control, criterion, gradients = plan.control, plan.criterion, plan.gradients
        fields = _BLANK | vars(control)
        if gradients is not None:
            fields |= Search()._asdict() | gradients._asdict()
            fields["response"] = self.responses.start_of(id(gradients.values), lambda: gradients.values)
        else:
            fields |= criterion.search._asdict()
            key = id(criterion) if criterion.own_response else None
            fields["response"] = self.responses.start_of(key, lambda: criterion.observe(self.response))
        fields["costs"] = self.numbers.start_of(
            (control.cost, id(criterion)),
            lambda: np.concatenate([control.cost or np.ones(self.n_variables), criterion.numbers]),
        )
        # Not one fewer than the variables: any at all turns on the majority rule.
        fields["maxsurrogate"] = min(control.maxsurrogate, self.n_variables)
        fields["rpart_surrogates"] = control.factor_surrogates == "rpart"
        fields["max_exact_levels"] = most_exact_levels(control.max_exact_levels, fields["channels"])
        if plan.imitated is not None:
            fields["imitated"] = self.numbers.start_of(id(plan.imitated), lambda: plan.imitated)
            fields["maxsurrogate"] *= bool(plan.imitated.any())
        return fields

    def _place_marks(self, marks: np.ndarray | None) -> int:
        n_rows = len(self.response.values)
        return self.marks.start_of(id(marks), lambda: np.ones(n_rows, np.int32) if marks is None else marks)

    def _place_weights(self, weights: np.ndarray | None) -> int:
        return -1 if weights is None else self.weights.start_of(id(weights), lambda: weights)


def _has_even_masses(plan: Plan) -> bool:
    if plan.gradients is None:
        return plan.criterion.even
    return plan.gradients.unit_hessian and plan.gradients.l2 <= _MOST_EVEN_L2


def pack(plans: Sequence[Plan], response: Response, n_variables: int) -> Batch:
    """The batch for plans that all have one method."""
    packer = _Packer(response, n_variables)
    trees = np.frombuffer(bytearray().join(map(packer.record, plans)), TREE)
    all_weights = packer.weights.pieces
    single = all(plan.holdout for plan in plans) and all(piece.all() for piece in all_weights)
    even = single and not all_weights and all(map(_has_even_masses, plans))
    first = plans[0]
    method, n_totals = (GRADIENT, 0) if first.gradients else (first.criterion.code, first.criterion.n_totals)
    guided = {at: plan.guide for at, plan in enumerate(plans) if plan.guide is not None}
    guides = forest.join(list(guided.values())) if guided else None
    if guides is not None:
        trees["guide"][list(guided)] = guides.roots
    marks, weights = packer.marks.array(), packer.weights.array()
    responses, numbers = packer.responses.array(), packer.numbers.array()
    return Batch(method, n_totals, single, even, trees, marks, weights, responses, numbers, guides)
