"""Model files, for trees and ensembles alike. docs/file-format.md describes the format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from gputree.data.schema import Schema
from gputree.engine.control import Control, read_options
from gputree.engine.slim import is_slim
from gputree.limits import MAX_ROWS
from gputree.methods import CRITERIA, Criterion
from gputree.tree import curves, integrity, slim_files
from gputree.tree.archive import DamageError, FilePath, read_archive, write_archive
from gputree.tree.baseline import TreeBaseline
from gputree.tree.cut_digits import EXACT_DIGITS
from gputree.tree.integrity import require
from gputree.tree.state import State
from gputree_kernels.inputs import Trees
from gputree_kernels.records import NODE, SPLIT

KINDS = ("tree", "ensemble")

# The format's columns are spelt out, so that a change to the records in memory cannot alter it.
_COLUMNS = {
    "nodes": {
        "weight": "<f8", "value": "<f8", "risk": "<f8", "stay_risk": "<f8", "complexity": "<f8", "n": "<i8",
        "left": "<i4", "right": "<i4", "parent": "<i4", "depth": "<i4", "first_split": "<i4",
        "n_compete": "<i4", "n_surrogate": "<i4", "n_fallback": "<i4", "majority": "<i4",
    },
    "splits": {
        "count": "<i8", "first_side": "<i8", "cut": "<f8", "improve": "<f8", "adj": "<f8",
        "variable": "<i4", "low_side": "<i2", "exact": "<i2",
    },
}  # fmt: skip
_PLAIN = {"totals": "<f8", "sides": "i1", "roots": "<i8"}
_SECTIONS = {"kind": str, "method": str, "schema": dict, "criterion": dict, "control": dict, "model": dict}
_OWN = "model/"


class Saved(NamedTuple):
    """A file's contents. All is checked but `header` and `arrays`, which belong to the kind of model."""

    kind: str
    trees: Trees
    schema: Schema
    criterion: Criterion
    control: Control
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]
    version: int


def write_model(
    path: FilePath,
    kind: str,
    trees: Trees,
    schema: Schema,
    criterion: Criterion,
    control: Control,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
) -> None:
    """`trees` are compact. `header` is JSON with finite numbers; `arrays` are numeric, of one or two axes."""
    columns = slim_files.to_arrays(trees) if is_slim(trees) else _columns(trees)
    sections = {
        "kind": kind,
        "method": criterion.name,
        "schema": schema.to_json(),
        "criterion": criterion.state(),
        "control": _control_state(control),
        "model": header,
    }
    write_archive(path, sections, columns | {_OWN + name: array for name, array in arrays.items()})


def _columns(trees: Trees) -> dict[str, np.ndarray]:
    columns = {name: getattr(trees, name).astype(code, copy=False) for name, code in _PLAIN.items()}
    for part, fields in _COLUMNS.items():
        records = getattr(trees, part)
        columns |= {f"{part}/{name}": records[name].astype(code, copy=False) for name, code in fields.items()}
    return columns


def _control_state(control: Control) -> dict[str, Any]:
    return asdict(control) | {
        "minsplit": min(control.minsplit, MAX_ROWS),  # one that follows from minbucket can be out of range
        "cost": None if control.cost is None else list(control.cost),
    }


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Put the file's name in front of a refusal."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def read_model(path: FilePath) -> Saved:
    """Read and check a file. Any fault in it is a ValueError."""
    with naming(path):
        sections, arrays = read_archive(path)
        version = sections.pop("version")
        require("header", {name: type(value) for name, value in sections.items()} == _SECTIONS)
        require("kind of model", sections["kind"] in KINDS)
        require("method", sections["method"] in CRITERIA)
        schema, criterion, control = _read_settings(sections)
        integrity.check_criterion(criterion, schema)
        levels = [len(variable.levels) * (variable.kind == "factor") for variable in schema.variables]
        if version > 1 and sections["kind"] == "ensemble" and "roots" not in arrays:
            trees = slim_files.from_arrays(arrays, np.array(levels, np.int64))
            integrity.check_slim_trees(trees, schema, criterion)
        else:
            trees = _take_trees(arrays, np.array(levels, np.int64))
            integrity.check_trees(trees, schema, criterion)
        require("names of arrays", all(name.startswith(_OWN) for name in arrays))
    own = {name.removeprefix(_OWN): array.astype(array.dtype.type) for name, array in arrays.items()}
    return Saved(sections["kind"], trees, schema, criterion, control, sections["model"], own, version)


