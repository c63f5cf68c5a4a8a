"""Random numbers as a function of a key and a counter, so that every device draws the same."""

import numpy as np

from ..compiling import inline_rule

# The constants of the SplitMix64 generator.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


@inline_rule
def subkey(key: int, counter: int) -> int:
    """63 random bits."""
    bits = np.uint64(key) + np.uint64(counter + 1) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inline_rule
def below(key: int, counter: int, limit: int) -> int:
    """A uniform integer from 0 to limit - 1."""
    return min(int((subkey(key, counter) >> 10) * 2.0**-53 * limit), limit - 1)
