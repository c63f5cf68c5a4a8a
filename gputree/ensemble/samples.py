"""The rows that each bagged tree is grown on: redrawn from the seed when needed, or given by the caller."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gputree.data.design import Design
from gputree.limits import MAX_ROWS, MAX_TREES
from gputree_kernels.repeatable import fill_random


@dataclass(frozen=True, eq=False)
class Given:
    """Positions in the input table. Sample k is `positions[bounds[k] : bounds[k + 1]]`."""

    positions: np.ndarray
    bounds: np.ndarray

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, number: int) -> np.ndarray:
        return self.positions[self.bounds[number] : self.bounds[number + 1]]


def read_samples(samples: Any, design: Design) -> Given:
    samples = samples.to_numpy() if hasattr(samples, "to_numpy") else samples
    if isinstance(samples, str) or not hasattr(samples, "__len__") or not len(samples):
        raise TypeError("samples must hold a sequence of row positions for each tree")
    if len(samples) > MAX_TREES:
        raise ValueError(f"samples asks for {len(samples):,} trees; the limit is {MAX_TREES:,}")
    usable = np.zeros(design.n_input, bool)
    usable[design.rows[drawable(design)]] = True
    arrays = [np.asarray(sample) for sample in samples]
    for number, sample in enumerate(arrays):
        if sample.ndim != 1 or sample.dtype.kind not in "iu" or not 0 < len(sample) <= MAX_ROWS:
            raise TypeError(f"samples[{number}] must be a sequence of one or more whole row positions")
        if (outside := (sample < 0) | (sample >= design.n_input)).any():
            raise ValueError(
                f"samples[{number}] holds {sample[outside][0]}, but row positions run from 0 to "
                f"{design.n_input - 1}"
            )
        if not usable[sample].any():
            raise ValueError(f"samples[{number}] holds only rows that are dropped or have weight 0")
    positions = np.concatenate(arrays, dtype=np.int64, casting="unsafe")
    return Given(positions, np.cumsum([0, *map(len, arrays)]))


def drawable(design: Design, members: np.ndarray | None = None) -> np.ndarray:
    """The rows that a sample is drawn from, which is also its size: the members of positive weight."""
    chosen = np.ones(len(design.rows), bool) if design.weights is None else design.weights > 0
    return np.flatnonzero(chosen if members is None else chosen & members)


def draw(seed: int, number: int, pool: np.ndarray) -> np.ndarray:
    """Tree `number`'s draws from `pool`, with replacement."""
    words = np.empty(len(pool), np.int64)
    fill_random(seed, number, words)
    return pool[words % len(pool)]


def multiplicities(design: Design, seed: int, number: int, source: np.ndarray | Given) -> np.ndarray:
    """How often each row of the design is in a sample that is given, or drawn from `drawable` rows."""
    if isinstance(source, Given):
        return np.bincount(source[number], minlength=design.n_input)[design.rows].astype(np.int32)
    return np.bincount(draw(seed, number, source), minlength=len(design.rows)).astype(np.int32)


def pool_of(design: Design) -> np.ndarray | int:
    """The positions in the input that samples are drawn from."""
    positions = design.rows[drawable(design)]
    return len(positions) if positions[-1] == len(positions) - 1 else positions
