"""How threads share the steps of a level without returning to Python.

The leader posts a step on the board as a number of tickets. Any thread, the leader included, takes
tickets until none is left. The leader waits only for tickets that were taken, so a helper may join
late, or never.
"""

import ctypes
import sys
from typing import Any

from llvmlite import binding
from numba.core import types
from numba.extending import intrinsic

from ..blocks import Array, element_address
from ..compiling import inline_host
from ..rules.lanes import claim

# Words of the board. Those that threads write at once are a cache line apart.
TAKEN, FINISHED, POSTED = 0, 8, 16
FIRST_TICKET, STEP, FIRST_ITEM, N_ITEMS, HELPERS, DISMISSED, ADDRESS = range(17, 24)
DEPTH, PARENTS, LEVEL, LEVEL_END = range(24, 28)  # the level, and the one before, as ranges of nodes
ROOM = 28  # five words: the capacities that `room_needed` is compared with
BOARD_SIZE = 40

_TICKETS_PER_THREAD = 32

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


@inline_host
def post(board: Array, step: int, first_item: int, stop_item: int) -> None:
    n_items, helpers = stop_item - first_item, read(board, HELPERS)
    board[STEP], board[FIRST_ITEM], board[N_ITEMS], board[FIRST_TICKET] = (
        step,
        first_item,
        n_items,
        board[POSTED],
    )
    claim(board, POSTED, min(n_items, _TICKETS_PER_THREAD * (helpers + 1) if helpers else 1))


@inline_host
def take(board: Array) -> tuple[int, int]:
    """A range of items to do and then report, or an empty one."""
    while True:
        ticket = read(board, TAKEN)
        if ticket >= read(board, POSTED):
            return 0, 0
        if _replace(board, TAKEN, ticket, ticket + 1):
            # The posting cannot change before this ticket is reported.
            index, n_tickets = ticket - board[FIRST_TICKET], board[POSTED] - board[FIRST_TICKET]
            first, n_items = board[FIRST_ITEM], board[N_ITEMS]
            return first + n_items * index // n_tickets, first + n_items * (index + 1) // n_tickets


@inline_host
def report(board: Array) -> None:
    claim(board, FINISHED, 1)


@inline_host
def is_finished(board: Array) -> bool:
    return read(board, FINISHED) == board[POSTED]
