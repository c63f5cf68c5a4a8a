"""Classification, with priors and a loss matrix."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gputree import checks
from gputree.data.design import Design, Response
from gputree.limits import MAX_MAGNITUDE
from gputree.methods.criterion import Criterion, Rows, Search
from gputree_kernels.records import CLASS, ENTROPY, SQUARES, TWO_CLASS_ENTROPY

SPLITS = ("gini", "information")


class Classes(Criterion):
    """`ratios` are each class's prior over its share of the data, and `losses` is [true][predicted].

    The search alone multiplies class weights by `altered`, and treats the classes in `searched` as
    the only ones.
    """

    name = "class"
    code = CLASS
    parameters = ("split", "prior", "loss")

    def __init__(self, split: str, ratios: Any, altered: Any, losses: Any, searched: Sequence[int]) -> None:
        self.split = checks.choice("split", split, SPLITS)
        self.n_totals = n_classes = len(ratios)
        both = np.array([ratios, altered], np.float64).reshape(2, n_classes)
        self.ratios, self.altered = both[0], both[1]
        self.losses = None if losses is None else np.array(losses, np.float64).reshape(n_classes, n_classes)
        self.searched = [checks.whole("a class", code, 0, n_classes - 1) for code in searched]
        self.numbers = both.ravel() if self.losses is None else np.append(both, self.losses)
        self.even = set(self.altered.tolist()) == {1}
        two = len(searched) <= 2
        self.search = Search(
            family=SQUARES if self.split == "gini" else TWO_CLASS_ENTROPY if two else ENTROPY,
            channels=1 if two else max(self.searched) + 1,
            low_class=min(self.searched),
            high_class=max(self.searched),
            class_mask=1 if two else 2 ** max(self.searched).bit_length() - 1,
            has_loss=self.losses is not None,
            max_altered=max(self.altered.tolist()),
            max_loss=max(self.ratios.tolist()) * (1 if self.losses is None else self.losses.max()),
        )

    @classmethod
    def fit(
        cls,
        design: Design,
        rows: Rows,
        weights: np.ndarray | None,
        split: str = "gini",
        prior: Any = None,
        loss: Any = None,
        **_: Any,
    ) -> Self:
        labels, codes = design.schema.classes, design.response.values[:, 0][rows].astype(np.intp)
        counts = np.bincount(codes, minlength=len(labels))
        seen = counts.nonzero()[0].tolist()
        # As in R, a declared level counts even if it is empty, unless all later ones are too.
        searched = range(seen[-1] + 1) if design.response.declared else seen
        ratios = altered = np.ones(len(labels))
        losses = None if loss is None else _check_loss(loss, labels)
        if prior is not None or losses is not None:
            totals = counts if weights is None else np.bincount(codes, weights, len(labels))
            priors = shares = totals / totals.sum()
            if prior is not None:
                priors = _check_prior(prior, labels)
                ratios = np.divide(priors, shares, out=np.zeros(len(labels)), where=shares > 0)
                if not ratios.any():
                    raise ValueError("prior is 0 for every class that occurs")
            stakes = np.ones(len(labels)) if losses is None else losses.sum(axis=1)
            altered = ratios * stakes / (math.fsum(priors * stakes) or 1)
        return cls(split, ratios, altered, losses, searched)

    def observe(self, response: Response) -> np.ndarray:
        return response.values.T

    def loss(self, observed: np.ndarray, rows: Rows, predicted: np.ndarray) -> np.ndarray:
        truth = observed[0][rows].astype(np.intp)
        costs = truth != predicted if self.losses is None else self.losses[truth, predicted.astype(np.intp)]
        return np.where(truth < 0, 1.0, self.ratios[truth] * costs)  # a class that training never saw

    def probabilities(self, totals: np.ndarray) -> np.ndarray:
        """From the class weights of nodes, node x class."""
        masses = totals * self.ratios
        return masses / np.maximum(masses.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    def state(self) -> dict[str, Any]:
        return {
            "split": self.split,
            "ratios": self.ratios.tolist(),
            "altered": self.altered.tolist(),
            "losses": None if self.losses is None else self.losses.tolist(),
            "searched": self.searched,
        }


def _check_prior(prior: Any, labels: Sequence[Any]) -> np.ndarray:
    priors = [
        checks.number("prior", entry, 0, 1) for entry in checks.in_order("prior", prior, labels, "class")
    ]
    if abs(math.fsum(priors) - 1) > 1e-6:
        raise ValueError(f"prior must sum to 1, not {math.fsum(priors):.7g}")
    return np.array(priors)


def _check_loss(loss: Any, labels: Sequence[Any]) -> np.ndarray:
    matrix = []
    for truth, row in enumerate(checks.in_order("loss", loss, labels, "class")):
        name = f"loss[{labels[truth]!r}]"
        if isinstance(row, dict):  # the diagonal may be left out
            row = {labels[truth]: 0} | row
        entries = [
            checks.number(name, entry, 0, MAX_MAGNITUDE)
            for entry in checks.in_order(name, row, labels, "class")
        ]
        if entries[truth] != 0:
            raise ValueError(f"loss must be 0 on the diagonal, not {entries[truth]:g} for {labels[truth]!r}")
        if not any(entries) and len(labels) > 1:
            raise ValueError(f"{name} is all zeros: some wrong prediction of each class must cost something")
        matrix.append(entries)
    return np.array(matrix)
