"""Finding the candidate of one node and variable on the CPU."""

from ..blocks import Array
from ..compiling import host
from ..rules.factors import divide_levels
from ..rules.windows import segment_of, tree_of
from ..work import Work
from .buckets import fill_buckets
from .cuts import search_numeric


@host
def search(work: Work, node: int, variable: int, for_surrogate: bool, scratch: Array) -> None:
    """Set the candidate of one node and variable."""
    front, tree = work.fronts[node], tree_of(work, node)
    segment = segment_of(work, node, variable, for_surrogate)
    best, cost = work.candidates[front.candidates + variable], work.numbers[tree.costs + variable]
    bar = max(front.floor, front.leader * cost)
    if work.variables[variable].n_levels:
        n_levels = fill_buckets(work, node, variable, segment)
        divide_levels(work, node, variable, segment, n_levels, bar, scratch)
    else:
        best.gain, best.position, best.exact = 0.0, 0, True
        search_numeric(work, node, segment, bar, best, scratch)
    # With no competitors to report, a variable matters only if it leads. Threads may overwrite each
    # other's leader, which is harmless: every value written is a gain that some variable has.
    if tree.maxcompete == 0 and not for_surrogate and best.gain > max(front.floor, front.leader * cost):
        front.leader = best.gain / cost
