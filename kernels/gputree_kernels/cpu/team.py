"""How threads share a job without returning to Python.

A job has a cell for each line and column: a node and a variable, or a line and a piece of its rows. The
leader posts it on the board as piles of tickets, one pile to a stretch of columns. Each thread tries the
piles in a fixed order, from its own number on. When all threads share one tree, as in boosting, that
keeps a variable's lists in one core's cache. The leader waits only for tickets that were taken, so a
helper may join late, or never.
"""

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding
from numba.core import types
from numba.extending import intrinsic

from ..blocks import Array, element_address
from ..compiling import entry, host, inline_host
from ..rules.lanes import claim
from ..work import open_work
from .pointers import call

# Words of the board, in groups that are a cache line apart.
_LINE = 8
_N_THREADS, _HELPERS, DISMISSED = range(3)  # what waiting threads read
_FINISHED = DISMISSED + _LINE  # tickets reported so far
# The posting, which the leader writes before it offers tickets. _MOST_TICKETS is for one pile.
_N_COLUMNS, _N_PILES, _MOST_TICKETS, _POSTED, _JOB = range(_FINISHED + _LINE, _FINISHED + _LINE + 5)
_TICKETS = _JOB + 2 * _LINE  # the tickets left in each pile

_TICKETS_PER_THREAD = 32
_SPINS = 2000  # idle turns before a waiting thread gives way to others
_TURNS_PER_CALL = 10**5  # of work or waiting, after which a helper returns to Python


class Job(NamedTuple):
    """Call `function(block, line, first, stop)` for each line, over pieces that make up a range.

    With a `piece_size` the range is of rows. With 0 it is of variables, and the function also gets the
    number of the thread.
    """

    function: int
    block: int
    first_line: int
    stop_line: int
    start: int
    stop: int
    piece_size: int


class _Ticket(NamedTuple):
    """The cells from `first` to `stop`, counted line by line over `width` columns from `column` on."""

    column: int
    width: int
    first: int
    stop: int


if sys.platform == "win32":
    _system = ctypes.windll.kernel32.SwitchToThread
else:
    _system = ctypes.CDLL(None).sched_yield
binding.add_symbol("gputree_give_way", ctypes.cast(_system, ctypes.c_void_p).value)
_give_way = types.ExternalFunction("gputree_give_way", types.int32())


@intrinsic
def _read(_: Any, board: Any, index: Any) -> Any:
    """Load a word, and see all that its writer wrote before."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(element_address(context, builder, board, *args), "acquire", 8)

    return types.int64(board, types.int64), lower


@intrinsic
def _replace(_: Any, board: Any, index: Any, old: Any, new: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = element_address(context, builder, board, args[0], args[1])
        return builder.extract_value(builder.cmpxchg(address, args[2], args[3], "seq_cst"), 1)

    return types.boolean(board, types.int64, types.int64, types.int64), lower


def make_board(n_threads: int) -> np.ndarray:
    board = np.zeros(_TICKETS + _LINE * n_threads, np.int64)
    board[_N_THREADS] = n_threads
    return board


@inline_host
def n_members(board: Array) -> int:
    """The leader, and those that are helping it now."""
    return _read(board, _HELPERS) + 1


@inline_host
def _posted_job(board: Array) -> Job:
    words = board[_JOB:]
    return Job(words[0], words[1], words[2], words[3], words[4], words[5], words[6])


@inline_host
def _pile(board: Array, pile: int) -> tuple[int, int, int, int]:
    """A pile's first column, its numbers of columns and of cells, and the tickets that it starts with."""
    job, n_columns, n_piles = _posted_job(board), board[_N_COLUMNS], board[_N_PILES]
    first = n_columns * pile // n_piles
    width = n_columns * (pile + 1) // n_piles - first
    n_cells = (job.stop_line - job.first_line) * width
    return first, width, n_cells, min(n_cells, board[_MOST_TICKETS])


@host
def _do(job: Job, ticket: _Ticket, worker: int) -> None:
    size = max(job.piece_size, 1)
    for line in range(ticket.first // ticket.width, (ticket.stop - 1) // ticket.width + 1):
        first = job.start + size * (ticket.column + max(ticket.first - line * ticket.width, 0))
        stop = job.start + size * (ticket.column + min(ticket.stop - line * ticket.width, ticket.width))
        if job.piece_size:
            call(job.function, (job.block, job.first_line + line, first, min(stop, job.stop)))
        else:
            call(job.function, (job.block, job.first_line + line, first, stop, worker))


@host
def _do_a_ticket(board: Array, worker: int) -> bool:
    """Say whether there was one."""
    for turn in range(board[_N_THREADS]):
        pile = (worker + turn) % board[_N_THREADS]
        left = _read(board, _TICKETS + _LINE * pile)
        while left:
            if _replace(board, _TICKETS + _LINE * pile, left, left - 1):
                # The posting cannot change before this ticket is reported.
                column, width, n_cells, n_tickets = _pile(board, pile)
                index = n_tickets - left
                first, stop = n_cells * index // n_tickets, n_cells * (index + 1) // n_tickets
                _do(_posted_job(board), _Ticket(column, width, first, stop), worker)
                claim(board, _FINISHED, 1)
                return True
            left = _read(board, _TICKETS + _LINE * pile)
    return False


@host
def share(board: Array, job: Job, worth_sharing: bool, worker: int) -> None:
    """Do a job, with any helpers that there are. `worker` picks this thread's scratch, and its pile."""
    size = max(job.piece_size, 1)
    n_columns, n_threads = (job.stop - job.start + size - 1) // size, n_members(board)
    n_cells = (job.stop_line - job.first_line) * n_columns
    if n_threads == 1 or n_cells <= 1 or not worth_sharing:
        _do(job, _Ticket(0, n_columns, 0, n_cells), worker)
        return
    for index in range(len(job)):
        board[_JOB + index] = job[index]
    board[_N_COLUMNS], board[_N_PILES] = n_columns, min(n_threads, n_columns)
    board[_MOST_TICKETS] = _TICKETS_PER_THREAD * n_threads // board[_N_PILES]
    for pile in range(board[_N_PILES]):
        n_tickets = _pile(board, pile)[3]
        board[_POSTED] += n_tickets
        claim(board, _TICKETS + _LINE * pile, n_tickets)
    idle = 0
    while _read(board, _FINISHED) != board[_POSTED]:
        idle = 0 if _do_a_ticket(board, worker) else idle + 1
        if idle > _SPINS:
            _give_way()


@entry
def share_pass(address: int, worker: int, job: tuple[int, int, int, int, int, int, int]) -> None:
    """`share`, for Python to call between trees."""
    share(open_work(address).board, Job(*job), True, worker)


@entry
def help_for_a_while(address: int, worker: int) -> None:
    work = open_work(address)
    board, idle, turns = work.board, 0, 0
    claim(board, _HELPERS, 1)
    while True:
        if _do_a_ticket(board, worker):
            idle, turns = 0, turns + work.n_rows // 1000
        elif _read(board, DISMISSED) or turns + idle > _TURNS_PER_CALL:
            break
        else:
            idle += 1
            if idle > _SPINS:
                _give_way()
    claim(board, _HELPERS, -1)
