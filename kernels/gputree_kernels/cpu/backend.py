"""The CPU as a back end."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any

import numpy as np

from ..backend import Backend, Result, RowPass
from ..blocks import Array, Block
from ..inputs import Batch, Table, Trees
from ..records import CANCELLED
from ..rules.descent import Descent
from ..threads import map_threads, other_threads, run_together, stretches
from ..work import Work
from ..workspace import Shape, Workspace
from . import levels, passes, team
from .cuts import scratch_words
from .descent import GROUP, descend, prepare
from .sorting import sort_columns
from .vectors import AHEAD

# Trees grow together only while their lists fit a core's own cache.
_ENTRIES_PER_PART = 2**17
# The least work, in entries of lists or steps down a tree, that repays starting a thread.
_ENTRIES_PER_THREAD = 2**14
_STEPS_PER_THREAD = 2**16
_DESCENTS_PER_CALL = 2**21  # rows times trees, after which Python can see an interrupt
_ROWS_PER_PIECE = 2**11
_LONG_SEARCH = 2**19  # subsets of levels times classes

LevelSearch = Callable[[Work, range], None]


class _Scratch:
    """Each thread's own memory, which it brings to any workspace."""

    def __init__(self, shape: Shape, n_threads: int) -> None:
        self.n_threads, width = n_threads, scratch_words(shape.n_rows, shape.channels)
        self.fields = {
            "scratch_width": width,
            "scratch": np.empty(n_threads * width, np.int64),
            "spare_lists": np.empty(n_threads * (shape.n_rows + 2 * AHEAD), np.int32),
        }


