"""Bagging: trees grown on bootstrap samples, which count alike."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.design import Design
from gputree.engine import budget, forest
from gputree.engine.cluster import EngineFor, map_tasks
from gputree.engine.devices import Resources, run_somewhere
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.engine.progress import Progress
from gputree.ensemble import ordering, scoring
from gputree.ensemble.additive import Additive
from gputree.ensemble.crossval import CrossValidation, cross_validate
from gputree.ensemble.fitting import named_columns, read_call
from gputree.ensemble.learner import Learner, Run
from gputree.ensemble.model import ByTree, Ensemble, grow_ensemble
from gputree.ensemble.samples import Given, draw, drawable, multiplicities, read_samples
from gputree.ensemble.state import Training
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
) -> "BaggedEnsemble":
    """Bag class, regression or rate trees: `bagging("y ~ .", table)` or `bagging(X, y)`.

    mfinal: the number of trees; by default 100, or one for each of `samples`.
    samples: for each tree, the positions of its rows in the table, in place of random draws.
    client: a Dask client, over whose workers the trees are spread.

    The other options are those of `rpart`. Ctrl-C raises `Interrupted`, which holds the trees so far.
    """
    training, learner = read_call(Bagging, formula, data, dict(options, mfinal=mfinal), client)
    if samples is not None:
        given = read_samples(samples, training.design)
        learner = replace(learner, given=given).resized(len(given) if mfinal is None else learner.mfinal)
    return grow_ensemble(learner, training, named_columns(learner, options), client=client)


def bagging_cv(
    formula: Any, data: Any, *, xval: Any = 10, mfinal: int = 100, **options: Unpack[FitOptions]
) -> CrossValidation:
    """Cross-validate `bagging`, whose options it takes, all but `samples` and `client`.

    xval: a number of folds, shuffled by `seed` and stratified by class, or a label per row.
    """
    return cross_validate(Bagging, formula, data, xval, dict(options, mfinal=mfinal))


class BaggedEnsemble(Ensemble):
    """An ensemble whose trees were each grown on a sample of the rows."""

    @property
    def samples(self) -> Sequence[np.ndarray]:
        """For each tree, the positions in the training table of the rows that it was grown on."""
        state, learner = self._state, self._state.learner
        numbers = learner.numbers(state.model.size)
        if learner.given is not None:
            return ByTree(len(numbers), lambda at: learner.given[numbers[at]].copy(), "samples")
        pool = _pool(state.design()) if isinstance(state.origin, Training) else learner.pool
        positions = np.arange(pool) if isinstance(pool, int) else pool
        return ByTree(len(numbers), lambda at: draw(learner.seed, numbers[at], positions), "samples")

    @property
    def oob_error(self) -> float:
        """The error when each training row is predicted by the trees that were not grown on it."""
        return self._state.lasting_learner.oob_error

    @property
    def pruning(self) -> pd.DataFrame | None:
        """After `prune_by_margin`: the original trees from the best down, and each prefix's accuracy."""
        if (table := self._state.learner.pruning) is None:
            return None
        columns = {"tree": table[:, 0].astype(np.int64), "score": table[:, 1], "accuracy": table[:, 2]}
        return pd.DataFrame(columns, pd.RangeIndex(1, len(table) + 1, name="mfinal"))

    def prune_by_margin(
        self, train: Any, test: Any, margin: str = "unsupervised", *, weights: Any = None, subset: Any = None
    ) -> Self:
        """Keep the fewest of the trees, ranked by out-of-bag margins on `train`, that do best on `test`.

        `margin` may also be "supervised". After a fit to `(X, y)`, both tables are such pairs.
        """
        state, model = self._require_classes("prune_by_margin"), self._state.model
        margin = checks.choice("margin", margin, ordering.MARGINS)
        training = state.read_again(train, None, state.resources, weights=weights, subset=subset)
        design, in_bag = training.design, state.learner.in_bag(training.design, model.size)
        score = partial(ordering.score_trees, model.votes, scoring.training_rows(design), in_bag, margin)
        scores = _with_table(design, state.resources, score)
        order = np.argsort(-scores, kind="stable")
        x, table = state.labelled(test)
        errors = state.with_rows(x, model.size, partial(scoring.error_curve, model.take(order), table))
        pruning = np.column_stack(
            [np.take(state.learner.numbers(model.size), order), scores[order], 1 - errors]
        )
        kept, learner = model.take(order[: errors.argmin() + 1]), replace(state.learner, pruning=pruning)
        return type(self)(replace(state, model=kept, learner=learner, origin=training))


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
    def grow(cls, engine: Engine, runs: Sequence[Run], progress: Progress | None, lazy: bool) -> None:
        """The trees of all the runs share batches."""
        plans = (plan for run in runs for plan in run.learner.plans(engine.design, run, _missing(run), lazy))
        parts: dict[int, Trees] = {}
        try:
            _grow_plans(engine, plans, sum(len(_missing(run)) for run in runs), parts, progress)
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

    def training_values(self, model: Additive, size: int, design: Design, rows: forest.Rows) -> np.ndarray:
        """A row that is in every sample gets the prediction of all the trees."""
        model = model if size == model.size else model.take(slice(size))
        sums, sizes = model.out_of_bag(rows, self.in_bag(design, size))
        values, never_out = model.decide(sums, np.maximum(sizes, 1)[:, None]), np.flatnonzero(sizes == 0)
        values[never_out] = model.predict(replace(rows, picks=never_out), size)
        return values

    def without_rows(self, model: Additive, design: Design, resources: Resources) -> Self:
        work = partial(model.decider.out_of_bag, in_bag=self.in_bag(design, model.size))
        sums, sizes = _with_table(design, resources, work)
        values = model.decider.decide(sums, np.maximum(sizes, 1)[:, None])
        losses = scoring.losses(model, model.criterion.observe(design.response), values)
        weights = sizes > 0 if design.weights is None else (sizes > 0) * design.weights
        return replace(self, pool=_pool(design), oob_error=scoring.average(losses, weights))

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


