"""Putting a rough copy of each row's sums into the bits that its entries have to spare.

An entry has 30 bits for its slot, and few tables need them all. The others hold the row's *sketch*:

    SAME | MISSING | tag | mass | slot

The mass is rounded down, and left out if all rows have the same. The tag is the row's class, or else its
amount less what its mass would lead one to expect, rounded to nearest. A partition copies the sketch
along with the new slot, so cpu/screen.py can read a segment without looking up any row.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ..blocks import Array
from ..compiling import host, inline_host
from ..records import AMOUNT, ANOVA, CLASS, DROPPED, MASS, RATE, SLOT, SQUARES
from ..rules.nodes import children_of, is_open, needs_partition
from ..rules.windows import first_slot, stats_of, sums_of, tree_of, window_of
from ..work import Work, open_work
from ..workspace import Shape
from .node_sorting import sorts_itself
from .vectors import where

MOST_CHANNELS = 8
_BITS = SLOT.bit_length()
_LEAST_BITS, _MOST_BITS = 8, 16
MOST_ROWS = SLOT >> _LEAST_BITS
_MOST_MASS_BITS = 12
# With fewer, the exact search costs less than the sketches, or than compiling their code.
_LEAST_VARIABLES, _LEAST_ENTRIES = 4, 2**14


def fields_for_sketches(shape: Shape) -> dict[str, Any]:
    """How the spare bits are divided. There are no fields if sketches would not pay."""
    fields = shape.fields
    n_bits = min(_BITS - shape.n_rows.bit_length(), _MOST_BITS)
    n_numeric = shape.n_variables - fields["n_factors"]
    if fields["method"] not in (ANOVA, CLASS, RATE):
        return {}
    if n_bits < _LEAST_BITS or shape.channels > MOST_CHANNELS:
        return {}
    n_searched = n_numeric * shape.most("mtry") / shape.n_variables
    if n_searched < _LEAST_VARIABLES or n_numeric * shape.n_rows < _LEAST_ENTRIES:
        return {}
    if fields["even"]:
        mass_bits = 0
    elif fields["method"] == CLASS:
        mass_bits = min(n_bits - shape.channels.bit_length(), _MOST_MASS_BITS)
    else:
        mass_bits = 2 * n_bits // 5
    return {"sketch_bits": n_bits, "mass_bits": mass_bits}


@inline_host
def masses_in(work: Work, entries: Any) -> Any:
    return entries >> _BITS - work.sketch_bits & (1 << work.mass_bits) - 1


@inline_host
def amounts_in(work: Work, entries: Any, masses: Any, is_class: bool, tag: int) -> Any:
    """Those of a vector of entries. For classes, they are the masses of the rows that have the tag."""
    tag_place = _BITS - work.sketch_bits + work.mass_bits
    if is_class:
        return where(entries & (SLOT >> tag_place << tag_place) == tag << tag_place, masses, 0)
    return entries << 32 - _BITS >> 32 - _BITS + tag_place


def sketch_children(address: int, parent: int, _first: int, _stop: int, worker: int) -> None:
    """Add each row's sketch to its new slot in `targets`, once the children have been measured."""
    work = open_work(address)
    if not needs_partition(work, parent) or sorts_itself(work, work.nodes[parent].left + 0):
        return
    sketched = work.spare_lists[worker * work.spare_width :]
    for child in range(*children_of(work, parent)):
        if is_open(work, child):
            _sketch_rows(work, child, sketched)
        else:
            for slot in range(*window_of(work, child)):
                sketched[slot] = slot
    targets = work.targets[first_slot(work, parent) :]
    sketched[work.n_rows] = DROPPED
    for slot in range(*window_of(work, parent)):
        targets[slot] = sketched[min(targets[slot], work.n_rows)]


@host
def _sketch_rows(work: Work, node: int, sketched: Array) -> None:
    """Write the entry of each slot, and note in the node's front what the sketches' units are."""
    if work.method == CLASS:
        mass_unit = _sketch_classes(work, node, sketched)
        amount_unit, rate = mass_unit, 0.0
    elif work.even:
        mass_unit, amount_unit, rate = _sketch_numbers(work, node, sketched, 1)
    else:
        mass_unit, amount_unit, rate = _sketch_numbers(work, node, sketched, 2)
    front = work.fronts[node]
    front.sketch_rate = rate * mass_unit / amount_unit
    is_squares = tree_of(work, node).family == SQUARES
    front.sketch_gain = amount_unit * (amount_unit / mass_unit) if is_squares else amount_unit


@inline_host
def _shift_for(peak: int, n_bits: int) -> int:
    return max(64 - leading_zeros(peak) - n_bits, 0)


@inline_host
def _sketch_classes(work: Work, node: int, sketched: Array) -> float:
    """Return the unit of mass."""
    stats, class_mask = stats_of(work, node), tree_of(work, node).class_mask
    start, stop = window_of(work, node)
    mass_place, heaviest = _BITS - work.sketch_bits, 0
    for slot in range(start, stop):
        heaviest |= stats[slot] & ~class_mask
    shift = _shift_for(heaviest, work.mass_bits)
    for slot in range(start, stop):
        tag, mass = stats[slot] & class_mask, stats[slot] & ~class_mask
        sketched[slot] = (tag << work.mass_bits | mass >> shift) << mass_place | slot
    return float(heaviest if work.even else 1 << shift)


@inline_host
def _sketch_numbers(work: Work, node: int, sketched: Array, width: int) -> tuple[float, float, float]:
    """Return the units of mass and of amount, and the rate. Stats of `width` 2 have masses."""
    stats, sums, (start, stop) = stats_of(work, node), sums_of(work, node), window_of(work, node)
    heaviest = farthest = 1
    for slot in range(start, stop):
        farthest = max(farthest, abs(stats[width * slot]))
        heaviest = max(heaviest, stats[2 * slot + 1] if width == 2 else 1)
    rate = sums[AMOUNT] / sums[MASS] if work.method == RATE else 0.0  # anova's amounts are centred already
    middle, shift = 1 << work.sketch_bits - work.mass_bits - 1, _shift_for(heaviest, work.mass_bits)
    amount_unit = max(farthest, rate * heaviest) / (middle - 1)
    # Only their leading bits are converted, so that the loop compiles to vector instructions.
    amount_cut, mass_cut = _shift_for(farthest, 30), _shift_for(heaviest, 30)
    per_amount, per_mass = (1 << amount_cut) / amount_unit, (1 << mass_cut) * rate / amount_unit
    for slot in range(start, stop):
        mass = stats[2 * slot + 1] if width == 2 else 0
        expected = np.int32(mass >> mass_cut) * per_mass
        excess = np.int32(stats[width * slot] >> amount_cut) * per_amount - expected
        tag = np.int32(excess + (middle + 0.5)) ^ middle  # rounded, in two's complement
        sketched[slot] = (tag << work.mass_bits | mass >> shift) << _BITS - work.sketch_bits | slot
    return float(1 << shift) if width == 2 else work.fronts[node].mass_scale, amount_unit, rate
