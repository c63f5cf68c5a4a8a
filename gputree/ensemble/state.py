"""Everything that a fitted ensemble knows."""

import zlib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design, prepare
from gputree.data.schema import Schema
from gputree.engine.devices import Resources
from gputree.ensemble import scoring
from gputree.ensemble.samples import Given, drawable, multiplicities
from gputree.ensemble.settings import Settings
from gputree.ensemble.votes import Poll, Prediction, Voters
from gputree.tree.fitting import named
from gputree.tree.state import needed_variables
from gputree_kernels.records import ANOVA


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that an ensemble was fitted to. They are never saved or pickled."""

    design: Design
    resources: Resources
    choice: dict[str, Any]  # copies of `weights` and `subset`, as given


@dataclass(frozen=True, eq=False)
class Trace:
    """What stands in for the training rows once they are dropped."""

    checksum: int
    pool: np.ndarray | int  # the positions that bagging draws from; a number stands for its range
    oob_error: float


@dataclass(frozen=True, eq=False)
class EnsembleState:
    voters: Voters
    schema: Schema
    settings: Settings
    device: str
    n_dropped: int
    origin: Training | Trace
    columns: dict[str, str] = field(default_factory=dict)  # by the option that named each, such as `weights`
    given: Given | None = None
    validation: np.ndarray | None = None  # the error on the validation table at each size
    # After ordered pruning, for all the original trees from the best down: number, score, accuracy.
    pruning: np.ndarray | None = None

    @property
    def n_trees(self) -> int:
        return len(self.voters.says)

    @property
    def numbers(self) -> np.ndarray:
        """Which sample each bagged tree was grown on."""
        if self.pruning is None:
            return np.arange(self.n_trees)
        return self.pruning[: self.n_trees, 0].astype(np.int64)

    @property
    def resources(self) -> Resources:
        return self.origin.resources if isinstance(self.origin, Training) else Resources()

    def size(self, mfinal: Any = None) -> int:
        """How many trees vote: as asked, or else the best number on a validation table, or all."""
        if np.ndim(mfinal):
            raise TypeError("mfinal must be one number; a response goes in y=, or in a pair (X, y)")
        if mfinal is not None:
            return checks.whole("mfinal", mfinal, 1, self.n_trees)
        return self.n_trees if self.validation is None else int(self.validation.argmin()) + 1

    @cached_property
    def needed(self) -> np.ndarray:
        return needed_variables(self.voters.trees)

    def design(self) -> Design:
        if not isinstance(self.origin, Training):
            raise ValueError("data is needed, as a saved or pickled ensemble does not keep its training rows")
        return self.origin.design

    def encode(self, data: Any) -> tuple[np.ndarray, pd.Index]:
        if data is None:
            return self.design().x, self.design().index
        return self.schema.encode(data, self.needed)

    def labelled(self, data: Any, y: Any = None) -> scoring.Labelled:
        if data is None:
            if y is not None:
                raise ValueError("y needs the table that it belongs to, as data")
            return scoring.training_rows(self.design())
        return scoring.read_labelled(self.schema, data, y, self.needed)

    def importance(self) -> pd.Series:
        """Each variable's share of the say times improvement of all primary splits, in percent."""
        trees, says, size = self.voters.trees, self.voters.says, self.size()
        nodes = trees.nodes[: trees.roots[size]] if size < len(says) else trees.nodes
        inner = np.flatnonzero(nodes["left"] >= 0)
        primaries = nodes["first_split"][inner]
        earned = trees.splits["improve"][primaries] * says[np.searchsorted(trees.roots, inner, "right") - 1]
        if self.voters.criterion.code == ANOVA:
            earned *= nodes["risk"][inner]
        names = [variable.name for variable in self.schema.variables]
        totals = np.bincount(trees.splits["variable"][primaries], earned, len(names))
        series = pd.Series(100 * totals / (totals.sum() or 1), names, name="importance")
        return series.sort_values(ascending=False, kind="stable")

    @cached_property
    def checksum(self) -> int:
        return self.origin.checksum if isinstance(self.origin, Trace) else checksum(self.origin.design)

    @cached_property
    def pool(self) -> np.ndarray | int:
        if isinstance(self.origin, Trace):
            return self.origin.pool
        positions = self.origin.design.rows[drawable(self.origin.design)]
        is_range = positions[-1] == len(positions) - 1
        return len(positions) if is_range or self.settings.model == "boosting" else positions

    @cached_property
    def oob_error(self) -> float:
        if isinstance(self.origin, Trace):
            return self.origin.oob_error
        if self.settings.model == "boosting":
            return np.nan
        design = self.origin.design
        prediction, judged = self.out_of_bag(design)
        losses = scoring.losses(self.voters, design.response, prediction.values)
        weights = judged if design.weights is None else judged * design.weights
        return scoring.average(losses, weights)

    def without_rows(self) -> "EnsembleState":
        return replace(self, origin=Trace(self.checksum, self.pool, self.oob_error))

    def out_of_bag_ends(self, design: Design) -> Iterator[tuple[slice, np.ndarray]]:
        """`Voters.ends` for the training rows, with -1 where the tree was grown on the row."""
        source, numbers = self.given or drawable(design), self.numbers.tolist()
        for part, ends in self.voters.ends(design.x, None, range(self.n_trees), self.resources.threads):
            for number, own in zip(numbers[part], ends, strict=True):
                own |= -np.sign(multiplicities(design, self.settings.seed, number, source))
            yield part, ends

    def out_of_bag(self, design: Design) -> tuple[Prediction, np.ndarray]:
        """What each row gets from the trees that were not grown on it, and whether there are any."""
        voters, n_rows = self.voters, len(design.rows)
        poll = Poll(voters.counts, np.zeros(n_rows)) if len(voters.counts) else None
        sums, n_votes = np.zeros((2, n_rows))
        for part, ends in self.out_of_bag_ends(design):
            n_votes += (ends >= 0).sum(axis=0)
            if poll:
                poll.add(voters.trees, ends, voters.says[part])
            else:
                sums += voters.trees.nodes["value"][ends].sum(axis=0, where=ends >= 0)
        divisors = np.maximum(n_votes, 1)
        if poll:
            return Prediction(poll.leaders, poll.votes / divisors[:, None]), n_votes > 0
        return Prediction(sums / divisors, None), n_votes > 0

    def read_again(self, table: Any, y: Any, resources: Resources, **choice: Any) -> Training:
        """The training rows from the caller's table, which must be the very same."""
        known = self.origin.choice if isinstance(self.origin, Training) else self.columns
        choice = {name: known.get(name) if value is None else value for name, value in choice.items()}
        table, y = scoring.as_pair(table, y)
        if y is None and self.schema.response_term is None:
            raise ValueError("this ensemble was fitted as (X, y), so give that pair as the table")
        if y is not None and self.schema.response_term is not None:
            raise ValueError("y goes with an ensemble that was fitted as (X, y), and with no other")
        source = (self.schema.formula, table) if y is None else (table, y)
        method, exclude = self.voters.criterion.name, named(*self.columns.values())
        design = prepare(*source, method=method, exclude=exclude, **choice)
        same_labels = (design.schema.variables, design.schema.classes) == (
            self.schema.variables,
            self.schema.classes,
        )
        if not same_labels or checksum(design) != self.checksum:
            raise ValueError(
                "the table differs from the one that the ensemble was fitted to: give the same rows and "
                "columns in the same order, with the same weights and subset"
            )
        return Training(design, resources, deepcopy(choice))


def checksum(design: Design) -> int:
    """Tells a different table from the same one. It guards against mistakes only."""
    total = 0
    for array in (*design.x, design.response.values, design.response.offset, design.weights, design.rows):
        if array is not None:  # NaN and zero each have several spellings
            total = zlib.crc32(
                np.where(np.isnan(array), np.nan, array + 0.0).astype("<f8", "C", copy=False).data, total
            )
    return total
