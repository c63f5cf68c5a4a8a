"""Dividing a segment between a node's children, in place and in order, so that both stay sorted."""

from ..blocks import Array
from ..compiling import host
from ..records import DROPPED, LEFT_SIZE, MISSING, SAME, SLOT
from ..rules.windows import entries_of, first_slot, new_values_among, sums_of
from ..work import Work
from .vectors import AHEAD, WIDTH, append, load, load_first, look_up, prefetch, read_next, where


@host
def partition(work: Work, node: int, variable: int, spare: Array) -> None:
    """The left child's entries overwrite those already read. The right child's wait in `spare`."""
    front, size = work.fronts[node], work.fronts[node].n_slots
    source, targets = entries_of(work, node, variable), work.targets[first_slot(work, node) :]
    left, middle = (
        entries_of(work, work.nodes[node].left + 0, variable),
        front.start + sums_of(work, node)[LEFT_SIZE],
    )
    has_flags = work.n_values[variable] < work.n_rows
    upcoming = source[read_next(size, work.n_rows) :]
    ahead, spare = spare, spare[AHEAD:]
    n_left = n_right = 0
    left_pending = right_pending = 1
    for start in range(0, size, WIDTH):
        if start & (AHEAD - 1) == 0:
            for index in range(start, min(start + AHEAD, size), WIDTH):
                prefetch(upcoming[index:])
                look_up(ahead[index - start :], targets, source[index:], size - index, SLOT)
        (entries, live), moved = load_first(source[start:], size - start), load(ahead[start & (AHEAD - 1) :])
        lefts = (moved < middle) & live
        rights = (moved < DROPPED) & live & ~lefts
        if has_flags:
            new_values = live & ~(entries < 0)
            new_left, left_pending = new_values_among(lefts, new_values, left_pending, WIDTH)
            new_right, right_pending = new_values_among(rights, new_values, right_pending, WIDTH)
            moved = moved | (entries & MISSING)
            moved = where(new_left | new_right, moved, moved | SAME)
        n_left += append(left[n_left:], size - start, moved, lefts)
        n_right += append(spare[n_right:], WIDTH, moved, rights)
    right = left[size - n_right :]
    for position in range(n_right):
        right[position] = spare[position]
