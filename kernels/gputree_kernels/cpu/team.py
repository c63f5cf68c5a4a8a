"""How threads share the steps of a level without returning to Python.

A step is a table of items: a line for each node, and either one column or one for each variable. The
leader posts it on the board as piles of tickets, one pile to a stretch of columns. Every thread takes
from its own pile first, so that a variable's lists stay in one core's cache from level to level, and then
from the others. The leader waits only for tickets that were taken, so a helper may join late, or never.
"""

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding
from numba.core import types
from numba.extending import intrinsic

from ..blocks import Array, element_address
from ..compiling import inline_host
from ..rules.lanes import claim

# Words of the board. Those that different threads write, or wait on, are a cache line apart.
_LINE = 8
_N_THREADS, HELPERS, DISMISSED = range(3)
_FINISHED = 10
STEP, _N_LINES, _N_COLUMNS, _N_PILES, _MOST_TICKETS, ADDRESS = range(18, 24)
DEPTH, PARENTS, LEVEL, LEVEL_END = range(24, 28)  # the level, and the one before, as ranges of nodes
DESCENT, _POSTED, _KEPT = range(28, 31)
ROOM = 31  # five words: the capacities that `room_needed` is compared with
_TICKETS = 44  # a line for each thread: the tickets left in its pile

_TICKETS_PER_THREAD = 32


class Ticket(NamedTuple):
    """The items from `first` to `stop`, counted line by line over `width` columns from `column` on."""

    column: int
    width: int
    first: int
    stop: int


if sys.platform == "win32":
    _system = ctypes.windll.kernel32.SwitchToThread
else:
    _system = ctypes.CDLL(None).sched_yield
binding.add_symbol("gputree_give_way", ctypes.cast(_system, ctypes.c_void_p).value)
give_way = types.ExternalFunction("gputree_give_way", types.int32())


@intrinsic
def read(_: Any, board: Any, index: Any) -> Any:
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
def _share(board: Array, pile: int) -> tuple[int, int, int]:
    """A pile's first column, its number of columns, and the tickets that it starts with."""
    n_columns, n_piles = board[_N_COLUMNS], board[_N_PILES]
    first = n_columns * pile // n_piles
    width = n_columns * (pile + 1) // n_piles - first
    return first, width, min(board[_N_LINES] * width, board[_MOST_TICKETS])


@inline_host
def post(board: Array, step: int, n_lines: int, n_columns: int, shared: bool) -> None:
    """Offer a step's items. Those that are not `shared`, or that nobody would share, wait for the leader."""
    n_threads = read(board, HELPERS) + 1 if shared else 1
    n_piles = min(n_threads, n_columns)
    board[STEP], board[_N_LINES], board[_N_COLUMNS], board[_N_PILES] = step, n_lines, n_columns, n_piles
    board[_MOST_TICKETS] = _TICKETS_PER_THREAD * n_threads // n_piles
    board[_KEPT] = n_threads == 1 or n_lines * n_columns == 1
    if board[_KEPT]:
        board[_POSTED] += 1
        return
    for pile in range(n_piles):
        n_tickets = _share(board, pile)[2]
        board[_POSTED] += n_tickets
        claim(board, _TICKETS + _LINE * pile, n_tickets)


@inline_host
def take(board: Array, worker: int, leading: bool) -> Ticket:
    """Items to do and then report, or none."""
    if leading and board[_KEPT]:
        board[_KEPT] = False
        return Ticket(0, board[_N_COLUMNS], 0, board[_N_LINES] * board[_N_COLUMNS])
    for turn in range(board[_N_THREADS]):
        pile = (worker + turn) % board[_N_THREADS]
        left = read(board, _TICKETS + _LINE * pile)
        while left:
            if _replace(board, _TICKETS + _LINE * pile, left, left - 1):
                # The posting cannot change before this ticket is reported.
                first, width, n_tickets = _share(board, pile)
                index, n_items = n_tickets - left, board[_N_LINES] * width
                return Ticket(first, width, n_items * index // n_tickets, n_items * (index + 1) // n_tickets)
            left = read(board, _TICKETS + _LINE * pile)
    return Ticket(0, 0, 0, 0)


@inline_host
def report(board: Array) -> None:
    claim(board, _FINISHED, 1)


@inline_host
def is_finished(board: Array) -> bool:
    return read(board, _FINISHED) == board[_POSTED]
