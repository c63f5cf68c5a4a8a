"""The memory in which a back end grows some trees of a batch, sized by the nodes that really arise."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from operator import mul
from typing import TYPE_CHECKING, Any

import numpy as np

from .blocks import Array, Block
from .inputs import Batch, Table, Trees
from .records import (
    CANDIDATE,
    CLASS,
    CLASS_WEIGHTS,
    FRONT,
    GRADIENT,
    LEVEL_AMOUNTS,
    N_COUNTERS,
    N_NODES,
    N_SIDES,
    N_SPLITS,
    NODE,
    RATE,
    SPLIT,
    TREE,
)
from .rules.descent import Descent
from .rules.nodes import room_needed
from .work import Work

if TYPE_CHECKING:
    from .backend import Backend, RowPass

_FIRST_NODES = 64  # per tree; the room doubles whenever a depth needs more
_INT8, _INT32, _INT64, _FLOAT = map(np.dtype, (np.int8, np.int32, np.int64, np.float64))
_SCRATCH = "candidates", "shuffles", "buckets"  # not kept from one depth to the next


class Shape:
    """The sizes that a table and a batch give to a workspace."""

    def __init__(self, table_shape: tuple[int, ...], factor_levels: list[int], batch: Batch) -> None:
        self.trees = batch.trees
        self.n_variables, self.n_rows = table_shape
        self.channels = self.most("channels")
        n_primary, n_surrogate = 1 + self.most("maxcompete"), self.most("maxsurrogate")
        sizes = sorted(filter(None, factor_levels), reverse=True)
        exact_levels = min(sizes[0], self.most("max_exact_levels")) if sizes else 0
        self.most_subsets = 2**exact_levels if self.channels > 1 else 0
        draws_variables = self.least("mtry") < self.n_variables
        self.fields = {
            "n_rows": self.n_rows,
            "n_variables": self.n_variables,
            "n_factors": len(sizes),
            "n_levels": sum(sizes),
            "method": batch.method,
            "n_totals": batch.n_totals,
            "single": batch.single,
            "even": batch.even,
            "draws_variables": draws_variables,
            "n_columns": 1 if batch.even else {RATE: 4, GRADIENT: 3}.get(batch.method, 2),
            "stats_width": 1 if batch.even or batch.method == CLASS else 2,
            "splits_per_node": n_primary + n_surrogate,
            "sides_per_node": sum(sizes[:n_primary]) + sum(sizes[:n_surrogate]),
            "bucket_width": LEVEL_AMOUNTS + self.channels,
        }
        # The type and length of each array, per slot and per unit of what `room_needed` counts.
        self.per_slot: dict[str, tuple[np.dtype, int]] = {
            "rows": (_INT32, 2),
            "directions": (_INT8, 1),
            "targets": (_INT32, 1),
            "copies": (_INT32, 0 if batch.single else 2),
            "values": (_FLOAT, 2 * self.fields["n_columns"]),
            "stats": (_INT64, self.fields["stats_width"]),
        }
        self.per_unit: tuple[dict[str, tuple[np.dtype, int]], ...] = (
            {
                "nodes": (NODE, 1),
                "fronts": (FRONT, 1),
                "sums": (_INT64, CLASS_WEIGHTS + batch.n_totals),
                "totals": (_FLOAT, batch.n_totals),
            },
            {"splits": (SPLIT, 1)},
            {"sides": (_INT8, 1)},
            {"candidates": (CANDIDATE, 1), "shuffles": (_INT32, 2 * draws_variables)},
            {"buckets": (_INT64, 1)},
        )
        self.most_units = self._count_units()

    def most(self, field: str) -> Any:
        """The greatest value that a field has in any tree. For a few, Python is quicker than NumPy."""
        return max(self.trees[field].tolist())

    def least(self, field: str) -> Any:
        return min(self.trees[field].tolist())

    def most_nodes(self) -> tuple[int, int]:
        """About the most nodes that one tree can search at one depth, and in all."""
        smallest = max(self.least("minsplit"), 2 * self.least("minbucket"))
        cp, depth = self.least("cp"), self.most("maxdepth")
        at_depth = min(self.n_rows // smallest, 2**depth // 2, 1 / cp if cp > 0 else np.inf)
        return int(at_depth) + 1, int(min(at_depth * depth, 2**depth, 2 * self.n_rows // smallest)) + 1

    def _count_units(self) -> tuple[int, ...]:
        """About the most that one tree takes of each thing that `room_needed` counts."""
        at_depth, in_all = self.most_nodes()
        fields = self.fields
        buckets = (
            min(self.n_rows * fields["n_factors"], at_depth * fields["n_levels"])
            + at_depth * fields["n_factors"]
        )
        return (
            2 * in_all + 2,
            in_all * fields["splits_per_node"],
            in_all * fields["sides_per_node"],
            at_depth * self.n_variables,
            buckets * fields["bucket_width"],
        )

    def first_units(self) -> tuple[int, ...]:
        """The room that a tree starts with: enough for a small one, and never more than was budgeted."""
        fields, n_open = self.fields, _FIRST_NODES // 4
        per_open = (
            fields["splits_per_node"],
            min(fields["sides_per_node"], 256),
            min(self.n_variables, 64),
            min(fields["n_levels"] * fields["bucket_width"], 128),
        )
        return tuple(map(min, (_FIRST_NODES, *(n_open * count for count in per_open)), self.most_units))

    def bytes_per_tree(self, n_lists: int) -> tuple[int, int]:
        """The least memory that one tree takes, and about the most."""
        by_node = sum(map(mul, self.most_units, map(_bytes, self.per_unit)))
        by_slot = self.n_rows * (_bytes(self.per_slot) + 4 * n_lists * self.n_variables)
        return by_slot, by_slot + 3 * by_node  # the room for nodes grows by doubling, and they are copied out


def _bytes(arrays: dict[str, tuple[np.dtype, int]]) -> int:
    return sum([dtype.itemsize * length for dtype, length in arrays.values()])


class Workspace(ABC):
    """Grows up to `capacity` trees at a time. The batch's pools must be on the back end's device."""

    def __init__(self, backend: "Backend", table: Table, batch: Batch, shape: Shape, capacity: int) -> None:
        self.backend = backend
        self.shape = shape
        self.grown: Trees | None = None
        self.n_levels = np.ascontiguousarray(table.variables["n_levels"])
        n_slots = capacity * (table.n_rows + 1)
        on_demand = shape.least("lazy") and shape.most("imitated") < 0
        may_leave_rows = shape.fields["n_factors"] or table.has_gaps or not on_demand
        self.work = Work(
            may_imitate=bool(may_leave_rows and shape.most("maxsurrogate")),
            **shape.fields,
            **{
                name: backend.empty(n_slots * length, dtype)
                for name, (dtype, length) in shape.per_slot.items()
            },
            x=table.x,
            order=table.order,
            n_gaps=table.n_gaps,
            n_values=table.n_values,
            marks=batch.marks,
            weights=batch.weights,
            responses=batch.responses,
            numbers=batch.numbers,
            variables=backend.upload(table.variables),
            trees=backend.empty(capacity, TREE),
            lists=backend.empty(backend.n_lists * n_slots * shape.n_variables, np.int32),
            odd_lists=(backend.n_lists - 1) * n_slots * shape.n_variables,
            counters=backend.empty(N_COUNTERS, np.int64),
            n_trees=capacity,
        )
        self.room = np.array([-1] * len(shape.per_unit), np.int64)
        self._enlarge([capacity * count for count in shape.first_units()])
        self._positions = np.arange(2 * capacity, dtype=np.int64)  # of the stems and the roots

    def grow(self, trees: np.ndarray, tick: Callable[[], None] = lambda: None) -> Trees:
        """Grow trees, calling `tick` now and then. The result may be a view that the next call overwrites."""
        if len(trees) != self.work.n_trees:
            self.work.bind(n_trees=len(trees))
        counters, nodes, totals, splits, sides = self._grow(trees, tick)
        n_nodes, n_totals = counters[N_NODES], self.work.n_totals
        self.grown = Trees(
            nodes[:n_nodes],
            totals[: n_nodes * n_totals].reshape(n_nodes, n_totals),
            splits[: counters[N_SPLITS]],
            sides[: counters[N_SIDES]],
            self._positions[len(trees) : 2 * len(trees)],
            self.n_levels,
        )
        return self.grown

    @abstractmethod
    def route(self, trees: Trees, descent: Descent) -> None:
        """Between two calls of `grow`, give the block these trees, and descend them.

        If they are the very object that `grow` returned, their splits must be as it left them.
        """

    def for_rows(self, rule: "RowPass", block: Block, n_lines: int, n_rows: int, scatters: bool) -> None:
        """`Backend.for_rows`, between two calls of `grow`."""
        self.backend.for_rows(rule, block, n_lines, n_rows, scatters)

    @abstractmethod
    def _grow(self, trees: np.ndarray, tick: Callable[[], None]) -> Sequence[np.ndarray]:
        """Grow, with `make_room` before each search. Return counters, nodes, totals, splits and sides."""

    def make_room(self, counters: Array, depth: int) -> bool:
        """Make sure that the open nodes of a depth can be split. Say whether any array has moved."""
        return self._enlarge(room_needed(self.work, counters, depth))

    def _enlarge(self, needs: Sequence[int]) -> bool:
        moved = {}
        for unit, (need, room) in enumerate(zip(needs, self.room.tolist(), strict=True)):
            if need > room:
                self.room[unit] = new_room = max(int(need), 2 * room)
                for name, (dtype, length) in self.shape.per_unit[unit].items():
                    moved[name] = self.backend.empty(new_room * length, dtype)
                    if room > 0 and length and name not in _SCRATCH:
                        old = getattr(self.work, name).view(np.uint8)
                        moved[name].view(np.uint8)[: len(old)] = old
        if "splits" in moved:
            moved["split_words"] = moved["splits"].view(np.int64)
        self.work.bind(**moved)
        return bool(moved)
