"""What an ensemble adds to a model file. docs/file-format.md lists it."""

import math
from typing import Any

import numpy as np

from gputree.ensemble.model import Ensemble
from gputree.ensemble.samples import Given
from gputree.ensemble.settings import COEFFICIENTS, OPTIONS, Settings
from gputree.ensemble.state import EnsembleState, Trace
from gputree.ensemble.votes import Voters
from gputree.limits import MAX_ROWS, MAX_TREES
from gputree.tree.archive import FilePath
from gputree.tree.files import Saved, write_model
from gputree.tree.integrity import require

_SETTINGS = {"model": str, "seed": int, "coeflearn": str, "boos": bool, "learning_rate": float}
_HEADER = _SETTINGS | {"device": str, "n_dropped": int, "columns": dict, "checksum": int, "pool_size": int}
_FLOATS = ("says", "counts", "oob_error", "validation", "pruning")
_INTEGERS = ("pool", "sample_rows", "sample_bounds")
_LARGEST_SAY = 1e6


def save_ensemble(state: EnsembleState, path: FilePath) -> None:
    voters, pool, given = state.voters, state.pool, state.given
    header = {name: getattr(state.settings, name) for name in _SETTINGS} | {
        "device": state.device,
        "n_dropped": int(state.n_dropped),
        "columns": state.columns,
        "checksum": state.checksum,
        "pool_size": pool if isinstance(pool, int) else len(pool),
    }
    arrays = {
        "says": voters.says,
        "counts": voters.counts,
        "oob_error": np.array([state.oob_error]),
        "validation": state.validation,
        "pruning": state.pruning,
        "pool": None if isinstance(pool, int) else pool,
        "sample_rows": None if given is None else given.positions,
        "sample_bounds": None if given is None else given.bounds,
    }
    present = {name: array for name, array in arrays.items() if array is not None}
    write_model(
        path,
        "ensemble",
        voters.trees,
        state.schema,
        voters.criterion,
        state.settings.control,
        header,
        present,
    )


def from_saved(saved: Saved) -> Ensemble:
    """Check what only an ensemble has."""
    header, arrays, n_trees = saved.header, saved.arrays, len(saved.trees.roots)
    _check_header(header, saved.criterion.name)
    _check_arrays(arrays, header, n_trees, len(saved.schema.classes))
    given = Given(arrays["sample_rows"], arrays["sample_bounds"]) if "sample_rows" in arrays else None
    state = EnsembleState(
        Voters(saved.trees, arrays["says"], saved.criterion, arrays["counts"]),
        saved.schema,
        Settings(control=saved.control, mfinal=n_trees, **{name: header[name] for name in _SETTINGS}),
        header["device"],
        header["n_dropped"],
        Trace(header["checksum"], arrays.get("pool", header["pool_size"]), float(arrays["oob_error"][0])),
        header["columns"],
        given,
        arrays.get("validation"),
        arrays.get("pruning"),
    )
    require("samples", given is None or state.numbers.max() < len(given))
    return Ensemble(state)


def _check_header(header: dict[str, Any], method: str) -> None:
    require("header", {name: type(value) for name, value in header.items()} == _HEADER)
    require("kind of ensemble", header["model"] in OPTIONS, method != "user")
    require("kind of ensemble", header["model"] == "bagging" or method == "class")
    require("coeflearn", header["coeflearn"] in COEFFICIENTS)
    require("learning_rate", 1e-6 <= header["learning_rate"] <= 10)
    require("header", header["device"].isprintable(), 0 < header["pool_size"] <= MAX_ROWS)
    require("header", *(0 <= header[name] < 2**63 for name in ("seed", "n_dropped", "checksum")))
    columns = header["columns"]
    require(
        "columns",
        columns.keys() <= {"weights", "subset", "xval", "groups"},
        *(type(name) is str for name in columns.values()),
    )


def _check_arrays(
    arrays: dict[str, np.ndarray], header: dict[str, Any], n_trees: int, n_classes: int
) -> None:
    bagged = header["model"] == "bagging"
    optional = {"pruning", *_INTEGERS} if bagged else {"validation"}
    require("names of arrays", arrays.keys() - optional == {"says", "counts", "oob_error"})
    require("names of arrays", ("sample_rows" in arrays) == ("sample_bounds" in arrays))
    require("number of trees", n_trees <= MAX_TREES)

    def check(name: str, length: int | None, low: float, high: float) -> None:
        if (array := arrays.get(name)) is not None:
            require(f"type of {name}", array.dtype == (np.float64 if name in _FLOATS else np.int64))
            require(
                f"shape of {name}", array.shape[1:] == ((3,) if name == "pruning" else ()), array.ndim > 0
            )
            require(f"length of {name}", length in (None, len(array)))
            require(name, ((low <= array) & (array <= high)) | (np.isnan(array) & (name == "oob_error")))

    check("says", n_trees, *((1, 1) if bagged else (math.ulp(0), _LARGEST_SAY)))
    check("counts", n_classes, 0, np.finfo(float).max)
    check("oob_error", 1, 0, math.inf)
    check("validation", n_trees, 0, 1)
    check("pruning", None, 0, MAX_TREES)
    check("pool", header["pool_size"], 0, MAX_ROWS)
    check("sample_rows", None, 0, MAX_ROWS)
    check("sample_bounds", None, 0, math.inf)
    if (pruning := arrays.get("pruning")) is not None:
        require("pruning", len(pruning) >= n_trees, pruning[:, 0] % 1 == 0)
    if (bounds := arrays.get("sample_bounds")) is not None:
        require("samples", len(bounds) > 1)
        require("samples", bounds[0] == 0, bounds[-1] == len(arrays["sample_rows"]), np.diff(bounds) > 0)
