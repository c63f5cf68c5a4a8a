"""Grown trees as flat arrays: pruning them, copying them, and sending rows down them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gputree.data.columns import to_host
from gputree.data.matrix import Matrix, on_gpu
from gputree.engine import budget, slim
from gputree.engine.devices import Resources, is_on, run_somewhere
from gputree_kernels.backend import Backend
from gputree_kernels.blocks import Array, Strided, copy_bytes
from gputree_kernels.cpu.backend import CpuBackend
from gputree_kernels.inputs import Trees
from gputree_kernels.pruning import assess_trees, copy_trees
from gputree_kernels.records import MAX_DEPTH, NODE, SPLIT
from gputree_kernels.rules.descent import Descent

_NO_NODES, _NO_SPLITS = np.empty(0, NODE), np.empty(0, SPLIT)
_NO_SIDES, _NO_ROOTS = np.empty(0, np.int8), np.empty(0, np.int64)


def _blank(length: int, dtype: np.dtype) -> np.ndarray:
    """Zeros, since records have padding and a model file must not hold stray memory."""
    return np.frombuffer(np.zeros(length * dtype.itemsize, np.uint8), dtype)


class ForestBuilder:
    """Collects trees, each in preorder and contiguous, so that `roots` ascends.

    It starts with room for `n_additions` like the first.
    """

    def __init__(self, like: Trees, n_additions: int = 1) -> None:
        self._n_additions = n_additions
        self._ends = np.zeros(8, np.int64)
        totals = np.empty((0, like.totals.shape[1]))
        self._store = Trees(_NO_NODES, totals, _NO_SPLITS, _NO_SIDES, _NO_ROOTS, like.n_levels)

    def _enlarge(self) -> None:
        old, ends = self._store, self._ends.tolist()
        n_held, needs = ends[3], ends[4:]
        rooms = len(old.nodes), len(old.splits), len(old.sides), len(old.roots)
        n_nodes, n_splits, n_sides, n_roots = [
            room if need <= room else max(need if n_held else need * self._n_additions, 2 * room)
            for need, room in zip(needs, rooms, strict=True)
        ]
        store = Trees(
            _blank(n_nodes, NODE),
            np.empty((n_nodes, old.totals.shape[1])),
            _blank(n_splits, SPLIT),
            np.empty(n_sides, np.int8),
            np.empty(n_roots, np.int64),
            old.n_levels,
        )
        if n_held:
            for new, held in zip(store[:5], self.trees()[:5], strict=True):
                copy_bytes(new, held)
        self._store = store  # only now, so that an interrupt loses nothing

    def add(
        self,
        source: Trees,
        roots: np.ndarray | None = None,
        inner: np.ndarray | None = None,
        complexity: np.ndarray | None = None,
    ) -> None:
        """Append the trees at `roots` (all), with the splits marked `inner` (all) and new complexities."""
        roots = source.roots if roots is None else roots
        inner = source.nodes["left"] >= 0 if inner is None else inner
        complexity = source.nodes["complexity"].copy() if complexity is None else complexity
        while not copy_trees(tuple(source), roots, inner, complexity, tuple(self._store), self._ends):
            self._enlarge()

    def add_pruned(
        self,
        source: Trees,
        alphas: np.ndarray,
        minsplit: int = 0,
        maxdepth: int = MAX_DEPTH,
        roots: Any = None,
    ) -> None:
        """Append what a fit with these controls keeps of trees that were grown at least that far."""
        roots = source.roots if roots is None else roots
        inner, complexity = np.empty(len(source.nodes), bool), np.empty(len(source.nodes))
        assess_trees(source.nodes, roots, alphas, minsplit, maxdepth, inner, complexity)
        self.add(source, roots, inner, complexity)

    def trees(self) -> Trees:
        """The trees so far. Later additions leave them as they are."""
        store, (n_nodes, n_splits, n_sides, n_roots) = self._store, self._ends[:4].tolist()
        nodes, totals, splits = store.nodes[:n_nodes], store.totals[:n_nodes], store.splits[:n_splits]
        return Trees(nodes, totals, splits, store.sides[:n_sides], store.roots[:n_roots], store.n_levels)


def select(source: Trees, roots: np.ndarray | None = None, inner: np.ndarray | None = None) -> Trees:
    """A compact copy of some trees, without what lies below a node that is not marked `inner`."""
    if slim.is_slim(source):
        assert inner is None
        return source if roots is None else slim.select(source, np.searchsorted(source.roots, roots))
    builder = ForestBuilder(source)
    builder.add(source, roots, inner)
    return builder.trees()


def pieces(source: Trees, parts: Iterable[slice]) -> Iterator[Trees]:
    """Compact copies of some of the compact trees at a time, each at the cost of its own nodes."""
    if slim.is_slim(source):
        for part in parts:
            own = range(len(source.roots))[part]
            whole = len(own) == len(source.roots)
            yield source if whole else slim.without_spare_sides(slim.select(source, own))
        return
    inner, complexity = source.nodes["left"] >= 0, source.nodes["complexity"].copy()
    for part in parts:
        roots = np.ascontiguousarray(source.roots[part])
        if len(roots) == len(source.roots):
            yield source
        else:
            builder = ForestBuilder(source)
            builder.add(source, roots, inner, complexity)
            yield builder.trees()


def prune(
    source: Trees,
    alphas: np.ndarray,
    minsplit: int = 0,
    maxdepth: int = MAX_DEPTH,
    roots: np.ndarray | None = None,
) -> Trees:
    """Run the complexity pass on each tree, with its alpha: cp times the risk that cp is relative to."""
    builder = ForestBuilder(source)
    builder.add_pruned(source, alphas, minsplit, maxdepth, roots)
    return builder.trees()


def join(parts: Sequence[Trees]) -> Trees:
    """All the trees of compact parts, in order."""
    if len(parts) == 1:
        return parts[0]
    if slim.is_slim(parts[0]):
        return slim.join(parts)
    builder = ForestBuilder(parts[0])
    for part in parts:
        builder.add(part)
    return builder.trees()


def find_ends(trees: Trees, x: Matrix, rows: np.ndarray | None = None) -> np.ndarray:
    """The node, as an index into `trees.nodes`, in which each row ends: tree x row.

    `x` is variable x row, and `rows` (int64) picks some. They descend on the device that holds `x`.
    """
    return run_somewhere(lambda backend: Rows(x, backend, rows).ends(trees), Resources(), visits=0, x=x)


@dataclass(eq=False)
class Rows:
    """Rows to send down trees on a device: those of `x` (variable x row) that `picks` lists, or all.

    If `x` is on another device, it is copied to this one.
    """

    x: Array
    backend: Backend
    picks: np.ndarray | None = None

    def __post_init__(self) -> None:
        if on_gpu(self.x) and not is_on(self.x, self.backend):
            self.x = to_host(self.x)

    def __len__(self) -> int:
        return self.x.shape[1] if self.picks is None else len(self.picks)

    @property
    def _must_upload(self) -> bool:
        return isinstance(self.x, np.ndarray) and not isinstance(self.backend, CpuBackend)

    def split(self, width: int) -> Iterator[tuple[slice, "Rows"]]:
        """Few enough rows at a time to keep `width` numbers for each, and their positions."""
        for piece in budget.split(len(self), 8 * (width + self._must_upload * len(self.x))):
            part = slice(piece.start, piece.stop)
            if self.picks is None:
                yield part, replace(self, x=self.x[:, part])
            else:
                yield part, replace(self, picks=self.picks[part])

    def send(self, trees: Trees, **fields: Any) -> None:
        """Run a `Descent` with these fields, of which the arrays may be on the host."""
        fields |= tree_fields(trees)
        if len(self):
            with self.backend.active():
                self._descent.bind(**{name: self._place(value) for name, value in fields.items()})
                self.backend.descend(self._descent)

    def ends(self, trees: Trees, own_roots: np.ndarray | None = None) -> np.ndarray:
        """See `find_ends`. With `own_roots` (int64), each row goes down only its own tree: one line."""
        paired = own_roots is not None
        roots, n_trees = (own_roots, 1) if paired else (trees.roots, len(trees.roots))
        with self.backend.active():
            leaves = self.backend.empty(n_trees * len(self), np.int32)
            self.send(trees, roots=roots, n_trees=n_trees, paired=paired, leaves=leaves, width=0)
            return self.backend.download(leaves, len(leaves), np.int32).reshape(n_trees, len(self))

    def _place(self, value: Any) -> Any:
        return self.backend.upload(value) if isinstance(value, np.ndarray) else value

    @cached_property
    def _descent(self) -> Descent:
        x, picks = self.x, self.picks
        if self._must_upload:
            x, picks = x if picks is None else x[:, picks], None
            x = self.backend.upload(x).reshape(x.shape)
        chosen = {} if picks is None else {"chosen": True, "rows": self._place(picks)}
        return Descent(n_rows=len(self), **chosen, **_in_place(x))


def tree_fields(trees: Trees) -> dict[str, Any]:
    """The fields by which a descent reads trees."""
    prefix = "slim_" if slim.is_slim(trees) else ""
    records = {prefix + "nodes": trees.nodes, prefix + "splits": trees.splits}
    return records | {"slim": bool(prefix), "sides": trees.sides}


def _in_place(x: np.ndarray) -> dict[str, Any]:
    """The fields by which a descent reads an array of any strides."""
    if isinstance(x, np.ndarray):
        x = x.astype(np.float64, copy=not x.flags.aligned)
    variable_stride, row_stride = x.strides[0] // x.itemsize, x.strides[1] // x.itemsize
    return {"x": Strided(x), "variable_stride": variable_stride, "row_stride": row_stride}
