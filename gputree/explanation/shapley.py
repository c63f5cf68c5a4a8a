"""Exact path-dependent TreeSHAP values, by Gauss-Legendre quadrature. Host code.

A row's *worth*, when only some variables are known, is what the tree gives it if it follows the splits on
those and takes every branch of the others, each by its share of the training weight. Let each variable be
known with a chance t. A leaf is then reached with a product of one factor for each variable on its path,

    factor(t) = kept + t (follows - kept)

where `kept` is the product of the shares of the path's branches on that variable, and `follows` is 1 if
the row takes them all and 0 if not. By Owen's formula, the leaf adds to the variable's Shapley value

    the integral from 0 to 1 of  value x product(t) x slope(t),  with  slope = (follows - kept) / factor.

That is a polynomial of a degree below the number of variables on the path, so half as many points integrate
it exactly. One walk serves all leaves: products go down the tree, sums of value x product come back up,
and each branch credits its variable with its sum times the *change* that it makes to the slope. Factors lie
between 0 and 1, so nothing grows with depth, and neither does the error.

A row that stays in an inner node takes a third branch, NOWHERE, to a leaf with the node's own value.
"""

from typing import NamedTuple

import numpy as np

from gputree_kernels.compiling import entry, inline_host
from gputree_kernels.records import LEFT, MAX_DEPTH, NOWHERE, RIGHT
from gputree_kernels.rules.descent import VALUE, VOTE
from gputree_kernels.rules.routing import fall_back, side_of

BLOCK = 128  # rows walk a tree together, so that the innermost loops are over rows and become vectors
_DEPTHS = MAX_DEPTH + 1
_DONE = RIGHT - 1  # a node's branches are taken from LEFT down to RIGHT


class Model(NamedTuple):
    """An `Additive`, as compiled code takes it."""

    nodes: np.ndarray
    splits: np.ndarray
    sides: np.ndarray
    roots: np.ndarray
    scale: np.ndarray
    term: int
    width: int
    probabilities: np.ndarray  # node x column, if that is the term


class Walk(NamedTuple):
    """The path from the root to where a walk is. Every array is by depth first."""

    node: np.ndarray
    branch: np.ndarray  # the next to take from the node
    variable: np.ndarray  # of the node's split
    earlier: np.ndarray  # the depth to which the last branch above on that variable led, or 0
    kept: np.ndarray  # this and the next are for the variable of the branch that led here; 1 at the root
    follows: np.ndarray  # by row
    side: np.ndarray  # by row: where the node would send it
    products: np.ndarray  # point x row
    sums: np.ndarray  # column x point x row
    has_sums: np.ndarray  # by column: whether any leaf so far below the node has added to it


def new_walk(n_columns: int, n_points: int, n_rows: int) -> Walk:
    return Walk(
        node=np.zeros(_DEPTHS, np.int64),
        branch=np.zeros(_DEPTHS, np.int64),
        variable=np.zeros(_DEPTHS, np.int64),
        earlier=np.zeros(_DEPTHS, np.int64),
        kept=np.ones(_DEPTHS),
        follows=np.ones((_DEPTHS, n_rows)),
        side=np.empty((_DEPTHS, n_rows), np.int64),
        products=np.empty((_DEPTHS, n_points, n_rows)),
        sums=np.empty((_DEPTHS, n_columns, n_points, n_rows)),
        has_sums=np.zeros((_DEPTHS, n_columns), bool),
    )


@inline_host
def _share(nodes: np.ndarray, node: int, branch: int) -> float:
    """The part of an inner node's training weight that took a branch."""
    record = nodes[node]
    left, right = nodes[record.left].weight, nodes[record.right].weight
    stayed = max(record.weight - left - right, 0.0) if record.majority == NOWHERE else 0.0
    taken = left if branch == LEFT else right if branch == RIGHT else stayed
    return taken / (left + right + stayed)


@inline_host
def _term(model: Model, node: int, column: int) -> float:
    """What a row that ends in a node adds to one of its tree's own columns."""
    if model.term == VALUE:
        return model.nodes[node].value
    if model.term == VOTE:
        return 1.0 if model.nodes[node].value == column else 0.0
    return model.probabilities[node, column]


@inline_host
def _first_column(model: Model, tree: int) -> int:
    return tree % model.width if model.term == VALUE else 0


@inline_host
def _open(model: Model, walk: Walk, depth: int, node: int) -> None:
    """Make an inner node the end of the path."""
    variable = model.splits[model.nodes[node].first_split].variable
    earlier = depth
    while earlier > 0 and walk.variable[earlier - 1] != variable:
        earlier -= 1
    walk.node[depth] = node
    walk.branch[depth] = LEFT
    walk.variable[depth] = variable
    walk.earlier[depth] = earlier


@inline_host
def _take_branch(model: Model, walk: Walk, depth: int) -> tuple[int, int]:
    """The next branch of the node at a depth, and the node that it leads to."""
    node, branch = walk.node[depth], walk.branch[depth]
    record = model.nodes[node]
    walk.branch[depth] = RIGHT if branch == LEFT and record.majority != NOWHERE else branch - 1
    return branch, record.left if branch == LEFT else record.right if branch == RIGHT else node


