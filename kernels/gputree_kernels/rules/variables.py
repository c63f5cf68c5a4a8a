"""Which variables a node searches: all of them, or `mtry` that are drawn for it.

A node shuffles the variables as far as it needs. Its draws depend on the tree's key and on the node's
number alone, never on the order in which nodes were made. A variable's *turn* is its place in that
shuffle; the node searches the turns from `first_drawn` to `stop_drawn`, and of equal gains takes the first.
"""

from ..blocks import Array
from ..compiling import inline_rule, rule
from ..work import Work
from .draws import below, subkey
from .lanes import lane, n_lanes, sync_lanes
from .windows import tree_of


@inline_rule
def _shuffle_of(work: Work, node: int) -> Array:
    """The variable of each turn, and then the turn of each variable."""
    return work.shuffles[2 * work.fronts[node].candidates :]


@inline_rule
def variable_in_turn(work: Work, node: int, turn: int) -> int:
    return _shuffle_of(work, node)[turn] + 0 if work.draws_variables else turn


@inline_rule
def is_drawn(work: Work, node: int, variable: int) -> bool:
    """Whether a node that is open searches the variable now."""
    if not work.draws_variables:
        return True
    front = work.fronts[node]
    return front.first_drawn <= _shuffle_of(work, node)[work.n_variables + variable] < front.stop_drawn


@rule
def draw_until(work: Work, node: int, stop: int) -> None:
    """Search the turns after those searched so far, up to `stop`. For one lane."""
    front, tree, variables = work.fronts[node], tree_of(work, node), _shuffle_of(work, node)
    turns, key = variables[work.n_variables :], subkey(tree.key, front.number)
    front.first_drawn, front.stop_drawn = front.stop_drawn, stop
    for turn in range(front.first_drawn, stop if tree.mtry < work.n_variables else 0):
        other = turn + below(key, turn, work.n_variables - turn)
        variables[turn], variables[other] = variables[other], variables[turn]
        turns[variables[turn]], turns[variables[other]] = turn, other


@rule
def draw_variables(work: Work, node: int) -> None:
    """Make an open node's first draw."""
    variables = _shuffle_of(work, node)
    for variable in range(lane(), work.n_variables, n_lanes()):
        variables[variable] = variables[work.n_variables + variable] = variable
    sync_lanes()
    if lane() == 0:
        work.fronts[node].stop_drawn = 0
        draw_until(work, node, tree_of(work, node).mtry)


@inline_rule
def needs_more_variables(work: Work, node: int) -> bool:
    """Whether a node that has been searched goes on, to the first further variable that splits it."""
    front = work.fronts[node]
    return front.position < 0 and front.stop_drawn < work.n_variables and tree_of(work, node).draws_more != 0