def _with_table(design: Design, resources: Resources, work: Callable[[forest.Rows], Any]) -> Any:
    """`work` on the training rows, where they are. The fit's own device may have been a cluster's."""
    x, resources = design.matrix, replace(resources, device="cpu" if resources.device == "cpu" else "auto")
    return run_somewhere(lambda backend: work(forest.Rows(x, backend)), resources, 0, x)


def _pool(design: Design) -> np.ndarray | int:
    """The positions in the input that samples are drawn from."""
    positions = design.rows[drawable(design)]
    return len(positions) if positions[-1] == len(positions) - 1 else positions


def _missing(run: Run) -> range:
    """The numbers of the trees that a run still lacks."""
    return range(run.start.size if run.start else 0, run.learner.mfinal)


def _grow_plans(
    engine: Engine, plans: Iterator[Plan], n_plans: int, parts: dict[int, Trees], progress: Progress | None
) -> None:
    """Put pruned trees in `parts` as they finish, in any order, under the position of the first of each."""

    def finish(grown: Trees, part: range) -> None:
        cps = np.array([batch[index].control.cp for index in part])
        parts[chunk.start + part.start] = forest.prune(grown, cps * grown.nodes["risk"][grown.roots])

    sample_bytes = 4 * len(engine.design.rows)
    for chunk in budget.split(n_plans, sample_bytes, engine.resources.memory, most=_MOST_TREES_PER_BATCH):
        batch = list(islice(plans, len(chunk)))
        engine.grow(batch, finish, progress)


def _grow_task(run: Run, engine_for: EngineFor, numbers: range) -> tuple[Trees, str]:
    """Some of a run's trees, on a worker."""
    engine = engine_for(run.learner.control, run.criterion, _TASKS_PER_WORKER * len(numbers))
    parts: dict[int, Trees] = {}
    _grow_plans(engine, run.learner.plans(engine.design, run, numbers, False), len(numbers), parts, None)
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
