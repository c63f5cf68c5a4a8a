"""Growing bagged trees.

    bag(engine, settings, masks, progress=None, lazy=False) -> list[Voters]

Each mask (boolean by row of the design, or None for all rows) gets the ensemble that a separate fit
to its rows would. The trees of all masks share batches. `lazy` keeps only the surrogates that the
design's own rows can need. `progress` counts trees.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gputree.engine import forest
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.engine.progress import Progress
from gputree.ensemble.samples import Given, drawable, multiplicities
from gputree.ensemble.settings import Settings
from gputree.ensemble.votes import Voters, class_counts
from gputree.methods import Criterion
from gputree_kernels.inputs import Trees
from gputree_kernels.threads import stretches

# The most that the samples of one chunk of trees may take, and the most trees in it.
_CHUNK_BYTES = 2**26
_CHUNK_TREES = 4096


@dataclass(frozen=True, eq=False)
class Bag:
    """One ensemble's criterion, and its samples or the rows to draw them from."""

    criterion: Criterion
    source: np.ndarray | Given


class Harvest:
    """Trees that finish in any order, by the position of the first of each part."""

    def __init__(self, start: Voters | None = None) -> None:
        self._start = [] if start is None else [start.trees]
        self.parts: dict[int, Trees] = {}

    def trees(self) -> Trees | None:
        """Those of `start`, and all that follow them without a gap."""
        parts, position = list(self._start), 0
        while position in self.parts:
            parts.append(self.parts[position])
            position += len(parts[-1].roots)
        return forest.join(parts) if parts else None


def grow_bags(
    engine: Engine,
    settings: Settings,
    bags: Sequence[Bag],
    numbers: range,
    harvest: Harvest,
    progress: Progress | None = None,
    lazy: bool = False,
) -> None:
    """Grow the trees with these numbers for each bag in turn."""
    design, control = engine.design, settings.control
    budget = min(_CHUNK_BYTES, (engine.resources.memory or math.inf) / 16)
    chunk_size = min(max(int(budget) // (4 * len(design.rows)), 1), _CHUNK_TREES)

    def plan(position: int) -> Plan:
        own, number = bags[position // len(numbers)], numbers[position % len(numbers)]
        marks = multiplicities(design, settings.seed, number, own.source)
        return Plan(control, own.criterion, design.weights, marks, 0, lazy)

    for chunk in stretches(len(bags) * len(numbers), chunk_size):

        def finish(grown: Trees, part: range, first: int = chunk.start) -> None:
            alphas = control.cp * grown.nodes["risk"][grown.roots]
            harvest.parts[first + part.start] = forest.prune(grown, alphas)

        engine.grow([plan(position) for position in chunk], finish, progress)


def bag(
    engine: Engine,
    settings: Settings,
    masks: Sequence[np.ndarray | None],
    progress: Progress | None = None,
    lazy: bool = False,
) -> list[Voters]:
    design, size, harvest = engine.design, settings.mfinal, Harvest()
    bags = [Bag(settings.criterion(design, mask), drawable(design, mask)) for mask in masks]
    grow_bags(engine, settings, bags, range(size), harvest, progress, lazy)
    trees = harvest.trees()
    assert trees is not None
    return [
        Voters(
            forest.select(trees, roots),
            np.ones(size),
            own.criterion,
            class_counts(design, own.criterion, mask),
        )
        for own, mask, roots in zip(bags, masks, trees.roots.reshape(-1, size), strict=True)
    ]
