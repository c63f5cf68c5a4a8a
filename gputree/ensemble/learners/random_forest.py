"""Random forests: bagging of full trees, whose nodes each search a few variables that they draw."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from gputree import checks
from gputree.data.columns import to_host
from gputree.data.design import Design
from gputree.data.matrix import Matrix
from gputree.data.schema import Schema
from gputree.engine.devices import Resources
from gputree.engine.growing import Engine
from gputree.engine.plans import Draw, Plan
from gputree.engine.progress import Progress
from gputree.engine.slim import slimmed
from gputree.ensemble.additive import Additive
from gputree.ensemble.bagged import BaggedEnsemble
from gputree.ensemble.learner import Run
from gputree.ensemble.learners.bagging import Bagging, fit_bagged
from gputree.ensemble.level_order import LevelOrder, order_levels
from gputree.ensemble.mtry import n_drawn, read_mtry
from gputree.ensemble.samples import drawable
from gputree.limits import MAX_LEVELS, MAX_ROWS
from gputree.methods import Criterion, Poisson
from gputree.options import FitOptions
from gputree.tree.integrity import require
from gputree_kernels.inputs import Trees
from gputree_kernels.repeatable import fill_random

_KEY_STREAM = 2**41  # of random words; those of samples are the trees' numbers
_N_SURROGATES = 2  # unless `maxsurrogate` is given


def random_forest(
    formula: Any,
    data: Any,
    *,
    mfinal: int | None = None,
    mtry: int | float | None = None,
    max_node_levels: int | None = None,
    samples: Any = None,
    client: Any = None,
    **options: Unpack[FitOptions],
) -> BaggedEnsemble:
    """Grow a random forest: `random_forest("y ~ .", table)` or `random_forest(X, y)`.

    mfinal: the number of trees; by default 500, or one for each of `samples`.
    mtry: how many predictors each node draws; or as a float, what share of them.
    max_node_levels: a factor with more levels than this is ordered once, by the response.

    The other options are those of `bagging`, with the defaults in docs/forests.md.
    """
    given = dict(options, mfinal=mfinal, mtry=mtry, max_node_levels=max_node_levels)
    return fit_bagged(RandomForest, formula, data, given, samples, client)


def _defaults(schema: Schema) -> tuple[int, dict[str, int]]:
    """`mtry`, and the sizes of nodes."""
    n_variables = len(schema.variables)
    root = math.sqrt(n_variables)
    mtry = min(math.ceil(1.5 * root if schema.classes else n_variables / 3 + root), n_variables)
    if schema.response_kind == "survival":  # a censored time says little, so trees must be averaged harder
        return math.ceil(root), {"minsplit": 30, "minbucket": 10}
    if schema.rates:
        return mtry, {"minsplit": 15, "minbucket": 5}
    return mtry, {"minsplit": 5 if schema.classes else 8, "minbucket": 1}


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomForest(Bagging):
    mfinal: int = 500
    mtry: int | float = 1.0
    max_node_levels: int = 32
    maxsurrogate: int | None = None  # as given. If it is, missing values follow the rules of a single tree.

    name = "random_forest"
    slim = True
    by_vote = False
    defaults: ClassVar = {"maxcompete": 0, "cp": -1, "max_exact_levels": 8}
    readers: ClassVar = {
        "mtry": read_mtry,
        "max_node_levels": partial(checks.whole, "max_node_levels", low=2, high=MAX_LEVELS),
        "maxsurrogate": partial(checks.whole, "maxsurrogate", low=0, high=MAX_ROWS),
    }

    @classmethod
    def read(cls, options: Mapping[str, Any], schema: Schema, method: Any = None) -> Self:
        given = {name: value for name, value in options.items() if value is not None}
        mtry, sizes = _defaults(schema)
        learner = super().read(
            {"mtry": mtry} | ({} if sizes.keys() & given else sizes) | given, schema, method
        )
        n_surrogates = _N_SURROGATES if learner.maxsurrogate is None else learner.maxsurrogate
        control = replace(learner.control, maxcompete=0, maxsurrogate=n_surrogates)
        return replace(learner, control=control, mtry=n_drawn(learner.mtry, len(schema.variables)))

    @property
    def title(self) -> str:
        return "Random forest"

    def plans(self, design: Design, run: Run, numbers: range, lazy: bool) -> Iterator[Plan]:
        keys = np.empty(numbers.stop, np.int64)
        fill_random(self.seed, _KEY_STREAM, keys)
        imitated = _has_gaps(design.matrix, run.members) if self.maxsurrogate is None else None
        plans = super().plans(design, run, numbers, lazy)
        for plan, key in zip(plans, keys[numbers.start :].tolist(), strict=True):
            yield plan._replace(draw=Draw(int(self.mtry), key, draws_more=True), imitated=imitated)

    @classmethod
    def keep(cls, grown: Trees, plans: Sequence[Plan]) -> Trees:
        if any(plan.control.cp > -1 for plan in plans):  # otherwise every split stands
            grown = super().keep(grown, plans)
        return slimmed(grown, plans[0].criterion)

    def _order(self, design: Design, criterion: Criterion, members: np.ndarray | None = None) -> LevelOrder:
        return order_levels(design, criterion, drawable(design, members), self.max_node_levels, self.seed)

    def fit(self, run: Run, design: Design, resources: Resources, client: Any = None) -> None:
        with _on_ranks(run, self._order(design, run.criterion, run.members)) as ranked:
            super().fit(run, ranked, resources, client)

    @classmethod
    def grow(cls, engine: Engine, runs: Sequence[Run], progress: Progress | None, lazy: bool) -> None:
        """A run that orders levels by its own rows has a table of its own. The others share batches."""
        plain = []
        for run in runs:
            order = run.learner._order(engine.design, run.criterion, run.members)
            if not order.ranks:
                plain.append(run)
                continue
            with _on_ranks(run, order) as ranked:
                own = Engine(ranked, engine.resources, run.learner.control, run.criterion, run.learner.mfinal)
                super().grow(own, [run], progress, lazy)
        if plain:
            super().grow(engine, plain, progress, lazy)

    def out_of_bag_x(self, design: Design, criterion: Criterion) -> Matrix:
        order = self._order(design, criterion)
        return order.disguised() if order.ranks else design.matrix

    def restored(self, model: Additive, take: Callable[..., Any]) -> Self:
        if isinstance(model.criterion, Poisson):
            require("node values", model.trees.nodes["value"] >= 0)
        return super().restored(model, take)


@contextmanager
def _on_ranks(run: Run, order: LevelOrder) -> Iterator[Design]:
    """Gives the table to grow a run on, and afterwards makes the run's trees fit the real one."""
    try:
        yield order.ranked_design()
    finally:
        if order.ranks and run.model is not None:
            run.model = replace(run.model, trees=order.as_factor_splits(run.model.trees))


def _has_gaps(x: Matrix, members: np.ndarray | None) -> np.ndarray:
    """For each variable, whether it is missing in any of the rows in a mask, or in any row."""
    gaps = to_host(x != x)
    return gaps.any(axis=1, where=True if members is None else members)
