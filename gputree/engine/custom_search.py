"""A user-defined method: Python stands in for the compiled search of the nodes of a depth."""

import numpy as np

from gputree.methods.custom import Custom, as_given
from gputree_kernels.records import LEFT, LEVEL_POSITION, LEVEL_SIDE, MISSING, NOWHERE, RIGHT, SLOT
from gputree_kernels.rules.arithmetic import TOLERANCE
from gputree_kernels.rules.cuts import Sums, is_allowed
from gputree_kernels.rules.nodes import may_pay
from gputree_kernels.rules.windows import buckets_of, first_slot, rows_of, segment_of, tree_of
from gputree_kernels.work import Work


class CustomSearch:
    def __init__(self, criterion: Custom, observed: np.ndarray) -> None:
        self.criterion, self.observed = criterion, observed

    def __call__(self, work: Work, nodes: range) -> None:
        for node in nodes:
            record, front = work.nodes[node], work.fronts[node]
            rows = rows_of(work, node)[front.start : front.start + front.n_slots]
            label, record.risk = self.criterion.evaluate(
                as_given(self.observed, rows), _weights(work, node, rows)
            )
            work.totals[node * len(label) : (node + 1) * len(label)], record.value = label, label[0]
            if record.depth > 0 and node == work.nodes[record.parent].left:
                self._charge_staying_rows(work, record.parent)
            front.floor = 0.0
            if not may_pay(work, node):
                front.candidates = -1
            for variable in range(work.n_variables if front.candidates >= 0 else 0):
                self._search(work, node, variable)

    def _charge_staying_rows(self, work: Work, node: int) -> None:
        front = work.fronts[node]
        window = slice(front.start, front.start + front.n_slots)
        rows = rows_of(work, node)[window][work.directions[first_slot(work, node) :][window] == NOWHERE]
        if len(rows) and self.criterion.can_score:
            label = work.totals[node * work.n_totals :][: work.n_totals]
            labels = as_given(label[:, None], np.zeros(len(rows), np.intp))
            losses = self.criterion.label_loss(as_given(self.observed, rows), labels)
            work.nodes[node].stay_risk = np.sum(losses * _weights(work, node, rows))

    def _search(self, work: Work, node: int, variable: int) -> None:
        front, segment = work.fronts[node], segment_of(work, node, variable, 0)
        candidate = work.candidates[front.candidates + variable]
        entries = segment.entries[: front.n_slots]
        rows = rows_of(work, node)[entries & SLOT]
        weights = _weights(work, node, rows)
        positions = np.flatnonzero((entries & MISSING == 0) & (weights > 0))
        rows, weights = rows[positions], weights[positions]
        x = work.x[variable * work.n_rows :][rows]
        candidate.gain, candidate.count, candidate.exact = 0.0, len(rows), True
        candidate.missing_side, whole = NOWHERE, Sums(len(rows), 0, 0)
        if not is_allowed(segment, len(rows) // 2, 0, whole) or x[0] == x[-1]:
            return
        continuous = bool(work.variables[variable].n_levels == 0)
        answer = self.criterion.method.split(as_given(self.observed, rows), weights, x.copy(), continuous)
        goodness, direction = (np.asarray(part, np.float64).ravel() for part in answer)
        if continuous:
            sizes, cuts = np.arange(1, len(x)), x[1:] != x[:-1]
            _check_answer(
                len(goodness) == len(direction) == len(sizes), f"{len(sizes)} goodnesses and directions"
            )
        else:
            codes, counts = np.unique(x, return_counts=True)
            fits = len(goodness) == len(codes) - 1 and np.array_equal(np.sort(direction), codes)
            _check_answer(fits, f"{len(codes) - 1} goodnesses and an order of the {len(codes)} codes present")
            sizes, cuts = np.cumsum(counts[np.searchsorted(codes, direction)])[:-1], np.True_
        goodness = np.where(cuts & is_allowed(segment, sizes, 0, whole) & (goodness > 0), goodness, 0)
        best = int(np.argmax(goodness >= goodness.max() * (1 - TOLERANCE)))
        candidate.gain, candidate.low_side = goodness[best], LEFT if direction[best] < 0 else RIGHT
        if continuous:  # the first position above the cut, which may hold a row of weight 0
            values = work.x[variable * work.n_rows :][rows_of(work, node)[entries & SLOT]]
            candidate.position = np.searchsorted(values, x[best], side="right")
        else:
            buckets = buckets_of(work, node, variable)[: len(direction) * work.bucket_width]
            buckets[LEVEL_POSITION :: work.bucket_width] = positions[np.searchsorted(x, direction)]
            buckets[LEVEL_SIDE :: work.bucket_width] = np.where(
                np.arange(len(direction)) <= best, LEFT, RIGHT
            )
            candidate.position = len(direction)


def _weights(work: Work, node: int, rows: np.ndarray) -> np.ndarray:
    start = tree_of(work, node).weights
    return np.ones(len(rows)) if start < 0 else work.weights[start:][rows]


def _check_answer(fits: bool, expected: str) -> None:
    if not fits:
        raise ValueError(f"the method's split() must return {expected}")
