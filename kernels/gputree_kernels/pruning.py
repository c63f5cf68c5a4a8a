"""rpart's complexity pass, and copying what it keeps. Host code that both back ends' trees go through."""

import numpy as np

from .blocks import Array, stack_words
from .compiling import entry, host, inline_host
from .records import MAX_DEPTH
from .rules.arithmetic import from_bits, to_bits

_UNDO_TOLERANCE = 1e-13  # of the node's risk

# What the pass remembers for each node on its path: the ceiling, and the left child's results.
_CEILING, _LEFT_RISK, _LEFT_SPLITS, _FRAME = range(4)
PATH_WORDS = _FRAME * (MAX_DEPTH + 2)


@host
def assess(
    nodes: Array,
    root: int,
    alpha: float,
    minsplit: int,
    maxdepth: int,
    gains: Array,
    inner: Array,
    path: Array,
) -> None:
    """Run rpart's recursion on a tree that was grown at least as far as these controls allow.

    Each node that it reaches gets its own complexity in `gains`, and in `inner` whether its split
    stands. A subtree reports a risk and a number of splits: those that it would have at the moment
    of its own collapse, which is why this is not quite weakest-link pruning.
    """
    node, ceiling = root, nodes[root].risk
    while True:
        record = nodes[node]
        splittable = record.left >= 0 and record.n >= minsplit and record.depth < maxdepth
        if splittable and min(record.risk, ceiling) > alpha:
            path[_FRAME * record.depth + _CEILING] = to_bits(ceiling)
            node, ceiling = record.left, min(record.risk, ceiling) - alpha
            continue
        gains[node], inner[node] = alpha, False
        risk, n_splits = record.risk, 0
        while node != root and node == nodes[nodes[node].parent].right:
            node = nodes[node].parent
            record = nodes[node]
            frame = path[_FRAME * record.depth :]
            gain, risk, n_splits = _join(
                nodes, node, gains, from_bits(frame[_LEFT_RISK]), frame[_LEFT_SPLITS], risk, n_splits
            )
            if abs(gain) * n_splits <= _UNDO_TOLERANCE * record.risk:  # only rounding sets it apart from 0
                gain = 0.0
            gains[node], inner[node] = gain, gain > alpha + _UNDO_TOLERANCE * record.risk
            if not inner[node]:
                risk, n_splits = record.risk, 0
        if node == root:
            return
        parent = nodes[nodes[node].parent]
        frame = path[_FRAME * parent.depth :]
        frame[_LEFT_RISK], frame[_LEFT_SPLITS] = to_bits(risk), n_splits
        reach = max(parent.risk - nodes[node].risk, (parent.risk - risk) / (n_splits + 1))
        node, ceiling = parent.right, min(from_bits(frame[_CEILING]), reach) - alpha


@inline_host
def _join(
    nodes: Array, node: int, gains: Array, left_risk: float, n_left: int, right_risk: float, n_right: int
) -> tuple[float, float, int]:
    """A node's complexity, risk and splits, once the children that would collapse first have done so."""
    record = nodes[node]
    on_left = gains[record.left] < gains[record.right]
    gain = (record.risk - (left_risk + right_risk + record.stay_risk)) / (n_left + n_right + 1)
    for _ in range(2):
        if gain <= gains[record.left if on_left else record.right]:
            break
        if on_left:
            left_risk, n_left = nodes[record.left].risk, 0
        else:
            right_risk, n_right = nodes[record.right].risk, 0
        gain = (record.risk - (left_risk + right_risk + record.stay_risk)) / (n_left + n_right + 1)
        on_left = not on_left
    return gain, left_risk + right_risk + record.stay_risk, n_left + n_right + 1


@inline_host
def next_in_preorder(nodes: Array, root: int, node: int, inner: Array) -> int:
    """The node after this one, or -1."""
    if inner[node]:
        return nodes[node].left
    while node != root and node == nodes[nodes[node].parent].right:
        node = nodes[node].parent
    return -1 if node == root else nodes[nodes[node].parent].right


@entry
def assess_trees(
    nodes: np.ndarray,
    roots: np.ndarray,
    alphas: np.ndarray,
    minsplit: int,
    maxdepth: int,
    inner: np.ndarray,
    complexity: np.ndarray,
) -> None:
    """Fill `inner`, and `complexity` with the least complexity of each node and its ancestors."""
    path = stack_words(PATH_WORDS)
    for tree in range(len(roots)):
        root = roots[tree]
        assess(nodes, root, alphas[tree], minsplit, maxdepth, complexity, inner, path)
        node = next_in_preorder(nodes, root, root, inner)
        while node >= 0:
            complexity[node] = min(complexity[node], complexity[nodes[node].parent])
            node = next_in_preorder(nodes, root, node, inner)


@entry
def copy_trees(
    source: tuple[np.ndarray, ...],
    roots: np.ndarray,
    inner: np.ndarray,
    complexity: np.ndarray,
    target: tuple[np.ndarray, ...],
    ends: np.ndarray,
) -> bool:
    """Append trees in preorder, taking the splits marked `inner`. Both tuples are laid out as `Trees`.

    `ends[:4]` are the nodes, splits, sides and roots in use in the target. If there is room they
    advance, and the result is True. In any case `ends[4:]` are the sizes needed.
    """
    nodes, totals, splits, sides, _, n_levels = source
    new_nodes, new_totals, new_splits, new_sides, new_roots, _ = target
    ancestors = stack_words(PATH_WORDS)
    for writing in (False, True):
        n_nodes, n_splits, n_sides, n_roots = ends[0], ends[1], ends[2], ends[3]
        for root in roots:
            node = root
            if writing:
                new_roots[n_roots] = n_nodes
            while node >= 0:
                record = nodes[node]
                if writing:
                    new_nodes[n_nodes] = record
                    for column in range(totals.shape[1]):
                        new_totals[n_nodes, column] = totals[node, column]
                    copy, ancestors[record.depth] = new_nodes[n_nodes], n_nodes
                    copy.complexity, copy.first_split, copy.left, copy.right = (
                        complexity[node],
                        n_splits,
                        -1,
                        -1,
                    )
                    copy.parent = -1 if node == root else ancestors[record.depth - 1]
                    if node != root and new_nodes[copy.parent].left < 0:
                        new_nodes[copy.parent].left = n_nodes
                    elif node != root:
                        new_nodes[copy.parent].right = n_nodes
                    if not inner[node]:
                        copy.n_compete = copy.n_surrogate = copy.n_fallback = copy.majority = 0
                        copy.stay_risk = 0.0
                for rank in range(1 + record.n_compete + record.n_surrogate if inner[node] else 0):
                    split = splits[record.first_split + rank]
                    if writing:
                        new_splits[n_splits] = split
                        for level in range(n_levels[split.variable]):
                            new_sides[n_sides + level] = sides[split.first_side + level]
                            new_splits[n_splits].first_side = n_sides
                    n_splits, n_sides = n_splits + 1, n_sides + n_levels[split.variable]
                n_nodes, node = n_nodes + 1, next_in_preorder(nodes, root, node, inner)
            n_roots += 1
        ends[4], ends[5], ends[6], ends[7] = n_nodes, n_splits, n_sides, n_roots
        if (
            n_nodes > len(new_nodes)
            or n_splits > len(new_splits)
            or n_sides > len(new_sides)
            or n_roots > len(new_roots)
        ):
            return False
    ends[0], ends[1], ends[2], ends[3] = ends[4], ends[5], ends[6], ends[7]
    return True
