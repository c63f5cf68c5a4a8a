"""Grids of ensembles. Cells that differ only in mfinal are read off the largest."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.engine.cluster import EngineFor
from gputree.engine.devices import Resources
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.ensemble.bagging import bag
from gputree.ensemble.boosting import boost
from gputree.ensemble.growing import Job, why_clamped
from gputree.ensemble.model import Ensemble, run
from gputree.ensemble.settings import OPTIONS, Settings, check_classes, ensemble_method, read_settings
from gputree.ensemble.state import Training
from gputree.ensemble.votes import Voters, predict_at_sizes
from gputree.notices import warn
from gputree.search.family import Family, Run, Scored
from gputree.search.metrics import Guesses, scored_rows
from gputree_kernels.threads import stretches

_FOLDS_AT_ONCE = 32


class _EnsembleFamily(Family):
    @classmethod
    def method_name(cls, method: Any) -> str | None:
        return ensemble_method(cls.name, method)

    def __post_init__(self) -> None:
        if self.metric.is_risk:
            raise ValueError("metric 'risk' applies only to model='rpart'")
        if self.name == "boosting" and self.method is None:
            check_classes(self.design.schema)
        self.cells.read("maxcompete", lambda value: self._read({"maxcompete": value}).control.maxcompete)
        self.sizes = self.cells.read("mfinal", lambda value: self._read({"mfinal": value}).mfinal)
        self.groups = self.cells.group({"mfinal", "maxcompete"})
        self.n_trees = np.array([self.sizes[group].max() for group in self.groups])
        self.settings = [
            replace(self._read(self.cells.options(group[0])), mfinal=size)
            for group, size in zip(self.groups, self.n_trees.tolist(), strict=True)
        ]
        self.read_parameters()

    def _read(self, options: dict[str, Any]) -> Settings:
        return read_settings(
            self.name, {"seed": self.seed} | options, self.design.schema.variables, self.method
        )

    def _grow(
        self,
        engine_for: EngineFor,
        settings: Settings,
        folds: Sequence[int],
        progress: Progress | None = None,
    ) -> Iterator[tuple[int, Voters, int]]:
        """Each fold with its ensemble, and the threads that may score it."""
        n_trees, boosted = int(self.n_trees.sum()) * len(self.folds), self.name == "boosting"
        engine = engine_for(
            settings.control, self.criterion, n_trees, int(self.n_trees.sum()) if boosted else 1
        )
        for piece in stretches(len(folds), _FOLDS_AT_ONCE):
            some = folds[piece.start : piece.stop]
            masks = [~self.folds.held_out(fold) for fold in some]
            grown = (boost if boosted else bag)(engine, settings, masks, progress, lazy=True)
            yield from zip(some, grown, itertools.repeat(engine.backend.threads))

    def _guesses(
        self, voters: Voters, rows: np.ndarray, sizes: list[int], on_probabilities: bool, threads: int
    ) -> Iterator[Guesses]:
        for values, probabilities in predict_at_sizes(voters, self.design.x, rows, sizes, threads):
            yield Guesses(values, probabilities if on_probabilities else None)

    def score(self, progress: Progress | None, engine_for: EngineFor, runs: Sequence[Run]) -> Scored:
        design, metric, results, n_clamped = self.design, self.metric, [], []
        for group, own in itertools.groupby(runs, key=lambda pair: pair[0]):
            sizes, copies = np.unique(self.sizes[self.groups[group]], return_inverse=True)
            folds = [fold for _, fold in own]
            for fold, voters, threads in self._grow(engine_for, self.settings[group], folds, progress):
                rows, observed = (
                    scored_rows(design, self.folds, fold),
                    voters.criterion.observe(design.response),
                )
                scores = [
                    metric.score(design, observed, rows, guesses, np.arange(len(rows)))
                    for guesses in self._guesses(
                        voters, rows, sizes.tolist(), metric.on_probabilities, threads
                    )
                ]
                leaves = np.add.reduceat(voters.trees.nodes["left"] < 0, voters.trees.roots, dtype=np.int64)
                results.append(np.column_stack([scores, leaves.cumsum()[sizes - 1]])[copies])
                n_clamped.append(voters.n_clamped)
        return Scored(np.concatenate(results), n_clamped)

    def warn_if_clamped(self, n_clamped: np.ndarray, n_trees: np.ndarray) -> None:
        if weak := np.flatnonzero(2 * n_clamped > n_trees).tolist():
            n_cells, first = sum(len(self.groups[group]) for group in weak), self.groups[weak[0]]
            reason = why_clamped(self.settings[weak[0]], len(np.unique(self.design.response.values)))
            warn(
                f"in most rounds of {n_cells:,} of the {self.cells.count:,} cells, such as cell "
                f"{first[self.sizes[first].argmax()]}, {reason}"
            )

    def predict(self, cell: int, on_probabilities: bool, resources: Resources) -> list[Guesses]:
        settings = self._read(self.cells.options(cell))

        def engine_for(*job: Any) -> Engine:
            return Engine(self.design, resources, *job)

        return [
            guesses
            for fold, voters, threads in self._grow(engine_for, settings, range(len(self.folds)))  # type: ignore[arg-type]
            for guesses in self._guesses(
                voters, self.folds.held_out(fold).nonzero()[0], [settings.mfinal], on_probabilities, threads
            )
        ]

    def refit(self, cell: int, resources: Resources) -> Ensemble:
        choice = {name: self.given[name] for name in ("weights", "subset")}
        columns = {name: value for name, value in self.given.items() if isinstance(value, str)}
        return run(
            Job(Training(self.design, resources, choice), self._read(self.cells.options(cell)), columns)
        )


class BoostingFamily(_EnsembleFamily):
    name = "boosting"
    options = OPTIONS[name]


class BaggingFamily(_EnsembleFamily):
    name = "bagging"
    options = OPTIONS[name]
