"""The steps that one owner takes for a node: a CPU thread for any node, a GPU thread for a small one."""

from ..compiling import inline_rule
from ..work import Work
from .dividing import renumber_rows, route_undecided, sign_weights
from .measuring import add_up, encode_rows, find_deviations, find_peaks, needs_deviations
from .nodes import conclude, share_window
from .ranking import choose_majority, choose_surrogates
from .windows import window_of


@inline_rule
def measure_node(work: Work, node: int) -> None:
    start, stop = window_of(work, node)
    find_peaks(work, node, start, stop)
    add_up(work, node, start, stop)
    if needs_deviations(work):
        find_deviations(work, node, start, stop)
    encode_rows(work, node, start, stop)
    conclude(work, node)


@inline_rule
def weigh_sides(work: Work, node: int) -> None:
    """Once the rows have the primary split's directions."""
    if work.fronts[node].needs_majority:
        start, stop = window_of(work, node)
        sign_weights(work, node, start, stop)
        choose_majority(work, node)


@inline_rule
def divide_node(work: Work, node: int) -> None:
    start, stop = window_of(work, node)
    if work.fronts[node].needs_surrogates:
        choose_surrogates(work, node)
    if work.nodes[node].depth >= 0:
        route_undecided(work, node, start, stop)
    renumber_rows(work, node, start, stop)
    share_window(work, node)
