"""Growing trees on the CPU, depth by depth. The leader runs this, and shares out each step with its team."""

from ..compiling import entry, host, inline_host
from ..records import DEPTH, FIRST_NODE, FIRST_PARENT, N_NODES, N_OPEN, PER_DEPTH, STOP_NODE
from ..rules.nodes import room_needed
from ..work import Work, open_work
from . import team
from .schedule import CHOOSE, DIVIDE, DRAW, FIND_LEAVES, GUIDE, IMITATE, MEASURE, PLANT, SEARCH, SKETCH

_SHARED_ROWS = 2**12  # with fewer, moving rows to another core costs more than it saves
_VISITS_PER_CALL = 10**8  # after which Python gets a turn, so that it sees an interrupt


@entry
def grow(address: int, worker: int) -> bool:
    """Grow planted trees, and say whether they are finished. If not, make room and call again."""
    work, visits = open_work(address), 0
    while work.counters[N_OPEN + PER_DEPTH * work.counters[DEPTH]]:
        if visits > _VISITS_PER_CALL or not _has_room(work):
            return False
        search_nodes(address, worker)
        split_nodes(address, worker)
        visits += work.n_trees * work.n_rows * work.n_variables
    return True


@entry
def plant(address: int, worker: int) -> None:
    """Give each tree a stem, which passes the tree's rows on to its root."""
    work = open_work(address)
    counters = work.counters
    counters[DEPTH], counters[STOP_NODE], counters[N_NODES] = -1, work.n_trees, 2 * work.n_trees
    _take_step(address, PLANT, worker)
    _go_down(address, worker)


@entry
def search_nodes(address: int, worker: int) -> None:
    """Find each open node's best split on each of its variables."""
    work = open_work(address)
    if work.draws_variables:
        _take_step(address, DRAW, worker)
    if work.has_guides:
        _take_step(address, GUIDE, worker)
    if work.sketch_bits:
        _take_step(address, SKETCH, worker)
    _take_step(address, SEARCH, worker)


@entry
def split_nodes(address: int, worker: int) -> None:
    """Choose each open node's splits, find its surrogates, and pass its rows on."""
    _take_step(address, CHOOSE, worker)
    if open_work(address).may_imitate:
        _take_step(address, IMITATE, worker)
    _go_down(address, worker)


@entry
def find_leaves(address: int, worker: int) -> None:
    """After growing by bins, give every row of the table its leaf in each tree."""
    work = open_work(address)
    work.counters[FIRST_NODE], work.counters[STOP_NODE] = work.n_trees, 2 * work.n_trees
    _take_step(address, FIND_LEAVES, worker)


@inline_host
def _go_down(address: int, worker: int) -> None:
    _take_step(address, DIVIDE, worker)
    counters = open_work(address).counters
    counters[DEPTH] += 1
    counters[FIRST_PARENT], counters[FIRST_NODE] = counters[FIRST_NODE], counters[STOP_NODE]
    counters[STOP_NODE] = counters[N_NODES]
    _take_step(address, MEASURE, worker)


@host
def _take_step(address: int, step: int, worker: int) -> None:
    """For all nodes of the depth. A search begins from their parents, whose segments it partitions."""
    work = open_work(address)
    first, stop = work.counters[FIRST_NODE], work.counters[STOP_NODE]
    if step in (SKETCH, SEARCH):
        first, stop = work.counters[FIRST_PARENT], first
    by_variable = step in (SEARCH, IMITATE)
    n_columns = work.n_groups if by_variable else 1
    job = team.Job(work.steps[step], address, first, stop, 0, n_columns, 0)
    team.share(work.board, job, by_variable or work.n_trees * work.n_rows >= _SHARED_ROWS, worker)


@inline_host
def _has_room(work: Work) -> bool:
    needs, enough = room_needed(work, work.counters, work.counters[DEPTH]), True
    for index in range(len(needs)):
        enough &= needs[index] <= work.room[index]
    return enough
