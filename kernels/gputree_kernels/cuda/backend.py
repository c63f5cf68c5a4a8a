"""A GPU as a back end. CuPy allocates, copies, sorts and totals integers; kernels do the rest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from ..backend import Backend, RowPass
from ..blocks import Array, Block
from ..inputs import Batch, Table, Trees
from ..rules.descent import Descent
from ..threads import stretches
from ..workspace import Shape, Workspace
from . import passes
from .growth import CudaWorkspace, bytes_for_tiles
from .warp import WARP, select_device

# CuPy's result, its copy of the keys and their segment numbers, and the merge sort's copy of all three.
_SORT_BYTES_PER_VALUE = 48
_LEAST_PER_SORT = 2**18
_MOST_PER_SORT = 2**24
# A display's watchdog ends a kernel after about two seconds. These bound one thread's work, and a launch's.
_TREES_PER_LAUNCH = 256
_DESCENTS_PER_LAUNCH = 2**25


class CudaBackend(Backend):
    n_lists = 2
    tile_size = 1024
    small_size = 256
    most_threads = 128  # in a block
    least_blocks = 128  # numba-cuda warns the user about a smaller grid

    def __init__(self, index: int, threads: int) -> None:
        self.index, self.threads = index, threads
        self.name = f"cuda:{index}" if index else "cuda"

    @contextmanager
    def active(self) -> Iterator[None]:
        # CuPy follows the context that Numba selects. Leaving `cupy.cuda.Device` would make one on GPU 0.
        # Numba launches on the default stream, whatever CuPy's current one is.
        with select_device(self.index), cupy.cuda.Stream.null:
            yield

    def free_bytes(self) -> int:
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, max(pool.get_limit() - pool.used_bytes(), 0)) if pool.get_limit() else free

    def release(self) -> None:
        with self.active():
            cupy.get_default_memory_pool().free_all_blocks()

    def empty(self, length: int, dtype: Any) -> Array:
        dtype = np.dtype(dtype)
        return cupy.empty(length * dtype.itemsize, np.uint8) if dtype.fields else cupy.empty(length, dtype)

    def as_type(self, raw: Array, dtype: np.dtype) -> Array:
        """Bytes on the device as an array of a type."""
        return raw if dtype.fields else raw.view(dtype)

    def upload(self, array: Array) -> Array:
        if not isinstance(array, np.ndarray):
            return cupy.asarray(array).ravel()
        there = self.empty(array.size, array.dtype)
        if array.size:
            self.write(there, array)  # `cupy.asarray` would go through a pinned copy, and keep it
        return there

    def write(self, target: Array, array: np.ndarray) -> None:
        target.view(np.uint8)[: array.nbytes].set(array.ravel().view(np.uint8))

    def download(self, array: Array, length: int, dtype: Any) -> np.ndarray:
        if length == 0:
            return np.empty(0, dtype)
        return array.view(np.uint8)[: length * np.dtype(dtype).itemsize].get().view(dtype)

    def publish(self, block: Block) -> Any:
        words = block.words.tobytes()
        if block.published[0] != words:
            block.published = words, cupy.asarray(block.words)
        return block.published[1].data.ptr

    def launch(self, kernel: Any, n_workers: int, *arguments: Any, lanes: int = WARP) -> None:
        """A worker is a warp, or with one lane a thread. Few workers are spread over small blocks."""
        warps_per_block = max(min(int(n_workers) * lanes // self.least_blocks, self.most_threads) // WARP, 1)
        per_block = warps_per_block * WARP // lanes
        kernel[max(-(-int(n_workers) // per_block), self.least_blocks), (lanes, per_block)](*arguments)

    def running_total(self, words: Array, totals: Array) -> None:
        cupy.cumsum(words, out=totals)

    def presort(self, x: Array, variables: np.ndarray) -> Table:
        n_variables, n_rows = x.shape
        values, order = self.upload(x), self.empty(x.size, np.int32)
        n_gaps, n_values = cupy.zeros(n_variables, np.int64), cupy.zeros(n_variables, np.int64)
        for columns in stretches(n_variables, _columns_per_sort(n_variables, n_rows)):
            cells = slice(columns.start * n_rows, columns.stop * n_rows)
            sorting = passes.Sorting(
                n_rows=n_rows,
                n_variables=len(columns),
                x=values[cells],
                ranked=cupy.argsort(values[cells].reshape(len(columns), n_rows), axis=1).ravel(),
                order=order[cells],
                n_gaps=n_gaps[columns.start :],
                n_values=n_values[columns.start :],
            )
            self._launch_lines(passes.flag_entries, len(columns), n_rows, self.publish(sorting))
            del sorting  # before the next sort takes its memory
        has_gaps = bool(self.download(n_gaps, n_variables, np.int64).any())
        return Table(n_rows, variables, values, order, n_gaps, n_values, has_gaps)

    def _launch_lines(self, kernel: Any, n_lines: int, n_rows: int, *arguments: Any) -> None:
        self.launch(kernel, n_lines * -(-n_rows // self.tile_size), *arguments, self.tile_size)

    def needs(self, shape: Shape) -> tuple[int, int, int]:
        scratch, least_tiles, most_tiles = bytes_for_tiles(shape, self.tile_size)
        sorting = _SORT_BYTES_PER_VALUE * shape.n_rows * _columns_per_sort(shape.n_variables, shape.n_rows)
        least, most = shape.bytes_per_tree(self.n_lists)
        return max(scratch, sorting), least + least_tiles, most + most_tiles

    @contextmanager
    def workspace(self, table: Table, batch: Batch, shape: Shape) -> Iterator[Workspace]:
        yield CudaWorkspace(self, table, batch, shape, len(batch.trees))

    def grow[Result](
        self,
        table: Table,
        batch: Batch,
        shape: Shape,
        most_trees: int,
        finish: Callable[[Trees, range], Result],
    ) -> list[Result]:
        n_trees = len(batch.trees)
        capacity = -(-n_trees // -(-n_trees // most_trees))  # parts of equal size
        workspace, results = CudaWorkspace(self, table, batch, shape, capacity), []
        for part in stretches(n_trees, capacity):
            trees = workspace.grow(batch.trees[part.start : part.stop])
            results.append(finish(trees, part))
        return results

    def descend(self, descent: Descent) -> None:
        address = self.publish(descent)
        for trees in stretches(descent.n_trees, _TREES_PER_LAUNCH):
            for rows in stretches(descent.n_rows, _DESCENTS_PER_LAUNCH // len(trees)):
                bounds = rows.start, rows.stop, trees.start, trees.stop
                self.launch(passes.descend_rows, -(-len(rows) // WARP), address, *bounds)

    def for_rows(
        self, rule: RowPass, block: Block, n_lines: int, n_rows: int, scatters: bool = False
    ) -> None:
        self._launch_lines(passes.kernel_for(rule), n_lines, n_rows, self.publish(block), n_lines, n_rows)


def _columns_per_sort(n_variables: int, n_rows: int) -> int:
    """A sixth of a large table, so that sorting takes no more memory than one tree's lists will."""
    n_values = min(max(n_variables * n_rows // 6, _LEAST_PER_SORT), _MOST_PER_SORT)
    return min(max(n_values // n_rows, 1), n_variables)


def count_devices() -> int:
    return cupy.cuda.runtime.getDeviceCount()


def probe(index: int) -> None:
    """Raise unless the GPU sorts a column. Importing proves little: a toolchain fails on first use."""
    if index >= count_devices():
        raise IndexError(f"this machine has {count_devices()} CUDA device(s), numbered from 0")
    backend = CudaBackend(index, 1)
    with backend.active():
        table = backend.presort(np.array([[2.0, np.nan, 1.0]]), np.empty(0))
        if backend.download(table.order, 2, np.int32).tolist() != [2, 0]:
            raise RuntimeError("it gave a wrong result")


def describe(index: int) -> str:
    properties = cupy.cuda.runtime.getDeviceProperties(index)
    backend = CudaBackend(index, 1)
    with backend.active():
        free = backend.free_bytes()
    capability = f"{properties['major']}.{properties['minor']}"
    return f"{properties['name'].decode()}, compute capability {capability}, {free / 2**30:.1f} GiB free"
