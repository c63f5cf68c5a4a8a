"""`grid_search`: from a table and a grid of options to cross-validated scores."""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from gputree import checks
from gputree.data.design import prepare
from gputree.engine.cluster import read_devices
from gputree.engine.folds import check_seed, read_folds
from gputree.engine.growing import MemoryBudgetError
from gputree.methods import Method, fit_criterion
from gputree.metrics import read_metric
from gputree.options import GridOptions
from gputree.search.cells import read_cells
from gputree.search.checkpoint import Checkpoint
from gputree.search.ensembles import FAMILIES
from gputree.search.family import STAKES, Family
from gputree.search.result import Search
from gputree.search.running import score_all
from gputree.search.trees import TreeFamily
from gputree.tree.fitting import named
from gputree_kernels.cpu.backend import CpuBackend

_FAMILIES: dict[str, type[Family]] = {TreeFamily.name: TreeFamily, **FAMILIES}
_BYTES_PER_SCORE = 32  # a score and its leaves, and the copies made while summarising them
_BYTES_PER_FOLD = 256
_ALWAYS_AVAILABLE = 2**27


def grid_search(
    formula: Any,
    data: Any,
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    model: str = "rpart",
    method: str | Method | None = None,
    weights: Any = None,
    subset: Any = None,
    xval: Any = 10,
    repeats: int = 1,
    stratify: Any = None,
    groups: Any = None,
    metric: Any = None,
    maximize: bool | None = None,
    predict_type: str | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    client: Any = None,
    device: str | Sequence[str] = "auto",
    threads: int | None = None,
    memory: float | None = None,
    progress: bool | str = "auto",
    **options: Unpack[GridOptions],
) -> Search:
    """Cross-validate every combination of some options: `grid_search("y ~ .", table, {"cp": cps})`.

    A cell's score on a fold is what fitting that cell on the other folds and scoring the fold gives.

    grid: a list of values for each option, or a list of such dicts. Other keywords are fixed options.
    model: "rpart", "boosting", "bagging", "gradient_boosting" or "random_forest".
    xval, repeats: a number of folds, drawn `repeats` times from `seed`; labels, rows x repeats; a splitter,
        such as scikit-learn's `TimeSeriesSplit`; or (train, test) pairs of row positions.
    stratify: True, False, or labels to balance across folds. By default a class response is.
    groups: labels; the rows of a group stay in one fold.
    metric: "error", "mse", "deviance", "mae", "logloss", "brier", "auc", "concordance", "risk", a function
        (truth, predicted), or a scikit-learn scorer. By default the method's own, or "risk" under a loss
        or prior.
    maximize, predict_type: for a function, whether higher is better, and "prob" to get probabilities.
    checkpoint: a folder that keeps finished parts, so that the same call resumes.
    client, device: a Dask client whose workers share the work, or a list of this machine's GPUs.

    See docs/grids.md.
    """
    kind = _FAMILIES[checks.choice("model", model, _FAMILIES)]
    _check_names(kind, grid, options)
    cells, seed = read_cells(grid, options, kind.options), check_seed(seed)
    places = read_devices(device, threads, memory, progress, client)
    given, labels = {"weights": weights, "subset": subset}, {"xval": xval, "groups": groups}
    design = prepare(
        formula, data, method=kind.method_name(method), exclude=named(*labels.values()),
        keep_empty_rows=kind.keeps_empty_rows, **given,
    )  # fmt: skip
    given = deepcopy(given) | {name: column for name, column in labels.items() if isinstance(column, str)}
    check_size = partial(_check_size, cells.count, len(design.rows))
    folds = read_folds(
        design, xval, seed, repeats=repeats, stratify=stratify, groups=groups, check_size=check_size
    )
    criterion = fit_criterion(method, design, {}, design.weights)
    if metric is None and cells.common.keys() & STAKES:
        metric = "risk"
    measure = read_metric(metric, design, criterion, maximize=maximize, predict_type=predict_type)
    family = kind(design.without_table(), method, criterion, cells, folds, measure, seed, given)
    family.check_scorable()
    saved = None if checkpoint is None else Checkpoint(checkpoint, family)
    family.warn_if_inexact()
    scores, leaves = score_all(family, places, client, saved)
    return Search(family, replace(places[0], threads=threads, memory=memory), scores, leaves.mean(axis=1))


def _check_names(kind: type[Family], grid: Any, fixed: Mapping[str, Any]) -> None:
    """Say where a real option belongs, rather than call it unknown."""
    blocks = grid if isinstance(grid, Sequence) else [grid]
    names = {name for block in blocks if isinstance(block, Mapping) for name in block} | fixed.keys()
    for name in sorted(names - set(kind.options), key=str):
        if name in (grid_search.__kwdefaults__ or ()):
            raise TypeError(f"{name} is the same for all cells: give it as a keyword, not in the grid")
        if models := [repr(other.name) for other in _FAMILIES.values() if name in other.options]:
            raise TypeError(f"{name} needs model={' or '.join(models)}, but model is {kind.name!r}")
        if name in ("validation", "patience", "samples"):
            raise TypeError(f"{name} does not apply to a grid, whose folds choose the rows; vary mfinal")


def _check_size(n_cells: int, n_rows: int, n_arrays: int, n_folds: int) -> None:
    needed = (_BYTES_PER_SCORE * n_cells + _BYTES_PER_FOLD) * n_folds + 4 * n_rows * n_arrays
    if needed > _ALWAYS_AVAILABLE and needed > (free := CpuBackend(1).free_bytes()):
        raise MemoryBudgetError(
            f"scoring {n_cells:,} cells on {n_folds:,} folds needs {needed:,} bytes, "
            f"but only {free:,} are free"
        )
