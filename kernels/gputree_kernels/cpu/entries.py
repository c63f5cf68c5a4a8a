"""Reading the sums of a segment's entries, one at a time or a vector at a time."""

from typing import Any

from ..blocks import Array
from ..compiling import host, inline_host
from ..records import AGREEMENT, GRADIENT, MASS, MISSING, SLOT
from ..rules.windows import Segment, segment_of, sums_at, sums_of
from ..work import Work
from .vectors import AHEAD, WIDTH, gather_pairs, load, load_first, look_up, prefetch, read_next, store

AHEAD_WORDS = 2 * AHEAD


@inline_host
def add_entry(segment: Segment, entry: int, sums: Array, mass: int, amount: int) -> tuple[int, int, int]:
    """Add an entry to a mass and an amount, or with several channels to `sums`. Also return its count."""
    count, own_mass, own_amount = sums_at(segment, entry)
    if segment.channels == 1:
        return count, mass + own_mass, amount + own_amount
    sums[1 + own_amount] += own_mass
    return count, mass + own_mass, 0


@inline_host
def add_entries(segment: Segment, start: int, stop: int, sums: Array) -> None:
    """Add entries to a mass and the amounts that follow it."""
    mass = amount = 0
    for position in range(start, stop):
        _, mass, amount = add_entry(segment, segment.entries[position], sums, mass, amount)
    sums[0], sums[1] = sums[0] + mass, sums[1] + amount


@inline_host
def add_missing(segment: Segment, sums: Array) -> tuple[int, int]:
    """`add_entries` for those with no value. Return where they start, and their count."""
    position, counts, mass, amount = segment.size, 0, 0, 0
    while position and segment.entries[position - 1] & MISSING:
        position -= 1
        count, mass, amount = add_entry(segment, segment.entries[position], sums, mass, amount)
        counts += count
    sums[0], sums[1] = sums[0] + mass, sums[1] + amount
    return position, counts


@host
def total_window(work: Work, node: int) -> None:
    """Leave the sums of all of an open node's rows where its own sums were, from MASS on."""
    if work.method == GRADIENT:  # whose own sums are those already
        return
    segment, start, sums = segment_of(work, node, 0, 0), work.fronts[node].start, sums_of(work, node)[MASS:]
    for column in range(1 + segment.channels):
        sums[column] = 0
    mass = amount = 0
    for slot in range(start, start + segment.size):
        _, mass, amount = add_entry(segment, slot, sums, mass, amount)
    sums[0], sums[1] = mass, sums[1] + amount


@host
def _read_ahead(segment: Segment, start: int, stop: int, ahead: Array) -> None:
    """`sums_at` for some entries: their amounts or channels, then from AHEAD on their masses if they vary."""
    stats, mask = segment.stats, segment.class_mask
    for index in range(0, min(stop - start, AHEAD), WIDTH):
        prefetch(segment.entries[start + index + read_next(segment.size, segment.spacing) :])
        entries, count = segment.entries[start + index :], stop - start - index
        if segment.family == AGREEMENT or (segment.unit and not mask):
            look_up(ahead[index:], stats, entries, count, SLOT)
        elif mask:
            look_up(ahead[index:], stats, entries, count, SLOT)
            packed = load(ahead[index:])
            masses, classes = packed & ~mask, packed & mask
            store(ahead[index:], classes if segment.channels > 1 else masses & (0 - classes))
            store(ahead[AHEAD + index :], masses)
        else:
            amounts, masses = gather_pairs(stats, load_first(entries, count)[0] & SLOT)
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
