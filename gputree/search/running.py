"""Scoring every cell on every fold, part by part, wherever the parts are to run."""

import math
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from gputree.engine.cluster import EngineFor, map_tasks
from gputree.engine.devices import Resources
from gputree.engine.progress import Progress
from gputree.notices import warn
from gputree.search.checkpoint import Checkpoint, Part
from gputree.search.family import Family

# Work is counted in values of the table, once for each tree. Scoring a cell counts as so many:
_WORK_PER_CELL = 2**7
_LEAST_WORK_PER_TREE = 2**15  # which bounds the trees, and with _WORK_PER_CELL the scores, in a part
_WORK_PER_PART = 2**27
_LEAST_PARTS = 64  # of work that is shared out or saved
_PARTS_OF_SHARED_ROUNDS = 16


def score_all(
    family: Family, places: list[Resources], client: Any, checkpoint: Checkpoint | None
) -> tuple[np.ndarray, np.ndarray]:
    """The score and the number of leaves, each cell x fold."""
    shape = family.cells.count, len(family.folds)
    scores, leaves = np.empty(shape), np.zeros(shape, np.int64)  # no leaves marks what is still to do

    def enter(part: Part) -> None:
        scores[part.cells, part.folds], leaves[part.cells, part.folds] = part.scores, part.leaves

    sizes = np.array([len(group) for group in family.groups])

    def finished() -> np.ndarray:
        return np.logical_and.reduceat((leaves > 0)[np.concatenate(family.groups)], np.cumsum(sizes) - sizes)

    if checkpoint:
        trusted = np.zeros(shape, bool)
        for part, is_trusted in sorted(checkpoint.parts(), key=itemgetter(1)):  # the trusted come last
            enter(part)
            trusted[part.cells, part.folds] = is_trusted
        if family.own_code and finished().any():
            _check_user_code(family, places[0], client, checkpoint, finished(), scores)
        if leaves[~trusted].any():
            warn(
                f"the scores in {checkpoint.folder} may be of another metric or method, "
                "so they are computed again"
            )
            leaves[~trusted] = 0
    done = finished()

    trials = np.argwhere(~done.T)[:, ::-1] if family.shares_folds else np.argwhere(~done)
    work = family.n_trees * max(family.design.matrix.size, _LEAST_WORK_PER_TREE) + _WORK_PER_CELL * sizes
    divided = client is not None or checkpoint is not None or len(places) > 1
    if family.shares_rounds:
        tasks = _divide(trials, work[trials[:, 0]], _PARTS_OF_SHARED_ROUNDS if divided else 1, math.inf)
    else:
        tasks = _divide(trials, work[trials[:, 0]], _LEAST_PARTS if divided else 1, _WORK_PER_PART)
    n_clamped = np.zeros(len(sizes), np.int64)
    with Progress(places[0].progress, int(family.n_trees[trials[:, 0]].sum()), "tree") as progress:
        function = partial(_score_part, family, progress if client is None else None)
        for index, (part, clamped) in (
            map_tasks(client, family.design, places, function, tasks) if tasks else ()
        ):
            enter(part)
            np.add.at(n_clamped, tasks[index][:, 0], clamped)
            if checkpoint:
                checkpoint.save(part)
            if client is not None:
                progress.advance(int(family.n_trees[tasks[index][:, 0]].sum()))
    family.warn_if_clamped(n_clamped, family.n_trees * (~done).sum(axis=1))
    return scores, leaves


def _divide(trials: np.ndarray, work: np.ndarray, least_parts: int, most_work: float) -> Sequence[np.ndarray]:
    """Consecutive trials, in parts of about equal work."""
    if not len(trials):
        return []
    ends = np.cumsum(work, dtype=np.float64)
    numbers = (ends - work) // min(most_work, ends[-1] / least_parts)
    return np.split(trials, np.diff(numbers).nonzero()[0] + 1)


def _score_part(
    family: Family, progress: Progress | None, engine_for: EngineFor, trials: np.ndarray
) -> tuple[Part, list[int]]:
    results, n_clamped = family.score(progress, engine_for, trials.tolist())
    groups = [family.groups[group] for group in trials[:, 0].tolist()]
    folds = np.repeat(trials[:, 1], [len(group) for group in groups])
    return Part(np.concatenate(groups), folds, results[:, 0], results[:, 1]), n_clamped


def _check_user_code(
    family: Family,
    place: Resources,
    client: Any,
    checkpoint: Checkpoint,
    done: np.ndarray,
    scores: np.ndarray,
) -> None:
    """No digest covers a file that a function reads, so the first and last saved trials are done again."""
    trials = np.unique(np.argwhere(done)[[0, -1]], axis=0)
    for _, (part, _) in map_tasks(client, family.design, place, partial(_score_part, family, None), [trials]):
        if not np.allclose(part.scores, scores[part.cells, part.folds], 1e-9, 0, equal_nan=True):
            raise checkpoint.refusal("a metric or method that gave other scores")
