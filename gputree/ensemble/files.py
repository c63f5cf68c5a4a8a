"""What an ensemble adds to a model file. docs/file-format.md lists it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gputree.engine.slim import is_slim
from gputree.ensemble.learners import LEARNERS
from gputree.ensemble.model import Ensemble
from gputree.ensemble.state import EnsembleState
from gputree.ensemble.stopping import Curve
from gputree.limits import MAX_TREES
from gputree.tree import curves
from gputree.tree.archive import DamageError, FilePath
from gputree.tree.files import Saved, write_model
from gputree.tree.integrity import require
from gputree_kernels.rules.descent import VALUE

_HEADER = {
    "device": str,
    "n_dropped": int,
    "columns": dict,
    "checksum": int,
    "name": str,
    "learner": dict,
    "metric": str,
    "best_mfinal": int,
}
_LEARNER = "learner/"
_LARGEST, _LARGEST_SCALE = np.finfo(float).max, 1e6


def save_ensemble(state: EnsembleState, path: FilePath) -> None:
    model, learner, curve = state.model, state.lasting_learner, state.validation
    header = {
        "device": state.device,
        "n_dropped": int(state.n_dropped),
        "columns": state.columns,
        "checksum": state.checksum,
        "name": learner.name,
        "learner": _options(learner),
        "metric": "" if curve is None else curve.metric,
        "best_mfinal": state.size(),
    }
    arrays = {"scale": model.scale, "counts": model.counts, "base": np.full(model.width, model.base)}
    if curve is not None:
        arrays |= {"validation_error": curve.errors, "validation_score": curve.scores}
    arrays |= curves.to_arrays(state.baseline)
    arrays |= {_LEARNER + name: array for name, array in learner.arrays().items()}
    write_model(path, "ensemble", model.trees, state.schema, model.criterion, learner.control, header, arrays)


def _options(learner: Any) -> dict[str, Any]:
    return {name: getattr(learner, name) for name in ("seed", *learner.readers)}


def from_saved(saved: Saved) -> Ensemble:
    """Check what only an ensemble has."""
    header, arrays = _from_version_1(saved) if saved.version == 1 else (saved.header, dict(saved.arrays))
    require("header", {name: type(value) for name, value in header.items()} == _HEADER)
    require(
        "header",
        header["device"].isprintable(),
        *(0 <= header[name] < 2**63 for name in ("n_dropped", "checksum")),
    )
    require("columns", header["columns"].keys() <= {"weights", "subset", "xval", "groups"})
    require("columns", *(type(name) is str for name in header["columns"].values()))
    require("kind of ensemble", header["name"] in LEARNERS)
    try:
        learner = LEARNERS[header["name"]].read(header["learner"], saved.schema, saved.criterion.name)
    except (ValueError, TypeError, OverflowError) as error:
        raise DamageError(f"invalid learner: {error}") from error
    require("learner", _options(learner) == header["learner"])

    take, n_trees = partial(take_array, arrays, ""), len(saved.trees.roots)
    scale = take("scale", (n_trees,), math.ulp(0), _LARGEST_SCALE)
    model = learner.model(saved.trees, scale, saved.criterion, take("counts", (len(saved.schema.classes),)))
    require("kind of trees", is_slim(saved.trees) == learner.slim)
    require("node totals", model.term == VALUE or saved.trees.totals.shape[1] == model.width)
    require("number of trees", n_trees <= MAX_TREES * model.per_round, n_trees % model.per_round == 0)
    if "base" in arrays:
        model = replace(model, base=take("base", (model.width,), -_LARGEST))
    validation = None
    if "validation" in learner.keywords and header["metric"]:
        errors = take("validation_error", (model.size,), high=math.inf)
        scores = take("validation_score", (model.size,), -math.inf, math.inf, nan=True)
        validation = Curve(errors, scores, header["metric"], header["best_mfinal"])
    learner = replace(learner, control=saved.control, mfinal=model.size)
    learner = learner.restored(model, partial(take_array, arrays, _LEARNER))
    least, most = (1, model.size) if validation else (learner.best_size(model),) * 2
    require("best_mfinal", least <= header["best_mfinal"] <= most)
    baseline = curves.take_baseline(arrays, saved.criterion)
    require("names of arrays", not arrays)
    origin = header["device"], header["n_dropped"], header["checksum"], header["columns"]
    return learner.fitted(EnsembleState(model, learner, saved.schema, *origin, validation, baseline))


def take_array(
    arrays: dict[str, np.ndarray],
    prefix: str,
    name: str,
    shape: tuple[int | None, ...],
    low: float = 0,
    high: float = _LARGEST,
    dtype: type = np.float64,
    optional: bool = False,
    nan: bool = False,
) -> Any:
    """Remove an array and check it. None in `shape` allows any length."""
    if (array := arrays.pop(prefix + name, None)) is None:
        require(f"names of arrays: {name} is missing", optional)
        return None
    require(f"type or shape of {name}", array.dtype == dtype, array.ndim == len(shape))
    require(
        f"shape of {name}", *(own in (None, found) for own, found in zip(shape, array.shape, strict=True))
    )
    require(name, ((low <= array) & (array <= high)) | (nan & np.isnan(array)))
    return array


def _from_version_1(saved: Saved) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Version 1 had no section for the learner, and gave each ensemble the entries of every kind."""
    old, arrays = saved.header, dict(saved.arrays)
    require("header", type(old.get("model")) is str, type(old.get("pool_size")) is int)
    require("header", old["model"] in LEARNERS, abs(old["pool_size"]) < 2**63)
    kind = LEARNERS[old["model"]]
    header = {name: old.get(name) for name in _HEADER} | {
        "name": kind.name,
        "learner": {name: old.get(name) for name in ("seed", *kind.readers)},
        "metric": "",
        "best_mfinal": len(saved.trees.roots),
    }
    if (errors := take_array(arrays, "", "validation", (len(saved.trees.roots),), optional=True)) is not None:
        header |= {"metric": "error", "best_mfinal": int(errors.argmin()) + 1}
        arrays |= {"validation_error": errors, "validation_score": errors}
    if "samples" in kind.keywords:
        arrays["pool_size"] = np.array([old["pool_size"]])
    else:
        arrays.pop("oob_error", None)
    shared = {"says": "scale"} | {name: name for name in ("counts", "validation_error", "validation_score")}
    return header, {shared.get(name, _LEARNER + name): array for name, array in arrays.items()}
