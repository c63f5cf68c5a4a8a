"""Where the nodes of a diagram go so that nothing overlaps. Lengths are in points, and y points down.

      [ box ]            A node's `top` is that of its box. Its branches leave from the middle
   +-- question --+      of its question, its `fork`, and bend at their shoulders.
   |              |
[ box ]        [ box ]
"""

from typing import NamedTuple

import numpy as np

_STEM = 4.0  # between a box and its question
_GAP = 7.0  # between neighbours
_DROP = 13.0  # the least between a question and the boxes below
_FULL_DROP = 260.0  # what a fall in risk of the root's whole risk would add to that
_PIECES = 4  # the rectangles that cover a slanted branch


class Layout(NamedTuple):
    x: np.ndarray
    top: np.ndarray
    fork: np.ndarray
    left_edge: float
    width: float
    height: float


def arrange(
    children: np.ndarray,
    boxes: np.ndarray,
    questions: np.ndarray,
    falls: np.ndarray | None,
    branch: float,
    compress: bool,
) -> Layout:
    """Place nodes, which are in preorder. `children` is node x 2, and -1 in a leaf.

    `boxes` and `questions` hold widths and heights. `falls` are the shares of the root's risk that
    splits remove, or None for even steps. With `compress`, a subtree may reach under its neighbour.
    """
    inner = np.flatnonzero(children[:, 0] >= 0)
    top, fork = _heights(children, inner, boxes[:, 1], questions[:, 1], falls, branch)
    leaves = children[:, 0] < 0
    if falls is None and not compress:
        top[leaves] = top[leaves].max()
    bottom = top + boxes[:, 1]

    # What a subtree covers, as rectangles (left, right, top, bottom) around its root's x.
    covers = {
        node: np.array(
            [[-width / 2, width / 2, top[node], bottom[node] if compress or not leaves[node] else np.inf]]
        )
        for node, width in enumerate(boxes[:, 0])
    }
    x, reach = np.zeros(len(children)), np.zeros(len(children))
    for node in inner[::-1]:
        (left, right), (width, height) = children[node], questions[node]
        low, high = covers.pop(left), covers.pop(right)
        reach[node] = half = max(_clearance(low, high), 0 if compress and node else width + 3 * _STEM) / 2
        own = [[-width / 2, width / 2, bottom[node], fork[node] + height / 2]]
        for child, side in ((left, -half), (right, half)):
            own += _cover_branch(side, branch, fork[node], top[child])
        shift = np.array([half, half, 0, 0])
        covers[node] = np.concatenate([covers[node], own, low - shift, high + shift])
    for node in inner:
        x[children[node]] = x[node] - reach[node], x[node] + reach[node]
    left_edge = covers[0][:, 0].min()
    return Layout(x, top, fork, left_edge, covers[0][:, 1].max() - left_edge, bottom.max())


def _heights(
    children: np.ndarray,
    inner: np.ndarray,
    boxes: np.ndarray,
    questions: np.ndarray,
    falls: np.ndarray | None,
    branch: float,
) -> tuple[np.ndarray, np.ndarray]:
    to_fork = boxes + _STEM * (boxes > 0) + questions / 2
    steps = to_fork + questions / 2 + _DROP * (2.5 - 1.5 * branch)  # a slanted branch needs more room
    top, depth = np.zeros(len(children)), np.zeros(len(children), np.intp)
    for node in inner:
        depth[children[node]] = depth[node] + 1
    for own_depth in range(depth.max()):
        nodes = inner[depth[inner] == own_depth]
        step = steps[nodes].max() if falls is None else steps[nodes] + _FULL_DROP * falls[nodes]
        top[children[nodes]] = (top[nodes] + step)[:, None]
    return top, top + to_fork


def _clearance(low: np.ndarray, high: np.ndarray) -> float:
    """How far apart two subtrees' roots must be."""
    abreast = (low[:, 2, None] < high[:, 3] + _GAP) & (high[:, 2] < low[:, 3, None] + _GAP)
    return (low[:, 1, None] - high[:, 0])[abreast].max() + _GAP


def _cover_branch(end: float, branch: float, fork: float, top: float) -> list[list[float]]:
    xs = np.append(0, np.linspace(branch * end, end, _PIECES + 1))
    ys = np.append(fork, np.linspace(fork, top, _PIECES + 1))
    return [[*sorted(xs[at : at + 2]), *ys[at : at + 2]] for at in range(_PIECES + 1)]
