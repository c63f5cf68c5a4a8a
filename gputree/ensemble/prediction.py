"""An ensemble's predictions at one size, on the CPU or a GPU."""

import numpy as np

from gputree.engine import forest
from gputree.engine.devices import Resources, choose_backend
from gputree.ensemble.votes import Voters
from gputree_kernels.threads import stretches

_VOTES_PER_PIECE = 2**24


def count_votes(voters: Voters, x: np.ndarray, size: int, resources: Resources) -> np.ndarray:
    """The first trees' votes, row x class; or, as one column, the sum of their values."""
    trees = voters.trees
    depth = np.log2(len(trees.nodes) / len(trees.roots) + 1)
    backend = choose_backend(resources, x.shape[1] * size * depth)
    return forest.sum_votes(trees, voters.says[:size], x, len(voters.counts), backend)


def decide(voters: Voters, x: np.ndarray, size: int, resources: Resources) -> np.ndarray:
    """Each row's class code, or the mean of the trees' values."""
    if not len(voters.counts):
        return count_votes(voters, x, size, resources)[:, 0] / size
    codes = np.empty(x.shape[1], np.int64)
    for rows in stretches(len(codes), _VOTES_PER_PIECE // len(voters.counts)):
        votes = count_votes(voters, x[:, rows.start : rows.stop], size, resources)
        codes[rows.start : rows.stop] = voters.winners(votes)
    return codes
