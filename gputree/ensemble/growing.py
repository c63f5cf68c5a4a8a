"""Growing many runs in bounded memory, and warning of what went wrong in them."""

from collections.abc import Iterator, Sequence

import numpy as np

from gputree.data.design import Design
from gputree.engine import budget
from gputree.engine.folds import Folds
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.ensemble.additive import Additive
from gputree.ensemble.learner import Learner, Run
from gputree.ensemble.state import tree_state
from gputree.notices import warn
from gputree.tree.fitting import warn_if_inexact, why_unsplit
from gputree_kernels.inputs import Trees

# Runs are grown, scored and dropped in groups, which bounds the memory of leave-one-out.
_BYTES_PER_ROW, _BYTES_PER_TREE, _LEAST_GROUP = 16, 2**13, 32


def grow_folds(
    engine: Engine, folds: Folds, jobs: Sequence[tuple[Learner, int]], progress: Progress | None
) -> Iterator[tuple[Run, Additive]]:
    """The run and the model of each pair of settings and a fold. They serve only for the table's own rows."""
    most_trees = max(learner.mfinal for learner, _ in jobs)
    size = max(_BYTES_PER_ROW * engine.design.n_rows, _BYTES_PER_TREE * most_trees)
    for group in budget.split(len(jobs), size, least=_LEAST_GROUP):
        runs = [
            learner.run(engine.design, folds.training(fold))
            for learner, fold in jobs[group.start : group.stop]
        ]
        runs[0].learner.grow(engine, runs, progress, lazy=True)
        for run in runs:
            assert run.model is not None
            yield run, run.model


class Faults:
    """Looks over the runs of one call, to warn once of what went wrong in them."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._n_trees = self._n_clamped = self._n_splits = 0
        self._inexact: dict[int, Trees] = {}  # by variable, some trees with such a split on it

    def add(self, run: Run, model: Additive) -> None:
        splits = model.trees.splits
        self._n_trees += model.size
        self._n_clamped += run.n_clamped
        self._n_splits += len(splits)
        if not run.learner.slim:  # whose learners promise no exhaustive search
            self._inexact |= dict.fromkeys(np.unique(splits["variable"][splits["exact"] == 0]), model.trees)
        self._learner, self._model = run.learner, model

    def warn(self) -> None:
        warn_if_inexact(list(self._inexact.values()), self._design)
        if not self._n_splits and self._learner.slim:
            control = self._learner.control
            warn(
                "every tree is only a root: the response does not vary, or no split gains enough with "
                f"minsplit={control.minsplit} and minbucket={control.minbucket}"
            )
        elif not self._n_splits:
            reason = why_unsplit(
                tree_state(self._model, 0, self._design.schema, self._learner.control, "", 0)
            )
            warn(f"every tree is only a root: {reason}")
        elif 2 * self._n_clamped > self._n_trees:
            reason = self._learner.why_clamped(np.count_nonzero(self._model.counts))
            warn(f"in {self._n_clamped:,} of {self._n_trees:,} rounds {reason}")
