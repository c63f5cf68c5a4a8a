"""Arithmetic that gives the same bits on every device: fixed point, rounded comparison, logarithm."""

import math

import numpy as np

from ..blocks import Array
from ..compiling import inline_rule, rule
from .lanes import add, fraction_of, lane, lane_max, lane_sum, product, truncate

TOLERANCE = 1e-11  # values this close, relatively, are equal

_MAGNITUDE = 2**63 - 1
_FINE = 2.0**30  # of the second word of a wide sum; 2^30 rows of it fit in 60 bits
_LN2 = math.log(2)
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline_rule
def to_bits(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@inline_rule
def from_bits(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@inline_rule
def to_ordered(value: float) -> int:
    """An integer that sorts as the float does."""
    bits = to_bits(value)
    return bits ^ ((bits >> 63) & _MAGNITUDE)


@inline_rule
def from_ordered(key: int) -> float:
    return from_bits(key ^ ((key >> 63) & _MAGNITUDE))


@inline_rule
def rounded(value: float) -> int:
    """The key by which gains compare: a non-negative float, rounded to nearest at 37 bits."""
    return (to_bits(value) + 2**15) >> 16


@inline_rule
def best_of_lanes(gain: float, place: int) -> tuple[float, int]:
    """The greatest rounded gain among the lanes, and on a tie the lowest place."""
    key = rounded(gain)
    leads = key == lane_max(key)
    first = -lane_max(-place if leads else -_MAGNITUDE)
    return from_bits(lane_max(to_bits(gain) if leads and place == first else 0)), first


@inline_rule
def scale_for(bound: float) -> float:
    """The power of two that brings `bound` just under 2^61, so that sums and differences fit."""
    exponent = (to_bits(bound) >> 52) - 1023
    return from_bits((min(60 - exponent, 1000) + 1023) << 52)


@inline_rule
def fixed_weight(weight: float, scale: float) -> int:
    """A weight in fixed point. A positive one never becomes zero."""
    return max(int(weight * scale), 1) if weight > 0 else 0


@inline_rule
def widen(value: float, scale: float) -> tuple[int, int]:
    """A term in two words, for sums whose scale is only loosely known."""
    scaled = product(value, scale)
    return truncate(scaled), int(np.int32(fraction_of(scaled) * _FINE)) + 0


@inline_rule
def add_wide(words: Array, index: int, coarse: int, fine: int) -> None:
    """Add every lane's wide sum to two words."""
    coarse, fine = lane_sum(coarse), lane_sum(fine)
    if lane() == 0:
        add(words, index, coarse)
        add(words, index + 1, fine)


@inline_rule
def read_wide(words: Array, index: int, scale: float) -> float:
    return (words[index] + product(float(words[index + 1]), 1 / _FINE)) / scale


@rule
def log(value: float) -> float:
    """The natural logarithm of a positive normal float, within two units in the last place."""
    bits = to_bits(value)
    exponent = (bits - _ROOT_HALF) >> 52
    mantissa = from_bits(bits - (exponent << 52))  # between 0.71 and 1.42
    ratio = (mantissa - 1) / (mantissa + 1)
    square = product(ratio, ratio)
    series = 1 / 21
    for odd in range(19, 1, -2):
        series = product(series, square) + 1 / odd
    return product(float(exponent), _LN2) + product(2.0, ratio + product(ratio, product(series, square)))


@rule
def sort_strided(words: Array, size: int, stride: int) -> None:
    """Shell sort of every `stride`-th word, in place. For the short lists that kernels must order."""
    gap = 1
    while gap * 5 < size:
        gap = gap * 9 // 4 + 1
    while gap > 0:
        for index in range(gap, size):
            word, place = words[index * stride], index
            while place >= gap and words[(place - gap) * stride] > word:
                words[place * stride] = words[(place - gap) * stride]
                place -= gap
            words[place * stride] = word
        gap = max(gap * 4 // 9, 1) if gap > 1 else 0
