"""Following an ensemble's vote tree by tree. Host code."""

import numpy as np

from .compiling import entry


@entry
def follow_classes(
    nodes: np.ndarray,
    ends: np.ndarray,
    scale: np.ndarray,
    ranks: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    votes: np.ndarray,
    leaders: np.ndarray,
    missed: np.ndarray,
) -> None:
    """Add each tree's positive `scale` to `votes` (row x class), and keep the leading classes in `leaders`.

    `ends` is tree x row, and negative where a tree abstains. Of tied classes, that of lowest rank
    leads. `missed` gets, after each tree, the weight of the rows whose leader is not their `truth`.
    """
    for tree in range(len(ends)):
        total = 0.0
        for row in range(len(leaders)):
            leader = leaders[row]
            if ends[tree, row] >= 0:
                choice = int(nodes[ends[tree, row]].value)
                votes[row, choice] += scale[tree]
                new, best = votes[row, choice], votes[row, leader]
                if (new > best) | ((new == best) & (ranks[choice] < ranks[leader])):
                    leader = choice
                leaders[row] = leader
            total += weights[row] * (leader != truth[row])
        missed[tree] = total