class CpuWorkspace(Workspace):
    """One thread leads, by calling `grow`. Any others may `help` until it is closed."""

    def __init__(
        self,
        backend: "CpuBackend",
        table: Table,
        batch: Batch,
        shape: Shape,
        capacity: int,
        scratch: _Scratch,
    ) -> None:
        super().__init__(backend, table, batch, shape, capacity)
        self.board = team.make_board(scratch.n_threads)
        self.board[team.ROOM : team.ROOM + len(self.room)] = self.room
        self.work.bind(board=self.board, **scratch.fields)
        self.address = backend.publish(self.work)
        self.search_level = backend.search_level
        self.leader = 0
        self.job = passes.Job()

    def _grow_levels(self, tick: Callable[[], None]) -> Array:
        board, step = self.board, levels.PLANT
        while (step := self.run(step, self.leader, tick)) != levels.DONE:
            tick()
            if step == levels.SEARCH:
                self.make_room(self.work.counters, board[team.DEPTH])
                board[team.ROOM : team.ROOM + len(self.room)] = self.room
            elif self.search_level:
                self.search_level(self.work, range(board[team.LEVEL], board[team.LEVEL_END]))
        return self.work.counters

    def run(self, step: int, worker: int, tick: Callable[[], None]) -> int:
        """`levels.run`. Where one node can take long, another thread runs it, so that this one can cancel."""
        if self.shape.most_subsets * self.shape.channels < _LONG_SEARCH:
            return levels.run(self.address, step, worker)
        with ThreadPoolExecutor(1) as pool:
            try:
                running = pool.submit(levels.run, self.address, step, worker)
                while wait([running], timeout=0.05).not_done:
                    tick()
            except BaseException:
                self.work.counters[CANCELLED] = True
                raise
        return running.result()

    def route(self, trees: Trees, descent: Descent) -> None:
        descent.bind(nodes=trees.nodes, splits=trees.splits, sides=trees.sides, roots=trees.roots)
        prepare(descent)
        n_groups = -(-descent.n_rows // GROUP)
        for groups in stretches(n_groups, max(_DESCENTS_PER_CALL // descent.n_trees // GROUP, 1)):
            self._share(descend, descent, descent.n_rows, GROUP, groups)

    def for_rows(self, rule: RowPass, block: Block, n_lines: int, n_rows: int, scatters: bool) -> None:
        size = n_rows if scatters else _ROWS_PER_PIECE
        self._share(rule, block, n_rows, size, range(n_lines * -(-n_rows // size)))

    def _share(self, rule: RowPass, block: Block, n_rows: int, size: int, pieces: range) -> None:
        """Run some pieces of a pass on the threads that are waiting for the next tree."""
        self.job.words[:] = passes.address_of(rule), block.address, n_rows, size
        self.board[team.DESCENT] = self.job.address
        self.board[team.LEVEL], self.board[team.LEVEL_END] = pieces.start, pieces.stop
        levels.run(self.address, levels.PASS, self.leader)

    def help(self, worker: int) -> None:
        while not self.board[team.DISMISSED]:
            levels.run(self.address, levels.HELP, worker)

    def close(self) -> None:
        self.board[team.DISMISSED] = True


class CpuBackend(Backend):
    """`search_level(work, nodes)` evaluates and searches a level in Python, for the CUSTOM method."""

    name = "cpu"
    n_lists = 1

    def __init__(self, threads: int, search_level: LevelSearch | None = None) -> None:
        self.threads = threads
        self.search_level = search_level

    def active(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def free_bytes(self) -> int:
        import proclimits
        import psutil

        on_machine, container = psutil.virtual_memory().available, proclimits.get_memory_budget()
        return min(on_machine, container.available) if container else on_machine

    def empty(self, length: int, dtype: Any) -> Array:
        return np.empty(length, dtype)

    def upload(self, array: Array) -> Array:
        return array.ravel()

    def write(self, target: Array, array: np.ndarray) -> None:
        target.view(np.uint8)[: array.nbytes] = array.view(np.uint8)  # faster than field by field

    def download(self, array: Array, length: int, dtype: Any) -> np.ndarray:
        return array[:length]

    def publish(self, block: Block) -> int:
        return block.address

    def presort(self, x: np.ndarray, variables: np.ndarray) -> Table:
        n_variables, n_rows = x.shape
        results = (
            np.empty(x.shape, np.int32),
            np.empty(n_variables, np.int64),
            np.empty(n_variables, np.int64),
        )

        def sort(columns: range) -> None:
            sort_columns(*(array[columns.start : columns.stop] for array in (x, *results)))

        map_threads(sort, stretches(n_variables, max(2**16 // n_rows, 1)), self.threads)
        return Table(n_rows, variables, x.ravel(), results[0].ravel(), *results[1:], bool(results[1].any()))

    def needs(self, shape: Shape) -> tuple[int, int, int]:
        per_thread = 8 * scratch_words(shape.n_rows, shape.channels) + 4 * shape.n_rows
        return self._threads_for(shape, 1) * per_thread, *shape.bytes_per_tree(self.n_lists)

    def _threads_for(self, shape: Shape, n_trees: int) -> int:
        if self.search_level:
            return 1
        return min(self.threads, n_trees * shape.n_rows * shape.n_variables // _ENTRIES_PER_THREAD + 1)

    @contextmanager
    def workspace(self, table: Table, batch: Batch, shape: Shape) -> Iterator[Workspace]:
        n_threads = self._threads_for(shape, len(batch.trees))
        workspace = CpuWorkspace(self, table, batch, shape, len(batch.trees), _Scratch(shape, n_threads))
        with (
            other_threads(lambda index, _: workspace.help(index), n_threads, workspace.close),
            closing(workspace),
        ):
            yield workspace

    def grow(
        self,
        table: Table,
        batch: Batch,
        shape: Shape,
        most_trees: int,
        finish: Callable[[Trees, range], Result],
    ) -> list[Result]:
        """Each thread grows parts of its own. When none is left, it helps with another's."""
        n_trees = len(batch.trees)
        n_threads = self._threads_for(shape, n_trees)
        n_leaders = min(n_threads, n_trees, most_trees)
        in_cache = max(_ENTRIES_PER_PART // (shape.n_rows * shape.n_variables), 1)
        capacity = min(in_cache, most_trees // n_leaders, -(-n_trees // n_leaders))
        parts, counter = stretches(n_trees, capacity), itertools.count()
        scratch = _Scratch(shape, n_threads)
        workspaces = [
            CpuWorkspace(self, table, batch, shape, capacity, scratch)
            for _ in range(min(n_leaders, len(parts)))
        ]
        results: dict[int, Result] = {}

        def lead(workspace: CpuWorkspace, check: Callable[[], None]) -> None:
            try:
                while (index := next(counter)) < len(parts):
                    check()
                    part = parts[index]
                    results[index] = finish(workspace.grow(batch.trees[part.start : part.stop], check), part)
            finally:
                workspace.close()

        def worker(index: int, n_running: int, check: Callable[[], None]) -> None:
            led = workspaces[:n_running]
            if index < len(led):
                workspaces[index].leader = index
                lead(workspaces[index], check)
            while busy := [workspace for workspace in led if not workspace.board[team.DISMISSED]]:
                check()
                busy[index % len(busy)].run(levels.HELP, index, check)

        run_together(worker, n_threads)
        return [results[index] for index in range(len(parts))]

    def descend(self, descent: Descent) -> None:
        prepare(descent)
        # Pieces are small enough to share out evenly, and to let an interrupt through.
        size = max(_STEPS_PER_THREAD // descent.n_trees // GROUP, 1) * GROUP
        self._share(descend, descent, 1, descent.n_rows, size)

    def for_rows(
        self, rule: RowPass, block: Block, n_lines: int, n_rows: int, scatters: bool = False
    ) -> None:
        self._share(rule, block, n_lines, n_rows, n_rows if scatters else _STEPS_PER_THREAD)

    def _share(self, rule: RowPass, block: Block, n_lines: int, n_rows: int, size: int) -> None:
        job = passes.Job(function=passes.address_of(rule), block=block.address, n_rows=n_rows, size=size)
        pieces = range(n_lines * -(-n_rows // size))
        map_threads(lambda piece: passes.run_pieces(job.address, piece, piece + 1), pieces, self.threads)

    def running_total(self, words: Array, totals: Array) -> None:
        passes.running_total(words, totals)
