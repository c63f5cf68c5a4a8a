"""The settings of gradient boosting, and how its runs are fitted and saved."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from gputree import checks
from gputree.data.columns import to_host
from gputree.data.design import Design
from gputree.data.schema import Schema
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.engine.forest import Rows
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.ensemble.additive import Additive
from gputree.ensemble.learner import Learner, Run
from gputree.ensemble.learners.gradient import defaults
from gputree.ensemble.learners.gradient.losses import LINKS, LOG_LOSS, loss_of, width_of
from gputree.ensemble.learners.gradient.model import GradientEnsemble
from gputree.ensemble.learners.gradient.sizing import FoldCurve, Tuning, grow_runs
from gputree.ensemble.mtry import n_drawn, read_mtry
from gputree.limits import MAX_MAGNITUDE
from gputree.methods import Criterion
from gputree.tree.integrity import require
from gputree_kernels.inputs import Trees
from gputree_kernels.records import MAX_DEPTH
from gputree_kernels.rules.descent import VALUE

_FREE_LEVELS = 4  # chance gives so few no more gain than it gives a number
_BY_RATE = 0  # a patience that is to follow from the learning rate, once that is settled
# Options of one tree that mean nothing here, and what serves in their place.
_INSTEAD = {
    "cp": "use min_gain",
    "shrink": "use l2",
    "xval_loss": "use metric",
    "split": "splits follow the gain in log loss",
    "maxcompete": "its trees keep no competitors",
    "max_exact_levels": "it orders the levels of a factor",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class GradientBoosting(Learner):
    """The options named in `unsettled` were not given, and get their values from the rows of each run."""

    mfinal: int = defaults.MOST_ROUNDS
    learning_rate: float = 0.0
    mindepth: int = 1
    l2: float = 0.0
    min_hessian: float = 0.0
    min_gain: float = 0.0
    subsample: float = 1.0
    mtry: int | float = 1.0
    smoothing: float = 0.0
    level_cost: float = 0.0
    unsettled: frozenset[str] = frozenset()
    tuning: Tuning | None = None  # until it is grown
    curve: FoldCurve | None = None  # afterwards
    held_out_scores: np.ndarray | None = None  # by training row, for method "exp"; NaN if never held out

    name = "gradient_boosting"
    fitted = GradientEnsemble
    sequential = True
    shares_rounds = True
    adds_offset = True
    keeps_empty_rows = True
    slim = True
    keywords = ("validation", "patience", "metric", "maximize")
    defaults: ClassVar = {"maxcompete": 0, "maxsurrogate": 0, "cp": 0}
    readers: ClassVar = {
        "learning_rate": partial(checks.number, "learning_rate", low=1e-6, high=1),
        "mindepth": partial(checks.whole, "mindepth", low=1, high=MAX_DEPTH),
        "l2": partial(checks.number, "l2", low=0, high=MAX_MAGNITUDE),
        "min_hessian": partial(checks.number, "min_hessian", low=0, high=MAX_MAGNITUDE),
        "min_gain": partial(checks.number, "min_gain", low=0),
        "subsample": partial(checks.number, "subsample", low=1e-6, high=1),
        "mtry": read_mtry,
        "smoothing": partial(checks.number, "smoothing", low=0, high=MAX_MAGNITUDE),
        "level_cost": partial(checks.number, "level_cost", low=0, high=1e6),
    }

    @classmethod
    def read(cls, options: Mapping[str, Any], schema: Schema, method: Any = None) -> Self:
        given = {name: value for name, value in options.items() if value is not None}
        for name in sorted(given.keys() & _INSTEAD):
            raise ValueError(f"{name} does not apply to gradient_boosting: {_INSTEAD[name]}")
        if "maxdepth" in given:
            given.setdefault("mindepth", checks.whole("maxdepth", given["maxdepth"], 1, MAX_DEPTH))
        learner = super().read(given, schema, method)
        n_drawn(learner.mtry, len(schema.variables))  # refuses too many
        if "minsplit" not in given:
            control = replace(learner.control, minsplit=2 * learner.control.minbucket)
            learner = replace(learner, control=control)
        if learner.mindepth > learner.control.maxdepth:
            raise ValueError(f"mindepth is {learner.mindepth}, but maxdepth is {learner.control.maxdepth}")
        unsettled = defaults.NAMES - given.keys() - ({"minbucket"} if "minsplit" in given else set())
        tuning = None if "mfinal" in given else Tuning(defaults.N_FOLDS, _BY_RATE)
        return replace(learner, unsettled=unsettled, tuning=tuning)

    def settled(self, design: Design, members: np.ndarray | None = None) -> Self:
        """With the defaults for the rows in a mask, or for all."""
        weights = np.ones(design.n_rows) if design.weights is None else design.weights
        weights = weights[weights > 0 if members is None else (weights > 0) & members]
        chosen = defaults.for_table(len(weights), float(weights.mean()))
        chosen = {name: value for name, value in chosen.items() if name in self.unsettled}
        control = self.control
        if maxdepth := chosen.pop("maxdepth", None):
            control = replace(control, maxdepth=max(maxdepth, self.mindepth))
        if minbucket := chosen.pop("minbucket", None):
            control = replace(control, minbucket=minbucket, minsplit=2 * minbucket)
        learner = replace(self, control=control, unsettled=frozenset(), **chosen)
        if self.tuning and self.tuning.patience == _BY_RATE:
            tuning = self.tuning._replace(patience=defaults.patience(learner.learning_rate))
            learner = replace(learner, tuning=tuning)
        return learner

    def resized(self, mfinal: int) -> Self:
        return replace(self, mfinal=mfinal, tuning=None, curve=None, held_out_scores=None)

    @property
    def guessed_size(self) -> int:
        return min(self.mfinal, defaults.USUAL_ROUNDS) if self.tuning else 0

    def best_size(self, model: Additive) -> int:
        return model.size if self.curve is None else min(self.curve.best, model.size)

    @property
    def depths(self) -> list[int]:
        """Those at which the rounds take turns. Shallow trees fit the broad shape with little noise."""
        span = self.control.maxdepth - self.mindepth
        return [self.mindepth + span * sevenths // 7 for sevenths in (7, 0, 3, 1)]

    def control_for(self, design: Design, rows: np.ndarray) -> Control:
        """With the cost of the levels that each factor has in the rows of a mask.

        By chance alone the best division of a factor gains in proportion to its levels.
        """
        costs = list(self.control.cost or [1.0] * len(design.schema.variables))
        for at, variable in enumerate(design.schema.variables):
            if variable.kind == "factor" and len(variable.levels) > _FREE_LEVELS:
                codes = to_host(design.matrix[at])[rows]
                n_levels = int(np.count_nonzero(np.bincount(codes[~np.isnan(codes)].astype(np.intp))))
                costs[at] *= 1 + self.level_cost * max(n_levels - _FREE_LEVELS, 0)
        return replace(self.control, cost=tuple(costs))

    def run(self, design: Design, members: np.ndarray | None = None, start: Additive | None = None) -> Run:
        run = super().run(design, members, start)
        run.learner = replace(self.settled(design, members), method=run.criterion.name)
        return run

    def fit(self, run: Run, design: Design, resources: Resources, client: Any = None) -> None:
        n_rounds = min(self.mfinal, defaults.USUAL_ROUNDS) if self.tuning or run.watch else self.mfinal
        n_trees = n_rounds * width_of(run.criterion) * (1 + defaults.N_FOLDS if self.tuning else 1)
        engine = Engine(design, resources, run.learner.control, run.criterion, n_trees, n_rounds)
        try:
            with Progress(resources.progress, self.mfinal, "round") as progress:
                progress.advance(run.start.size if run.start else 0)
                self.grow(engine, [run], progress, lazy=False)
        finally:
            run.device = engine.backend.name

    @classmethod
    def grow(cls, engine: Engine, runs: Sequence[Run], progress: Progress | None, lazy: bool) -> None:
        learners = [run.learner for run in runs]

        def grow_afresh() -> None:
            for run, learner in zip(runs, learners, strict=True):
                run.learner = learner
            grow_runs(engine, runs, progress)

        engine.attempt(grow_afresh)

    def model(self, trees: Trees, scale: np.ndarray, criterion: Criterion, counts: np.ndarray) -> Additive:
        link, width = LINKS[loss_of(criterion)], width_of(criterion)
        return Additive(trees, scale, criterion, counts, VALUE, link, per_round=width)

    @property
    def title(self) -> str:
        return "Gradient boosting"

    def smooth_metric(self) -> Any:
        return LOG_LOSS if self.method == "class" else None

    def training_values(self, model: Additive, size: int, design: Design, rows: Rows) -> np.ndarray:
        values, scores = model.predict(rows, size), self.held_out_scores
        if scores is None or size != self.best_size(model):
            return values
        return np.where(np.isnan(scores), values, model.decide(scores[:, None], size))

    def without_rows(self, model: Additive, design: Design, resources: Resources) -> Self:
        return replace(self, held_out_scores=None)

    def arrays(self) -> dict[str, np.ndarray]:
        if self.curve is None:
            return {}
        return {
            "cv_loss": np.array([self.curve.means, self.curve.errors]),
            "cv_best": np.array([self.curve.best], np.int64),
            "cv_metric": np.frombuffer(self.curve.metric.encode(), np.uint8),
        }

    def restored(self, model: Additive, take: Callable[..., Any]) -> Self:
        learner = replace(self, tuning=None, unsettled=frozenset())
        losses = take("cv_loss", (2, None), -math.inf, math.inf, optional=True, nan=True)
        if losses is None:
            return learner
        best = int(take("cv_best", (1,), 1, losses.shape[1], np.int64)[0])
        metric = take("cv_metric", (None,), dtype=np.uint8).tobytes().decode(errors="replace")
        require("cv_metric", metric.isprintable())
        return replace(learner, curve=FoldCurve(losses[0], losses[1], metric, best))
