"""Trees that vote, and the count of their votes.

    Voters: trees (a flat forest), says (one per tree), criterion, counts
    predict_at_sizes(voters, x, rows, sizes, threads=None) -> Iterator[Prediction]

`x` is variable x row, `rows` (int64, or None for all) picks some, and `sizes` ascends. A `Prediction`
has `values` (class codes, or means) and `probabilities` (row x class, or None).
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gputree.data.design import Design
from gputree.engine import forest
from gputree.methods import Classes, Criterion
from gputree_kernels.inputs import Trees
from gputree_kernels.threads import stretches
from gputree_kernels.voting import follow_classes

_ENDS_PER_CHUNK = 2**22


@dataclass(frozen=True, eq=False)
class Voters:
    """`trees` is compact. `counts` is each class's weight in training; it is empty for other methods."""

    trees: Trees
    says: np.ndarray
    criterion: Criterion
    counts: np.ndarray
    n_clamped: int = 0  # rounds of boosting whose tree was no better than chance

    @cached_property
    def preference(self) -> np.ndarray:
        """The classes in the order in which they win a tie."""
        return np.argsort(-self.counts, kind="stable")

    def winners(self, votes: np.ndarray) -> np.ndarray:
        return self.preference[votes[:, self.preference].argmax(axis=1)]

    def take(self, positions: np.ndarray | slice) -> "Voters":
        trees = forest.select(self.trees, np.ascontiguousarray(self.trees.roots[positions]))
        return replace(self, trees=trees, says=self.says[positions].copy())

    def ends(
        self, x: np.ndarray, rows: np.ndarray | None, which: range, threads: int | None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Some trees at a time: their positions, and the nodes in which the rows end, tree x row."""
        n_rows = x.shape[1] if rows is None else len(rows)
        for piece in stretches(len(which), max(_ENDS_PER_CHUNK // max(n_rows, 1), 1)):
            part = slice(which.start + piece.start, which.start + piece.stop)
            some = self.trees._replace(roots=self.trees.roots[part])
            yield part, forest.find_ends(some, x, rows, threads=threads)


class Stopped(KeyboardInterrupt):
    """Ctrl-C, with what the first ensemble had finished, if anything."""

    def __init__(self, voters: Voters | None) -> None:
        super().__init__()
        self.voters = voters


class Prediction(NamedTuple):
    values: np.ndarray
    probabilities: np.ndarray | None


def class_counts(design: Design, criterion: Criterion, members: np.ndarray | None) -> np.ndarray:
    if not isinstance(criterion, Classes):
        return np.empty(0)
    rows = slice(None) if members is None else members
    weights = None if design.weights is None else design.weights[rows]
    codes = design.response.values[rows, 0].astype(np.intp)
    return np.bincount(codes, weights, criterion.n_totals).astype(np.float64)


def shares(votes: np.ndarray) -> np.ndarray:
    return votes / votes.sum(axis=1, keepdims=True)


class Poll:
    """A running count of the votes for classes, and of the weight of the rows that it gets wrong."""

    def __init__(self, counts: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> None:
        preference = np.argsort(-counts, kind="stable")
        self._ranks, self._truth = np.argsort(preference), truth.astype(np.int64)
        self._weights = np.ones(len(truth)) if weights is None else np.array(weights, np.float64)
        self.votes = np.zeros((len(truth), len(counts)))
        self.leaders = np.full(len(truth), preference[0])

    def add(self, trees: Trees, ends: np.ndarray, says: np.ndarray) -> np.ndarray:
        """Count some more trees, which abstain where `ends` is negative. Return the loss after each."""
        missed = np.empty(len(ends))
        follow_classes(
            trees.nodes, ends, says, self._ranks, self._truth, self._weights, self.votes, self.leaders, missed
        )
        return missed


def predict_at_sizes(
    voters: Voters, x: np.ndarray, rows: np.ndarray | None, sizes: Iterable[int], threads: int | None = None
) -> Iterator[Prediction]:
    """What the first so many trees predict, for each size, with each tree visited once."""
    n_rows, done = x.shape[1] if rows is None else len(rows), 0
    poll = Poll(voters.counts, np.zeros(n_rows)) if len(voters.counts) else None
    sums = np.zeros(n_rows)
    for size in sizes:
        for part, ends in voters.ends(x, rows, range(done, size), threads):
            if poll:
                poll.add(voters.trees, ends, voters.says[part])
            else:
                for values in voters.trees.nodes["value"][ends]:  # in order, as in any other prediction
                    sums += values
        done = size
        yield Prediction(poll.leaders.copy(), shares(poll.votes)) if poll else Prediction(sums / size, None)
