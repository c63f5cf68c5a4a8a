"""The few operations that differ by target: those on lanes, and some arithmetic. These are the CPU's.

Rules are written for a warp: a group of lanes that share a loop and combine their results. On a GPU
a warp has 32 lanes and cuda/warp.py replaces these functions. On the CPU, and in plain Python, a warp
is one lane, and one thread owns a node. All lanes must reach a function that combines values.
"""

import numpy as np

from ..blocks import Array, atomic
from ..compiling import compile_as, inline_host
from ..cpu.vectors import truncate_in_vectors
from ..records import SLOT


@inline_host
def lane() -> int:
    return 0


@inline_host
def n_lanes() -> int:
    return 1


@inline_host
def sync_lanes() -> None:
    """Make each lane's writes visible to the others."""


@inline_host
def from_first_lane(value: int) -> int:
    return value


@inline_host
def lane_sum(value: int) -> int:
    return value


@inline_host
def lane_max(value: int) -> int:
    return value


@inline_host
def lane_scan(value: int) -> tuple[int, int]:
    """The sum over the lanes before this one, and over all."""
    return 0, value


@inline_host
def lane_rank(flag: bool) -> tuple[int, int]:
    """How many lanes before this one set the flag, and how many in all."""
    return 0, 1 if flag else 0


@inline_host
def lane_bits(flag: bool) -> int:
    """A bit for each lane that sets the flag."""
    return 1 if flag else 0


@inline_host
def add(words: Array, index: int, value: int) -> int:
    """Add to a word that belongs to one node, and return its old value."""
    old = words[index]
    words[index] = old + value
    return old


@inline_host
def raise_to(words: Array, index: int, value: int) -> None:
    """Keep the larger value in a word that belongs to one node."""
    words[index] = max(words[index], value)


def claim(words: Array, index: int, value: int) -> int:
    """Add to a word that all nodes share, and return its old value."""
    return add(words, index, value)


_atomic_add = atomic("add", "seq_cst")
compile_as(claim, lambda words, index, value: _atomic_add(words, index, value))


@inline_host
def slot_mask(sketch_bits: int) -> int:
    """The bits of an entry that hold its slot. Only the CPU keeps sketches in the others."""
    return SLOT >> sketch_bits


def truncate(value: float) -> int:
    """`int(value)`, for a magnitude under 2^62, in a loop that the CPU should take a vector at a time."""
    return int(value)


compile_as(truncate, lambda value: truncate_in_vectors(value))


@inline_host
def fraction_of(value: float) -> float:
    """What `truncate` leaves out."""
    return value - np.trunc(value)


@inline_host
def product(a: float, b: float) -> float:
    """A product that is rounded before any sum uses it. CUDA would fuse the two; the CPU does not."""
    return a * b
