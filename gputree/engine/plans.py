"""Describing trees to grow, and packing those descriptions into a batch."""

from collections.abc import Hashable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gputree.data.design import Response
from gputree.engine.control import Control
from gputree.methods.criterion import Criterion
from gputree_kernels.inputs import Batch
from gputree_kernels.records import TREE

NO_FOLD = 2**31 - 1  # a holdout that no row has

_BLANK = {"alpha": 0.0, "prior_exposure": 0.0}
_in_order = itemgetter(*TREE.names or ())


class Plan(NamedTuple):
    """One tree to grow. Plans that share an array or a criterion should share the object.

    `marks` has an int32 per row, or is None for all rows. With `holdout` 0 it holds multiplicities.
    Otherwise it holds fold labels, and the tree takes the rows labelled neither 0 nor `holdout`.
    A `lazy` tree keeps no competitors, and only the surrogates that the table's own rows can need.
    """

    control: Control
    criterion: Criterion
    weights: np.ndarray | None = None
    marks: np.ndarray | None = None
    holdout: int = NO_FOLD
    lazy: bool = False
    cp_factor: float = 1.0  # of the control's cp


class _Pool:
    def __init__(self, dtype: type) -> None:
        self.dtype = dtype
        self.starts: dict[Hashable, int] = {}
        self.pieces: list[np.ndarray] = []
        self.length = 0

    def add(self, key: Hashable, piece: np.ndarray) -> None:
        self.starts[key] = self.length
        self.pieces.append(piece.ravel())
        self.length += piece.size

    def array(self) -> np.ndarray:
        if len(self.pieces) == 1:
            return np.asarray(self.pieces[0], self.dtype)
        return np.concatenate(self.pieces, dtype=self.dtype) if self.pieces else np.ones(1, self.dtype)


def pack(plans: Sequence[Plan], response: Response, n_variables: int) -> Batch:
    """The batch for plans that all have one method."""
    n_rows = len(response.values)
    marks, weights, responses, numbers = (
        _Pool(np.int32),
        _Pool(np.float64),
        _Pool(np.float64),
        _Pool(np.float64),
    )
    weights.starts[id(None)] = -1
    single = even = True
    records = []
    for control, criterion, row_weights, row_marks, holdout, lazy, cp_factor in plans:
        if id(row_marks) not in marks.starts:
            marks.add(id(row_marks), np.ones(n_rows, np.int32) if row_marks is None else row_marks)
        if id(row_weights) not in weights.starts and row_weights is not None:
            weights.add(id(row_weights), row_weights)
            single = single and bool(row_weights.all())
        response_key = id(criterion) if criterion.own_response else None
        if response_key not in responses.starts:
            responses.add(response_key, criterion.observe(response))
        if (control.cost, id(criterion)) not in numbers.starts:
            costs = np.ones(n_variables) if control.cost is None else control.cost
            numbers.add((control.cost, id(criterion)), np.concatenate([costs, criterion.numbers]))
        single = single and holdout != 0
        even = even and row_weights is None and criterion.even
        record = {
            "marks": marks.starts[id(row_marks)],
            "holdout": holdout,
            "weights": weights.starts[id(row_weights)],
            "response": responses.starts[response_key],
            "costs": numbers.starts[control.cost, id(criterion)],
            "lazy": lazy,
            "maxcompete": 0 if lazy else min(control.maxcompete, n_variables - 1),
            # Not one fewer than the variables: any at all turns on the majority rule.
            "maxsurrogate": min(control.maxsurrogate, n_variables),
            "rpart_surrogates": control.factor_surrogates == "rpart",
            "cp": control.cp * cp_factor,
        }
        records.append(_in_order(_BLANK | vars(control) | criterion.search._asdict() | record))
    criterion = plans[0].criterion
    trees = np.array(records, TREE)
    pools = (pool.array() for pool in (marks, weights, responses, numbers))
    return Batch(criterion.code, criterion.n_totals, single, single and even, trees, *pools)
