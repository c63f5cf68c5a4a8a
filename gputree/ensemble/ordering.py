"""Ranking resampled trees by out-of-bag margins, after Guo and Boukir (2013)."""

from collections.abc import Callable

import numpy as np

from gputree.engine.forest import Rows
from gputree.ensemble import scoring
from gputree.ensemble.additive import Additive

MARGINS = ("unsupervised", "supervised")


def score_trees(
    model: Additive, table: scoring.Labelled, in_bag: Callable[[range], np.ndarray], margin: str, rows: Rows
) -> np.ndarray:
    """How well each tree does on those of its out-of-bag rows on which the vote is in doubt."""
    shares = model.linked(*model.out_of_bag(rows, in_bag))
    if margin == "supervised":
        margins = (scoring.margins(shares, table).to_numpy() + 1) / 2
    else:
        top = np.sort(np.pad(shares, ((0, 0), (1, 0))), axis=1)
        margins = top[:, -1] - top[:, -2]
    worth = -np.log(np.maximum(margins, 1 / model.size)) * table.weights

    scores = []
    for part, chunk in model.chunks(rows):
        out, choices = ~in_bag(part), chunk.trees.nodes["value"][rows.ends(chunk.trees)]
        right, judged = out & (choices == table.response.values[:, 0]), (out * table.weights).sum(axis=1)
        scores.append((right * worth).sum(axis=1) / np.where(judged > 0, judged, 1))
    return np.concatenate(scores)
