"""Taking a node's splits from its tree's *guide*: a finished tree on the same rows, with a smaller minbucket.

A node follows the guide if all the nodes above it did, and the guide's split leaves it enough rows on each
side. It is then divided without a search. The others search for themselves.
"""

from ..blocks import Record
from ..compiling import inline_host
from ..records import LEFT, N_SIDES, N_SPLITS, RIGHT, SPLIT_WORDS
from ..rules.lanes import claim
from ..rules.nodes import is_open, make_children
from ..rules.routing import side_of
from ..rules.windows import copies_of, first_slot, rows_of, tree_of, window_of
from ..work import Work, open_work


def follow_guide(address: int, node: int, _first: int, _stop: int, _worker: int) -> None:
    work = open_work(address)
    front, guide = work.fronts[node], _guide_of(work, node)
    front.guide = -1
    if guide < 0 or work.guide_nodes[guide].left < 0 or not is_open(work, node):
        return
    original = work.guide_nodes[guide]
    if _direct_rows(work, node, work.guide_splits[original.first_split]) >= tree_of(work, node).minbucket:
        _copy_splits(work, node, original)
        front.guide, front.candidates = guide, -1  # it is no longer open
        front.position = 0  # which marks it as divided; a copied split has no real position
        make_children(work, node)


@inline_host
def _guide_of(work: Work, node: int) -> int:
    """The guide's node with the same rows, or -1."""
    if work.nodes[node].depth == 0:
        return tree_of(work, node).guide
    parent = work.nodes[node].parent
    above = work.fronts[parent].guide
    if above < 0:
        return -1
    return work.guide_nodes[above].left if node == work.nodes[parent].left else work.guide_nodes[above].right


@inline_host
def _direct_rows(work: Work, node: int, split: Record) -> int:
    """Give each row the split's direction. Return the count of searched rows on its smaller side."""
    rows, copies, (start, stop) = rows_of(work, node), copies_of(work, node), window_of(work, node)
    directions, column = work.directions[first_slot(work, node) :], work.x[split.variable * work.n_rows :]
    n_left = n_right = 0
    for slot in range(start, stop):
        side = directions[slot] = side_of(split, work.guide_sides, column[rows[slot]])
        count = 1 if work.single else max(copies[slot], 0)
        n_left, n_right = n_left + count * (side == LEFT), n_right + count * (side == RIGHT)
    return min(n_left, n_right)


@inline_host
def _copy_splits(work: Work, node: int, original: Record) -> None:
    record, n_splits = work.nodes[node], 1 + original.n_surrogate
    record.first_split = claim(work.counters, N_SPLITS, n_splits)
    record.n_surrogate, record.n_fallback = original.n_surrogate, original.n_fallback
    record.majority = original.majority
    words, source = work.split_words[record.first_split * SPLIT_WORDS :], original.first_split * SPLIT_WORDS
    for word in range(n_splits * SPLIT_WORDS):
        words[word] = work.guide_words[source + word]
    for rank in range(n_splits):
        split = work.splits[record.first_split + rank]
        if rank:  # the rows that a surrogate decides are counted as they pass
            split.count = 0
        if split.first_side >= 0:
            sides, n_levels = work.guide_sides[split.first_side :], work.variables[split.variable].n_levels
            split.first_side = claim(work.counters, N_SIDES, n_levels)
            for code in range(n_levels):
                work.sides[split.first_side + code] = sides[code]
