"""Reading the sums of a segment's entries, one at a time or a vector at a time."""

from typing import Any

from ..blocks import Array
from ..compiling import host, inline_host
from ..records import AGREEMENT, GRADIENT, MASS, MISSING
from ..rules.windows import Segment, segment_of, sums_at, sums_of, window_of
from ..work import Work
from .vector_memory import AHEAD, gather_pairs, load, load_first, look_up, prefetch, read_next, store
from .vector_type import WIDTH
from .vectors import count_lanes

AHEAD_WORDS = 2 * AHEAD


@inline_host
def _add_rows(segment: Segment, start: int, stop: int, sums: Array, by_slot: bool) -> int:
    counts = masses = amounts = 0
    for position in range(start, stop):
        count, mass, amount = sums_at(segment, position if by_slot else segment.entries[position])
        counts, masses = counts + count, masses + mass
        if segment.channels > 1:
            sums[1 + amount] += mass
        else:
            amounts += amount
    sums[0], sums[1] = sums[0] + masses, sums[1] + amounts
    return counts


@inline_host
def _add_by_case(segment: Segment, start: int, stop: int, sums: Array, by_slot: bool) -> None:
    """The branches are alike. Each gets its own copy of the loop, from which the tests then drop out."""
    if segment.channels > 1:
        if segment.family != AGREEMENT and segment.class_mask:  # always so, as the compiler is hereby told
            _add_rows(segment, start, stop, sums, by_slot)
    elif segment.class_mask or segment.unit:
        _add_rows(segment, start, stop, sums, by_slot)
    else:
        _add_rows(segment, start, stop, sums, by_slot)


@host
def add_entries(segment: Segment, start: int, stop: int, sums: Array) -> int:
    """Add entries to a mass and the amounts that follow it. Return their count."""
    if segment.family == AGREEMENT:
        if segment.single and segment.channels <= 1:  # the usual case gets its own copy of the loop
            return _add_rows(segment, start, stop, sums, False)
        return _add_rows(segment, start, stop, sums, False)
    _add_by_case(segment, start, stop, sums, False)
    if segment.single:
        return stop - start
    count = 0
    for position in range(start, stop):
        count += sums_at(segment, segment.entries[position])[0]
    return count


@inline_host
def count_present(entries: Array, size: int) -> int:
    """The entries before those with no value."""
    while size and entries[size - 1] & MISSING:
        start = max(size - WIDTH, 0)
        size -= count_lanes(load_first(entries[start:], size - start)[0] & MISSING > 0)
    return size


@host
def total_window(work: Work, node: int) -> None:
    """Leave the sums of all of an open node's rows where its own sums were, from MASS on."""
    if work.method == GRADIENT:  # whose own sums are those already
        return
    segment, sums = segment_of(work, node, 0, 0), sums_of(work, node)[MASS:]
    for column in range(1 + segment.channels):
        sums[column] = 0
    start, stop = window_of(work, node)
    _add_by_case(segment, start, stop, sums, True)


@host
def _read_ahead(segment: Segment, start: int, stop: int, ahead: Array) -> None:
    """`sums_at` for some entries: their amounts or channels, then from AHEAD on their masses if they vary."""
    stats, mask = segment.stats, segment.class_mask
    for index in range(0, min(stop - start, AHEAD), WIDTH):
        prefetch(segment.entries[start + index + read_next(segment.size, segment.spacing) :])
        entries, count = segment.entries[start + index :], stop - start - index
        if segment.family == AGREEMENT or (segment.unit and not mask):
            look_up(ahead[index:], stats, entries, count, segment.slot_mask)
        elif mask:
            look_up(ahead[index:], stats, entries, count, segment.slot_mask)
            packed = load(ahead[index:])
            masses, classes = packed & ~mask, packed & mask
            store(ahead[index:], classes if segment.channels > 1 else masses & (0 - classes))
            store(ahead[AHEAD + index :], masses)
        else:
            amounts, masses = gather_pairs(stats, load_first(entries, count)[0] & segment.slot_mask)
            store(ahead[index:], amounts)
            store(ahead[AHEAD + index :], masses)


@inline_host
def find_group(segment: Segment, first: int, start: int, stop: int, ahead: Array) -> Array:
    """Where the sums of the entries from `start` on are in `ahead`, in a scan that began at `first`."""
    index = (start - first) & (AHEAD - 1)
    if index == 0:
        _read_ahead(segment, start, stop, ahead)
    return ahead[index:]


@inline_host
def read_group(segment: Segment, start: int, stop: int, found: Array) -> tuple[int, Any, Any]:
    """The mask of the entries that start a new value, their masses and their amounts."""
    entries, live = load_first(segment.entries[start:], stop - start)
    return live & ~(entries < 0), load(found[AHEAD:]), load(found)
