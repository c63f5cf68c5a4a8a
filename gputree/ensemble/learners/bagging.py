"""Bagging: trees grown on bootstrap samples, which count alike."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any, Self, Unpack

import numpy as np

from gputree.data.design import Design
from gputree.data.matrix import Matrix
from gputree.engine import budget, forest
from gputree.engine.cluster import EngineFor, map_tasks
from gputree.engine.devices import Resources
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.engine.progress import Progress
from gputree.ensemble import scoring
from gputree.ensemble.additive import Additive
from gputree.ensemble.bagged import BaggedEnsemble, with_table
from gputree.ensemble.crossval import CrossValidation, cross_validate
from gputree.ensemble.fitting import named_columns, read_call
from gputree.ensemble.learner import Learner, Run
from gputree.ensemble.model import grow_ensemble
from gputree.ensemble.samples import Given, drawable, multiplicities, pool_of, read_samples
from gputree.limits import MAX_ROWS, MAX_TREES
from gputree.methods import Criterion
from gputree.options import FitOptions
from gputree.tree.integrity import require
from gputree_kernels.inputs import Trees
from gputree_kernels.rules.descent import PROBABILITIES, VALUE
from gputree_kernels.threads import stretches

_MOST_TREES_PER_BATCH = 4096
_TASKS_PER_WORKER = 4
_MOST_TREES_PER_TASK = 256


def bagging(
    formula: Any,
    data: Any,
    *,
    mfinal: int | None = None,
    samples: Any = None,
    client: Any = None,
    **options: Unpack[FitOptions],
) -> BaggedEnsemble:
    """Bag class, regression or rate trees: `bagging("y ~ .", table)` or `bagging(X, y)`.

    mfinal: the number of trees; by default 100, or one for each of `samples`.
    samples: for each tree, the positions of its rows in the table, in place of random draws.
    client: a Dask client, over whose workers the trees are spread.

    The other options are those of `rpart`. Ctrl-C raises `Interrupted`, which holds the trees so far.
    """
    return fit_bagged(Bagging, formula, data, dict(options, mfinal=mfinal), samples, client)


def fit_bagged(
    kind: type["Bagging"], formula: Any, data: Any, options: Mapping[str, Any], samples: Any, client: Any
) -> BaggedEnsemble:
    training, learner = read_call(kind, formula, data, options, client)
    if samples is not None:
        given = read_samples(samples, training.design)
        size = len(given) if options["mfinal"] is None else learner.mfinal
        learner = replace(learner, given=given).resized(size)
    return grow_ensemble(learner, training, named_columns(learner, options), client=client)


def bagging_cv(
    formula: Any, data: Any, *, xval: Any = 10, mfinal: int = 100, **options: Unpack[FitOptions]
) -> CrossValidation:
    """Cross-validate `bagging`, whose options it takes, all but `samples` and `client`.

    xval: a number of folds, shuffled by `seed` and stratified by class, or a label per row.
    """
    return cross_validate(Bagging, formula, data, xval, dict(options, mfinal=mfinal))


@dataclass(frozen=True, eq=False, kw_only=True)
class Bagging(Learner):
    given: Given | None = None
    # After ordered pruning, for all the original trees from the best down: number, score, accuracy.
    pruning: np.ndarray | None = None
    # These two stand in for the training rows. A number for the pool stands for its range.
    pool: np.ndarray | int = 0
    oob_error: float = math.nan

    name = "bagging"
    fitted = BaggedEnsemble
    by_vote = True
    keywords = ("samples", "client")

    def resized(self, mfinal: int) -> Self:
        if self.pruning is not None:
            raise ValueError("a pruned ensemble cannot be extended: extend the original, then prune that")
        if self.given is not None and mfinal > len(self.given):
            raise ValueError(f"mfinal is {mfinal}, but samples holds only {len(self.given)}")
        return super().resized(mfinal)

    def plans(self, design: Design, run: Run, numbers: range, lazy: bool) -> Iterator[Plan]:
        source = self.given or drawable(design, run.members)
        for number in numbers:
            marks = multiplicities(design, self.seed, number, source)
            yield Plan(self.control, run.criterion, design.weights, marks, 0, lazy)

    @classmethod
    def keep(cls, grown: Trees, plans: Sequence[Plan]) -> Trees:
        """A copy of what the model keeps of the plans' trees."""
        cps = np.array([plan.control.cp for plan in plans])
        return forest.prune(grown, cps * grown.nodes["risk"][grown.roots])

    @classmethod
    def grow(cls, engine: Engine, runs: Sequence[Run], progress: Progress | None, lazy: bool) -> None:
        """The trees of all the runs share batches."""
        plans = (plan for run in runs for plan in run.learner.plans(engine.design, run, _missing(run), lazy))
        parts: dict[int, Trees] = {}
        try:
            _grow_plans(cls, engine, plans, sum(len(_missing(run)) for run in runs), parts, progress)
        finally:
            _hand_out(runs, parts)

    def fit(self, run: Run, design: Design, resources: Resources, client: Any = None) -> None:
        numbers = _missing(run)
        if client is None or not numbers:
            return super().fit(run, design, resources)
        n_tasks = _TASKS_PER_WORKER * max(len(client.nthreads()), 1)
        pieces = stretches(len(numbers), min(-(-len(numbers) // n_tasks), _MOST_TREES_PER_TASK))
        tasks = [numbers[piece.start : piece.stop] for piece in pieces]
        work, parts, devices = partial(_grow_task, replace(run, start=None)), {}, set()
        try:
            with Progress(resources.progress, len(numbers), "tree") as progress:
                for index, (trees, device) in map_tasks(client, design, resources, work, tasks):
                    devices.add(device)
                    parts[pieces[index].start] = trees
                    progress.advance(len(trees.roots))
        finally:
            run.device = ", ".join(sorted(devices))
            _hand_out([run], parts)

    def model(self, trees: Trees, scale: np.ndarray, criterion: Criterion, counts: np.ndarray) -> Additive:
        term = PROBABILITIES if len(counts) else VALUE
        return Additive(
            trees, scale, criterion, counts, term, "mean", by_vote=self.by_vote and len(counts) > 0
        )

    def numbers(self, size: int) -> Sequence[int]:
        """Which sample each tree was grown on."""
        return range(size) if self.pruning is None else self.pruning[:size, 0].astype(np.int64).tolist()

    def in_bag(self, design: Design, size: int) -> Callable[[range], np.ndarray]:
        """What `Additive.out_of_bag` takes."""
        source, numbers = self.given or drawable(design), self.numbers(size)
        return lambda part: np.array(
            [multiplicities(design, self.seed, numbers[at], source) > 0 for at in part]
        )

    def out_of_bag_x(self, design: Design, criterion: Criterion) -> Matrix:
        """The predictors by which training rows go down the trees that were not grown on them."""
        return design.matrix

    def out_of_bag(
        self, model: Additive, design: Design, resources: Resources
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Additive.out_of_bag` for the training rows."""
        work = partial(model.out_of_bag, in_bag=self.in_bag(design, model.size))
        return with_table(self.out_of_bag_x(design, model.criterion), resources, work)

    def training_values(self, model: Additive, size: int, design: Design, rows: forest.Rows) -> np.ndarray:
        """A row that is in every sample gets the prediction of all the trees."""
        model = model if size == model.size else model.take(slice(size))
        rows = replace(rows, x=self.out_of_bag_x(design, model.criterion))
        sums, sizes = model.out_of_bag(rows, self.in_bag(design, size))
        values, never_out = model.decide(sums, np.maximum(sizes, 1)[:, None]), np.flatnonzero(sizes == 0)
        values[never_out] = model.predict(replace(rows, picks=never_out), size)
        return values

    def without_rows(self, model: Additive, design: Design, resources: Resources) -> Self:
        sums, sizes = self.out_of_bag(model.decider, design, resources)
        values = model.decider.decide(sums, np.maximum(sizes, 1)[:, None])
        losses = scoring.losses(model, model.criterion.observe(design.response), values)
        weights = sizes > 0 if design.weights is None else (sizes > 0) * design.weights
        return replace(self, pool=pool_of(design), oob_error=scoring.average(losses, weights))

    def arrays(self) -> dict[str, np.ndarray]:
        pool, arrays = self.pool, {"oob_error": np.array([self.oob_error])}
        arrays["pool_size"] = np.array([pool if isinstance(pool, int) else len(pool)])
        if not isinstance(pool, int):
            arrays["pool"] = pool
        if self.pruning is not None:
            arrays["pruning"] = self.pruning
        if self.given is not None:
            arrays |= {"sample_rows": self.given.positions, "sample_bounds": self.given.bounds}
        return arrays

    def restored(self, model: Additive, take: Callable[..., Any]) -> Self:
        require("scale", model.scale == 1)
        oob_error = take("oob_error", (1,), high=math.inf, nan=True).item()
        pool_size = take("pool_size", (1,), 1, MAX_ROWS, np.int64).item()
        pool = take("pool", (pool_size,), 0, MAX_ROWS, np.int64, optional=True)
        if (pruning := take("pruning", (None, 3), 0, MAX_TREES, optional=True)) is not None:
            require("pruning", len(pruning) >= model.size, pruning[:, 0] % 1 == 0)
        learner = replace(
            self, pruning=pruning, pool=pool_size if pool is None else pool, oob_error=oob_error
        )
        if (positions := take("sample_rows", (None,), 0, MAX_ROWS, np.int64, optional=True)) is None:
            return learner
        bounds = take("sample_bounds", (None,), dtype=np.int64)
        require("samples", max(learner.numbers(model.size)) < len(bounds) - 1)
        require("samples", bounds[0] == 0, bounds[-1] == len(positions), np.diff(bounds) > 0)
        return replace(learner, given=Given(positions, bounds))


def _missing(run: Run) -> range:
    """The numbers of the trees that a run still lacks."""
    return range(run.start.size if run.start else 0, run.learner.mfinal)


def _grow_plans(
    kind: type[Bagging],
    engine: Engine,
    plans: Iterator[Plan],
    n_plans: int,
    parts: dict[int, Trees],
    progress: Progress | None,
) -> None:
    """Put trees in `parts` as they finish, in any order, under the position of the first of each."""

    def finish(grown: Trees, part: range) -> None:
        parts[chunk.start + part.start] = kind.keep(grown, batch[part.start : part.stop])

    sample_bytes = 4 * len(engine.design.rows)
    for chunk in budget.split(n_plans, sample_bytes, engine.resources.memory, most=_MOST_TREES_PER_BATCH):
        batch = list(islice(plans, len(chunk)))
        engine.grow(batch, finish, progress)


def _grow_task(run: Run, engine_for: EngineFor, numbers: range) -> tuple[Trees, str]:
    """Some of a run's trees, on a worker."""
    engine = engine_for(run.learner.control, run.criterion, _TASKS_PER_WORKER * len(numbers))
    parts: dict[int, Trees] = {}
    plans = run.learner.plans(engine.design, run, numbers, False)
    _grow_plans(type(run.learner), engine, plans, len(numbers), parts, None)
    return forest.join([parts[first] for first in sorted(parts)]), engine.backend.name


def _hand_out(runs: Sequence[Run], parts: dict[int, Trees]) -> None:
    """Give the runs their trees, up to the first that is not finished."""
    ordered, position = [runs[0].start.trees] if runs[0].start else [], 0
    while position in parts:
        ordered.append(parts[position])
        position += len(ordered[-1].roots)
    if ordered:
        trees, bounds = forest.join(ordered), accumulate((run.learner.mfinal for run in runs), initial=0)
        spans = [slice(start, stop) for start, stop in pairwise(bounds) if start < len(trees.roots)]
        for run, own in zip(runs, forest.pieces(trees, spans), strict=False):
            run.model = run.model_of(own, np.ones(len(own.roots)))
