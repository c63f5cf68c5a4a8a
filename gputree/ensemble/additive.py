"""The model of every ensemble, and the only code that adds up trees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from gputree.engine import budget, forest
from gputree.engine.forest import Rows
from gputree.engine.one_row import OneRow
from gputree.methods import Classes, Criterion
from gputree_kernels.inputs import Trees
from gputree_kernels.rules.descent import PROBABILITIES, VALUE, VOTE
from gputree_kernels.voting import follow_classes

TINY = float(np.finfo(float).tiny)
_BYTES_PER_END = 64  # of a row in a tree, with all that callers work out from it


def _shares(masses: np.ndarray) -> np.ndarray:
    return masses / np.maximum(masses.sum(axis=1, keepdims=True), TINY)


def _softmax(sums: np.ndarray) -> np.ndarray:
    return _shares(np.exp(sums - sums.max(axis=1, keepdims=True)))


# From the sums, row x column, and the number of rounds in them, to a value or a probability per class.
LINKS: dict[str, Callable[[np.ndarray, int | np.ndarray], np.ndarray]] = {
    "share": lambda sums, _: _shares(sums),
    "mean": np.divide,
    "identity": lambda sums, _: sums.copy(),
    "exp": lambda sums, _: np.exp(sums),
    "logistic": lambda sums, _: _softmax(np.concatenate([np.zeros(sums.shape), sums], axis=1)),
    "softmax": lambda sums, _: _softmax(sums),
}


@dataclass(frozen=True, eq=False)
class Additive:
    """A row's prediction is link(base + the sum over the trees of scale x term).

    `term` is VOTE, PROBABILITIES or VALUE, of the node in which the row ends. With VALUE, a round may have
    several trees, and each adds to its own column. A *size* counts rounds.
    """

    trees: Trees  # compact
    scale: np.ndarray  # by tree
    criterion: Criterion
    counts: np.ndarray  # each class's weight in training, which breaks ties; empty without classes
    term: int
    link: str
    base: np.ndarray | float = 0.0  # by column
    per_round: int = 1
    by_vote: bool = False  # whether the class is that of `votes`, whatever the probabilities are

    @property
    def size(self) -> int:
        return len(self.scale) // self.per_round

    @property
    def width(self) -> int:
        return self.per_round if self.term == VALUE else len(self.counts)

    @cached_property
    def votes(self) -> "Additive":
        """The vote of the same class trees."""
        return replace(self, term=VOTE, link="share", by_vote=False)

    @property
    def decider(self) -> "Additive":
        """The model to `decide` or `predict` with."""
        return self.votes if self.by_vote else self

    @cached_property
    def preference(self) -> np.ndarray:
        """The classes in the order in which they win a tie."""
        return np.argsort(-self.counts, kind="stable")

    @cached_property
    def node_probabilities(self) -> np.ndarray:
        assert isinstance(self.criterion, Classes)
        return self.criterion.probabilities(self.trees.totals)

    @property
    def term_fields(self) -> dict[str, Any]:
        """The fields by which a descent knows what each tree adds."""
        fields = {"scale": self.scale, "term": self.term, "width": self.width}
        return fields | ({"probabilities": self.node_probabilities} if self.term == PROBABILITIES else {})

    @cached_property
    def _one_row(self) -> OneRow:
        return OneRow(self.trees, **self.term_fields)

    def sums_of_one(self, x: np.ndarray, size: int) -> np.ndarray:
        """`sums` of one row on the host, without the cost of setting up."""
        return self._one_row.sums(x, size * self.per_round, self.base)

    def take(self, rounds: np.ndarray | slice) -> "Additive":
        positions = np.arange(len(self.scale)).reshape(-1, self.per_round)[rounds].ravel()
        trees = forest.select(self.trees, self.trees.roots[positions])
        return replace(self, trees=trees, scale=self.scale[positions])

    def pieces(self, sizes: Sequence[int]) -> Iterator["Additive"]:
        """The rounds up to the first of some ascending sizes, then those from there to the next."""
        parts = [
            slice(start * self.per_round, stop * self.per_round) for start, stop in pairwise([0, *sizes])
        ]
        for part, trees in zip(parts, forest.pieces(self.trees, parts), strict=True):
            yield replace(self, trees=trees, scale=self.scale[part])

    def chunks(self, rows: Rows) -> Iterator[tuple[range, "Additive"]]:
        """Few enough rounds at a time to keep a number for each tree and row, and their positions."""
        parts = budget.split(self.size, _BYTES_PER_END * len(rows))
        return zip(parts, self.pieces([part.stop for part in parts]), strict=True)

    def sums(self, rows: Rows, size: int) -> np.ndarray:
        """Row x column, before the link."""
        parts = [Tally(self, some).add(self, size) for _, some in rows.split(self.width)]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, self.width)), *parts])

    def staged(self, rows: Rows, sizes: Sequence[int]) -> Iterator[np.ndarray]:
        """The sums at each of some ascending sizes, with each tree visited once. Each overwrites the last."""
        return map(Tally(self, rows).add, self.pieces(sizes))

    def out_of_bag(self, rows: Rows, in_bag: Callable[[range], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sums over the trees that were not grown on it, and the number of those.

        `in_bag` gives a mask, tree x row, for the trees at some positions.
        """
        sums, sizes = np.zeros((len(rows), self.width)), np.full(len(rows), self.size)
        for part, chunk in self.chunks(rows):
            skips = in_bag(part)
            sums += Tally(self, rows).add(chunk, skips=skips)
            sizes -= skips.sum(axis=0)
        return sums, sizes

    def follow_vote(
        self, rows: Rows, truth: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """With VOTE, in one compiled pass: the weight that is misclassified at each size, and the winners."""
        votes, leaders = np.zeros((len(rows), self.width)), np.full(len(rows), self.preference[0])
        missed, ranks = np.empty(self.size), np.argsort(self.preference)
        for part, chunk in self.chunks(rows):
            ends, own = rows.ends(chunk.trees), missed[part.start : part.stop]
            follow_classes(chunk.trees.nodes, ends, chunk.scale, ranks, truth, weights, votes, leaders, own)
        return missed, leaders

    def linked(self, sums: np.ndarray, size: int | np.ndarray) -> np.ndarray:
        """Row x class of probabilities, or one column of values. `size` may be a column too."""
        return LINKS[self.link](sums, size)

    def decide(self, sums: np.ndarray, size: int | np.ndarray) -> np.ndarray:
        """Each row's value; or the code of the class with the most votes, or the least expected loss."""
        merits = sums if self.term == VOTE else self.linked(sums, size)
        if not isinstance(self.criterion, Classes):
            return merits[:, 0]
        if self.term != VOTE and self.criterion.losses is not None:
            merits = -np.einsum("rt,tp->rp", merits, self.criterion.losses)
        return self.preference[merits.take(self.preference, axis=1).argmax(axis=1)]

    def predict(self, rows: Rows, size: int) -> np.ndarray:
        """`decide`, without holding the sums of all rows."""
        values = np.empty(len(rows), np.int64 if len(self.counts) else np.float64)
        for part, some in rows.split(self.width):
            values[part] = self.decide(Tally(self, some).add(self, size), size)
        return values


class Tally:
    """Running sums for some rows, which start at a model's base and stay on the rows' device."""

    def __init__(self, model: Additive, rows: Rows) -> None:
        self._rows, self._shape = rows, (len(rows), model.width)
        with rows.backend.active():
            self._sums = rows.backend.upload(np.full(self._shape, model.base))

    def add(self, model: Additive, size: int | None = None, skips: np.ndarray | None = None) -> np.ndarray:
        """Add the first `size` rounds of a model, or all. Return the sums so far."""
        backend, n_trees = self._rows.backend, (size or model.size) * model.per_round
        fields = {} if skips is None else {"skips": skips.view(np.int8)}
        self._rows.send(
            model.trees,
            roots=model.trees.roots,
            n_trees=n_trees,
            sums=self._sums,
            has_skips=skips is not None,
            **model.term_fields,
            **fields,
        )
        with backend.active():
            return backend.download(self._sums, len(self._sums), np.float64).reshape(self._shape)
