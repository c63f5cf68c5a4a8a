"""Sorting columns into the segments of a stem.

NumPy sorts plain integers several times faster than it finds a sorting permutation. So a value's
leading bits and its row are packed into one key, and the few keys whose leading bits collide are
put in order afterwards.
"""

import math

import numpy as np

from ..compiling import entry, inline_host
from ..records import MISSING, SAME
from ..rules.arithmetic import sort_strided, to_ordered

_GAP = 2**63 - 1


def sort_columns(x: np.ndarray, order: np.ndarray, n_gaps: np.ndarray, n_values: np.ndarray) -> None:
    """Fill the other arguments for `x`, which is variable x row."""
    row_bits = x.shape[1].bit_length()
    keys = np.empty(x.shape, np.int64)
    _pack(x, row_bits, keys)
    keys.sort(axis=1)
    _unpack(x, row_bits, keys, order, n_gaps, n_values)


@inline_host
def _key(value: float) -> int:
    return _GAP if math.isnan(value) else to_ordered(value + 0.0)  # the sum turns -0.0 into 0.0


@entry
def _pack(x: np.ndarray, row_bits: int, keys: np.ndarray) -> None:
    for variable in range(x.shape[0]):
        for row in range(x.shape[1]):
            keys[variable, row] = _key(x[variable, row]) >> row_bits << row_bits | row


@entry
def _unpack(
    x: np.ndarray,
    row_bits: int,
    keys: np.ndarray,
    order: np.ndarray,
    n_gaps: np.ndarray,
    n_values: np.ndarray,
) -> None:
    n_rows, row_mask = x.shape[1], (1 << row_bits) - 1
    for variable in range(x.shape[0]):
        packed, entries = keys[variable], order[variable]
        start = gaps = values = 0
        while start < n_rows:
            leading, stop = packed[start] >> row_bits, start + 1
            while stop < n_rows and packed[stop] >> row_bits == leading:
                stop += 1
            if stop > start + 1:  # the trailing bits decide
                in_order = True
                for position in range(start, stop):
                    row = packed[position] & row_mask
                    packed[position] = (_key(x[variable, row]) & row_mask) << row_bits | row
                    in_order &= position == start or packed[position] > packed[position - 1]
                if not in_order:
                    sort_strided(packed[start:], stop - start, 1)
            missing = leading == _GAP >> row_bits
            for position in range(start, stop):
                same = position > start and packed[position] >> row_bits == packed[position - 1] >> row_bits
                entries[position] = packed[position] & row_mask | SAME * same | MISSING * missing
                gaps, values = gaps + missing, values + (not same and not missing)
            start = stop
        n_gaps[variable], n_values[variable] = gaps, values
