"""Dividing a segment between a node's children, in place and in order, so that both stay sorted."""

from ..blocks import Array
from ..compiling import host
from ..records import DROPPED, LEFT_SIZE, MISSING, SAME, SLOT
from ..rules.windows import entries_of, first_slot, sums_of
from ..work import Work


@host
def partition(work: Work, node: int, variable: int, spare: Array) -> None:
    """Each entry is written to both sides, and only its own side moves on: no branch to mispredict."""
    record, front = work.nodes[node], work.fronts[node]
    entries, targets = entries_of(work, node, variable), work.targets[first_slot(work, node) :]
    left, middle = entries_of(work, record.left + 0, variable), front.start + sums_of(work, node)[LEFT_SIZE]
    n_left = n_right = 0
    if work.n_values[variable] == work.n_rows:  # no ties and no gaps, so no flags
        for position in range(front.n_slots):
            target = targets[entries[position]]
            left[n_left] = spare[n_right] = target
            n_left += target < middle
            n_right += (target >= middle) & (target != DROPPED)
    else:
        # An entry equals the one before it on its side if all entries since then were flagged SAME.
        same_left = same_right = 0
        for position in range(front.n_slots):
            entry = entries[position]
            target = targets[entry & SLOT]
            same_left, same_right = same_left & entry, same_right & entry
            left[n_left] = target | (entry & MISSING) | same_left
            spare[n_right] = target | (entry & MISSING) | same_right
            goes_left, goes_right = target < middle, (target >= middle) & (target != DROPPED)
            n_left, same_left = n_left + goes_left, same_left | SAME * goes_left
            n_right, same_right = n_right + goes_right, same_right | SAME * goes_right
    right = left[front.n_slots - n_right :]
    for position in range(n_right):
        right[position] = spare[position]
