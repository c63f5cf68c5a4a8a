"""Host loops for scoring held-out rows against every pruning of a tree at once."""

import numpy as np

from .blocks import stack_words
from .compiling import entry
from .pruning import PATH_WORDS, assess, next_in_preorder


@entry
def list_visits(
    nodes: np.ndarray, ends: np.ndarray, rows: np.ndarray, visitors: np.ndarray, visits: np.ndarray
) -> None:
    """For each row, list the nodes from the one in which it ends up to the root.

    A visit is twice the node, plus 1 where the row ends.
    """
    index = 0
    for position in range(len(ends)):
        node, last = ends[position], 1
        while node >= 0:
            visitors[index], visits[index] = rows[position], 2 * node + last
            node, last, index = nodes[node].parent, 0, index + 1


@entry
def match_nodes(nodes: np.ndarray, kept: np.ndarray, matches: np.ndarray) -> None:
    """For each node of one compact tree, the node of a pruning, `kept`, in which its rows end instead."""
    matches[0] = 0
    for node in range(len(nodes)):
        if nodes[node].left >= 0:
            match = matches[node]
            splits = kept[match].left >= 0
            matches[nodes[node].left] = kept[match].left if splits else match
            matches[nodes[node].right] = kept[match].right if splits else match


@entry
def add_by_visit(visits: np.ndarray, terms: np.ndarray, sums: np.ndarray, column: int) -> None:
    """In order, so that a node's sum is the same however its rows come in pieces."""
    for index in range(len(visits)):
        sums[visits[index], column] += terms[index]


@entry
def add_over_cuts(parents: np.ndarray, firsts: np.ndarray, by_node: np.ndarray, sums: np.ndarray) -> None:
    """Add each node's terms at the cuts where it predicts. `firsts` is the first at which it is split.

    `by_node` is node x 2 x term: for the rows that pass on, and for those that end there. The second half
    of `sums` is cut x term. The first is a binary tree over it, and a cut's total is its own and its
    ancestors'. Nothing is ever subtracted, so a huge or an infinite term spoils no cut outside its range.
    """
    n_cuts = len(sums) // 2
    for node in range(len(parents)):
        for ends_there in range(2):
            n_terms = 0
            for term in by_node[node, ends_there]:
                n_terms += term != 0
            if n_terms == 0:  # in a deep tree, most nodes get no held-out row
                continue
            low = n_cuts + (firsts[parents[node]] if parents[node] >= 0 else 0)
            high = n_cuts + (n_cuts if ends_there else firsts[node])
            while low < high:
                for column in range(sums.shape[1]):
                    if low & 1:
                        sums[low, column] += by_node[node, ends_there, column]
                    if high & 1:
                        sums[high - 1, column] += by_node[node, ends_there, column]
                low, high = (low + 1) >> 1, high >> 1


@entry
def score_controls(
    nodes: np.ndarray,
    root: int,
    controls: np.ndarray,
    losses: np.ndarray,
    gains: np.ndarray,
    inner: np.ndarray,
    scores: np.ndarray,
) -> None:
    """For each row (cp, minsplit, maxdepth) of `controls`, score the tree that a refit would give.

    `losses` is node x 2: the loss of the rows that pass through, and of those that end there.
    A row of `scores` gets the total loss and the number of leaves. `gains` and `inner` are scratch.
    """
    path = stack_words(PATH_WORDS)
    for cell in range(len(controls)):
        alpha = controls[cell, 0] * nodes[root].risk
        assess(nodes, root, alpha, int(controls[cell, 1]), int(controls[cell, 2]), gains, inner, path)
        node, loss, n_leaves = root, 0.0, 0
        while node >= 0:
            loss += losses[node, 1] if inner[node] else losses[node, 0] + losses[node, 1]
            node, n_leaves = next_in_preorder(nodes, root, node, inner), n_leaves + (not inner[node])
        scores[cell, 0], scores[cell, 1] = loss, n_leaves
