"""The level loop on the CPU: one compiled function that the leader and its helpers all run."""

from ..blocks import Array
from ..compiling import entry, host, inline_host
from ..records import CUSTOM, MISSING, N_NODES, N_OPEN, NOWHERE, PER_DEPTH, SLOT
from ..rules.dividing import direct_rows, enlist_rows, renumber_rows, route_undecided, sign_weights
from ..rules.lanes import claim
from ..rules.measuring import add_up, encode_rows, find_deviations, find_peaks, needs_deviations
from ..rules.nodes import conclude, has_open_child, is_divided, make_children, make_node, room_needed
from ..rules.ranking import choose_splits, choose_surrogates
from ..rules.windows import entries_of, first_slot, value_at
from ..work import Work, open_work
from . import team
from .entries import total_window
from .partition import partition
from .passes import run_pieces
from .search import search
from .team import ADDRESS, DEPTH, DESCENT, DISMISSED, HELPERS, LEVEL, LEVEL_END, PARENTS, ROOM, STEP, Ticket
from .vectors import AHEAD

# The steps of a level, in order. PLANT stands in for those before DIVIDE at the level of the stems.
SEARCH, CHOOSE, IMITATE, DIVIDE, MEASURE, PLANT = range(6)
PASS = 6  # between trees: a pass over rows, whose pieces stand in for a level's nodes
HELP, DONE = -2, -1

_SHARED_ROWS = 2**12  # with fewer, moving rows to another core costs more than it saves
_SPINS = 2000  # idle turns before a waiting thread gives way to others
# After this much work or waiting Python gets a turn, so that it sees an interrupt.
_VISITS_PER_CALL = 10**8
_TURNS_PER_CALL = 10**5


@host
def _direct_by_position(work: Work, node: int) -> None:
    """What `direct_rows` gives for a numeric split, read off its segment rather than the table."""
    front, split = work.fronts[node], work.splits[work.nodes[node].first_split]
    variable, n_low = split.variable + 0, front.position
    while not work.single and value_at(work, node, variable, n_low) < split.cut:  # rows of weight 0
        n_low += 1
    entries, directions = entries_of(work, node, variable), work.directions[first_slot(work, node) :]
    low_side = split.low_side
    for position in range(front.n_slots):
        side = low_side if position < n_low else -low_side
        directions[entries[position] & SLOT] = NOWHERE if entries[position] & MISSING else side


@host
def _do_node(work: Work, step: int, node: int) -> None:
    if step == PLANT:
        make_node(work, node, node, -1, 0, work.n_rows)
    front = work.fronts[node]
    start, stop = front.start, front.start + front.n_slots
    if step == PLANT:
        enlist_rows(work, node, start, stop)
    elif step == MEASURE:
        find_peaks(work, node, start, stop)
        add_up(work, node, start, stop)
        if needs_deviations(work):
            find_deviations(work, node, start, stop)
        encode_rows(work, node, start, stop)
        conclude(work, node)
        if front.candidates >= 0:
            total_window(work, node)
    elif step == CHOOSE and front.candidates >= 0:
        choose_splits(work, node)
        if is_divided(work, node):
            if work.splits[work.nodes[node].first_split].first_side < 0:
                _direct_by_position(work, node)
            else:
                direct_rows(work, node, start, stop)
            if front.needs_surrogates:
                sign_weights(work, node, start, stop)
    elif step == DIVIDE and is_divided(work, node):
        if front.needs_surrogates:
            choose_surrogates(work, node)
        if work.nodes[node].depth >= 0:
            route_undecided(work, node, start, stop)
        renumber_rows(work, node, start, stop)
        make_children(work, node)


