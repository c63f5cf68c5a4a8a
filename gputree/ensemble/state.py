"""Everything that a fitted ensemble knows."""

import zlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design, prepare
from gputree.data.matrix import Matrix
from gputree.data.schema import Schema
from gputree.engine import cptable, forest
from gputree.engine.control import Control
from gputree.engine.devices import Resources, run_somewhere
from gputree.engine.slim import is_slim
from gputree.engine.validation import Fit
from gputree.ensemble import scoring
from gputree.ensemble.additive import Additive
from gputree.ensemble.stopping import Curve
from gputree.methods import Survival
from gputree.methods.hazard import Baseline, breslow, follow_up
from gputree.tree.fitting import named
from gputree.tree.state import State, needed_variables
from gputree_kernels.records import ANOVA


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that an ensemble was fitted to. They are never saved or pickled."""

    design: Design
    resources: Resources
    choice: dict[str, Any]  # copies of `weights` and `subset`, as given


@dataclass(frozen=True, eq=False)
class EnsembleState:
    model: Additive
    learner: Any
    schema: Schema
    device: str
    n_dropped: int
    origin: Training | int  # the training rows, or once they are dropped, their checksum
    columns: dict[str, str]  # by the option that named each, such as `weights`
    validation: Curve | None = None
    known_baseline: Baseline | None = None  # what `baseline` was, once the rows are dropped

    @property
    def resources(self) -> Resources:
        return self.origin.resources if isinstance(self.origin, Training) else Resources()

    def size(self, mfinal: Any = None) -> int:
        """How many rounds count: as asked, or else the best number on held-out rows, or all."""
        if mfinal is not None and np.ndim(mfinal):
            raise TypeError("mfinal must be one number; a response goes in y=, or in a pair (X, y)")
        if mfinal is not None:
            return checks.whole("mfinal", mfinal, 1, self.model.size)
        return self.learner.best_size(self.model) if self.validation is None else self.validation.best

    @cached_property
    def needed(self) -> np.ndarray:
        return needed_variables(self.model.trees)

    def design(self) -> Design:
        if not isinstance(self.origin, Training):
            raise ValueError("data is needed, as a saved or pickled ensemble does not keep its training rows")
        return self.origin.design

    def encode(self, data: Any) -> tuple[Matrix, pd.Index]:
        if data is None:
            return self.design().matrix, self.design().index
        return self.schema.encode(data, self.needed)

    def added_offset(self, data: Any) -> np.ndarray | None:
        """What predictions add to the sums of a table's rows, or the training rows; None if nothing."""
        if not self.learner.adds_offset:
            return None
        return self.design().response.offset if data is None else self.schema.encode_offset(data)

    def with_rows(self, x: Matrix, size: int, work: Callable[[forest.Rows], Any], **given: Any) -> Any:
        """`work` on some rows, on the device that suits so many rounds. `given` overrides the resources."""
        trees = self.model.trees
        visits = x.shape[1] * size * self.model.per_round * np.log2(len(trees.nodes) / len(trees.roots) + 1)
        resources = replace(self.resources, **{name: own for name, own in given.items() if own is not None})
        return run_somewhere(lambda backend: work(forest.Rows(x, backend)), resources, visits, x)

    def labelled(self, data: Any, y: Any = None) -> tuple[Matrix, scoring.Labelled]:
        if data is None:
            if y is not None:
                raise ValueError("y needs the table that it belongs to, as data")
            return self.design().matrix, scoring.training_rows(self.design())
        return scoring.read_labelled(self.schema, data, y, self.needed)

    def importance(self) -> pd.Series:
        """Each variable's share of the scale times improvement of all primary splits, in percent."""
        trees, scale, n_trees = self.model.trees, self.model.scale, self.size() * self.model.per_round
        nodes = trees.nodes[: trees.roots[n_trees]] if n_trees < len(scale) else trees.nodes
        inner = np.flatnonzero(nodes["left"] >= 0)
        primaries = nodes["first_split"][inner]
        earned = scale[np.searchsorted(trees.roots, inner, "right") - 1]
        earned *= trees.splits["gain" if is_slim(trees) else "improve"][primaries]
        if self.model.criterion.code == ANOVA and not is_slim(trees):
            earned *= nodes["risk"][inner]
        names = [variable.name for variable in self.schema.variables]
        totals = np.bincount(trees.splits["variable"][primaries], earned, len(names))
        series = pd.Series(100 * totals / (totals.sum() or 1), names, name="importance")
        return series.sort_values(ascending=False, kind="stable")

    @cached_property
    def checksum(self) -> int:
        return checksum(self.origin.design) if isinstance(self.origin, Training) else self.origin

    @cached_property
    def lasting_learner(self) -> Any:
        """The learner, with what it would otherwise compute from the training rows."""
        if not isinstance(self.origin, Training):
            return self.learner
        return self.learner.without_rows(self.model, self.origin.design, self.resources)

    @cached_property
    def baseline(self) -> Baseline | None:
        """What turns an `exp` model's rates into survival curves, at the size in use."""
        if isinstance(self.origin, Training) and isinstance(self.model.criterion, Survival):
            return self.estimate_baseline(self.size())
        return self.known_baseline

    def estimate_baseline(self, size: int) -> Baseline:
        design = self.design()
        work = partial(self.learner.training_values, self.model, size, design)
        device = "cpu" if self.resources.device == "cpu" else "auto"  # the fit's may have been a cluster's
        rates = self.with_rows(design.matrix, size, work, device=device)
        return breslow(follow_up(design.response, design.weights), rates)

    def without_rows(self) -> "EnsembleState":
        model = replace(self.model)  # without its caches
        learner, baseline = self.lasting_learner, self.baseline
        return replace(self, model=model, learner=learner, origin=self.checksum, known_baseline=baseline)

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
        method, exclude = self.model.criterion.name, named(*self.columns.values())
        keeps = self.learner.keeps_empty_rows
        design = prepare(
            *source, method=method, exclude=exclude, like=self.schema, keep_empty_rows=keeps, **choice
        )
        old, new = ((schema.variables, schema.class_labels) for schema in (self.schema, design.schema))
        if new != old or checksum(design) != self.checksum:
            raise ValueError(
                "the table differs from the one that the ensemble was fitted to: give the same rows and "
                "columns in the same order, with the same weights and subset"
            )
        return Training(design, resources, deepcopy(choice))


def tree_state(
    model: Additive, position: int, schema: Schema, control: Control, device: str, n_dropped: int
) -> State:
    """One of the trees, standing alone."""
    trees = forest.select(model.trees, model.trees.roots[position : position + 1])
    table = Fit(trees, *cptable.prunings(trees.nodes, control.cp * trees.nodes["risk"][0])).table()
    return State(trees, schema, model.criterion, control, table, device, n_dropped)


def checksum(design: Design) -> int:
    """Tells a different table from the same one. It guards against mistakes only."""
    total = 0
    for array in (*design.x, design.response.values, design.response.offset, design.weights, design.rows):
        if array is not None:  # NaN and zero each have several spellings
            total = zlib.crc32(
                np.where(np.isnan(array), np.nan, array + 0.0).astype("<f8", "C", copy=False).data, total
            )
    return total
