"""Grids of ensembles. Cells that differ only in mfinal are read off the largest."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gputree.engine.cluster import EngineFor
from gputree.engine.devices import Resources
from gputree.engine.forest import Rows
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.ensemble.additive import Additive
from gputree.ensemble.growing import grow_folds
from gputree.ensemble.learner import Learner
from gputree.ensemble.learners import LEARNERS
from gputree.ensemble.model import Ensemble, grow_ensemble
from gputree.ensemble.state import Training
from gputree.metrics import Predictions, Truth
from gputree.notices import warn
from gputree.search.family import Family, Scored, Trial

_OWN_CHOICE = 0  # the size of a cell whose fits choose their own, each by folds of its training rows


class EnsembleFamily(Family):
    """`FAMILIES` has a subclass for each learner."""

    kind: ClassVar[type[Learner]]

    @classmethod
    def method_name(cls, method: Any) -> str | None:
        return cls.kind.method_name(method)

    def __post_init__(self) -> None:
        if self.method is None:
            self.kind.check_response(self.design.schema)
        self.cells.read("maxcompete", lambda value: self._read({"maxcompete": value}).control.maxcompete)
        self.sizes = self.cells.read("mfinal", self._read_size)
        self.groups = self.cells.group({"mfinal", "maxcompete"}, self.sizes == _OWN_CHOICE)
        largest = [group[self.sizes[group].argmax()] for group in self.groups]
        self.learners = [self._read(self.cells.options(cell)) for cell in largest]
        self.n_trees = np.array([learner.guessed_size or learner.mfinal for learner in self.learners])
        self.read_parameters()

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self.name,), vars(self)

    @property
    def own_code(self) -> list[Any]:
        """Older checkpoints scored such a model's shares of the vote as its probabilities."""
        on_leaves = self.kind.by_vote and self.metric.on_probabilities
        return super().own_code + ["the mean of the leaves"] * on_leaves

    def _read(self, options: dict[str, Any]) -> Learner:
        return self.kind.read({"seed": self.seed} | options, self.design.schema, self.method)

    def _read_size(self, mfinal: Any) -> int:
        learner = self._read({"mfinal": mfinal})
        return _OWN_CHOICE if learner.guessed_size else learner.mfinal

    @property
    def shares_rounds(self) -> bool:
        return self.kind.shares_rounds

    def _job(self) -> tuple[Any, ...]:
        """What the device is chosen for."""
        n_trees = int(self.n_trees.sum())
        n_rounds = int(self.n_trees.max()) if self.shares_rounds else n_trees if self.kind.sequential else 1
        return self.learners[0].control, self.criterion, n_trees * len(self.folds), n_rounds

    def score(self, progress: Progress | None, engine_for: EngineFor, trials: Sequence[Trial]) -> Scored:
        engine, results, n_clamped = engine_for(*self._job()), [], []
        grown = grow_folds(
            engine, self.folds, [(self.learners[group], fold) for group, fold in trials], progress
        )
        for (group, fold), (run, model) in zip(trials, grown, strict=True):
            sizes, copies = np.unique(self.sizes[self.groups[group]], return_inverse=True)
            sizes[sizes == _OWN_CHOICE] = model.size
            truth = self.truth(fold, model.criterion)
            scores = engine.with_rows(
                np.asarray(truth.rows), partial(self._score, model, truth, sizes.tolist())
            )
            leaves = np.add.reduceat(model.trees.nodes["left"] < 0, model.trees.roots, dtype=np.int64)
            results.append(np.column_stack([scores, leaves.cumsum()[sizes * model.per_round - 1]])[copies])
            n_clamped.append(run.n_clamped)
        return Scored(np.concatenate(results), n_clamped)

    def _score(self, model: Additive, truth: Truth, sizes: list[int], rows: Rows) -> list[float]:
        staged = _predict(model, sizes, self.metric.on_probabilities, rows)
        return [self.metric.evaluate(truth, predictions) for predictions in staged]

    def warn_if_inexact(self) -> None:
        if not self.kind.slim:  # whose learners promise no exhaustive search
            super().warn_if_inexact()

    def warn_if_clamped(self, n_clamped: np.ndarray, n_trees: np.ndarray) -> None:
        if weak := np.flatnonzero(2 * n_clamped > n_trees).tolist():
            n_cells, first = sum(len(self.groups[group]) for group in weak), self.groups[weak[0]]
            reason = self.learners[weak[0]].why_clamped(len(np.unique(self.design.response.values)))
            warn(
                f"in most rounds of {n_cells:,} of the {self.cells.count:,} cells, such as cell "
                f"{first[self.sizes[first].argmax()]}, {reason}"
            )

    def predict(self, cell: int, on_probabilities: bool, resources: Resources) -> list[Predictions]:
        engine, learner = Engine(self.design, resources, *self._job()), self._read(self.cells.options(cell))
        grown = grow_folds(engine, self.folds, [(learner, fold) for fold in range(len(self.folds))], None)

        offset = self.design.response.offset if self.kind.adds_offset else None

        def predict(model: Additive, rows: Rows) -> Predictions:
            return next(_predict(model, [model.size], on_probabilities, rows))

        results = []
        for fold, (_, model) in enumerate(grown):
            held_out = np.flatnonzero(self.folds.held_out(fold))
            found = engine.with_rows(held_out, partial(predict, model))
            if offset is not None:  # as in the model's own `predict`
                values, own = found.values, offset[held_out]
                found = Predictions(values * np.exp(own) if model.link == "exp" else values + own)
            results.append(found)
        return results

    def refit(self, cell: int, resources: Resources) -> Ensemble:
        choice = {name: self.given[name] for name in ("weights", "subset")}
        columns = {name: value for name, value in self.given.items() if isinstance(value, str)}
        return grow_ensemble(
            self._read(self.cells.options(cell)), Training(self.design, resources, choice), columns
        )


def _predict(model: Additive, sizes: list[int], on_probabilities: bool, rows: Rows) -> Iterator[Predictions]:
    decider = model.decider
    others = model.staged(rows, sizes) if on_probabilities and model.by_vote else None
    for size, sums in zip(sizes, decider.staged(rows, sizes), strict=True):
        probabilities = model.linked(next(others) if others else sums, size) if on_probabilities else None
        yield Predictions(decider.decide(sums, size), probabilities)


def _blank(name: str) -> Family:
    """For unpickling, which cannot look these subclasses up by their names."""
    return object.__new__(FAMILIES[name])


FAMILIES: dict[str, type[Family]] = {
    name: type(
        f"{kind.__name__}Family",
        (EnsembleFamily,),
        {"kind": kind, "name": name, "options": kind.options(), "keeps_empty_rows": kind.keeps_empty_rows},
    )
    for name, kind in LEARNERS.items()
}
