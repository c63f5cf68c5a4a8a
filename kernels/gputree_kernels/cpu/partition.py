"""Dividing a segment between a node's children, in place and in order, so that both stay sorted."""

from typing import NamedTuple

from ..blocks import Array, stack_int32
from ..compiling import host, inline_host
from ..records import LEFT_SIZE, MISSING, SAME
from ..rules.lanes import slot_mask
from ..rules.windows import entries_of, first_slot, new_values_among, sums_of
from ..work import Work
from .vector_memory import append, load, load_first, look_up, prefetch, read_next
from .vector_type import WIDTH
from .vectors import where

_LEAD = 4 * WIDTH  # new slots are looked up so many entries before they are needed
_RING = 4 * _LEAD


class _Division(NamedTuple):
    source: Array
    targets: Array
    found: Array  # a ring of the new slots that have been looked up
    left: Array
    right: Array
    middle: int  # the first slot that is not the left child's
    mask: int


class _Sides(NamedTuple):
    """How many entries each side has, and whether a new value has started since its last."""

    n_left: int
    n_right: int
    left_pending: int
    right_pending: int


@host
def partition(work: Work, node: int, variable: int, spare: Array) -> None:
    """The left child's entries overwrite those already read. The right child's wait in `spare`."""
    front, size = work.fronts[node], work.fronts[node].n_slots
    division = _Division(
        entries_of(work, node, variable),
        work.targets[first_slot(work, node) :],
        stack_int32(_RING),
        entries_of(work, work.nodes[node].left + 0, variable),
        spare,
        front.start + sums_of(work, node)[LEFT_SIZE],
        slot_mask(work.sketch_bits),
    )
    has_flags, sides = work.n_values[variable] < work.n_rows, _Sides(0, 0, 1, 1)
    upcoming = division.source[read_next(size, work.n_rows) :]
    for start in range(0, min(_LEAD, size), WIDTH):
        _look_up(division, start, size - start)
    # Most groups are whole, and so are those looked up for later. Constants spare their loops all tests.
    n_whole = max(size - _LEAD, 0) // WIDTH * WIDTH
    if has_flags:
        for start in range(0, n_whole, WIDTH):
            prefetch(upcoming[start:])
            _look_up(division, start + _LEAD, WIDTH)
            sides = _divide_group(division, start, WIDTH, sides, True)
    else:
        for start in range(0, n_whole, WIDTH):
            prefetch(upcoming[start:])
            _look_up(division, start + _LEAD, WIDTH)
            sides = _divide_group(division, start, WIDTH, sides, False)
    _look_up(division, n_whole + _LEAD, max(size - n_whole - _LEAD, 0))
    for start in range(n_whole, size, WIDTH):
        prefetch(upcoming[start:])
        sides = _divide_group(division, start, size - start, sides, has_flags)
    right = division.left[size - sides.n_right :]
    for position in range(sides.n_right):
        right[position] = spare[position]


@inline_host
def _look_up(division: _Division, start: int, count: int) -> None:
    found = division.found[start & _RING - 1 :]
    look_up(found, division.targets, division.source[start:], count, division.mask)


@inline_host
def _divide_group(division: _Division, start: int, room: int, sides: _Sides, has_flags: bool) -> _Sides:
    """`room` is the number of entries from this group on."""
    entries, live = load_first(division.source[start:], room)
    moved = load(division.found[start & _RING - 1 :])
    n_left, n_right, left_pending, right_pending = sides
    lefts = (moved & division.mask < division.middle) & live
    rights = (moved & division.mask < division.mask) & live & ~lefts
    if has_flags:
        new_values = live & ~(entries < 0)
        new_left, left_pending = new_values_among(lefts, new_values, left_pending, WIDTH)
        new_right, right_pending = new_values_among(rights, new_values, right_pending, WIDTH)
        moved = moved | (entries & MISSING)
        moved = where(new_left | new_right, moved, moved | SAME)
    n_left += append(division.left[n_left:], room, moved, lefts)
    n_right += append(division.right[n_right:], WIDTH, moved, rights)
    return _Sides(n_left, n_right, left_pending, right_pending)
