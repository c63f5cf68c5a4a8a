"""Grown trees as flat arrays: pruning them, copying them, and sending rows down them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree_kernels.backend import Backend
from gputree_kernels.blocks import Strided
from gputree_kernels.cpu.backend import CpuBackend
from gputree_kernels.inputs import Trees
from gputree_kernels.pruning import assess_trees, copy_trees
from gputree_kernels.records import MAX_DEPTH, NODE, SPLIT
from gputree_kernels.rules.descent import Descent
from gputree_kernels.threads import stretches, usable_cores

_VALUES_PER_UPLOAD = 2**25


class ForestBuilder:
    """Collects trees, each in preorder and contiguous, so that `roots` ascends."""

    def __init__(self, like: Trees) -> None:
        self._ends = np.zeros(8, np.int64)
        self._store = self._allocate(like, 0, 0, 0, 0)

    @staticmethod
    def _allocate(like: Trees, n_nodes: int, n_splits: int, n_sides: int, n_roots: int) -> Trees:
        # Zeros, since records have padding and a model file must not hold stray memory.
        nodes, splits = np.zeros(n_nodes, NODE), np.zeros(n_splits, SPLIT)
        totals = np.empty((n_nodes, like.totals.shape[1]))
        return Trees(
            nodes, totals, splits, np.empty(n_sides, np.int8), np.empty(n_roots, np.int64), like.n_levels
        )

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
            held, old = self.trees(), self._store
            rooms = len(old.nodes), len(old.splits), len(old.sides), len(old.roots)
            needs = self._ends[4:].tolist()
            sizes = (
                room if need <= room else max(need, 2 * room) for need, room in zip(needs, rooms, strict=True)
            )
            store = self._allocate(old, *sizes)
            if len(held.roots):
                for new, piece in zip(store[:5], held[:5], strict=True):
                    new[: len(piece)].view(np.uint8)[...] = piece.view(np.uint8)
            self._store = store  # only now, so that an interrupt loses nothing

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
    builder = ForestBuilder(source)
    builder.add(source, roots, inner)
    return builder.trees()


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
    builder = ForestBuilder(parts[0])
    for part in parts:
        builder.add(part)
    return builder.trees()


def find_ends(
    trees: Trees,
    x: np.ndarray,
    rows: np.ndarray | None = None,
    own_roots: np.ndarray | None = None,
    threads: int | None = None,
) -> np.ndarray:
    """The node, as an index into `trees.nodes`, in which each row ends: tree x row.

    `x` is variable x row, and `rows` (int64) picks some. With `own_roots` (int64) each row goes
    down only the tree at its root, and the result has a single line.
    """
    roots = trees.roots if own_roots is None else own_roots
    n_trees, n_rows = len(roots) if own_roots is None else 1, x.shape[1] if rows is None else len(rows)
    ends = np.empty((n_trees, n_rows), np.int32)
    descent = Descent(
        nodes=trees.nodes,
        splits=trees.splits,
        sides=trees.sides,
        roots=np.ascontiguousarray(roots),
        n_trees=n_trees,
        paired=own_roots is not None,
        n_rows=n_rows,
        leaves=ends,
        **_in_place(x),
        **({} if rows is None else {"chosen": True, "rows": np.ascontiguousarray(rows)}),
    )
    CpuBackend(threads or usable_cores()).descend(descent)
    return ends


def sum_votes(trees: Trees, says: np.ndarray, x: np.ndarray, n_classes: int, backend: Backend) -> np.ndarray:
    """Over the first `len(says)` trees, in order, each row's say for every class: row x class.

    With `n_classes` 0 the single column is the sum of say times value.
    """
    n_rows, width = x.shape[1], max(n_classes, 1)
    votes = np.zeros((n_rows, width))
    with backend.active():
        arrays = {
            "nodes": trees.nodes,
            "splits": trees.splits,
            "sides": trees.sides,
            "roots": trees.roots,
            "says": says,
        }
        descent = Descent(**{name: backend.upload(array) for name, array in arrays.items()})
        descent.bind(n_trees=len(says), n_votes=width, by_class=n_classes > 0)
        if isinstance(backend, CpuBackend):
            descent.bind(n_rows=n_rows, votes=votes, **_in_place(x))
            backend.descend(descent)
            return votes
        for rows in stretches(n_rows, max(_VALUES_PER_UPLOAD // (len(x) + width), 1)):
            part = votes[rows.start : rows.stop]
            descent.bind(x=backend.upload(x[:, rows.start : rows.stop]), votes=backend.upload(part))
            descent.bind(n_rows=len(rows), variable_stride=len(rows), row_stride=1)
            backend.descend(descent)
            part.ravel()[:] = backend.download(descent.votes, part.size, np.float64)
    return votes


def _in_place(x: np.ndarray) -> dict[str, Any]:
    """The fields by which a descent reads a host array of any strides."""
    x = np.require(x, np.float64, "A")
    variable_stride, row_stride = (stride // x.itemsize for stride in x.strides)
    return {"x": Strided(x), "variable_stride": variable_stride, "row_stride": row_stride}
