"""From training rows and settings to the state of an ensemble, new or extended."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gputree import checks
from gputree.data.design import Design
from gputree.data.schema import Schema
from gputree.engine import cptable, forest
from gputree.engine.cluster import EngineFor, map_tasks
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.engine.validation import Fit
from gputree.ensemble import scoring
from gputree.ensemble.bagging import Bag, Harvest, grow_bags
from gputree.ensemble.boosting import boost
from gputree.ensemble.samples import Given, drawable
from gputree.ensemble.settings import Settings
from gputree.ensemble.state import EnsembleState, Training
from gputree.ensemble.votes import Poll, Stopped, Voters, class_counts
from gputree.notices import warn
from gputree.tree.fitting import warn_if_inexact, why_unsplit
from gputree.tree.state import State
from gputree_kernels.inputs import Trees
from gputree_kernels.threads import stretches

_TASKS_PER_WORKER = 4
_MOST_TREES_PER_TASK = 256


class Validation:
    """Follows the error on a validation table, and ends boosting when it has stopped falling."""

    def __init__(self, schema: Schema, validation: Any, patience: Any, threads: int) -> None:
        self._patience = np.inf if patience is None else checks.whole("patience", patience, 1)
        if validation is None:
            raise ValueError("patience needs a validation table")
        table, y = scoring.as_pair(validation)
        if y is None and schema.response_term is None:
            raise ValueError("validation must be a pair (X, y), as the training data is")
        self._rows = scoring.read_labelled(schema, table, y)
        self._threads, self._best = threads, 0
        self.missed: list[float] = []

    def watch(self, counts: np.ndarray) -> Callable[[Trees, float], bool]:
        rows, missed = self._rows, self.missed
        poll = Poll(counts, scoring.true_classes(rows.response), rows.weights)

        def should_stop(tree: Trees, say: float) -> bool:
            ends = forest.find_ends(tree, rows.x, threads=self._threads)
            missed.append(float(poll.add(tree, ends, np.array([say]))[0]))
            if missed[-1] < missed[self._best]:
                self._best = len(missed) - 1
            return len(missed) - 1 - self._best >= self._patience

        return should_stop

    def errors(self) -> np.ndarray:
        return np.array(self.missed) / self._rows.weights.sum()


@dataclass
class Job:
    """One call that grows an ensemble. If Ctrl-C ends `run`, `state` holds the finished trees, if any."""

    training: Training
    settings: Settings
    columns: dict[str, str]
    start: Voters | None = None
    given: Given | None = None
    validation: Validation | None = None
    client: Any = None
    state: EnsembleState | None = None

    def run(self) -> EnsembleState:
        design, settings = self.training.design, self.settings
        if self.given is not None and settings.mfinal > len(self.given):
            raise ValueError(f"mfinal is {settings.mfinal}, but samples holds only {len(self.given)}")
        self._criterion = self.start.criterion if self.start else settings.criterion(design)
        self._counts = class_counts(design, self._criterion, None)
        self._devices: set[str] = set()
        (self._boost if settings.model == "boosting" else self._bag)()
        assert self.state is not None
        faults = Faults(design, settings)
        faults.add(self.state.voters)
        faults.warn()
        return self.state

    def _keep(self, voters: Voters | None) -> None:
        design, errors = self.training.design, self.validation.errors() if self.validation else None
        if voters is None or (errors is not None and not len(errors)):
            return
        if errors is not None and len(errors) < len(voters.says):  # Ctrl-C came before the last was scored
            voters = voters.take(slice(len(errors)))
        settings, device = replace(self.settings, mfinal=len(voters.says)), ", ".join(sorted(self._devices))
        self.state = EnsembleState(
            voters, design.schema, settings, device, design.n_dropped, self.training, self.columns,
            self.given, errors,
        )  # fmt: skip

    def _engine(self, n_trees: int, n_rounds: int) -> Engine:
        design, resources = self.training.design, self.training.resources
        engine = Engine(design, resources, self.settings.control, self._criterion, n_trees, n_rounds)
        self._devices.add(engine.backend.name)
        return engine

    def _boost(self) -> None:
        size = self.settings.mfinal
        engine, watch = (
            self._engine(size, size),
            self.validation.watch(self._counts) if self.validation else None,
        )
        try:
            with Progress(engine.resources.progress, size, "tree") as progress:
                self._keep(boost(engine, self.settings, [None], progress, start=self.start, watch=watch)[0])
        except Stopped as stopped:
            self._keep(stopped.voters)
            raise

    def _bag(self) -> None:
        design, resources, harvest = self.training.design, self.training.resources, Harvest(self.start)
        numbers = range(len(self.start.says) if self.start else 0, self.settings.mfinal)
        bag = Bag(self._criterion, self.given or drawable(design))
        try:
            with Progress(resources.progress, len(numbers), "tree") as progress:
                if self.client is None or not numbers:
                    grow_bags(self._engine(len(numbers), 1), self.settings, [bag], numbers, harvest, progress)
                    return
                n_tasks = _TASKS_PER_WORKER * max(len(self.client.nthreads()), 1)
                parts = stretches(len(numbers), min(-(-len(numbers) // n_tasks), _MOST_TREES_PER_TASK))
                tasks = [numbers[part.start : part.stop] for part in parts]
                work = _BagTask(self.settings, bag)
                for index, (trees, device) in map_tasks(self.client, design, resources, work, tasks):
                    self._devices.add(device)
                    harvest.parts[parts[index].start] = trees
                    progress.advance(len(trees.roots))
        finally:
            if (grown := harvest.trees()) is not None:
                self._keep(Voters(grown, np.ones(len(grown.roots)), self._criterion, self._counts))


@dataclass(frozen=True, eq=False)
class _BagTask:
    """Grows some of the trees on a worker."""

    settings: Settings
    bag: Bag

    def __call__(self, engine_for: EngineFor, numbers: range) -> tuple[Any, str]:
        n_trees = _TASKS_PER_WORKER * len(numbers)
        engine, harvest = engine_for(self.settings.control, self.bag.criterion, n_trees), Harvest()
        grow_bags(engine, self.settings, [self.bag], numbers, harvest)
        return harvest.trees(), engine.backend.name


def tree_state(
    voters: Voters, position: int, schema: Schema, settings: Settings, device: str, n_dropped: int
) -> State:
    """One of the trees, standing alone."""
    trees = forest.select(voters.trees, voters.trees.roots[position : position + 1])
    risk = trees.nodes["risk"][0]
    table = Fit(trees, *cptable.prunings(trees.nodes, settings.control.cp * risk)).table()
    return State(trees, schema, voters.criterion, settings.control, table, device, n_dropped)


class Faults:
    """Looks over the ensembles of one call, to warn once of what went wrong in them."""

    def __init__(self, design: Design, settings: Settings) -> None:
        self._design, self._settings = design, settings
        self._n_trees = self._n_clamped = self._n_splits = 0
        self._inexact: list[Trees] = []
        self._last: Voters | None = None

    def add(self, voters: Voters) -> None:
        splits = voters.trees.splits
        self._n_trees += len(voters.says)
        self._n_clamped += voters.n_clamped
        self._n_splits += len(splits)
        if not splits["exact"].all():
            self._inexact.append(
                Trees(*(part[:0].copy() for part in voters.trees))._replace(
                    splits=splits[splits["exact"] == 0]
                )
            )
        self._last = voters

    def warn(self) -> None:
        assert self._last is not None
        design, settings, n_classes = self._design, self._settings, int(np.count_nonzero(self._last.counts))
        warn_if_inexact(self._inexact, design)
        if not self._n_splits:
            reason = why_unsplit(tree_state(self._last, 0, design.schema, settings, "", 0))
            warn(f"every tree is only a root: {reason}")
        elif 2 * self._n_clamped > self._n_trees:
            warn(f"in {self._n_clamped:,} of {self._n_trees:,} rounds {why_clamped(settings, n_classes)}")


def why_clamped(settings: Settings, n_classes: int) -> str:
    """What happened in a clamped round, and what would help."""
    if settings.coeflearn != "zhu" and n_classes > 2:
        return (
            "the tree's error reached 1/2, where AdaBoost.M1 clamps it and starts afresh; with "
            f"{n_classes} classes use SAMME (coeflearn='zhu'), or deeper trees"
        )
    return "the tree was no better than chance, so boosting started afresh; try deeper trees or a smaller cp"
