"""Margin-ordered pruning of a bagged ensemble, after Guo and Boukir (2013)."""

from dataclasses import replace

import numpy as np

from gputree.ensemble import scoring
from gputree.ensemble.state import EnsembleState, Training

MARGINS = ("unsupervised", "supervised")


def prune_by_margin(
    state: EnsembleState, training: Training, test: scoring.Labelled, margin: str
) -> EnsembleState:
    """Rank the trees by how well they do on doubtful out-of-bag rows, and keep the shortest best prefix."""
    design = training.design
    rows, shares = scoring.training_rows(design), state.out_of_bag(design)[0].probabilities
    assert shares is not None
    if margin == "supervised":
        margins = (scoring.margins(shares, rows).to_numpy() + 1) / 2
    else:
        top = np.sort(np.pad(shares, ((0, 0), (1, 0))), axis=1)
        margins = top[:, -1] - top[:, -2]
    worth = -np.log(np.maximum(margins, 1 / state.n_trees)) * rows.weights

    scores, node_classes = np.empty(state.n_trees), state.voters.trees.nodes["value"]
    for part, ends in state.out_of_bag_ends(design):
        right = (ends >= 0) & (node_classes[ends] == design.response.values[:, 0])
        judged = ((ends >= 0) * rows.weights).sum(axis=1)
        scores[part] = (right * worth).sum(axis=1) / np.where(judged > 0, judged, 1)
    order = np.argsort(-scores, kind="stable")
    ranked = state.voters.take(order)
    errors = scoring.error_curve(ranked, test, training.resources.threads)
    pruning = np.column_stack([state.numbers[order], scores[order], 1 - errors])
    return replace(state, voters=ranked.take(slice(errors.argmin() + 1)), origin=training, pruning=pruning)
