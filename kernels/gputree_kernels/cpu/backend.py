"""The CPU as a back end."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any

import numpy as np

from ..backend import Backend, RowPass
from ..blocks import Array, Block, copy_bytes
from ..compiling import entry
from ..inputs import Batch, Table, Trees
from ..records import CANCELLED, DEPTH, FIRST_NODE, STOP_NODE
from ..rules.descent import Descent
from ..threads import map_threads, other_threads, run_together, stretches
from ..work import Work
from ..workspace import Shape, Workspace
from . import growth, team
from .binned.layout import bytes_for_bins, lay_out
from .cuts import scratch_words
from .descent import GROUP, prepare
from .node_sorting import fields_for_sorting, may_sort
from .pointers import compiled
from .sketches import fields_for_sketches
from .sorting import sort_columns
from .steps import list_steps
from .vector_type import WIDTH

# Trees grow together only while their lists fit a core's own cache.
_ENTRIES_PER_PART = 2**17
# The least work, in entries of lists or steps down a tree, that repays starting a thread.
_ENTRIES_PER_THREAD = 3 * 2**14
_ENTRIES_PER_HELPER = 2**14  # one that needs no workspace of its own, and stays for many rounds
_STEPS_PER_THREAD = 2**16
_DESCENTS_PER_CALL = 2**21  # rows times trees, after which Python can see an interrupt
_ROWS_PER_PIECE = 2**11
_LONG_SEARCH = 2**19  # subsets of levels times classes

NodeSearch = Callable[[Work, range], None]
Check = Callable[[], None]  # raises if the work is to end


class _Scratch:
    """Each thread's own memory, which it brings to any workspace."""

    def __init__(self, table: Table, batch: Batch, shape: Shape, n_threads: int) -> None:
        self.n_threads, width = n_threads, scratch_words(shape.n_rows, shape.channels)
        spare_width = shape.n_rows + 2 * WIDTH  # the partition may write a whole vector past the last row
        self.fields = {
            "scratch_width": width,
            "scratch": np.empty(n_threads * width, np.int64),
            "spare_width": spare_width,
            "spare_lists": np.empty(n_threads * spare_width, np.int32),
        }
        if may_sort(shape) and not any(bytes_for_bins(shape)):
            self.fields |= fields_for_sorting(table, batch, shape, n_threads)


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
        work = self.work
        work.bind(board=self.board, room=self.room, n_groups=shape.n_variables, **scratch.fields)
        if any(bytes_for_bins(shape)):
            work.bind(**lay_out(table, shape, capacity, scratch.n_threads))
        if guides := batch.guides:
            work.bind(has_guides=True, guide_nodes=guides.nodes, guide_sides=guides.sides)
            work.bind(guide_splits=guides.splits, guide_words=guides.splits.view(np.int64))
        work.bind(**fields_for_sketches(shape))
        work.bind(steps=list_steps(work, shape.channels))
        self.address = backend.publish(self.work)
        self.search_nodes = backend.search_nodes
        self.leader = 0

    def _grow(self, trees: np.ndarray, tick: Callable[[], None]) -> Sequence[np.ndarray]:
        work, counters = self.work, self.work.counters
        self.backend.write(work.trees, trees)
        counters.fill(0)
        growth.plant(self.address, self.leader)
        if self.search_nodes:
            while nodes := range(counters[FIRST_NODE], counters[STOP_NODE]):
                self.make_room(counters, counters[DEPTH])
                growth.search_nodes(self.address, self.leader)
                self.search_nodes(work, nodes)
                growth.split_nodes(self.address, self.leader)
        else:
            while not self.call(growth.grow, self.leader, tick):
                tick()
                self.make_room(counters, counters[DEPTH])
        return counters, work.nodes, work.totals, work.splits, work.sides

    def call[Result](
        self, function: Callable[[int, int], Result], worker: int, tick: Callable[[], None]
    ) -> Result:
        """Where one node can take long, another thread runs the function, so that this one can cancel."""
        if self.shape.most_subsets * self.shape.channels < _LONG_SEARCH:
            return function(self.address, worker)
        with ThreadPoolExecutor(1) as pool:
            try:
                running = pool.submit(function, self.address, worker)
                while wait([running], timeout=0.05).not_done:
                    tick()
            except BaseException:
                self.work.counters[CANCELLED] = True
                raise
        return running.result()

    def route(self, trees: Trees, descent: Descent) -> None:
        if self.work.by_bins and trees is self.grown:
            descent.bind(nodes=trees.nodes)  # for the passes that follow
            if self.work.leaves is not descent.leaves:
                self.work.bind(leaves=descent.leaves)
            growth.find_leaves(self.address, self.leader)
            return
        descent.bind(nodes=trees.nodes, splits=trees.splits, sides=trees.sides, roots=trees.roots)
        descend = prepare(descent)
        for rows in stretches(descent.n_rows, max(_DESCENTS_PER_CALL // descent.n_trees, GROUP)):
            self._share(descend, descent, 1, rows, GROUP)

    def for_rows(self, rule: RowPass, block: Block, n_lines: int, n_rows: int, scatters: bool) -> None:
        self._share(rule, block, n_lines, range(n_rows), n_rows if scatters else _ROWS_PER_PIECE)

    def _share(self, rule: RowPass, block: Block, n_lines: int, rows: range, size: int) -> None:
        """Run a pass on the threads that are waiting for the next tree."""
        job = compiled(rule).address, block.address, 0, n_lines, rows.start, rows.stop, size
        team.share_pass(self.address, self.leader, job)

    def help(self, worker: int) -> None:
        while not self.board[team.DISMISSED]:
            team.help_for_a_while(self.address, worker)

    def close(self) -> None:
        self.board[team.DISMISSED] = True


class CpuBackend(Backend):
    """`search_nodes(work, nodes)` evaluates and searches a depth in Python, for the CUSTOM method."""

    name = "cpu"
    n_lists = 1

    def __init__(self, threads: int, search_nodes: NodeSearch | None = None) -> None:
        self.threads = threads
        self.search_nodes = search_nodes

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
        copy_bytes(target, array)

    def download(self, array: Array, length: int, dtype: Any) -> np.ndarray:
        return array[:length]

    def load(self, batch: Batch) -> Batch:
        return batch

    def publish(self, block: Block) -> int:
        return block.address

    def presort(self, x: np.ndarray, variables: np.ndarray) -> Table:
        n_variables, n_rows = x.shape
        order = np.empty(x.shape, np.int32)
        n_gaps, n_values = np.empty(n_variables, np.int64), np.empty(n_variables, np.int64)

        def sort(columns: range) -> None:
            some = slice(columns.start, columns.stop)
            sort_columns(x[some], order[some], n_gaps[some], n_values[some])

        map_threads(sort, stretches(n_variables, max(2**16 // n_rows, 1)), self.threads)
        return Table(n_rows, variables, x.ravel(), order.ravel(), n_gaps, n_values, any(n_gaps.tolist()))

    def needs(self, shape: Shape) -> tuple[int, int, int]:
        per_thread = 8 * scratch_words(shape.n_rows, shape.channels) + 4 * shape.n_rows
        for_codes, for_sums = bytes_for_bins(shape)
        if may_sort(shape) and not for_codes:
            for_codes, per_thread = 4 * shape.n_rows * shape.n_variables, per_thread + 16 * shape.n_rows
        least, most = shape.bytes_per_tree(self.n_lists)
        return (
            for_codes + self._threads_for(shape, 1, _ENTRIES_PER_HELPER) * (per_thread + for_sums),
            least + for_sums,
            most + for_sums,
        )

    def _threads_for(self, shape: Shape, n_trees: int, entries_each: int) -> int:
        if self.search_nodes:
            return 1
        return min(self.threads, n_trees * shape.n_rows * shape.n_variables // entries_each + 1)

    @contextmanager
    def workspace(self, table: Table, batch: Batch, shape: Shape) -> Iterator[Workspace]:
        n_threads = self._threads_for(shape, len(batch.trees), _ENTRIES_PER_HELPER)
        scratch = _Scratch(table, batch, shape, n_threads)
        workspace = CpuWorkspace(self, table, batch, shape, len(batch.trees), scratch)
        with (
            other_threads(lambda index, _: workspace.help(index), n_threads, workspace.close),
            closing(workspace),
        ):
            yield workspace

    def grow[Result](
        self,
        table: Table,
        batch: Batch,
        shape: Shape,
        most_trees: int,
        finish: Callable[[Trees, range], Result],
    ) -> list[Result]:
        """Each thread grows parts of its own. When none is left, it helps with another's."""
        n_trees = len(batch.trees)
        n_threads = self._threads_for(shape, n_trees, _ENTRIES_PER_THREAD)
        n_leaders = min(n_threads, n_trees, most_trees)
        in_cache = max(_ENTRIES_PER_PART // (shape.n_rows * shape.n_variables), 1)
        capacity = min(in_cache, most_trees // n_leaders, -(-n_trees // n_leaders))
        parts, counter = stretches(n_trees, capacity), itertools.count()
        scratch = _Scratch(table, batch, shape, n_threads)
        workspaces = [
            CpuWorkspace(self, table, batch, shape, capacity, scratch)
            for _ in range(min(n_leaders, len(parts)))
        ]
        results: dict[int, Result] = {}

        def lead(workspace: CpuWorkspace, check: Check) -> None:
            try:
                while (index := next(counter)) < len(parts):
                    check()
                    part = parts[index]
                    results[index] = finish(workspace.grow(batch.trees[part.start : part.stop], check), part)
            finally:
                workspace.close()

        def worker(index: int, n_running: int, check: Check) -> None:
            led = workspaces[:n_running]
            if index < len(led):
                workspaces[index].leader = index
                lead(workspaces[index], check)
            while busy := [workspace for workspace in led if not workspace.board[team.DISMISSED]]:
                check()
                busy[index % len(busy)].call(team.help_for_a_while, index, check)

        run_together(worker, n_threads)
        return [results[index] for index in range(len(parts))]

    def descend(self, descent: Descent) -> None:
        descend = prepare(descent)
        # Pieces are small enough to share out evenly, and to let an interrupt through.
        size = max(_STEPS_PER_THREAD // descent.n_trees // GROUP, 1) * GROUP
        if descent.trees_at_once < descent.n_trees:  # then each piece loads every tree anew
            most = min(_DESCENTS_PER_CALL // descent.n_trees, -(-descent.n_rows // (2 * self.threads)))
            size = max(size, most)
        self._share(descend, descent, 1, descent.n_rows, size)

    def for_rows(
        self, rule: RowPass, block: Block, n_lines: int, n_rows: int, scatters: bool = False
    ) -> None:
        self._share(rule, block, n_lines, n_rows, n_rows if scatters else _STEPS_PER_THREAD)

    def _share(self, rule: RowPass, block: Block, n_lines: int, n_rows: int, size: int) -> None:
        function, pieces = compiled(rule).ctypes, stretches(n_rows, size)

        def run(number: int) -> None:
            line, piece = divmod(number, len(pieces))
            function(block.address, line, pieces[piece].start, pieces[piece].stop)

        map_threads(run, range(n_lines * len(pieces)), self.threads)

    def running_total(self, words: Array, totals: Array) -> None:
        _running_total(words, totals)


@entry
def _running_total(words: np.ndarray, totals: np.ndarray) -> None:
    """Several times as fast as NumPy's."""
    total = 0
    for index in range(len(words)):
        total += words[index]
        totals[index] = total