@entry
def survey(model: Model, walk: Walk, base: np.ndarray, n_points: np.ndarray) -> None:
    """Add to `base` the worth of a row of which nothing is known, and count each tree's points."""
    reach = walk.kept  # here the product of the shares of all the branches on the path
    for tree in range(len(n_points)):
        root, first = model.roots[tree], _first_column(model, tree)
        n_points[tree] = 0
        if model.nodes[root].left < 0:
            for column in range(walk.sums.shape[1]):
                base[first + column] += model.scale[tree] * _term(model, root, column)
            continue
        _open(model, walk, 0, root)
        depth = 0
        while depth >= 0:
            if walk.branch[depth] == _DONE:
                n_variables = 0
                for above in range(depth + 1):
                    n_variables += walk.earlier[above] == 0
                n_points[tree] = max(n_points[tree], (n_variables + 1) // 2)
                depth -= 1
                continue
            branch, child = _take_branch(model, walk, depth)
            reach[depth + 1] = reach[depth] * _share(model.nodes, walk.node[depth], branch)
            if branch != NOWHERE and model.nodes[child].left >= 0:
                depth += 1
                _open(model, walk, depth, child)
            else:
                for column in range(walk.sums.shape[1]):
                    base[first + column] += model.scale[tree] * reach[depth + 1] * _term(model, child, column)


@inline_host
def _route(model: Model, walk: Walk, depth: int, x: np.ndarray, stride: int, n_rows: int) -> None:
    """Find where the node at a depth would send each row, whether or not the row gets there."""
    record = model.nodes[walk.node[depth]]
    primary, side = model.splits[record.first_split], walk.side[depth]
    values = x[primary.variable * stride :]
    for row in range(n_rows):
        side[row] = side_of(primary, model.sides, values[row])
        if side[row] == NOWHERE:
            side[row], _ = fall_back(record, model.splits, model.sides, x, row, stride)
    walk.has_sums[depth] = False


@inline_host
def _go_down(walk: Walk, depth: int, branch: int, share: float, points: np.ndarray, n_rows: int) -> None:
    """Replace, in the products, the old factor of the node's variable by that after a branch."""
    earlier, side = walk.earlier[depth], walk.side[depth]
    followed, follows = walk.follows[earlier], walk.follows[depth + 1]
    for row in range(n_rows):
        before = followed[row]
        follows[row] = before if side[row] == branch else 0.0
    was_kept = walk.kept[earlier]
    kept = walk.kept[depth + 1] = was_kept * share
    for point in range(len(points)):
        chance = points[point]
        old_factor = was_kept + chance * (1 - was_kept)
        if_following = (kept + chance * (1 - kept)) / old_factor
        if_leaving = kept * (1 - chance) / old_factor
        above, below = walk.products[depth, point], walk.products[depth + 1, point]
        for row in range(n_rows):
            otherwise = if_leaving if followed[row] else share
            below[row] = above[row] * (if_following if follows[row] else otherwise)


@inline_host
def _go_up(
    walk: Walk, depth: int, column: int, below: np.ndarray, times: float, rule: np.ndarray, credit: np.ndarray
) -> None:
    """Credit the node's variable for a branch's sums, `below` x `times`, and add them to the node's."""
    earlier, sums = walk.earlier[depth], walk.sums[depth, column]
    followed, follows = walk.follows[earlier], walk.follows[depth + 1]
    was_kept, kept = walk.kept[earlier], walk.kept[depth + 1]
    has_sums = walk.has_sums[depth, column]
    walk.has_sums[depth, column] = True
    for point in range(rule.shape[1]):
        chance, weight = rule[0, point], rule[1, point]
        old_slope = (1 - was_kept) / (was_kept + chance * (1 - was_kept))
        if_following = weight * ((1 - kept) / (kept + chance * (1 - kept)) - old_slope)
        if_leaving = weight * (-1 / (1 - chance) - old_slope)
        source, target = below[point], sums[point]
        for row in range(len(credit)):
            amount = source[row] * times
            otherwise = if_leaving if followed[row] else 0.0
            credit[row] += amount * (if_following if follows[row] else otherwise)
            target[row] = target[row] + amount if has_sums else amount


@entry
def add_tree_values(
    model: Model,
    trees: np.ndarray,
    rule: np.ndarray,
    walk: Walk,
    x: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add some trees' Shapley values to `result`, column x variable x row, for the rows from `start` on.

    `x` has just those rows, variable by variable. `rule` holds the points, then their weights.
    """
    stride, block = stop - start, walk.side.shape[1]
    walk.products[0] = 1.0
    for first_row in range(start, stop, block):
        n_rows, own_x = min(block, stop - first_row), x[first_row - start :]
        for tree in trees:
            first = _first_column(model, tree)
            _open(model, walk, 0, model.roots[tree])
            _route(model, walk, 0, own_x, stride, n_rows)
            depth = 0
            while depth > 0 or walk.branch[0] != _DONE:
                leaf = -1
                if walk.branch[depth] == _DONE:
                    depth -= 1
                else:
                    branch, child = _take_branch(model, walk, depth)
                    share = _share(model.nodes, walk.node[depth], branch)
                    _go_down(walk, depth, branch, share, rule[0], n_rows)
                    if branch != NOWHERE and model.nodes[child].left >= 0:
                        depth += 1
                        _open(model, walk, depth, child)
                        _route(model, walk, depth, own_x, stride, n_rows)
                        continue
                    leaf = child
                for column in range(walk.sums.shape[1]):
                    if leaf >= 0:
                        below, times = (
                            walk.products[depth + 1],
                            model.scale[tree] * _term(model, leaf, column),
                        )
                    else:
                        below, times = walk.sums[depth + 1, column], 1.0 * walk.has_sums[depth + 1, column]
                    if times != 0:
                        credit = result[first + column, walk.variable[depth]][first_row : first_row + n_rows]
                        _go_up(walk, depth, column, below, times, rule, credit)
