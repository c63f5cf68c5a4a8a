"""How threads share the steps of a level without returning to Python.

A step has an item for each node and column. There is one column, or one for each variable. The leader
posts the step on the board as piles of tickets, one pile to a stretch of columns. Each thread tries the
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
from ..compiling import inline_host
from ..rules.lanes import claim

# Words of the board, in groups that are a cache line apart.
_LINE = 8
_N_THREADS, HELPERS, DISMISSED = range(3)  # what waiting threads read
_FINISHED = DISMISSED + _LINE  # tickets reported so far
# The posting, which the leader writes before it offers tickets. _MOST_TICKETS is for one pile.
STEP, _N_NODES, _N_COLUMNS, _N_PILES, _MOST_TICKETS = range(_FINISHED + _LINE, _FINISHED + _LINE + 5)
ADDRESS, DESCENT = _MOST_TICKETS + 1, _MOST_TICKETS + 2  # of the argument blocks
DEPTH, PARENTS, LEVEL, LEVEL_END = range(DESCENT + 1, DESCENT + 5)  # two levels, as ranges of nodes
# For the leader alone: tickets posted so far, whether it has kept the step for itself, and the five
# capacities that `room_needed` is compared with.
_POSTED, _KEPT, ROOM = range(LEVEL_END + 1, LEVEL_END + 4)
_TICKETS = ROOM + 5 + _LINE  # the tickets left in each pile

_TICKETS_PER_THREAD = 32


class Ticket(NamedTuple):
    """The items from `first` to `stop`, counted node by node over `width` columns from `column` on."""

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
    return first, width, min(board[_N_NODES] * width, board[_MOST_TICKETS])


@inline_host
def post(board: Array, step: int, n_nodes: int, n_columns: int, shared: bool) -> None:
    """Offer a step's items. Those that are not `shared`, or that nobody would share, wait for the leader."""
    n_threads = read(board, HELPERS) + 1 if shared else 1
    n_piles = min(n_threads, n_columns)
    board[STEP], board[_N_NODES], board[_N_COLUMNS], board[_N_PILES] = step, n_nodes, n_columns, n_piles
    board[_MOST_TICKETS] = _TICKETS_PER_THREAD * n_threads // n_piles
    board[_KEPT] = n_threads == 1 or n_nodes * n_columns == 1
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
        return Ticket(0, board[_N_COLUMNS], 0, board[_N_NODES] * board[_N_COLUMNS])
    for turn in range(board[_N_THREADS]):
        pile = (worker + turn) % board[_N_THREADS]
        left = read(board, _TICKETS + _LINE * pile)
        while left:
            if _replace(board, _TICKETS + _LINE * pile, left, left - 1):
                # The posting cannot change before this ticket is reported.
                first, width, n_tickets = _share(board, pile)
                index, n_items = n_tickets - left, board[_N_NODES] * width
                return Ticket(first, width, n_items * index // n_tickets, n_items * (index + 1) // n_tickets)
            left = read(board, _TICKETS + _LINE * pile)
    return Ticket(0, 0, 0, 0)


@inline_host
def report(board: Array) -> None:
    claim(board, _FINISHED, 1)


@inline_host
def is_finished(board: Array) -> bool:
    return read(board, _FINISHED) == board[_POSTED]