def _read_settings(sections: dict[str, Any]) -> tuple[Schema, Criterion, Control]:
    """These go through the checks that a user's options get, and must come out unchanged."""
    part = "schema"
    try:
        schema = Schema.from_json(sections[part])
        part = "criterion"
        with np.errstate(all="ignore"):
            criterion = CRITERIA[sections["method"]](**sections[part])
        part = "control"
        control, _ = read_options(sections[part], schema.variables)
    except (ValueError, TypeError, OverflowError) as error:
        raise DamageError(f"invalid {part}: {error}") from error
    require("criterion", criterion.state() == sections["criterion"])
    require("control", _control_state(control) == sections["control"])
    return schema, criterion, control


def _take(arrays: dict[str, np.ndarray], name: str, code: str) -> np.ndarray:
    if name not in arrays:
        raise DamageError(f"{name}.npy is missing")
    array = arrays.pop(name)
    require(f"type or shape of {name}.npy", array.dtype == code, array.ndim == 1 + (name == "totals"))
    return array


def _take_trees(arrays: dict[str, np.ndarray], n_levels: np.ndarray) -> Trees:
    parts = {name: _take(arrays, name, code).astype(np.dtype(code).type) for name, code in _PLAIN.items()}
    for part, record in (("nodes", NODE), ("splits", SPLIT)):
        columns = {name: _take(arrays, f"{part}/{name}", code) for name, code in _COLUMNS[part].items()}
        lengths = {len(column) for column in columns.values()}
        require(f"number of {part}", len(lengths) == 1)
        parts[part] = np.zeros(lengths.pop(), record)
        for name, column in columns.items():
            parts[part][name] = column
    return Trees(**parts, n_levels=n_levels)


def save_tree(state: State, path: FilePath) -> None:
    header = {"device": state.device, "n_dropped": int(state.n_dropped)}
    arrays = {"cptable": state.cptable, "cut_digits": state.cut_digits}
    if state.baseline is not None:
        arrays |= curves.to_arrays(state.baseline.curve) | {"baseline/at_risk": state.baseline.at_risk}
    write_model(path, "tree", state.trees, state.schema, state.criterion, state.control, header, arrays)


def tree_from_saved(saved: Saved) -> State:
    """Check what only a single tree has."""
    header, trees = saved.header, saved.trees
    require(
        "header", {name: type(value) for name, value in header.items()} == {"device": str, "n_dropped": int}
    )
    require("header", header["device"].isprintable(), 0 <= header["n_dropped"] < 2**63)
    require("number of trees", len(trees.roots) == 1)
    arrays = dict(saved.arrays)
    baseline = _take_baseline(arrays, saved)
    require("names of arrays", arrays.keys() == {"cptable", "cut_digits"})
    table, digits = arrays["cptable"], arrays["cut_digits"]
    integrity.check_cptable(table, len(trees.nodes) // 2)
    require("digits of cuts", digits.dtype == np.int8, digits.shape == trees.splits.shape)
    require("digits of cuts", digits > 0, digits <= EXACT_DIGITS)
    known: dict[str, Any] = {"known_digits": digits, "known_baseline": baseline}
    return State(trees, saved.schema, saved.criterion, saved.control, table, **header, **known)


def _take_baseline(arrays: dict[str, np.ndarray], saved: Saved) -> TreeBaseline | None:
    if (curve := curves.take_baseline(arrays, saved.criterion)) is None:
        return None
    at_risk, n_knots = arrays.pop("baseline/at_risk", np.empty(0)), len(curve.times)
    require("risk sets", at_risk.dtype == np.float64, at_risk.shape[:-1] == saved.trees.nodes.shape)
    require("risk sets", min(n_knots, 1) <= at_risk.shape[1] <= n_knots, np.isfinite(at_risk), at_risk >= 0)
    return TreeBaseline(curve, at_risk)
