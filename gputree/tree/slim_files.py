"""Slim trees in a model file. docs/file-format.md lists the arrays.

Whatever follows from the preorder is left out, and counts take the narrowest type that holds them.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gputree.engine.slim import MOST_RECORDS, narrowed
from gputree.limits import MAX_MODEL_BYTES
from gputree.tree.archive import DamageError
from gputree.tree.integrity import require
from gputree_kernels.inputs import Trees
from gputree_kernels.records import LEFT, MOST_FALLBACKS, RIGHT, SLIM_NODE, SLIM_SPLIT
from gputree_kernels.slimming import link_nodes

PREFIX = "slim/"
_COUNTS = ("u1", "<u2", "<u4")
_NUMBERS = (*_COUNTS, "<f8")


def to_arrays(trees: Trees) -> dict[str, np.ndarray]:
    nodes, splits, inner = trees.nodes, trees.splits, trees.nodes["left"] >= 0
    on_factor, present = splits["first_side"] >= 0, trees.totals != 0
    sides, starts = _distinct_sides(trees, on_factor)
    arrays = {
        "sizes": np.array([len(nodes), trees.totals.shape[1], len(sides)], np.int64),
        "inner": np.packbits(inner),
        "value": narrowed(nodes["value"]),
        "weight": narrowed(nodes["weight"]),
        "has_total": np.packbits(present),
        "totals": narrowed(trees.totals[present]),
        "n_fallback": narrowed(nodes["n_fallback"][inner]),
        "majority": nodes["majority"][inner],
        "gain": splits["gain"][nodes["first_split"][inner]],
        "variable": narrowed(splits["variable"]),
        "cut": splits["cut"][~on_factor],
        "low_is_left": np.packbits(splits["low_side"][~on_factor] == LEFT),
        "first_side": narrowed(starts),
        "goes_left": np.packbits(sides == LEFT),
        "goes_right": np.packbits(sides == RIGHT),
    }
    return {PREFIX + name: array for name, array in arrays.items()}


def _distinct_sides(trees: Trees, on_factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct division of levels once, in an order of their own; and where each split's starts."""
    starts = trees.splits["first_side"][on_factor]
    lengths = trees.n_levels[trees.splits["variable"][on_factor]]
    pieces, size = [np.empty(0, np.int8)], 0
    for length in np.unique(lengths).tolist():
        own = lengths == length
        places, by_place = np.unique(starts[own], return_inverse=True)
        divisions = sliding_window_view(trees.sides, length)[places]
        distinct, by_content = np.unique(divisions.view(f"V{length}").ravel(), return_inverse=True)
        starts[own] = size + length * by_content[by_place]
        pieces.append(distinct.view(np.int8))
        size += len(pieces[-1])
    return np.concatenate(pieces), starts


class _Reader:
    """Removes arrays, once their types and lengths are checked."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays

    def take(self, name: str, length: int, *codes: str) -> np.ndarray:
        if (array := self._arrays.pop(PREFIX + name, None)) is None:
            raise DamageError(f"{PREFIX}{name}.npy is missing")
        require(f"type or shape of {PREFIX}{name}.npy", array.dtype in codes, array.shape == (length,))
        return array

    def counts(self, name: str, length: int, most: int) -> np.ndarray:
        array = self.take(name, length, *_COUNTS, "<i8")
        require(f"{PREFIX}{name}.npy", array.min(initial=0) >= 0, not length or int(array.max()) <= most)
        return array

    def flags(self, name: str, length: int) -> np.ndarray:
        return np.unpackbits(self.take(name, -(-length // 8), "u1"), count=length).view(bool)


def from_arrays(arrays: dict[str, np.ndarray], n_levels: np.ndarray) -> Trees:
    """Take the trees out of a file's arrays. Every position in them is in range."""
    reader = _Reader(arrays)
    n_nodes, n_totals, n_sides = reader.counts("sizes", 3, 4 * MAX_MODEL_BYTES).tolist()
    require("number of nodes", 0 < n_nodes <= MOST_RECORDS)
    inner = reader.flags("inner", n_nodes)
    values, weights = (reader.take(name, n_nodes, *_NUMBERS) for name in ("value", "weight"))
    nodes, n_inner = np.zeros(n_nodes, SLIM_NODE), int(np.count_nonzero(inner))
    require("order of nodes", link_nodes(inner, nodes))
    nodes["value"], nodes["weight"] = values, weights
    nodes["n_fallback"][inner] = reader.counts("n_fallback", n_inner, MOST_FALLBACKS)
    nodes["majority"][inner] = reader.take("majority", n_inner, "i1")
    counts = nodes["n_fallback"].astype(np.int64) + inner
    require("numbers of splits", (n_splits := int(counts.sum())) <= MOST_RECORDS)
    nodes["first_split"] = counts.cumsum() - counts

    splits = _read_splits(reader, n_splits, n_sides, n_levels)
    splits["gain"][nodes["first_split"][inner]] = reader.take("gain", n_inner, "<f8")
    sides = reader.flags("goes_left", n_sides).view(np.int8) - reader.flags("goes_right", n_sides)

    present = reader.flags("has_total", n_nodes * n_totals).reshape(n_nodes, n_totals)
    found = reader.take("totals", int(np.count_nonzero(present)), *_NUMBERS)
    totals = np.zeros(present.shape, found.dtype.type)
    totals[present] = found

    is_root = np.append(True, ~inner[:-1])  # a node after a leaf is a root or a right child
    is_root[nodes["right"][inner]] = False
    return Trees(nodes, totals, splits, sides, np.flatnonzero(is_root), n_levels)


def _read_splits(reader: _Reader, n_splits: int, n_sides: int, n_levels: np.ndarray) -> np.ndarray:
    variables = reader.counts("variable", n_splits, len(n_levels) - 1)
    splits, on_factor = np.zeros(n_splits, SLIM_SPLIT), (n_levels > 0)[variables]
    n_cuts = n_splits - int(np.count_nonzero(on_factor))
    starts = reader.counts("first_side", n_splits - n_cuts, n_sides)
    require("positions of sides", starts + n_levels[variables[on_factor]] <= n_sides)
    splits["variable"], splits["first_side"], splits["cut"], splits["low_side"] = variables, -1, np.nan, LEFT
    splits["first_side"][on_factor] = starts
    splits["cut"][~on_factor] = reader.take("cut", n_cuts, "<f8")
    splits["low_side"][~on_factor] = np.where(reader.flags("low_is_left", n_cuts), LEFT, RIGHT)
    return splits
