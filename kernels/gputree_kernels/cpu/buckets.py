"""Summing a factor's segment by level."""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from ..blocks import Array, stack_words
from ..compiling import host, inline_host
from ..records import AGREEMENT, LEVEL_AMOUNTS, LEVEL_COUNT, LEVEL_MASS, LEVEL_POSITION, MISSING, SLOT
from ..rules.windows import COUNT, Segment, buckets_of
from ..work import Work
from .entries import AHEAD_WORDS, find_group, read_group
from .vectors import (
    WIDTH,
    gather,
    last,
    load_first,
    magnitudes,
    multiples,
    running,
    store,
    total,
    where,
    widened,
)


@inline_host
def _fill_column(column: Array, width: int, starts: int, terms: Any) -> None:
    """Carry a running sum over a group. It is kept in the next free bucket, and left behind at each start."""
    if not starts:
        column[0] += total(terms)
        return
    through, before = running(terms) + column[0], stack_words(WIDTH)
    store(before, through - terms)
    while starts:
        column[0], column, starts = before[trailing_zeros(starts)], column[width:], starts & (starts - 1)
    column[0] = last(through)


@host
def fill_buckets(work: Work, node: int, variable: int, segment: Segment) -> int:
    """Write the running sums at the start of each level, and at the end. Return the number of levels."""
    buckets, width, ahead = buckets_of(work, node, variable), work.bucket_width, stack_words(AHEAD_WORDS)
    for column in range(width):
        buckets[column] = 0
    n_levels = 0
    for start in range(0, segment.size, WIDTH):
        starts, masses, amounts = read_group(
            segment, start, segment.size, find_group(segment, 0, start, segment.size, ahead)
        )
        entries, live = load_first(segment.entries[start:], segment.size - start)
        present = live & (entries & MISSING == 0)
        counts = multiples(0) + 1
        if segment.family == AGREEMENT:
            masses, counts = (
                magnitudes(amounts),
                where(amounts == 0, multiples(0), where(amounts < 0, counts, COUNT + 2)),
            )
        elif segment.unit:
            masses = multiples(0) + segment.unit
        if not segment.single:
            copies = widened(gather(segment.copies, entries & SLOT))
            counts = where(copies > 0, counts * copies, 0)
        bucket, starts, masses = buckets[n_levels * width :], starts & present, where(present, masses, 0)
        _fill_column(bucket[LEVEL_COUNT:], width, starts, where(present, counts, 0))
        _fill_column(bucket[LEVEL_MASS:], width, starts, masses)
        for channel in range(segment.channels):
            terms = (
                where(present, amounts, 0) if segment.channels == 1 else where(amounts == channel, masses, 0)
            )
            _fill_column(bucket[LEVEL_AMOUNTS + channel :], width, starts, terms)
        while starts:
            buckets[n_levels * width + LEVEL_POSITION] = start + trailing_zeros(starts)
            n_levels, starts = n_levels + 1, starts & (starts - 1)
        if present != live:
            break
    return n_levels
