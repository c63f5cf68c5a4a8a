"""Growing trees on a GPU, depth by depth.

If the controls bound the trees' depth, the workspace has room for full trees, each launch is sized for
them, and the host never waits. Otherwise it reads the counters back once a depth.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import cupy
import numpy as np

from ..inputs import Batch, Table, Trees
from ..records import (
    N_COUNTERS,
    N_LARGE,
    N_NODES,
    N_SIDES,
    N_SMALL,
    N_SPLITS,
    N_TILES,
    NODE,
    PER_DEPTH,
    SPLIT,
)
from ..rules.descent import Descent
from ..rules.level_sets import SETS_PER_LANE, SHARED_SETS
from ..rules.measuring import needs_deviations
from ..threads import stretches
from ..workspace import Shape, Workspace
from . import partition, rows, search
from .rows import CHOOSE, DIRECT, DIVIDE
from .tiles import row_width
from .warp import WARP

if TYPE_CHECKING:
    from .backend import CudaBackend

_SCRATCH_WORDS = 2**21
_LEAST_STAGE = 2**15  # bytes
_MOST_BOUNDED_DEPTH = 12
_BYTES_PER_WAIT = 2**20  # a download of about this size costs as much again as waiting for the device

# A search of subsets, in subsets times classes: what one thread does alone, and what it may do in a launch.
_SUBSETS_FOR_A_THREAD = 2**10
_SUBSETS_PER_LAUNCH = 2**17


class _Sizes(NamedTuple):
    """What a depth has, or can have at most: tiles, and large and small open nodes."""

    n_tiles: int
    n_large: int
    n_small: int


def _factor_lanes(shape: Shape) -> int:
    return WARP if shape.most_subsets * shape.channels > _SUBSETS_FOR_A_THREAD else 1


def _factor_scratch(shape: Shape) -> tuple[int, int]:
    """The most workers that divide factors at once, and the words of scratch that each needs."""
    if not shape.fields["n_factors"]:
        return 0, 0
    width = (SHARED_SETS + SETS_PER_LANE * _factor_lanes(shape)) * shape.fields["bucket_width"]
    return min(max(_SCRATCH_WORDS // width, 128), 2**16), width


def bytes_for_tiles(shape: Shape, tile_size: int) -> tuple[int, int, int]:
    """What a GPU's workspace takes beyond any other: in any case, then for each tree at least and at most."""
    n_workers, width = _factor_scratch(shape)
    per_tile = 16 + 8 * row_width(shape.channels) * shape.n_variables
    least = per_tile * (shape.n_rows // tile_size + 2)
    return 8 * n_workers * width, least, 2 * (least + 3 * per_tile * shape.most_nodes()[0])


class CudaWorkspace(Workspace):
    backend: "CudaBackend"

    def __init__(
        self, backend: "CudaBackend", table: Table, batch: Batch, shape: Shape, capacity: int
    ) -> None:
        super().__init__(backend, table, batch, shape, capacity)
        trees = batch.trees
        self.n_workers, width = _factor_scratch(shape)
        self.work.bind(
            tile_size=backend.tile_size,
            small_size=backend.small_size,
            tile_width=row_width(shape.channels),
            scratch=backend.empty(self.n_workers * width, np.int64),
            scratch_width=width,
        )
        self.kinds = search.kinds_of(batch)
        self.all_whole = bool(trees["whole"].all())
        self.draws_more = bool(self.work.draws_variables and trees["draws_more"].any())
        self.weighs_sides = bool(self.work.may_imitate or (trees["imitated"] >= 0).any())
        self.stage_room: dict[str, int] = {}
        self.written = b""  # the trees' records, as they are on the device
        self.maxdepth = int(trees["maxdepth"].max())
        self.is_bounded = (
            self.maxdepth <= _MOST_BOUNDED_DEPTH and shape.most_nodes()[0] > 2**self.maxdepth // 2
        )
        if self.is_bounded:
            self._enlarge(tuple(capacity * count for count in shape.most_units))
            self._make_tile_room(self._most_sizes(self.maxdepth - 1))

    def _grow(self, trees: np.ndarray, tick: Callable[[], None]) -> Sequence[np.ndarray]:
        work = self.work
        if self.written != (records := trees.tobytes()):
            self.backend.write(work.trees, trees)
            self.written = records
        depth, counters = -1, None
        sizes = _Sizes(work.n_trees * -(-work.n_rows // work.tile_size), work.n_trees, 0)
        self._make_tile_room(sizes)
        self._launch(rows.plant_stems, work.n_trees)
        while True:
            self._divide(depth, sizes)
            depth, parents = depth + 1, sizes
            if self.is_bounded:
                sizes = self._most_sizes(depth)
            else:
                counters = self.backend.download(work.counters, N_COUNTERS, np.int64)
                sizes = _Sizes(*counters[np.array([N_TILES, N_LARGE, N_SMALL]) + PER_DEPTH * depth].tolist())
                self.make_room(counters, depth)
            if not sizes.n_large + sizes.n_small:
                return self._fetch(counters)
            tick()
            self._make_tile_room(sizes)
            self._partition(depth - 1, parents)
            self._choose(depth, sizes)

    def _most_sizes(self, depth: int) -> _Sizes:
        work = self.work
        if depth == self.maxdepth:
            return _Sizes(0, 0, 0)
        n_large = min(2**depth, work.n_rows // (work.small_size + 1))
        n_tiled = min(2**depth, max(2 * (work.n_rows // (work.small_size + 1)), 1))
        n_small = 0 if depth == 0 and self.all_whole and n_large else 2**depth
        n_tiles = work.n_rows // work.tile_size + n_tiled
        return _Sizes(work.n_trees * n_tiles, work.n_trees * n_large, work.n_trees * n_small)

    def _launch(self, kernel: Any, n_workers: int, *arguments: int, lanes: int = WARP) -> None:
        if n_workers:
            self.backend.launch(kernel, n_workers, self.backend.publish(self.work), *arguments, lanes=lanes)

    def _partition(self, depth: int, sizes: _Sizes) -> None:
        """The segments of large nodes. The children of small ones take theirs as they are searched."""
        if sizes.n_large and not (depth < 0 and self.all_whole):
            self._launch(partition.count_sides, sizes.n_tiles * self.work.n_variables, depth)
            self._launch(partition.move_entries, sizes.n_tiles * self.work.n_variables, depth)

    def _choose(self, depth: int, sizes: _Sizes) -> None:
        """Find the splits of the open nodes. For small ones, `_divide` takes what steps it can."""
        if self.work.draws_variables:
            self._launch(rows.draw_for_nodes, sizes.n_large + sizes.n_small, depth)
        self._search(depth, sizes, self.kinds, partitions=True)
        if self.draws_more:
            self._launch(rows.advance_small, sizes.n_small, depth, CHOOSE, lanes=1)
            self._search(depth, sizes, self.kinds)
        if self.weighs_sides and sizes.n_large:
            self._launch(rows.direct_tiles, sizes.n_tiles, depth)
        if self.work.may_imitate:
            self._launch(rows.advance_small, sizes.n_small, depth, CHOOSE | DIRECT, lanes=1)
            self._search(depth, sizes, [search.SURROGATES])

    def _search(self, depth: int, sizes: _Sizes, kinds: list[int], partitions: bool = False) -> None:
        n_variables, for_surrogate = self.work.n_variables, int(search.SURROGATES in kinds)
        n_tiles = sizes.n_tiles * n_variables if sizes.n_large else 0
        for kernels in map(search.kernels_for, kinds):
            self._launch(kernels.sum_tiles, n_tiles, depth)
            self._launch(kernels.search_tiles, n_tiles, depth)
            self._launch(kernels.search_small, sizes.n_small * n_variables, depth, int(partitions), lanes=1)
        if self.work.n_factors:
            self._launch(search.fill_tile_buckets, n_tiles, depth, for_surrogate)
            self._search_factors(depth, (sizes.n_large + sizes.n_small) * n_variables, for_surrogate)
        self._launch(search.choose_from_tiles, sizes.n_large * n_variables, depth, for_surrogate)

    def _search_factors(self, depth: int, n_segments: int, for_surrogate: int) -> None:
        """A long search of subsets takes many launches, since a display's watchdog would end one."""
        lanes = 1 if for_surrogate else _factor_lanes(self.shape)
        work_per_lane = 1 if for_surrogate else max(self.shape.most_subsets * self.shape.channels // lanes, 1)
        n_pieces = 1 << ((work_per_lane - 1) // _SUBSETS_PER_LAUNCH).bit_length()
        for segments in stretches(n_segments, self.n_workers * max(_SUBSETS_PER_LAUNCH // work_per_lane, 1)):
            n_workers = min(len(segments), self.n_workers)
            for piece in range(n_pieces):
                arguments = depth, for_surrogate, segments.start, segments.stop, n_workers, piece, n_pieces
                self._launch(search.search_factors, n_workers, *arguments, lanes=lanes)

    def _divide(self, depth: int, sizes: _Sizes) -> None:
        """Pass the rows on to the children, and measure those."""
        if sizes.n_large:
            self._launch(rows.divide_tiles, sizes.n_tiles, depth, int(self.weighs_sides))
            n_tiles = sizes.n_tiles + sizes.n_large  # a split adds at most one
            self._launch(rows.add_up_tiles, n_tiles, depth + 1)
            if needs_deviations(self.work):
                self._launch(rows.find_tile_deviations, n_tiles, depth + 1)
            self._launch(rows.encode_tiles, n_tiles, depth + 1)
        steps = DIVIDE if self.work.may_imitate else CHOOSE | DIRECT | DIVIDE
        self._launch(rows.advance_small, sizes.n_small, depth, steps, lanes=1)

    def _make_tile_room(self, sizes: _Sizes) -> None:
        """For a depth's sums, and for the lists of its children."""
        work, n_open = self.work, sizes.n_large + sizes.n_small
        per_tile = work.n_variables * work.tile_width
        for name, length, dtype in (
            ("tile_nodes", 2 * (sizes.n_tiles + sizes.n_large), np.int32),
            ("open_nodes", 8 * n_open, np.int32),
            ("tile_sums", work.tile_width + sizes.n_tiles * per_tile, np.int64),
            ("small_sums", n_open * per_tile, np.int64),
        ):
            old = vars(work).get(name, ())
            if len(old) < length:
                length = max(length, 2 * len(old))
                new = cupy.zeros(length, dtype) if name == "tile_sums" else self.backend.empty(length, dtype)
                if len(old) and name.endswith("nodes"):  # the sums are scratch
                    new[: len(old)] = old
                work.bind(**{name: new})

    def _fetch(self, counters: np.ndarray | None) -> Sequence[np.ndarray]:
        """The grown trees, in one copy. If little room is spare, it comes along with the counters."""
        work = self.work
        dtypes = [np.dtype(dtype) for dtype in (np.int64, NODE, np.float64, SPLIT, np.int8)]
        arrays = [
            array.view(np.uint8)
            for array in (work.counters, work.nodes, work.totals, work.splits, work.sides)
        ]
        if counters is None and sum(map(len, arrays)) > _BYTES_PER_WAIT:
            counters = self.backend.download(work.counters, N_COUNTERS, np.int64)
        if counters is not None:
            n_nodes, n_splits, n_sides = counters[[N_NODES, N_SPLITS, N_SIDES]].tolist()
            lengths = N_COUNTERS, n_nodes, n_nodes * work.n_totals, n_splits, n_sides
            arrays = [
                array[: length * dtype.itemsize]
                for array, length, dtype in zip(arrays, lengths, dtypes, strict=True)
            ]
        ends = np.cumsum([len(array) for array in arrays]).tolist()
        joined = self.backend.download(cupy.concatenate(arrays), ends[-1], np.uint8)
        return [piece.view(dtype) for piece, dtype in zip(np.split(joined, ends[:-1]), dtypes, strict=True)]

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
