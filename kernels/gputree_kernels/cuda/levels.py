"""The level loop on a GPU. The host launches, and reads the counters back once a level."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ..inputs import Batch, Table, Trees
from ..records import N_COUNTERS, N_NODES, N_OPEN, N_TILES, PER_DEPTH
from ..rules.descent import Descent
from ..rules.level_sets import SETS_PER_LANE, SHARED_SETS
from ..rules.measuring import needs_deviations
from ..workspace import Shape, Workspace
from . import partition, rows, search
from .warp import WARP

if TYPE_CHECKING:
    from .backend import CudaBackend

_SCRATCH_WORDS = 2**21
_LEAST_STAGE = 2**12  # bytes


def words_per_tile(shape: Shape) -> dict[str, int]:
    """The int64 arrays by tile. `tile_nodes` takes one word more."""
    sums = (search.AMOUNTS + shape.channels) * shape.n_variables
    return {"tile_sums": sums, "tile_prefixes": sums, "tile_best": 2 * shape.n_variables}


def scratch_shape(backend: "CudaBackend", shape: Shape) -> tuple[int, int]:
    """The most warps that choose among tiles, and the words of scratch that each needs for factors."""
    width = (
        (SHARED_SETS + SETS_PER_LANE * WARP) * shape.fields["bucket_width"]
        if shape.fields["n_factors"]
        else 0
    )
    return backend.whole_grid(min(_SCRATCH_WORDS // max(width, 1), 2**16)), width


class CudaWorkspace(Workspace):
    backend: "CudaBackend"

    def __init__(
        self, backend: "CudaBackend", table: Table, batch: Batch, shape: Shape, capacity: int
    ) -> None:
        super().__init__(backend, table, batch, shape, capacity)
        self.most_warps, width = scratch_shape(backend, shape)
        scratch = backend.empty(self.most_warps * width, np.int64)
        self.work.bind(tile_size=backend.tile_size, scratch=scratch, scratch_width=width)
        self.tile_room = 0
        self.stage_room: dict[str, int] = {}
        eager = (batch.trees["lazy"] == 0).any() or shape.fields["n_factors"] or table.has_gaps
        self.may_need_surrogates = bool(eager and batch.trees["maxsurrogate"].any())

    def route(self, trees: Trees, descent: Descent) -> None:
        """The arrays go up in one copy, to places that seldom move, so that the block need not follow."""
        arrays = {name: getattr(trees, name) for name in ("nodes", "splits", "sides", "roots")}
        if any(array.nbytes > self.stage_room.get(name, -1) for name, array in arrays.items()):
            for name, array in arrays.items():
                wanted = max(2 ** array.nbytes.bit_length(), _LEAST_STAGE)
                self.stage_room[name] = max(wanted, self.stage_room.get(name, 0))
            self.stage = self.backend.empty(sum(self.stage_room.values()), np.uint8)
        packed, start = np.zeros(len(self.stage), np.uint8), 0
        for name, array in arrays.items():
            place = slice(start, start + array.nbytes)
            packed[place] = array.view(np.uint8)
            descent.bind(**{name: self.backend.as_type(self.stage[place], array.dtype)})
            start += self.stage_room[name]
        self.backend.write(self.stage, packed)
        self.backend.descend(descent)

    def _grow_levels(self, tick: Callable[[], None]) -> np.ndarray:
        work, backend, launch = self.work, self.backend, self.backend.launch
        n_open = stop_node = work.n_trees
        n_tiles = n_open * -(-work.n_rows // work.tile_size)
        self._make_tile_room(n_tiles + n_open)
        work.counters[N_NODES : N_NODES + 1].fill(stop_node)
        address, depth = backend.publish(work), -1
        deviations = [rows.find_tile_deviations] if needs_deviations(work) else []
        launch(rows.plant_stems, n_open, address)
        while True:
            launch(rows.divide_tiles, n_tiles, address, depth)
            for measure in (rows.find_tile_peaks, rows.add_up_tiles, *deviations, rows.encode_tiles):
                launch(measure, n_tiles + n_open, address, depth + 1)  # a split adds at most one tile

            counters = backend.download(work.counters, N_COUNTERS, np.int64)
            depth, n_parent_tiles, first_node, stop_node = (
                depth + 1,
                n_tiles,
                stop_node,
                int(counters[N_NODES]),
            )
            n_open, n_tiles = (
                int(counters[N_OPEN + PER_DEPTH * depth]),
                int(counters[N_TILES + PER_DEPTH * depth]),
            )
            if n_open == 0:
                return counters
            tick()
            self.make_room(counters, depth)
            self._make_tile_room(n_tiles + n_open)
            address = backend.publish(work)

            launch(partition.count_sides, n_parent_tiles * work.n_variables, address, depth - 1)
            self._total_tiles(n_parent_tiles, partition.COLUMNS)
            launch(partition.move_entries, n_parent_tiles * work.n_variables, address, depth - 1)
            self._search(address, depth, n_tiles, range(first_node, stop_node), for_surrogate=0)
            launch(rows.direct_tiles, n_tiles, address, depth)
            if self.may_need_surrogates:
                self._search(address, depth, n_tiles, range(first_node, stop_node), for_surrogate=1)

    def _search(self, address: int, depth: int, n_tiles: int, nodes: range, for_surrogate: int) -> None:
        launch, n_variables = self.backend.launch, self.work.n_variables
        launch(search.sum_tiles, n_tiles * n_variables, address, depth, for_surrogate)
        self._total_tiles(n_tiles, search.AMOUNTS + (1 if for_surrogate else self.shape.channels))
        launch(search.search_tiles, n_tiles * n_variables, address, depth, for_surrogate)
        n_warps = min(len(nodes) * n_variables, self.most_warps)
        launch(search.choose_from_tiles, n_warps, address, nodes.start, nodes.stop, for_surrogate)

    def _total_tiles(self, n_tiles: int, n_columns: int) -> None:
        """Tiles that no warp wrote hold stale words, which cancel in every difference that is read."""
        length = 1 + n_columns * self.work.n_variables * n_tiles
        self.backend.running_total(self.work.tile_sums[:length], self.work.tile_prefixes[:length])

    def _make_tile_room(self, n_tiles: int) -> None:
        if n_tiles <= self.tile_room:
            return
        backend, old_room, self.tile_room = self.backend, self.tile_room, max(n_tiles, 2 * self.tile_room)
        tile_nodes = backend.empty(2 * self.tile_room, np.int32)
        if old_room:
            tile_nodes[: 2 * old_room] = self.work.tile_nodes
        arrays = {
            name: backend.empty(1 + words * self.tile_room, np.int64)
            for name, words in words_per_tile(self.shape).items()
        }
        self.work.bind(tile_nodes=tile_nodes, **arrays)
