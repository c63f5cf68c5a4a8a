"""A folder of finished scores, from which a search resumes. docs/grids.md describes the format."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputree.atomic import replacing
from gputree.metrics import Metric
from gputree.metrics.named import NAMED
from gputree.notices import warn
from gputree.search.cells import canonical
from gputree.search.code import digest_code
from gputree.search.family import STAKES, Family

VERSION = 1
_FORMAT = "gputree grid checkpoint"
_MANIFEST = "gputree-grid.json"


class Part(NamedTuple):
    """Finished work: an entry for each of some pairs of a cell and a fold."""

    cells: np.ndarray
    folds: np.ndarray
    scores: np.ndarray
    leaves: np.ndarray


_PART_TYPES = ("<i4", "<i4", "<f8", "<i8")


class Checkpoint:
    """Opens or starts the checkpoint of a search, and refuses that of another.

    Scores that the caller's code decided are used only if their file bears that code's digest.
    """

    def __init__(self, folder: Any, family: Family) -> None:
        if not isinstance(folder, str | os.PathLike) or folder == "":
            raise TypeError(f"checkpoint must be the path of a folder, not {folder!r}")
        self.folder, self._shape = (
            Path(folder).expanduser().absolute(),
            (family.cells.count, len(family.folds)),
        )
        if self.folder.exists() and not self.folder.is_dir():
            raise ValueError(f"checkpoint must be a folder, but {folder} is a file")
        prints = _fingerprints(family, family.metric)
        self._prefix = f"gputree-{_digest(prints)[:16]}"
        self._suffix = ".npz"
        if family.own_code:
            code = digest_code(*family.own_code)
            self._suffix = f"-{code[:32]}.npz" if code else ".npz"
            if not code:
                warn(
                    "the metric or method holds something that cannot be compared between runs, such as an "
                    "open file, so a search that resumes from this checkpoint computes every score again"
                )
        self._can_trust = not family.own_code or self._suffix != ".npz"
        if (self.folder / _MANIFEST).exists():
            self._check(prints, family)
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / _MANIFEST) as file:
            file.write(
                json.dumps({"format": _FORMAT, "version": VERSION, **prints}, indent=1).encode() + b"\n"
            )

    def _check(self, prints: dict[str, str], family: Family) -> None:
        try:
            found = json.loads((self.folder / _MANIFEST).read_bytes())
        except ValueError:
            found = None
        if not isinstance(found, dict) or found.get("format") != _FORMAT:
            raise ValueError(f"{self.folder / _MANIFEST} is damaged, or is not a gputree checkpoint")
        if found.get("version") != VERSION:
            raise ValueError(
                f"the checkpoint in {self.folder} has version {found.get('version')!r}, "
                f"and this gputree reads version {VERSION}"
            )
        if others := [name for name, own in prints.items() if found.get(name) != own]:
            if others == ["options"] and family.metric.is_risk and family.cells.common.keys() & STAKES:
                by_error = _fingerprints(family, NAMED["error"])
                if found.get("options") == by_error["options"]:
                    raise self.refusal(
                        "metric='error', not 'risk'", "that metric to resume it, or another folder"
                    )
            raise self.refusal("other " + " and ".join(others))

    def refusal(self, difference: str, remedy: str = "another folder") -> ValueError:
        return ValueError(f"the checkpoint in {self.folder} was made with {difference}; give {remedy}")

    def parts(self) -> Iterator[tuple[Part, bool]]:
        """Each saved part, and whether it is known to come from this search's metric and method."""
        for path in sorted(self.folder.glob(f"{self._prefix}-*.npz")):
            try:
                part = self._read(path)
            except Exception:  # zipfile and NumPy raise errors of a dozen kinds, by which byte is wrong
                warn(f"{path} is damaged, so its scores are computed again")
            else:
                yield part, self._can_trust and path.name.endswith(self._suffix)

    def _read(self, path: Path) -> Part:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if arrays.zip.testzip():  # NumPy may stop reading before a checksum is reached
                raise ValueError(path)
            part = Part(*(arrays[name] for name in Part._fields))
        for array, dtype in zip(part, _PART_TYPES, strict=True):
            if array.dtype != dtype or array.shape != (part.cells.size,):
                raise ValueError(path)
        np.ravel_multi_index((part.cells, part.folds), self._shape)  # raises if one is out of range
        return part

    def save(self, part: Part) -> None:
        arrays: dict[str, Any] = {
            name: array.astype(dtype)
            for name, array, dtype in zip(Part._fields, part, _PART_TYPES, strict=True)
        }
        with replacing(self.folder / f"{self._prefix}-{part.folds[0]}-{part.cells[0]}{self._suffix}") as file:
            np.savez(file, **arrays)


def _fingerprints(family: Family, metric: Metric) -> dict[str, str]:
    """Digests of all that decides a score, but for code. A change here needs a new VERSION."""
    design, cells, method, function = family.design, family.cells, family.method, metric.function
    name = metric.name if function is None else getattr(function, "__name__", type(function).__name__)
    response, names = design.response, sorted(cells.values)
    columns = [[own.name, own.kind, own.levels] for own in design.schema.variables]
    own_marks = family.folds.own_marks
    extras = [response.offset, design.weights]
    data = [
        columns,
        response.kind,
        response.declared,
        design.schema.class_labels,
        [own is None for own in extras],
    ]
    options: dict[str, Any] = {
        "model": family.name,
        "seed": None if family.name == "rpart" else family.seed,  # a tree has no draws but its folds
        "method": [family.criterion.name, type(method).__name__ if family.criterion.name == "user" else None],
        "metric": [name, function is not None, metric.on_probabilities],
        "fixed": cells.fixed,
        "grid": cells.values,
    }
    if "mtry" in cells.fixed or "mtry" in cells.values:  # where 1 and 1.0 differ, though they digest alike
        options["mtry"] = cells.read("mtry", lambda value: isinstance(value, float | np.floating))
    return {
        "data": _digest(data, [*design.x, *response.values.T, *(own for own in extras if own is not None)]),
        "folds": _digest(list(own_marks) or None, [*family.folds.numbers, *own_marks.values()]),
        "options": _digest(options, [cells.codes[option] for option in names]),
    }


def _digest(description: Any, vectors: Iterable[np.ndarray] = ()) -> str:
    digest = hashlib.sha256(json.dumps(canonical(description), separators=(",", ":")).encode())
    for vector in vectors:
        gaps = np.isnan(vector)  # the bits of a NaN depend on what made it
        digest.update(len(vector).to_bytes(8, "little") + np.packbits(gaps).tobytes())
        digest.update(np.where(gaps, 0, vector).astype("<f8").tobytes())
    return digest.hexdigest()
