"""Random words and logarithms for the host that, unlike NumPy's, are the same on every machine."""

import numpy as np

from .compiling import entry
from .rules.arithmetic import log
from .rules.draws import subkey


@entry
def fill_random(seed: int, stream: int, words: np.ndarray) -> None:
    """Fill int64 `words` with 63 random bits each."""
    key = subkey(seed, stream)
    for draw in range(len(words)):
        words[draw] = subkey(key, draw)


@entry
def logarithms(values: np.ndarray, results: np.ndarray) -> None:
    """The engine's own logarithm of each positive value, and 0 for the others."""
    for index in range(len(values)):
        results[index] = log(values[index]) if values[index] > 0 else 0.0
