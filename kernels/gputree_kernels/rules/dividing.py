"""Passes that divide a node's rows between its children. Each takes the slots from `start` to `stop`."""

from ..blocks import Array, Record
from ..compiling import inline_rule, rule
from ..records import (
    DROPPED,
    EXPOSURE,
    LEFT,
    LEFT_SIZE,
    LEFT_WEIGHT,
    NOWHERE,
    OBSERVED,
    RIGHT,
    RIGHT_SIZE,
    RIGHT_WEIGHT,
    ROW_WEIGHT,
    SPLIT_WORDS,
    STAY_RISK,
)
from ..work import Work
from .arithmetic import add_wide, fixed_weight, widen
from .lanes import add, from_first_lane, lane, lane_rank, lane_sum, n_lanes
from .measuring import row_loss
from .routing import fall_back, side_of
from .windows import (
    column_of,
    copies_of,
    first_slot,
    layer_of,
    reads_table,
    rows_of,
    signed_weights_of,
    sums_of,
    tree_of,
    values_of,
    weight_at,
)

_LIGHTEST = 1e-120  # so that no product with an exposure underflows


@inline_rule
def is_held(mark: int, holdout: int) -> bool:
    return (mark != 0) & (mark != holdout)


@inline_rule
def row_weight(work: Work, tree: Record, row: int, count: int) -> float:
    """Of so many copies."""
    weight = count * (work.weights[tree.weights + row] if tree.weights >= 0 else 1.0)
    return max(weight, _LIGHTEST) if weight > 0 else 0.0


@rule
def enlist_rows(work: Work, stem: int, start: int, stop: int) -> None:
    """Fill a stem's slots from the pools, and direct the rows that its tree holds to the root."""
    tree, rows, directions = (
        tree_of(work, stem),
        rows_of(work, stem),
        work.directions[first_slot(work, stem) :],
    )
    marks, holdout, response = work.marks[tree.marks :], tree.holdout, work.responses[tree.response :]
    observed = values_of(work, stem, OBSERVED)
    for row in range(start + lane(), stop, n_lanes()):
        rows[row], observed[row] = row, response[row]
        directions[row] = LEFT * is_held(marks[row], holdout)
    if not work.even:
        weights, copies = values_of(work, stem, ROW_WEIGHT), copies_of(work, stem)
        for row in range(start + lane(), stop, n_lanes()):
            count = 1 if holdout else marks[row]
            weight = weights[row] = row_weight(work, tree, row, count)
            if not work.single:
                copies[row] = count if weight > 0 else -count
    for column in range(EXPOSURE, work.n_columns):  # the response's further columns
        values, source = values_of(work, stem, column), response[(column - 1) * work.n_rows :]
        for row in range(start + lane(), stop, n_lanes()):
            values[row] = source[row]


@rule
def direct_rows(work: Work, node: int, start: int, stop: int) -> None:
    """Give each row the direction of the primary split."""
    split, rows = work.splits[work.nodes[node].first_split], rows_of(work, node)
    directions, column = work.directions[first_slot(work, node) :], work.x[split.variable * work.n_rows :]
    for slot in range(start + lane(), stop, n_lanes()):
        directions[slot] = side_of(split, work.sides, column[rows[slot]])


@rule
def sign_weights(work: Work, node: int, start: int, stop: int) -> None:
    """Weigh the two sides. In the search for surrogates, a row's amount is its weight times its direction."""
    directions, stats = work.directions[first_slot(work, node) :], signed_weights_of(work, node)
    weights = values_of(work, node, ROW_WEIGHT)
    scale, weight, lead = work.fronts[node].weight_scale, 0, 0
    for slot in range(start + lane(), stop, n_lanes()):
        signed = int(directions[slot]) * fixed_weight(weight_at(work, weights, slot), scale)
        stats[slot] = signed
        weight, lead = weight + abs(signed), lead + signed
    weight, lead = lane_sum(weight), lane_sum(lead)
    if lane() == 0:
        add(sums_of(work, node), LEFT_WEIGHT, (weight + lead) >> 1)
        add(sums_of(work, node), RIGHT_WEIGHT, (weight - lead) >> 1)


@rule
def route_undecided(work: Work, node: int, start: int, stop: int) -> None:
    """Route the rows that the primary split left, and sum the loss of those that stay."""
    record, rows = work.nodes[node], rows_of(work, node)
    variable = work.splits[record.first_split].variable
    if work.n_gaps[variable] == 0 and (work.single or work.variables[variable].n_levels == 0):
        return
    directions, coarse, fine = work.directions[first_slot(work, node) :], 0, 0
    for slot in range(start + lane(), stop, n_lanes()):
        if directions[slot] == NOWHERE:
            directions[slot], split = fall_back(
                record, work.splits, work.sides, work.x, rows[slot], work.n_rows
            )
            if split >= 0:
                add(
                    work.split_words,
                    split * SPLIT_WORDS,
                    1 if work.single else abs(copies_of(work, node)[slot]),
                )
            elif directions[slot] == NOWHERE:
                terms = widen(row_loss(work, node, slot), work.fronts[node].risk_scale)
                coarse, fine = coarse + terms[0], fine + terms[1]
    add_wide(sums_of(work, node), STAY_RISK, coarse, fine)


@inline_rule
def _move(work: Work, node: int, array: Array, start: int, stop: int) -> None:
    source, moved = array[layer_of(work, node, 0) :], array[layer_of(work, node, 1) :]
    targets = work.targets[first_slot(work, node) :]
    for slot in range(start + lane(), stop, n_lanes()):
        moved[min(targets[slot], work.n_rows)] = source[slot]


@rule
def renumber_rows(work: Work, node: int, start: int, stop: int) -> tuple[int, int, int, int]:
    """Give each row its slot at the next depth, and return the two ranges of those new slots.

    The children fill the window from its two ends.

        rows        a b c d e        a c . e b
        directions  L R L - R   ->   the row d stays

    On a GPU the order within a child depends on the schedule, and no result depends on that order. A
    root that holds every row keeps their slots, so that it can read the table's own segments.
    """
    front, first = work.fronts[node], first_slot(work, node)
    directions, targets = work.directions[first:], work.targets[first:]
    left = right = 0
    for slot in range(start + lane(), stop, n_lanes()):
        left, right = left + (directions[slot] == LEFT), right + (directions[slot] == RIGHT)
    left, right = lane_sum(left), lane_sum(right)
    if lane() == 0:
        left = front.start + add(sums_of(work, node), LEFT_SIZE, left)
        right = front.start + front.n_slots - 1 - add(sums_of(work, node), RIGHT_SIZE, right)
    left, right = from_first_lane(left), from_first_lane(right)
    if reads_table(work, work.nodes[node].left + 0):
        left = start
    first_left, last_right = left, right
    for stride_start in range(start, stop, n_lanes()):
        slot = stride_start + lane()
        direction = int(directions[slot]) if slot < stop else NOWHERE
        left_before, n_left = lane_rank(direction == LEFT)
        right_before, n_right = lane_rank(direction == RIGHT)
        if slot < stop:  # by masks rather than branches, since directions cannot be predicted
            to_left, to_right = -direction >> 1, direction >> 1
            target = (left + left_before) & to_left | (right - right_before) & to_right
            targets[slot] = target | DROPPED & ~(to_left | to_right)
        left, right = left + n_left, right - n_right
    _move(work, node, work.rows, start, stop)
    if not work.single:
        _move(work, node, work.copies, start, stop)
    for column in range(work.n_columns):
        _move(work, node, column_of(work, column), start, stop)
    return first_left, left, right + 1, last_right + 1
