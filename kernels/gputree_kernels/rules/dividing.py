"""Passes that divide a node's rows between its children. Each takes the slots from `start` to `stop`."""

from ..compiling import rule
from ..records import (
    DROPPED,
    LEFT,
    LEFT_SIZE,
    LEFT_WEIGHT,
    NOWHERE,
    RIGHT,
    RIGHT_SIZE,
    RIGHT_WEIGHT,
    SPLIT_WORDS,
    STAY_RISK,
)
from ..work import Work
from .arithmetic import add_wide, fixed_weight, widen
from .lanes import add, from_first_lane, lane, lane_rank, lane_sum, n_lanes
from .measuring import log_of_value, row_loss
from .routing import route, side_of
from .windows import copies_of, first_slot, rows_at, rows_of, stats_of, sums_of, tree_of, weight_of


@rule
def enlist_rows(work: Work, stem: int, start: int, stop: int) -> None:
    """Send the rows that a tree holds from its stem to its root."""
    tree, rows, directions = (
        tree_of(work, stem),
        rows_of(work, stem),
        work.directions[first_slot(work, stem) :],
    )
    marks, holdout = work.marks[tree.marks :], tree.holdout
    for row in range(start + lane(), stop, n_lanes()):
        rows[row] = row
        directions[row] = LEFT * ((marks[row] != 0) & (marks[row] != holdout))


@rule
def direct_rows(work: Work, node: int, start: int, stop: int) -> None:
    """Give each row the direction of the primary split."""
    split, rows = work.splits[work.nodes[node].first_split], rows_of(work, node)
    directions, column = work.directions[first_slot(work, node) :], work.x[split.variable * work.n_rows :]
    for slot in range(start + lane(), stop, n_lanes()):
        directions[slot] = side_of(split, work.sides, column[rows[slot]])


@rule
def sign_weights(work: Work, node: int, start: int, stop: int) -> None:
    """Prepare the search for surrogates, in which a row's amount is its weight times its direction."""
    tree, rows, first = tree_of(work, node), rows_of(work, node), first_slot(work, node)
    directions, stats = work.directions[first:], stats_of(work, node)
    scale, weight, lead = work.fronts[node].weight_scale, 0, 0
    for slot in range(start + lane(), stop, n_lanes()):
        signed = directions[slot] * fixed_weight(weight_of(work, tree, rows[slot]), scale)
        stats[slot] = signed
        weight, lead = weight + abs(signed), lead + signed
    weight, lead = lane_sum(weight), lane_sum(lead)
    if lane() == 0:
        add(sums_of(work, node), LEFT_WEIGHT, (weight + lead) >> 1)
        add(sums_of(work, node), RIGHT_WEIGHT, (weight - lead) >> 1)


@rule
def route_undecided(work: Work, node: int, start: int, stop: int) -> None:
    """Route the rows that the primary split left, and sum the loss of those that stay."""
    record, tree, rows = work.nodes[node], tree_of(work, node), rows_of(work, node)
    variable = work.splits[record.first_split].variable
    if work.n_gaps[variable] == 0 and (work.single or work.variables[variable].n_levels == 0):
        return
    directions, response = work.directions[first_slot(work, node) :], work.responses[tree.response :]
    log_value, coarse, fine = log_of_value(work, record.value), 0, 0
    for slot in range(start + lane(), stop, n_lanes()):
        if directions[slot] == NOWHERE:
            row = rows[slot]
            directions[slot], split = route(record, work.splits, work.sides, work.x, row, work.n_rows)
            if split >= 0:
                add(work.split_words, split * SPLIT_WORDS, copies_of(work, tree, row))
            elif directions[slot] == NOWHERE:
                loss = weight_of(work, tree, row) * row_loss(
                    work, tree, response, row, record.value, log_value
                )
                terms = widen(loss, work.fronts[node].risk_scale)
                coarse, fine = coarse + terms[0], fine + terms[1]
    add_wide(sums_of(work, node), STAY_RISK, coarse, fine)


@rule
def renumber_rows(work: Work, node: int, start: int, stop: int) -> None:
    """Give each row its slot in the next level. The children fill the window from its two ends.

        rows        a b c d e        a c . e b
        directions  L R L - R   ->   the row d stays

    The order within a child depends on the schedule, and no result depends on that order.
    """
    front, first, depth = work.fronts[node], first_slot(work, node), work.nodes[node].depth
    directions, targets = work.directions[first:], work.targets[first:]
    rows, next_rows = rows_of(work, node), rows_at(work, node, depth + 1)
    left = right = 0
    for slot in range(start + lane(), stop, n_lanes()):
        left, right = left + (directions[slot] == LEFT), right + (directions[slot] == RIGHT)
    left, right = lane_sum(left), lane_sum(right)
    if lane() == 0:
        left = front.start + add(sums_of(work, node), LEFT_SIZE, left)
        right = front.start + front.n_slots - 1 - add(sums_of(work, node), RIGHT_SIZE, right)
    left, right = from_first_lane(left), from_first_lane(right)
    for stride_start in range(start, stop, n_lanes()):
        slot = stride_start + lane()
        direction = directions[slot] if slot < stop else NOWHERE
        left_before, n_left = lane_rank(direction == LEFT)
        right_before, n_right = lane_rank(direction == RIGHT)
        if direction != NOWHERE:
            # By a mask rather than a branch, since directions cannot be predicted.
            target = left + left_before + ((right - right_before - left - left_before) & (direction >> 1))
            targets[slot], next_rows[target] = target, rows[slot]
        elif slot < stop:
            targets[slot] = DROPPED
        left, right = left + n_left, right - n_right
