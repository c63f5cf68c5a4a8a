"""Summing a factor's segment by level."""

from numba.cpython.unsafe.numbers import trailing_zeros

from ..blocks import Array
from ..compiling import host, inline_host
from ..records import LEVEL_COUNT, LEVEL_MASS, LEVEL_POSITION
from ..rules.windows import Segment, buckets_of
from ..work import Work
from .entries import add_entries, count_present
from .vector_memory import load_first
from .vector_type import WIDTH


@inline_host
def _next_level(entries: Array, position: int, size: int) -> int:
    """Where the next one starts, or `size`."""
    for start in range(position + 1, size, WIDTH):
        group, live = load_first(entries[start:], size - start)
        new_values = live & ~(group < 0)
        if new_values:
            return start + trailing_zeros(new_values)
    return size


@host
def fill_buckets(work: Work, node: int, variable: int, segment: Segment) -> int:
    """Write the running sums at the start of each level, and at the end. Return the number of levels."""
    bucket, width = buckets_of(work, node, variable), work.bucket_width
    for column in range(width):
        bucket[column] = 0
    size = count_present(segment.entries, segment.size)
    start = n_levels = 0
    while start < size:
        stop = _next_level(segment.entries, start, size)
        before, bucket = bucket, bucket[width:]
        for column in range(LEVEL_COUNT, width):
            bucket[column] = before[column]
        before[LEVEL_POSITION] = start
        bucket[LEVEL_COUNT] += add_entries(segment, start, stop, bucket[LEVEL_MASS:])
        start, n_levels = stop, n_levels + 1
    return n_levels