@host
def _do_segments(work: Work, step: int, first_node: int, ticket: Ticket, worker: int) -> None:
    """To SEARCH is to partition a parent and search its children."""
    scratch, spare = (
        work.scratch[worker * work.scratch_width :],
        work.spare_lists[worker * (work.n_rows + 2 * AHEAD) :],
    )
    compiled = step == IMITATE or work.method != CUSTOM
    column, width, first, stop = ticket
    for node in range(first_node + first // width, first_node + (stop - 1) // width + 1):
        record, offset = work.nodes[node], (node - first_node) * width
        first_searched, stop_searched, skipped = node, node + 1, -1
        if step == SEARCH:
            first_searched, stop_searched = record.left, max(record.left, record.right) + 1
            if not has_open_child(work, node):
                continue
        elif work.fronts[node].needs_surrogates:
            skipped = work.splits[record.first_split].variable
        else:
            continue
        for variable in range(column + max(first - offset, 0), column + min(stop - offset, width)):
            if step == SEARCH:
                partition(work, node, variable, spare)
            for searched in range(first_searched, stop_searched):
                if compiled and work.fronts[searched].candidates >= 0 and variable != skipped:
                    search(work, searched, variable, step == IMITATE, scratch)


@inline_host
def _nodes_of(board: Array, step: int) -> tuple[int, int]:
    return (board[PARENTS], board[LEVEL]) if step == SEARCH else (board[LEVEL], board[LEVEL_END])


@host
def _post(work: Work, step: int) -> None:
    board = work.board
    if step == MEASURE:  # the children just made become the level
        board[PARENTS], board[LEVEL], board[LEVEL_END] = (
            board[LEVEL],
            board[LEVEL_END],
            work.counters[N_NODES],
        )
        board[DEPTH] += 1
    first, stop = _nodes_of(board, step)
    by_variable = step in (SEARCH, IMITATE)
    shared = by_variable or work.n_trees * work.n_rows >= _SHARED_ROWS
    team.post(board, step, stop - first, work.n_variables if by_variable else 1, shared)


@host
def _has_room(work: Work) -> bool:
    needs = room_needed(work, work.counters, work.board[DEPTH])
    enough = True
    for index in range(len(needs)):
        enough &= needs[index] <= work.board[ROOM + index]
    return enough


@entry
def run(address: int, step: int, worker: int) -> int:
    """Lead from `step` on, or HELP for a while. `worker` picks this thread's scratch, and its pile.

    The leader returns DONE, or the step at which to call it again: SEARCH if the workspace may
    need more room first, CHOOSE if Python is to search the level for a custom method.
    """
    work = open_work(address)
    board, helping = work.board, step == HELP
    idle = turns = visits = 0
    if helping:
        claim(board, HELPERS, 1)
    else:
        board[ADDRESS] = address
        if step == PLANT:
            board[DEPTH], board[LEVEL], board[LEVEL_END] = -1, 0, work.n_trees
            work.counters[N_NODES] = work.n_trees
        _post(work, step)
    while True:
        ticket = team.take(board, worker, not helping)
        if ticket.width:
            # Opened afresh, as the leader may have given the workspace more room since the last step.
            work = open_work(team.read(board, ADDRESS))
            first = _nodes_of(board, board[STEP])[0]
            if board[STEP] == SEARCH or board[STEP] == IMITATE:
                _do_segments(work, board[STEP], first, ticket, worker)
            elif board[STEP] == PASS:
                run_pieces(board[DESCENT], first + ticket.first, first + ticket.stop)
            else:
                for node in range(first + ticket.first, first + ticket.stop):
                    _do_node(work, board[STEP], node)
            team.report(board)
            idle, turns = 0, turns + work.n_rows // 1000
        elif helping and (team.read(board, DISMISSED) or turns + idle > _TURNS_PER_CALL):
            claim(board, HELPERS, -1)
            return DONE
        elif not helping and team.is_finished(board):
            if step == PASS:
                return DONE
            step = DIVIDE if step == PLANT else SEARCH if step == MEASURE else step + 1
            if step == CHOOSE and work.method == CUSTOM:
                return step
            if step == SEARCH:
                if board[LEVEL] == board[LEVEL_END]:
                    return DONE
                if work.counters[N_OPEN + PER_DEPTH * board[DEPTH]] == 0 and work.method != CUSTOM:
                    return DONE
                visits += work.n_trees * work.n_rows * work.n_variables
                if visits > _VISITS_PER_CALL or not _has_room(work):
                    return step
            _post(work, step)
        else:
            idle += 1
            if idle > _SPINS:
                team.give_way()
